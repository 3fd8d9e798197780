"""The steps that the APIs' readers share, and the checks on a payload's form.

The readers are lenient, so that a payload means what its writer meant. The checks keep that from
hiding a translation that was left half done: they find the form of another API, which this one's
servers or clients refuse.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from ..jsontext.node import ABSENT, Node, Path
from ..jsontext.values import Json, Number, parse_if_json
from ..verdicts import Verdict
from .shape import TOOL_TRAFFIC, Role, Shape, segments
from .streams import Flaw
from .transcript import (
    Citation,
    Document,
    OpenCalls,
    Other,
    Part,
    Setting,
    Speaker,
    StopReason,
    Structured,
    Text,
    ToolCall,
    ToolKind,
    ToolResult,
    Transcript,
    Turn,
)

_MOST_TOKENS = 2**30
_CAPITAL_TYPES = ("OBJECT", "ARRAY", "STRING", "NUMBER", "INTEGER", "BOOLEAN")
_SPEAKERS = {
    "system": Speaker.SYSTEM,
    "developer": Speaker.SYSTEM,
    "assistant": Speaker.ASSISTANT,
    "model": Speaker.ASSISTANT,
}


def speaker_of(message: Node, unnamed: Speaker) -> Speaker:
    """A role that is not listed, such as "tool", counts as the user. No role gives `unnamed`."""
    role = message.field("role").text
    return _SPEAKERS.get(role, Speaker.USER) if role else unnamed


def content_of(content: Node, read_block: Callable[[Node], Iterable[Part]]) -> list[Part]:
    """Content is a string, a block, or a list of either."""
    parts: list[Part] = []
    for item in content.items():
        if isinstance(item.value, dict):
            parts += read_block(item)
        elif item.exists:
            parts.append(Text(item) if isinstance(item.value, str) else Structured(item))
    return parts


def turn_of(message: Node, unnamed: Speaker, read_block: Callable[[Node], Iterable[Part]]) -> Turn:
    parts = content_of(message.field("content"), read_block)
    return Turn(message.path, speaker_of(message, unnamed), parts)


def as_documents(parts: Iterable[Part]) -> list[Part]:
    return [Document(part.node) if isinstance(part, Text) else part for part in parts]


def each(kind: Callable[[Node], Part], *nodes: Node) -> list[Part]:
    """Return a part of that kind for each of the nodes that holds anything."""
    return [kind(node) for node in nodes if node.value]


def with_parts(*turns: Turn) -> list[Turn]:
    return [turn for turn in turns if turn.parts]


def settings_in(
    holder: Node,
    names: Mapping[Setting, str],
    others: Mapping[Setting, Node],
    field: Callable[[Node, str], Node] = Node.field,
) -> dict[Setting, Node]:
    """Return those that are given. The fields with `names` need no more than to be looked up."""
    settings = {setting: field(holder, name) for setting, name in names.items()} | dict(others)
    return {setting: node for setting, node in settings.items() if node.exists}


def meaning(node: Node, value: Json) -> Node:
    """Return a setting's place with its value in the shared form, if the setting is there."""
    return Node(value, node.path) if node.exists else ABSENT


def stop_sequences(node: Node) -> Node:
    return meaning(node, sorted({item.text for item in node.items()}))


def effort_settings(effort: Node) -> dict[Setting, Node]:
    """OpenAI's APIs turn thinking off with an effort of "none"."""
    is_off = effort.value == "none"
    return {Setting.THINKING: meaning(effort, "off")} if is_off else {Setting.EFFORT: effort}


def limited_to(mode: str, names: Iterable[Node]) -> Json:
    """Return a tool choice in the shared form."""
    return {mode: allowed} if (allowed := sorted(name.text for name in names)) else mode


def after_calls(reasons: dict[Path, StopReason], turns: Iterable[Turn]) -> dict[Path, StopReason]:
    """Turn `FINISHED` into `TOOL_CALLS` if the reply calls one of the client's tools.

    Some APIs use the same stop reason for a finished reply and for one that waits for results.
    """
    calls = (part for turn in turns for part in turn.parts if isinstance(part, ToolCall))
    if all(call.kind is ToolKind.BUILT_IN for call in calls):
        return reasons
    waiting = {StopReason.FINISHED: StopReason.TOOL_CALLS}
    return {path: waiting.get(reason, reason) for path, reason in reasons.items()}


def citations_in(holder: Node, answer: str = "") -> list[Part]:
    """A citation has its URL at the top, or one level down."""
    citations: list[Part] = []
    for item in holder.items():
        inner = (node for node in item.members().values() if node.field("url", "uri").exists)
        source = next(inner, item)
        start, end = (token_count(source.field(f"{edge}_index")) for edge in ("start", "end"))
        covers = answer[start:end] if answer and None not in (start, end) else None
        url, title = source.field("url", "uri").text, source.field("title").text
        citations.append(Citation(item, url, title, covers))
    return citations


