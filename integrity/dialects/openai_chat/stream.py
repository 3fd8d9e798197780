"""Add up the chunks of a Chat stream into a completion."""

from collections.abc import Iterable

from ...jsontext.values import Json, as_object, objects
from ..assembly import Assembly, append_text, child, in_order, index_of, overlay
from ..framing import DONE

# Servers send these whole, some of them in every chunk. All other strings come in pieces.
_WHOLE = frozenset({"role", "id", "type", "format"})


def owns_event(event: dict[str, Json]) -> bool:
    return "choices" in event


def assemble(events: Iterable[dict[str, Json]]) -> Assembly:
    assembly = Assembly()
    choices: dict[int, dict[str, Json]] = {}
    for chunk in events:
        assembly.ended |= chunk.get("type") == DONE or bool(chunk.get("error"))
        overlay(assembly.value, chunk, "choices", "type")
        for update in objects(chunk.get("choices")):
            choice = choices.setdefault(index_of(update) or 0, {})
            overlay(choice, update, "delta", "message", "logprobs", "text")
            append_text(choice, "text", update.get("text"))
            _merge(child(choice, "message", dict), as_object(update.get("delta")))
            _merge(choice, {"logprobs": update.get("logprobs")})
    assembly.value["choices"] = in_order(choices)
    # Some compatible servers never send [DONE]. With every choice finished, nothing is missing.
    assembly.ended |= bool(choices) and all(c.get("finish_reason") for c in choices.values())
    return assembly


def _merge(target: dict[str, Json], delta: dict[str, Json]) -> None:
    for key, value in delta.items():
        if isinstance(value, dict):
            _merge(child(target, key, dict), value)
        elif isinstance(value, list):
            for item in value:
                _merge_item(child(target, key, list), item, continues_last=key == "tool_calls")
        elif isinstance(value, str) and key not in _WHOLE:
            if not (key == "name" and value == target.get(key)):
                append_text(target, key, value)
        elif value not in (None, ""):
            target[key] = value


def _merge_item(items: list[Json], item: Json, continues_last: bool) -> None:
    """Parallel tool calls interleave, and `index` says which one a piece belongs to."""
    if isinstance(item, dict) and ("index" in item or continues_last):
        for earlier in reversed(objects(items)):
            if earlier.get("index") == item.get("index"):
                if item.get("id") and earlier.get("id") not in (None, item["id"]):
                    # Some servers number every call 0, and then a new id starts a new call.
                    break
                return _merge(earlier, item)
    return items.append(item)
