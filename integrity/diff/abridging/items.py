"""Leave out the messages and tools that have no part in a change.

An item is one element of an outermost list of a request. What is kept still makes a request that
an API would take: it opens with the user, and a result has its call and that call's tool.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ...dialects.transcript import Speaker, ToolCall, ToolResult
from ...jsontext.node import Node
from ...jsontext.pointers import Path
from ...jsontext.values import Json, as_object, objects
from ..across.side import Side
from ..differences import Difference
from .texts import CutTexts

_Item = tuple[int, Path]
"""The number is 0 for the body as sent, and 1 for the body as received."""


def without_other_items(
    cut: CutTexts, sides: Sequence[Side], changes: Iterable[Difference]
) -> tuple[Json, Json]:
    neighbours: dict[_Item, set[_Item]] = defaultdict(set)
    across = ((_item(0, before), _item(1, after)) for before, after in cut.links)
    for one, other in (*across, *_calls_and_results(sides), *_same_media(sides)):
        neighbours[one].add(other)
        neighbours[other].add(one)
    changed = (_item(1 if change.what == "added" else 0, change.path) for change in changes)
    unlisted = (item for item in neighbours if not _is_listed(sides[item[0]].body, item[1][:-1]))
    kept = _with_neighbours({*changed, *unlisted, *_openings(sides)}, neighbours)
    kept = _with_neighbours({*kept, *_tools_in_use(sides, kept)}, neighbours)
    return _only(kept, 0, cut.sent), _only(kept, 1, cut.received)


def _calls_and_results(sides: Sequence[Side]) -> Iterator[tuple[_Item, _Item]]:
    for number, side in enumerate(sides):
        calls: dict[str, _Item] = {}
        for _, part in side.transcript.parts():
            if isinstance(part, ToolCall):
                calls[part.id] = _item(number, part.node.path)
            elif isinstance(part, ToolResult) and part.call_id in calls:
                yield calls[part.call_id], _item(number, part.node.path)


def _same_media(sides: Sequence[Side]) -> Iterator[tuple[_Item, _Item]]:
    """An API whose results cannot hold an image has it in a message of its own."""
    places: dict[str, tuple[list[_Item], list[_Item]]] = defaultdict(lambda: ([], []))
    for number, side in enumerate(sides):
        for media in side.transcript.media():
            places[media.digest][number].append(_item(number, media.node.path))
    for sent, received in places.values():
        yield from zip(sent, received, strict=False)


def _openings(sides: Sequence[Side]) -> Iterator[_Item]:
    for number, side in enumerate(sides):
        asked = [turn for turn in side.transcript.turns if turn.speaker is Speaker.USER]
        yield from (_item(number, turn.path) for turn in asked[:1])


def _tools_in_use(sides: Sequence[Side], kept: set[_Item]) -> Iterator[_Item]:
    """The first tool always stays, because a request's `tool_choice` needs one."""
    for number, side in enumerate(sides):
        calls = (part for _, part in side.transcript.parts() if isinstance(part, ToolCall))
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
