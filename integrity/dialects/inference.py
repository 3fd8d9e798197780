"""Tell from a body which API it speaks, and whether it is a request or a reply."""

import re
from typing import NamedTuple

from ..errors import Unreadable
from ..jsontext.values import Json, as_object, decode_text, objects, parse
from .dialect import Api, Direction
from .framing import is_event_stream
from .registry import Endpoint, find_endpoint

_STREAM_SIGNS: dict[Api, re.Pattern[bytes]] = {
    "anthropic-messages": re.compile(rb'(event: ?|"type": ?")(message_start|content_block_)'),
    "openai-responses": re.compile(rb'(event: ?|"type": ?")response\.'),
    "gemini": re.compile(rb'"(candidates|promptFeedback)": ?'),
    "openai-chat": re.compile(rb'"choices": ?'),
}
_ANTHROPIC_BLOCKS = {
    "tool_use",
    "tool_result",
    "thinking",
    "redacted_thinking",
    "image",
    "document",
}
_ANTHROPIC_FIELDS = {"system", "stop_sequences", "anthropic_version"}
_CHAT_FIELDS = {"max_completion_tokens", "response_format", "functions", "stop", "seed"}


class Guess(NamedTuple):
    apis: tuple[Api, ...] = ()
    """Those that the body could be, likeliest first. Empty if nothing tells."""

    direction: Direction | None = None

    endpoint: Endpoint | None = None
    """If it is not the API's main one."""


def guess(body: bytes) -> Guess:
    if is_event_stream(body):
        signs = [
            (found.start(), api)
            for api, sign in _STREAM_SIGNS.items()
            if (found := sign.search(body))
        ]
        return Guess((min(signs)[1],) if signs else (), "response")
    try:
        value = parse(decode_text(body))
    except Unreadable:
        return Guess()
    return _guess_value(as_object(value[0] if isinstance(value, list) and value else value))


def _guess_value(body: dict[str, Json]) -> Guess:
    if "choices" in body:
        return Guess(("openai-chat",), "response")
    if body.keys() & {"candidates", "promptFeedback"}:
        return Guess(("gemini",), "response")
    if "output" in body or body.get("object") == "response":
        return Guess(("openai-responses",), "response")
    if "stop_reason" in body or body.get("type") in ("message", "error"):
        return Guess(("anthropic-messages",), "response")
    if "contents" in body:
        return Guess(("gemini",), "request")
    if "messages" in body:
        return Guess(_apis_with_messages(body), "request")
    if body.keys() & {"input", "instructions", "previous_response_id"}:
        return Guess(("openai-responses",), "request")
    if "prompt" in body:
        return Guess(("openai-chat",), "request", find_endpoint("/completions"))
    return Guess((), "response" if "error" in body else None)


def _apis_with_messages(body: dict[str, Json]) -> tuple[Api, ...]:
    messages, tools = objects(body["messages"]), objects(body.get("tools"))
    blocks = {str(b.get("type")) for m in messages for b in objects(m.get("content"))}
    if (
        blocks & _ANTHROPIC_BLOCKS
        or body.keys() & _ANTHROPIC_FIELDS
        or any("input_schema" in t for t in tools)
    ):
        return ("anthropic-messages",)
    if (
        "image_url" in blocks
        or body.keys() & _CHAT_FIELDS
        or any("function" in tool for tool in tools)
        or any(m.get("role") in ("tool", "developer") or "tool_calls" in m for m in messages)
        or (messages and messages[0].get("role") == "system")
    ):
        return ("openai-chat",)
    if "claude" in str(body.get("model")):
        return ("anthropic-messages", "openai-chat")
    return ("openai-chat", "anthropic-messages")


def choose_apis(sent: tuple[Api, ...], received: tuple[Api, ...]) -> tuple[Api, Api]:
    """The same API for both sides whenever both allow it."""
    sent = sent or received or ("openai-chat",)
    common = [api for api in sent if api in (received or sent)]
    return (common[0], common[0]) if common else (sent[0], received[0])
