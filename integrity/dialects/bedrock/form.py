"""Say what the servers and clients of Converse insist on."""

from collections.abc import Iterator

from ...jsontext.node import Node
from .. import form
from ..assembly import Flaw
from ..transcript import Speaker, Transcript
from .reading import STOP_REASONS

_ROLES = ("system", "user", "assistant")


def flaws_in(body: Node, transcript: Transcript) -> Iterator[Flaw]:
    yield from form.foreign_roles(body, transcript, _ROLES)
    yield from form.foreign_endings(body, transcript, STOP_REASONS)
    yield from form.misplaced_arguments(transcript, in_a_string=False)
    yield from form.misplaced_images(transcript, in_a_url=False)
    yield from form.capital_types(transcript)
    yield from form.results_kept_waiting(transcript, lambda _, turn: turn.speaker is Speaker.USER)
    contents = (message.field("content") for message in body.field("messages").items())
    for content in (body.field("system"), *contents):
        if content.text or any(block.field("type").exists for block in content.items()):
            yield form.misshapen(content, "a message's content")
