"""Say where the prose, tool traffic and settings of a Messages payload are."""

import re
from dataclasses import replace

from ...jsontext.values import Json, objects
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
    SUMMARY,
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

_BILLING_LINE = re.compile(r"x-anthropic-billing-header:[^\n]{0,500}\n?")


def is_billing_line(block: dict[str, Json]) -> bool:
    """Claude Code puts this in `system` for Anthropic's books. It is not meant for the model."""
    return isinstance(text := block.get("text"), str) and bool(_BILLING_LINE.fullmatch(text))


def _text_blocks(text: Shape) -> dict[str, Shape]:
    return text_blocks(text, citations=OPAQUE)


def _block(noun: str, **fields: Shape) -> Shape:
    """Describe a block in which every field is content."""
    return Shape(Role.OPAQUE, noun, {"cache_control": SETTING, **fields})


_OTHER_BLOCK = _block("block", signature=SIGNATURE)
_QUOTED = many(tagged("type", _text_blocks(DOCUMENT), _OTHER_BLOCK), text=Role.DOCUMENT)
_SOURCE = tagged(
    "type",
    {"text": _block("", data=DOCUMENT), "content": _block("", content=_QUOTED)},
    otherwise=_block("", data=BINARY),
)
_ATTACHMENTS = {
    "image": _block("image", source=_SOURCE),
    "document": _block(
        "document", source=_SOURCE, title=DOCUMENT, context=DOCUMENT, citations=SETTING
    ),
    "search_result": _block("document", content=_QUOTED, title=DOCUMENT, citations=SETTING),
}
_TOOL_USE = record(
    "tool call", type=OPAQUE, id=OPAQUE, name=TOOL_NAME, input=TOOL_CALL, incomplete=constant(False)
)
_RESULT_BLOCK = tagged("type", _text_blocks(TOOL_RESULT) | _ATTACHMENTS, _OTHER_BLOCK)
_TOOL_RESULT = record(
    "tool result",
    type=OPAQUE,
    tool_use_id=OPAQUE,
    content=many(_RESULT_BLOCK, text=Role.TOOL_RESULT),
    is_error=constant(False),
)
_PRINTED = dict.fromkeys(["stdout", "stderr", "content", "lines", "text"], DOCUMENT)
_HOSTED_RESULTS = {
    **dict.fromkeys(
        [f"{kind}code_execution_tool_result" for kind in ("", "bash_", "text_editor_")]
        + ["advisor_tool_result"],
        _block("block", content=_block("", **_PRINTED)),
    ),
    "web_fetch_tool_result": _block("block", content=_block("", content=_ATTACHMENTS["document"])),
}
_BLOCK = tagged(
    "type",
    {
        **_text_blocks(PROSE),
        "thinking": record("reasoning", type=OPAQUE, thinking=REASONING, signature=SIGNATURE),
        "redacted_thinking": record("reasoning", type=OPAQUE, data=SIGNATURE),
        "compaction": _block("block", content=SUMMARY, encrypted_content=SIGNATURE),
        "tool_use": _TOOL_USE,
        "server_tool_use": _TOOL_USE,
        "mcp_tool_use": _TOOL_USE,
        "tool_result": _TOOL_RESULT,
        "mcp_tool_result": _TOOL_RESULT,
        **_HOSTED_RESULTS,
        **_ATTACHMENTS,
    },
    otherwise=_OTHER_BLOCK,
)
_CONTENT = many(_BLOCK, text=Role.PROSE)
_BILLING_BLOCK = record("billing line", type=BOOKKEEPING, text=SETTING)
_SYSTEM_BLOCK = chosen(lambda block: _BILLING_BLOCK if is_billing_line(block) else _BLOCK)
_MESSAGE = record("message", role=OPAQUE, content=_CONTENT)
_MODELS_MESSAGE = replace(_MESSAGE, by_model=True)
_SIGNED_MESSAGE = replace(_MESSAGE, signed=True)


def _message(message: dict[str, Json]) -> Shape:
    if message.get("role") != "assistant":
        return _MESSAGE
    signed = any(
        block.get("signature") or block.get("type") == "redacted_thinking"
        for block in objects(message.get("content"))
    )
    return _SIGNED_MESSAGE if signed else _MODELS_MESSAGE


_TOOL = record(
    "tool",
    type=constant("custom"),
    name=OPAQUE,
    description=OPAQUE,
    input_schema=SCHEMA,
    input_examples=Shape(Role.SCHEMA),
    strict=setting(False),
)
_OUTPUT_FORMAT = settings(schema=SCHEMA)
REQUEST = record(
    model=MODEL,
    system=many(_SYSTEM_BLOCK, text=Role.PROSE),
    messages=many(chosen(_message)),
    tools=many(_TOOL),
    output_format=_OUTPUT_FORMAT,
    output_config=settings(format=_OUTPUT_FORMAT),
    context_management=settings(edits=many(settings(instructions=PROSE), text=Role.SETTING)),
    stream=setting(False),
    stream_options=BOOKKEEPING,
    service_tier=setting("auto"),
    tool_choice=settings(type=setting("auto"), disable_parallel_tool_use=setting(False)),
)
REPLY = record(
    id=BOOKKEEPING,
    type=BOOKKEEPING,
    request_id=BOOKKEEPING,
    role=constant("assistant"),
    model=MODEL,
    content=_CONTENT,
    stop_reason=ENDING,
    stop_sequence=ENDING,
    usage=REPORTED,
    error=ERROR,
)
ACTED_ON = extend(
    REPLY,
    message=REPLY,
    content_block=_BLOCK,
    delta=record(text=PROSE, partial_json=ARGUMENTS),
    completion=PROSE,
)


BATCH_REQUEST = record(requests=many(record("request", custom_id=OPAQUE, params=REQUEST)))
LEGACY_REQUEST = extend(REQUEST, prompt=PROSE)
