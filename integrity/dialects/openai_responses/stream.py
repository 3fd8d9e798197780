"""Add up the events of a Responses stream, and find the texts that they continue.

This API says everything several times: in deltas, then in a snapshot of the text, the part, the
item and the response. Clients differ in which they trust: a terminal prints the deltas, Codex acts
on each item's snapshot, and the SDK returns the last one. So they must all agree.
"""

from collections.abc import Iterable, Iterator

from ...jsontext.node import Node, Path
from ...jsontext.values import Json, as_object, objects, parse_if_json
from ..framing import DONE
from ..shape import ARGUMENTS, PROSE, TOOL_CALL, Shape
from ..streams import Assembly, Delta, End, append_text, child, in_order, index_of, overlay

# Each topic writes to one field, which may be in a list of parts.
_STREAMED: dict[str, tuple[str | None, str]] = {
    "output_text": ("content", "text"),
    "refusal": ("content", "refusal"),
    "reasoning_text": ("content", "text"),
    "reasoning_summary_text": ("summary", "text"),
    "function_call_arguments": (None, "arguments"),
    "mcp_call_arguments": (None, "arguments"),
    "custom_tool_call_input": (None, "input"),
    "code_interpreter_call_code": (None, "code"),
}
_PART_LISTS = {"content_part": "content", "reasoning_summary_part": "summary"}
# OpenAI ends with one of the first three. Some gateways end with `response.done`.
_TERMINAL = ("response.completed", "response.incomplete", "response.failed", "response.done")


def owns_event(event: dict[str, Json]) -> bool:
    return str(event.get("type")).startswith("response.")


def assemble(events: Iterable[dict[str, Json]]) -> Assembly:
    assembler, events = _ResponseAssembler(), iter(events)
    order = _EventOrder(assembler.assembly)
    for event in events:
        if event.get("type") == DONE:
            break
        if event.get("type") == "error" or event.get("error"):
            details = {key: event.get(key) for key in ("code", "message", "param")}
            # OpenAI follows an error with the response that failed.
            rest = (e for e in events if e.get("type") != "response.failed")
            assembler.assembly.fail(event.get("error") or details, any(map(owns_event, rest)))
            break
        order.check(event)
        if owns_event(event):
            assembler.take(event)
    return assembler.finish()


class _ResponseAssembler:
    def __init__(self) -> None:
        self.assembly = Assembly(content_path=("output",))
        self._items: dict[int, dict[str, Json]] = {}
        self._done: set[int] = set()
        self._index_by_id: dict[str, int] = {}
        self._texts: dict[int, dict[Path, Json]] = {}
        """The deltas so far, or else the first snapshot, by item and then by path."""

    def take(self, event: dict[str, Json]) -> None:
        topic, _, stage = str(event.get("type")).removeprefix("response.").rpartition(".")
        if topic in _STREAMED:
            self._take_text(event, *_STREAMED[topic], stage)
        elif topic in _PART_LISTS:
            index, path = self._place(event, _PART_LISTS[topic])
            part = as_object(event.get("part"))
            self._holder(index, path).update(part)
            self._take_texts(index, _texts_of_part(path, part), stage == "done")
        elif topic == "output_item":
            self._take_item(self._item_index(event), as_object(event.get("item")), stage == "done")
        else:
            self._take_response(as_object(event.get("response")), event.get("type") in _TERMINAL)

    def finish(self) -> Assembly:
        for index, texts in self._texts.items():
            for path, text in texts.items():
                holder = self._holder(index, path[:-1])
                holder[path[-1]] = text
                if path[0] == "content":
                    holder.setdefault("type", "refusal" if "refusal" in path else "output_text")
        self.assembly.value["output"] = in_order(self._items)
        return self.assembly

    def _take_text(self, event: dict[str, Json], parts: str | None, key: str, stage: str) -> None:
        index, path = self._place(event, parts)
        if stage == "delta":
            append_text(self._texts.setdefault(index, {}), (*path, key), event.get("delta"))
        elif key in event:
            self._check(index, (*path, key), event[key])

    def _take_item(self, index: int, item: dict[str, Json], is_done: bool) -> None:
        texts, known = dict(_texts_of(item)), self._texts.get(index, {})
        if is_done:
            for path in [path for path in known if path not in texts]:
                # LiteLLM streams thinking as a summary, and repeats it as content.
                if item.get("type") == "reasoning" and known[path] in texts.values():
                    del known[path]
                else:
                    texts[path] = ""
            if index in self._done and (earlier := self._items[index]) != item:
                self._contradict(("output", index), _without_texts(earlier), _without_texts(item))
            self._done.add(index)
        self._take_texts(index, texts.items(), is_done)
        self._items[index] = item

    def _take_texts(self, index: int, texts: Iterable[tuple[Path, str]], is_done: bool) -> None:
        """What an opening snapshot already holds comes before the deltas."""
        for path, text in texts:
            if is_done:
                self._check(index, path, text)
            elif text:
                self._texts.setdefault(index, {}).setdefault(path, text)

    def _take_response(self, response: dict[str, Json], is_terminal: bool) -> None:
        if not is_terminal:
            overlay(self.assembly.value, response, "output")
            return
        self.assembly.ended = True
        self.assembly.value = response or self.assembly.value
        # Some servers leave `output` empty here, having sent each item already.
        if output := objects(response.get("output")):
            indexes = sorted(self._items)
            for index in indexes[len(output) :]:
                self._contradict(("output", index), self._items[index], None)
            unseen = range(max(indexes, default=-1) + 1, 2**31)
            for index, item in zip([*indexes, *unseen[: len(output)]], output, strict=False):
                self._take_item(index, item, is_done=True)

    def _check(self, index: int, path: Path, snapshot: Json) -> None:
        known = self._texts.setdefault(index, {}).setdefault(path, snapshot)
        if known != snapshot and not (
            path == ("arguments",) and parse_if_json(known) == parse_if_json(snapshot)
        ):
            self._contradict(("output", index, *path), known, snapshot)

    def _contradict(self, path: Path, earlier: Json, later: Json) -> None:
        self.assembly.contradictions.setdefault(path, (earlier, later))

    def _item_index(self, event: dict[str, Json]) -> int:
        """Some servers, llama.cpp among them, give an item's id and not its index."""
        index = index_of(event, "output_index")
        item = as_object(event.get("item"))
        item_id = str(event.get("item_id") or item.get("id") or item.get("call_id"))
        if index is None:
            return self._index_by_id.setdefault(item_id, len(self._index_by_id))
        self._index_by_id[item_id] = index
        return index

    def _place(self, event: dict[str, Json], parts: str | None) -> tuple[int, Path]:
        path: Path = (parts, index_of(event, f"{parts}_index") or 0) if parts else ()
        return self._item_index(event), path

    def _holder(self, index: int, path: Path) -> dict[Json, Json]:
        """Return the item, or the part of it at `path`, and make it if it was never announced."""
        item = self._items.setdefault(index, {})
        if not path:
            return item
        parts, position = child(item, str(path[0]), list), int(path[1])
        if position >= len(parts) or not isinstance(parts[position], dict):
            parts.append({})
            position = -1
        return as_object(parts[position])


