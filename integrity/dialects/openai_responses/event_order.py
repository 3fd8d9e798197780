"""Check that the events of a Responses stream come in the order that the SDK relies on.

The SDK keeps items and parts in lists, and looks each event's indexes up in them. Servers leave out
many of these events and fields, so most of the flaws that are noted here are common ones.
"""

from ...jsontext.values import Json, as_object, objects
from ..assembly import Assembly, index_of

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
        self._is_created = False
        self._items: list[dict[str, Json]] = []
        self._parts: list[list[dict[str, Json]]] = []
        self._items_done: list[int] = []
        self._has_text_deltas = False

    def check(self, event: dict[str, Json]) -> None:
        kind, index = str(event.get("type")), index_of(event, "output_index")
        if self._assembly.ended and kind.startswith("response."):
            self._assembly.note("the stream goes on after its last event")
        if (kind == "response.created") == self._is_created:
            self._note("response.created is not the first event, or comes twice")
        self._is_created = True
        if kind in _NEEDS and event.get(_NEEDS[kind]) is None:
            self._note(f"{kind} has no {_NEEDS[kind]}")
        self._has_text_deltas |= kind == "response.output_text.delta"
        if kind == "response.created":
            if not isinstance(as_object(event.get("response")).get("output"), list):
                self._note("the opening snapshot has no output to add to")
        elif kind == "response.output_item.added":
            if index != len(self._items):
                self._assembly.note("the items are not numbered from 0", is_common=index is None)
            self._items.append(item := as_object(event.get("item")))
            if not item.get("type"):
                self._note("an item starts with no type")
            self._parts.append(list(objects(item.get("content"))))
        elif kind == "response.output_item.done":
            self._items_done.append(len(self._items_done) if index is None else index)
        elif kind in _IN_A_PART or kind in _ADDS_TO:
            self._check_place(kind, index, event)
            ids = [item.get("id") for item in self._items[index or 0 :][:1]]
            if event.get("item_id") not in (None, *ids):
                self._assembly.note_quirk("an event has another id than its item", "output")
        elif kind == "response.completed":
            self._check_closing(as_object(event.get("response")).get("output"))

    def _check_place(self, kind: str, index: int | None, event: dict[str, Json]) -> None:
        if index is None:
            self._note("an event does not say which item it is for")
        elif index >= len(self._items):
            self._note("an event is for an item that was never added")
        elif kind in _ADDS_TO:
            item, key = self._items[index], _ADDS_TO[kind]
            if item.get(key) is None and item.get("type") != "reasoning":
                self._note(f"an item starts with no {key} to add to")
            self._parts[index] += objects([event.get("part")])
        else:
            at, parts = index_of(event, "content_index"), self._parts[index]
            if at is None or at >= len(parts) or parts[at].get("type") != "output_text":
                self._note("a text is for a part that was never added")
            elif parts[at].get("text") is None:
                self._note("a part starts with no text to add to")

    def _check_closing(self, output: Json) -> None:
        items = objects(output)
        if self._items_done and not items:
            self._note("the closing snapshot has no output")
        elif sorted(self._items_done) != list(range(len(items))):
            self._note("an item has no output_item.done, or has two")
        elif (calls := [n for n in self._items_done if "call_id" in items[n]]) != sorted(calls):
            self._assembly.note_quirk("the calls are done out of their order", "output")
        messages = (item for item in items if item.get("type") == "message")
        texts = (part.get("text") for item in messages for part in objects(item.get("content")))
        if any(texts) and not self._has_text_deltas:
            self._note("a text has no deltas")

    def _note(self, what: str) -> None:
        self._assembly.note(what, is_common=True)
