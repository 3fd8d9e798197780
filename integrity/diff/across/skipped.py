"""Find content that a payload's transcript does not hold, and that was therefore not compared.

Where an API has two fields for one thing, as Gemini has `systemInstruction` and
`system_instruction`, its reader takes the first. A body may fill in both, and hopdiff cannot know
which of them the server reads.
"""

from collections.abc import Iterable, Iterator

from ...dialects.segments import Form, all_segments
from ...dialects.shape import BINARY, CODE_ROLES, REASONING, Role, Shape
from ...dialects.transcript import Part, Tool, ToolCall, ToolKind, ToolResult
from ...jsontext.node import Node
from ...jsontext.pointers import Path
from ...jsontext.values import spell
from ...verdicts import Verdict
from ..differences import Difference
from .side import Side

_CONTENT_ROLES = CODE_ROLES | {Role.PROSE, Role.DOCUMENT}
_CONTENT_NOUNS = (BINARY.noun, REASONING.noun)


def skipped_differences(sent: Side, received: Side) -> Iterator[Difference]:
    """Report each skipped field, unless the other side has it unchanged and skips it too."""
    before, after = _skipped(sent), _skipped(received)
    for value, path in (after | before).items():
        if value not in before or value not in after:
            yield Difference(path, "not compared", Verdict.UNVERIFIED, Role.OPAQUE, "field")


def _skipped(side: Side) -> dict[str, Path]:
    """Map the value of each skipped field, as JSON text, to its place."""
    transcript, shape = side.transcript, side.endpoint.shape(side.direction)
    parts = [part for _, part in transcript.parts()]
    parts += filter(None, [*transcript.tools, transcript.answer_format])
    read = {node.path for node in _nodes_read(parts) if node.exists}
    entered = {path[:depth] for path in read for depth in range(len(path) + 1)}
    return {spell(f.value): f.path for f in _skipped_below(Node(side.body), shape, read, entered)}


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
    strings = (s for s in all_segments(node.value, shape) if s.form is Form.STRING and s.text)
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
