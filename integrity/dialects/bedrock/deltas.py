"""Find the texts that the events of a Converse stream continue.

An event's name is in its frame and not in its JSON, so here an event is known by its fields.
"""

from collections.abc import Iterator

from ...jsontext.values import Json, as_object
from ..assembly import index_of
from ..deltas import Delta, Deltas, End, delta_at
from .shapes import ACTED_ON


def _steps_in(event: dict[str, Json]) -> Iterator[Delta | End]:
    block, delta = index_of(event, "contentBlockIndex"), as_object(event.get("delta"))
    yield from delta_at(delta, "text", ("delta",), block)
    yield from delta_at(as_object(delta.get("toolUse")), "input", ("delta", "toolUse"), block)
    if not event.keys() & {"start", "delta"}:
        yield End() if block is None else End((block,))


DELTAS = Deltas(ACTED_ON, _steps_in)
