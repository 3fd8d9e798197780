"""A side is one of the two payloads that are compared."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import NamedTuple

from ...dialects.assembly import Flaw
from ...dialects.dialect import Direction, Place
from ...dialects.endpoint import Endpoint
from ...dialects.shape import Role
from ...dialects.transcript import (
    Aside,
    Citation,
    Document,
    Media,
    Other,
    Part,
    Speaker,
    Structured,
    Text,
    Thinking,
    ToolCall,
    ToolKind,
    ToolResult,
    Transcript,
    Turn,
)
from ...jsontext.node import Node
from ...jsontext.pointers import Path
from ...jsontext.values import Json, spell
from ...verdicts import Verdict
from ..alignment import line_up
from ..differences import Difference, Happening


@dataclass(frozen=True)
class Side:
    body: Json
    endpoint: Endpoint
    direction: Direction

    @cached_property
    def transcript(self) -> Transcript:
        return self.endpoint.transcript(self.body, self.direction)

    @property
    def flaws(self) -> Iterable[Flaw]:
        return self.endpoint.dialect.flaws_in(Node(self.body), self.transcript)

    @property
    def is_reply(self) -> bool:
        return self.direction == "response"

    @property
    def is_conversation(self) -> bool:
        """A request for embeddings is not, and nor is the reply to a count of tokens."""
        endpoint = self.endpoint
        return endpoint.is_main if self.is_reply else endpoint.request is endpoint.dialect.request

    def has_place_for(self, place: Place) -> bool:
        return place in self.endpoint.dialect.places

    def holds(self, text: str) -> bool:
        """Say whether any string of the body contains the text.

        A gateway may put what the other API has no field for into an id, a file name or a field of
        its own, so the whole body is searched.
        """
        return text in self.all_text

    @cached_property
    def all_text(self) -> str:
        return "\0".join(string.text for string in Node(self.body).strings())


@dataclass(eq=False)
class Entry:
    part: Part
    speaker: Speaker

    run: int
    """This number rises each time the speaker changes between the user and the assistant."""

    position: int

    value: Json = None
    """Entries are lined up by this, and it is what a change shows."""

    call: "Entry | None" = None
    """A result and whatever came in it belong to this call, and so does a signature before it."""

    @property
    def path(self) -> Path:
        return self.part.node.path

    @property
    def key(self) -> str:
        return self.value if isinstance(self.value, str) else spell(self.value)

    @property
    def noun(self) -> str:
        return _NOUNS.get(type(self.part), "content")

    @property
    def role(self) -> Role:
        return _ROLES.get(type(self.part), Role.OPAQUE)


_NOUNS: dict[type[Part], str] = {
    Text: "text",
    Aside: "note",
    Document: "document",
    Thinking: "reasoning",
    Media: "attachment",
    Citation: "citation",
    ToolCall: "tool call",
    ToolResult: "tool result",
}
_ROLES: dict[type[Part], Role] = {
    Text: Role.PROSE,
    Document: Role.DOCUMENT,
    ToolCall: Role.TOOL_CALL,
    ToolResult: Role.TOOL_RESULT,
}


@dataclass
class Entries:
    """Each list is in the order of the conversation."""

    texts: list[Entry] = field(default_factory=list)
    thoughts: list[Entry] = field(default_factory=list)
    signatures: list[Entry] = field(default_factory=list)
    media: list[Entry] = field(default_factory=list)
    citations: list[Entry] = field(default_factory=list)
    calls: list[Entry] = field(default_factory=list)
    results: list[Entry] = field(default_factory=list)

    unread: list[Entry] = field(default_factory=list)
    """No other API has a known form for these: unknown blocks, and built-in tools' traffic."""


def entries_of(transcript: Transcript) -> Entries:
    entries, calls, positions = Entries(), _OpenCalls(), count()
    run, last_speaker = 0, None
    for turn in transcript.turns:
        for part in _without_repeated_thoughts(turn):
            if turn.speaker not in (last_speaker, Speaker.SYSTEM):
                run, last_speaker = run + 1, turn.speaker
            entry = Entry(part, turn.speaker, run, next(positions), part.node.value)
            if isinstance(part, ToolCall):
                calls.add(entry, part)
                if entries.signatures and entries.signatures[-1].position == entry.position - 1:
                    entries.signatures[-1].call = entry
            elif isinstance(part, ToolResult):
                entry.call = calls.answered_by(part)
                for inner in part.content:
                    if isinstance(inner, Media | Other | Citation):
                        inside = Entry(inner, entry.speaker, run, entry.position, inner.node.value)
                        inside.call = entry.call
                        _file(inside, entries)
            _file(entry, entries)
    # Results may come in any order, so their attachments are put in the order of the calls.
    entries.media.sort(key=lambda entry: (entry.call or entry).position)
    return entries


