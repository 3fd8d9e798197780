"""What a reply passes through: a bounded copy that is read at its end, and the restorer."""

import threading
from collections import deque
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import msgspec

from ...integrity import content_encoding
from ...integrity.dialects.endpoint import Endpoint
from ...integrity.dialects.framing import framing_for
from ...integrity.dialects.payloads import ForeignStream, has_ended, read_payload
from ...integrity.diff.examination import Examination
from ...integrity.digests import Digester, Digests
from ...integrity.errors import TooLarge, Unreadable
from ...integrity.jsontext.values import Json
from ...integrity.restoring.check import differs_only_by_values
from ...integrity.restoring.restorer import Restorer
from ...integrity.restoring.scope import Scope
from ...integrity.scrubbing.memory import Written
from ...integrity.verdicts import Change, Verdict
from ..exchange import Capture, Reply
from ..http.headers import ContentDigest, Headers, encoding_of, request_id

NOT_AS_DECLARED = Examination(Verdict.SCRUBBED).also(
    Change("", "restoring not as declared", Verdict.CORRUPTED)
)
_UNREADABLE = Examination(Verdict.UNVERIFIED, reason="the restored reply cannot be read")

_VOUCH_FOR_THE_BYTES = (
    "Content-Length",
    "Content-Digest",
    "Repr-Digest",
    "Digest",
    "Content-MD5",
    "ETag",
)


class ReplyCopy:
    def __init__(
        self, status: int, headers: Headers, endpoint: Endpoint | None, limit: int
    ) -> None:
        self.size = 0
        self._content_type = headers.get("Content-Type", "")

        self.framing = framing_for(
            self._content_type, endpoint.dialect.framings if endpoint else ()
        )
        """It is None unless the content type announces a stream."""

        self._endpoint, self._limit = endpoint, limit if endpoint else 0
        self._must_end = bool(endpoint and endpoint.has_ending and status == 200)
        self._coding, self._request_id = encoding_of(headers), request_id(headers)
        self._has_length = "Content-Length" in headers
        self._digester, self._claimed = Digester(), ContentDigest(headers)
        self._chunks: deque[bytes] = deque()
        self._kept = 0
        self._reply: Reply | None = None
        self._lock = threading.Lock()

    def add(self, chunk: bytes) -> None:
        """Past the limit only the end is kept, which is enough to tell a cut stream."""
        self._chunks.append(chunk)
        self.size += len(chunk)
        self._kept += len(chunk)
        while self._kept > self._limit:
            oldest = self._chunks.popleft()
            self._digest(oldest)
            self._kept -= len(oldest)

    def read(self, is_whole: bool) -> Reply:
        """Any thread may ask, and the work is done once."""
        if self._reply is None:
            with self._lock:
                self._reply = self._reply or self._read_all(is_whole)
        return self._reply

    def _read_all(self, is_whole: bool) -> Reply:
        kept = b"".join(self._chunks)
        self._chunks.clear()
        self._digest(kept)
        reply = self._read(kept, Capture(self._digester.digests()))
        # The reply to a HEAD has the headers of a body that it does not carry.
        is_belied = is_whole and self.size and not self._claimed.holds
        return msgspec.structs.replace(reply, belies_its_digest=True) if is_belied else reply

    def _digest(self, chunk: bytes) -> None:
        self._digester.update(chunk)
        self._claimed.update(chunk)

    def _read(self, kept: bytes, capture: Capture) -> Reply:
        endpoint = self._endpoint
        if endpoint is None or not content_encoding.is_known(self._coding):
            return Reply(capture, self._request_id)
        if self._kept < self.size:
            return Reply(capture, self._request_id, ended=self._tail_has_ended(kept, endpoint))
        try:
            body = content_encoding.decode(kept, self._coding, self._limit)
            capture = Capture(capture.digests, body)
            assembly = read_payload(body, endpoint.dialect, self._content_type)
            transcript = endpoint.transcript(assembly.value, "response")
        except (TooLarge, RecursionError):
            return Reply(capture, self._request_id)
        except Unreadable as error:
            is_cut = self._must_end and self._looks_cut(error, endpoint)
            return Reply(capture, self._request_id, ended=False if is_cut else None)
        ended = assembly.ended if self._must_end else None
        return Reply(capture, self._request_id, transcript, assembly, ended)

    def _looks_cut(self, error: Unreadable, endpoint: Endpoint) -> bool:
        # Other services have paths that end like a side path, and they answer as they like.
        if not endpoint.is_main and (isinstance(error, ForeignStream) or not self.size):
            return False
        if isinstance(error, ForeignStream):
            return error.looks_cut
        # With no length to hold it to, half a JSON reply would pass for a whole one.
        return bool(self.framing) or ("json" in self._content_type and not self._has_length)

    def _tail_has_ended(self, tail: bytes, endpoint: Endpoint) -> bool | None:
        if not (self.framing and self._must_end) or self._coding:
            return None
        return has_ended(tail, self.framing(), endpoint.dialect)


