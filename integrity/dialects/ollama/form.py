"""Say what Ollama's server and clients insist on."""

from collections.abc import Iterator

from ...jsontext.node import Node
from .. import form
from ..assembly import Flaw
from ..transcript import Transcript

_ROLES = ("system", "user", "assistant", "tool")


def flaws_in_chat(body: Node, transcript: Transcript) -> Iterator[Flaw]:
    if (response := body.field("response")).text:
        yield form.misshapen(response, "the reply")
    yield from _flaws_in(body, transcript)


def flaws_in_generate(body: Node, transcript: Transcript) -> Iterator[Flaw]:
    if (message := body.field("message")).exists:
        yield form.misshapen(message, "the reply")
    yield from _flaws_in(body, transcript)


def _flaws_in(body: Node, transcript: Transcript) -> Iterator[Flaw]:
    yield from form.foreign_roles(body, transcript, _ROLES)
    yield from form.misplaced_arguments(transcript, in_a_string=False)
    yield from form.misplaced_images(transcript, in_a_url=False)
    yield from form.capital_types(transcript)
    for message in (*body.field("messages").items(), body.field("message")):
        if isinstance((content := message.field("content")).value, list):
            yield form.misshapen(content, "a message's content")
