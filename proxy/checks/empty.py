"""A reply that ends as if all were well, and holds neither an answer nor a call."""

from collections.abc import Iterator

from ...integrity.dialects.reading import count
from ...integrity.dialects.transcript import Part, Setting, Speaker, StopReason, Text, Thinking
from ...integrity.evidence.thinking import has_thinking_tag, is_only_thinking
from ...integrity.history import HistoryTurn
from ...integrity.jsontext.node import ABSENT, Node
from ..alerts import Alert
from .seen import Seen

_NORMAL = {StopReason.FINISHED, StopReason.TOOL_CALLS}
_LONGEST_STOP_TOKENS = 20


def empty_reply(seen: Seen) -> Iterator[Alert]:
    if answer_parts(seen) or not (ended_normally(seen) and seen.step):
        return
    if _has_a_reason(seen, seen.step.turn):
        return
    has_thought, written = thinks(seen), seen.reply.usage.output_tokens
    message = (
        f"the reply ended normally with {'thinking, but ' * has_thought}no answer and no tool call."
        + (f" The server counted {written:,} output tokens." if written else "")
        + " The model may have written none, or something beyond the last tap lost it."
    )
    yield Alert(
        "reply.empty", message, {"command": seen.probe_command}, once_for=(seen.route, seen.model)
    )


def _has_a_reason(seen: Seen, turn: HistoryTurn) -> bool:
    settings, assembly = turn.request.head.settings, seen.assembly
    limit = count(settings.get(Setting.MAX_TOKENS, ABSENT))
    # Most APIs have one word for the end of a turn and for a `stop` that hit.
    is_end_of_turn = "end_turn" in ending_words(seen)
    is_claude = is_end_of_turn or "claude" in f"{seen.model} {seen.reply.model}".lower()
    written = (seen.reply.usage.output_tokens or 0) - (seen.reply.usage.reasoning_tokens or 0)
    may_have_hit = not is_end_of_turn and (written <= _LONGEST_STOP_TOKENS or thinks(seen))
    return bool(
        not turn.sent  # It only has Ollama load a model, or has an agent go on.
        or turn.sent[-1].is_models  # A prefill may be the whole answer.
        or (limit is not None and (seen.reply.usage.output_tokens or 0) >= limit)
        or (settings.get(Setting.STOP, ABSENT).value and may_have_hit)
        or (is_claude and any(entry.is_result for entry in turn.sent[turn.ending :]))
        or (assembly and assembly.unknown_events)
    )


def ended_normally(seen: Seen) -> bool:
    reasons = set(seen.reply.stop_reasons.values())
    return seen.is_answered and bool(reasons) and reasons <= _NORMAL and not seen.reply.error.value


def ending_words(seen: Seen) -> list[str]:
    """Return why each choice ended, as the server spelled it."""
    assembly = seen.assembly
    body = Node(assembly.value) if assembly else ABSENT
    return [body.at(*path).text for path in seen.reply.stop_reasons]


def thinks(seen: Seen) -> bool:
    reply = seen.reply
    return has_thinking_tag(reply.text) or any(
        isinstance(part, Thinking) for _, part in reply.parts()
    )


def answer_parts(seen: Seen) -> list[Part]:
    """Return all that the model gave, other than thinking and blank text."""
    return [
        part
        for speaker, part in seen.reply.parts()
        if speaker is not Speaker.USER and not isinstance(part, Thinking)
        if not isinstance(part, Text) or _says_anything(part.node.text)
    ]


def _says_anything(text: str) -> bool:
    return bool(text.strip()) and not is_only_thinking(text)
