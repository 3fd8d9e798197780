"""What hopdiff itself says, in no API's form. Each API's writer gives it one.

It asks with a prompt, which may be retold from another API's request, and it plays a model from a
script. Both give a writer the parts of a transcript, in a plain form: a turn has its results, then
its texts and media, and then its calls. Media are bare base64, or a reference that is a URL.
"""

import base64
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle, groupby
from typing import NamedTuple

from ..jsontext.node import ABSENT, Node
from ..jsontext.values import Json, as_object, parse_if_json, spell, without_empty
from . import transcript as tr
from .transcript import Setting, Speaker, Transcript, Turn

ScriptedEvent = tuple[str | None, Json]
"""A name, if the API gives its events one, and the data."""

_IMAGE_TYPES = {
    b"\x89PNG": "image/png",
    b"\xff\xd8": "image/jpeg",
    b"GIF8": "image/gif",
    b"RIFF": "image/webp",
}
_NO_ARGUMENTS = {"type": "object", "properties": {}}
_ONE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


class ToolUse(NamedTuple):
    """A call that the assistant made, with its result."""

    name: str
    arguments: Mapping[str, Json]
    result: str


class OfferedTool(NamedTuple):
    name: str
    description: str
    parameters: Json


@dataclass(frozen=True)
class Prompt:
    turns: Sequence[str | ToolUse | Turn]
    """Texts alternate between user and assistant. Tool uses may follow a user's text."""

    system: str = ""
    tools: Sequence[OfferedTool] = ()

    schema: Json = None

    settings: Mapping[Setting, Json] = field(default_factory=dict)
    """A writer leaves out those that its API has no place for."""

    def messages(self) -> Iterator[Turn]:
        if self.system:
            yield Turn((), Speaker.SYSTEM, _texts(self.system))
        speakers = cycle([Speaker.USER, Speaker.ASSISTANT])
        for index, turn in enumerate(self.turns):
            if isinstance(turn, ToolUse):
                call = _call(_call_id(index), turn.name, dict(turn.arguments))
                result = tr.ToolResult(ABSENT, call.id, _texts(turn.result), name=call.name)
                yield Turn((), Speaker.ASSISTANT, [call])
                yield Turn((), Speaker.USER, [result])
            elif isinstance(turn, str):
                yield Turn((), next(speakers), [tr.Text(Node(turn))])
            else:
                yield turn

    def with_system_gathered(self) -> tuple[str, list[Turn]]:
        """Serve an API that has one place for system text."""
        turns = list(self.messages())
        system = [part for turn in turns if turn.speaker is Speaker.SYSTEM for part in turn.parts]
        return tr.joined_text(system), [t for t in turns if t.speaker is not Speaker.SYSTEM]

    def declared_tools(self, schema_key: str = "parameters") -> list[dict[str, Json]]:
        return [without_empty(name=n, description=d, **{schema_key: s}) for n, d, s in self.tools]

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

    def calls(self, id_prefix: str) -> list[tr.ToolCall]:
        return [_call(f"{id_prefix}{n}", *call) for n, call in enumerate(self.tool_calls)]

    def parts(self, id_prefix: str) -> list[tr.Part]:
        return [*_texts(self.text), *self.calls(id_prefix)]


EffortForm = Callable[[str], Mapping[str, Json]]

THINKING_BUDGETS = {"low": 1_024, "high": 3_584}


class ApiWriter(NamedTuple):
    """What hopdiff needs to call a model, to play a model in `probe`, and to refuse a request."""

    path: Callable[[str, bool], str]
    """Takes the model and whether to stream, and gives the path below the SDK's base URL."""

    request: Callable[[Prompt], dict[str, Json]]

    with_settings: Callable[[dict[str, Json], str, Mapping[str, Json], bool], dict[str, Json]]
    """Gives a request its model, its sampling settings and whether to stream.

    `max_tokens`, `top_p` and `top_k` get the API's own names. Other keys go as they are.
    """

    reply: Callable[[ReplyScript], Json]
    events: Callable[[ReplyScript], Iterable[ScriptedEvent]]

    error: Callable[[int, str, str], Json]
    """Takes a status, a short code and a message, and gives the body of an error."""

    error_headers: Callable[[int], Mapping[str, str]] = lambda status: {}

    error_event: Callable[[Json], ScriptedEvent] = lambda body: (body.get("type"), body)
    """Makes, of an error's body, the event that ends a stream and that no client retries."""

    sdk_raises_at_error_event: bool = True

    needs_token_cap: bool = False
    least_token_cap: int = 1
    stores_by_default: bool = False

    efforts: Sequence[EffortForm] = ()
    """Each way to ask for "low" or "high" effort, as sampling settings. The newest comes first."""

    cached_system: Callable[[str], Json] | None = None
    """Writes a system text that is marked for caching, where nothing is cached unasked."""

    standing_alone: Callable[[dict[str, Json], Sequence[tuple[Json, Json]]], dict[str, Json]] = (
        lambda request, earlier: request
    )
    """Makes a recorded request safe to replay, so that it adds to no stored conversation.

    The earlier requests and replies, which the server had kept, are written into it.
    """

    mended: Callable[[dict[str, Json], str], dict[str, Json] | None] = lambda request, error: None
    """Given a refused request and its error, returns a corrected one to retry, or None."""

    retry_delay: Callable[[Node], float] = lambda error: 0
    """Finds the seconds to wait, where an API gives them in its error and not in a header."""


