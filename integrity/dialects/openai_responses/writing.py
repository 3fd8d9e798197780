"""Write Responses requests, replies and errors."""

from collections.abc import Iterator, Mapping, Sequence

from ...jsontext.values import Json, as_object, as_text, objects, spell, without_empty
from .. import transcript as tr
from ..openai_chat.writing import OF_TOOLS, error_body, named_schema, tool_choice
from ..transcript import Setting, Speaker, Turn
from ..writing import ApiWriter, Prompt, ReplyScript, ScriptedEvent, as_content, with_flat_settings

SAMPLING_NAMES = {
    Setting.MAX_TOKENS: "max_output_tokens",
    Setting.TEMPERATURE: "temperature",
    Setting.TOP_P: "top_p",
}


def _with_settings(
    body: dict[str, Json], model: str, sampling: Mapping[str, Json], stream: bool
) -> dict[str, Json]:
    named = {"max_output_tokens" if k == "max_tokens" else k: v for k, v in sampling.items()}
    return with_flat_settings(body, model, named, stream)


def _standing_alone(
    request: dict[str, Json], earlier: Sequence[tuple[Json, Json]]
) -> dict[str, Json]:
    """Drop `conversation` and `background`, and write the earlier turns into the input.

    The first would add the replay to a stored conversation, and with the second the server would
    return before there is an answer.
    """
    alone = {k: v for k, v in request.items() if k not in ("conversation", "background")}
    if not earlier:
        return alone
    alone.pop("previous_response_id", None)
    history = [item for asked, reply in earlier for item in (*_input_of(asked), *_sent_back(reply))]
    return alone | {"input": [*history, *_input_of(request)]}


def _input_of(request: Json) -> list[Json]:
    given = as_object(request).get("input")
    return [{"role": "user", "content": given}] if isinstance(given, str) else objects(given)


def _sent_back(reply: Json) -> Iterator[Json]:
    """An item's id, and thinking that is only an id, mean nothing to another server."""
    for item in objects(as_object(reply).get("output")):
        if item.get("type") != "reasoning":
            yield {key: value for key, value in item.items() if key not in ("id", "status")}


def _request(prompt: Prompt) -> dict[str, Json]:
    messages, instructions = list(prompt.messages()), None
    if messages and messages[0].speaker is Speaker.SYSTEM:
        instructions = tr.joined_text(messages.pop(0).parts)
    # A function is strict here unless it says otherwise, and in every other API it is not.
    tools = [{"type": "function", **tool, "strict": False} for tool in prompt.declared_tools()]
    described = prompt.schema and {"type": "json_schema", **named_schema(prompt.schema)}
    output_format = described or (prompt.asks_for_json and {"type": "json_object"})
    return without_empty(
        instructions=instructions,
        input=[item for message in messages for item in _items(message)],
        tools=tools,
        tool_choice=tool_choice(prompt, lambda name: {"name": name}),
        text=without_empty(format=output_format),
        reasoning=prompt.named({Setting.EFFORT: "effort"}),
    ) | prompt.named(SAMPLING_NAMES | (OF_TOOLS if tools else {}))


def _items(turn: Turn) -> Iterator[Json]:
    for result in turn.results:
        output = as_content(result.content, _part)
        yield {"type": "function_call_output", "call_id": result.call_id, "output": output}
    if said := turn.texts_and_media:
        # llama.cpp refuses an earlier answer that has no type.
        yield {"type": "message", "role": turn.speaker.value, "content": as_content(said, _part)}
    for call in turn.calls:
        called = {"name": call.name.text, "arguments": spell(call.arguments.value)}
        yield {"type": "function_call", "call_id": call.id, **called}


def _part(part: tr.Part) -> Json:
    if not isinstance(part, tr.Media):
        return {"type": "input_text", "text": part.node.text}
    if part.is_an_image:
        return {"type": "input_image", "image_url": part.url}
    if part.is_reference:
        return {"type": "input_file", "file_url": part.source}
    return {"type": "input_file", "filename": "attachment", "file_data": part.url}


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
        opening = {**item, **empty, "status": "in_progress"}
        yield event("output_item.added", output_index=index, item=opening)
        if "content" in item:
            at["content_index"] = 0
            yield event("content_part.added", **at, part={**item["content"][0], "text": ""})
            for piece in reply.deltas(reply.text):
                yield event("output_text.delta", **at, delta=piece)
            yield event("output_text.done", **at, text=reply.text)
            yield event("content_part.done", **at, part=item["content"][0])
        else:
            for piece in reply.deltas(item["arguments"]):
                yield event("function_call_arguments.delta", **at, delta=piece)
            yield event("function_call_arguments.done", **at, arguments=item["arguments"])
        yield event("output_item.done", output_index=index, item=item)
    yield event(whole["status"], response=whole)


def _error_event(body: Json) -> ScriptedEvent:
    """Codex retries any other code. OpenAI's SDKs raise only at an `error` on the top level."""
    error = body["error"] | {"code": "invalid_prompt"}
    failed = {"object": "response", "status": "failed", "error": error, "output": []}
    return "response.failed", {"type": "response.failed", "response": failed, "error": error}


WRITER = ApiWriter(
    lambda model, stream: "/responses",
    _request,
    _with_settings,
    _reply,
    _events,
    error_body,
    error_event=_error_event,
    standing_alone=_standing_alone,
    least_token_cap=16,
    stores_by_default=True,
    efforts=[lambda level: {"reasoning": {"effort": level}}],
)
