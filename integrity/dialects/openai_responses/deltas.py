"""Find the texts that the events of a Responses stream continue."""

from collections.abc import Iterator

from ...jsontext.values import Json, as_object
from ..assembly import index_of
from ..deltas import Delta, Deltas, End, delta_at
from .shapes import ACTED_ON, streamed_by


def _steps_in(event: dict[str, Json]) -> Iterator[Delta | End]:
    kind = str(event.get("type"))
    # Some servers give an item's id and not its index.
    item = index_of(event, "output_index") if "output_index" in event else _id_of_item(event)
    if kind.endswith(".delta") and streamed_by(kind):
        part = index_of(event, "content_index"), index_of(event, "command_index")
        yield from delta_at(event, "delta", (), item, kind, part)
    elif kind.endswith(".done"):
        yield End((item,))
    if "response" in event or kind == "error":
        yield End()


def _id_of_item(event: dict[str, Json]) -> str:
    return str(event.get("item_id") or as_object(event.get("item")).get("id"))


DELTAS = Deltas(ACTED_ON, _steps_in)
