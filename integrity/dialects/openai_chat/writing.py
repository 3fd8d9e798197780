"""Write Chat requests, replies and errors."""

import json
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
    return "/chat/completions"


def _request(prompt: Prompt) -> dict[str, Json]:
    messages: list[Json] = [{"role": "system", "content": prompt.system}] if prompt.system else []
    for who, turn in prompt.spoken():
        if isinstance(turn, str):
            messages.append({"role": who, "content": turn})
        else:
            function = {"name": turn.name, "arguments": json.dumps(turn.arguments)}
            call = {"id": who, "type": "function", "function": function}
            messages.append({"role": "assistant", "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": who, "content": turn.result})
    named = {"name": "answer", "schema": prompt.schema}
    return without_empty(
        messages=messages,
        tools=[{"type": "function", "function": tool._asdict()} for tool in prompt.tools],
        response_format=prompt.schema and {"type": "json_schema", "json_schema": named},
    )


def _reply(reply: ReplyScript) -> Json:
    calls = [
        {
            "id": f"call_{n}",
            "type": "function",
            "function": {"name": name, "arguments": as_text(arguments)},
        }
        for n, (name, arguments) in enumerate(reply.tool_calls)
    ]
    message = {
        "role": "assistant",
        "content": reply.text or None,
        **({"tool_calls": calls} if calls else {}),
    }
    finish = reply.ending("stop", "tool_calls", "length")
    tokens = reply.input_tokens
    return {
        "id": f"chatcmpl-{reply.id}",
        "object": "chat.completion",
        "created": 1,
        "model": reply.model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": tokens, "completion_tokens": 5, "total_tokens": tokens + 5},
    }


def _events(reply: ReplyScript) -> Iterator[ScriptedEvent]:
    whole = _reply(reply)
    (choice,), usage = whole.pop("choices"), whole.pop("usage")

    def chunk(delta: Json, finish: str | None = None, **more: Json) -> ScriptedEvent:
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        return None, {**whole, "object": "chat.completion.chunk", "choices": choices, **more}

    yield chunk({"role": "assistant", "content": ""})
    yield from (chunk({"content": text}) for text in reply.deltas(reply.text))
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        opening = {**call, "index": index, "function": {**call["function"], "arguments": ""}}
        yield chunk({"tool_calls": [opening]})
        for piece in reply.deltas(call["function"]["arguments"]):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    yield chunk({}, choice["finish_reason"], usage=usage)
    yield None, "[DONE]"


def error_body(status: int, code: str, message: str) -> Json:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


WRITER = ApiWriter(_path, _request, with_top_level_settings, _reply, _events, error_body)
