"""Write Converse requests and replies."""

from collections.abc import Iterator, Mapping
from itertools import count, groupby
from typing import Any
from urllib.parse import quote

from ...jsontext.values import Json, as_object, spell
from ..anthropic_messages.writing import without_bounds
from ..dialect import ApiWriter
from ..transcript import Setting
from ..writing import (
    Attachment,
    Message,
    OfferedTool,
    Prompt,
    ReplyScript,
    ScriptedEvent,
    as_text,
    without_empty,
)

SAMPLING_NAMES = {
    Setting.MAX_TOKENS: "maxTokens",
    Setting.TEMPERATURE: "temperature",
    Setting.TOP_P: "topP",
}
DOCUMENT_TYPES = {
    "pdf": "application/pdf",
    "txt": "text/plain",
    "md": "text/markdown",
    "csv": "text/csv",
    "html": "text/html",
}

_INFERENCE_NAMES: Mapping[Any, str] = SAMPLING_NAMES | {Setting.STOP: "stopSequences"}
_DOCUMENT_FORMATS = {media_type: name for name, media_type in DOCUMENT_TYPES.items()}
_MODELS_OWN = "additionalModelRequestFields"
_TOP_LEVEL = (_MODELS_OWN, "inferenceConfig", "guardrailConfig", "performanceConfig", "serviceTier")
_ERROR_TYPES = {
    500: "InternalServerException",
    502: "ServiceUnavailableException",
    503: "ServiceUnavailableException",
    504: "ModelTimeoutException",
}


def _path(model: str, stream: bool) -> str:
    return f"/model/{quote(model, safe='')}/converse{'-stream' if stream else ''}"


def _with_settings(
    body: dict[str, Json], model: str, sampling: Mapping[str, Json], stream: bool
) -> dict[str, Json]:
    """The model, and whether to stream, are in the path. An unknown setting is the model's own."""
    request = dict(body)
    for key, value in sampling.items():
        name = _INFERENCE_NAMES.get(key, key)
        group = "inferenceConfig" if name in _INFERENCE_NAMES.values() else _MODELS_OWN
        group, fields = (key, as_object(value)) if key in _TOP_LEVEL else (group, {name: value})
        request[group] = as_object(request.get(group)) | fields
    return request


def _request(prompt: Prompt) -> dict[str, Json]:
    system, messages = prompt.with_system_gathered()
    numbers = count(1)
    # The user and the assistant must take turns.
    turns = [
        {"role": speaker.value, "content": [b for one in run for b in _blocks(one, numbers)]}
        for speaker, run in groupby(messages, lambda message: message.speaker)
    ]
    tools = without_empty(tools=list(map(_tool, prompt.tools)), toolChoice=_tool_choice(prompt))
    return without_empty(
        system=system and [{"text": system}],
        messages=turns,
        toolConfig=tools,
        outputConfig=prompt.schema and {"textFormat": _text_format(prompt.schema)},
        inferenceConfig=prompt.named(_INFERENCE_NAMES),
        additionalModelRequestFields=prompt.named({Setting.TOP_K: "top_k"}),
    )


def _blocks(message: Message, numbers: Iterator[int]) -> Iterator[Json]:
    for result in message.results:
        content = [_block(part, numbers) for part in result.content]
        status = without_empty(status=result.is_error and "error")
        yield {"toolResult": {"toolUseId": result.call.id, "content": content, **status}}
    yield from (_block(part, numbers) for part in message.content)
    for call_id, name, arguments in message.calls:
        yield {"toolUse": {"toolUseId": call_id, "name": name, "input": arguments}}


def _block(part: str | Attachment, numbers: Iterator[int]) -> Json:
    if isinstance(part, str):
        return {"text": part}
    (kind, _, form), source = part.media_type.partition("/"), {"bytes": part.data}
    if kind in ("image", "audio", "video"):
        return {kind: {"format": form, "source": source}}
    form, name = _DOCUMENT_FORMATS.get(part.media_type, form), f"document {next(numbers)}"
    return {"document": {"format": form, "name": name, "source": source}}


def _tool(tool: OfferedTool) -> Json:
    described = without_empty(name=tool.name, description=tool.description)
    return {"toolSpec": described | {"inputSchema": {"json": tool.parameters}}}


def _tool_choice(prompt: Prompt) -> Json:
    mode, names = prompt.tool_choice or ("auto", [])
    if mode != "required":
        return None
    return {"tool": {"name": names[0]}} if len(names) == 1 else {"any": {}}


def _text_format(schema: Json) -> Json:
    described = {"name": "answer", "schema": spell(without_bounds(schema))}
    return {"type": "json_schema", "structure": {"jsonSchema": described}}


def _reply(reply: ReplyScript) -> Json:
    calls = [
        {"toolUse": {"toolUseId": f"tooluse_{n}", "name": name, "input": arguments}}
        for n, (name, arguments) in enumerate(reply.tool_calls)
    ]
    content = [{"text": reply.text}, *calls] if reply.text else calls
    tokens = reply.input_tokens
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": reply.ending("end_turn", "tool_use", "max_tokens"),
        "usage": {"inputTokens": tokens, "outputTokens": 5, "totalTokens": tokens + 5},
        "metrics": {"latencyMs": 1},
    }


def _events(reply: ReplyScript) -> Iterator[ScriptedEvent]:
    whole = _reply(reply)
    yield "messageStart", {"role": "assistant"}
    for index, block in enumerate(whole["output"]["message"]["content"]):
        place, deltas = {"contentBlockIndex": index}, list[Json]()
        if call := block.get("toolUse"):
            deltas = [{"toolUse": {"input": p}} for p in reply.deltas(as_text(call.pop("input")))]
            yield "contentBlockStart", place | {"start": {"toolUse": call}}
        else:
            deltas = [{"text": piece} for piece in reply.deltas(block["text"])]
        yield from (("contentBlockDelta", place | {"delta": delta}) for delta in deltas)
        yield "contentBlockStop", place
    yield "messageStop", {"stopReason": whole["stopReason"]}
    yield "metadata", {"usage": whole["usage"], "metrics": whole["metrics"]}


def error_body(status: int, code: str, message: str) -> Json:
    return {"message": message}


def error_headers(status: int) -> Mapping[str, str]:
    """botocore goes by this for the class of its exception."""
    return {"x-amzn-ErrorType": _ERROR_TYPES.get(status, "ValidationException")}


WRITER = ApiWriter(_path, _request, _with_settings, _reply, _events, error_body, error_headers)
