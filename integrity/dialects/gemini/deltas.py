"""Find the texts that Gemini's partial responses continue."""

from collections.abc import Iterator

from ...jsontext.values import Json, as_object, numbered_objects
from ..assembly import index_of
from ..deltas import Delta, Deltas, End, delta_at
from .shapes import REPLY


def _steps_in(chunk: dict[str, Json]) -> Iterator[Delta | End]:
    for at, update in numbered_objects(chunk.get("candidates")):
        candidate = index_of(update) or 0
        for position, part in numbered_objects(as_object(update.get("content")).get("parts")):
            path = ("candidates", at, "content", "parts", position)
            if "text" in part and not part.get("thought"):
                yield from delta_at(part, "text", path, candidate, "text")
            else:
                yield End((candidate, "text"))
            # Vertex AI can stream a call's arguments, one value after another.
            arguments = as_object(part.get("functionCall")).get("partialArgs")
            for index, argument in numbered_objects(arguments):
                channel = (candidate, "argument", str(argument.get("jsonPath")))
                below = (*path, "functionCall", "partialArgs", index)
                yield from delta_at(argument, "stringValue", below, *channel)
                if not argument.get("willContinue"):
                    yield End(channel)
        if update.get("finishReason"):
            yield End((candidate,))


DELTAS = Deltas(REPLY, _steps_in, address_keys={"index", "role", "jsonPath", "willContinue"})
