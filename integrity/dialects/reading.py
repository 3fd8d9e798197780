"""The steps that the APIs' readers share, and the checks on a payload's form.

The readers are lenient, so that a payload means what its writer meant. The checks keep that from
hiding a translation that was left half done: they find the form of another API, which this one's
servers or clients refuse.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby

from ..jsontext.node import Node, Path
from ..jsontext.values import Json, Number, as_object, parse_if_json
from ..margins import squeezed
from ..verdicts import Verdict
from . import transcript as tr
from .shape import TOOL_TRAFFIC, Role, Shape, segments
from .streams import Flaw
from .transcript import Setting, Speaker, StopReason, Transcript, Turn

_BlockReader = Callable[[Node], Iterable[tr.Part]]

_SWITCHED_OFF: tuple[Json, ...] = (None, False, [], "disabled", "error")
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


def content_of(content: Node, read_block: _BlockReader) -> list[tr.Part]:
    """Content is a string, a block, or a list of either."""
    parts: list[tr.Part] = []
    for item in content.items():
        if isinstance(item.value, dict):
            parts += read_block(item)
        elif item.exists:
            parts.append(tr.Text(item) if isinstance(item.value, str) else tr.Structured(item))
    return parts


def turn_of(message: Node, unnamed: Speaker, read_block: _BlockReader) -> Turn:
    parts = content_of(message.field("content"), read_block)
    return Turn(message.path, speaker_of(message, unnamed), parts)


def documents_in(content: Node, read_block: _BlockReader) -> list[tr.Part]:
    parts = content_of(content, read_block)
    return [tr.Document(part.node) if isinstance(part, tr.Text) else part for part in parts]


def with_parts(*turns: Turn) -> list[Turn]:
    return [turn for turn in turns if turn.parts]


def without_repeats(parts: Sequence[tr.Part], holder: Path) -> list[tr.Part]:
    """A message may hold its thinking in several fields. The last of them has the signatures."""
    kept, later = list[tr.Part](), set[str]()
    for _, same_field in groupby(reversed(parts), lambda part: part.node.path[len(holder) :][:1]):
        thoughts = tr.of_kind(tr.Thinking, field := list(same_field))
        text = squeezed("".join(thought.text for thought in reversed(thoughts)))
        if not (text and text in later) or any(thought.signature for thought in thoughts):
            kept += field
        later.add(text)
    return kept[::-1]


def settings_in(
    holder: Node,
    names: Mapping[Setting, str],
    others: Mapping[Setting, Node],
    field: Callable[[Node, str], Node] = Node.field,
) -> dict[Setting, Node]:
    """Return those that are given. The fields with `names` need no more than to be looked up."""
    settings = {setting: field(holder, name) for setting, name in names.items()} | dict(others)
    if stop := settings.get(Setting.STOP):
        settings[Setting.STOP] = stop.meaning(sorted({item.text for item in stop.items()}))
    return {setting: node for setting, node in settings.items() if node.exists}


def asks_for(body: Node, features: str) -> bool:
    """Say whether any of those fields, named with spaces between them, switches something on."""
    fields = as_object(body.value)
    return any(fields.get(name) not in _SWITCHED_OFF for name in features.split())


def fallback_models(body: Node) -> list[str]:
    """Anthropic and routers each have a field for them, with names or with objects."""
    listed = body.field("fallbacks", "models").items()
    return [one.text or one.field("model").text for one in listed]


def effort_settings(effort: Node) -> dict[Setting, Node]:
    """OpenAI's APIs turn thinking off with an effort of "none"."""
    is_off = effort.value == "none"
    return {Setting.THINKING: effort.meaning("off")} if is_off else {Setting.EFFORT: effort}


def limited_to(mode: str, names: Iterable[Node]) -> Json:
    """Return a tool choice in the shared form."""
    return {mode: allowed} if (allowed := sorted(name.text for name in names)) else mode


def citations_in(holder: Node, answer: str = "") -> list[tr.Part]:
    """A citation is a URL, or has one at the top, or one level down."""
    citations: list[tr.Part] = []
    for item in holder.items():
        inner = (node for node in item.members().values() if node.field("url", "uri").exists)
        source = next(inner, item)
        start, end = (count(source.field(f"{edge}_index")) for edge in ("start", "end"))
        covers = answer[start:end] if answer and None not in (start, end) else None
        url, title = item.text or source.field("url", "uri").text, source.field("title").text
        citations.append(tr.Citation(item, url, title, covers))
    return citations


def endings(
    nodes: Iterable[Node], names: Mapping[str, StopReason], turns: Iterable[Turn] = ()
) -> dict[Path, StopReason]:
    """Some APIs have one word for a finished reply and for one that waits for results.

    Their readers give the `turns`, where a call of one of the client's tools tells the two apart.
    """
    waits = any(call.kind is not tr.ToolKind.BUILT_IN for turn in turns for call in turn.calls)
    meant = {StopReason.FINISHED: StopReason.TOOL_CALLS} if waits else {}
    said = {n.path: names.get(n.text.lower(), StopReason.OTHER) for n in nodes if n.text}
    return {path: meant.get(reason, reason) for path, reason in said.items()}


def count(*nodes: Node) -> int | None:
    """Return their sum, or None if none of them is a count."""
    numbers = (node.value for node in nodes if isinstance(node.value, Number))
    counts = [int(n) for n in numbers if n.is_finite() and 0 <= n < _MOST_TOKENS]
    return sum(counts) if counts else None


def read_by_shape(body: Node, shape: Shape) -> Transcript:
    """Read a request that is no conversation, such as one for embeddings. Each text is a turn."""
    kinds: dict[Role, Callable[[Node], tr.Part]] = {Role.PROSE: tr.Text, Role.OPAQUE: tr.Other}
    kinds |= {Role.SCHEMA: tr.Other} | dict.fromkeys([Role.DOCUMENT, *TOOL_TRAFFIC], tr.Document)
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
        if isinstance(call, tr.ToolCall) and call.kind is tr.ToolKind.FUNCTION:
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


def late_results(transcript: Transcript, by_any_turn: bool = False) -> Iterator[Flaw]:
    """Find each tool result that comes too late after its call.

    Nothing that the user says may come between them, and with `by_any_turn` nothing from any turn
    but the call's own.
    """
    calls, uninterrupted, calling = tr.OpenCalls(), set[int](), None
    for turn, part in ((one, part) for one in transcript.turns for part in one.parts):
        if (call := calls.meet(turn.speaker, part)) and id(call) not in uninterrupted:
            yield Flaw(part.node.path, "something stands between a call and its result")
        interrupts = turn is not calling if by_any_turn else turn.speaker is Speaker.USER
        if interrupts and not isinstance(part, tr.ToolResult):
            uninterrupted.clear()
        if isinstance(part, tr.ToolCall):
            uninterrupted.add(id(part))
            calling = turn
