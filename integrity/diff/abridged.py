"""Cut two bodies down to what differs between them, so that they can be shown to a stranger.

A numbered marker takes the place of each text, or run of lines, that both have. Then the messages
and tools that have no part in a change are left out. Both sides are treated alike, and the shortest
form is taken that `compare` still judges as it judged them whole.
"""

import base64
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count, groupby, product
from typing import NamedTuple

import msgspec
from rapidfuzz import fuzz

from ..dialects.endpoint import Endpoint, read_payload
from ..dialects.transcript import Speaker, Structured, Text, ToolCall, ToolResult
from ..errors import InputError, Unreadable
from ..jsontext.node import Node, Path
from ..jsontext.values import Json, as_object, objects, parse_if_json, spell, well_formed
from ..verdicts import Direction, Verdict
from .across.sides import Side
from .alignment import unmatched
from .allowances import Allowances
from .compare import Examination, compare, examine
from .differences import Difference, Happening

Bodies = tuple[bytes, bytes]

CONTEXT_LINES = 2
_SHORTEST_JOINED_TEXT = 20
_FENCE = re.compile(r"\s*(?:`{3,}|~{3,})\w*\s*")
_ONLY_MARKERS = re.compile(r"(?:\s*+\[left out \d++\])++\s*+")
_BASE64_TAIL = re.compile(r"(?:^|(?<=base64,))[A-Za-z0-9+/_-]{200,}+={0,2}\Z")
_ABOUT_THE_USER = re.compile(r"user|\w*[mM]etadata|labels|safety_identifier|prompt_cache_key")
_ADDRESS = re.compile(r"\w+://")
_LINE_END = re.compile(r"(\n|\r(?!\n))")
_ESCAPED_LINE_END = re.compile(r"((?<!\\)\\++n)")
_LONGEST_PLAIN_LINE = 200
_ALIKE, _CHARS_COMPARED = 55, 2_000
_TextsByPath = dict[Path, str]
_Item = tuple[int, Path]
"""An element of an outermost list, in the body as sent (0) or as received (1)."""


def abridged(
    bodies: Bodies,
    endpoints: tuple[Endpoint, Endpoint],
    direction: Direction,
    verdict: Verdict | None = None,
) -> Bodies | None:
    """Return None if the change is gone once they are cut, as a fault in a stream's events is.

    A `verdict` that is milder than their own asks for a form that leaves the worse changes out.
    """
    whole = examine(*bodies, endpoints, direction, Allowances())
    verdict, faithful = verdict or whole.verdict, []
    changes = _changes_in(whole, verdict)
    with suppress(Unreadable):
        ends = zip(bodies, endpoints, strict=True)
        sides = [Side(read_payload(body, end.dialect).value, end, direction) for body, end in ends]
        for sent, received in _shorter_forms(sides, changes):
            pair = _written(sent), _written(received)
            found = examine(*pair, endpoints, direction, Allowances())
            if found.verdict is verdict and len(_changes_in(found, verdict)) <= len(changes):
                faithful.append(pair)
    # What was left out may be what told the APIs apart, for somebody who does not name them.
    plain = [pair for pair in faithful if _is_inferred_alike(pair, verdict)]
    return next(iter(plain or faithful), None)


def _shorter_forms(sides: list[Side], changes: list[Difference]) -> Iterator[tuple[Json, Json]]:
    cutter = _Cutter(_texts_of(sides[0]), _texts_of(sides[1]))
    cutter.cut_shared_values(_values_of(sides[0]), _values_of(sides[1]))
    cutter.cut_shared_data()
    cutter.cut_shared_texts()
    cutter.cut_joined_texts([change.path for change in changes])
    cutter.cut_shared_lines()
    sent, received = (_rewritten(Node(sides[n].body), cutter.done[n]) for n in (0, 1))
    if not sides[0].is_reply:
        kept = _items_to_keep(sides, cutter.links, changes)
        yield _only(kept, 0, sent), _only(kept, 1, received)
    yield sent, received


def _changes_in(found: Examination, verdict: Verdict) -> list[Difference]:
    return [difference for difference in found.differences if difference.verdict is verdict]


def _is_inferred_alike(pair: Bodies, verdict: Verdict) -> bool:
    try:
        return compare(*pair).verdict is verdict
    except InputError:
        return False


def _written(value: Json) -> bytes:
    return msgspec.json.format(well_formed(spell(value)).encode(), indent=2) + b"\n"


class _LineOfText(NamedTuple):
    path: Path
    text: str

    gap: str
    """What parts it from the line before. It is empty for a text's first line."""


