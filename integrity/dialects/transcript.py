"""A transcript is one payload, read the same way whatever its API.

A transcript is a list of turns, and a turn is what one speaker said, as a list of parts. Every part
keeps its node, and so its JSON pointer. Nothing that the model reads or wrote is left out: content
with no type of its own here becomes an `Other` part.
"""

import base64
import hashlib
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from enum import Enum, StrEnum, auto
from typing import NamedTuple, TypeVar

import msgspec

from ..jsontext.node import ABSENT, Node, Path
from ..jsontext.values import Json, parse_if_json

_LABELS = frozenset({"type", "id", "role", "status"})
"""A block says what it is under these keys, so their values are not content."""

_DATA_URL = re.compile("data:([^,]*),")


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
    """Several APIs share these settings. A value has one form, whichever API it came from."""

    MAX_TOKENS = "max_tokens"
    TEMPERATURE = "temperature"
    TOP_P = "top_p"
    TOP_K = "top_k"
    SEED = "seed"
    FREQUENCY_PENALTY = "frequency_penalty"
    PRESENCE_PENALTY = "presence_penalty"
    CHOICES = "choices"
    PARALLEL_TOOL_CALLS = "parallel_tool_calls"
    USER = "user"
    VERBOSITY = "verbosity"
    LOGPROBS = "logprobs"
    TOP_LOGPROBS = "top_logprobs"
    FILL_IN_THE_MIDDLE = "fill_in_the_middle"

    STOP = "stop"
    """A sorted list."""

    THINKING = "thinking"
    """A budget of tokens, or "adaptive", or "off"."""

    EFFORT = "effort"
    """A word such as "high"."""

    TOOL_CHOICE = "tool_choice"
    """One of "auto", "none" or "required", or an object that limits one of those to some names."""

    OUTPUT_FORMAT = "output_format"
    """One of "text" or "json"."""


def own_names(*settings: Setting) -> dict[Setting, str]:
    """Name the settings that an API calls what they are called here."""
    return {setting: setting.value for setting in settings}


class ToolKind(Enum):
    FUNCTION = auto()

    FREE_FORM = auto()
    """Takes one text in place of JSON."""

    BUILT_IN = auto()
    """Its provider defines it, as with a web search."""


class Signer(Enum):
    """A vendor's models check the signatures on their own thinking, and on no other."""

    ANTHROPIC = auto()
    GOOGLE = auto()


def content_strings(node: Node) -> Iterator[Node]:
    """Yield the strings of a message or a block, without labels such as its type and role."""
    return (s for s in node.strings() if not s.path or s.path[-1] not in _LABELS)


class Part(msgspec.Struct, frozen=True):
    node: Node

    @classmethod
    def each(cls, *nodes: Node) -> list["Part"]:
        """Return a part of this kind for each of the nodes that holds anything."""
        return [cls(node) for node in nodes if node.value]

    def said(self) -> Iterable[Node]:
        """Return the conversation's own strings: prose, attached text and tool traffic."""
        return ()

    def strings(self) -> Iterable[Node]:
        """Return all the strings that a reply could quote, names and thinking included."""
        return content_strings(self.node)


class _Plain(Part, frozen=True):
    def said(self) -> Iterable[Node]:
        return self.node.strings()

    def strings(self) -> Iterable[Node]:
        return self.node.strings()


class Text(_Plain, frozen=True):
    """Prose, or the text of a tool's result. Its node is the string itself."""

    is_refusal: bool = False

    file: str = ""
    """If an agent attached a file as a bare text, this is the file's name."""


class Document(_Plain, frozen=True):
    """Attached text, which nobody in the conversation said."""

    file: str = ""


class Aside(_Plain, frozen=True):
    """Only some APIs have a place for this text, such as a document's title or a speaker's name."""


class Structured(_Plain, frozen=True):
    """A tool's result that is JSON and not text."""


class Other(Part, frozen=True):
    """hopdiff keeps this content, such as a block of an unknown type, and cannot interpret it."""


class Compaction(Other, frozen=True):
    """The provider wrote this, and reads it in place of all that stands before it."""


class Citation(Part, frozen=True):
    url: str = ""
    """Empty if what is cited is a document of the request."""

    title: str = ""

    covers: str | None = None
    """If the citation has offsets in its answer, these are the words between them."""


class Thinking(Part, frozen=True):
    text: str = ""

    signature: str = ""
    """The signature over the thinking, or the thinking itself if it is encrypted."""

    signed_by: Signer | None = None


