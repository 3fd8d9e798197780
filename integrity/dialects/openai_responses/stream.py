"""Add up the events of a Responses stream into a response.

This API says everything several times: in deltas, then in a snapshot of the text, the part, the
item and the response. Clients differ in which they trust, so the reply is built from the deltas
and every snapshot must agree with them.
"""

from collections.abc import Iterable

from ...jsontext.pointers import Path
from ...jsontext.values import Json, as_object, objects, parse_if_json
from ..assembly import Assembly, Contradiction, append_text, child, in_order, index_of, overlay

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
    assembler = _Assembler()
    for event in events:
        assembler.take(event)
    return assembler.finish()


class _Assembler:
    def __init__(self) -> None:
        self.assembly = Assembly()
        self._items: dict[int, dict[str, Json]] = {}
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
            if stage == "done":
                self._check_part(index, path, part)
        elif topic == "output_item":
            self._take_item(self._item_index(event), as_object(event.get("item")), stage == "done")
        elif stage == "error":
            details = {key: event.get(key) for key in ("code", "message", "param")}
            self.assembly.value["error"] = event.get("error") or details
            self.assembly.ended = True
        else:
            self._take_response(as_object(event.get("response")), event.get("type") in _TERMINAL)

    def finish(self) -> Assembly:
        for index, texts in self._texts.items():
            for path, text in texts.items():
                self._holder(index, path[:-1])[path[-1]] = text
        self.assembly.value["output"] = in_order(self._items)
        self.assembly.contradictions = list(self._contradictions.values())
        return self.assembly

    def _take_text(self, event: dict[str, Json], parts: str | None, key: str, stage: str) -> None:
        index, path = self._place(event, parts)
        if stage == "delta":
            append_text(self._texts.setdefault(index, {}), (*path, key), event.get("delta"))
        elif key in event:
            self._check(index, (*path, key), event[key])

    def _take_item(self, index: int, item: dict[str, Json], done: bool) -> None:
        if done:
            snapshot = dict(_texts_of(item))
            for path in self._texts.get(index, {}).keys() | snapshot.keys():
                self._check(index, path, snapshot.get(path, ""))
        self._items[index] = item

    def _take_response(self, response: dict[str, Json], terminal: bool) -> None:
        overlay(self.assembly.value, response, "output")
        self.assembly.ended |= terminal
        # Some servers leave `output` empty here, having sent each item already.
        if terminal and (output := objects(response.get("output"))):
            indexes = sorted(self._items)
            for index in indexes[len(output) :]:
                self._contradict(("output", index), self._items[index], None)
            unseen = range(max(indexes, default=-1) + 1, 2**31)
            for index, item in zip([*indexes, *unseen[: len(output)]], output, strict=False):
                self._take_item(index, item, done=True)

    def _check_part(self, index: int, path: Path, part: dict[str, Json]) -> None:
        for key in ("text", "refusal"):
            if isinstance(part.get(key), str):
                self._check(index, (*path, key), part[key])

    def _check(self, index: int, path: Path, snapshot: Json) -> None:
        known = self._texts.setdefault(index, {}).setdefault(path, snapshot)
        if known != snapshot and not (
            path == ("arguments",) and parse_if_json(known) == parse_if_json(snapshot)
        ):
            self._contradict(("output", index, *path), known, snapshot)

    def _contradict(self, path: Path, deltas: Json, snapshot: Json) -> None:
        self._contradictions.setdefault(path, Contradiction(path, deltas, snapshot))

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
    for key in ("name", "call_id", "arguments", "input", "code"):
        if isinstance(item.get(key), str):
            yield (key,), item[key]
    for parts in _PART_LISTS.values():
        for position, part in enumerate(objects(item.get(parts))):
            for key in ("text", "refusal"):
                if isinstance(part.get(key), str):
                    yield (parts, position, key), part[key]
