"""Write Gemini requests, replies and errors."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote

from ...jsontext.node import Node
from ...jsontext.values import Json, as_object
from ..dialect import ApiWriter
from ..transcript import FOREIGN_CALL, Setting, Speaker
from ..writing import Attachment, Message, Prompt, ReplyScript, Result, ScriptedEvent, without_empty

SAMPLING_NAMES = {
    Setting.MAX_TOKENS: "maxOutputTokens",
    Setting.TEMPERATURE: "temperature",
    Setting.TOP_P: "topP",
    Setting.TOP_K: "topK",
    Setting.SEED: "seed",
    Setting.FREQUENCY_PENALTY: "frequencyPenalty",
    Setting.PRESENCE_PENALTY: "presencePenalty",
}

_SETTING_NAMES: Mapping[Any, str] = SAMPLING_NAMES | {Setting.STOP: "stopSequences"}
_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}


def _path(model: str, stream: bool) -> str:
    method = "streamGenerateContent?alt=sse" if stream else "generateContent"
    return f"/v1beta/models/{quote(model.removeprefix('models/'))}:{method}"


def _with_settings(
    body: dict[str, Json], model: str, sampling: Mapping[str, Json], stream: bool
) -> dict[str, Json]:
    """The model, and whether to stream, are in the path."""
    named = {_SETTING_NAMES.get(key, key): value for key, value in sampling.items()}
    settings = as_object(body.get("generationConfig")) | named
    return body | ({"generationConfig": settings} if settings else {})


def _request(prompt: Prompt) -> dict[str, Json]:
    system, messages = prompt.with_system_gathered()
    declared = [
        without_empty(name=n, description=d, parametersJsonSchema=p) for n, d, p in prompt.tools
    ]
    mode, names = prompt.tool_choice or ("", [])
    calling = without_empty(mode=_MODES.get(mode), allowedFunctionNames=names)
    as_json = without_empty(
        responseMimeType=prompt.asks_for_json and "application/json",
        responseJsonSchema=prompt.schema,
    )
    return without_empty(
        systemInstruction=system and {"parts": [{"text": system}]},
        contents=list(map(_content, messages)),
        tools=declared and [{"functionDeclarations": declared}],
        toolConfig=calling and {"functionCallingConfig": calling},
        generationConfig=as_json | prompt.named(_SETTING_NAMES),
    )


def _content(message: Message) -> Json:
    in_order = _in_order_of_calls(message.results)
    results = [
        {"name": call.name, "response": {"error" if is_error else "output": text}}
        for call, text, _, is_error in in_order
    ]
    shown = [part for result in in_order for part in result.attachments]
    calls: list[Json] = [
        {"functionCall": {"name": name, "args": given}} for _, name, given in message.calls
    ]
    if calls:
        calls[0] |= {"thoughtSignature": FOREIGN_CALL}
    parts = [*({"functionResponse": result} for result in results), *map(_part, shown)]
    role = "model" if message.speaker is Speaker.ASSISTANT else "user"
    return {"role": role, "parts": [*parts, *map(_part, message.content), *calls]}


def _in_order_of_calls(results: Sequence[Result]) -> list[Result]:
    """With no ids, only its place says which call a result answers."""
    return sorted(results, key=lambda result: result.call.id)


def _part(part: str | Attachment) -> Json:
    if isinstance(part, str):
        return {"text": part}
    if part.link:
        return {"fileData": {"fileUri": part.link}}
    return {"inlineData": {"mimeType": part.media_type, "data": part.data}}


def _retry_delay(error: Node) -> float:
    delays = (detail.field("retryDelay").text for detail in error.field("details").items())
    seconds = (re.fullmatch(r"(\d+(?:\.\d+)?)s", delay) for delay in delays)
    return max((float(found[1]) for found in seconds if found), default=0)


def _parts(reply: ReplyScript, texts: list[str]) -> list[Json]:
    calls = ({"functionCall": {"name": name, "args": args}} for name, args in reply.tool_calls)
    return [*({"text": text} for text in texts), *calls]


def _reply(reply: ReplyScript) -> Json:
    content = {"role": "model", "parts": _parts(reply, [reply.text] if reply.text else [])}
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


def _events(reply: ReplyScript) -> Iterator[ScriptedEvent]:
    whole = _reply(reply)
    content = whole["candidates"][0]["content"]
    parts = _parts(reply, reply.deltas(reply.text))
    for part in parts[:-1]:
        candidate = {"index": 0, "content": {"role": "model", "parts": [part]}}
        yield None, {"candidates": [candidate], "modelVersion": reply.model}
    content["parts"] = parts[-1:]
    yield None, whole


def _error_body(status: int, code: str, message: str) -> Json:
    names = {404: "NOT_FOUND", 502: "UNAVAILABLE", 504: "DEADLINE_EXCEEDED"}
    name = names.get(status, "FAILED_PRECONDITION")
    return {"error": {"code": status, "message": message, "status": name}}


def _error_event(body: Json) -> ScriptedEvent:
    """The SDKs raise at the error. Gemini CLI passes over it, and retries a turn with no ending."""
    said = {"role": "model", "parts": [{"text": body["error"]["message"]}]}
    ending = {"candidates": [{"content": said, "finishReason": "OTHER"}]}
    return None, body | ending | {"response": ending}


WRITER = ApiWriter(
    _path,
    _request,
    _with_settings,
    _reply,
    _events,
    _error_body,
    error_event=_error_event,
    retry_delay=_retry_delay,
)