class Media(Part, frozen=True):
    source: str
    """Its bytes in base64 or in a data URL, or else the URL or id that names it."""

    declared_type: str = ""

    is_reference: bool = False
    """True if the source is an id. A URL is known by its looks."""

    @property
    def media_type(self) -> str:
        in_url = _DATA_URL.match(self.source)
        return (in_url[1] if in_url else self.declared_type).partition(";")[0].lower()

    @property
    def is_an_image(self) -> bool:
        return self.media_type.startswith("image/")

    @property
    def url(self) -> str:
        """Its source must be bare base64 or a URL, as in a prompt."""
        return self.source if self.is_reference else f"data:{self.media_type};base64,{self.source}"

    @property
    def content(self) -> bytes | None:
        """Return its bytes, however they are encoded, or None if the payload only names them."""
        in_url = _DATA_URL.match(self.source)
        encoded = self.source[in_url.end() :] if in_url else self.source
        standard = encoded.replace("\n", "").rstrip("=").replace("-", "+").replace("_", "/")
        try:
            content = base64.b64decode(standard + "=" * (-len(standard) % 4), validate=True)
        except ValueError:
            return None
        return None if self.is_reference else content

    @property
    def digest(self) -> str:
        """Return the SHA-256 of its bytes, or else of its name."""
        return hashlib.sha256(self.content or self.source.encode(errors="replace")).hexdigest()


class ToolCall(Part, frozen=True):
    id: str
    name: Node

    arguments: Node
    """An object, JSON inside a string, or the free text that a custom tool takes."""

    extras: Sequence[Node] = ()
    """Whatever else the call of a built-in tool says, such as its command or its patch."""

    kind: ToolKind = ToolKind.FUNCTION
    namespace: str = ""

    def inputs(self) -> Sequence[Node]:
        """Return its arguments, parsed if they are JSON inside a string, and then its extras."""
        return (Node(parse_if_json(self.arguments.value)), *self.extras)

    def said(self) -> Iterable[Node]:
        return (string for node in (*self.extras, self.arguments) for string in node.strings())

    def strings(self) -> Iterable[Node]:
        return (*self.name.strings(), *self.said())


class ToolResult(Part, frozen=True):
    call_id: str
    content: Sequence[Part]
    is_error: bool = False

    name: Node = ABSENT
    """The tool's name. Where calls have no id, it says which call is answered."""

    def said(self) -> Iterable[Node]:
        return (string for part in self.content for string in part.said())

    def strings(self) -> Iterable[Node]:
        inner = (string for part in self.content for string in part.strings())
        return (*self.name.strings(), *inner)


class Tool(Part, frozen=True):
    name: str
    description: Node = ABSENT
    schema: Node = ABSENT
    kind: ToolKind = ToolKind.FUNCTION

    strict: Node = ABSENT
    """Whether what the model writes is forced to fit the schema."""

    namespace: "Tool | None" = None

    keywords: Set[str] | None = None
    """If the schema may have only some of JSON Schema's keywords, these are they."""

    @property
    def is_deferred(self) -> bool:
        """The model is shown such a tool only once it has searched for it."""
        return self.node.field("defer_loading").value is True


AnyPart = TypeVar("AnyPart", bound=Part)


def of_kind(kind: type[AnyPart], parts: Iterable[Part]) -> list[AnyPart]:
    return [part for part in parts if isinstance(part, kind)]


def joined_text(parts: Iterable[Part]) -> str:
    return "\n\n".join(text.node.text for text in of_kind(Text, parts))


class Turn(msgspec.Struct, frozen=True):
    path: Path
    speaker: Speaker
    parts: Sequence[Part]

    @property
    def calls(self) -> list[ToolCall]:
        return of_kind(ToolCall, self.parts)

    @property
    def results(self) -> list[ToolResult]:
        return of_kind(ToolResult, self.parts)

    @property
    def texts_and_media(self) -> list[Part]:
        return [part for part in self.parts if isinstance(part, Text | Media)]


class Item(NamedTuple):
    """A part, with what its place in the conversation says about it."""

    speaker: Speaker
    part: Part

    call: ToolCall | None = None

    @property
    def is_by_model(self) -> bool:
        """A hosted tool's result stands in the assistant's turn, but the model only read it."""
        was_given = isinstance(self.part, ToolResult | Document)
        is_its_turn = self.speaker is Speaker.ASSISTANT
        return isinstance(self.part, ToolCall) or (is_its_turn and not was_given)