class _Cutter:
    """Each step moves some of the texts that are left, in their new form, to `done`."""

    def __init__(self, sent: _TextsByPath, received: _TextsByPath) -> None:
        self._left, self._numbers = (sent, received), count(1)
        self.done: tuple[_TextsByPath, _TextsByPath] = ({}, {})
        self.links: list[tuple[Path, Path]] = []
        """Each pairs a string that was sent with one that it became, wholly or in part."""

    def cut_shared_values(self, sent: _TextsByPath, received: _TextsByPath) -> None:
        """A tool's numbers and the names of its fields are data, as much as its strings are."""
        for both in _places(sent, received).values():
            if len(both[0]) == len(both[1]):
                marker = self._marker()
                self.links += zip(*both, strict=True)
                for done, paths in zip(self.done, both, strict=True):
                    done.update(dict.fromkeys(paths, marker))
        for left, done in zip(self._left, self.done, strict=True):
            for path in [p for p in left if any(p[:end] in done for end in range(len(p)))]:
                del left[path]

    def cut_shared_data(self) -> None:
        """An image or a signature must still be base64, and one API puts it in a data URL."""
        tails = [
            {path: tail[0] for path, text in side.items() if (tail := _BASE64_TAIL.search(text))}
            for side in self._left
        ]
        shared = [tail for tail in tails[0].values() if tail in tails[1].values()]
        short = {tail: base64.b64encode(self._marker().encode()).decode() for tail in shared}
        for left, done, found in zip(self._left, self.done, tails, strict=True):
            for path in (path for path in found if found[path] in short):
                done[path] = left.pop(path).replace(found[path], short[found[path]])

    def cut_shared_texts(self) -> None:
        places = _places(*self._left)
        lone = [[text for text in places if not places[text][1 - side]] for side in (0, 1)]
        for text, both in places.items():
            if not all(both):
                continue
            # A file may be sent twice and changed once, and only its lines show which copy it was.
            fewer = min((0, 1), key=lambda side: len(both[side]))
            if len(both[0]) != len(both[1]) and any(_is_made_of(text, one) for one in lone[fewer]):
                continue
            marker = self._marker()
            self.links += zip(*both, strict=False)
            for left, done, paths in zip(self._left, self.done, both, strict=True):
                for path in paths:
                    done[path] = marker
                    del left[path]

    def cut_joined_texts(self, changed: Sequence[Path]) -> None:
        """A translator joins texts, labels them and copies them, and none of that is the change."""
        sent, received = self._left
        intact = [path for path in sent if not any(path[: len(at)] == at for at in changed)]
        for path in sorted(intact, key=lambda path: -len(sent[path])):
            text = sent[path]
            holders = [other for other in received if text in received[other]]
            is_joined = holders and text not in received.values()
            if is_joined and len(text) >= _SHORTEST_JOINED_TEXT:
                self.done[0][path] = marker = self._marker()
                self.links += ((path, other) for other in holders)
                del sent[path]
                for side in self._left:
                    side.update({at: whole.replace(text, marker) for at, whole in side.items()})
        for path in [path for path, text in received.items() if _ONLY_MARKERS.fullmatch(text)]:
            self.done[1][path] = received.pop(path)

    def cut_shared_lines(self) -> None:
        sides = [list(_lines_of(texts)) for texts in self._left]
        shown: list[list[str | None]] = [[line.text for line in lines] for lines in sides]
        changed, pairs = self._line_up(*sides)
        needed = [set(_around(*side)) for side in zip(sides, changed, strict=True)]
        last_cut = None
        for i, j in pairs:
            if i in needed[0] or j in needed[1]:
                continue
            # A translator may join two texts, so a run ends wherever a text ends on either side.
            goes_on = last_cut == (i - 1, j - 1) and sides[0][i].gap and sides[1][j].gap
            shown[0][i] = shown[1][j] = None if goes_on else self._marker()
            last_cut = i, j
        for lines, texts, done in zip(sides, shown, self.done, strict=True):
            for line, text in zip(lines, texts, strict=True):
                if text is not None:
                    done[line.path] = done.get(line.path, "") + line.gap + text

    def _line_up(
        self, sent: Sequence[_LineOfText], received: Sequence[_LineOfText]
    ) -> tuple[tuple[set[int], set[int]], list[tuple[int, int]]]:
        """Return each side's changed lines, and the pairs of lines that are the same."""
        gaps = list(unmatched(*([line.text for line in side] for side in (sent, received))))
        changed = {i for gap in gaps for i in gap.sent}, {j for gap in gaps for j in gap.received}
        same_before = (i for i in range(len(sent)) if i not in changed[0])
        same_after = (j for j in range(len(received)) if j not in changed[1])
        pairs = list(zip(same_before, same_after, strict=True))
        self.links += {(sent[i].path, received[j].path) for i, j in pairs}
        for before, after in gaps:
            self.links += product({sent[i].path for i in before}, {received[j].path for j in after})
        for before, after in gaps:
            # A blank line that only parts two joined texts is no reason to show their ends.
            if not before and before.start < len(sent) and not sent[before.start].gap:
                changed[1].difference_update(j for j in after if not received[j].text)
        return changed, pairs

    def _marker(self) -> str:
        return f"[left out {next(self._numbers)}]"


