"""Recognise a Chat body by its looks."""

from ...jsontext.values import Json, objects
from ..dialect import Certainty, Sign

_OWN_FIELDS = """max_completion_tokens response_format functions stop seed n reasoning_effort
    parallel_tool_calls frequency_penalty presence_penalty logit_bias logprobs store user
    prediction modalities web_search_options prompt_cache_key"""
_OWN_MESSAGE_FIELDS = {"tool_calls", "function_call", "reasoning_content", "refusal", "name"}
_OWN_BLOCKS = ("image_url", "input_audio", "file", "refusal")


def recognise(body: dict[str, Json]) -> Sign | None:
    if "choices" in body:
        return Sign("response", Certainty.OWN_LAYOUT)
    if any("embedding" in item for item in objects(body.get("data"))):
        return Sign("response", Certainty.OWN_LAYOUT, side_path="/embeddings")
    if "messages" in body:
        if _has_own_layout(body):
            return Sign("request", Certainty.OWN_LAYOUT)
        has_own_field = not body.keys().isdisjoint(_OWN_FIELDS.split())
        is_own = has_own_field or isinstance(body.get("tool_choice"), str)
        return Sign("request", Certainty.OWN_FIELD if is_own else Certainty.POSSIBLE)
    if isinstance(body.get("prompt"), str | list):
        return Sign("request", Certainty.POSSIBLE, side_path="/completions")
    return None


def _has_own_layout(body: dict[str, Json]) -> bool:
    messages = objects(body["messages"])
    return bool(
        any("function" in tool or "custom" in tool for tool in objects(body.get("tools")))
        or any(m.get("role") in ("tool", "function", "developer") for m in messages)
        or any(m.keys() & _OWN_MESSAGE_FIELDS for m in messages)
        or any(b.get("type") in _OWN_BLOCKS for m in messages for b in objects(m.get("content")))
        or (messages and messages[0].get("role") == "system" and "system" not in body)
    )
