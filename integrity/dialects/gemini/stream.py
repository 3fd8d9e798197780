"""Add up Gemini's partial responses into one response."""

from collections.abc import Iterable

from ...jsontext.values import Json, as_object, objects
from ..assembly import Assembly, append_text, child, in_order, index_of, overlay


def owns_event(event: dict[str, Json]) -> bool:
    return not event.keys().isdisjoint({"candidates", "promptFeedback", "usageMetadata"})


def assemble(events: Iterable[dict[str, Json]]) -> Assembly:
    assembly = Assembly()
    candidates: dict[int, dict[str, Json]] = {}
    for chunk in events:
        blocked = as_object(chunk.get("promptFeedback")).get("blockReason")
        assembly.ended |= bool(blocked or chunk.get("error"))
        overlay(assembly.value, chunk, "candidates", "type")
        for update in objects(chunk.get("candidates")):
            candidate = candidates.setdefault(index_of(update) or 0, {})
            overlay(candidate, update, "content")
            content, more = child(candidate, "content", dict), as_object(update.get("content"))
            overlay(content, more, "parts")
            child(content, "parts", list).extend(objects(more.get("parts")))
    for candidate in candidates.values():
        candidate["content"]["parts"] = join_text_parts(candidate["content"]["parts"])
    assembly.value["candidates"] = in_order(candidates)
    # There is no sentinel: the last piece of each candidate says why it finished.
    assembly.ended |= bool(candidates) and all(c.get("finishReason") for c in candidates.values())
    return assembly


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
