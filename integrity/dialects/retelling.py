"""Turn a request's transcript into a prompt, so that it can be sent to another API.

What has no form in a prompt is left out without a word, such as thinking and built-in tools. The
caller must compare the result with the original, which says whether that matters.
"""

import base64
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from ..jsontext.values import Json, as_object, parse_if_json, spell
from .prompts import Attachment, Call, Message, OfferedTool, Prompt, Result, call_id
from .transcript import (
    Document,
    Media,
    Part,
    Speaker,
    Structured,
    Text,
    Tool,
    ToolCall,
    ToolKind,
    ToolResult,
    Transcript,
)

_IMAGE_TYPES = {
    b"\x89PNG": "image/png",
    b"\xff\xd8": "image/jpeg",
    b"GIF8": "image/gif",
    b"RIFF": "image/webp",
}
_NO_ARGUMENTS = {"type": "object", "properties": {}}
_ONE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


def prompt_of(request: Transcript) -> Prompt:
    calls = _Calls()
    runs = groupby(request.parts(), key=lambda pair: pair[0])
    messages = [_message(speaker, [part for _, part in run], calls) for speaker, run in runs]
    return Prompt(
        [message for message in messages if any(message[1:])],
        tools=[_offered(tool) for tool in request.tools if tool.kind is not ToolKind.BUILT_IN],
        schema=request.answer_format and _json_schema(request.answer_format),
        settings={setting: node.value for setting, node in request.settings.items()},
    )


class _Calls:
    """Each call gets a new id, because some APIs have none and others refuse a foreign one."""

    def __init__(self) -> None:
        self._waiting: list[tuple[ToolCall, Call]] = []
        self._count = 0

    def made(self, call: ToolCall) -> Call:
        is_free = call.kind is ToolKind.FREE_FORM
        given = {"input": call.arguments.text} if is_free else parse_if_json(call.arguments.value)
        self._count += 1
        retold = Call(call_id(self._count), _flat(call.namespace, call.name.text), given or {})
        self._waiting.append((call, retold))
        return retold

    def answered_by(self, result: ToolResult) -> Call | None:
        for at, (call, retold) in enumerate(self._waiting):
            has_ids = call.id and result.call_id
            if call.id == result.call_id if has_ids else call.name.text == result.name.text:
                del self._waiting[at]
                return retold
        return None


def _message(speaker: Speaker, parts: Sequence[Part], calls: _Calls) -> Message:
    own = (p for p in parts if isinstance(p, ToolCall) and p.kind is not ToolKind.BUILT_IN)
    made = [calls.made(part) for part in own]
    answers = ((calls.answered_by(p), p) for p in parts if isinstance(p, ToolResult))
    results = [_result(call, result) for call, result in answers if call]
    return Message(speaker, list(_content(parts)), made, results)


def _result(call: Call, result: ToolResult) -> Result:
    content = list(_content(result.content))
    text = "\n".join(part for part in content if isinstance(part, str))
    attachments = [part for part in content if isinstance(part, Attachment)]
    return Result(call, text, attachments, result.is_error)


def _content(parts: Iterable[Part]) -> Iterator[str | Attachment]:
    for part in parts:
        if isinstance(part, Text | Document | Structured) and part.node.value:
            yield _as_text(part.node.value)
        elif isinstance(part, Media) and (content := part.content):
            yield Attachment(_type_of(part, content), base64.b64encode(content).decode())
        elif isinstance(part, Media) and part.source.startswith("http"):
            yield Attachment(part.media_type or "image/*", link=part.source)


def _type_of(media: Media, content: bytes) -> str:
    """One API takes an image without its type, and the others demand it."""
    known = (name for opening, name in _IMAGE_TYPES.items() if content.startswith(opening))
    return next(known, media.media_type) if "*" in media.media_type else media.media_type


def _as_text(value: Json) -> str:
    """An API that takes only an object as a result has a text under one of these keys."""
    only = as_object(value) if len(as_object(value)) == 1 else {}
    inner = only.get("output", only.get("error", value))
    return inner if isinstance(inner, str) else spell(value)


def _offered(tool: Tool) -> OfferedTool:
    name = _flat(tool.namespace.name if tool.namespace else "", tool.name)
    schema = _ONE_TEXT if tool.kind is ToolKind.FREE_FORM else _json_schema(tool)
    return OfferedTool(name, tool.description.text, schema or _NO_ARGUMENTS)


def _flat(namespace: str, name: str) -> str:
    return f"{namespace}__{name}" if namespace else name


def _json_schema(tool: Tool) -> Json:
    return _with_lower_types(tool.schema.value) if tool.keywords else tool.schema.value


def _with_lower_types(schema: Json) -> Json:
    """A schema in OpenAPI's form may spell its types in capitals."""
    if isinstance(schema, list):
        return list(map(_with_lower_types, schema))
    if not isinstance(schema, dict):
        return schema
    return {
        key: value.lower() if key == "type" and isinstance(value, str) else _with_lower_types(value)
        for key, value in schema.items()
    }
