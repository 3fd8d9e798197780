"""Spell each item of a transcript as one text, for a person to read and for `history` to compare.

The spelling leaves out what a client may change without changing what was said: cache marks, the
form of a message, and the way in which a call's JSON is written. A history is resent on every
turn, so `HistoryReader` spells each message of it once.
"""

import re
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence, Set
from enum import StrEnum
from itertools import compress, count, takewhile
from operator import attrgetter, ne
from typing import NamedTuple

from msgspec.structs import replace

from .dialects import transcript
from .dialects.endpoint import Endpoint
from .dialects.transcript import Item, Part, Speaker, Thinking, ToolCall, ToolResult, Transcript
from .edits import Mark
from .jsontext.node import Node, Path, pointer
from .jsontext.pieces import Run, key_of, with_value
from .jsontext.values import Json, Number, decode_text, parse, parse_if_json, spell
from .rules.ranges import NAME_PART
from .rules.stand_ins import ANY_STAND_IN

_MOST_THREADS = 4
_MOST_ENTRIES_SINCE_A_CALL = 100

# A replacement is wrapped in noncharacters, so that its place survives the spelling of JSON.
_WRAPPED = re.compile("\ufdd0([0-9]{1,9})\ufdd1([^\ufdd0]*?)\ufdd2")
_NEEDLESS_ZEROS = re.compile(r"\.0+$|(\.\d*[1-9])0+$")

_OLD_WORDS = frozenset("old search find before original existing current from target".split())
_NEW_WORDS = frozenset("new replace replacement after updated modified revised with to".split())


class EntryKind(StrEnum):
    TEXT = "text"
    DOCUMENT = "document"
    NOTE = "note"
    THINKING = "thinking"
    TOOL = "tool"
    TOOL_CALL = "tool call"
    TOOL_RESULT = "tool result"
    TOOL_ERROR = "tool error"
    MEDIA = "media"
    CITATION = "citation"
    DATA = "data"
    SUMMARY = "summary"
    ERROR = "error"

    STOP = "stopped early"
    """The reason why the reply before it is not complete."""

    BODY = "body"
    """A whole body that holds no conversation."""

    MISSING = "missing"
    """The reason why a body cannot be shown."""


_RESULTS = (EntryKind.TOOL_RESULT, EntryKind.TOOL_ERROR)
_NOBODYS = (*_RESULTS, EntryKind.TOOL, EntryKind.ERROR, EntryKind.STOP, EntryKind.MISSING)


class Replacement(NamedTuple):
    """A rule put this range of an entry's text there."""

    rule: str
    char_start: int
    char_end: int


