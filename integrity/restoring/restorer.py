"""Restore one reply, from its bytes as they come to the bytes to deliver.

Whatever holds no stand-in goes out as the same bytes. A stream goes out event by event, and a whole
reply once all of it has come.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from ..dialects.dialect import Dialect
from ..dialects.endpoint import framing_of
from ..dialects.filtering import EventFilter
from ..dialects.framing import UNNAMED, Event
from ..dialects.registry import Api, endpoint_for
from ..edits import apply_edits
from ..errors import InputError, Unreadable
from ..jsontext.values import as_object, decode_text, parse_quickly
from ..rules.rule import Rule
from ..scrubbing.body import Scrubbed
from ..scrubbing.dry_run import dry_run
from .scope import Restorable, Scope
from .splicing import HeldEvent, HeldEvents, Splicer, Unrestorable
from .tokens import Tokens


class Restorer(EventFilter):
    """Its methods raise `FailedCheck`, and `Unreadable` for JSON that is nested too deeply."""

    def __init__(self, tokens: Tokens, dialect: Dialect, content_type: str = "") -> None:
        super().__init__(dialect, content_type)
        self._tokens = tokens
        self.restored = Counter[str]()
        """The restored stand-ins, by rule. A snapshot's repeats count again."""

        self._splicer = Splicer(tokens, dialect.deltas.acted_on, self.restored)
        self._held = HeldEvents(tokens, dialect.deltas, self.restored)
        self._in_events = 0

        self.stopped_at: str | None = None
        """A tool call held this stand-in, whose value is not known. Nothing more is delivered."""

    @property
    def bytes_held(self) -> int:
        return len(self._unframed) + self._in_events

    @property
    def is_waiting(self) -> bool:
        """Say whether an event waits for the rest of what may be a stand-in."""
        return bool(self._held)

    def release(self) -> bytes:
        """The stream has stalled. Give all the text that cannot be the start of a stand-in."""
        self._held.split()
        return self._ready()

    def close(self) -> bytes:
        delivered = b""
        if self._framer is None:
            body = self._take_unframed()
            if framing := framing_of(body, self._dialect, self._announced):
                self._framer = framing()
                delivered = self._through(self._framer, body)
            else:
                self._unframed += body
                with suppress(Unreadable):
                    delivered = self._take(Event(UNNAMED, decode_text(body)))
        for event in self._framer.close() if self._framer else ():
            delivered += self._take(event)
        self._held.end()
        return delivered + self._ready() + self._take_unframed()

    def _take(self, event: Event) -> bytes:
        raw = self._take_unframed()
        if not self._held and not self._tokens.may_begin_in(event.data):
            self._has_delivered |= bool(raw)
            return raw
        payload = as_object(parse_quickly(event.data))
        self._in_events += len(raw)
        self._held.add(HeldEvent(event, payload, raw))
        if not payload and event.data.strip():  # This is a sentinel, or else damage.
            self._held.end()
        return self._ready()

    def _ready(self) -> bytes:
        delivered = []
        try:
            for held in () if self.stopped_at else self._held.ready():
                delivered.append(self._delivered(held))
        except Unrestorable as stop:
            (self.stopped_at,) = stop.args
        self._has_delivered |= bool(delivered)
        return b"".join(delivered)

    def _delivered(self, held: HeldEvent) -> bytes:
        event, raw = held.event, held.raw
        data = self._splicer.with_values(held) if held.payload else event.data
        if raw is None:
            assert self._framer
            return self._framer.frame(event._replace(data=data))
        self._in_events -= len(raw)
        if data == event.data:
            return raw
        return self._framer.with_data(raw, event, data) if self._framer else data.encode()

    def _take_unframed(self) -> bytes:
        taken = super()._take_unframed()
        return b"" if self.stopped_at else taken


def restore(reply: str, request: str, rules: Sequence[Rule], *, api: Api | None = None) -> str:
    """Return the reply with the values that `scrub` took out of `request` put back.

    `request` is the text as it was before `scrub`. With `api` it is a request body, and `reply` is
    a reply's body or a whole stream. Raises `InputError` if a tool call holds a stand-in whose
    value is not known.
    """
    run, restorable = dry_run(request, rules, api), Restorable(rules)
    if not restorable.labels:
        return reply
    if api is None:
        return apply_edits(reply, Tokens(restorable.labels, run.stand_ins.get).edits_in(reply))
    endpoint = endpoint_for(request.encode(), api)
    scope = Scope(restorable, endpoint, Scrubbed(run.output.encode(), stand_ins=run.stand_ins))
    restorer = Restorer(scope.tokens, endpoint.dialect)
    restored = restorer.feed(reply.encode()) + restorer.close()
    if restorer.stopped_at:
        raise InputError(f"a tool call holds the stand-in {restorer.stopped_at}, which is unknown")
    return restored.decode()
