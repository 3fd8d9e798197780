"""Find what a translator may write in Messages, and a server refuses or a client misreads.

Many servers speak Messages, and most take more than Anthropic does. So what only Anthropic is known
to refuse is `altered`.
"""

import re
from collections.abc import Iterator, Sequence

from ...jsontext.node import Node
from ...jsontext.values import Number
from ...verdicts import Verdict
from .. import transcript as tr
from ..streams import Flaw
from ..transcript import Setting, StopReason, Transcript, Turn
from .writing import without_bounds

_CALL_ID = re.compile(r"[\w-]+", re.ASCII)
_TOOL_NAME = re.compile(r"[\w-]{1,128}", re.ASCII)
_LEAST_THINKING = 1024
_MOST_CACHE_MARKS = 4
IMAGE_FORMATS = ("png", "jpeg", "gif", "webp")


def unannounced_calls(reply: Transcript) -> Iterator[Flaw]:
    """A client that goes by the ending never runs these. Other APIs have one word for both."""
    for path, reason in reply.stop_reasons.items():
        if reason is StopReason.FINISHED and any(map(own_calls, reply.turns)):
            yield Flaw(path, "a reply that calls a tool says that it is finished", Verdict.ALTERED)


def own_calls(turn: Turn) -> list[tr.ToolCall]:
    return [call for call in turn.calls if call.kind is tr.ToolKind.FUNCTION]


def of_any_server(body: Node, transcript: Transcript) -> Iterator[Flaw]:
    for name in ("stop_sequences", "tool_choice"):
        if body.field(name).text:
            yield Flaw.misshapen(body.field(name), name)
    for turn in filter(_thinks_too_late, transcript.turns):
        yield Flaw(turn.path, "signed thinking comes after the call that it led to")


def _thinks_too_late(turn: Turn) -> bool:
    is_signed = [
        isinstance(part, tr.Thinking)
        for part in turn.parts
        if (isinstance(part, tr.Thinking) and part.signature)
        or (isinstance(part, tr.ToolCall) and part.kind is tr.ToolKind.FUNCTION)
    ]
    return any(is_signed) and not is_signed[0]


def of_anthropic(body: Node, request: Transcript) -> Iterator[Flaw]:
    found = (*_in_messages(body, request), *_in_tools(request), *_in_settings(body, request))
    return (Flaw(node.path, f"Anthropic refuses {what}", Verdict.ALTERED) for node, what in found)


def _in_messages(body: Node, request: Transcript) -> Iterator[tuple[Node, str]]:
    contents = [message.field("content") for message in body.field("messages").items()]
    yield from ((content, "an empty message") for content in contents[:-1] if not content.value)
    blocks = [block for content in (body.field("system"), *contents) for block in content.items()]
    for block in (*blocks, *(inner for b in blocks for inner in b.field("content").items())):
        if block.field("text").value == "":
            yield block, "an empty block of text"
    marks = [one.field("cache_control") for one in (*body.field("tools").items(), *blocks)]
    for mark in [mark for mark in marks if mark.exists][_MOST_CACHE_MARKS:]:
        yield mark, f"more than {_MOST_CACHE_MARKS} cache marks"
    calls = [(call.node, call.id) for turn in request.turns for call in own_calls(turn)]
    yield from ((call, "a call's id") for call in ill_named(calls, _CALL_ID))
    for media in request.media():
        if media.is_an_image and media.media_type.removeprefix("image/") not in IMAGE_FORMATS:
            yield media.node, "an image's type"


def _in_tools(request: Transcript) -> Iterator[tuple[Node, str]]:
    tools = request.functions
    for node in ill_named([(tool.node, tool.name) for tool in tools], _TOOL_NAME):
        yield node, "a tool's name"
    for tool in tools:
        is_a_union = tool.schema.field("oneOf", "anyOf", "allOf").exists
        if is_a_union or tool.schema.field("type").text != "object":
            yield tool.node, "a tool whose schema is not simply an object"
    if (form := request.answer_format) and without_bounds(form.schema.value) != form.schema.value:
        yield form.schema, "bounds in the answer's schema"


def ill_named(named: Sequence[tuple[Node, str]], allowed: re.Pattern[str]) -> Iterator[Node]:
    """Yield each whose name is not allowed, or is also a later one's."""
    last = {name: node for node, name in named}
    return (node for node, name in named if last[name] is not node or not allowed.fullmatch(name))


def _in_settings(body: Node, request: Transcript) -> Iterator[tuple[Node, str]]:
    temperature, budget = body.field("temperature"), body.at("thinking", "budget_tokens")
    if Setting.MAX_TOKENS not in request.settings:
        yield Node(None, ("max_tokens",)), "a request with no max_tokens"
    if isinstance(temperature.value, Number) and temperature.value > 1:
        yield temperature, "a temperature over 1"
    if isinstance(budget.value, Number) and budget.value < _LEAST_THINKING:
        yield budget, f"a thinking budget under {_LEAST_THINKING}"
    is_forced = body.at("tool_choice", "type").text in ("any", "tool")
    if budget.exists and (is_forced or temperature.value not in (None, 1)):
        yield budget, "a thinking budget with a forced call or a temperature"
    for stop in body.field("stop_sequences").items():
        if not stop.text.strip():
            yield stop, "a blank stop sequence"
