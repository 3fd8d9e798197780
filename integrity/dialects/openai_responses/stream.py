"""Add up the events of a Responses stream into a response.

This API says everything several times: in deltas, then in a snapshot of the text, the part, the
item and the response. Clients differ in which they trust: a terminal prints the deltas, Codex acts
on each item's snapshot, and the SDK returns the last one. So they must all agree.
"""

from collections.abc import Iterable

from ...jsontext.node import Node
from ...jsontext.pointers import Path
from ...jsontext.values import Json, as_object, objects, parse_if_json
from ..assembly import Assembly, Contradiction, append_text, child, in_order, index_of, overlay
from ..framing import DONE
from .event_order import EventOrder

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
    assembler, events = _Assembler(), iter(events)
    order = EventOrder(assembler.assembly)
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


class _Assembler:
    def __init__(self) -> None:
        self.assembly = Assembly(content_path=("output",))
        self._items: dict[int, dict[str, Json]] = {}
        self._done: set[int] = set()
        self._index_by_id: dict[str, int] = {}
        self._texts: dict[int, dict[Path, Json]] = {}
        """This holds the deltas so far, or else the first snapshot, by item and then by path."""
        self._contradictions: dict[Path, Contradiction] = {}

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
        self.assembly.contradictions = list(self._contradictions.values())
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
        self._contradictions.setdefault(path, Contradiction(path, earlier, later))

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
