"""Say where the prose, tool traffic and settings of an Ollama payload are."""

from dataclasses import replace

from ...jsontext.values import Json
from ..openai_chat.shapes import FUNCTION
from ..shape import (
    BINARY,
    BOOKKEEPING,
    DOCUMENT,
    ENDING,
    ERROR,
    MODEL,
    OPAQUE,
    PROSE,
    REASONING,
    REPORTED,
    SCHEMA,
    TOOL_CALL,
    TOOL_NAME,
    TOOL_RESULT,
    Role,
    Shape,
    chosen,
    constant,
    extend,
    many,
    record,
    setting,
    tagged,
    text_blocks,
)


def _content(text: Shape) -> Shape:
    """Ollama takes only a string. Other applications on the same path take blocks too."""
    return many(replace(tagged("type", text_blocks(text), OPAQUE), role=text.role), text.role)


_IMAGES = Shape(Role.OPAQUE, "image", items=BINARY)
_CALL = record(
    "tool call",
    id=OPAQUE,
    type=constant("function"),
    function=record("tool call", index=BOOKKEEPING, name=TOOL_NAME, arguments=TOOL_CALL),
)
_MESSAGE = record(
    "message",
    role=OPAQUE,
    content=_content(PROSE),
    thinking=REASONING,
    images=_IMAGES,
    tool_calls=many(_CALL),
    tool_name=OPAQUE,
    tool_call_id=OPAQUE,
)
_BY_ROLE = {
    "tool": extend(_MESSAGE, content=_content(TOOL_RESULT)),
    "assistant": replace(_MESSAGE, by_model=True),
}


def _message(message: dict[str, Json]) -> Shape:
    """The server takes a role in any case."""
    return _BY_ROLE.get(str(message.get("role")).lower(), _MESSAGE)


_ANY_REQUEST = record(
    model=MODEL,
    # It is the word "json", or else a schema.
    format=Shape(Role.SETTING, choose=lambda _: SCHEMA),
    options=record(),
    stream=setting(True),
    logprobs=setting(False),
)
CHAT_REQUEST = extend(
    _ANY_REQUEST,
    messages=many(chosen(_message)),
    tools=many(record("tool", type=constant("function"), function=FUNCTION)),
)
GENERATE_REQUEST = extend(
    _ANY_REQUEST,
    system=PROSE,
    prompt=PROSE,
    suffix=PROSE,
    template=DOCUMENT,
    context=OPAQUE,
    images=_IMAGES,
    raw=setting(False),
)
EMBEDDING_REQUEST = record(model=MODEL, input=PROSE, prompt=PROSE, truncate=setting(True))

_DURATIONS = ("total", "load", "prompt_eval", "eval")
REPLY = record(
    model=MODEL,
    created_at=BOOKKEEPING,
    message=extend(_MESSAGE, role=constant("assistant")),
    response=PROSE,
    thinking=REASONING,
    image=BINARY,
    context=OPAQUE,
    done=ENDING,
    done_reason=ENDING,
    prompt_eval_count=REPORTED,
    eval_count=REPORTED,
    error=ERROR,
    **{f"{name}_duration": BOOKKEEPING for name in _DURATIONS},
)