class Restored(NamedTuple):
    stand_ins: frozenset[str] = frozenset()
    counts: Mapping[str, int] = MappingProxyType({})
    written: Sequence[Written] = ()


class RestoredReply:
    """`feed`, `release` and `close` give the bytes to deliver.

    They raise `FailedCheck`, `TooLarge` and `Unreadable`.
    """

    def __init__(self, scope: Scope, asks_for_stream: bool, headers: Headers, limit: int) -> None:
        """It takes out of `headers` whatever may not hold for the restored reply."""
        self.scope, self._limit, dialect = scope, limit, scope.endpoint.dialect
        self._content_type, self._coding = headers.get("Content-Type", ""), encoding_of(headers)
        self._restorer = Restorer(scope.tokens, dialect, self._content_type)
        self.is_a_stream = asks_for_stream or bool(
            framing_for(self._content_type, dialect.framings)
        )
        self._decoder = content_encoding.Decoder(self._coding)
        self._digester, self._copy = Digester(), bytearray()
        self._is_closed = False

        self._compressed: bytearray | None = None
        """A whole reply keeps its coding, so that one with no stand-in can keep its bytes."""

        for name in _VOUCH_FOR_THE_BYTES:
            headers.popall(name, None)
        if self.is_a_stream:
            headers.popall("Content-Encoding", None)
        elif self._coding:
            self._compressed = bytearray()

    @property
    def restored(self) -> dict[str, int]:
        return dict(self._restorer.restored)

    @property
    def is_waiting(self) -> bool:
        return self._restorer.is_waiting

    @property
    def stopped_at(self) -> str | None:
        return self._restorer.stopped_at

    @property
    def has_events(self) -> bool:
        return self._restorer.has_events

    @property
    def digests(self) -> Digests:
        """Return the digests of what was delivered."""
        return self._digester.digests()

    def feed(self, chunk: bytes) -> bytes:
        if self._is_closed:
            raise Unreadable("more of it came after its end")
        if self._compressed is None:
            plain = self._restorer.feed(self._decoder.feed(chunk, self._limit))
        else:
            plain = b""
            self._compressed += chunk
        if self._restorer.bytes_held + len(self._compressed or b"") > self._limit:
            raise TooLarge(f"more than {self._limit:,} bytes would have to be held back")
        return self._deliver(plain, plain)

    def release(self) -> bytes:
        plain = self._restorer.release()
        return self._deliver(plain, plain)

    def close(self) -> bytes:
        self._is_closed = True
        if not self._compressed:
            plain = self._restorer.close()
            return self._deliver(plain, plain)
        compressed, self._compressed = bytes(self._compressed), None
        given = content_encoding.decode(compressed, self._coding, self._limit)
        plain = self._restorer.feed(given) + self._restorer.close()
        if self.stopped_at:
            return b""
        is_same = plain == given
        return self._deliver(
            plain, compressed if is_same else content_encoding.encode(plain, self._coding)
        )

    def error(self, body: Json) -> bytes:
        plain = self._restorer.error(body)
        coding = "" if self.is_a_stream else self._coding
        return self._deliver(plain, content_encoding.encode(plain, coding))

    def examine(self, given: Reply, is_whole: bool) -> Examination:
        """`given` is the reply as it came. Of a part of a reply, only each event was checked."""
        endpoint, stand_ins = self.scope.endpoint, self.scope.stand_ins
        if not is_whole:
            return Examination(Verdict.SCRUBBED)
        if given.capture.body is None or len(self._copy) > self._limit:
            reason = "the restored reply is past limits.reply_copy_bytes"
            return Examination(Verdict.UNVERIFIED, reason=reason)
        if given.assembly is None:
            return _UNREADABLE
        try:
            holds = differs_only_by_values(
                given.assembly, bytes(self._copy), stand_ins, endpoint, self._content_type
            )
        except (Unreadable, RecursionError):
            return _UNREADABLE
        return Examination(Verdict.SCRUBBED) if holds else NOT_AS_DECLARED

    def _deliver(self, plain: bytes, on_the_wire: bytes) -> bytes:
        if len(self._copy) <= self._limit:
            self._copy += plain
        self._digester.update(on_the_wire)
        return on_the_wire
