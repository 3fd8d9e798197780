"""Find every difference between a payload and its translation."""

from ...dialects.dialect import Place
from ...dialects.shape import Role
from ...dialects.transcript import Text, ToolResult
from ...verdicts import Verdict
from ..differences import Difference
from .conversation import conversation_differences, text_differences
from .outcome import outcome_differences
from .settings import setting_differences
from .side import Side
from .skipped import skipped_differences
from .tools import answer_format_differences, tool_differences

_NOT_COMPARED = Difference((), "not compared", Verdict.UNVERIFIED, Role.OPAQUE, "content")


def translation_differences(sent: Side, received: Side) -> list[Difference]:
    if not (sent.is_conversation and received.is_conversation):
        are_alike = sent.is_conversation == received.is_conversation
        return [*(text_differences(sent, received) if are_alike else ()), _NOT_COMPARED]
    found = [
        *conversation_differences(sent, received),
        *tool_differences(sent, received),
        *answer_format_differences(sent, received),
        *outcome_differences(sent, received),
        *setting_differences(sent, received),
        *skipped_differences(sent, received),
    ]
    if sent.is_reply or received.has_place_for(Place.TURNS) or _has_lost_a_text(sent, received):
        return found
    # A translator writes roles, calls and tools into the one text, by a template of its own.
    kept = [difference for difference in found if difference.verdict is not Verdict.CORRUPTED]
    return kept if len(kept) == len(found) else [*kept, _NOT_COMPARED]


def _has_lost_a_text(sent: Side, received: Side) -> bool:
    texts = (part for _, part in sent.transcript.parts() if isinstance(part, Text | ToolResult))
    return not all(received.holds(string.text) for part in texts for string in part.said())
