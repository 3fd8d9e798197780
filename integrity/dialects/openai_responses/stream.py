"""Add up the events of a Responses stream, and find the texts that they continue.

This API says everything several times: in deltas, then in a snapshot of the text, the part, the
item and the response. Clients differ in which they trust: a terminal prints the deltas, Codex acts
on each item's snapshot, and the SDK returns the last one. So they must all agree.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator

from ...jsontext.node import Node, Path
from ...jsontext.values import Json, as_object, objects, parse_if_json
from ..framing import DONE
from ..shape import ARGUMENTS, PROSE, TOOL_CALL, Shape
from ..streams import (
    Assembly,
    CallPiece,
    Closing,
    Delta,
    End,
    Mark,
    append_text,
    child,
    in_order,
    index_of,
    overlay,
)
from .event_order import EventOrder

_PLACES: dict[str, tuple[str, ...]] = {
    "content_part": ("content", "content_index"),
    "reasoning_part": ("content", "content_index"),
    "reasoning_summary_part": ("summary", "summary_index"),
    "output_text": ("content", "content_index", "text"),
    "output_text.annotation": ("content", "content_index", "annotations", "annotation_index"),
    "refusal": ("content", "content_index", "refusal"),
    "reasoning": ("content", "content_index", "text"),
    "reasoning_text": ("content", "content_index", "text"),
    "reasoning_summary_text": ("summary", "summary_index", "text"),
    "function_call_arguments": ("arguments",),
    "mcp_call_arguments": ("arguments",),
    "custom_tool_call_input": ("input",),
    "code_interpreter_call_code": ("code",),
    "apply_patch_call_operation_diff": ("operation", "diff"),
    "shell_call_command": ("action", "commands", "command_index"),
    "shell_call_output_content": ("output", "command_index"),
}
"""Where in its item each topic writes. The event gives the number for a step named `_index`."""

_TEXTS = ("text", "refusal", "arguments", "input", "code", "diff", "command")
TEXT_KEYS = ("delta", *_TEXTS)
_SPOKEN = {"audio": "data", "audio.transcript": "transcript"}
_PROGRESS = ("in_progress", "searching", "interpreting", "generating", "compacting", "completed")
_OPENING = ("response.created", "response.queued", "response.in_progress")
# OpenAI ends with one of the first three. Some gateways end with `response.done`.
_TERMINAL = ("response.completed", "response.incomplete", "response.failed", "response.done")
_REPEATED = ("type", "call_id", "namespace", "server_label", "name", "arguments", "input", "code")
_SIGNATURES = ("encrypted_content", "fingerprint")


def owns_event(event: dict[str, Json]) -> bool:
    return str(event.get("type")).startswith("response.")


def assemble(events: Iterable[dict[str, Json]]) -> Assembly:
    assembler, events = _ResponseAssembler(), iter(events)
    order = EventOrder(assembler.assembly)
    for event in events:
        if event.get("type") == DONE:
            break
        if event.get("type") == "error" or event.get("error"):
            assembler.fail(event, [later for later in events if owns_event(later)])
            break
        order.check(event)
        assembler.take(event)
    return assembler.finish()


class _ResponseAssembler:
    def __init__(self) -> None:
        self.assembly = Assembly(content_path=("output",))
        self._is_resumed: bool | None = None
        self._items = defaultdict[int, dict[str, Json]](dict)
        self._done: set[int] = set()
        self._index_by_id: dict[str, int] = {}
        self._positions = defaultdict[int, dict[str | int, int]](dict)
        self._superseded: dict[tuple[int, Path], str] = {}
        self._audio: dict[str, Json] = {}
        self._said = defaultdict[int, dict[Path, Json]](dict)
        """The deltas so far, or else the first snapshot, by item and then by path."""

    def take(self, event: dict[str, Json]) -> None:
        kind = str(event.get("type"))
        topic, stage = _topic_and_stage(kind)
        if self._is_resumed is None:
            self._is_resumed = kind != _OPENING[0] and bool(index_of(event, "sequence_number"))
        if kind in _TERMINAL:
            self._take_closing(as_object(event.get("response")))
        elif kind in _OPENING:
            overlay(self.assembly.value, response := as_object(event.get("response")), "output")
            for item in objects(response.get("output")):
                self.assembly.pass_over(item)
        elif topic == "output_item" and stage in ("added", "done"):
            self._take_item(self._item_index(event), as_object(event.get("item")), stage == "done")
        elif topic in _PLACES and stage in ("added", "delta", "done"):
            self._take_piece(event, _PLACES[topic], stage)
        elif topic in _SPOKEN and stage in ("delta", "done"):
            append_text(self._audio, _SPOKEN[topic], event.get("delta"))
        elif stage == "partial_image":
            path = "partial_images", index_of(event, "partial_image_index") or 0
            self._superseded[self._item_index(event), path] = str(event.get("partial_image_b64"))
        elif topic and stage == "failed":
            self._superseded[self._item_index(event), ("failure",)] = kind
        elif not (topic and stage in _PROGRESS):
            self.assembly.pass_over(event, "sequence_number", "obfuscation")

    def fail(self, event: dict[str, Json], rest: list[dict[str, Json]]) -> None:
        """OpenAI follows an error with the response that failed, which words it as a reply does."""
        error = event.get("error") or {key: event.get(key) for key in ("code", "message", "param")}
        failed = [e for e in (event, *rest) if e.get("type") == "response.failed"]
        for closing in failed[-1:]:
            self.take(closing)
        repeated = as_object(self.assembly.value.get("error"))
        if repeated and repeated.get("message") == as_object(error).get("message"):
            error = repeated
        self.assembly.fail(error, any(e["type"] != "response.failed" for e in rest))

    def finish(self) -> Assembly:
        for index, said in self._said.items():
            for path, value in said.items():
                _put(self._items[index], path, value)
                if path[0] == "content" and path[2:] in (("text",), ("refusal",)):
                    part = as_object(Node(self._items[index]).at(*path[:2]).value)
                    part.setdefault("type", "refusal" if "refusal" in path else "output_text")
        positions = {index: position for position, index in enumerate(sorted(self._items))}
        for (index, path), text in self._superseded.items():
            self.assembly.superseded["output", positions.get(index, index), *path] = text
        self.assembly.value["output"] = in_order(self._items)
        if self._audio:
            self.assembly.value["audio"] = self._audio
        return self.assembly

    def _take_piece(self, event: dict[str, Json], place: tuple[str, ...], stage: str) -> None:
        index = self._item_index(event)
        path = self._path(index, place, event)
        if stage == "delta":
            for text in Node(event.get("delta"), path).strings():
                append_text(self._said[index], text.path, text.text)
            return
        piece = Node(event).field("part", "annotation", *_TEXTS)
        if piece.path == ("part",):
            _put(self._items[index], path, dict(part := as_object(piece.value)))
            self._take_snapshot(index, _said_in_part(Node(part, path)), stage == "done")
        elif piece.exists:
            is_whole = stage == "done" or piece.path == ("annotation",)
            self._take_snapshot(index, _leaves(Node(piece.value, path)), is_whole)
        # A shell's output comes as a list: of this command's alone, or of every command's.
        for position, printed in enumerate(outputs := objects(event.get("output"))):
            at = path if len(outputs) == 1 else (*path[:-1], position)
            self._take_snapshot(index, _leaves(Node(printed, at)), is_whole=True)

    def _take_item(self, index: int, item: dict[str, Json], is_done: bool) -> None:
        said, known = {n.path: n for n in _said_in_item(Node(item))}, self._said[index]
        if is_done:
            texts = [node.value for node in said.values()]
            for path in [path for path in known if path not in said]:
                # LiteLLM streams thinking as a summary, and repeats it as content.
                if item.get("type") == "reasoning" and known[path] in texts:
                    del known[path]
                else:
                    told = Node(item).at(*path)
                    said[path] = told if told.exists else Node("", path)
            if index in self._done and self._items[index] != item:
                self._compare_snapshots(index, item, {p for p in said if p[-1] != "type"})
            self._done.add(index)
        elif item.get("type") == "tool_search_call":
            said.pop(("call_id",), None)  # OpenAI gives it another once the search is written.
        self._take_snapshot(index, said.values(), is_done)
        self._items[index] = item

    def _compare_snapshots(self, index: int, later: dict[str, Json], checked: set[Path]) -> None:
        """What is `checked` is held to its first telling, so only the rest is compared here."""
        earlier = self._items[index]
        for key in _SIGNATURES:
            old, new = Node(earlier).field(key).text, Node(later).field(key).text
            if old and new and old != new:
                self._superseded[index, (key,)] = old
                checked |= {(key,)} if _is_encrypted_anew(old, new) else set()
        rests = _without(Node(earlier), checked), _without(Node(later), checked)
        if rests[0] != rests[1]:
            self.assembly.contradictions.setdefault(("output", index), rests)

    def _take_snapshot(self, index: int, said: Iterable[Node], is_whole: bool) -> None:
        """What an opening snapshot already holds comes before the deltas."""
        for node in said:
            if is_whole:
                self._check(index, node.path, node.value)
            elif node.value:
                self._said[index].setdefault(node.path, node.value)

    def _take_closing(self, response: dict[str, Json]) -> None:
        self.assembly.ended = True
        self.assembly.value = response or self.assembly.value
        # Some servers leave `output` empty here, having sent each item already.
        output, indexes = objects(response.get("output")), sorted(self._items.keys() | self._said)
        for index in indexes[len(output) :] if output else ():
            self.assembly.contradictions.setdefault(("output", index), (self._items[index], None))
        # Gaps in the numbers are closed, unless the items that were never streamed fill them.
        after = max(indexes, default=-1) + 1
        places = indexes if after > len(output) <= len(indexes) else range(len(output))
        for index, item in zip(places, output, strict=False):
            self._take_item(index, item, is_done=True)

    def _check(self, index: int, path: Path, snapshot: Json) -> None:
        """The first telling stands, unless two snapshots agree that some of it was lost."""
        first = self._said[index].setdefault(path, snapshot)
        if first == snapshot:
            return
        if path == ("arguments",) and parse_if_json(first) == parse_if_json(snapshot):
            return
        place = "output", index, *path
        _, latest = self.assembly.contradictions.get(place, (None, first))
        if self._is_resumed and index not in self._done and str(snapshot).endswith(str(first)):
            self._said[index][path] = snapshot
        elif snapshot != latest:
            # The latest is kept, so that a server's own contradiction hides none that a hop adds.
            self.assembly.contradictions[place] = latest, snapshot
        elif len(str(snapshot)) > len(str(first)):
            self._said[index][path] = snapshot

    def _item_index(self, event: dict[str, Json]) -> int:
        """Some servers, llama.cpp among them, give an item's id and not its index."""
        index, item_id = index_of(event, "output_index"), _item_id(event)
        if index is None:
            return self._index_by_id.setdefault(item_id, len(self._index_by_id))
        self._index_by_id[item_id] = index
        return index

    def _path(self, index: int, place: tuple[str, ...], event: dict[str, Json]) -> Path:
        path = [(index_of(event, step) or 0) if step.endswith("_index") else step for step in place]
        # Some servers number the parts through the whole reply. The SDK appends each to its item.
        if place[0] == "content" and not self._is_resumed:
            positions, parts = self._positions[index], self._items[index].get("content")
            following = max(len(parts) if isinstance(parts, list) else 0, len(positions))
            path[1] = positions.setdefault(path[1], min(int(path[1]), following))
        return tuple(path)


