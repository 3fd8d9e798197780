"""Find every difference between a payload and its translation."""

from ...dialects.shape import Role
from ...verdicts import Verdict
from ..differences import Difference
from .conversation import conversation_differences, text_differences
from .outcome import outcome_differences
from .settings import setting_differences
from .side import Side
from .tools import answer_format_differences, tool_differences

_NOT_COMPARED = Difference((), "not compared", Verdict.UNVERIFIED, Role.OPAQUE, "content")


def translation_differences(sent: Side, received: Side) -> list[Difference]:
    if not (sent.is_conversation and received.is_conversation):
        are_alike = sent.is_conversation == received.is_conversation
        return [*(text_differences(sent, received) if are_alike else ()), _NOT_COMPARED]
    return [
        *conversation_differences(sent, received),
        *tool_differences(sent, received),
        *answer_format_differences(sent, received),
        *outcome_differences(sent, received),
        *setting_differences(sent, received),
    ]
