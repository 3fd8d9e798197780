"""Add up the events of a Messages stream, and find the texts that they continue."""

from collections.abc import Iterable, Iterator

from ...jsontext.values import Json, as_object, objects, parse_if_json
from ..framing import DONE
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

# Each kind of delta has its piece under one key, and fits blocks whose type ends in one way.
_DELTAS = {
    "text_delta": ("text", "text"),
    "citations_delta": ("citation", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "signature_delta": ("signature", "thinking"),
    "input_json_delta": ("partial_json", "tool_use"),
    "compaction_delta": ("content", "compaction"),
}
_OF_A_GUARDRAIL = ("amazon-bedrock-guardrailAction", "amazon-bedrock-trace")
"""Bedrock adds these to any event, and to a whole reply."""

PING = b'event: ping\ndata: {"type": "ping"}\n\n'


def owns_event(event: dict[str, Json]) -> bool:
    return str(event.get("type")).startswith(("message_", "content_block_", "completion"))


def assemble(events: Iterable[dict[str, Json]]) -> Assembly:
    assembly, events, has_started = Assembly(content_path=("content",)), iter(events), False
    message, blocks, unstopped = assembly.value, dict[int, dict[str, Json]](), set[int]()
    for event in events:
        if (kind := event.get("type")) == "error":
            if assembly.ended:
                assembly.note("an error comes after the reply was closed")
            assembly.fail(event.get("error"), has_more=any(map(owns_event, events)))
            break
        if owns_event(event) and not has_started and kind not in ("message_start", "completion"):
            assembly.note("an event comes before message_start")
        message |= {key: event[key] for key in _OF_A_GUARDRAIL if key in event}
        match kind:
            case "completion":  # The legacy /complete has no other event.
                overlay(message, event, "completion")
                append_text(message, "completion", event.get("completion"))
                assembly.ended |= bool(event.get("stop_reason"))
            case "message_start" if has_started:
                assembly.note("message_start comes twice")
            case "message_start":
                has_started = True
                blocks |= enumerate(_start(as_object(event.get("message")), assembly))
            case "content_block_start" | "content_block_delta" | "content_block_stop":
                _continue(blocks, unstopped, event, assembly)
            case "message_delta":
                _close(event, assembly)
            case "message_stop":
                assembly.ended = True
                for index in unstopped:
                    assembly.note("a block is never stopped", index)
            case _ if event and kind != DONE:
                assembly.pass_over(event)
    for block in blocks.values():
        if arguments := block.pop("partial_json", None):
            block["input"] = parse_if_json(arguments)
    message["content"] = in_order(blocks)
    return assembly


def _start(message: dict[str, Json], assembly: Assembly) -> Iterable[dict[str, Json]]:
    """Return the blocks that the message already has."""
    overlay(assembly.value, message)
    if not isinstance(message.get("usage"), dict):
        assembly.note("message_start has no usage")
    if isinstance(content := message.get("content"), list):
        return map(as_object, content)
    assembly.note("message_start has no list of blocks")
    return ()


def _continue(
    blocks: dict[int, Json], unstopped: set[int], event: dict[str, Json], assembly: Assembly
) -> None:
    if (index := index_of(event)) is None:
        assembly.note("an event does not say which block it is for")
        index = 0
    if event["type"] == "content_block_start":
        if index != len(blocks):
            assembly.note("the blocks are not numbered from 0")
        blocks[index] = as_object(event.get("content_block"))
        unstopped.add(index)
        if blocks[index].get("type") == "fallback":
            overlay(assembly.value, {"model": as_object(blocks[index].get("to")).get("model")})
        return
    if index not in unstopped:
        assembly.note("an event is for a block that is not open")
    if event["type"] == "content_block_delta":
        _apply(blocks.setdefault(index, {}), index, event, assembly)
        return
    unstopped.discard(index)
    if event.get("incomplete") and index in blocks:
        child(assembly.value, "incomplete_content", list).append(_left_out(blocks.pop(index)))


def _left_out(block: dict[str, Json]) -> Json:
    """The SDK sets an unfinished block aside, so that half a call is never run.

    The next block, if a fallback model writes one, takes its index.
    """
    kept = {key: value for key, value in block.items() if key not in ("id", "input", "signature")}
    return kept | {"type": f"incomplete_{block.get('type')}", "tool_use_id": block.get("id")}


def _apply(block: dict[str, Json], index: int, event: dict[str, Json], assembly: Assembly) -> None:
    delta = as_object(event.get("delta"))
    if (kind := str(delta.get("type"))) not in _DELTAS:
        assembly.pass_over(event)
        return
    key, fitting = _DELTAS[kind]
    if key not in delta or not str(block.get("type")).endswith(fitting):
        assembly.note("a delta does not fit its block", index)
    elif key == fitting and not isinstance(block.get(key), str):
        assembly.note(f"a block starts with no {key} to add to", index)
    if key == "citation":
        child(block, "citations", list).append(delta.get(key))
    elif key in ("signature", "content"):
        overlay(block, delta, "type")
    else:
        append_text(block, key, delta.get(key))


def _close(event: dict[str, Json], assembly: Assembly) -> None:
    message, delta = assembly.value, as_object(event.get("delta"))
    overlay(message, delta)
    message |= {key: delta.get(key) for key in ("stop_reason", "stop_sequence")}
    overlay(message, event, "type", "delta", "usage")
    overlay(child(message, "usage", dict), as_object(event.get("usage")))
    if not isinstance(usage := event.get("usage"), dict):
        assembly.note("message_delta has no usage")
    elif usage.get("output_tokens") is None:
        assembly.note_quirk("message_delta has no output_tokens", "usage")


def steps_in(event: dict[str, Json]) -> Iterator[Delta | End]:
    match event.get("type"):
        case "content_block_delta":
            delta = as_object(event.get("delta"))
            yield from Delta.at(delta, "text", ("delta",), index_of(event))
            yield from Delta.at(delta, "partial_json", ("delta",), index_of(event))
        case "content_block_stop":
            yield End((index_of(event),))
        case "completion":
            yield from Delta.at(event, "completion", (), "completion")
        case "message_delta" | "message_stop" | "error":
            yield End()


def marks_in(event: dict[str, Json]) -> Iterator[Mark]:
    block = (index_of(event),)
    match event.get("type"):
        case "message_start":  # A call that the model's own code makes is here, whole.
            for _ in filter(_is_a_call, objects(as_object(event.get("message")).get("content"))):
                yield from (CallPiece(block), End(block))
        case "content_block_start" if _is_a_call(as_object(event.get("content_block"))):
            yield CallPiece(block)
        case "content_block_delta" if "partial_json" in as_object(event.get("delta")):
            yield CallPiece(block)
        case "content_block_stop":
            yield End(block)
        case "message_delta":
            yield Closing.FINISH
        case kind if kind == "message_stop" or event.get("stop_reason"):
            yield Closing.TERMINAL


def _is_a_call(block: dict[str, Json]) -> bool:
    return str(block.get("type")).endswith("tool_use")