class HistoryEntry(NamedTuple):
    speaker: Speaker
    kind: EntryKind
    text: str

    name: str = ""
    """The tool's, the document's or the medium's."""

    pointer: str = ""
    replacements: Sequence[Replacement] = ()

    call_id: str = ""
    """A result's."""

    key: int = 0
    """It is the same for entries that say the same."""

    exact_key: int = 0
    """It also covers what only a provider's cache minds: ids, signatures and spelling."""

    is_opaque: bool = False
    """The model reads something here that the text only names, such as an image."""

    answers: str = ""
    """The pointer of the call that a result answers."""

    remark: str = ""
    """For a reader, this tells apart calls that were made together, and their results."""

    @property
    def is_result(self) -> bool:
        return self.kind in _RESULTS

    @property
    def is_models(self) -> bool:
        return self.speaker is Speaker.ASSISTANT

    @property
    def is_context(self) -> bool:
        """An agent sends its own instructions as system text, or in tags in a user's turn."""
        is_tagged = self.text.lstrip().startswith("<") and self.text.rstrip().endswith(">")
        is_typed = self.speaker is Speaker.USER and self.kind is EntryKind.TEXT
        return self.speaker is Speaker.SYSTEM or (is_typed and is_tagged)

    @property
    def label(self) -> str:
        """APIs disagree on whose turn a tool's result stands in, so a result names no speaker."""
        speaker = "" if self.kind in _NOBODYS else self.speaker
        return f"{speaker} {'' if self.kind is EntryKind.TEXT else self.kind}".strip()

    @property
    def slot(self) -> Hashable:
        """Only an entry with the same slot can be a rewriting of this one."""
        if self.is_result:
            return self.call_id
        is_named = self.kind in (EntryKind.TOOL, EntryKind.TOOL_CALL)
        return self.speaker, self.kind, self.name if is_named else ""

    def hidden(self) -> Iterator[tuple[int, int]]:
        """A reply has no declared replacements, but its stand-ins are known by their looks."""
        if self.replacements:
            return ((start, end) for _, start, end in self.replacements)
        return (token.span() for token in ANY_STAND_IN.finditer(self.text))

    def fits(self, other: str) -> bool:
        """Say whether `other` is the same text, but for values where this one has replacements.

        Rules leave replies alone, so a value that the model wrote itself is masked only when it is
        sent back. One stand-in in the place of another is a change of value.
        """
        places, text = list(self.hidden()), self.text
        edges = [0, *(edge for place in places for edge in place), len(text)]
        plain = [text[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True)]
        if self.kind is EntryKind.TEXT and self.is_models:
            plain[0], other = plain[0].lstrip(), other.strip()
            plain[-1] = plain[-1].rstrip()
        if not other.startswith(plain[0]):
            return False
        at = len(plain[0])
        for number, (start, end) in enumerate(places, 1):
            following = plain[number]
            if start < end and other.startswith(text[start:end], at):
                stop = at + end - start
            else:
                is_last = number == len(places)
                stop = len(other) - len(following) if is_last else other.find(following, at + 1)
                if stop <= at or ANY_STAND_IN.fullmatch(other, at, stop):
                    return False
            if not other.startswith(following, stop):
                return False
            at = stop + len(following)
        return at == len(other)


class HistoryRequest(NamedTuple):
    entries: Sequence[HistoryEntry]

    head: Transcript
    """Its tools, its settings and whatever it names that the upstream keeps. It has no turns."""

    chars: int = 0

    own_chars: int = 0
    """The length of the texts that it does not share with a request that was read before."""

    kinds: Set[EntryKind] = frozenset()

    @property
    def stored_context(self) -> list[Json]:
        return [node.value for node in self.head.stored_context]

    @property
    def is_kept_upstream(self) -> bool:
        return bool(self.head.previous_reply or self.head.stored_conversation)


def request_of(request: Transcript, marks: Iterable[Mark] = ()) -> HistoryRequest:
    entries = entries_of(request, marks)
    chars = _chars_in(entries)
    return HistoryRequest(entries, replace(request, turns=()), chars, chars, _kinds_in(entries))


def entries_of(side: Transcript, marks: Iterable[Mark] = ()) -> list[HistoryEntry]:
    """The tools come first, and a reply's error last."""
    entries = list(filter(None, map(_EntrySpeller(marks).entry, side.items(with_tools=True))))
    if side.error.exists:
        error = _fields([side.error.value])
        entries.append(HistoryEntry(Speaker.ASSISTANT, EntryKind.ERROR, error))
    return entries


def shared_start(first: Sequence[int], second: Sequence[int]) -> int:
    if first == second[: len(first)]:  # Mostly it is so, and lists are compared quickly.
        return len(first)
    return next(compress(count(), map(ne, first, second)), min(len(first), len(second)))


