"""Add up Gemini's partial responses, and find the texts that they continue."""

from collections.abc import Iterable, Iterator

from ...jsontext.values import Json, as_object, numbered_objects, objects
from ..framing import DONE
from ..streams import Assembly, Delta, End, append_text, child, in_order, index_of, overlay

_SOURCES = ("citationMetadata", "groundingMetadata")
"""Each piece may name more sources in these."""


def owns_event(event: dict[str, Json]) -> bool:
    return not event.keys().isdisjoint({"candidates", "promptFeedback", "usageMetadata"})


def assemble(events: Iterable[dict[str, Json]]) -> Assembly:
    assembly, events = Assembly(content_path=("candidates",)), iter(events)
    candidates: dict[int, dict[str, Json]] = {}
    for chunk in events:
        if chunk.get("error"):
            assembly.fail(chunk["error"], has_more=any(map(owns_event, events)))
            break
        if chunk.get("type") == DONE:
            assembly.note("the stream has a [DONE], which is not JSON")
        assembly.ended |= bool(as_object(chunk.get("promptFeedback")).get("blockReason"))
        overlay(assembly.value, chunk, "candidates", "type")
        for update in objects(chunk.get("candidates")):
            candidate = candidates.setdefault(index := index_of(update) or 0, {})
            if len({c["finishReason"] for c in (candidate, update) if _is_finished(c)}) > 1:
                assembly.note("a candidate ends twice, for two reasons", index, "finishReason")
            _add_to(candidate, update)
    for candidate in candidates.values():
        candidate["content"]["parts"] = join_text_parts(candidate["content"]["parts"])
    assembly.value["candidates"] = in_order(candidates)
    # There is no sentinel: the last piece of each candidate says why it finished.
    assembly.ended |= bool(candidates) and all(map(_is_finished, candidates.values()))
    return assembly


def _is_finished(candidate: dict[str, Json]) -> bool:
    return isinstance(reason := candidate.get("finishReason"), str) and reason != ""


def _add_to(candidate: dict[str, Json], update: dict[str, Json]) -> None:
    overlay(candidate, update, "content", *_SOURCES)
    content, more = child(candidate, "content", dict), as_object(update.get("content"))
    overlay(content, more, "parts")
    child(content, "parts", list).extend(objects(more.get("parts")))
    for name in _SOURCES:
        for key, value in as_object(update.get(name)).items():
            sources = child(candidate, name, dict)
            if isinstance(value, list) and isinstance(known := sources.get(key), list):
                known += [source for source in value if source not in known]
            else:
                sources[key] = value


def join_text_parts(parts: Json) -> Json:
    """Where one text part ends and the next begins is only framing. A signature closes a run."""
    if not isinstance(parts, list):
        return parts
    joined: list[Json] = []
    for part in parts:
        if joined and _continues(as_object(joined[-1]), as_object(part)):
            append_text(joined[-1], "text", part["text"])
            overlay(joined[-1], part, "text")
        else:
            joined.append(dict(part) if isinstance(part, dict) else part)
    return joined


def _continues(last: dict[str, Json], part: dict[str, Json]) -> bool:
    return (
        isinstance(last.get("text"), str)
        and isinstance(part.get("text"), str)
        and bool(last.get("thought")) == bool(part.get("thought"))
        and not last.get("thoughtSignature")
    )


def steps_in(chunk: dict[str, Json]) -> Iterator[Delta | End]:
    for at, update in numbered_objects(chunk.get("candidates")):
        candidate = index_of(update) or 0
        for position, part in numbered_objects(as_object(update.get("content")).get("parts")):
            path = ("candidates", at, "content", "parts", position)
            if "text" in part and not part.get("thought"):
                yield from Delta.at(part, "text", path, candidate, "text")
            else:
                yield End((candidate, "text"))
            # Vertex AI can stream a call's arguments, one value after another.
            arguments = as_object(part.get("functionCall")).get("partialArgs")
            for index, argument in numbered_objects(arguments):
                channel = (candidate, "argument", str(argument.get("jsonPath")))
                below = (*path, "functionCall", "partialArgs", index)
                yield from Delta.at(argument, "stringValue", below, *channel)
                if not argument.get("willContinue"):
                    yield End(channel)
        if update.get("finishReason"):
            yield End((candidate,))
