"""Recognise a Chat body by its looks."""

from ...jsontext.values import Json, objects
from ..dialect import Certainty, Sign

_OWN_FIELDS = {"max_completion_tokens", "response_format", "functions", "stop", "seed"}


def recognise(body: dict[str, Json]) -> Sign | None:
    if "choices" in body:
        return Sign("response", Certainty.OWN_LAYOUT)
    if "messages" in body:
        return Sign("request", Certainty.OWN_FIELD if _has_own_field(body) else Certainty.POSSIBLE)
    if isinstance(body.get("prompt"), str | list):
        return Sign("request", Certainty.POSSIBLE, side_path="/completions")
    return None


def _has_own_field(body: dict[str, Json]) -> bool:
    messages = objects(body["messages"])
    return bool(
        body.keys() & _OWN_FIELDS
        or any("function" in tool for tool in objects(body.get("tools")))
        or any(m.get("role") in ("tool", "developer") or "tool_calls" in m for m in messages)
        or any(b.get("type") == "image_url" for m in messages for b in objects(m.get("content")))
        or (messages and messages[0].get("role") == "system")
    )