def _topic_and_stage(event_type: str) -> tuple[str, str]:
    if not event_type.startswith("response."):
        return "", ""
    topic, _, stage = event_type.removeprefix("response.").rpartition(".")
    return topic, stage


def _put(holder: Json, path: Path, value: Json) -> None:
    """Make whatever was never announced on the way. A number past a list's end adds one entry."""
    for step, following in zip(path, (*path[1:], None), strict=True):
        if isinstance(step, int) and step >= len(holder):
            step = len(holder)
            holder.append(None)
        kind = list if isinstance(following, int) else dict
        if following is None:
            holder[step] = value
        elif isinstance(step, str):
            holder = child(holder, step, kind)
        else:
            holder[step] = holder[step] if isinstance(holder[step], kind) else kind()
            holder = holder[step]


def _leaves(node: Node) -> Iterator[Node]:
    if not isinstance(node.value, dict | list):
        yield from [node] if node.exists else ()
    for inner in node.children():
        yield from _leaves(inner)


def _said_in_item(item: Node) -> Iterator[Node]:
    """Yield what the stream tells more than once, and must tell alike."""
    fields = [*map(item.field, _REPEATED), *item.field("operation").children()]
    fields += item.at("action", "commands").items()
    yield from (node for node in fields if isinstance(node.value, str))
    for part in (*item.field("content").items(), *item.field("summary").items()):
        yield from _said_in_part(part)


