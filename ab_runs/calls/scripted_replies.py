"""Replies in each API's wire format, for when hopdiff plays the model."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ...integrity.dialects.dialect import Api
from ...integrity.jsontext.values import Json

Event = tuple[str | None, Json]


class ToolCall(NamedTuple):
    name: str
    arguments: dict[str, Json]


@dataclass(frozen=True)
class ScriptedReply:
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    model: str = "scripted"
    hit_token_cap: bool = False
    input_tokens: int = 12
    chars_per_delta: int = 8
    id: str = "1"

    def body(self, api: Api) -> bytes:
        return _spell(_BODIES[api](self)).encode()

    def events(self, api: Api) -> list[bytes]:
        """The same reply as an event stream."""
        return [
            (f"event: {name}\n" * bool(name) + f"data: {_spell(data)}\n\n").encode()
            for name, data in _STREAMS[api](self)
        ]

    def deltas(self, text: str) -> list[str]:
        size = self.chars_per_delta
        return [text[start : start + size] for start in range(0, len(text), size)]

    def ending(self, plain: str, with_tools: str, capped: str) -> str:
        return capped if self.hit_token_cap else with_tools if self.tool_calls else plain


def _spell(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _chat(reply: ScriptedReply) -> Json:
    calls = [
        {
            "id": f"call_{n}",
            "type": "function",
            "function": {"name": name, "arguments": _spell(arguments)},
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


def _chat_stream(reply: ScriptedReply) -> Iterator[Event]:
    whole = _chat(reply)
    (choice,), usage = whole.pop("choices"), whole.pop("usage")

    def chunk(delta: Json, finish: str | None = None, **more: Json) -> Event:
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


def _responses(reply: ScriptedReply) -> Json:
    part = {"type": "output_text", "text": reply.text, "annotations": []}
    message = {
        "type": "message",
        "id": "msg_1",
        "status": "completed",
        "role": "assistant",
        "content": [part],
    }
    calls = [
        {
            "type": "function_call",
            "id": f"fc_{n}",
            "call_id": f"call_{n}",
            "status": "completed",
            "name": name,
            "arguments": _spell(arguments),
        }
        for n, (name, arguments) in enumerate(reply.tool_calls)
    ]
    tokens = reply.input_tokens
    return {
        "id": f"resp_{reply.id}",
        "object": "response",
        "created_at": 1,
        "model": reply.model,
        "status": reply.ending("completed", "completed", "incomplete"),
        "incomplete_details": {"reason": "max_output_tokens"} if reply.hit_token_cap else None,
        "output": [message] * bool(reply.text) + calls,
        "usage": {"input_tokens": tokens, "output_tokens": 5, "total_tokens": tokens + 5},
    }


def _responses_stream(reply: ScriptedReply) -> Iterator[Event]:
    def event(name: str, **fields: Json) -> Event:
        return f"response.{name}", {"type": f"response.{name}", **fields}

    whole = _responses(reply)
    yield event("created", response={**whole, "status": "in_progress", "output": [], "usage": None})
    for index, item in enumerate(whole["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        empty: Json = {"content": []} if "content" in item else {"arguments": ""}
        yield event(
            "output_item.added", output_index=index, item={**item, **empty, "status": "in_progress"}
        )
        if "content" in item:
            at["content_index"] = 0
            yield event("content_part.added", **at, part={**item["content"][0], "text": ""})
            yield from (
                event("output_text.delta", **at, delta=text) for text in reply.deltas(reply.text)
            )
            yield event("output_text.done", **at, text=reply.text)
            yield event("content_part.done", **at, part=item["content"][0])
        else:
            for piece in reply.deltas(item["arguments"]):
                yield event("function_call_arguments.delta", **at, delta=piece)
            yield event("function_call_arguments.done", **at, arguments=item["arguments"])
        yield event("output_item.done", output_index=index, item=item)
    yield event(whole["status"], response=whole)


def _messages(reply: ScriptedReply) -> Json:
    calls = [
        {"type": "tool_use", "id": f"toolu_{n}", "name": name, "input": arguments}
        for n, (name, arguments) in enumerate(reply.tool_calls)
    ]
    return {
        "id": f"msg_{reply.id}",
        "type": "message",
        "role": "assistant",
        "model": reply.model,
        "content": [{"type": "text", "text": reply.text}] * bool(reply.text) + calls,
        "stop_reason": reply.ending("end_turn", "tool_use", "max_tokens"),
        "stop_sequence": None,
        "usage": {"input_tokens": reply.input_tokens, "output_tokens": 5},
    }


def _messages_stream(reply: ScriptedReply) -> Iterator[Event]:
    def event(name: str, **fields: Json) -> Event:
        return name, {"type": name, **fields}

    whole = _messages(reply)
    yield event("message_start", message={**whole, "content": [], "stop_reason": None})
    for index, block in enumerate(whole["content"]):
        is_text = "text" in block
        kind, key = ("text_delta", "text") if is_text else ("input_json_delta", "partial_json")
        empty: Json = {"text": ""} if is_text else {"input": {}}
        yield event("content_block_start", index=index, content_block={**block, **empty})
        for piece in reply.deltas(block["text"] if is_text else _spell(block["input"])):
            yield event("content_block_delta", index=index, delta={"type": kind, key: piece})
        yield event("content_block_stop", index=index)
    ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    yield event("message_delta", delta=ending, usage={"output_tokens": 5})
    yield event("message_stop")


def _gemini(reply: ScriptedReply) -> Json:
    calls = [{"functionCall": {"name": name, "args": args}} for name, args in reply.tool_calls]
    content = {
        "role": "model",
        "parts": [{"text": reply.text}] * bool(reply.text) + list[Json](calls),
    }
    finish = reply.ending("STOP", "STOP", "MAX_TOKENS")
    tokens = reply.input_tokens
    return {
        "candidates": [{"index": 0, "content": content, "finishReason": finish}],
        "modelVersion": reply.model,
        "usageMetadata": {
            "promptTokenCount": tokens,
            "candidatesTokenCount": 5,
            "totalTokenCount": tokens + 5,
        },
    }


def _gemini_stream(reply: ScriptedReply) -> Iterator[Event]:
    whole = _gemini(reply)
    content = whole["candidates"][0]["content"]
    parts = [{"text": text} for text in reply.deltas(reply.text)] + content["parts"][
        bool(reply.text) :
    ]
    for part in parts[:-1]:
        candidate = {"index": 0, "content": {"role": "model", "parts": [part]}}
        yield None, {"candidates": [candidate], "modelVersion": reply.model}
    content["parts"] = parts[-1:]
    yield None, whole


_BODIES = {
    "openai-chat": _chat,
    "openai-responses": _responses,
    "anthropic-messages": _messages,
    "gemini": _gemini,
}
_STREAMS = {
    "openai-chat": _chat_stream,
    "openai-responses": _responses_stream,
    "anthropic-messages": _messages_stream,
    "gemini": _gemini_stream,
}
