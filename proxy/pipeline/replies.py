"""What a reply passes through: a bounded copy that is read at its end, and the restorer."""

import json
import threading
from collections import deque
from collections.abc import Callable
from copy import copy
from functools import partial

import msgspec

from ...integrity import content_encoding
from ...integrity.dialects.endpoint import (
    Endpoint,
    ForeignStream,
    has_ended,
)
from ...integrity.dialects.framing import framing_for
from ...integrity.diff.compare import Examination
from ...integrity.digests import Digester
from ...integrity.errors import InputError, TooDeep, TooLarge, Unreadable
from ...integrity.restoring.check import differs_only_by_values
from ...integrity.restoring.restorer import Restorer
from ...integrity.restoring.scope import Scope
from ...integrity.restoring.splicing import FailedCheck
from ...integrity.verdicts import Change, Verdict
from ..config.settings import Limits
from ..exchange import Capture, Exchange, Reply
from ..http.headers import ContentDigest, Headers, encoding_of, request_id
from ..http.refusals import Refusal, as_refusal

NOT_AS_DECLARED = Examination(Verdict.SCRUBBED).also(
    Change("", "restoring not as declared", Verdict.CORRUPTED)
)
_UNREADABLE = Examination(Verdict.UNVERIFIED, reason="the restored reply cannot be read")

VOUCH_FOR_THE_BYTES = "Content-Length Content-Digest Repr-Digest Digest Content-MD5 ETag".split()


class ReplyCopy:
    """Nothing is added once its flow has ended, so from then on any thread may read it."""

    def __init__(
        self,
        status: int,
        headers: Headers,
        endpoint: Endpoint | None,
        limit: int,
        stored_at: Endpoint | None = None,
    ) -> None:
        """What is fetched from `stored_at` is read too, but is never taken for cut."""
        self.size, self.is_whole = 0, False
        self.has_length = "Content-Length" in headers
        self._content_type = headers.get("Content-Type", "")

        self.framing = framing_for(
            self._content_type, endpoint.dialect.framings if endpoint else ()
        )
        """It is None unless the content type announces a stream."""

        self.is_a_stream = bool(self.framing and endpoint)
        self._endpoint, self._is_fetched = endpoint or stored_at, stored_at is not None
        self._limit = limit if self._endpoint else 0
        self._must_end = bool(endpoint and endpoint.has_ending and status == 200)
        self._coding, self._request_id = encoding_of(headers), request_id(headers)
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

    def so_far(self) -> "ReplyCopy":
        """Return a copy that can be read while this one goes on growing."""
        part = copy(self)
        part._chunks, part._lock = self._chunks.copy(), threading.Lock()
        part._digester, part._claimed = Digester(), ContentDigest(Headers())
        return part

    def read(self) -> Reply:
        """The work is done once, even if whoever asked first was cancelled."""
        with self._lock:
            self._reply = self._reply or self._read_all()
            return self._reply

    def _read_all(self) -> Reply:
        kept = b"".join(self._chunks)
        self._chunks.clear()
        self._digest(kept)
        reply = self._read(kept, Capture(self._digester.digests()))
        # The reply to a HEAD has the headers of a body that it does not carry.
        is_belied = self.is_whole and self.size and not self._claimed.holds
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
            unread = Reply(capture, self._request_id, content_type=self._content_type)
            reply = unread.read_as(endpoint, self._is_fetched)
        except (TooLarge, TooDeep):
            return Reply(capture, self._request_id)
        except Unreadable as error:
            is_cut = self._must_end and self._looks_cut(error, endpoint)
            return Reply(capture, self._request_id, ended=False if is_cut else None)
        ended = reply.assembly.ended if self._must_end and reply.assembly else None
        return msgspec.structs.replace(reply, ended=ended)

    def _looks_cut(self, error: Unreadable, endpoint: Endpoint) -> bool:
        # Other services have paths that end like a side path, and they answer as they like.
        if not endpoint.is_main and (isinstance(error, ForeignStream) or not self.size):
            return False
        if isinstance(error, ForeignStream):
            return error.looks_cut
        # With no length to hold it to, half a JSON reply would pass for a whole one.
        return bool(self.framing) or ("json" in self._content_type and not self.has_length)

    def _tail_has_ended(self, tail: bytes, endpoint: Endpoint) -> bool | None:
        if not (self.framing and self._must_end) or self._coding:
            return None
        return has_ended(tail, self.framing(), endpoint.dialect)


