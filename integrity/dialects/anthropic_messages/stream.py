"""Add up the events of a Messages stream into a message."""

from collections.abc import Iterable

from ...jsontext.values import Json, as_object, parse_if_json
from ..assembly import Assembly, append_text, child, in_order, index_of, overlay


def owns_event(event: dict[str, Json]) -> bool:
    return str(event.get("type")).startswith(("message_", "content_block_", "completion"))


def assemble(events: Iterable[dict[str, Json]]) -> Assembly:
    assembly = Assembly()
    message = assembly.value
    blocks: dict[int, dict[str, Json]] = {}
    for event in events:
        index = index_of(event) or 0
        match event.get("type"):
            case "message_start":
                overlay(message, as_object(event.get("message")))
            case "content_block_start":
                blocks[index] = as_object(event.get("content_block"))
            case "content_block_delta":
                _apply(blocks.setdefault(index, {}), as_object(event.get("delta")))
            case "message_delta":
                overlay(message, as_object(event.get("delta")))
                overlay(message, event, "type", "delta", "usage")
                overlay(child(message, "usage", dict), as_object(event.get("usage")))
            case "message_stop":
                assembly.ended = True
            case "completion":  # The legacy /complete has no other event.
                overlay(message, event, "completion")
                append_text(message, "completion", event.get("completion"))
                assembly.ended |= bool(event.get("stop_reason"))
            case "error":
                message["error"] = event.get("error")
                assembly.ended = True
    for block in blocks.values():
        if arguments := block.pop("partial_json", None):
            block["input"] = parse_if_json(arguments)
    child(message, "content", list).extend(in_order(blocks))
    return assembly


def _apply(block: dict[str, Json], delta: dict[str, Json]) -> None:
    for key, value in delta.items():
        if key == "citation":
            child(block, "citations", list).append(value)
        elif key != "type":
            append_text(block, key, value)
