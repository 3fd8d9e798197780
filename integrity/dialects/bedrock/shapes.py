"""Say where the prose, tool traffic and settings of a Converse payload are.

A block has no `type`. It is an object with one key, which says what it is.
"""

from dataclasses import replace

from ...jsontext.values import Json, as_object, objects, parse_if_json
from ..anthropic_messages import shapes as messages
from ..shape import (
    ADDRESS,
    ARGUMENTS,
    BINARY,
    BOOKKEEPING,
    DOCUMENT,
    ENDING,
    ERROR,
    OPAQUE,
    PROSE,
    REASONING,
    REPORTED,
    SCHEMA,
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
)


def _all_content(noun: str = "", /, **fields: Shape) -> Shape:
    """Describe an object in which every field is content, named here or not."""
    return Shape(Role.OPAQUE, noun, fields)


def _as_cache_control(block: Json) -> tuple[str, Json]:
    return "cache_control", as_object(block["cachePoint"]) | {"type": "ephemeral"}


_CACHE_POINT = Shape(Role.SETTING, "cache point", elsewhere=_as_cache_control)


def _blocks(**kinds: Shape) -> Shape:
    nouns = {
        key: kind.noun or ("text block" if key == "text" else "") for key, kind in kinds.items()
    }
    by_key = {key: _all_content(noun or "block", **kinds) for key, noun in nouns.items()}
    by_key["cachePoint"], other = _CACHE_POINT, _all_content("block", **kinds)

    def choose(block: dict[str, Json]) -> Shape:
        return by_key.get(next(iter(block)), other) if len(block) == 1 else other

    return many(chosen(choose), text=kinds.get("text", OPAQUE).role)


_SOURCE = _all_content(bytes=BINARY)
_QUOTED = many(_all_content("text block", text=DOCUMENT))
_ATTACHMENTS = {
    **{kind: _all_content(kind, source=_SOURCE) for kind in ("image", "video", "audio")},
    "document": _all_content(
        "document",
        name=DOCUMENT,
        context=DOCUMENT,
        source=extend(_SOURCE, text=DOCUMENT, content=_QUOTED),
        citations=settings(),
    ),
    "searchResult": _all_content("document", title=DOCUMENT, content=_QUOTED, citations=settings()),
}
_GUARDED = _all_content(
    "text block", text=record(text=PROSE), image=_all_content("image", source=_SOURCE)
)
_TOOL_USE = record("tool call", toolUseId=OPAQUE, name=TOOL_NAME, input=TOOL_CALL, type=OPAQUE)
_CONTENT = _blocks(
    text=PROSE,
    toolUse=_TOOL_USE,
    toolResult=record(
        "tool result",
        toolUseId=OPAQUE,
        content=_blocks(text=TOOL_RESULT, json=TOOL_RESULT, **_ATTACHMENTS),
        status=constant("success"),
    ),
    reasoningContent=_all_content(
        "reasoning",
        reasoningText=_all_content("reasoning", text=REASONING, signature=SIGNATURE),
        redactedContent=SIGNATURE,
    ),
    citationsContent=_all_content("text block", content=many(_all_content(text=PROSE))),
    guardContent=_GUARDED,
    **_ATTACHMENTS,
)
_MESSAGE = record("message", role=OPAQUE, content=_CONTENT)
_MODELS_MESSAGE = replace(_MESSAGE, by_model=True)
_SIGNED_MESSAGE = replace(_MESSAGE, signed=True)


def _message(message: dict[str, Json]) -> Shape:
    if message.get("role") != "assistant":
        return _MESSAGE
    thoughts = (as_object(b.get("reasoningContent")) for b in objects(message.get("content")))
    signed = any(
        thought.get("redactedContent") or as_object(thought.get("reasoningText")).get("signature")
        for thought in thoughts
    )
    return _SIGNED_MESSAGE if signed else _MODELS_MESSAGE


_TOOLS = _blocks(
    toolSpec=record(
        "tool",
        name=OPAQUE,
        description=OPAQUE,
        inputSchema=_all_content(json=SCHEMA),
        strict=setting(False),
    )
)
_ANSWER_SCHEMA = settings(
    schema=replace(SCHEMA, canonical=parse_if_json), name=ADDRESS, description=OPAQUE
)
REQUEST = record(
    system=_blocks(text=PROSE, guardContent=_GUARDED),
    messages=many(chosen(_message)),
    promptVariables=Shape(Role.OPAQUE, other_fields=_all_content("text block", text=PROSE)),
    toolConfig=record(
        tools=_TOOLS, toolChoice=Shape(Role.SETTING, default={"auto": {}}, is_switch=True)
    ),
    outputConfig=record(textFormat=settings(structure=settings(jsonSchema=_ANSWER_SCHEMA))),
    inferenceConfig=record(),
    additionalModelRequestFields=record(),
)
COUNT_REQUEST = record(input=record(converse=REQUEST, invokeModel=record(body=messages.REQUEST)))

REPLY = record(
    output=record(message=extend(_MESSAGE, role=constant("assistant"))),
    stopReason=ENDING,
    usage=REPORTED,
    metrics=BOOKKEEPING,
    trace=REPORTED,
    performanceConfig=REPORTED,
    serviceTier=REPORTED,
    message=ERROR,
    error=ERROR,
)
ACTED_ON = extend(REPLY, delta=record(text=PROSE, toolUse=record(input=ARGUMENTS)))
