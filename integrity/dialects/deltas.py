"""Say where a reply has text that its client acts on, and how a stream cuts that text up."""

from collections.abc import Callable, Hashable, Iterable, Set
from typing import NamedTuple

from ..jsontext.pointers import Path
from ..jsontext.values import Json
from .shape import Shape

Channel = tuple[Hashable, ...]
"""It names one text that comes in pieces, such as one choice's answer or one call's arguments."""


class Delta(NamedTuple):
    """The string at `path` in an event continues a channel. Thinking is never one."""

    channel: Channel
    path: Path
    text: str


class End(NamedTuple):
    """No more text comes in any channel whose name begins with this."""

    channel: Channel = ()


class Deltas(NamedTuple):
    acted_on: Shape
    """It fits a whole reply and every event. Its prose and tool calls get their values back."""

    steps_in: Callable[[dict[str, Json]], Iterable[Delta | End]]

    address_keys: Set[str] = frozenset()
    """Below an event's top level, these fields say which channel a delta belongs to."""


def delta_at(holder: dict[str, Json], key: str, path: Path, *channel: Hashable) -> list[Delta]:
    """`holder` stands at `path` in its event. The list is empty unless `key` holds a string."""
    text = holder.get(key)
    return [Delta(channel, (*path, key), text)] if isinstance(text, str) else []


def continuation(event: Json, path: Path, text: str, deltas: Deltas) -> tuple[Json, Path]:
    """Make an event that adds `text` to the channel of a delta, and says nothing else.

    Return it with the path of its own delta.
    """

    def pruned(value: Json, rest: Path) -> Json:
        if not rest:
            return text
        inner = pruned(value[rest[0]], rest[1:])
        if isinstance(value, list):
            return [inner]
        is_top = value is event
        kept = {
            key: member
            for key, member in value.items()
            if (is_top or key in deltas.address_keys) and not isinstance(member, dict | list)
        }
        return kept | {rest[0]: inner}

    return pruned(event, path), tuple(0 if isinstance(step, int) else step for step in path)
