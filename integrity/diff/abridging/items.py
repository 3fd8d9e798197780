"""Leave out the messages and tools that have no part in a change.

An item is one element of a list at the top of a request. What is kept still makes a request that
an API would take: it opens with the user, and a result has its call and that call's tool.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ...dialects.transcript import Media, Speaker, ToolCall, ToolResult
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
    across = (((0, before[:2]), (1, after[:2])) for before, after in cut.links)
    for one, other in (*across, *_calls_and_results(sides), *_same_media(sides)):
        neighbours[one].add(other)
        neighbours[other].add(one)
    changed = ((1 if change.what == "added" else 0, change.path[:2]) for change in changes)
    unlisted = (item for item in neighbours if not _is_listed(sides[item[0]].body, item[1][0]))
    kept = _with_neighbours({*changed, *unlisted, *_openings(sides)}, neighbours)
    kept = _with_neighbours({*kept, *_tools_in_use(sides, kept)}, neighbours)
    return _only(kept, 0, cut.sent), _only(kept, 1, cut.received)


def _calls_and_results(sides: Sequence[Side]) -> Iterator[tuple[_Item, _Item]]:
    for number, side in enumerate(sides):
        calls: dict[str, _Item] = {}
        for _, part in side.transcript.parts():
            if isinstance(part, ToolCall):
                calls[part.id] = number, part.node.path[:2]
            elif isinstance(part, ToolResult) and part.call_id in calls:
                yield calls[part.call_id], (number, part.node.path[:2])


def _same_media(sides: Sequence[Side]) -> Iterator[tuple[_Item, _Item]]:
    """An API whose results cannot hold an image has it in a message of its own."""
    places: dict[str, tuple[list[_Item], list[_Item]]] = defaultdict(lambda: ([], []))
    for number, side in enumerate(sides):
        for _, part in side.transcript.parts():
            for inner in part.content if isinstance(part, ToolResult) else [part]:
                if isinstance(inner, Media):
                    places[inner.digest][number].append((number, inner.node.path[:2]))
    for sent, received in places.values():
        yield from zip(sent, received, strict=False)


def _openings(sides: Sequence[Side]) -> Iterator[_Item]:
    for number, side in enumerate(sides):
        asked = [turn for turn in side.transcript.turns if turn.speaker is Speaker.USER]
        yield from ((number, turn.path[:2]) for turn in asked[:1])


def _tools_in_use(sides: Sequence[Side], kept: set[_Item]) -> Iterator[_Item]:
    """The first tool always stays, because a request's `tool_choice` needs one."""
    for number, side in enumerate(sides):
        calls = (part for _, part in side.transcript.parts() if isinstance(part, ToolCall))
        names = {call.name.text for call in calls if (number, call.node.path[:2]) in kept}
        for index, tool in enumerate(side.transcript.tools):
            if index == 0 or tool.name in names:
                yield number, tool.node.path[:2]


def _with_neighbours(items: set[_Item], neighbours: dict[_Item, set[_Item]]) -> set[_Item]:
    found, new = set[_Item](), items
    while new:
        found |= new
        new = {other for item in new for other in neighbours.get(item, ())} - found
    return found


def _is_listed(body: Json, field: str | int) -> bool:
    return bool(objects(as_object(body).get(str(field))))


def _only(kept: set[_Item], number: int, body: Json) -> Json:
    fields = dict(as_object(body))
    for field, items in as_object(body).items():
        if _is_listed(body, field) and (number, (field,)) not in kept:
            fields[field] = [item for at, item in enumerate(items) if (number, (field, at)) in kept]
            if not fields[field]:
                del fields[field]
    return fields
