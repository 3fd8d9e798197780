"""Find the texts that the lines of an Ollama stream continue. A call always comes whole."""

from collections.abc import Iterator

from ...jsontext.values import Json, as_object
from ..deltas import Delta, Deltas, End, delta_at
from .shapes import REPLY


def _steps_in(line: dict[str, Json]) -> Iterator[Delta | End]:
    yield from delta_at(as_object(line.get("message")), "content", ("message",), "text")
    yield from delta_at(line, "response", (), "text")
    if line.get("done") or line.get("error"):
        yield End()


DELTAS = Deltas(REPLY, _steps_in, address_keys={"role"})
