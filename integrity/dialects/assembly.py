"""The APIs' assemblers share these steps, and each gives what its stream adds up to.

An assembler never raises on an odd event, because whatever arrived is what the client had.
"""

from typing import NamedTuple

import msgspec

from ..jsontext.pointers import Path
from ..jsontext.values import Json
from .framing import Framer


class Contradiction(NamedTuple):
    """A contradiction is a place where a stream's deltas and its own closing snapshot disagree."""

    path: Path
    deltas: Json
    snapshot: Json


class Assembly(msgspec.Struct):
    value: Json = {}

    ended: bool = False
    """This says whether the API's terminal event arrived. An error event is one."""

    contradictions: list[Contradiction] = []

    framing: type[Framer] | None = None
    """This is None if the body was not a stream."""

    unreadable_events: tuple[str, ...] = ()
    """This has the text of each event that holds no JSON object."""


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
