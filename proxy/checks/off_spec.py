"""A reply that does not keep to what its request laid down."""

import re
from collections.abc import Iterator

from ...integrity.dialects import transcript as tr
from ...integrity.dialects.reading import count
from ...integrity.dialects.transcript import Setting, ToolKind, Transcript
from ...integrity.evidence.thinking import after_thinking
from ...integrity.jsontext.node import ABSENT, pointer
from ...integrity.jsontext.values import Json, as_object, parse_if_json
from ..alerts import Alert
from .empty import answer_parts, ended_normally, thinks
from .malformed import ReplyFault, first_of_each_kind, function_calls, is_broken_json
from .seen import Seen

_WORD = re.compile(r"[\u3040-\ud7af]{1,6}|[^\W\u3040-\ud7af]+")
"""Each takes a token at least. The range is of East Asian scripts, which may have no spaces."""

_NAMED = re.compile(rb'[nN]ame\\?"\s*:\s*\\?"(?=([^"\\]*+)\\?")')
_SLACK_SHARE, _SLACK_TOKENS = 1.1, 4
_IGNORED = "Something beyond the last tap probably drops or ignores that setting."
_UNENFORCED = "The server may not enforce the schema, or the model was not shown all of it."


def off_spec_reply(seen: Seen) -> Iterator[Alert]:
    if not (seen.is_answered and (head := seen.head)) or seen.reply.error.value:
        return
    faults = [*_past_limit(seen, head), *_past_stop(seen, head)]
    if ended_normally(seen):
        faults += [*_in_numbers(seen, head), *_in_choice(seen, head)]
        faults += [*_in_calls(seen, head), *_in_format(seen, head)]
    yield from first_of_each_kind("reply.off_spec", faults, seen)


def _setting(head: Transcript, setting: Setting) -> Json:
    return head.settings.get(setting, ABSENT).value


def _past_limit(seen: Seen, head: Transcript) -> Iterator[ReplyFault]:
    """Thinking may lie outside the limit, so a count shows it only where all thinking is told."""
    limit, reply = count(head.settings.get(Setting.MAX_TOKENS, ABSENT)), seen.reply
    if not limit or 0 < (reply.usage.output_tokens or 0) <= limit or _has_own_tools(head):
        return
    arguments = (s.text for call in function_calls(seen) for s in call.inputs()[0].strings())
    words = len(_WORD.findall(" ".join([after_thinking(reply.text), *arguments])))
    # A server that stopped for the limit keeps to it, however it counts.
    thought = reply.usage.reasoning_tokens
    if (thought or (thought == 0 and not thinks(seen))) and not reply.hit_token_cap:
        words = max(words, (reply.usage.output_tokens or 0) - thought)
    if words > (limit * _SLACK_SHARE + _SLACK_TOKENS) * max(len(reply.stop_reasons), 1):
        said = f"the limit is {limit:,} tokens, and the answer took at least {words:,}."
        yield ReplyFault("token_limit", f"{said} {_IGNORED}")


def _past_stop(seen: Seen, head: Transcript) -> Iterator[ReplyFault]:
    """Some servers leave the sequence itself at the end."""
    for stop in filter(None, _setting(head, Setting.STOP) or ()):
        for text in tr.of_kind(tr.Text, answer_parts(seen)):
            if after_thinking(text.node.text).lstrip().partition(stop)[2].strip():
                yield ReplyFault(
                    "stop", f"the answer goes on after a stop sequence. {_IGNORED}", stop
                )


def _in_numbers(seen: Seen, head: Transcript) -> Iterator[ReplyFault]:
    asked, given = count(head.settings.get(Setting.CHOICES, ABSENT)), len(seen.reply.stop_reasons)
    if asked and asked != given:
        yield ReplyFault(
            "choices", f"the request asks for {asked} choices, and got {given}. {_IGNORED}"
        )
    is_serial = _setting(head, Setting.PARALLEL_TOOL_CALLS) is False
    if is_serial and (calls := len(function_calls(seen))) > given:
        said = f"the request forbids parallel calls, and the reply makes {calls}."
        yield ReplyFault("parallel_calls", f"{said} {_IGNORED}")


