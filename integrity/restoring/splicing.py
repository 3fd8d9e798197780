"""Write values into a reply's events, and hold events back while a stand-in may be unfinished.

An event is held whole, so a false start goes out as the bytes that came. Events keep their order
and their number: a stand-in that lay across several leaves a share of its value in each. Only
`split` adds an event, and that is for a stream that has stalled.
"""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from ..dialects.framing import Event
from ..dialects.shape import JsonKind, Role, Shape, all_segments
from ..dialects.streams import Channel, Delta, Deltas, continuation
from ..edits import Edit
from ..jsontext.node import Path
from ..jsontext.parser import offset_of, parse_located
from ..jsontext.splice import StringEdits, patches_and_declaration, splice
from ..jsontext.values import Json, spell
from ..scrubbing.splice_check import differs_only_by
from .tokens import Tokens

_RESTORED_ROLES = (Role.PROSE, Role.TOOL_CALL)


class FailedCheck(Exception):
    """What was about to be delivered differs from the reply by more than the declared edits."""


class Unrestorable(Exception):
    """A tool call holds a stand-in whose value is not known. Its argument is that stand-in."""


@dataclass(eq=False)
class HeldEvent:
    event: Event
    payload: Json

    raw: bytes | None
    """These bytes came since the event before. It is None for an event that `split` made."""

    edits: dict[Path, list[Edit]] = field(default_factory=dict)
    channels: list[Channel] = field(default_factory=list)
    """Each of the event's deltas has an entry in `edits` and one in `channels`."""

    unknown: dict[Path, str] = field(default_factory=dict)
    """A stand-in whose value is not known ends in each of these deltas."""


class _CharPlace(NamedTuple):
    """One character of a channel came here."""

    held: HeldEvent
    path: Path
    char_index: int


class HeldEvents:
    def __init__(self, tokens: Tokens, deltas: Deltas, restored: Counter[str]) -> None:
        self._tokens, self._deltas, self._restored = tokens, deltas, restored
        self._queue = deque[HeldEvent]()
        self._begun: dict[Channel, tuple[str, tuple[_CharPlace, ...]]] = {}
        """A channel ends in a text that may become a stand-in, and came at these places."""

    def __bool__(self) -> bool:
        return bool(self._queue)

    def add(self, held: HeldEvent) -> None:
        self._queue.append(held)
        for step in self._deltas.steps_in(held.payload) if held.payload else ():
            if isinstance(step, Delta):
                self._continue(held, step)
            else:
                self.end(step.channel)

    def end(self, channel: Channel = ()) -> None:
        """No more text comes in this channel, or in any whose name begins with it."""
        if self._begun:
            self._begun = {c: b for c, b in self._begun.items() if c[: len(channel)] != channel}

    def ready(self) -> Iterator[HeldEvent]:
        waiting = {places[0].held for _, places in self._begun.values()}
        while self._queue and self._queue[0] not in waiting:
            yield self._queue.popleft()

    def split(self) -> None:
        """Move each begun stand-in to an event of its own, so that the text before it is ready."""
        for channel, (text, places) in self._begun.items():
            held, path, start = places[0]
            if start:
                count = sum(place[:2] == (held, path) for place in places)
                payload, new_path = continuation(held.payload, path, text[:count], self._deltas)
                added = HeldEvent(Event(held.event.name, spell(payload)), payload, None)
                added.edits[new_path], added.channels = [], [channel]
                held.edits[path].append(Edit("", start, start + count, ""))
                self._queue.insert(self._queue.index(held) + 1, added)
                moved = (_CharPlace(added, new_path, index) for index in range(count))
                self._begun[channel] = text, (*moved, *places[count:])

    def _continue(self, held: HeldEvent, delta: Delta) -> None:
        held.edits[delta.path] = []
        held.channels.append(delta.channel)
        before, earlier = self._begun.pop(delta.channel, ("", ()))
        text, cursor = before + delta.text, 0

        def places(start: int, end: int) -> tuple[_CharPlace, ...]:
            here = range(max(start - len(before), 0), end - len(before))
            return (*earlier[start:end], *(_CharPlace(held, delta.path, index) for index in here))

        edits, unknown = self._tokens.read(text)
        if unknown:
            held.unknown[delta.path] = unknown
        for edit in edits:
            _share_out(edit, places(edit.char_start, cursor := edit.char_end))
            self._restored[edit.rule] += 1
        if (start := self._tokens.unfinished_at(text, cursor)) < len(text):
            self._begun[delta.channel] = text[start:], places(start, len(text))


def _share_out(edit: Edit, places: tuple[_CharPlace, ...]) -> None:
    """Each delta gets some of the value, because some clients reject a reply with an empty one."""
    runs = [list(run) for _, run in groupby(places, key=lambda place: place[:2])]
    value = edit.replacement
    for number, run in enumerate(runs):
        share = value[len(value) * number // len(runs) : len(value) * (number + 1) // len(runs)]
        held, path, start = run[0]
        held.edits[path].append(Edit(edit.rule, start, start + len(run), share))


class Splicer:
    """Writes values into the JSON of one event, or of one whole reply."""

    def __init__(self, tokens: Tokens, shape: Shape, restored: Counter[str]) -> None:
        self._tokens, self._shape, self._restored = tokens, shape, restored
        self._lead: tuple[Sequence[Channel], str] = (), ""
        """The channel of an event's only delta, and what came before its opening quote."""

    def with_values(self, held: HeldEvent) -> str:
        """A delta gets the edits that were noted for it. Any other string is searched whole."""
        source = held.event.data
        needs_search = self._tokens.may_be_in(source) or bool(held.unknown)
        if not needs_search and not any(held.edits.values()):
            return source
        channels, lead = self._lead
        # The same JSON leads to the same place, so such an event need not be parsed.
        if not needs_search and channels == held.channels and source.startswith(f'{lead}"'):
            changes = [StringEdits("", len(lead), edits) for edits in held.edits.values()]
        else:
            changes = self._by_parsing(held)
        patches, declared = patches_and_declaration(source, changes)
        given = source.encode()
        restored = splice(given, patches)
        if not differs_only_by(given, restored, declared):
            raise FailedCheck
        return restored.decode()

    def _by_parsing(self, held: HeldEvent) -> list[StringEdits]:
        source, changes = held.event.data, []
        for segment in all_segments(parse_located(source), self._shape):
            if segment.form is JsonKind.NUMBER or segment.declared not in _RESTORED_ROLES:
                continue
            offset, unknown = offset_of(segment.text), held.unknown.get(segment.path)
            edits = held.edits.get(segment.path) if segment.form is JsonKind.STRING else None
            if edits is None:
                edits, unknown = self._tokens.read(segment.text)
                self._restored.update(edit.rule for edit in edits)
            elif len(held.channels) == 1:
                self._lead = held.channels, source[:offset]
            if unknown and segment.declared is Role.TOOL_CALL:
                raise Unrestorable(unknown)
            if edits:
                changes.append(StringEdits("", offset, edits))
        return changes
