"""Write Responses requests, replies and errors."""

import json
from collections.abc import Iterator, Mapping

from ...jsontext.values import Json
from ..dialect import ApiWriter
from ..openai_chat.writing import error_body
from ..scripts import (
    Prompt,
    ReplyScript,
    ScriptedEvent,
    as_text,
    with_top_level_settings,
    without_empty,
)


def _path(model: str, stream: bool) -> str:
    return "/responses"


def _with_settings(
    body: dict[str, Json], model: str, sampling: Mapping[str, Json], stream: bool
) -> dict[str, Json]:
    named = {"max_output_tokens" if k == "max_tokens" else k: v for k, v in sampling.items()}
    return with_top_level_settings(body, model, named, stream)


def _request(prompt: Prompt) -> dict[str, Json]:
    items: list[Json] = []
    for who, turn in prompt.spoken():
        if isinstance(turn, str):
            items.append({"role": who, "content": turn})
        else:
            call = {"call_id": who, "name": turn.name, "arguments": json.dumps(turn.arguments)}
            items.append({"type": "function_call", **call})
            items.append({"type": "function_call_output", "call_id": who, "output": turn.result})
    named = {"type": "json_schema", "name": "answer", "schema": prompt.schema}
    return without_empty(
        instructions=prompt.system,
        input=items,
        tools=[{"type": "function", **tool._asdict()} for tool in prompt.tools],
        text=prompt.schema and {"format": named},
    )


def _reply(reply: ReplyScript) -> Json:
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
            "arguments": as_text(arguments),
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
        "output": [message, *calls] if reply.text else calls,
        "usage": {"input_tokens": tokens, "output_tokens": 5, "total_tokens": tokens + 5},
    }


def _events(reply: ReplyScript) -> Iterator[ScriptedEvent]:
    def event(name: str, **fields: Json) -> ScriptedEvent:
        return f"response.{name}", {"type": f"response.{name}", **fields}

    whole = _reply(reply)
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


WRITER = ApiWriter(_path, _request, _with_settings, _reply, _events, error_body)
