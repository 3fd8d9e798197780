"""What hopdiff itself says, in no API's form. Each API's writer gives it one.

It asks with a prompt, which may be retold from another API's request, and it plays a model from a
script.
"""

import base64
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle, groupby
from typing import NamedTuple

from ..jsontext.values import Json, as_object, parse_if_json, spell
from .transcript import (
    Document,
    Media,
    Part,
    Setting,
    Speaker,
    Structured,
    Text,
    Tool,
    ToolCall,
    ToolKind,
    ToolResult,
    Transcript,
)


class Attachment(NamedTuple):
    media_type: str

    data: str = ""
    """These are its bytes in base64, unless only its `link` is known."""

    link: str = ""

    @property
    def url(self) -> str:
        return self.link or f"data:{self.media_type};base64,{self.data}"

    @property
    def is_an_image(self) -> bool:
        return self.media_type.startswith("image/")


class Call(NamedTuple):
    id: str
    name: str
    arguments: Json


class Result(NamedTuple):
    call: Call
    text: str
    attachments: Sequence[Attachment] = ()
    is_error: bool = False

    @property
    def content(self) -> list[str | Attachment]:
        return [self.text, *self.attachments] if self.text else list(self.attachments)


class Message(NamedTuple):
    """Its results come first, then its content, and then its calls."""

    speaker: Speaker
    content: Sequence[str | Attachment] = ()
    calls: Sequence[Call] = ()
    results: Sequence[Result] = ()

    @property
    def only_text(self) -> str | None:
        """Every server takes a bare string, so content with no attachment is sent as one."""
        texts = [part for part in self.content if isinstance(part, str)]
        return "\n\n".join(texts) if len(texts) == len(self.content) else None


class ToolUse(NamedTuple):
    """A tool use is a call that the assistant made, and its result."""

    name: str
    arguments: Mapping[str, Json]
    result: str


class OfferedTool(NamedTuple):
    name: str
    description: str
    parameters: Json


@dataclass(frozen=True)
class Prompt:
    turns: Sequence[str | ToolUse | Message]
    """Texts alternate between user and assistant. Tool uses may follow a user's text."""

    system: str = ""
    tools: Sequence[OfferedTool] = ()

    schema: Json = None
    """The answer must fit this JSON schema."""

    settings: Mapping[Setting, Json] = field(default_factory=dict)
    """A writer leaves out those that its API has no place for."""

    def messages(self) -> Iterator[Message]:
        if self.system:
            yield Message(Speaker.SYSTEM, [self.system])
        speakers = cycle([Speaker.USER, Speaker.ASSISTANT])
        for index, turn in enumerate(self.turns):
            if isinstance(turn, ToolUse):
                call = Call(call_id(index), turn.name, dict(turn.arguments))
                yield Message(Speaker.ASSISTANT, calls=[call])
                yield Message(Speaker.USER, results=[Result(call, turn.result)])
            else:
                yield Message(next(speakers), [turn]) if isinstance(turn, str) else turn

    def with_system_gathered(self) -> tuple[str, list[Message]]:
        """This serves an API that has one place for system text."""
        system = (m.only_text or "" for m in self.messages() if m.speaker is Speaker.SYSTEM)
        return "\n\n".join(system), [m for m in self.messages() if m.speaker is not Speaker.SYSTEM]

    def named(self, names: Mapping[Setting, str]) -> dict[str, Json]:
        return {names[key]: value for key, value in self.settings.items() if key in names}

    @property
    def tool_choice(self) -> tuple[str, list[str]] | None:
        """Return the mode, and the tools that it is limited to."""
        choice = self.settings.get(Setting.TOOL_CHOICE) if self.tools else None
        return next(iter(as_object(choice).items()), (choice, [])) if choice else None

    @property
    def asks_for_json(self) -> bool:
        return bool(self.schema) or self.settings.get(Setting.OUTPUT_FORMAT) == "json"


def call_id(number: int) -> str:
    """Mistral takes only nine letters or digits, and every other API takes those too."""
    return f"call{number:05}"


ScriptedEvent = tuple[str | None, Json]
"""An event is a name, if the API gives it one, and its data."""


class ScriptedCall(NamedTuple):
    name: str
    arguments: dict[str, Json]


@dataclass(frozen=True)
class ReplyScript:
    text: str = ""
    tool_calls: tuple[ScriptedCall, ...] = ()
    model: str = "scripted"
    hit_token_cap: bool = False
    input_tokens: int = 12
    chars_per_delta: int = 8
    id: str = "1"

    def deltas(self, text: str) -> list[str]:
        size = self.chars_per_delta
        return [text[start : start + size] for start in range(0, len(text), size)]

    def ending(self, plain: str, with_tools: str, capped: str) -> str:
        return capped if self.hit_token_cap else with_tools if self.tool_calls else plain


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def without_empty(**fields: Json) -> dict[str, Json]:
    return {key: value for key, value in fields.items() if value}


def with_top_level_settings(
    body: dict[str, Json], model: str, sampling: Mapping[str, Json], stream: bool
) -> dict[str, Json]:
    """This serves an API that takes the model, the sampling and `stream` as top-level fields."""
    kept = {key: value for key, value in body.items() if stream or not key.startswith("stream")}
    return kept | {"model": model} | dict(sampling) | ({"stream": True} if stream else {})


_IMAGE_TYPES = {
    b"\x89PNG": "image/png",
    b"\xff\xd8": "image/jpeg",
    b"GIF8": "image/gif",
    b"RIFF": "image/webp",
}
_NO_ARGUMENTS = {"type": "object", "properties": {}}
_ONE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


def prompt_of(request: Transcript) -> Prompt:
    """What no writer takes is left out without a word, such as thinking and built-in tools.

    The caller must compare the result with the original, which says whether that matters.
    """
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
