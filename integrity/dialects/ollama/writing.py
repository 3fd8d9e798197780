"""Write Ollama requests, replies and errors."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...jsontext.values import Json, as_object, without_empty
from ..openai_chat.writing import SAMPLING_NAMES
from ..transcript import Media, Part, Setting, ToolCall, Turn, joined_text, of_kind
from ..writing import ApiWriter, Prompt, ReplyScript, ScriptedEvent

OPTION_NAMES: dict[Any, str] = {Setting.MAX_TOKENS: "num_predict", Setting.TOP_K: "top_k"}
OPTION_NAMES |= SAMPLING_NAMES | {Setting.STOP: "stop"}
_BESIDE_THE_OPTIONS = ("think", "format", "keep_alive", "logprobs", "top_logprobs")
_CREATED_AT = "2026-01-01T00:00:00Z"


def _request(prompt: Prompt) -> dict[str, Json]:
    return without_empty(
        messages=[item for turn in prompt.messages() for item in _messages(turn)],
        tools=[{"type": "function", "function": tool} for tool in prompt.declared_tools()],
        format=prompt.schema or (prompt.asks_for_json and "json"),
        options=prompt.named(OPTION_NAMES),
    )


def _messages(turn: Turn) -> Iterator[Json]:
    for result in turn.results:
        answered = {"tool_name": result.name.text, "tool_call_id": result.call_id}
        yield {"role": "tool", **_content(result.content), **answered}
    calls = [{"id": call.id, **_call(call)} for call in turn.calls]
    if calls or turn.texts_and_media:
        yield {"role": turn.speaker.value} | _content(turn.parts) | without_empty(tool_calls=calls)


def _content(parts: Sequence[Part]) -> dict[str, Json]:
    images = [m.source for m in of_kind(Media, parts) if m.is_an_image and not m.is_reference]
    return {"content": joined_text(parts), **without_empty(images=images)}


def _call(call: ToolCall) -> dict[str, Json]:
    return {"function": {"name": call.name.text, "arguments": call.arguments.value}}


def _with_settings(
    body: dict[str, Json], model: str, sampling: Mapping[str, Json], stream: bool
) -> dict[str, Json]:
    beside = {key: value for key, value in sampling.items() if key in _BESIDE_THE_OPTIONS}
    named = {OPTION_NAMES.get(key, key): sampling[key] for key in sampling if key not in beside}
    # A setting may also be given as the request has it, in a table of options.
    options = as_object(body.get("options")) | as_object(named.pop("options", None)) | named
    return body | beside | without_empty(options=options) | {"model": model, "stream": stream}


def _line(reply: ReplyScript, text: str, has_calls: bool = False) -> dict[str, Json]:
    calls = list(map(_call, reply.calls("")))
    message = {"role": "assistant", "content": text} | without_empty(tool_calls=has_calls and calls)
    return {"model": reply.model, "created_at": _CREATED_AT, "message": message, "done": False}


def _ending(reply: ReplyScript) -> dict[str, Json]:
    counts = {"prompt_eval_count": reply.input_tokens, "eval_count": 5}
    return {"done": True, "done_reason": reply.ending("stop", "stop", "length"), **counts}


def _reply(reply: ReplyScript) -> Json:
    return _line(reply, reply.text, has_calls=True) | _ending(reply)


def _events(reply: ReplyScript) -> Iterator[ScriptedEvent]:
    yield from ((None, _line(reply, piece)) for piece in reply.deltas(reply.text))
    if reply.tool_calls:
        yield None, _line(reply, "", has_calls=True)
    yield None, _line(reply, "") | _ending(reply)


def _as_generated(line: dict[str, Json]) -> Json:
    rest = {key: value for key, value in line.items() if key != "message"}
    return rest | {"response": line["message"]["content"]}


WRITER = ApiWriter(
    path=lambda model, stream: "/api/chat",
    request=_request,
    with_settings=_with_settings,
    reply=_reply,
    events=_events,
    error=lambda status, code, message: {"error": message},
    efforts=[lambda level: {"think": level}],
)
GENERATE_WRITER = WRITER._replace(
    reply=lambda reply: _as_generated(_reply(reply)),
    events=lambda reply: ((name, _as_generated(line)) for name, line in _events(reply)),
)
