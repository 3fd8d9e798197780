"""Say what the servers and clients of Messages insist on."""

from collections.abc import Iterator

from ...jsontext.node import Node
from .. import form
from ..assembly import Flaw
from ..transcript import Speaker, Thinking, ToolCall, ToolKind, Transcript, Turn
from .reading import STOP_REASONS

_ROLES = ("system", "user", "assistant")


def flaws_in(body: Node, transcript: Transcript) -> Iterator[Flaw]:
    yield from form.foreign_roles(body, transcript, _ROLES)
    yield from form.foreign_endings(body, transcript, STOP_REASONS)
    yield from form.misplaced_arguments(transcript, in_a_string=False)
    yield from form.misplaced_images(transcript, in_a_url=False)
    yield from form.capital_types(transcript)
    yield from form.results_kept_waiting(transcript, lambda _, turn: turn.speaker is Speaker.USER)
    for name in ("stop_sequences", "tool_choice"):
        if body.field(name).text:
            yield form.misshapen(body.field(name), name)
    for turn in filter(_thinks_too_late, transcript.turns):
        yield Flaw(turn.path, "signed thinking comes after the call that it led to")


def _thinks_too_late(turn: Turn) -> bool:
    is_signed = [
        isinstance(part, Thinking)
        for part in turn.parts
        if (isinstance(part, Thinking) and part.signature)
        or (isinstance(part, ToolCall) and part.kind is ToolKind.FUNCTION)
    ]
    return any(is_signed) and not is_signed[0]