class HistoryReader:
    """Readers that have one `shared` use each other's newest requests, as of one agent's runs."""

    def __init__(self, shared: "HistoryReader | None" = None) -> None:
        self._recent = deque[_Messages](maxlen=_MOST_THREADS)
        self._shared = shared._recent if shared else deque[_Messages](maxlen=0)

    def read(
        self, endpoint: Endpoint, body: bytes, runs: Sequence[Run], marks: Sequence[Mark]
    ) -> HistoryRequest:
        """Skip the messages that a recent request began with too. Raises `Unreadable`."""
        path, run = endpoint.dialect.history_path, _messages_among(runs, endpoint)
        if run is None:
            return request_of(endpoint.read(body, "request"), marks)
        recent = [one for one in (*self._recent, *self._shared) if one.endpoint is endpoint]
        starts = [shared_start(one.keys, run.keys) for one in recent]
        known = recent[starts.index(max(starts))] if recent else None
        skipped = known.reusable(min(max(starts), len(run.keys) - 1)) if known else 0
        reused = bisect_left(known.numbers, skipped) if known else 0
        around = _around(body, run)
        key = key_of(around)
        # An agent's tools and instructions may be most of its request, and they seldom change.
        same = (one.rest for one in recent if one.rest_key == key)
        known_rest = next(same, None)
        rest = known_rest or request_of(endpoint.read(around, "request"), marks)
        news = parse(decode_text(b"[%b]" % body[run.byte_starts[skipped] : run.byte_ends[-1]]))
        request = endpoint.transcript(with_value({}, path, news), "request")

        def number_of(place: Path) -> int:
            return int(place[len(path)]) + skipped

        def place_of(place: Path) -> str:
            return pointer((*path, number_of(place), *place[len(path) + 1 :]))

        def is_not_skipped(mark: Mark) -> bool:
            number = mark.pointer.removeprefix(f"{pointer(path)}/").partition("/")[0]
            return not number.isdecimal() or int(number) >= skipped

        # Marks are in the body's order, and a long history may have one in every message.
        speller = _EntrySpeller(takewhile(is_not_skipped, reversed(marks)), place_of)
        entries, numbers = (known.entries[:reused], known.numbers[:reused]) if known else ([], [])
        # Codex offers its tools in a message, and a transcript lists those first.
        items = ((number_of(item.part.node.path), item) for item in request.items(with_tools=True))
        for number, item in sorted(items, key=lambda numbered: numbered[0]):
            if entry := speller.entry(item):
                entries.append(entry)
                numbers.append(number)
        own_chars, kinds = _chars_in(entries[reused:]), _kinds_in(entries)
        chars = own_chars + (known.chars - _chars_in(known.entries[reused:]) if known else 0)
        messages = _Messages(endpoint, key, rest, run.keys, entries, numbers, chars, kinds)
        self._recent.appendleft(messages)
        self._shared.appendleft(messages)
        own_chars += 0 if known_rest else rest.chars
        sizes = chars + rest.chars, own_chars
        return HistoryRequest([*rest.entries, *entries], rest.head, *sizes, kinds | rest.kinds)


def head_of(endpoint: Endpoint, body: bytes, runs: Sequence[Run]) -> Transcript:
    """Read a request's tools and settings, and none of its messages. Raises `Unreadable`."""
    run = _messages_among(runs, endpoint)
    return endpoint.read(_around(body, run) if run else body, "request")


def _messages_among(runs: Sequence[Run], endpoint: Endpoint) -> Run | None:
    path = endpoint.dialect.history_path
    return next((run for run in runs if run.is_list and run.path == path and run.keys), None)


def _around(body: bytes, run: Run) -> bytes:
    return body[: run.byte_starts[0]] + body[run.byte_ends[-1] :]


class _Messages(NamedTuple):
    endpoint: Endpoint
    rest_key: int

    rest: HistoryRequest
    """The request without its messages."""

    keys: Sequence[int]
    entries: list[HistoryEntry]

    numbers: list[int]
    """The message that each entry is in."""

    chars: int
    kinds: Set[EntryKind]

    def reusable(self, shared: int) -> int:
        """The model's last calls are read again, so that each new result knows its own."""
        if EntryKind.TOOL_CALL not in self.kinds:
            return shared
        end, first_call = bisect_left(self.numbers, shared), None
        for at in reversed(range(max(end - _MOST_ENTRIES_SINCE_A_CALL, 0), end)):
            if self.entries[at].kind is EntryKind.TOOL_CALL:
                first_call = self.numbers[at]
            elif first_call is not None and self.entries[at].speaker is Speaker.USER:
                break
        return shared if first_call is None else first_call


