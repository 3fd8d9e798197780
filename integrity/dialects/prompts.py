"""A prompt is a request in no API's form. Each API's writer gives it one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from typing import NamedTuple

from ..jsontext.values import Json, as_object
from .transcript import Setting, Speaker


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
