"""Add up the events of a Converse stream into the reply that Converse would have given."""

from collections.abc import Iterable

from ...jsontext.values import Json, as_object, objects, parse_if_json
from ..assembly import Assembly, append_text, child, in_order, index_of, overlay

_OF_A_BLOCK = ("contentBlockStart", "contentBlockDelta", "contentBlockStop")
_OF_THE_REPLY = ("messageStop", "metadata")

_PADDING = "p"
"""Bedrock adds a string of random length to each event, to hide the length of its text."""


def owns_event(event: dict[str, Json]) -> bool:
    return event.get("type") in ("messageStart", *_OF_A_BLOCK, *_OF_THE_REPLY)


def assemble(events: Iterable[dict[str, Json]]) -> Assembly:
    message, blocks, events = dict[str, Json](), dict[int, dict[str, Json]](), iter(events)
    assembly = Assembly({"output": {"message": message}}, ("output", "message", "content"))
    unstopped = set[int]()
    for event in events:
        if (kind := event.get("type")) == "error":
            assembly.fail(event.get("error"), has_more=any(map(owns_event, events)))
            break
        if kind == "messageStart":
            if message:
                assembly.note("messageStart comes twice")
            overlay(message, event, "type", _PADDING)
        elif kind in _OF_THE_REPLY:
            overlay(assembly.value, event, "type", "output", _PADDING)
            assembly.ended |= kind == "messageStop"
        elif kind in _OF_A_BLOCK:
            if (index := index_of(event, "contentBlockIndex")) is None:
                assembly.note("an event does not say which block it is for")
            if assembly.ended or not message:
                assembly.note("a block's event is not between messageStart and messageStop")
            _continue(blocks.setdefault(index or 0, {}), event, assembly)
            (unstopped.discard if kind == "contentBlockStop" else unstopped.add)(index or 0)
    for index in unstopped if assembly.ended and "error" not in assembly.value else ():
        assembly.note("a block is never stopped", index)
    message["content"] = [_finished(block) for block in in_order(blocks) if block]
    return assembly


def _continue(block: dict[str, Json], event: dict[str, Json], assembly: Assembly) -> None:
    """A block of text or of thinking has no start, and begins with its first delta."""
    # botocore raises at an empty start or delta, although it would add nothing to the reply.
    for union in (event[key] for key in ("start", "delta") if isinstance(event.get(key), dict)):
        if sum(member is not None for member in union.values()) != 1:
            assembly.note("a start or a delta does not have exactly one member")
    overlay(block, as_object(event.get("start")))
    for kind, piece in as_object(event.get("delta")).items():
        if kind in ("toolUse", "toolResult") and kind not in block:
            assembly.note("a delta is for a call that was never started")
        match kind:
            case "text":
                append_text(block, "text", piece)
            case "toolUse":
                append_text(child(block, kind, dict), "input", as_object(piece).get("input"))
            case "toolResult":
                child(child(block, kind, dict), "content", list).extend(objects(piece))
            case "reasoningContent":
                _think(child(block, kind, dict), as_object(piece))
            case "citation":
                child(block, "citations", list).append(piece)
            case _:
                overlay(child(block, kind, dict), as_object(piece))
    if len(block.keys() - {"citations"}) > 1:
        assembly.note("a delta does not fit its block")


def _think(reasoning: dict[str, Json], piece: dict[str, Json]) -> None:
    append_text(reasoning, "redactedContent", piece.get("redactedContent"))
    for key in ("text", "signature"):
        if key in piece:
            append_text(child(reasoning, "reasoningText", dict), key, piece[key])


def _finished(block: dict[str, Json]) -> Json:
    if isinstance(call := block.get("toolUse"), dict):
        call["input"] = parse_if_json(call.get("input") or "{}")
    if "citations" in block:
        cited = {"content": [{"text": block.pop("text", "")}], "citations": block.pop("citations")}
        block["citationsContent"] = cited
    return block
