"""Write Gemini requests, replies and errors."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote

from ...jsontext.node import Node
from ...jsontext.values import Json, as_object, without_empty
from .. import transcript as tr
from ..transcript import Setting, Speaker, Turn
from ..writing import THINKING_BUDGETS, ApiWriter, Prompt, ReplyScript, ScriptedEvent

SETTING_NAMES: dict[Any, str] = {
    Setting.MAX_TOKENS: "maxOutputTokens",
    Setting.TEMPERATURE: "temperature",
    Setting.TOP_P: "topP",
    Setting.TOP_K: "topK",
    Setting.SEED: "seed",
    Setting.FREQUENCY_PENALTY: "frequencyPenalty",
    Setting.PRESENCE_PENALTY: "presencePenalty",
    Setting.STOP: "stopSequences",
}

_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}


def _path(model: str, stream: bool) -> str:
    method = "streamGenerateContent?alt=sse" if stream else "generateContent"
    return f"/v1beta/models/{quote(model.removeprefix('models/'))}:{method}"


def _with_settings(
    body: dict[str, Json], model: str, sampling: Mapping[str, Json], stream: bool
) -> dict[str, Json]:
    """The model, and whether to stream, are in the path."""
    named = {SETTING_NAMES.get(key, key): value for key, value in sampling.items()}
    settings = as_object(body.get("generationConfig")) | named
    return body | ({"generationConfig": settings} if settings else {})


def _request(prompt: Prompt) -> dict[str, Json]:
    system, messages = prompt.with_system_gathered()
    declared = prompt.declared_tools("parametersJsonSchema")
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
        generationConfig=as_json | prompt.named(SETTING_NAMES),
    )


def _content(turn: Turn) -> Json:
    # With no ids, only its place says which call a result answers.
    results = sorted(turn.results, key=lambda result: result.call_id)
    shown = [media for result in results for media in tr.of_kind(tr.Media, result.content)]
    if calls := list(map(_part, turn.calls)):
        calls[0] |= {"thoughtSignature": tr.FOREIGN_CALL}
    role = "model" if turn.speaker is Speaker.ASSISTANT else "user"
    return {"role": role, "parts": [*map(_part, [*results, *shown, *turn.texts_and_media]), *calls]}


def _part(part: tr.Part) -> Json:
    match part:
        case tr.ToolCall():
            return {"functionCall": {"name": part.name.text, "args": part.arguments.value}}
        case tr.ToolResult():
            response = {"error" if part.is_error else "output": tr.joined_text(part.content)}
            return {"functionResponse": {"name": part.name.text, "response": response}}
        case tr.Media(is_reference=True):
            return {"fileData": {"fileUri": part.source}}
        case tr.Media():
            return {"inlineData": {"mimeType": part.media_type, "data": part.source}}
    return {"text": part.node.text}


def _retry_delay(error: Node) -> float:
    delays = (detail.field("retryDelay").text for detail in error.field("details").items())
    seconds = (re.fullmatch(r"(\d+(?:\.\d+)?)s", delay) for delay in delays)
    return max((float(found[1]) for found in seconds if found), default=0)


def _reply(reply: ReplyScript) -> Json:
    content = {"role": "model", "parts": list(map(_part, reply.parts("")))}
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
    parts = [*({"text": text} for text in reply.deltas(reply.text)), *map(_part, reply.calls(""))]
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
    efforts=[
        lambda level: {"thinkingConfig": {"thinkingLevel": level}},
        lambda level: {"thinkingConfig": {"thinkingBudget": THINKING_BUDGETS[level]}},
    ],
)
