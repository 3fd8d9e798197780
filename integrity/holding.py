"""Hold back a stream's tool calls and its ending, and let its text through.

Bytes leave as they came, and in their order, so whatever follows a held event waits with it. Calls
that overlap in the stream are added up and released together. Each event is read once, and added up
at most once.

Holding never accuses. Whatever is odd about a call only makes it wait for the end of the reply.
"""

import hashlib
import re
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context

from .dialects.dialect import Dialect
from .dialects.endpoint import decode_events
from .dialects.filtering import EventFilter
from .dialects.framing import DONE, Event
from .dialects.streams import CallPiece, Channel, Closing, Delta, End
from .dialects.transcript import ToolCall, ToolKind
from .errors import TooDeep
from .jsontext.node import Node
from .jsontext.values import Json, Number, parse_if_json, spell

_UNROUNDED = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)
_MARK_OR_RUN = re.compile(r'[{}"\\]|[^{}"\\]+')


def call_digest(call: ToolCall) -> str:
    """It is the same in every API, and however the arguments are spelled."""
    extras = call.extras if call.kind is ToolKind.BUILT_IN else ()
    said = [
        call.namespace,
        call.name.text,
        parse_if_json(call.arguments.value or {}),
        {node.path[-1]: node.value for node in extras if node.value},
    ]
    return hashlib.sha256(spell(_in_one_spelling(said)).encode(errors="surrogatepass")).hexdigest()


def _in_one_spelling(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _in_one_spelling(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return list(map(_in_one_spelling, value))
    return Number(_UNROUNDED.normalize(value)) if isinstance(value, Number) else value


class _Braces:
    """Finds the end of a JSON object that comes in pieces."""

    _depth = 0
    _in_string = _is_escaped = False

    def are_closed_by(self, piece: str) -> bool:
        for mark in _MARK_OR_RUN.findall(piece):
            if self._is_escaped or mark == "\\":
                self._is_escaped = not self._is_escaped
            elif mark == '"':
                self._in_string = not self._in_string
            elif mark in ("{", "}") and not self._in_string:
                self._depth += 1 if mark == "{" else -1
        return not (self._depth or self._in_string) and piece.rstrip().endswith("}")


class Gate(EventFilter):
    """`feed` gives what need not wait. `release` gives the rest, up to the last complete call."""

    def __init__(self, dialect: Dialect, content_type: str = "") -> None:
        super().__init__(dialect, content_type)

        self.calls: list[str] = []
        """The digests of the calls that are complete, and have not been released."""

        self._held = bytearray()
        self._releasable = 0  # So many of the held bytes wait for nothing but `calls`.
        self._is_shut = False
        self._closing: Closing | None = None
        self._has_gone_on = False  # Text came after a finish reason.
        self._texts: set[Channel] = set()  # These have begun, and not ended.
        self._open: dict[Channel, _Braces] = {}
        self._of_calls: list[dict[str, Json]] = []  # The events since a call was first open.
        self._completed = 0  # The calls that those events complete.
        self._earlier: set[str] = set()

    @property
    def bytes_held(self) -> int:
        return len(self._held) + len(self._unframed)

    @property
    def is_waiting(self) -> bool:
        return bool(self._held)

    @property
    def can_release(self) -> bool:
        return bool(self.calls and self._releasable)

    @property
    def ending(self) -> Closing | None:
        """Return what shows that the stream has said all, even if its connection is still open."""
        if self._framer is None or self._framer.is_unfinished or self._closing is Closing.FINISH:
            return None
        may_go_on = self._texts or self._open or self._has_gone_on
        return None if may_go_on and self._closing is Closing.LAST_FINISH else self._closing

    @property
    def keep_alive(self) -> bytes:
        """Clients pass over these bytes, wherever the gate has stopped."""
        return self._framer.keep_alive(self._dialect.deltas.keep_alive) if self._framer else b""

    def release(self) -> bytes:
        self.calls.clear()
        return self._ready()

    def shut(self) -> None:
        """All that is held, and all that follows, waits for `close`."""
        self._is_shut, self._releasable = True, 0

    def close(self) -> bytes:
        """Return all that is left. `error` may be sent in its place."""
        rest, self._held = bytes(self._held) + self._take_unframed(), bytearray()
        return rest

    def _take(self, event: Event) -> bytes:
        start = len(self._held)
        self._held += self._take_unframed()
        try:
            for payload in decode_events([event]).payloads:
                self._read(payload, start)
        except TooDeep:
            self.shut()
        if not self._closing:
            self._allow_up_to(len(self._held))
        return b"" if self.calls else self._ready()

    def _read(self, payload: dict[str, Json], start: int) -> None:
        """`start` is where its event begins among the held bytes."""
        self._follow_texts(payload, start)
        was_closing, has_a_piece = self._closing, False
        for mark in self._dialect.deltas.marks_in(payload):
            if isinstance(mark, CallPiece):
                has_a_piece = True
                if self._open.setdefault(mark.call, _Braces()).are_closed_by(mark.arguments):
                    self._end(mark.call)
            elif isinstance(mark, End):
                self._end(mark.channel)
            else:
                self._closing = max(mark, self._closing or mark)
        if payload.get("error") or payload.get("type") in (DONE, "error"):
            self._closing = Closing.TERMINAL
        if self._closing is Closing.TERMINAL:
            self._end(())
        if self._open or self._completed:
            self._of_calls.append(payload)
        if self._completed and not self._open:
            self._add_up()
            # A finish reason may be what completes a call, which need not wait with it.
            if not (was_closing or has_a_piece):
                self._allow_up_to(start)

    def _follow_texts(self, payload: dict[str, Json], start: int) -> None:
        for step in self._dialect.deltas.steps_in(payload):
            if not isinstance(step, Delta):
                self._texts -= {c for c in self._texts if c[: len(step.channel)] == step.channel}
            elif step.text:
                self._texts.add(step.channel)
                # One choice among several has ended, or the server gives every piece a reason.
                if self._closing in (Closing.FINISH, Closing.LAST_FINISH):
                    self._closing, self._has_gone_on = None, True
                    self._allow_up_to(start)

    def _end(self, channel: Channel) -> None:
        for call in [call for call in self._open if call[: len(channel)] == channel]:
            del self._open[call]
            self._completed += 1

    def _add_up(self) -> None:
        assembly = self._dialect.assemble(self._of_calls)
        turns = self._dialect.read_reply(Node(assembly.value)).turns
        calls = [call for turn in turns for call in turn.calls]
        if assembly.contradictions or len(calls) < self._completed:
            self.shut()
        for call in calls:
            self.calls.append(digest := call_digest(call))
            # A digest does not say how often the model made its call.
            if digest in self._earlier and call.kind is not ToolKind.BUILT_IN:
                self.shut()
            self._earlier.add(digest)
        self._of_calls, self._completed = [], 0

    def _allow_up_to(self, offset: int) -> None:
        if not (self._open or self._is_shut):
            self._releasable = offset

    def _ready(self) -> bytes:
        ready = bytes(self._held[: self._releasable])
        del self._held[: self._releasable]
        self._releasable = 0
        self._has_delivered |= bool(ready)
        return ready