class OpenCalls:
    """Match results to calls, as they come. A result answers the nearest earlier call with its id.

    Models reuse ids, and some APIs have none, where the tool's name serves. Calls that were made
    together under one id or name are answered in their order, each once.
    """

    def __init__(self) -> None:
        self._waiting: dict[tuple[str, str], deque[ToolCall]] = {}
        self._made_together: set[tuple[str, str]] = set()
        self._answered: dict[int, ToolCall] = {}

    def meet(self, speaker: Speaker, part: Part) -> ToolCall | None:
        """Return the call that `part` answers, if it is a result."""
        if isinstance(part, ToolCall):
            name = part.name.text
            for key in [("id", part.id), ("name", name), *([] if part.id else [("no id", name)])]:
                if key not in self._made_together:
                    self._made_together.add(key)
                    self._waiting[key] = deque()
                self._waiting[key].append(part)
            return None
        if speaker is Speaker.USER or isinstance(part, ToolResult):
            self._made_together.clear()
        return self._answered_by(part) if isinstance(part, ToolResult) else None

    def _answered_by(self, result: ToolResult) -> ToolCall | None:
        key = "id", result.call_id
        if result.name.exists and not (result.call_id and key in self._waiting):
            key = "no id" if result.call_id else "name", result.name.text
        waiting = self._waiting.get(key)
        while waiting:
            if id(call := waiting.popleft()) not in self._answered:
                self._answered[id(call)] = call
                return call
        return None


class Usage(msgspec.Struct, frozen=True, kw_only=True):
    """The tokens that a reply reports. A count that it does not give is None."""

    input_tokens: int | None = None
    """All that was billed as input, over every pass that the server made, cached or not."""

    output_tokens: int | None = None
    """All that was billed as output, thinking included."""

    prompt_tokens: int | None = None
    """The size of the prompt. Where a reply tells its passes apart, this is that of one pass."""

    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    path: Path = ()


class Transcript(msgspec.Struct, frozen=True):
    turns: Sequence[Turn] = ()
    """What precedes the conversation comes first, and the newest turn comes last."""

    tools: Sequence[Tool] = ()

    answer_format: Tool | None = None
    """The answer must fit this schema. APIs describe it as they describe a tool."""

    settings: Mapping[Setting, Node] = {}
    """Each node has the place where its API says so, and the value in the shared form."""

    model: str = ""

    fallback_models: Sequence[str] = ()
    """A request lets these answer in its model's place, or a reply says that they took over."""

    previous_reply: str = ""
    """Where the server keeps the history, this is the id of the reply that a request continues."""

    stored_conversation: str = ""
    """Where the server keeps conversations, this is the id of the one that a request adds to."""

    stored_context: Sequence[Node] = ()
    """Each of these names something that the server keeps, and that the model reads first."""

    may_be_shortened: bool = False
    """The request lets the server truncate or compact its history."""

    may_be_added_to: bool = False
    """Beside any built-in tool, it has the server look something up, or make several passes."""

    reply_id: str = ""

    provider: str = ""
    """A router may say here who ran the model."""

    is_pending: bool = False
    """The reply says that the server is still at work on it. A client can fetch it by its id."""

    stop_reasons: Mapping[Path, StopReason] = {}
    """Each choice of a reply says why it ended. The key is the place where it says so."""

    usage: Usage = Usage()
    error: Node = ABSENT

    def parts(self) -> Iterator[tuple[Speaker, Part]]:
        return ((turn.speaker, part) for turn in self.turns for part in turn.parts)

    def items(self, with_tools: bool = False) -> Iterator[Item]:
        """Yield every part in order. `with_tools` puts the tools and the answer's format first."""
        offered = (*self.tools, self.answer_format) if with_tools else ()
        yield from (Item(Speaker.SYSTEM, tool) for tool in offered if tool)
        calls = OpenCalls()
        yield from (Item(who, part, calls.meet(who, part)) for who, part in self.parts())

    def media(self) -> Iterator[Media]:
        """Yield every image, sound and file, including those inside a tool's result."""
        for _, part in self.parts():
            yield from of_kind(Media, part.content if isinstance(part, ToolResult) else [part])

    @property
    def text(self) -> str:
        return "".join(part.node.text for _, part in self.parts() if isinstance(part, Text))

    @property
    def functions(self) -> list[Tool]:
        return [tool for tool in self.tools if tool.kind is ToolKind.FUNCTION]

    @property
    def hit_token_cap(self) -> bool:
        return StopReason.TOKEN_CAP in self.stop_reasons.values()

    @property
    def was_stopped_early(self) -> bool:
        return self.hit_token_cap or StopReason.FILTERED in self.stop_reasons.values()


FOREIGN_CALL = "skip_thought_signature_validator"
_DUMMIES = (FOREIGN_CALL, "context_engineering_is_the_way_to_go")
# An SDK that takes the signature as bytes encodes it.
_SPELLINGS = {*_DUMMIES, *(base64.b64encode(s.encode()).decode().rstrip("=") for s in _DUMMIES)}


def is_a_signature(value: Json) -> bool:
    """Google's models demand one on each call, and take a fixed dummy for another model's calls."""
    return bool(value) and str(value).rstrip("=") not in _SPELLINGS
