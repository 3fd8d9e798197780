"""Recognise a Messages body by its looks."""

from ...jsontext.values import Json, objects
from ..dialect import Certainty, Sign

_OWN_BLOCKS = {"tool_use", "tool_result", "thinking", "redacted_thinking", "image", "document"}
_OWN_FIELDS = {"system", "stop_sequences", "anthropic_version"}


def recognise(body: dict[str, Json]) -> Sign | None:
    if "stop_reason" in body or body.get("type") in ("message", "error"):
        return Sign("response", Certainty.OWN_FIELD)
    if "messages" not in body:
        return None
    blocks = {
        str(b.get("type")) for m in objects(body["messages"]) for b in objects(m.get("content"))
    }
    has_own_tools = any("input_schema" in tool for tool in objects(body.get("tools")))
    if blocks & _OWN_BLOCKS or body.keys() & _OWN_FIELDS or has_own_tools:
        return Sign("request", Certainty.OWN_LAYOUT)
    is_claude = "claude" in str(body.get("model"))
    return Sign("request", Certainty.LIKELY if is_claude else Certainty.POSSIBLE)
