"""Write Ollama requests, replies and errors."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...jsontext.values import Json, as_object
from ..dialect import ApiWriter
from ..openai_chat.writing import function
from ..transcript import Setting
from ..writing import Attachment, Message, Prompt, ReplyScript, ScriptedEvent, without_empty

OPTION_NAMES = {
    Setting.MAX_TOKENS: "num_predict",
    Setting.TEMPERATURE: "temperature",
    Setting.TOP_P: "top_p",
    Setting.TOP_K: "top_k",
    Setting.SEED: "seed",
    Setting.FREQUENCY_PENALTY: "frequency_penalty",
    Setting.PRESENCE_PENALTY: "presence_penalty",
}

_OPTION_NAMES: Mapping[Any, str] = OPTION_NAMES | {Setting.STOP: "stop"}
_BESIDE_THE_OPTIONS = ("think", "format", "keep_alive", "logprobs", "top_logprobs")
_CREATED_AT = "2026-01-01T00:00:00Z"


def _request(prompt: Prompt) -> dict[str, Json]:
    return without_empty(
        messages=[item for message in prompt.messages() for item in _messages(message)],
        tools=[{"type": "function", "function": function(tool)} for tool in prompt.tools],
        format=prompt.schema or (prompt.asks_for_json and "json"),
        options=prompt.named(_OPTION_NAMES),
    )


def _messages(message: Message) -> Iterator[Json]:
    for result in message.results:
        call = {"tool_name": result.call.name, "tool_call_id": result.call.id}
        yield {"role": "tool", **_content(result.content), **call}
    calls = [{"id": i, "function": {"name": n, "arguments": a}} for i, n, a in message.calls]
    if message.content or calls:
        own = _content(message.content) | without_empty(tool_calls=calls)
        yield {"role": message.speaker.value, **own}


def _content(parts: Sequence[str | Attachment]) -> dict[str, Json]:
    images = [p.data for p in parts if isinstance(p, Attachment) and p.is_an_image and p.data]
    text = "\n\n".join(part for part in parts if isinstance(part, str))
    return {"content": text, **without_empty(images=images)}


def _with_settings(
    body: dict[str, Json], model: str, sampling: Mapping[str, Json], stream: bool
) -> dict[str, Json]:
    beside = {key: value for key, value in sampling.items() if key in _BESIDE_THE_OPTIONS}
    named = {_OPTION_NAMES.get(key, key): sampling[key] for key in sampling if key not in beside}
    # A setting may also be given as the request has it, in a table of options.
    options = as_object(body.get("options")) | as_object(named.pop("options", None)) | named
    return body | beside | without_empty(options=options) | {"model": model, "stream": stream}


def _line(reply: ReplyScript, text: str, has_calls: bool = False) -> dict[str, Json]:
    calls = [{"function": {"name": name, "arguments": given}} for name, given in reply.tool_calls]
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
)
GENERATE_WRITER = WRITER._replace(
    reply=lambda reply: _as_generated(_reply(reply)),
    events=lambda reply: ((name, _as_generated(line)) for name, line in _events(reply)),
)
