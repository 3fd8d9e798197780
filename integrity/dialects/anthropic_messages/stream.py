"""Add up the events of a Messages stream, and find the texts that they continue."""

from collections.abc import Iterable, Iterator

from ...jsontext.values import Json, as_object, parse_if_json
from ..streams import (
    Assembly,
    Delta,
    End,
    append_text,
    child,
    delta_at,
    in_order,
    index_of,
    overlay,
)

# Each kind of delta has its piece under one key, and fits blocks whose type ends in one way.
_DELTAS = {
    "text_delta": ("text", "text"),
    "citations_delta": ("citation", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "signature_delta": ("signature", "thinking"),
    "input_json_delta": ("partial_json", "tool_use"),
    "compaction_delta": ("content", "compaction"),
}


def owns_event(event: dict[str, Json]) -> bool:
    return str(event.get("type")).startswith(("message_", "content_block_", "completion"))


def assemble(events: Iterable[dict[str, Json]]) -> Assembly:
    assembler, events = _MessageAssembler(), iter(events)
    for event in events:
        if event.get("type") == "error":
            assembler.assembly.fail(event.get("error"), has_more=any(map(owns_event, events)))
            break
        assembler.take(event)
    return assembler.finish()


class _MessageAssembler:
    def __init__(self) -> None:
        self.assembly = Assembly(content_path=("content",))
        self._has_started = False
        self._blocks: dict[int, dict[str, Json]] = {}
        self._open: set[int] = set()

    def take(self, event: dict[str, Json]) -> None:
        message, kind = self.assembly.value, event.get("type")
        if kind == "completion":  # The legacy /complete has no other event.
            overlay(message, event, "completion")
            append_text(message, "completion", event.get("completion"))
            self.assembly.ended |= bool(event.get("stop_reason"))
        elif kind == "message_start":
            self._start(as_object(event.get("message")))
        elif owns_event(event):
            if not self._has_started:
                self.assembly.note("an event comes before message_start")
            self._continue(kind, event)

    def finish(self) -> Assembly:
        for block in self._blocks.values():
            if arguments := block.pop("partial_json", None):
                block["input"] = parse_if_json(arguments)
        self.assembly.value["content"] = in_order(self._blocks)
        return self.assembly

    def _start(self, message: dict[str, Json]) -> None:
        if self._has_started:
            self.assembly.note("message_start comes twice")
            return
        self._has_started = True
        overlay(self.assembly.value, message)
        if not isinstance(message.get("usage"), dict):
            self.assembly.note("message_start has no usage", is_common=True)
        if not isinstance(content := message.get("content"), list):
            self.assembly.note("message_start has no list of blocks")
        else:
            self._blocks |= enumerate(map(as_object, content))

    def _continue(self, kind: Json, event: dict[str, Json]) -> None:
        message, delta = self.assembly.value, as_object(event.get("delta"))
        match kind:
            case "content_block_start":
                index = self._index_in(event)
                if index != len(self._blocks):
                    self.assembly.note("the blocks are not numbered from 0")
                self._blocks[index] = as_object(event.get("content_block"))
                self._open.add(index)
            case "content_block_delta":
                self._apply(self._open_index_in(event), delta)
            case "content_block_stop":
                self._open.discard(index := self._open_index_in(event))
                if event.get("incomplete") and index in self._blocks:
                    # The SDK leaves such a block out, so that half a call is never run.
                    self._blocks[index]["incomplete"] = True
            case "message_delta":
                overlay(message, delta)
                message |= {key: delta.get(key) for key in ("stop_reason", "stop_sequence")}
                overlay(message, event, "type", "delta", "usage")
                overlay(child(message, "usage", dict), as_object(event.get("usage")))
                if not isinstance(usage := event.get("usage"), dict):
                    self.assembly.note("message_delta has no usage")
                elif usage.get("output_tokens") is None:
                    self.assembly.note_quirk("message_delta has no output_tokens", "usage")
            case "message_stop":
                self.assembly.ended = True
                for index in self._open:
                    self.assembly.note("a block is never stopped", index)

    def _index_in(self, event: dict[str, Json]) -> int:
        if (index := index_of(event)) is None:
            self.assembly.note("an event does not say which block it is for")
        return index or 0

    def _open_index_in(self, event: dict[str, Json]) -> int:
        if (index := self._index_in(event)) not in self._open:
            self.assembly.note("an event is for a block that is not open")
        return index

    def _apply(self, index: int, delta: dict[str, Json]) -> None:
        block, kind = self._blocks.setdefault(index, {}), str(delta.get("type"))
        if kind not in _DELTAS:  # The SDK passes over it, but a newer one may not.
            child(block, "other_deltas", list).append(delta)
            return
        key, fitting = _DELTAS[kind]
        if key not in delta or not str(block.get("type")).endswith(fitting):
            self.assembly.note("a delta does not fit its block", index)
        elif key == fitting and not isinstance(block.get(key), str):
            self.assembly.note(f"a block starts with no {key} to add to", index, is_common=True)
        if key == "citation":
            child(block, "citations", list).append(delta.get(key))
        elif key in ("signature", "content"):
            overlay(block, delta, "type")
        else:
            append_text(block, key, delta.get(key))


def steps_in(event: dict[str, Json]) -> Iterator[Delta | End]:
    match event.get("type"):
        case "content_block_delta":
            delta = as_object(event.get("delta"))
            yield from delta_at(delta, "text", ("delta",), index_of(event))
            yield from delta_at(delta, "partial_json", ("delta",), index_of(event))
        case "content_block_stop":
            yield End((index_of(event),))
        case "completion":
            yield from delta_at(event, "completion", (), "completion")
        case "message_delta" | "message_stop" | "error":
            yield End()
