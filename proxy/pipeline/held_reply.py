"""Block mode holds back a gateway's reply, and watches for the same calls at the far tap."""

from typing import Protocol

from ...integrity import content_encoding
from ...integrity.dialects.framing import framing_for
from ...integrity.dialects.streams import Closing
from ...integrity.errors import InputError
from ...integrity.holding import Gate
from ...integrity.jsontext.pieces import small_values
from ..exchange import Exchange
from ..http.headers import Headers, encoding_of
from ..http.refusals import Refusal
from .replies import VOUCH_FOR_THE_BYTES


class HeldReply:
    """It comes before the restorer, since the far tap sees stand-ins too."""

    def __init__(self, exchange: Exchange, headers: Headers, limit: int) -> None:
        """A stream is delivered decoded, so `headers` loses whatever may not hold for it."""
        assert exchange.endpoint
        dialect, request = exchange.endpoint.dialect, exchange.requests[exchange.last_tap]
        content_type, coding = headers.get("Content-Type", ""), encoding_of(headers)
        self.is_a_stream = content_encoding.is_known(coding) and (
            framing_for(content_type, dialect.framings) is not None
            or dialect.asks_for_stream(
                exchange.path, small_values(request.body or b"", request.runs)
            )
        )
        self.gate = Gate(dialect, content_type)
        self.is_compressed, self._limit = bool(coding), limit
        self._decoder = content_encoding.Decoder(coding if self.is_a_stream else "")
        self._whole = bytearray()

        self.has_given_up = False
        """Too much would have had to be held, so the reply goes out unjudged."""

        for name in (*VOUCH_FOR_THE_BYTES, "Content-Encoding") if self.is_a_stream else ():
            headers.popall(name, None)

    def feed(self, chunk: bytes) -> bytes:
        """Return the bytes that need not wait. Raises `Refusal` if the coding is damaged."""
        try:
            plain = self._decoder.feed(chunk, self._limit)
        except InputError as error:
            raise Refusal("unreadable-reply", f"the reply cannot be read: {error}", 502) from None
        if self.has_given_up:
            return plain
        if self.is_a_stream:
            plain = self.gate.feed(plain)
        elif self._whole or self.is_compressed or plain.strip():
            self._whole += plain
            plain = b""
        self.has_given_up = len(self._whole) + self.gate.bytes_held > self._limit
        return plain + self.close() if self.has_given_up else plain

    def close(self) -> bytes:
        self.gate.shut()
        whole, self._whole = bytes(self._whole), bytearray()
        return whole + self.gate.close()


class Watcher(Protocol):
    """It hears of each before the last bytes of it go out."""

    def call_completed(self, digest: str) -> None: ...

    def reply_completed(self) -> None:
        """The stream's terminal event has come, though its connection may stay open."""


class CallWatch:
    """Tells of a stream's calls as they are completed. It holds nothing back, and never raises."""

    def __init__(self, exchange: Exchange, headers: Headers, limit: int, watcher: Watcher) -> None:
        self._reply, self._watcher = HeldReply(exchange, headers.copy(), limit), watcher

    def feed(self, chunk: bytes) -> None:
        reply = self._reply
        if reply.has_given_up or not reply.is_a_stream:
            return
        try:
            reply.feed(chunk)
        except Refusal:
            reply.has_given_up = True
        for digest in reply.gate.calls:
            self._watcher.call_completed(digest)
        if reply.gate.ending is Closing.TERMINAL:
            reply.has_given_up = True
            self._watcher.reply_completed()
        reply.gate.release()
