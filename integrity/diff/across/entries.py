"""Lay a conversation out flat, so that the way an API groups it into messages does not matter."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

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
from ...jsontext.pointers import Path
from ...jsontext.values import Json, spell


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
