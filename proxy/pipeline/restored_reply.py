"""Take one reply through the restorer: undo its content coding, bound it, and check the result."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from ...integrity import content_encoding
from ...integrity.dialects.framing import framing_for
from ...integrity.diff.examination import Examination
from ...integrity.digests import Digester, Digests
from ...integrity.errors import TooLarge, Unreadable
from ...integrity.jsontext.values import Json
from ...integrity.restoring.check import differs_only_by_values
from ...integrity.restoring.restorer import Restorer
from ...integrity.restoring.scope import Scope
from ...integrity.scrubbing.memory import Written
from ...integrity.verdicts import Change, Verdict
from ..exchange import Reply
from ..http.headers import Headers, encoding_of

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
