"""Say where the prose, tool traffic and settings of a Responses payload are."""

from dataclasses import replace

from ...jsontext.values import Json
from ..openai_chat.shapes import FUNCTION
from ..shape import (
    ARGUMENTS,
    BINARY,
    BOOKKEEPING,
    DOCUMENT,
    ENDING,
    ERROR,
    MODEL,
    OPAQUE,
    PROSE,
    REASONING,
    REPORTED,
    SCHEMA,
    SETTING,
    SIGNATURE,
    TOOL_CALL,
    TOOL_NAME,
    TOOL_RESULT,
    Role,
    Shape,
    chosen,
    constant,
    extend,
    many,
    record,
    setting,
    settings,
    tagged,
    text_blocks,
)


def _content(text: Shape) -> Shape:
    part = tagged(
        "type",
        {
            **text_blocks(text, annotations=OPAQUE),
            "refusal": record("text block", type=OPAQUE, refusal=text),
            "input_image": record(
                "image", type=OPAQUE, image_url=BINARY, file_id=OPAQUE, detail=setting("auto")
            ),
        },
        otherwise=Shape(Role.OPAQUE, "block", {"cache_control": SETTING}),
    )
    return many(part, text=text.role)


_TOOL_FIELDS: dict[str, Shape] = {
    **FUNCTION.fields,
    "type": OPAQUE,
    "format": OPAQUE,
    "output_schema": SCHEMA,
    "strict": SETTING,
}
_TOOLS = many(replace(FUNCTION, fields=_TOOL_FIELDS))
_TOOL_FIELDS["tools"] = _TOOLS  # A namespace holds tools of its own.


def _items(status: Shape) -> Shape:
    common = {"type": OPAQUE, "id": REPORTED, "status": status, "call_id": OPAQUE}
    call = record(
        "tool call",
        **common,
        name=TOOL_NAME,
        namespace=TOOL_NAME,
        arguments=ARGUMENTS,
        input=TOOL_CALL,
    )
    result = record("tool result", **common, output=_content(TOOL_RESULT))
    message = record(
        "message",
        **{**common, "type": constant("message")},
        role=OPAQUE,
        content=_content(PROSE),
    )
    known = {
        "message": message,
        "agent_message": extend(message, type=OPAQUE, author=OPAQUE, recipient=OPAQUE),
        "function_call": call,
        "custom_tool_call": call,
        "function_call_output": result,
        "custom_tool_call_output": result,
        "local_shell_call_output": result,
        "apply_patch_call_output": result,
        "multi_agent_call_output": result,
        "program": extend(call, code=TOOL_CALL, fingerprint=SIGNATURE),
        "program_output": extend(result, result=TOOL_RESULT),
        "shell_call_output": extend(
            result, output=many(record(stdout=TOOL_RESULT, stderr=TOOL_RESULT, outcome=OPAQUE))
        ),
        "reasoning": record(
            "reasoning", **common, summary=REASONING, content=REASONING, encrypted_content=SIGNATURE
        ),
        "mcp_approval_response": Shape(Role.OPAQUE, "item", {**common, "reason": PROSE}),
    }
    results = dict.fromkeys(["output", "outputs", "results"], DOCUMENT)
    hosted_fields = {**call.fields, **results, "result": BINARY}
    hosted_call = Shape(Role.TOOL_CALL, "tool call", hosted_fields, by_model=True)
    other = Shape(Role.OPAQUE, "item", {**common, "tools": _TOOLS, "encrypted_content": SIGNATURE})

    models_message = replace(message, by_model=True)

    def choose(item: dict[str, Json]) -> Shape:
        kind = str(item.get("type") or "message")
        if kind == "message" and item.get("role") == "assistant":
            return models_message
        return known.get(kind) or (hosted_call if kind.endswith("_call") else other)

    return many(chosen(choose, text=Role.PROSE), text=Role.PROSE)


_INPUT = _items(status=BOOKKEEPING)
REQUEST = record(
    model=MODEL,
    instructions=_INPUT,
    prompt=settings(variables=Shape(Role.OPAQUE, other_fields=_content(PROSE))),
    input=_INPUT,
    tools=_TOOLS,
    previous_response_id=OPAQUE,
    conversation=OPAQUE,
    text=settings(
        format=settings(
            type=setting("text"), schema=SCHEMA, description=OPAQUE, strict=setting(False)
        ),
        verbosity=setting("medium"),
    ),
    stream=setting(False),
    stream_options=BOOKKEEPING,
    background=setting(False),
    parallel_tool_calls=SETTING,
    service_tier=setting("auto"),
    store=SETTING,
    temperature=SETTING,
    tool_choice=setting("auto"),
    top_p=SETTING,
    truncation=setting("disabled"),
)
REPLY = extend(
    # A reply repeats the request's settings, and servers differ in which ones.
    record(**dict.fromkeys(REQUEST.fields, REPORTED)),
    id=BOOKKEEPING,
    object=BOOKKEEPING,
    created_at=BOOKKEEPING,
    completed_at=BOOKKEEPING,
    model=MODEL,
    output=_items(status=replace(ENDING, default="completed")),
    status=ENDING,
    incomplete_details=ENDING,
    usage=REPORTED,
    error=ERROR,
)

_SNAPSHOT = record(
    output=_INPUT,
    output_text=PROSE,
    data=_INPUT,
    instructions=replace(_INPUT, noun="instructions"),
)


def streamed_by(event_type: str) -> Shape | None:
    """Return the shape of the text that such an event carries, if a client acts on that text."""
    topic = event_type.removeprefix("response.").rpartition(".")[0]
    if topic in ("output_text", "refusal"):
        return PROSE
    if topic.endswith("_call_arguments"):
        return ARGUMENTS
    return TOOL_CALL if "_call_" in topic and "output" not in topic else None


def _acted_on(payload: dict[str, Json]) -> Shape:
    if text := streamed_by(str(payload.get("type"))):
        names = ("delta", "text", "refusal", "arguments", "input", "code", "diff", "command")
        return record(**dict.fromkeys(names, text))
    return _REPLY_OR_EVENT


_REPLY_OR_EVENT = extend(_SNAPSHOT, response=_SNAPSHOT, item=_INPUT, part=_content(PROSE))
ACTED_ON = chosen(_acted_on)

ITEMS_REQUEST = record(items=_INPUT)
