"""A transcript is one payload, read the same way whatever its API.

A transcript is a list of turns, and a turn is what one speaker said, as a list of parts. Every part
keeps its node, and so its JSON pointer. Nothing that the model reads or wrote is left out: content
with no type of its own here becomes an `Other` part.
"""

import base64
import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum, StrEnum, auto

import msgspec

from ..jsontext.node import ABSENT, Node
from ..jsontext.pointers import Path

_LABELS = frozenset({"type", "id", "role", "status"})
"""A block says what it is under these keys, so their values are not content."""


class Speaker(StrEnum):
    SYSTEM = "system"
    USER = "user"
    ASSISTANT = "assistant"


class StopReason(Enum):
    FINISHED = auto()
    TOOL_CALLS = auto()
    TOKEN_CAP = auto()
    FILTERED = auto()
    OTHER = auto()


class Setting(StrEnum):
    """Several APIs share these settings. Each keeps the value that its own API gave it."""

    MAX_TOKENS = "max_tokens"
    TEMPERATURE = "temperature"
    TOP_P = "top_p"
    TOP_K = "top_k"
    SEED = "seed"
    STOP = "stop"
    THINKING = "thinking"
    TOOL_CHOICE = "tool_choice"
    PARALLEL_TOOL_CALLS = "parallel_tool_calls"
    OUTPUT_FORMAT = "output_format"


class Part(msgspec.Struct, frozen=True):
    node: Node

    def said(self) -> Iterable[Node]:
        """Return the conversation's own strings: prose, attached text and tool traffic."""
        return ()

    def strings(self) -> Iterable[Node]:
        """Return all the strings that a reply could quote, names and thinking included."""
        return (s for s in self.node.strings() if not s.path or s.path[-1] not in _LABELS)


class _Plain(Part, frozen=True):
    def said(self) -> Iterable[Node]:
        return self.node.strings()

    def strings(self) -> Iterable[Node]:
        return self.node.strings()


class Text(_Plain, frozen=True):
    """This is prose, or the text of a tool's result. Its node is the string itself."""


class Document(_Plain, frozen=True):
    """This text was attached, and nobody in the conversation said it."""


class Structured(_Plain, frozen=True):
    """This is a tool's result that is JSON and not text."""


class Other(Part, frozen=True):
    """hopdiff keeps this content but does not interpret it.

    Citations and unknown blocks are such.
    """


class Thinking(Part, frozen=True):
    text: str = ""

    signature: str = ""
    """This is the signature over the thinking, or the thinking itself if it is encrypted."""


class Media(Part, frozen=True):
    """This is an image, a sound or a file."""

    source: str
    """This is its bytes in base64 or in a data URL, or else the URL or id that names it."""

    @property
    def digest(self) -> str:
        """Return the SHA-256 of its bytes, however they are encoded, or else of its name."""
        encoded = self.source.partition(",")[2] if self.source.startswith("data:") else self.source
        standard = encoded.rstrip("=").replace("-", "+").replace("_", "/")
        try:
            content = base64.b64decode(standard + "=" * (-len(standard) % 4), validate=True)
        except ValueError:
            content = self.source.encode(errors="replace")
        return hashlib.sha256(content).hexdigest()


class ToolCall(Part, frozen=True):
    id: str
    name: Node

    arguments: Node
    """This is an object, JSON inside a string, or the free text that a custom tool takes."""

    extras: Sequence[Node] = ()
    """This is whatever else the call of a built-in tool says, such as its command or its patch."""

    def said(self) -> Iterable[Node]:
        return (string for node in (*self.extras, self.arguments) for string in node.strings())

    def strings(self) -> Iterable[Node]:
        return (*self.name.strings(), *self.said())


class ToolResult(Part, frozen=True):
    call_id: str
    content: Sequence[Part]
    is_error: bool = False

    name: Node = ABSENT
    """This is the tool's name. Where calls have no id, it says which call is answered."""

    def said(self) -> Iterable[Node]:
        return (string for part in self.content for string in part.said())

    def strings(self) -> Iterable[Node]:
        inner = (string for part in self.content for string in part.strings())
        return (*self.name.strings(), *inner)


class Tool(Part, frozen=True):
    """The model is offered this tool."""

    name: str
    description: str
    schema: Node


class Turn(msgspec.Struct, frozen=True):
    path: Path
    speaker: Speaker
    parts: Sequence[Part]


class Usage(msgspec.Struct, frozen=True):
    input_tokens: int | None = None
    """Tokens that were read from a cache are included."""

    output_tokens: int | None = None
    """Tokens that were spent on thinking are included."""


class Transcript(msgspec.Struct, frozen=True):
    turns: Sequence[Turn] = ()
    """What precedes the conversation comes first, and the newest turn comes last."""

    tools: Sequence[Tool] = ()
    settings: Mapping[Setting, Node] = {}
    model: str = ""

    previous_reply: str = ""
    """Where the server keeps the history, this is the id of the reply that a request continues."""

    stored_conversation: str = ""
    """Where the server keeps conversations, this is the id of the one that a request adds to."""

    reply_id: str = ""

    stop_reasons: Mapping[Path, StopReason] = {}
    """Each choice of a reply says why it ended. The key is the place where it says so."""

    usage: Usage = Usage()
    error: Node = ABSENT

    def parts(self) -> Iterator[tuple[Speaker, Part]]:
        return ((turn.speaker, part) for turn in self.turns for part in turn.parts)

    @property
    def text(self) -> str:
        """Return all its prose in one string, which is how a reply's answer is read."""
        return "".join(part.node.text for _, part in self.parts() if isinstance(part, Text))

    @property
    def hit_token_cap(self) -> bool:
        return StopReason.TOKEN_CAP in self.stop_reasons.values()

    @property
    def was_stopped_early(self) -> bool:
        return self.hit_token_cap or StopReason.FILTERED in self.stop_reasons.values()