def _places(sent: _TextsByPath, received: _TextsByPath) -> dict[str, tuple[list[Path], list[Path]]]:
    places: dict[str, tuple[list[Path], list[Path]]] = {}
    for side, texts in enumerate((sent, received)):
        for path, text in texts.items():
            places.setdefault(text, ([], []))[side].append(path)
    return places


def _is_made_of(text: str, other: str) -> bool:
    likeness = fuzz.ratio(text[:_CHARS_COMPARED], other[:_CHARS_COMPARED])
    return likeness >= _ALIKE or text in other or other in text


def _around(lines: Sequence[_LineOfText], changed: set[int]) -> Iterator[int]:
    """Yield the lines near a change, and the two of a fence that holds one, which make it code."""
    for _, numbers in groupby(range(len(lines)), lambda at: lines[at].path):
        text = list(numbers)
        for at in changed.intersection(text):
            yield from range(
                max(at - CONTEXT_LINES, text[0]), min(at + CONTEXT_LINES, text[-1]) + 1
            )
        fences = [at for at in text if _FENCE.fullmatch(lines[at].text)]
        for opening, closing in zip(fences[::2], fences[1::2], strict=False):
            if not changed.isdisjoint(range(opening, closing)):
                yield from (opening, closing)


def _lines_of(texts: _TextsByPath) -> Iterator[_LineOfText]:
    for path, text in texts.items():
        for gap, line in _parted(_LINE_END, "", text):
            # A whole file may stand in one string literal, or in JSON among other words.
            is_long = len(line) > _LONGEST_PLAIN_LINE
            parts = _parted(_ESCAPED_LINE_END, gap, line) if is_long else [(gap, line)]
            yield from (_LineOfText(path, part, before) for before, part in parts)


def _parted(gaps: re.Pattern[str], first_gap: str, text: str) -> list[tuple[str, str]]:
    pieces = [first_gap, *gaps.split(text)]
    return list(zip(pieces[::2], pieces[1::2], strict=True))


def _texts_of(side: Side) -> _TextsByPath:
    """The conversation comes first, in its order. A name or an id is not a text."""
    said = (string for _, part in side.transcript.parts() for string in part.said())
    others = (s for s in Node(side.body).strings() if _is_prose_or_data(s.text) or _is_personal(s))
    leaves = (leaf for string in (*said, *others) for leaf in _opened(string))
    return {leaf.path: leaf.text for leaf in leaves if leaf.text}


def _values_of(side: Side) -> _TextsByPath:
    """Spell each number, list and object inside a call's arguments or a tool's result."""
    roots = list[Node]()
    for _, part in side.transcript.parts():
        if isinstance(part, ToolCall):
            roots.append(part.arguments)
        elif isinstance(part, ToolResult):
            roots += (one.node for one in part.content if isinstance(one, Text | Structured))
    values = (value for root in roots for value in _inner_values(root))
    return {value.path: json.dumps(value.value, sort_keys=True, default=str) for value in values}


def _inner_values(node: Node) -> Iterator[Node]:
    node = _json_in(node) or node
    for inner in node.children():
        if inner.value and not isinstance(inner.value, str | bool):
            yield inner
        yield from _inner_values(inner)


def _is_prose_or_data(text: str) -> bool:
    return len(text) >= 200 or len(text.split(maxsplit=1)) > 1


def _is_personal(string: Node) -> bool:
    """One word may still say who the user is, or where their files are."""
    is_about_the_user = string.path and _ABOUT_THE_USER.fullmatch(str(string.path[0]))
    return bool(is_about_the_user or _ADDRESS.match(string.text)) or "filename" in string.path[-1:]


