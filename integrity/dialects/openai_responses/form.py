"""Say what the servers and clients of Responses insist on."""

from collections.abc import Iterator

from ...jsontext.node import Node
from .. import form
from ..assembly import Flaw
from ..transcript import Transcript

_ROLES = ("system", "developer", "user", "assistant")


def flaws_in(body: Node, transcript: Transcript) -> Iterator[Flaw]:
    yield from form.foreign_roles(body, transcript, _ROLES)
    yield from form.misplaced_arguments(transcript, in_a_string=True)
    yield from form.misplaced_images(transcript, in_a_url=True)
    yield from form.capital_types(transcript)
    for node in [*body.field("tools").items(), body.field("tool_choice")]:
        if node.field("function").exists and not node.field("name").exists:
            yield form.misshapen(node, "a tool or the choice of one")
