"""Find the texts that the chunks of a Chat stream continue."""

from collections.abc import Iterator

from ...jsontext.values import Json, as_object, numbered_objects
from ..assembly import index_of
from ..deltas import Delta, Deltas, End, delta_at
from .shapes import ACTED_ON


def _steps_in(chunk: dict[str, Json]) -> Iterator[Delta | End]:
    for at, update in numbered_objects(chunk.get("choices")):
        choice, delta = index_of(update) or 0, as_object(update.get("delta"))
        path = ("choices", at, "delta")
        yield from delta_at(update, "text", path[:2], choice, "text")
        yield from delta_at(delta, "content", path, choice, "content")
        yield from delta_at(delta, "refusal", path, choice, "refusal")
        if legacy := as_object(delta.get("function_call")):
            yield from delta_at(legacy, "arguments", (*path, "function_call"), choice, "call")
        for position, call in numbered_objects(delta.get("tool_calls")):
            for kind, key in (("function", "arguments"), ("custom", "input")):
                holder, below = as_object(call.get(kind)), (*path, "tool_calls", position, kind)
                yield from delta_at(holder, key, below, choice, "call", index_of(call))
        if update.get("finish_reason"):
            yield End((choice,))


DELTAS = Deltas(ACTED_ON, _steps_in, address_keys={"index"})
