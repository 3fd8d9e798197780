"""Say what Chat's servers and clients insist on."""

from collections.abc import Iterator

from ...jsontext.node import Node
from .. import form
from ..assembly import Flaw
from ..transcript import Transcript

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_ENDINGS = ("stop", "length", "tool_calls", "function_call", "content_filter")


def flaws_in(body: Node, transcript: Transcript) -> Iterator[Flaw]:
    yield from form.foreign_roles(body, transcript, _ROLES)
    yield from form.foreign_endings(body, transcript, _ENDINGS)
    yield from form.misplaced_arguments(transcript, in_a_string=True)
    yield from form.misplaced_images(transcript, in_a_url=True)
    yield from form.capital_types(transcript)
    yield from form.results_kept_waiting(transcript, lambda calling, turn: turn is not calling)
    for node in [*body.field("tools").items(), body.field("tool_choice")]:
        if node.field("name").exists and not node.field("function", "custom").exists:
            yield form.misshapen(node, "a tool or the choice of one")
