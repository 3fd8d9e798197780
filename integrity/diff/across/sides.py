"""The two payloads that are compared, each as flat lists of entries, and which entry became which.

Laying a conversation out flat means that the way an API groups it into messages does not matter.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from ...dialects import transcript as tr
from ...dialects.dialect import Feature
from ...dialects.endpoint import Endpoint
from ...dialects.shape import Noun, Role
from ...dialects.transcript import Speaker, Transcript
from ...jsontext.node import Node, Path
from ...jsontext.values import Json, spell
from ...verdicts import Direction, Verdict
from ..alignment import line_up
from ..differences import Difference, Happening, changed, one_sided

_KINDS: dict[type[tr.Part], tuple[str, Role]] = {
    tr.Text: ("text", Role.PROSE),
    tr.Aside: (Noun.NOTE, Role.OPAQUE),
    tr.Document: ("document", Role.DOCUMENT),
    tr.Thinking: (Noun.REASONING, Role.OPAQUE),
    tr.Media: ("attachment", Role.OPAQUE),
    tr.Citation: (Noun.CITATION, Role.OPAQUE),
    tr.ToolCall: ("tool call", Role.TOOL_CALL),
    tr.ToolResult: ("tool result", Role.TOOL_RESULT),
}


@dataclass(frozen=True)
class Side:
    body: Json
    endpoint: Endpoint
    direction: Direction
    is_stream: bool = False

    @cached_property
    def transcript(self) -> Transcript:
        return self.endpoint.transcript(self.body, self.direction)

    @cached_property
    def entries(self) -> "Entries":
        return _entries_of(self.transcript)

    @property
    def is_reply(self) -> bool:
        return self.direction == "response"

    @property
    def is_conversation(self) -> bool:
        """A request for embeddings is not, and nor is the reply to a count of tokens."""
        endpoint = self.endpoint
        return endpoint.is_main if self.is_reply else endpoint.request is endpoint.dialect.request

    def has_place_for(self, place: Feature) -> bool:
        return place in self.endpoint.dialect.features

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
    part: tr.Part
    speaker: Speaker

    run: int
    """It rises each time the speaker changes between the user and the assistant."""

    position: int

    value: Json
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
    def is_built_in(self) -> bool:
        return isinstance(self.part, tr.ToolCall) and self.part.kind is tr.ToolKind.BUILT_IN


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


class Counterparts(NamedTuple):
    sent: Entry
    received: Entry


@dataclass
class Matching:
    """What the comparisons of two sides' entries have found so far."""

    differences: list[Difference] = field(default_factory=list)
    pairs: list[Counterparts] = field(default_factory=list)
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
    ) -> Iterator[Counterparts]:
        """Yield the pairs, for the caller to compare. `weigh` judges an entry that has none."""
        for i, j, was_moved in line_up([*map(key, sent)], [*map(key, received)]):
            if i is not None and j is not None:
                self.pairs.append(pair := Counterparts(sent[i], received[j]))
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
            self.report(entry, Happening.MOVED)
        for entry, verdict in self.lost.items():
            self.report(entry, Happening.DROPPED, verdict)
        for entry, verdict in self.gained.items():
            self.report(entry, Happening.ADDED, verdict)
        return self.differences

    def report(self, entry: Entry, what: Happening, verdict: Verdict = Verdict.CORRUPTED) -> None:
        """Report something that happened to a whole entry."""
        noun, role = _KINDS.get(type(entry.part), ("content", Role.OPAQUE))
        self.differences.append(one_sided(what, entry.path, noun, entry.value, verdict, role))

    def changed(
        self, entry: Entry, noun: str, old: Json, new: Json, verdict: Verdict = Verdict.CORRUPTED
    ) -> None:
        """Report a change in one thing about an entry, such as who said it."""
        self.differences.append(changed(entry.path, noun, old, new, verdict))

    def labelled(self, entry: Entry, label: str, verdict: Verdict) -> None:
        found = one_sided(Happening.ADDED, entry.path, "label", label, verdict, Role.PROSE)
        self.differences.append(found)


def _entries_of(transcript: Transcript) -> Entries:
    entries, calls = Entries(), dict[int, Entry]()
    run, last_speaker = 0, None
    for position, (speaker, part, call) in enumerate(transcript.items()):
        if speaker not in (last_speaker, Speaker.SYSTEM):
            run, last_speaker = run + 1, speaker
        entry = Entry(part, speaker, run, position, part.node.value)
        if isinstance(part, tr.Thinking):
            if part.text:
                entries.thoughts.append(replace(entry, value=part.text))
            if part.signature:
                entries.signatures.append(replace(entry, value=part.signature))
            continue
        if isinstance(part, tr.ToolCall):
            calls[id(part)] = entry
            if entries.signatures and entries.signatures[-1].position == position - 1:
                entries.signatures[-1].call = entry
        elif isinstance(part, tr.ToolResult):
            # To a server, a result with no id answers only a call of the name that it gives.
            if call and (part.call_id or part.name.text == call.name.text):
                entry.call = calls[id(call)]
            for inner in part.content:
                if isinstance(inner, tr.Media | tr.Other | tr.Citation):
                    _file(replace(entry, part=inner, value=inner.node.value), entries)
        _file(entry, entries)
    # Results may come in any order, so their attachments are put in the order of the calls.
    entries.media.sort(key=lambda entry: (entry.call or entry).position)
    return entries


def _file(entry: Entry, entries: Entries) -> None:
    match part := entry.part:
        case tr.Text() | tr.Document() | tr.Aside() | tr.Structured():
            entry.value = entry.key
            entries.texts += [entry] if entry.value else []
        case tr.Media() if part.media_type.startswith("text/") and not entry.call and part.content:
            entry.part, entry.value = tr.Document(part.node), part.content.decode(errors="replace")
            entries.texts.append(entry)
        case tr.Media():
            entry.value = f"{part.media_type or 'file'}, SHA-256 {part.digest[:16]}"
            entries.media.append(entry)
        case tr.Citation():
            entries.citations.append(entry)
        case tr.ToolCall() if not entry.is_built_in:
            entries.calls.append(entry)
        case tr.ToolResult() if not (entry.call and entry.call.is_built_in):
            entries.results.append(entry)
        case _:
            entries.unread.append(entry)
