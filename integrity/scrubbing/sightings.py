"""Say where a rule's matches were not replaced, and never what their text is.

A `Sighting` has a pointer. `Sources` puts that in a person's words: which call, file or message.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from hashlib import blake2b
from typing import NamedTuple

from xxhash import xxh3_128_intdigest

from ..dialects import transcript
from ..dialects.endpoint import Endpoint
from ..dialects.shape import Segment
from ..dialects.transcript import Document, Item, Speaker, Text, ToolCall
from ..edits import Edit, index_after
from ..errors import Unreadable
from ..jsontext.node import pointer
from ..jsontext.values import well_formed
from ..redaction import safe_label
from ..rules.rule import Rule
from ..spans.finder import Span, delimited_spans
from .decisions import SentOn, without_matches
from .fields import is_omittable, is_refused

_NAMES_A_SUBJECT = re.compile(r"(path|file|filename|url|command|commands|cmd)$", re.IGNORECASE)
_LONGEST_SUBJECT = 80
# aider writes a file's name on the line before its fence, and others write it in a tag.
_NAME_BEFORE = re.compile(r"^([\w~@./\\-]*[./][\w-]+)\r?\n\Z", re.MULTILINE)
_NAME_IN_A_TAG = re.compile(r"<[\w-]+ [^>\n]{0,200}?\b(?:path|name|filename)=\"([^\"\n]+)\"")
_MESSAGES = {
    Speaker.SYSTEM: "the system prompt",
    Speaker.USER: "a user's message",
    Speaker.ASSISTANT: "an assistant's message",
}


class Sighting(NamedTuple):
    """One rule's matches in one string."""

    rule: Rule
    pointer: str

    line: int
    """That of the first match."""

    matches: int

    fingerprint: int
    """It is the same whenever the same message is resent."""

    is_omittable: bool
    is_refused: bool

    values: tuple[str, ...]
    """A keyed digest of each different value, whatever its case. These may be stored."""

    lines: tuple[int, ...]
    """If the rule restores, the first line of each of the `values`."""

    chars: tuple[int, int]
    """Where the first match stands once the string is edited, which may take lines away."""


def sightings_of(
    segment: Segment,
    place: str,
    matches: Sequence[SentOn],
    edits: Sequence[Edit],
    seed: int,
    key: bytes,
) -> Iterator[Sighting]:
    by_rule: dict[Rule, list[SentOn]] = {}
    for match in matches:
        by_rule.setdefault(match.rule, []).append(match)
    for rule, found in by_rule.items():
        found.sort(key=lambda match: match.char_start)
        lines, moved = _first_lines(segment.text, found), index_after(edits)
        yield Sighting(
            rule,
            place,
            line=min(lines.values()),
            matches=len(found),
            fingerprint=xxh3_128_intdigest(well_formed(segment.text).encode(), seed),
            is_omittable=is_omittable(segment),
            is_refused=is_refused(rule, segment),
            values=tuple([blake2b(one, digest_size=8, key=key).hexdigest() for one in lines]),
            lines=tuple(lines.values()) if rule.stand_ins else (),
            chars=(moved(found[0].char_start), moved(found[0].char_end)),
        )


def _first_lines(text: str, matches: Sequence[SentOn]) -> dict[bytes, int]:
    lines, line, cursor = dict[bytes, int](), 1, 0
    for _, start, end, _ in matches:
        line, cursor = line + text.count("\n", cursor, start), start
        lines.setdefault(well_formed(text[start:end]).casefold().encode(), line)
    return lines


def values_by_rule(sightings: Iterable[Sighting]) -> dict[str, list[str]]:
    """Each value is listed once, in the order in which they first come."""
    values: dict[str, list[str]] = {}
    for sighting in sightings:
        values.setdefault(sighting.rule.name, []).extend(sighting.values)
    return {rule: list(dict.fromkeys(found)) for rule, found in values.items()}


def counts_by_rule(sightings: Iterable[Sighting]) -> dict[str, int]:
    counts: dict[str, int] = {}
    for sighting in sightings:
        counts[sighting.rule.name] = counts.get(sighting.rule.name, 0) + sighting.matches
    return counts


@dataclass(repr=False)
class Sources:
    """The request is read only when a place is asked for.

    No answer holds a match of `rules`, or one of `keys`. Without `may_quote`, none holds a file's
    name or a command.
    """

    endpoint: Endpoint
    body: bytes
    rules: Sequence[Rule] = ()
    keys: Sequence[str] = ()
    may_quote: bool = True

    def safe_pointer(self, place: str) -> str:
        return safe_label(place, self.keys)[:200]

    def of(self, place: str, line: int) -> str | None:
        """Return None for a place outside the conversation, which its pointer names best."""
        while place and place not in self._items:
            place = place.rpartition("/")[0]
        if not place:
            return None
        speaker, part, call = self._items[place]
        match part:
            case transcript.ToolResult():
                return f"the result of {self._call(call, part.name.text, part.call_id)}"
            case ToolCall():
                return f"the call of {self._call(part, part.name.text, part.id)}"
            case transcript.Tool():
                return f"the definition of the tool {self._safe(part.name)}"
            case transcript.Thinking():
                return "the model's thinking"
            case Text() | Document() if self.may_quote and (file := self._file_at(part, line)):
                return f"the file {self._safe(file)}"
            case Document():
                return "a document"
            case _:
                return _MESSAGES[speaker]

    @cached_property
    def _items(self) -> dict[str, Item]:
        try:
            items = list(self.endpoint.read(self.body, "request").items(with_tools=True))
        except Unreadable:
            return {}
        # Of the parts that share a place, the first names it.
        return {pointer(item.part.node.path): item for item in reversed(items)}

    @cached_property
    def _delimited_spans(self) -> Callable[[str], list[Span]]:
        """One long message may hold many sightings."""
        return cache(delimited_spans)

    def _file_at(self, part: Text | Document, line: int) -> str | None:
        if part.file:
            return part.file
        text = well_formed(part.node.text)
        at = sum(len(before) + 1 for before in text.split("\n", line - 1)[:-1])
        for start, end, layer in self._delimited_spans(text):
            if start <= at < end and layer in ("fence", "file tag"):
                before = max(start - 300, 0), start
                named = _NAME_IN_A_TAG.match(text, start) or _NAME_BEFORE.search(text, *before)
                return named[1] if named else None
        return None

    def _call(self, call: ToolCall | None, name: str, call_id: str) -> str:
        name = self._safe((call.name.text if call else "") or name or "a tool")
        subject = self._safe(_subject_of(call)) if call and self.may_quote else ""
        named = f"{name}({subject})" if subject else name
        return f"{named}, id {self._safe(call_id)}" if call_id else named

    def _safe(self, text: str) -> str:
        text = without_matches(well_formed(text[:4_000]), self.rules)
        line = " ".join(safe_label(text, self.keys).split())
        return line if len(line) <= _LONGEST_SUBJECT else f"{line[:_LONGEST_SUBJECT]}…"


def _subject_of(call: ToolCall) -> str:
    """Return the file, the address or the command that a call is about."""
    for holder in call.inputs():
        for name, member in holder.members().items():
            if _NAMES_A_SUBJECT.search(name):
                return " ".join(string.text for string in member.strings())
    return ""