def _said_in_part(part: Node) -> Iterator[Node]:
    """The SDK finds a message's text by its part's type, so that must be repeated too."""
    keys = ("text", "refusal", *(["type"] if part.field("type").text == "output_text" else []))
    return (node for key in (*keys, "annotations") for node in _leaves(part.field(key)))


def _without(node: Node, paths: Container[Path]) -> Json:
    if isinstance(node.value, list):
        return [_without(inner, paths) for inner in node.items() if inner.path not in paths]
    if isinstance(node.value, dict):
        return {k: _without(n, paths) for k, n in node.members().items() if n.path not in paths}
    return node.value


def _is_encrypted_anew(old: str, new: str) -> bool:
    """That keeps the length and changes nearly every character. Damage does not do both."""
    return len(old) == len(new) and sum(map(str.__ne__, old, new)) > len(old) / 2


def streamed_by(event_type: str) -> Shape | None:
    """Return the shape of the text that such an event carries, if a client acts on that text."""
    topic, _ = _topic_and_stage(event_type)
    if topic in ("output_text", "refusal", "audio.transcript"):
        return PROSE
    if topic.endswith("_call_arguments"):
        return ARGUMENTS
    return TOOL_CALL if "_call_" in topic and "output" not in topic else None


def steps_in(event: dict[str, Json]) -> Iterator[Delta | End]:
    kind = str(event.get("type"))
    item = _item_of(event)
    if kind.endswith(".delta") and streamed_by(kind):
        part = index_of(event, "content_index"), index_of(event, "command_index")
        yield from Delta.at(event, "delta", (), item, kind, part)
    elif kind.endswith(".done"):
        yield End((item,))
    if "response" in event or kind == "error":
        yield End()


def marks_in(event: dict[str, Json]) -> Iterator[Mark]:
    """Codex runs a call at its item's last snapshot, so that is compared with the deltas."""
    kind, item = str(event.get("type")), (_item_of(event),)
    snapshots = [event.get("item"), *objects(as_object(event.get("response")).get("output"))]
    has_a_call = any(is_a_call(str(as_object(snapshot).get("type"))) for snapshot in snapshots)
    if kind in _TERMINAL:
        yield Closing.TERMINAL
    elif has_a_call or streamed_by(kind) not in (None, PROSE):
        yield CallPiece(item)
    if kind == "response.output_item.done":
        yield End(item)


def is_a_call(item_type: str) -> bool:
    return item_type.endswith("_call") or item_type in ("program", "mcp_approval_request")


def _item_of(event: dict[str, Json]) -> int | str | None:
    """Some servers give an item's id and not its index."""
    return index_of(event, "output_index") if "output_index" in event else _item_id(event)


def _item_id(event: dict[str, Json]) -> str:
    item = as_object(event.get("item"))
    return str(event.get("item_id") or item.get("id") or item.get("call_id"))