def as_content(parts: Sequence[tr.Part], write_block: Callable[[tr.Part], Json]) -> Json:
    """Every server takes a bare string, so content that is all text is sent as one."""
    is_all_text = all(isinstance(part, tr.Text) for part in parts)
    return tr.joined_text(parts) if is_all_text else list(map(write_block, parts))


def with_flat_settings(
    body: dict[str, Json], model: str, sampling: Mapping[str, Json], stream: bool
) -> dict[str, Json]:
    """Serve an API that takes the model, the sampling and `stream` as top-level fields."""
    kept = {key: value for key, value in body.items() if stream or not key.startswith("stream")}
    return kept | {"model": model} | dict(sampling) | ({"stream": True} if stream else {})


def prompt_of(request: Transcript) -> Prompt:
    """What no writer takes is left out without a word, such as thinking and built-in tools.

    The caller must compare the result with the original, which says whether that matters.
    """
    return Prompt(
        [turn for turn in _retold_turns(request) if turn.parts],
        tools=[_offered(tool) for tool in request.tools if tool.kind is not tr.ToolKind.BUILT_IN],
        schema=request.answer_format and _json_schema(request.answer_format),
        settings={setting: node.value for setting, node in request.settings.items()},
    )


def _retold_turns(request: Transcript) -> Iterator[Turn]:
    """Each call gets a new id, because some APIs have none and others refuse a foreign one."""
    retold: dict[int, tr.ToolCall] = {}
    for speaker, items in groupby(request.items(), lambda item: item.speaker):
        results, said, calls = list[tr.Part](), list[tr.Part](), list[tr.Part]()
        for _, part, answered in items:
            if isinstance(part, tr.ToolCall) and part.kind is not tr.ToolKind.BUILT_IN:
                calls.append(retold.setdefault(id(part), _retold_call(part, len(retold) + 1)))
            elif isinstance(part, tr.ToolResult) and (call := retold.get(id(answered))):
                results.append(_retold_result(part, call))
            else:
                said += _retold_content(part)
        yield Turn((), speaker, results + said + calls)


def _retold_call(call: tr.ToolCall, number: int) -> tr.ToolCall:
    is_free = call.kind is tr.ToolKind.FREE_FORM
    given = {"input": call.arguments.text} if is_free else parse_if_json(call.arguments.value)
    return _call(_call_id(number), _flat(call.namespace, call.name.text), given or {})


def _retold_result(result: tr.ToolResult, call: tr.ToolCall) -> tr.ToolResult:
    parts = [retold for part in result.content for retold in _retold_content(part)]
    text = "\n".join(text.node.text for text in tr.of_kind(tr.Text, parts))
    content = [*_texts(text), *tr.of_kind(tr.Media, parts)]
    return tr.ToolResult(ABSENT, call.id, content, result.is_error, call.name)


def _retold_content(part: tr.Part) -> Iterator[tr.Part]:
    if isinstance(part, tr.Text | tr.Document | tr.Structured) and part.node.value:
        yield tr.Text(Node(_text_in(part.node.value)))
    elif isinstance(part, tr.Media) and (content := part.content):
        yield tr.Media(ABSENT, base64.b64encode(content).decode(), _type_of(part, content))
    elif isinstance(part, tr.Media) and part.source.startswith("http"):
        yield tr.Media(ABSENT, part.source, part.media_type or "image/*", is_reference=True)


def _texts(text: str) -> list[tr.Part]:
    return [tr.Text(Node(text))] if text else []


def _call(call_id: str, name: str, arguments: Json) -> tr.ToolCall:
    return tr.ToolCall(ABSENT, call_id, Node(name), Node(arguments))


def _call_id(number: int) -> str:
    """Mistral takes only nine letters or digits, and every other API takes those too."""
    return f"call{number:05}"


def _type_of(media: tr.Media, content: bytes) -> str:
    """One API takes an image without its type, and the others demand it."""
    known = (name for opening, name in _IMAGE_TYPES.items() if content.startswith(opening))
    return next(known, media.media_type) if "*" in media.media_type else media.media_type


def _text_in(value: Json) -> str:
    """An API that takes only an object as a result has a text under one of these keys."""
    only = as_object(value) if len(as_object(value)) == 1 else {}
    inner = only.get("output", only.get("error", value))
    return inner if isinstance(inner, str) else spell(value)


def _offered(tool: tr.Tool) -> OfferedTool:
    name = _flat(tool.namespace.name if tool.namespace else "", tool.name)
    schema = _ONE_TEXT if tool.kind is tr.ToolKind.FREE_FORM else _json_schema(tool)
    return OfferedTool(name, tool.description.text, schema or _NO_ARGUMENTS)


def _flat(namespace: str, name: str) -> str:
    return f"{namespace}__{name}" if namespace else name


def _json_schema(tool: tr.Tool) -> Json:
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