def _chars_in(entries: Iterable[HistoryEntry]) -> int:
    return sum([len(entry.text) for entry in entries])


def _kinds_in(entries: Iterable[HistoryEntry]) -> Set[EntryKind]:
    return frozenset(map(attrgetter("kind"), entries))


class _EntrySpeller:
    """`place_of` gives a path's pointer, for a transcript that has only a part of its body."""

    def __init__(self, marks: Iterable[Mark], place_of: Callable[[Path], str] = pointer) -> None:
        self._marks, self._place_of = defaultdict[str, list[Mark]](list), place_of
        for mark in marks:
            self._marks[mark.pointer].append(mark)
        self._rules: list[str] = []

    def entry(self, item: Item) -> HistoryEntry | None:
        """A blank text gives none, since clients leave those out or put them in at will."""
        speaker, part, call = item
        place = self._place_of(part.node.path)
        replacements: Sequence[Replacement]
        if isinstance(part, transcript.Text) and (text := part.node.text):
            kind, name, replacements = EntryKind.TEXT, "", self._replacements_at(place, text) or ()
        else:
            kind, wrapped, name = self._spelled(part)
            text, replacements = self._unwrapped(wrapped)
        if kind is EntryKind.TEXT and (not text or text.isspace()):
            return None
        shown_name = name or (call.name.text if call else "")
        call_id = part.call_id if isinstance(part, ToolResult) else ""
        is_models, is_result = speaker is Speaker.ASSISTANT, kind in _RESULTS
        # Clients trim a reply, and add line breaks where they join blocks. An indent counts.
        trim = str.strip if is_models else str.rstrip
        said = trim(text) if kind in (EntryKind.TEXT, EntryKind.THINKING) else text
        key = hash((speaker, kind, "" if is_result else name, said))
        keys = key, hash((key, text, call_id, _unshown(part)))
        # What a hosted tool gave is in the model's turn, and the server has its own copy.
        is_opaque = (is_models and (is_result or kind is EntryKind.DOCUMENT)) or _is_opaque(part)
        answers = self._place_of(call.node.path) if call else ""
        return HistoryEntry(
            speaker, kind, text, shown_name, place, replacements, call_id, *keys, is_opaque, answers
        )

    def _spelled(self, part: Part) -> tuple[EntryKind, str, str]:
        """Return its kind, its text and its name."""
        match part:
            case transcript.Text():
                return EntryKind.TEXT, self._strings(part), ""
            case transcript.Document():
                return EntryKind.DOCUMENT, self._strings(part), part.file
            case transcript.Aside():
                return EntryKind.NOTE, self._strings(part), ""
            case transcript.Thinking():
                text = part.text or "[The thinking is encrypted, or was not returned.]"
                return EntryKind.THINKING, text, "signed" if part.signature else ""
            case transcript.ToolCall():
                values = map(self._value, (*part.extras, part.arguments))
                return EntryKind.TOOL_CALL, _fields(values), part.name.text
            case transcript.ToolResult():
                kind = EntryKind.TOOL_ERROR if part.is_error else EntryKind.TOOL_RESULT
                return kind, "\n".join(map(self._in_a_result, part.content)), part.name.text
            case transcript.Tool():
                described = self._value(part.description) if part.description.text else ""
                schema = spell(self._value(part.schema)) if part.schema.exists else ""
                return EntryKind.TOOL, "\n".join(filter(None, (described, schema))), part.name
            case transcript.Media():
                content = part.content
                size = content is not None and f"{len(content):,} bytes, {part.digest[:16]}"
                return EntryKind.MEDIA, size or part.source, part.media_type
            case transcript.Citation():
                return EntryKind.CITATION, part.url, part.title
            case _:
                if isinstance(value := self._value(part.node), dict):
                    value = {key: one for key, one in value.items() if key != "cache_control"}
                is_summary = isinstance(part, transcript.Compaction)
                return EntryKind.SUMMARY if is_summary else EntryKind.DATA, spell(value), ""

    def _in_a_result(self, part: Part) -> str:
        kind, text, name = self._spelled(part)
        is_plain = kind in (EntryKind.TEXT, EntryKind.DATA)
        return text if is_plain else f"[{kind} {name}".rstrip() + f"] {text}"

    def _strings(self, part: Part) -> str:
        return "\n".join(map(self._value, part.said()))

    def _value(self, node: Node) -> Json:
        """Return its value, with each replacement wrapped."""
        value = node.value
        if not self._marks:
            return value
        if isinstance(value, dict):
            return {key: self._value(member) for key, member in node.members().items()}
        if isinstance(value, list):
            return list(map(self._value, node.items()))
        if not isinstance(value, str):
            return value
        pieces, cursor = list[str](), 0
        for rule, start, end in self._replacements_at(self._place_of(node.path), value):
            pieces += value[cursor:start], f"\ufdd0{len(self._rules)}\ufdd1", value[start:end]
            pieces.append("\ufdd2")
            self._rules.append(rule)
            cursor = end
        return "".join([*pieces, value[cursor:]]) if pieces else value

    def _replacements_at(self, place: str, text: str) -> list[Replacement]:
        found, cursor, marks = list[Replacement](), 0, self._marks.get(place, ())
        for start, end, rule in sorted([(*one, m.rule) for m in marks for one in m.places]):
            if cursor <= start <= end <= len(text):
                found.append(Replacement(rule, start, end))
                cursor = end
        return found

    def _unwrapped(self, wrapped: str) -> tuple[str, Sequence[Replacement]]:
        if not self._rules:
            return wrapped, ()
        rules, self._rules = dict(enumerate(self._rules)), []
        replacements, removed = list[Replacement](), 0

        def unwrap(found: re.Match[str]) -> str:
            nonlocal removed
            start, rule = found.start() - removed, rules.get(int(found[1]), "")
            replacements.append(Replacement(rule, start, start + len(found[2])))
            removed += len(found[0]) - len(found[2])
            return found[2]

        return _WRAPPED.sub(unwrap, wrapped), replacements


