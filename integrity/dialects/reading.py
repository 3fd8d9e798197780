"""The APIs' readers have these steps in common."""

from collections.abc import Callable, Iterable, Mapping

from ..jsontext.node import Node
from ..jsontext.pointers import Path
from ..jsontext.values import Number
from .segments import segments
from .shape import TOOL_TRAFFIC, Role, Shape
from .transcript import (
    Document,
    Other,
    Part,
    Setting,
    Speaker,
    StopReason,
    Structured,
    Text,
    Transcript,
    Turn,
)

_MOST_TOKENS = 2**30
_SPEAKERS = {
    "system": Speaker.SYSTEM,
    "developer": Speaker.SYSTEM,
    "assistant": Speaker.ASSISTANT,
    "model": Speaker.ASSISTANT,
}


def speaker_of(message: Node, unnamed: Speaker) -> Speaker:
    """A tool answers in the user's place."""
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


def each(kind: Callable[[Node], Part], *nodes: Node) -> list[Part]:
    """Return a part of that kind for each of the nodes that holds anything."""
    return [kind(node) for node in nodes if node.value]


def with_parts(*turns: Turn) -> list[Turn]:
    return [turn for turn in turns if turn.parts]


def settings_given(settings: Mapping[Setting, Node]) -> dict[Setting, Node]:
    return {name: node for name, node in settings.items() if node.exists}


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
        for path, role, text in segments(body.value, shape, kinds)
    ]
    return Transcript(turns, model=body.field("model").text)
