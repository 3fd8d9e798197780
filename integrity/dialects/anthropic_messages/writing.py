"""Write Messages requests, replies and errors."""

from collections.abc import Iterator

from ...jsontext.values import Json
from ..dialect import ApiWriter
from ..scripts import (
    Prompt,
    ReplyScript,
    ScriptedEvent,
    as_text,
    with_top_level_settings,
    without_empty,
)


def _path(model: str, stream: bool) -> str:
    return "/v1/messages"


def _request(prompt: Prompt) -> dict[str, Json]:
    messages: list[Json] = []
    for who, turn in prompt.spoken():
        if isinstance(turn, str):
            messages.append({"role": who, "content": turn})
        else:
            call = {"type": "tool_use", "id": who, "name": turn.name, "input": turn.arguments}
            result = {"type": "tool_result", "tool_use_id": who, "content": turn.result}
            messages.append({"role": "assistant", "content": [call]})
            messages.append({"role": "user", "content": [result]})
    return without_empty(
        max_tokens=4096,  # This API has no default.
        system=prompt.system,
        messages=messages,
        tools=[{"name": n, "description": d, "input_schema": p} for n, d, p in prompt.tools],
        output_config=prompt.schema
        and {"format": {"type": "json_schema", "schema": prompt.schema}},
    )


def _reply(reply: ReplyScript) -> Json:
    calls = [
        {"type": "tool_use", "id": f"toolu_{n}", "name": name, "input": arguments}
        for n, (name, arguments) in enumerate(reply.tool_calls)
    ]
    return {
        "id": f"msg_{reply.id}",
        "type": "message",
        "role": "assistant",
        "model": reply.model,
        "content": [{"type": "text", "text": reply.text}, *calls] if reply.text else calls,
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


WRITER = ApiWriter(_path, _request, with_top_level_settings, _reply, _events, _error_body)
