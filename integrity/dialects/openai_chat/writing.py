"""Write Chat requests, replies and errors."""

import re
from collections.abc import Callable, Iterator, Mapping

from ...jsontext.values import Json, as_object, as_text, spell, without_empty
from .. import transcript as tr
from ..framing import DONE
from ..transcript import Setting, Turn
from ..writing import ApiWriter, Prompt, ReplyScript, ScriptedEvent, as_content, with_flat_settings

OF_TOOLS = {Setting.PARALLEL_TOOL_CALLS: "parallel_tool_calls"}
"""OpenAI refuses this in a request that has no tools."""

_TOKEN_CAPS = ("max_tokens", "max_completion_tokens")
_NOT_KNOWN = re.compile(r"(?i)support|unknown|unrecogni[sz]ed|not permitted|forbidden")
SAMPLING_NAMES = tr.own_names(
    Setting.TEMPERATURE,
    Setting.TOP_P,
    Setting.SEED,
    Setting.FREQUENCY_PENALTY,
    Setting.PRESENCE_PENALTY,
)
_SETTING_NAMES = SAMPLING_NAMES | {
    Setting.MAX_TOKENS: "max_completion_tokens",
    Setting.STOP: "stop",
    Setting.EFFORT: "reasoning_effort",
}


def _with_settings(
    body: dict[str, Json], model: str, sampling: Mapping[str, Json], stream: bool
) -> dict[str, Json]:
    is_replaced = not sampling.keys().isdisjoint(_TOKEN_CAPS)
    kept = {key: value for key, value in body.items() if not (is_replaced and key in _TOKEN_CAPS)}
    return with_flat_settings(kept, model, sampling, stream)


def _mended(request: dict[str, Json], error: str) -> dict[str, Json] | None:
    """Reasoning models refuse one name for the token cap, and some compatible servers the other."""
    for refused, other in (_TOKEN_CAPS, _TOKEN_CAPS[::-1]):
        if refused in request and "max_completion_tokens" in error and _NOT_KNOWN.search(error):
            return {other if key == refused else key: value for key, value in request.items()}
    return None


def _request(prompt: Prompt) -> dict[str, Json]:
    tools = [{"type": "function", "function": tool} for tool in prompt.declared_tools()]
    schema = prompt.schema and named_schema(prompt.schema)
    described = schema and {"type": "json_schema", "json_schema": schema}
    return without_empty(
        messages=[item for turn in prompt.messages() for item in _messages(turn)],
        tools=tools,
        tool_choice=tool_choice(prompt, lambda name: {"function": {"name": name}}),
        response_format=described or (prompt.asks_for_json and {"type": "json_object"}),
    ) | prompt.named(_SETTING_NAMES | (OF_TOOLS if tools else {}))


def _messages(turn: Turn) -> Iterator[Json]:
    shown: list[tr.Part] = []  # A tool's message can hold only text.
    for result in turn.results:
        text = tr.joined_text(result.content)
        yield {"role": "tool", "tool_call_id": result.call_id, "content": text}
        shown += tr.of_kind(tr.Media, result.content)
    calls = [_call(call, spell) for call in turn.calls]
    content = as_content(shown + turn.texts_and_media, _part)
    if own := without_empty(content=content, tool_calls=calls):
        yield {"role": turn.speaker.value, **own}


def _call(call: tr.ToolCall, write: Callable[[Json], str]) -> Json:
    called = {"name": call.name.text, "arguments": write(call.arguments.value)}
    return {"id": call.id, "type": "function", "function": called}


def _part(part: tr.Part) -> Json:
    if not isinstance(part, tr.Media):
        return {"type": "text", "text": part.node.text}
    if part.is_an_image:
        return {"type": "image_url", "image_url": {"url": part.url}}
    return {"type": "file", "file": {"filename": "attachment", "file_data": part.url}}


def tool_choice(prompt: Prompt, naming: Callable[[str], dict[str, Json]]) -> Json:
    mode, names = prompt.tool_choice or (None, [])
    is_one_tool = mode == "required" and len(names) == 1
    return {"type": "function", **naming(names[0])} if is_one_tool else mode


def named_schema(schema: Json) -> dict[str, Json]:
    """Without `strict` the schema is only a hint. With it, an open object is refused."""
    return {"name": "answer", "schema": schema, **without_empty(strict=_is_closed(schema))}


def _is_closed(schema: Json) -> bool:
    if isinstance(schema, list):
        return all(map(_is_closed, schema))
    fields = as_object(schema)
    if fields.get("type") == "object":
        optional = as_object(fields.get("properties")).keys() - fields.get("required", ())
        if optional or fields.get("additionalProperties") is not False:
            return False
    return all(map(_is_closed, fields.values()))


def _reply(reply: ReplyScript) -> Json:
    calls = without_empty(tool_calls=[_call(call, as_text) for call in reply.calls("call_")])
    message = {"role": "assistant", "content": reply.text or None, **calls}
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
    yield None, DONE


def error_body(status: int, code: str, message: str) -> Json:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


WRITER = ApiWriter(
    lambda model, stream: "/chat/completions",
    _request,
    _with_settings,
    _reply,
    _events,
    error_body,
    mended=_mended,
    efforts=[lambda level: {"reasoning_effort": level}],
)
