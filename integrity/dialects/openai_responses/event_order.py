"""Find what in the order of a Responses stream breaks OpenAI's SDK, in version 2 or in version 3.

The SDK looks each event's indexes up in the items and parts that were added. Version 3 also raises
if the response or an item changes its identity. Servers leave out many of these events and fields,
so most of the flaws here are common ones.
"""

from ...jsontext.values import Json, as_object, objects
from ..streams import Assembly, FatalFlaw, index_of

_Identity = tuple[str, ...]

_CLIENTS_CALLS = ("function_call", "custom_tool_call")
_KNOWN_BY_CALL_ID = (*_CLIENTS_CALLS, "shell_call", "shell_call_output")
_IN_A_PART = ("response.output_text.delta", "response.output_text.done")

_ADDS_TO = {
    "response.content_part.added": "content",
    "response.function_call_arguments.delta": "arguments",
}
"""Each of these events adds to a field that its item must already have."""

_NEEDS = {
    "response.created": "response",
    "response.output_item.added": "item",
    "response.output_item.done": "item",
    "response.content_part.added": "part",
    "response.output_text.delta": "delta",
    "response.output_text.done": "text",
    "response.function_call_arguments.delta": "delta",
    "response.completed": "response",
}


class EventOrder:
    def __init__(self, assembly: Assembly) -> None:
        self._assembly = assembly
        self._response_ids: set[str] = set()
        self._items: dict[int, dict[str, Json]] = {}
        self._parts: dict[int, list[dict[str, Json]]] = {}
        self._items_done: list[int] = []
        self._done_as: dict[_Identity, tuple[int, Json]] = {}
        self._kinds: set[str] = set()

    def check(self, event: dict[str, Json]) -> None:
        kind, index = str(event.get("type")), index_of(event, "output_index")
        if self._assembly.ended and kind.startswith("response."):
            self._assembly.note("the stream goes on after its last event")
        if (kind == "response.created") == bool(self._kinds):
            self._note("response.created is not the first event, or comes twice")
        self._kinds.add(kind)
        if kind in _NEEDS and event.get(_NEEDS[kind]) is None:
            self._note(f"{kind} has no {_NEEDS[kind]}")
        response, item = as_object(event.get("response")), as_object(event.get("item"))
        if response:
            self._response_ids.add(str(response.get("id")))
            if len(self._response_ids) > 1:
                self._note("the response's id changes")
        if kind == "response.created" and not isinstance(response.get("output"), list):
            self._note("the opening snapshot has no output to add to")
        if kind == "response.output_item.added":
            self._check_added(index, item)
        elif kind == "response.output_item.done":
            self._check_done(len(self._items_done) if index is None else index, item)
        elif kind in _IN_A_PART or kind in _ADDS_TO:
            self._check_place(kind, index, event)
        elif kind == "response.completed":
            self._check_closing(objects(response.get("output")))
        added = self._items.get(-1 if index is None else index)
        if added and event.get("item_id") not in (None, added.get("id")):
            self._assembly.note_quirk("an event has another id than its item", "output")

    def _check_added(self, index: int | None, item: dict[str, Json]) -> None:
        if index != len(self._items):
            self._assembly.note("the items are not numbered from 0", is_common=index is None)
        if not item.get("type"):
            self._note("an item starts with no type")
        index = len(self._items) if index is None else index
        self._items[index], self._parts[index] = item, list(objects(item.get("content")))

    def _check_done(self, index: int, item: dict[str, Json]) -> None:
        self._items_done.append(index)
        added = self._items.get(index, item)
        is_the_same = _identity(added) == _identity(item) and _keeps_id(added.get("id"), item)
        if added.get("type") and not is_the_same:
            self._note("an item's id changes")
        if self._done_as.setdefault(_identity(item), (index, item.get("id")))[0] != index:
            self._note("two items have one id")

    def _check_place(self, kind: str, index: int | None, event: dict[str, Json]) -> None:
        if index is None:
            self._note("an event does not say which item it is for")
        elif index not in self._items:
            self._note_fatal("an event is for an item that was never added")
        elif kind in _ADDS_TO:
            item, key = self._items[index], _ADDS_TO[kind]
            if item.get(key) is None and item.get("type") != "reasoning":
                self._note(f"an item starts with no {key} to add to")
            self._parts[index] += objects([event.get("part")])
        else:
            at, parts = index_of(event, "content_index"), self._parts[index]
            if at is None or at >= len(parts) or parts[at].get("type") != "output_text":
                self._note_fatal("a text is for a part that was never added")
            elif parts[at].get("text") is None:
                self._note("a part starts with no text to add to")

    def _check_closing(self, items: list[dict[str, Json]]) -> None:
        for item in items:
            if (done := self._done_as.get(_identity(item))) and not _keeps_id(done[1], item):
                self._note("an item's id changes")
        if self._items_done and not items:
            self._note("the closing snapshot has no output")
        elif sorted(self._items_done) != list(range(len(items))):
            self._note("an item has no output_item.done, or has two")
        elif (calls := [n for n in self._items_done if "call_id" in items[n]]) != sorted(calls):
            self._assembly.note_quirk("the calls are done out of their order", "output")
        messages = (item for item in items if item.get("type") == "message")
        parts = [part for item in messages for part in objects(item.get("content"))]
        if any(p.get("text") for p in parts) and "response.output_text.delta" not in self._kinds:
            self._note("a text has no deltas")
        is_cited = any(part.get("annotations") for part in parts)
        if is_cited and "response.output_text.annotation.added" not in self._kinds:
            self._assembly.note_quirk("a citation has no event of its own", "output")

    def _note(self, what: str) -> None:
        self._assembly.note(what, is_common=True)

    def _note_fatal(self, what: str) -> None:
        self._assembly.flaws.add(FatalFlaw(self._assembly.content_path, what, is_common=True))


def _identity(item: dict[str, Json]) -> _Identity:
    keys = ("type", "call_id", *([] if item.get("type") in _KNOWN_BY_CALL_ID else ["id"]))
    return tuple(str(item.get(key)) for key in keys)


def _keeps_id(earlier: Json, item: dict[str, Json]) -> bool:
    """A call may start with no id, and get one later."""
    return earlier == item.get("id") or (earlier is None and item.get("type") in _CLIENTS_CALLS)
