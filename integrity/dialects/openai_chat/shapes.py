"""Say where the prose, tool traffic and settings of a Chat payload are."""

from dataclasses import replace

from ...jsontext.values import Json, as_object, objects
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
    SWITCH,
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
from ..signatures import is_a_signature


def _content(text: Shape) -> Shape:
    part = tagged(
        "type",
        {
            **text_blocks(text),
            "refusal": record("text block", type=OPAQUE, refusal=text),
            "image_url": record(
                "image", type=OPAQUE, image_url=record(url=BINARY, detail=setting("auto"))
            ),
        },
        otherwise=Shape(Role.OPAQUE, "block", {"cache_control": SETTING}),
    )
    return many(replace(part, role=text.role), text=text.role)


_FUNCTION_CALL = record("tool call", name=TOOL_NAME, arguments=ARGUMENTS)
_TOOL_CALL = record(
    "tool call",
    id=OPAQUE,
    index=BOOKKEEPING,
    type=constant("function"),
    function=_FUNCTION_CALL,
    custom=record(name=TOOL_NAME, input=TOOL_CALL),
    extra_content=SIGNATURE,
)
_MESSAGE = record(
    "message",
    role=OPAQUE,
    name=OPAQUE,
    content=_content(PROSE),
    refusal=PROSE,
    tool_calls=many(_TOOL_CALL),
    function_call=_FUNCTION_CALL,
    tool_call_id=OPAQUE,
    audio=BINARY,
    images=BINARY,
    annotations=OPAQUE,
    # These are not OpenAI's own, but compatible servers and gateways carry reasoning in them.
    reasoning=REASONING,
    reasoning_content=REASONING,
    reasoning_details=REASONING,
    thinking_blocks=REASONING,
    extra_content=SIGNATURE,
)
_TOOL_MESSAGE = extend(_MESSAGE, content=_content(TOOL_RESULT))
_MODELS_MESSAGE = replace(_MESSAGE, by_model=True)
_SIGNED_MESSAGE = replace(_MESSAGE, signed=True)


def _message(message: dict[str, Json]) -> Shape:
    if message.get("role") in ("tool", "function"):
        return _TOOL_MESSAGE
    thoughts = objects(message.get("thinking_blocks")) + objects(message.get("reasoning_details"))
    signatures = [thought.get("signature") or thought.get("data") for thought in thoughts] + [
        as_object(as_object(holder.get("extra_content")).get("google")).get("thought_signature")
        for holder in [message, *objects(message.get("tool_calls"))]
    ]
    if any(map(is_a_signature, signatures)):
        return _SIGNED_MESSAGE
    return _MODELS_MESSAGE if message.get("role") == "assistant" else _MESSAGE


FUNCTION = record("tool", name=OPAQUE, description=OPAQUE, parameters=SCHEMA, strict=setting(False))
_TOOL = record("tool", type=constant("function"), function=FUNCTION, custom=OPAQUE)

REQUEST = record(
    model=MODEL,
    messages=many(chosen(_message)),
    tools=many(_TOOL),
    functions=many(FUNCTION),
    prediction=record(content=_content(DOCUMENT)),
    response_format=settings(
        type=setting("text"),
        json_schema=settings(schema=SCHEMA, description=OPAQUE, strict=setting(False)),
    ),
    stream=setting(False),
    stream_options=BOOKKEEPING,
    frequency_penalty=setting(0),
    logprobs=setting(False),
    modalities=setting(["text"]),
    n=setting(1),
    presence_penalty=setting(0),
    service_tier=setting("auto"),
    tool_choice=setting("auto"),
    web_search_options=SWITCH,
)
_CHOICE = record(
    "choice",
    index=BOOKKEEPING,
    message=extend(_MESSAGE, role=constant("assistant")),
    text=PROSE,
    finish_reason=ENDING,
)
REPLY = record(
    id=BOOKKEEPING,
    object=BOOKKEEPING,
    created=BOOKKEEPING,
    system_fingerprint=BOOKKEEPING,
    obfuscation=BOOKKEEPING,
    model=MODEL,
    choices=many(_CHOICE),
    usage=REPORTED,
    service_tier=REPORTED,
    error=ERROR,
)
ACTED_ON = record(choices=many(extend(_CHOICE, delta=_MESSAGE)))


LEGACY_REQUEST = extend(REQUEST, prompt=PROSE, suffix=PROSE)
INPUT_REQUEST = record(model=MODEL, input=_content(PROSE), encoding_format=setting("float"))