def _is_opaque(part: Part) -> bool:
    if isinstance(part, ToolResult):
        return any(map(_is_opaque, part.content))
    if isinstance(part, ToolCall | transcript.Tool):
        return part.kind is transcript.ToolKind.BUILT_IN
    return isinstance(part, transcript.Media | transcript.Other)


def _unshown(part: Part) -> str:
    if isinstance(part, ToolCall):
        return part.id + spell(part.arguments.value)
    return part.signature if isinstance(part, Thinking) else ""


def _fields(values: Iterable[Json]) -> str:
    lines = []
    for value in map(_in_one_form, map(parse_if_json, values)):
        for name, member in value.items() if isinstance(value, dict) else [("", value)]:
            text = member if isinstance(member, str) else spell(member)
            gap = "\n" if "\n" in text else " "
            if member is not None or name:
                lines.append(f"{name}:{gap}{text}" if name else text)
    return "\n".join(lines)


def _in_one_form(value: Json) -> Json:
    """A client that parses a call and writes it again may reorder it, and write 1.0 as 1."""
    if isinstance(value, dict):
        names = sorted(value, key=lambda name: _reading_order(_WRAPPED.sub(r"\2", name)))
        return {name: _in_one_form(value[name]) for name in names}
    if isinstance(value, list):
        return list(map(_in_one_form, value))
    return Number(_NEEDLESS_ZEROS.sub(r"\1", str(value))) if isinstance(value, Number) else value


def _reading_order(name: str) -> tuple[int, str]:
    """An edit reads as where it applies, what was there, and what takes its place."""
    words = [word.lower() for word in NAME_PART.findall(name)]
    ends = {*words[:1], *words[-1:]}
    if ends & _OLD_WORDS or words[-2:] == ["to", "replace"]:
        return 1, name
    return 2 if ends & _NEW_WORDS else 0, name
