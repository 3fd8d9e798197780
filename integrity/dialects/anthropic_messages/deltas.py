"""Find the texts that the events of a Messages stream continue."""

from collections.abc import Iterator

from ...jsontext.values import Json, as_object
from ..assembly import index_of
from ..deltas import Delta, Deltas, End, delta_at
from .shapes import ACTED_ON


def _steps_in(event: dict[str, Json]) -> Iterator[Delta | End]:
    match event.get("type"):
        case "content_block_delta":
            delta = as_object(event.get("delta"))
            yield from delta_at(delta, "text", ("delta",), index_of(event))
            yield from delta_at(delta, "partial_json", ("delta",), index_of(event))
        case "content_block_stop":
            yield End((index_of(event),))
        case "completion":
            yield from delta_at(event, "completion", (), "completion")
        case "message_delta" | "message_stop" | "error":
            yield End()


DELTAS = Deltas(ACTED_ON, _steps_in, address_keys={"type"})
