"""A transcript in a form that a test can write down."""

from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from hopdiff.integrity.dialects.transcript import Text
from hopdiff.integrity.jsontext.node import pointer

from .wire import exact


def read(api, body, direction="request"):
    return MAIN_ENDPOINTS[api].transcript(exact(body), direction)


def outline_of(transcript):
    """Each part as its speaker, its kind and its pointer."""
    return [
        f"{speaker} {type(part).__name__} {pointer(part.node.path)}"
        for speaker, part in transcript.parts()
    ]


def parts_of(transcript, kind=Text):
    return [part for _, part in transcript.parts() if isinstance(part, kind)]


def said_in(transcript):
    return [string.text for _, part in transcript.parts() for string in part.said()]


def request_for(prompt, api, model, stream=False):
    writer = MAIN_ENDPOINTS[api].dialect.writer
    return writer.with_settings(writer.request(prompt), model, {}, stream)
