"""Compare what two replies say about themselves: why they ended, and their errors."""

from collections.abc import Iterator
from itertools import zip_longest

from ...dialects.shape import Role
from ...dialects.transcript import StopReason, Text, ToolCall
from ...jsontext.node import Node
from ...jsontext.pointers import Path
from ...jsontext.values import Json
from ...verdicts import Verdict
from ..differences import Difference
from .side import Side


def outcome_differences(sent: Side, received: Side) -> Iterator[Difference]:
    before, after = sent.transcript, received.transcript
    if before.error.value and after.error.value:
        message = before.error.field("message").text or before.error.text
        if not received.holds(message):
            shown = after.error.field("message").text or after.error.value
            yield _changed(before.error.path, Verdict.ALTERED, "error", message, shown)
    elif not before.error.value and not after.error.value:
        yield from _ending_differences(sent, received)


def _ending_differences(sent: Side, received: Side) -> Iterator[Difference]:
    has_calls = any(isinstance(part, ToolCall) for _, part in received.transcript.parts())
    # Some servers say that they have finished after a call, and some that they have called without.
    right_word = StopReason.TOOL_CALLS if has_calls else StopReason.FINISHED
    endings = zip_longest(_endings(sent), _endings(received), fillvalue=((), None))
    for (path, before), (other_path, after) in endings:
        is_normal = before in (StopReason.FINISHED, StopReason.TOOL_CALLS, None)
        if before is not after and not (is_normal and after is right_word):
            old, new = _word_at(sent, path), _word_at(received, other_path)
            has_no_word = before is StopReason.OTHER and after is not None
            verdict = Verdict.ALTERED if has_no_word else Verdict.CORRUPTED
            yield _changed(path or other_path, verdict, "ending", old, new)


def _endings(side: Side) -> list[tuple[Path, StopReason | None]]:
    """One API says in its ending that the model refused, and another marks the text."""
    parts = side.transcript.parts()
    refusal = next((p.node.path for _, p in parts if isinstance(p, Text) and p.is_refusal), None)
    return [
        (refusal, StopReason.FILTERED) if refusal and why is StopReason.FINISHED else (path, why)
        for path, why in side.transcript.stop_reasons.items()
    ]


def _word_at(side: Side, path: Path) -> Json:
    return Node(side.body).at(*path).value if path else None


def _changed(path: Path, verdict: Verdict, noun: str, before: Json, after: Json) -> Difference:
    role = Role.SETTING if verdict is Verdict.ALTERED else Role.OPAQUE
    return Difference(path, "changed", verdict, role, noun, before, after)