class RestoredReply:
    """`feed`, `release` and `close` give the bytes to deliver.

    They never raise. A failure sets `refusal`, and the reply must then go no further.
    """

    refusal: Refusal | None = None
    has_failed_its_check = False
    has_said_why = False  # The stream was ended with an error event.

    def __init__(self, exchange: Exchange, scope: Scope, headers: Headers, limits: Limits) -> None:
        """It takes out of `headers` whatever may not hold for the restored reply."""
        self.scope, self._exchange_id, dialect = scope, exchange.id, scope.endpoint.dialect
        self._limit = max(limits.body_bytes, limits.reply_copy_bytes)
        self._content_type, self._coding = headers.get("Content-Type", ""), encoding_of(headers)
        self.restorer = Restorer(scope.tokens, dialect, self._content_type)
        self.is_a_stream = dialect.asks_for_stream(exchange.path, scope.settings) or bool(
            framing_for(self._content_type, dialect.framings)
        )
        self._decoder = content_encoding.Decoder(self._coding)
        self.digester = Digester()  # It is given what was delivered.
        self._copy, self._is_closed = bytearray(), False

        self._compressed: bytearray | None = None
        """A whole reply keeps its coding, so that one with no stand-in can keep its bytes."""

        for name in VOUCH_FOR_THE_BYTES:
            headers.popall(name, None)
        if self.is_a_stream:
            headers.popall("Content-Encoding", None)
        elif self._coding:
            self._compressed = bytearray()

    @property
    def bytes_held(self) -> int:
        return self.restorer.bytes_held + len(self._compressed or b"")

    def feed(self, chunk: bytes) -> bytes:
        return self._guarded(partial(self._feed, chunk))

    def release(self) -> bytes:
        return self._guarded(lambda: self._deliver(self.restorer.release()))

    def close(self, last: bytes) -> bytes:
        delivered = self.feed(last) if last else b""
        return delivered if self.refusal else delivered + self._guarded(self._close)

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
        except Unreadable:
            return _UNREADABLE
        return Examination(Verdict.SCRUBBED) if holds else NOT_AS_DECLARED

    def _guarded(self, step: Callable[[], bytes]) -> bytes:
        try:
            delivered = step()
            token = self.restorer.stopped_at
            return delivered + self._stop(token) if token else delivered
        except FailedCheck:
            message = f"restoring failed its own check; exchange {self._exchange_id}"
            self.refusal, self.has_failed_its_check = Refusal("corrupted", message), True
        except InputError as error:
            self.refusal = Refusal("unrestorable", f"the reply cannot be restored: {error}", 502)
        except Exception as bug:
            self.refusal = as_refusal(bug)
        return b""

    def _feed(self, chunk: bytes) -> bytes:
        if self._is_closed:
            raise Unreadable("more of it came after its end")
        if self._compressed is None:
            plain = self.restorer.feed(self._decoder.feed(chunk, self._limit))
        else:
            plain = b""
            self._compressed += chunk
        if self.bytes_held > self._limit:
            raise TooLarge(f"more than {self._limit:,} bytes would have to be held back")
        return self._deliver(plain)

    def _close(self) -> bytes:
        self._is_closed = True
        if not self._compressed:
            return self._deliver(self.restorer.close())
        compressed, self._compressed = bytes(self._compressed), None
        given = content_encoding.decode(compressed, self._coding, self._limit)
        plain = self.restorer.feed(given) + self.restorer.close()
        if self.restorer.stopped_at:
            return b""
        is_same = plain == given
        return self._deliver(
            plain, compressed if is_same else content_encoding.encode(plain, self._coding)
        )

    def _stop(self, token: str) -> bytes:
        self.refusal = Refusal(
            "unknown-stand-in",
            f"the model put the stand-in {token} in a tool call, and its value is not known here,"
            " so the call was not delivered. To go on, give the value again in a message, or have"
            " the agent read the file that holds it, or start a new conversation",
        )
        plain = self.restorer.error(json.loads(self.refusal.answer(self.scope.endpoint).body))
        self.has_said_why = self.restorer.has_events
        coding = "" if self.is_a_stream else self._coding
        return self._deliver(plain, content_encoding.encode(plain, coding))

    def _deliver(self, plain: bytes, encoded: bytes | None = None) -> bytes:
        if len(self._copy) <= self._limit:
            self._copy += plain
        self.digester.update(on_the_wire := encoded or plain)
        return on_the_wire
