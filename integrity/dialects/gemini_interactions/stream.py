"""Add up the events of an Interactions stream, and find the texts that they continue.

The SDK adds nothing up. It tells events apart by their `event_type`, and never by their names.
"""

from collections.abc import Iterable, Iterator
from copy import deepcopy

from ...jsontext.values import Json, as_object, numbered_objects, objects, parse_if_json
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

MEDIA = ("image", "audio", "video", "document")
PENDING = ("queued", "in_progress")

_ENVELOPE = ("type", "event_type", "event_id")


def owns_event(event: dict[str, Json]) -> bool:
    return _kind(event).startswith(("interaction.", "step."))


def _kind(event: dict[str, Json]) -> str:
    return str(event.get("event_type") or ("error" if "error" in event else event.get("type")))


def assemble(events: Iterable[dict[str, Json]]) -> Assembly:
    assembly, events = Assembly(content_path=("steps",)), iter(events)
    reply, steps, unstopped = assembly.value, dict[int, dict[str, Json]](), set[int]()
    for event in events:
        if owns_event(event) and not event.get("event_type"):
            assembly.note("an event has no event_type")
        match kind := _kind(event):
            case "error":
                assembly.fail(event.get("error"), has_more=any(map(_is_a_step, events)))
            case "interaction.created" | "interaction.completed":
                overlay(reply, as_object(event.get("interaction")))
                assembly.ended |= kind == "interaction.completed"
                if unstopped and reply.get("status") in ("completed", "requires_action"):
                    assembly.note("a step is never stopped", min(unstopped))
            case "interaction.status_update":
                overlay(reply, event, "interaction_id", *_ENVELOPE)
                assembly.ended |= event.get("status") not in (None, *PENDING)
            case "step.start" | "step.delta" | "step.stop":
                _continue(steps, unstopped, event, assembly)
            case _ if kind != DONE:
                assembly.pass_over(event, "event_id")
            case _ if any(map(owns_event, events)):
                assembly.note("the stream goes on after its [DONE]")
    for step in steps.values():
        if arguments := step.pop("partial_arguments", None):
            step["arguments"] = parse_if_json(arguments)
    streamed, repeated = in_order(steps), reply.get("steps")
    if streamed and repeated and streamed != repeated:
        assembly.contradictions[()] = {"steps": streamed}, {"steps": repeated}
    reply["steps"] = streamed or repeated or []
    return assembly


def _is_a_step(event: dict[str, Json]) -> bool:
    return _kind(event).startswith("step.")


def _continue(
    steps: dict[int, Json], unstopped: set[int], event: dict[str, Json], assembly: Assembly
) -> None:
    if (index := index_of(event)) is None:
        assembly.note("an event does not say which step it is for")
        index = 0
    if (kind := _kind(event)) == "step.start":
        if index in steps:
            assembly.note("a step starts twice")
        steps.setdefault(index, as_object(event.get("step")))
        unstopped.add(index)
    elif index not in unstopped:
        assembly.note("an event is for a step that is not open")
    # A stream that is resumed may begin inside a step.
    step = steps.setdefault(index, {"type": "model_output"})
    if kind == "step.stop":
        unstopped.discard(index)
    elif kind == "step.delta" and not _apply(as_object(event.get("delta")), step):
        assembly.pass_over(event, "type", "event_id")
    if event.get("step_usage"):
        step["step_usage"] = event["step_usage"]
    if so_far := event.get("usage") or as_object(event.get("metadata")).get("total_usage"):
        assembly.value["usage"] = so_far


def _apply(delta: dict[str, Json], step: dict[str, Json]) -> bool:
    """Say whether the delta is of a known kind."""
    match kind := str(delta.get("type")):
        case _ if kind in ("text", *MEDIA):
            _add_block(delta, child(step, "content", list))
        case "thought_summary":
            _add_block(as_object(delta.get("content")), child(step, "summary", list))
        case "text_annotation_delta" | "image_annotation_delta":
            blocks = map(as_object, reversed(child(step, "content", list)))
            annotated = (block for block in blocks if block.get("type") == kind.partition("_")[0])
            _add_fields(delta, next(annotated, step))
        case "arguments_delta":
            append_text(step, "partial_arguments", delta.get("arguments"))
        # A second set of arguments would overwrite the first, and no client is known to add them.
        case _ if delta.get("arguments") and step.get("arguments") not in (
            None,
            {},
            delta["arguments"],
        ):
            return False
        case _ if kind in ("thought_signature", step.get("type")):
            _add_fields(delta, step)
        case _:
            return False
    return True


def join_texts(content: Json) -> Json:
    """A stream does not say where one block of text ends and the next begins."""
    if not isinstance(content, list):
        return content
    joined: list[Json] = []
    for block in deepcopy(content):
        _add_block(block, joined)
    return joined


def _add_block(block: Json, blocks: list[Json]) -> None:
    if blocks and as_object(block).get("type") == as_object(blocks[-1]).get("type") == "text":
        _add_fields(block, blocks[-1])
    else:
        blocks.append(block)


def _add_fields(delta: dict[str, Json], target: dict[str, Json]) -> None:
    for key, value in delta.items():
        if key in ("text", "result") and isinstance(value, str):
            append_text(target, key, value)
        elif isinstance(value, list):
            child(target, key, list).extend(value)
        elif key != "type" and value not in (None, ""):
            target[key] = value


def steps_in(event: dict[str, Json]) -> Iterator[Delta | End]:
    index, delta = index_of(event), as_object(event.get("delta"))
    match event.get("event_type"):
        case "step.start":
            for at, block in numbered_objects(as_object(event.get("step")).get("content")):
                yield from Delta.at(block, "text", ("step", "content", at), index, "text")
        case "step.delta":
            yield from Delta.at(delta, "text", ("delta",), index, "text")
            yield from Delta.at(delta, "arguments", ("delta",), index, "arguments")
        case "step.stop":
            yield End((index,))
        case "interaction.completed" | "error":
            yield End()


def marks_in(event: dict[str, Json]) -> Iterator[Mark]:
    step, delta = (index_of(event),), as_object(event.get("delta"))
    opened_with = objects(as_object(event.get("interaction")).get("steps"))
    match _kind(event):
        case "interaction.created" if any(map(_is_a_call, opened_with)):
            yield CallPiece(())
        case "step.start" if _is_a_call(as_object(event.get("step"))):
            yield CallPiece(step)
        case "step.delta" if _is_a_call(delta) or "arguments" in delta:
            yield CallPiece(step)
        case "step.stop":
            yield End(step)
        case "interaction.status_update" if event.get("status") not in (None, *PENDING):
            yield Closing.FINISH
        case "interaction.completed":
            yield Closing.TERMINAL


def _is_a_call(step: dict[str, Json]) -> bool:
    return str(step.get("type")).endswith("_call")
