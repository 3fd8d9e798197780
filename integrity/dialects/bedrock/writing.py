"""Write Converse requests and replies."""

from collections.abc import Iterator, Mapping
from itertools import count, groupby
from typing import Any
from urllib.parse import quote

from ...jsontext.values import Json, as_object, as_text, spell, without_empty
from ..anthropic_messages.writing import WRITER as MESSAGES_WRITER
from ..anthropic_messages.writing import without_bounds
from ..transcript import Media, Part, Setting, ToolCall, ToolResult
from ..writing import ApiWriter, Prompt, ReplyScript, ScriptedEvent

SETTING_NAMES: dict[Any, str] = {
    Setting.MAX_TOKENS: "maxTokens",
    Setting.TEMPERATURE: "temperature",
    Setting.TOP_P: "topP",
    Setting.STOP: "stopSequences",
}
DOCUMENT_TYPES = {
    "pdf": "application/pdf",
    "txt": "text/plain",
    "md": "text/markdown",
    "csv": "text/csv",
    "html": "text/html",
}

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
        name = SETTING_NAMES.get(key, key)
        group = "inferenceConfig" if name in SETTING_NAMES.values() else _MODELS_OWN
        group, fields = (key, as_object(value)) if key in _TOP_LEVEL else (group, {name: value})
        request[group] = as_object(request.get(group)) | fields
    return request


def _request(prompt: Prompt) -> dict[str, Json]:
    system, messages = prompt.with_system_gathered()
    numbers = count(1)
    # The user and the assistant must take turns.
    turns = [
        {"role": speaker.value, "content": [_block(p, numbers) for t in run for p in t.parts]}
        for speaker, run in groupby(messages, lambda turn: turn.speaker)
    ]
    tools = [
        {"toolSpec": without_empty(name=name, description=about, inputSchema={"json": schema})}
        for name, about, schema in prompt.tools
    ]
    return without_empty(
        system=system and [{"text": system}],
        messages=turns,
        toolConfig=without_empty(tools=tools, toolChoice=_tool_choice(prompt)),
        outputConfig=prompt.schema and {"textFormat": _text_format(prompt.schema)},
        inferenceConfig=prompt.named(SETTING_NAMES),
        additionalModelRequestFields=prompt.named({Setting.TOP_K: "top_k"}),
    )


def _block(part: Part, numbers: Iterator[int]) -> Json:
    match part:
        case ToolCall(id=call_id, name=name, arguments=given):
            return {"toolUse": {"toolUseId": call_id, "name": name.text, "input": given.value}}
        case ToolResult():
            content = [_block(inner, numbers) for inner in part.content]
            status = without_empty(status=part.is_error and "error")
            return {"toolResult": {"toolUseId": part.call_id, "content": content, **status}}
        case Media():
            kind, _, form = part.media_type.partition("/")
            source = {"bytes": "" if part.is_reference else part.source}
            if kind in ("image", "audio", "video"):
                return {kind: {"format": form, "source": source}}
            form, title = _DOCUMENT_FORMATS.get(part.media_type, form), f"document {next(numbers)}"
            return {"document": {"format": form, "name": title, "source": source}}
    return {"text": part.node.text}


def _tool_choice(prompt: Prompt) -> Json:
    mode, names = prompt.tool_choice or ("auto", [])
    if mode != "required":
        return None
    return {"tool": {"name": names[0]}} if len(names) == 1 else {"any": {}}


def _text_format(schema: Json) -> Json:
    described = {"name": "answer", "schema": spell(without_bounds(schema))}
    return {"type": "json_schema", "structure": {"jsonSchema": described}}


def _reply(reply: ReplyScript) -> Json:
    content = [_block(part, count(1)) for part in reply.parts("tooluse_")]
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


def _error_body(status: int, code: str, message: str) -> Json:
    return {"message": message}


def _error_headers(status: int) -> Mapping[str, str]:
    """botocore goes by this for the class of its exception."""
    return {"x-amzn-ErrorType": _ERROR_TYPES.get(status, "ValidationException")}


WRITER = ApiWriter(
    _path,
    _request,
    _with_settings,
    _reply,
    _events,
    _error_body,
    _error_headers,
    efforts=MESSAGES_WRITER.efforts,
    cached_system=lambda text: [{"text": text}, {"cachePoint": {"type": "default"}}],
)