def _texts_of(item: dict[str, Json]) -> Iterable[tuple[Path, str]]:
    for key in ("type", "name", "call_id", "arguments", "input", "code"):
        if isinstance(item.get(key), str):
            yield (key,), item[key]
    for parts in _PART_LISTS.values():
        for position, part in enumerate(objects(item.get(parts))):
            yield from _texts_of_part((parts, position), part)


def _texts_of_part(path: Path, part: dict[str, Json]) -> Iterable[tuple[Path, str]]:
    """The SDK finds a message's text by its part's type, so that must be repeated too."""
    keys = ("text", "refusal", *(["type"] if part.get("type") == "output_text" else []))
    return (((*path, key), part[key]) for key in keys if isinstance(part.get(key), str))


def _without_texts(item: dict[str, Json]) -> Json:
    """The texts are held to their deltas, so only the rest of two snapshots is compared."""
    paths = {path for path, _ in _texts_of(item) if path[-1] != "type"}

    def rest(node: Node) -> Json:
        if isinstance(node.value, list):
            return [rest(inner) for inner in node.items()]
        if isinstance(node.value, dict):
            return {key: rest(n) for key, n in node.members().items() if n.path not in paths}
        return node.value

    return rest(Node(item))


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


class _EventOrder:
    """The SDK keeps items and parts in lists, and looks each event's indexes up in them.

    Servers leave out many of these events and fields, so most of the flaws here are common ones.
    """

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


def streamed_by(event_type: str) -> Shape | None:
    """Return the shape of the text that such an event carries, if a client acts on that text."""
    topic = event_type.removeprefix("response.").rpartition(".")[0]
    if topic in ("output_text", "refusal"):
        return PROSE
    if topic.endswith("_call_arguments"):
        return ARGUMENTS
    return TOOL_CALL if "_call_" in topic and "output" not in topic else None


def steps_in(event: dict[str, Json]) -> Iterator[Delta | End]:
    kind = str(event.get("type"))
    # Some servers give an item's id and not its index.
    item_id = str(event.get("item_id") or as_object(event.get("item")).get("id"))
    item = index_of(event, "output_index") if "output_index" in event else item_id
    if kind.endswith(".delta") and streamed_by(kind):
        part = index_of(event, "content_index"), index_of(event, "command_index")
        yield from Delta.at(event, "delta", (), item, kind, part)
    elif kind.endswith(".done"):
        yield End((item,))
    if "response" in event or kind == "error":
        yield End()