def stop_reasons_of(
    nodes: Iterable[Node], names: Mapping[str, StopReason]
) -> dict[Path, StopReason]:
    return {
        node.path: names.get(node.text.lower(), StopReason.OTHER) for node in nodes if node.text
    }


def token_count(*nodes: Node) -> int | None:
    """Return their sum, or None if none of them is a count."""
    numbers = (node.value for node in nodes if isinstance(node.value, Number))
    counts = [int(n) for n in numbers if n.is_finite() and 0 <= n < _MOST_TOKENS]
    return sum(counts) if counts else None


def read_by_shape(body: Node, shape: Shape) -> Transcript:
    """Read a request that is no conversation, such as one for embeddings. Each text is a turn."""
    kinds: dict[Role, Callable[[Node], Part]] = {Role.PROSE: Text, Role.OPAQUE: Other}
    kinds |= {Role.SCHEMA: Other} | dict.fromkeys([Role.DOCUMENT, *TOOL_TRAFFIC], Document)
    turns = [
        Turn(path, Speaker.USER, [kinds[role](Node(text, path))])
        for path, role, text, *_ in segments(body.value, shape, kinds)
    ]
    return Transcript(turns, model=body.field("model").text)


def foreign_forms(
    body: Node,
    transcript: Transcript,
    roles: Collection[str],
    endings: Collection[str] = (),
    in_strings: bool = False,
) -> Iterator[Flaw]:
    """Make the checks that most APIs share. `roles` and `endings` are the API's own words."""
    yield from foreign_roles(body, transcript, roles)
    # An unknown stop reason matters because clients treat it as a normal ending.
    for path, reason in transcript.stop_reasons.items() if endings else ():
        if reason is not StopReason.OTHER and body.at(*path).text not in endings:
            verdict = Verdict.ALTERED if reason is StopReason.FINISHED else Verdict.CORRUPTED
            yield Flaw(path, "the ending is not in this API's words", verdict)
    yield from misplaced_values(transcript, in_strings)
    for tool in filter(None, [*transcript.tools, transcript.answer_format]):
        for string in tool.schema.strings():
            if string.text in _CAPITAL_TYPES and string.path[-1] == "type":
                yield Flaw(string.path, "a type is in capitals, which JSON Schema does not take")


def foreign_roles(body: Node, transcript: Transcript, own: Collection[str]) -> Iterator[Flaw]:
    for turn in transcript.turns:
        if (role := body.at(*turn.path, "role")).text and role.text not in own:
            yield Flaw(role.path, "a role is not one of this API's")


def misplaced_values(transcript: Transcript, in_strings: bool = False) -> Iterator[Flaw]:
    """With `in_strings`, arguments belong in a string and images in a data URL, as at OpenAI."""
    for _, call in transcript.parts():
        if isinstance(call, ToolCall) and call.kind is ToolKind.FUNCTION:
            is_an_object = isinstance(parse_if_json(call.arguments.value), dict)
            if is_an_object and isinstance(call.arguments.value, str) != in_strings:
                wanted = "JSON in a string" if in_strings else "an object"
                yield Flaw(call.arguments.path, f"a call's arguments are not {wanted}")
    for part in transcript.media():
        is_a_url = part.source.startswith("data:")
        if is_a_url and not in_strings:
            yield Flaw(part.node.path, "a data URL stands where bare base64 belongs")
        elif in_strings and not is_a_url and part.node.field("image_url").exists and part.content:
            yield Flaw(part.node.path, "bare base64 stands where a URL belongs")


def results_kept_waiting(
    transcript: Transcript, interrupts: Callable[[Turn, Turn], bool]
) -> Iterator[Flaw]:
    """Find each tool result that comes too late after its call.

    `interrupts` is given the call's turn and the turn of a part that comes before the result, and
    says whether the API forbids a part there.
    """
    calls, uninterrupted = OpenCalls(), dict[int, Turn]()
    for turn, part in ((one, part) for one in transcript.turns for part in one.parts):
        if (call := calls.meet(turn.speaker, part)) and not uninterrupted.pop(id(call), None):
            yield Flaw(part.node.path, "something stands between a call and its result")
        if not isinstance(part, ToolResult):
            uninterrupted = {key: t for key, t in uninterrupted.items() if not interrupts(t, turn)}
        if isinstance(part, ToolCall):
            uninterrupted[id(part)] = turn


def misshapen(node: Node, name: str) -> Flaw:
    return Flaw(node.path, f"{name} has another API's shape")
