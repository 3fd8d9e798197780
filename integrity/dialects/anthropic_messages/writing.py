"""Write Messages requests, replies and errors."""

from collections.abc import Iterator

from ...jsontext.values import Json, as_text, without_empty
from ..transcript import Media, Part, Setting, ToolCall, ToolResult, own_names
from ..writing import (
    THINKING_BUDGETS,
    ApiWriter,
    Prompt,
    ReplyScript,
    ScriptedEvent,
    as_content,
    with_flat_settings,
)

SETTING_NAMES = own_names(Setting.MAX_TOKENS, Setting.TEMPERATURE, Setting.TOP_P, Setting.TOP_K)
SETTING_NAMES[Setting.STOP] = "stop_sequences"

_TOKEN_CAP = 4096
"""Messages requires `max_tokens`, so this is sent if the prompt sets none."""

_REFUSED_BOUNDS = frozenset(
    """minLength maxLength maxItems minimum maximum exclusiveMinimum exclusiveMaximum
    multipleOf""".split()
)
"""An output schema with one of these gets a 400."""


def _request(prompt: Prompt) -> dict[str, Json]:
    system, turns = prompt.with_system_gathered()
    schema = prompt.schema and without_bounds(prompt.schema)
    return without_empty(
        max_tokens=_TOKEN_CAP,
        system=system,
        messages=[{"role": t.speaker.value, "content": as_content(t.parts, _block)} for t in turns],
        tools=prompt.declared_tools("input_schema"),
        tool_choice=_tool_choice(prompt),
        output_config=schema and {"format": {"type": "json_schema", "schema": schema}},
    ) | prompt.named(SETTING_NAMES)


def _block(part: Part) -> Json:
    match part:
        case ToolCall(id=call_id, name=name, arguments=given):
            return {"type": "tool_use", "id": call_id, "name": name.text, "input": given.value}
        case ToolResult():
            content, flag = as_content(part.content, _block), without_empty(is_error=part.is_error)
            return {"type": "tool_result", "tool_use_id": part.call_id, "content": content, **flag}
        case Media():
            held = {"type": "base64", "media_type": part.media_type, "data": part.source}
            source = {"type": "url", "url": part.source} if part.is_reference else held
            return {"type": "image" if part.is_an_image else "document", "source": source}
    return {"type": "text", "text": part.node.text}


def _tool_choice(prompt: Prompt) -> Json:
    is_serial = bool(prompt.tools) and prompt.settings.get(Setting.PARALLEL_TOOL_CALLS) is False
    if not (prompt.tool_choice or is_serial):
        return None
    mode, names = prompt.tool_choice or ("auto", [])
    choice = {"type": "any" if mode == "required" else mode}
    if mode == "required" and len(names) == 1:
        choice = {"type": "tool", "name": names[0]}
    return choice | without_empty(disable_parallel_tool_use=is_serial and mode != "none")


def without_bounds(schema: Json) -> Json:
    """Remove the bounds that Messages refuses in an output schema.

    A property may itself be named "minimum". Its value is an object, so it is kept.
    """
    if isinstance(schema, list):
        return list(map(without_bounds, schema))
    if not isinstance(schema, dict):
        return schema
    return {
        key: without_bounds(value)
        for key, value in schema.items()
        if key not in _REFUSED_BOUNDS or isinstance(value, dict)
    }


def _reply(reply: ReplyScript) -> Json:
    return {
        "id": f"msg_{reply.id}",
        "type": "message",
        "role": "assistant",
        "model": reply.model,
        "content": list(map(_block, reply.parts("toolu_"))),
        "stop_reason": reply.ending("end_turn", "tool_use", "max_tokens"),
        "stop_sequence": None,
        "usage": {"input_tokens": reply.input_tokens, "output_tokens": 5},
    }


def _events(reply: ReplyScript) -> Iterator[ScriptedEvent]:
    def event(name: str, **fields: Json) -> ScriptedEvent:
        return name, {"type": name, **fields}

    whole = _reply(reply)
    yield event("message_start", message={**whole, "content": [], "stop_reason": None})
    for index, block in enumerate(whole["content"]):
        is_text = "text" in block
        kind, key = ("text_delta", "text") if is_text else ("input_json_delta", "partial_json")
        empty: Json = {"text": ""} if is_text else {"input": {}}
        yield event("content_block_start", index=index, content_block={**block, **empty})
        for piece in reply.deltas(block["text"] if is_text else as_text(block["input"])):
            yield event("content_block_delta", index=index, delta={"type": kind, key: piece})
        yield event("content_block_stop", index=index)
    ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    yield event("message_delta", delta=ending, usage={"output_tokens": 5})
    yield event("message_stop")


def _error_body(status: int, code: str, message: str) -> Json:
    kinds = {413: "request_too_large", 502: "api_error", 504: "timeout_error"}
    error = {"type": kinds.get(status, "invalid_request_error"), "message": message}
    return {"type": "error", "error": error}


WRITER = ApiWriter(
    lambda model, stream: "/v1/messages",
    _request,
    with_flat_settings,
    _reply,
    _events,
    _error_body,
    needs_token_cap=True,
    efforts=[
        lambda level: {"thinking": {"type": "adaptive"}, "output_config": {"effort": level}},
        lambda level: {"thinking": {"type": "enabled", "budget_tokens": THINKING_BUDGETS[level]}},
    ],
    cached_system=lambda text: [
        {"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}
    ],
)
