"""Compare the settings that APIs share by their meaning, and all others by their names."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ...dialects.shape import CODE_ROLES, Role, Shape
from ...dialects.transcript import Aside, Setting, ToolKind
from ...jsontext.node import ABSENT, Node
from ...jsontext.pointers import Path
from ...jsontext.values import Json, spell
from ...verdicts import Verdict
from ..differences import Difference, weight_of
from .side import Side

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


def setting_differences(sent: Side, received: Side) -> Iterator[Difference]:
    for setting in Setting:
        before, after = _meant(sent, setting), _meant(received, setting)
        if before.value != after.value:
            yield _difference(setting.value, before, after)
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
    changed = Difference(
        before.path, "changed", Verdict.ALTERED, Role.SETTING, noun, before.value, after.value
    )
    if not before.exists:
        return changed._replace(path=after.path, what="added")
    return changed if after.exists else changed._replace(what="dropped")


class _Field(NamedTuple):
    node: Node

    known_as: tuple[str | int, str]
    """This is its name and its value, as other APIs would have them."""


def _unmatched(fields: list[_Field], others: list[_Field]) -> Iterator[Node]:
    left = Counter(field.known_as for field in others)
    for node, known_as in fields:
        left[known_as] -= 1
        if left[known_as] < 0:
            yield node


def _other_fields(side: Side) -> list[_Field]:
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
    return [field for field in fields if not side.is_reply or _is_in_a_list(field.node.path)]


def _settings_in(node: Node, shape: Shape, read: set[Path], above: set[Path]) -> Iterator[_Field]:
    shape = shape.of(node.value)
    if node.path in read or shape.is_address or shape.optional or shape.role in CODE_ROLES:
        return
    if shape.role is Role.SETTING and node.path not in above:
        if weight_of(node.value, shape) is not Verdict.EQUIVALENT:
            own = node.path[-1], node.value
            name, value = shape.elsewhere(node.value) if shape.elsewhere else own
            yield _Field(node, (name, spell(value)))
    else:
        for inner in node.children():
            yield from _settings_in(inner, shape.child(inner.path[-1]), read, above)


def _is_in_a_list(path: Path) -> bool:
    return any(isinstance(step, int) for step in path)
