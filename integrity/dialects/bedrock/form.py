"""Say what the servers and clients of Converse insist on."""

from collections.abc import Iterator

from ...jsontext.node import Node
from .. import form
from ..assembly import Flaw
from ..transcript import Media, Speaker, Transcript
from .reading import STOP_REASONS

_ROLES = ("system", "user", "assistant")
_IMAGE_FORMATS = ("png", "jpeg", "gif", "webp")


def flaws_in(body: Node, transcript: Transcript) -> Iterator[Flaw]:
    yield from form.foreign_roles(body, transcript, _ROLES)
    yield from form.foreign_endings(body, transcript, STOP_REASONS)
    yield from form.misplaced_arguments(transcript, in_a_string=False)
    yield from form.misplaced_images(transcript, in_a_url=False)
    yield from form.capital_types(transcript)
    yield from form.results_kept_waiting(transcript, lambda _, turn: turn.speaker is Speaker.USER)
    yield from _wrong_fields(body, transcript)
    contents = (message.field("content") for message in body.field("messages").items())
    for content in (body.field("system"), *contents):
        if content.text or any(block.field("type").exists for block in content.items()):
            yield form.misshapen(content, "a message's content")


def _wrong_fields(body: Node, transcript: Transcript) -> Iterator[Flaw]:
    for message in body.field("messages").items():
        if not message.field("role").exists:
            yield Flaw(message.path, "a message has no role")
    for _, part in transcript.parts():
        is_an_image = isinstance(part, Media) and part.node.path[-1] == "image"
        if is_an_image and part.node.field("format").text not in _IMAGE_FORMATS:
            yield Flaw(part.node.path, "an image's format is not one that Converse takes")
    if (answer := transcript.answer_format) and not body.at(*answer.schema.path).text:
        yield form.misshapen(answer.schema, "the answer's schema")