def _opened(string: Node) -> Iterator[Node]:
    if inner := _json_in(string):
        yield from (leaf for nested in inner.strings() for leaf in _opened(nested))
    else:
        yield string


def _json_in(string: Node) -> Node | None:
    """JSON on one line is a call's arguments or a tool's wrapping. On several it is a file."""
    is_candidate = string.text[:1] in ("{", "[") and "\n" not in string.text
    value = parse_if_json(string.text) if is_candidate else None
    return Node(value, string.path) if isinstance(value, dict | list) else None


def _rewritten(node: Node, texts: Mapping[Path, str]) -> Json:
    if node.path in texts:
        return texts[node.path]
    if isinstance(node.value, dict):
        return {key: _rewritten(member, texts) for key, member in node.members().items()}
    if isinstance(node.value, list):
        return [_rewritten(item, texts) for item in node.items()]
    if (inner := _json_in(node)) and (rewritten := _rewritten(inner, texts)) != inner.value:
        return spell(rewritten)
    return node.value


def _items_to_keep(
    sides: Sequence[Side], links: Iterable[tuple[Path, Path]], changes: Iterable[Difference]
) -> set[_Item]:
    """What is kept still makes a request that an API would take.

    It opens with the user, and a result has its call and that call's tool.
    """
    neighbours: dict[_Item, set[_Item]] = defaultdict(set)
    across = ((_item(0, before), _item(1, after)) for before, after in links)
    for one, other in (*across, *_calls_and_results(sides), *_same_media(sides)):
        neighbours[one].add(other)
        neighbours[other].add(one)
    changed = (_item(int(change.what is Happening.ADDED), change.path) for change in changes)
    unlisted = (item for item in neighbours if not _is_listed(sides[item[0]].body, item[1][:-1]))
    kept = _with_neighbours({*changed, *unlisted, *_openings(sides)}, neighbours)
    return _with_neighbours({*kept, *_tools_in_use(sides, kept)}, neighbours)


def _calls_and_results(sides: Sequence[Side]) -> Iterator[tuple[_Item, _Item]]:
    for number, side in enumerate(sides):
        for _, result, call in side.transcript.items():
            if call:
                yield _item(number, call.node.path), _item(number, result.node.path)


def _same_media(sides: Sequence[Side]) -> Iterator[tuple[_Item, _Item]]:
    """An API whose results cannot hold an image has it in a message of its own."""
    digests = ({m.node.path: m.digest for m in side.transcript.media()} for side in sides)
    for sent, received in _places(*digests).values():
        yield from ((_item(0, a), _item(1, b)) for a, b in zip(sent, received, strict=False))


def _openings(sides: Sequence[Side]) -> Iterator[_Item]:
    for number, side in enumerate(sides):
        asked = [turn for turn in side.transcript.turns if turn.speaker is Speaker.USER]
        yield from (_item(number, turn.path) for turn in asked[:1])


def _tools_in_use(sides: Sequence[Side], kept: set[_Item]) -> Iterator[_Item]:
    """The first tool always stays, because a request's `tool_choice` needs one."""
    for number, side in enumerate(sides):
        calls = (call for turn in side.transcript.turns for call in turn.calls)
        names = {call.name.text for call in calls if _item(number, call.node.path) in kept}
        for index, tool in enumerate(side.transcript.tools):
            if index == 0 or tool.name in names:
                yield _item(number, tool.node.path)


def _with_neighbours(items: set[_Item], neighbours: dict[_Item, set[_Item]]) -> set[_Item]:
    found, new = set[_Item](), items
    while new:
        found |= new
        new = {other for item in new for other in neighbours.get(item, ())} - found
    return found


def _item(number: int, path: Path) -> _Item:
    """Return the item that a place lies in. A place outside any list stands for itself."""
    depth = next((at + 1 for at, step in enumerate(path) if isinstance(step, int)), len(path))
    return number, path[:depth]


def _is_listed(body: Json, path: Path) -> bool:
    return bool(objects(Node(body).at(*path).value))


def _only(kept: set[_Item], number: int, body: Json, path: Path = ()) -> Json:
    fields = dict(as_object(body))
    for field, value in as_object(body).items():
        if (number, below := (*path, field)) in kept:
            continue
        if objects(value):
            fields[field] = [
                item for at, item in enumerate(value) if (number, (*below, at)) in kept
            ]
            if not fields[field]:
                del fields[field]
        elif isinstance(value, dict) and any(
            n == number and p[: len(below)] == below for n, p in kept
        ):
            fields[field] = _only(kept, number, value, below)
    return fields
