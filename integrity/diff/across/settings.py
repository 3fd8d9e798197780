"""Compare the fields that are neither the conversation nor its tools.

The settings that APIs share are compared by their meaning, and all others by their names. Content
that a transcript does not hold is reported as not compared.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from ...dialects import transcript as tr
from ...dialects.shape import CODE_ROLES, JsonKind, Noun, Role, Shape, all_segments
from ...dialects.transcript import Aside, Part, Setting, Tool, ToolCall, ToolKind, ToolResult
from ...jsontext.node import ABSENT, Node, Path
from ...jsontext.values import Json, spell
from ...margins import squeezed
from ...verdicts import Verdict
from ..differences import Difference, Happening, changed, not_compared, weight_of
from .sides import Side

_AS_IF_ABSENT: Mapping[Setting, Json] = {
    Setting.TOOL_CHOICE: "auto",
    Setting.PARALLEL_TOOL_CALLS: True,
    Setting.OUTPUT_FORMAT: "text",
    Setting.STOP: [],
    Setting.CHOICES: 1,
    Setting.LOGPROBS: False,
    Setting.VERBOSITY: "medium",
    Setting.FREQUENCY_PENALTY: 0,
    Setting.PRESENCE_PENALTY: 0,
}

_CONTENT_ROLES = CODE_ROLES | {Role.PROSE, Role.DOCUMENT}
_CONTENT_NOUNS = (Noun.BINARY, Noun.REASONING)

_Known = tuple[Node, str]
"""A field, with its name and its value as other APIs would have them."""


def setting_differences(sent: Side, received: Side) -> Iterator[Difference]:
    for setting in Setting:
        before, after = _meant(sent, setting), _meant(received, setting)
        if before.value != after.value:
            yield _difference(setting, before, after)
    lost, gained = _other_fields(sent), _other_fields(received)
    for node in _unmatched(lost, gained):
        yield _difference("field", node, ABSENT)
    # A client ignores a field that it does not know, so a reply loses nothing by gaining one.
    for node in [] if sent.is_reply else _unmatched(gained, lost):
        yield _difference("field", ABSENT, node)


def _meant(side: Side, setting: Setting) -> Node:
    settings = side.transcript.settings
    node = settings.get(setting, ABSENT)
    # An effort leaves it to the model how long it thinks.
    is_implied = node.value == "adaptive" and Setting.EFFORT in settings
    return ABSENT if is_implied or node.value == _AS_IF_ABSENT.get(setting) else node


def _difference(noun: str, before: Node, after: Node) -> Difference:
    found = changed(before.path, noun, before.value, after.value, Verdict.ALTERED, Role.SETTING)
    if not before.exists:
        return found._replace(path=after.path, what=Happening.ADDED)
    return found if after.exists else found._replace(what=Happening.DROPPED)


def _unmatched(fields: list[_Known], others: list[_Known]) -> Iterator[Node]:
    left = Counter(known_as for _, known_as in others)
    for node, known_as in fields:
        left[known_as] -= 1
        if left[known_as] < 0:
            yield node


def _other_fields(side: Side) -> list[_Known]:
    """Return the settings that the transcript has no name for, such as `cache_control`."""
    transcript = side.transcript
    read = {("stream",), *(node.path for node in transcript.settings.values())}
    read |= {tool.strict.path for tool in transcript.tools if tool.strict.exists}
    read |= {tool.node.path for tool in transcript.tools if tool.kind is ToolKind.BUILT_IN}
    read |= {part.node.path for _, part in transcript.parts() if isinstance(part, Aside)}
    read |= {node.path for node in transcript.stored_context}
    above = {path[:depth] for path in read for depth in range(len(path))}
    fields = _settings_in(Node(side.body), side.endpoint.shape(side.direction), read, above)
    # At its top a reply has only what its own API says about it, which no other client expects.
    return [f for f in fields if not side.is_reply or any(isinstance(s, int) for s in f[0].path)]


def _settings_in(node: Node, shape: Shape, read: set[Path], above: set[Path]) -> Iterator[_Known]:
    shape = shape.of(node.value)
    if node.path in read or shape.is_address or shape.optional or shape.role in CODE_ROLES:
        return
    if shape.role is Role.SETTING and node.path not in above:
        if weight_of(node.value, shape) is not Verdict.EQUIVALENT:
            own = node.path[-1], node.value
            name, value = shape.elsewhere(node.value) if shape.elsewhere else own
            yield node, spell([name, value])
    else:
        for inner in node.children():
            yield from _settings_in(inner, shape.child(inner.path[-1]), read, above)


def skipped_differences(sent: Side, received: Side) -> Iterator[Difference]:
    """Report each skipped field, unless the other side has it unchanged and skips it too.

    Where an API has two fields for one thing, as Gemini has `systemInstruction` and
    `system_instruction`, its reader takes the first. A body may fill in both, and hopdiff cannot
    know which of them the server reads.
    """
    before, after = _skipped(sent), _skipped(received)
    for value, path in (after | before).items():
        if value not in before or value not in after:
            yield not_compared(path, "field")


def _skipped(side: Side) -> dict[str, Path]:
    """Map the value of each skipped field, as JSON text, to its place."""
    transcript, shape = side.transcript, side.endpoint.shape(side.direction)
    parts = [part for _, part in transcript.parts()]
    parts += filter(None, [*transcript.tools, transcript.answer_format])
    read = {node.path for node in _nodes_read(parts) if node.exists}
    entered = {path[:depth] for path in read for depth in range(len(path) + 1)}
    skipped = list(_skipped_below(Node(side.body), shape, read, entered))
    # A reader takes a turn's text or thinking once, though a server may write it in two places.
    copies = {text for turn in transcript.turns for text in _wordings(turn)} if skipped else ()
    return {spell(f.value): f.path for f in skipped if squeezed(f.text) not in copies}


def _wordings(turn: tr.Turn) -> Iterator[str]:
    thinking = "".join(thought.text for thought in tr.of_kind(tr.Thinking, turn.parts))
    return filter(None, map(squeezed, [thinking, tr.joined_text(turn.parts)]))


def _skipped_below(node: Node, shape: Shape, read: set[Path], entered: set[Path]) -> Iterator[Node]:
    """A field that is a copy of one that the reader entered hides nothing."""
    if node.path in read:
        return
    shape, children = shape.of(node.value), list(node.children())
    known = [child.value for child in children if child.path in entered]
    for child in children:
        inner = shape.child(child.path[-1])
        if child.path in entered:
            yield from _skipped_below(child, inner, read, entered)
        elif _has_content(child, inner) and child.value not in known:
            yield child


def _has_content(node: Node, shape: Shape) -> bool:
    strings = (s for s in all_segments(node.value, shape) if s.form is JsonKind.STRING and s.text)
    return any(s.declared in _CONTENT_ROLES or s.noun in _CONTENT_NOUNS for s in strings)


def _nodes_read(parts: Iterable[Part]) -> Iterator[Node]:
    for part in parts:
        match part:
            case ToolCall(kind=ToolKind.BUILT_IN) | Tool(kind=ToolKind.BUILT_IN):
                yield part.node
            case ToolCall():
                yield from (part.name, part.arguments)
            case ToolResult():
                yield from _nodes_read(part.content)
            case Tool():
                yield from (part.description, part.schema)
            case _:
                yield part.node
