"""Write Gemini requests, replies and errors."""

from collections.abc import Iterator, Mapping
from urllib.parse import quote

from ...jsontext.values import Json, as_object
from ..dialect import ApiWriter
from ..scripts import Prompt, ReplyScript, ScriptedEvent, without_empty

_SETTING_NAMES = {"max_tokens": "maxOutputTokens", "top_p": "topP", "top_k": "topK"}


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
    contents: list[Json] = []
    for who, turn in prompt.spoken("model"):
        if isinstance(turn, str):
            contents.append({"role": who, "parts": [{"text": turn}]})
        else:
            call = {"name": turn.name, "args": turn.arguments}
            result = {"name": turn.name, "response": {"output": turn.result}}
            contents.append({"role": "model", "parts": [{"functionCall": call}]})
            contents.append({"role": "user", "parts": [{"functionResponse": result}]})
    declared = [
        {"name": n, "description": d, "parametersJsonSchema": p} for n, d, p in prompt.tools
    ]
    as_json = {"responseMimeType": "application/json", "responseJsonSchema": prompt.schema}
    return without_empty(
        systemInstruction=prompt.system and {"parts": [{"text": prompt.system}]},
        contents=contents,
        tools=declared and [{"functionDeclarations": declared}],
        generationConfig=prompt.schema and as_json,
    )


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


WRITER = ApiWriter(_path, _request, _with_settings, _reply, _events, _error_body)
