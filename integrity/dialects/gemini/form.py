"""Say what Gemini's servers and clients insist on."""

from collections.abc import Iterator
from itertools import pairwise

from ...jsontext.node import Node
from .. import form
from ..assembly import Flaw
from ..transcript import Speaker, ToolCall, ToolKind, ToolResult, Transcript, Turn

_ROLES = ("user", "model", "function", "tool")
_HISTORY = frozenset({"contents", "candidates"})


def flaws_in(body: Node, transcript: Transcript) -> Iterator[Flaw]:
    # The role of the system instruction is ignored.
    roles = form.foreign_roles(body, transcript, _ROLES)
    yield from (flaw for flaw in roles if not _HISTORY.isdisjoint(flaw.path))
    yield from form.misplaced_arguments(transcript, in_a_string=False)
    yield from form.misplaced_images(transcript, in_a_url=False)
    for turn, following in pairwise(transcript.turns):
        calls = [p for p in turn.parts if isinstance(p, ToolCall) and p.kind is ToolKind.FUNCTION]
        if calls and len(_results(following)) not in (0, len(calls)):
            yield Flaw(following.path, "the results of one turn's calls are not in one turn")
        for response in (result.node.field("response") for result in _results(following)):
            if response.exists and not isinstance(response.value, dict):
                yield form.misshapen(response, "a result")


def _results(turn: Turn) -> list[ToolResult]:
    is_clients = turn.speaker is Speaker.USER
    return [part for part in turn.parts if is_clients and isinstance(part, ToolResult)]