def _in_choice(seen: Seen, head: Transcript) -> Iterator[ReplyFault]:
    choice, called = _setting(head, Setting.TOOL_CHOICE), function_calls(seen)
    mode, allowed = next(iter(as_object(choice).items()), (choice, ()))
    if mode == "none" and called:
        yield ReplyFault(
            "tool_choice", f"tool_choice forbids calls, and the reply makes one. {_IGNORED}"
        )
    if _has_own_tools(head):
        return
    is_due = mode == "required" and head.tools and not _setting(head, Setting.STOP)
    if is_due and _is_plain_answer(seen, head):
        yield ReplyFault("tool_choice", f"tool_choice demands a call, and none came. {_IGNORED}")
    for call in (c for c in called if allowed and c.name.text not in allowed and not c.namespace):
        said = "the reply calls another tool than tool_choice allows."
        yield ReplyFault("tool_choice", f"{said} {_IGNORED}", call.name.text)


def _in_calls(seen: Seen, head: Transcript) -> Iterator[ReplyFault]:
    for call in function_calls(seen):
        name, place = call.name.text, pointer(call.node.path)
        tools = [tool for tool in head.tools if tool.name == name]
        arguments = call.inputs()[0].value or {}
        if not tools and _is_unknown(seen, head, name):
            said = f"the call at {place} is of a tool that was not offered."
            cause = "The model made it up, or something beyond the last tap added or renamed it."
            yield ReplyFault("unknown_tool", f"{said} {cause}", name)
        # Namespaces may share a name, and what is no JSON is `reply.malformed`.
        elif len(tools) == 1 and arguments is not call.arguments.text:
            what = f"the call at {place} breaks its tool's schema"
            yield from _in_value("tool_schema", what, tools[0], arguments)


def _is_unknown(seen: Seen, head: Transcript, name: str) -> bool:
    """A history offers a tool by an earlier call, by a search's result, or in a message."""
    if not head.tools or head.stored_context or _has_own_tools(head):
        return False
    return not name or (name.isascii() and name.encode() not in seen.once(_names_in_request))


def _names_in_request(seen: Seen) -> set[bytes]:
    return set(_NAMED.findall(seen.exchange.requests[seen.exchange.last_tap].body or b""))


def _in_format(seen: Seen, head: Transcript) -> Iterator[ReplyFault]:
    form = _setting(head, Setting.OUTPUT_FORMAT) or (head.answer_format and "json")
    if form != "json" or not (_is_plain_answer(seen, head) and seen.step):
        return
    if (sent := seen.step.turn.sent) and sent[-1].is_models:  # It is a prefill.
        return
    # Where a reply is several messages, only the last is the answer.
    texts = [
        "".join(t.node.text for t in tr.of_kind(tr.Text, one.parts)) for one in seen.reply.turns
    ]
    for text in list(filter(str.strip, texts))[-len(seen.reply.stop_reasons) :]:
        answer = after_thinking(text) if is_broken_json(text) else text
        if is_broken_json(answer):
            said = "the request asks for JSON, and the answer is not JSON."
            yield ReplyFault("json", f"{said} {_IGNORED}", text[:200])
        elif head.answer_format and (value := parse_if_json(answer)) is not answer:
            what = "the answer breaks its schema"
            yield from _in_value("output_schema", what, head.answer_format, value)


def _in_value(kind: str, what: str, tool: tr.Tool, value: Json) -> Iterator[ReplyFault]:
    # The library is slow to import, and most commands never need it.
    from .schema import breach_of

    if tool.schema.value and (breach := breach_of(tool.schema.value, value)):
        place = f"{tool.name} {breach.pointer}".strip()
        yield ReplyFault(kind, f"{what}, at the keyword {breach.keyword!r}. {_UNENFORCED}", place)


def _is_plain_answer(seen: Seen, head: Transcript) -> bool:
    """It is all text, and neither a refusal nor JSON that a `stop` may have cut short."""
    parts = [part for part in answer_parts(seen) if not isinstance(part, tr.Citation)]
    is_text = all(isinstance(part, tr.Text) and not part.is_refusal for part in parts)
    may_be_cut = _setting(head, Setting.STOP) and seen.reply.text.lstrip().startswith(("{", "["))
    return bool(parts) and is_text and not may_be_cut


def _has_own_tools(head: Transcript) -> bool:
    """The server may then make several passes, and calls that the request does not name."""
    return head.may_be_added_to or any(tool.kind is ToolKind.BUILT_IN for tool in head.tools)
