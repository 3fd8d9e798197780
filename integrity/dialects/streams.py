"""What a stream's events add up to, and which texts they deliver in pieces.

An assembler never raises on an odd event, because whatever arrived is what the client had. Nor does
it hide one. Where the API's official SDK would fail, or would make something else of the stream,
the assembler notes a flaw, and then reads on as the sender must have meant it.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence, Set
from enum import IntEnum, auto
from typing import NamedTuple, Self

import msgspec

from ..jsontext.node import Node, Path
from ..jsontext.values import Json
from ..verdicts import Verdict
from .framing import Event, Framer
from .shape import Shape

KEEP_ALIVES = ("ping", "keepalive", "heartbeat")


class Flaw(NamedTuple):
    path: Path
    what: str
    verdict: Verdict = Verdict.CORRUPTED

    is_common: bool = False
    """Some servers stream like this themselves, and most clients cope."""

    @classmethod
    def misshapen(cls, node: Node, name: str) -> Self:
        return cls(node.path, f"{name} has another API's shape")


class FatalFlaw(Flaw):
    """Common as it may be, it leaves the official SDK nowhere to put the answer."""


class Assembly(msgspec.Struct):
    value: Json = {}

    content_path: Path = ()
    """The model's output is here. A flaw that has no narrower place is shown at this one."""

    ended: bool = False
    """Whether the API's terminal event arrived. An error event is one."""

    contradictions: dict[Path, tuple[Json, Json]] = {}
    """Where a snapshot first disagrees with what came before, the earlier and the later value."""

    superseded: dict[Path, str] = {}
    """Clients act on these, though `value` lacks them: a preview, or a signature's earlier form."""

    flaws: set[Flaw] = set()

    framing: type[Framer] | None = None
    """None if the body was not a stream."""

    events: Sequence[Event] = ()
    unreadable_events: tuple[str, ...] = ()

    unknown_events: list[Json] = []
    """Some client may act on these, so a hop that changes, drops or adds one is `unverified`."""

    def pass_over(self, event: dict[str, Json], *bookkeeping: str) -> None:
        """Keep an event, or a part of one, that the assembler has no place for."""
        if event and event.get("type") not in KEEP_ALIVES:
            self.unknown_events.append({k: v for k, v in event.items() if k not in bookkeeping})

    def note(self, what: str, *below: str | int, is_common: bool = False) -> None:
        """Note a flaw at a place in the model's output."""
        self.flaws.add(Flaw((*self.content_path, *below), what, is_common=is_common))

    def note_quirk(self, what: str, *path: str | int) -> None:
        """Note a flaw that real servers have, and that affects only metadata such as the usage."""
        self.flaws.add(Flaw(path, what, Verdict.ALTERED, is_common=True))

    def fail(self, error: Json, has_more: bool) -> None:
        """End the stream at an error event. `has_more` says whether content followed it.

        That is a flaw, because SDKs raise at the error while other clients go on reading.
        """
        self.value["error"], self.ended = error, True
        if has_more:
            self.flaws.add(Flaw(("error",), "the stream goes on after its error"))


def append_text(target: dict[Json, Json], key: Json, delta: Json) -> None:
    if isinstance(delta, str):
        # Once it is popped, the string has one reference, and CPython grows it in place.
        text = target.pop(key, None)
        text = text if isinstance(text, str) else ""
        text += delta
        target[key] = text


def child(target: dict[str, Json], key: str, kind: type) -> Json:
    """Return the list or object under `key`, and make one if something else is there."""
    if not isinstance(target.get(key), kind):
        target[key] = kind()
    return target[key]


def overlay(target: dict[str, Json], update: dict[str, Json], *skip: str) -> None:
    """Later events repeat fields, and a null in them does not take back a value."""
    for key, value in update.items():
        if key not in skip and (value is not None or key not in target):
            target[key] = value


def index_of(item: dict[str, Json], key: str = "index") -> int | None:
    try:
        return int(item[key]) if 0 <= item[key] < 2**31 else None
    except (KeyError, TypeError, ArithmeticError):
        return None


def in_order(by_index: dict[int, Json]) -> list[Json]:
    return [by_index[index] for index in sorted(by_index)]


Channel = tuple[Hashable, ...]
"""Names one text that comes in pieces, such as one choice's answer or one call's arguments."""


class Delta(NamedTuple):
    """The string at `path` in an event continues a channel. Thinking is never one."""

    channel: Channel
    path: Path
    text: str

    @classmethod
    def at(cls, holder: dict[str, Json], key: str, path: Path, *channel: Hashable) -> list[Self]:
        """`holder` stands at `path` in its event. The list is empty unless `key` holds a string."""
        text = holder.get(key)
        return [cls(channel, (*path, key), text)] if isinstance(text, str) else []


class End(NamedTuple):
    """No more text comes in any channel whose name begins with this."""

    channel: Channel = ()


class CallPiece(NamedTuple):
    """An event says something of a tool call, which is open until an `End` names it."""

    call: Channel

    arguments: str = ""
    """Where no event closes a call, this is its next piece of JSON, whose last brace does."""


class Closing(IntEnum):
    """An event makes the reply look complete."""

    FINISH = auto()
    """It says why the model stopped. The usage, or other choices, may follow."""

    LAST_FINISH = auto()
    """The same, in an API that has no terminal event."""

    TERMINAL = auto()


Mark = CallPiece | End | Closing


class Deltas(NamedTuple):
    acted_on: Shape
    """Fits a whole reply and every event. Its prose and tool calls get their values back."""

    steps_in: Callable[[dict[str, Json]], Iterable[Delta | End]]

    marks_in: Callable[[dict[str, Json]], Iterable[Mark]]
    """Finds what block mode holds back. Errors and the sentinel are alike in every API."""

    keep_alive: bytes = b": keep-alive\n\n"
    """In server-sent events, every client of the API passes over this."""

    address_keys: Set[str] = frozenset()
    """Below an event's top level, these fields say which channel a delta belongs to."""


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
