"""Recognise a Messages body by its looks."""

from ...jsontext.values import Json, as_object, objects
from ..dialect import Certainty, Sign

_OWN_BLOCKS = {"tool_use", "tool_result", "thinking", "redacted_thinking", "image", "document"}
_OWN_CHOICES = ("auto", "any", "tool", "none")
_OWN_FIELDS = {"stop_sequences", "anthropic_version", "output_config", "context_management"}


def recognise(body: dict[str, Json]) -> Sign | None:
    if "stop_reason" in body or body.get("type") in ("message", "error"):
        return Sign("response", Certainty.OWN_FIELD)
    if "messages" not in body:
        return None
    blocks = {
        str(b.get("type")) for m in objects(body["messages"]) for b in objects(m.get("content"))
    }
    has_own_tools = any("input_schema" in tool for tool in objects(body.get("tools")))
    if blocks & _OWN_BLOCKS or has_own_tools or "system" in body:
        return Sign("request", Certainty.OWN_LAYOUT)
    # Servers of other APIs have a `thinking` too, but none with a budget in it.
    has_budget = "budget_tokens" in as_object(body.get("thinking"))
    has_own_choice = as_object(body.get("tool_choice")).get("type") in _OWN_CHOICES
    if body.keys() & _OWN_FIELDS or has_budget or has_own_choice:
        return Sign("request", Certainty.OWN_FIELD)
    is_claude = "claude" in str(body.get("model"))
    return Sign("request", Certainty.LIKELY if is_claude else Certainty.POSSIBLE)