def _file(entry: Entry, entries: Entries) -> None:
    match part := entry.part:
        case Text() | Document() | Aside() | Structured():
            entry.value = entry.key
            entries.texts += [entry] if entry.value else []
        case Thinking():
            for holder, value in [
                (entries.thoughts, part.text),
                (entries.signatures, part.signature),
            ]:
                if value:
                    holder.append(Entry(part, entry.speaker, entry.run, entry.position, value))
        case Media() if part.media_type.startswith("text/") and not entry.call and part.content:
            entry.part, entry.value = Document(part.node), part.content.decode(errors="replace")
            entries.texts.append(entry)
        case Media():
            entry.value = f"{part.media_type or 'file'}, SHA-256 {part.digest[:16]}"
            entries.media.append(entry)
        case Citation():
            entries.citations.append(entry)
        case ToolCall() if not is_built_in(entry):
            entries.calls.append(entry)
        case ToolResult() if not (entry.call and is_built_in(entry.call)):
            entries.results.append(entry)
        case _:
            entries.unread.append(entry)


def is_built_in(call: Entry) -> bool:
    return isinstance(call.part, ToolCall) and call.part.kind is ToolKind.BUILT_IN


def _without_repeated_thoughts(turn: Turn) -> Iterator[Part]:
    """A message may hold its thinking twice, as in `reasoning_content` and `thinking_blocks`."""
    by_field: dict[Path, str] = defaultdict(str)
    depth = len(turn.path) + 1
    for part in turn.parts:
        if isinstance(part, Thinking):
            by_field[part.node.path[:depth]] += "".join(part.text.split())
    kept = set({text: path for path, text in by_field.items()}.values())
    for part in turn.parts:
        if isinstance(part, Thinking) and part.node.path[:depth] not in kept:
            yield Thinking(part.node, "", part.signature, part.signed_by)
        else:
            yield part


class _OpenCalls:
    """These calls have no result yet. Ids are rewritten in transit, so each side has its own."""

    def __init__(self) -> None:
        self._by_id: dict[str, list[Entry]] = defaultdict(list)
        self._by_name: dict[str, list[Entry]] = defaultdict(list)
        self._answered: set[Entry] = set()
        self._run = 0

    def add(self, entry: Entry, call: ToolCall) -> None:
        if entry.run != self._run:
            self._by_name.clear()
            self._run = entry.run
        self._by_id[call.id].append(entry)
        self._by_name[call.name.text].append(entry)

    def answered_by(self, result: ToolResult) -> Entry | None:
        """Without ids, the results for one name answer the latest calls of that name in order."""
        if result.call_id and (result.call_id in self._by_id or not result.name.exists):
            candidates = self._by_id.get(result.call_id, [])
        else:
            named = self._by_name.get(result.name.text, [])
            candidates = [c for c in named if not (result.call_id and id_of(c))]
        call = next((call for call in candidates if call not in self._answered), None)
        if call:
            self._answered.add(call)
        return call


def id_of(call: Entry) -> str:
    return call.part.id if isinstance(call.part, ToolCall) else ""


class Pair(NamedTuple):
    sent: Entry
    received: Entry


@dataclass
class Findings:
    differences: list[Difference] = field(default_factory=list)
    pairs: list[Pair] = field(default_factory=list)

    moved: list[Entry] = field(default_factory=list)

    lost: dict[Entry, Verdict] = field(default_factory=dict)
    gained: dict[Entry, Verdict] = field(default_factory=dict)
    """These have no counterpart. Their verdicts stand unless something else explains them."""

    def match(
        self,
        sent: Sequence[Entry],
        received: Sequence[Entry],
        weigh: Callable[[Entry], Verdict] = lambda entry: Verdict.CORRUPTED,
        key: Callable[[Entry], str] = lambda entry: entry.key,
    ) -> Iterator[Pair]:
        """Yield the pairs, for the caller to compare. `weigh` judges an entry that has none."""
        for i, j, was_moved in line_up([*map(key, sent)], [*map(key, received)]):
            if i is not None and j is not None:
                self.pairs.append(pair := Pair(sent[i], received[j]))
                if was_moved:
                    self.moved.append(pair.sent)
                yield pair
            elif i is not None:
                self.lost[sent[i]] = weigh(sent[i])
            elif j is not None:
                self.gained[received[j]] = weigh(received[j])

    def settled(self) -> list[Difference]:
        """Return all the differences, once nothing more can be explained."""
        for entry in dict.fromkeys(self.moved):
            self.report(entry, "moved")
        for entry, verdict in self.lost.items():
            self.report(entry, "dropped", verdict)
        for entry, verdict in self.gained.items():
            self.report(entry, "added", verdict)
        return self.differences

    def report(self, entry: Entry, what: Happening, verdict: Verdict = Verdict.CORRUPTED) -> None:
        """Report something that happened to a whole entry."""
        before, after = (None, entry.value) if what == "added" else (entry.value, None)
        self.differences.append(
            Difference(entry.path, what, verdict, entry.role, entry.noun, before, after)
        )

    def changed(
        self,
        entry: Entry,
        noun: str,
        before: Json,
        after: Json,
        verdict: Verdict = Verdict.CORRUPTED,
    ) -> None:
        """Report a change in one thing about an entry, such as who said it."""
        self.differences.append(
            Difference(entry.path, "changed", verdict, Role.OPAQUE, noun, before, after)
        )
