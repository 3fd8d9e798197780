"""InvokeModel takes each model's own body. For Claude that is Messages, with a few differences.

The model and whether to stream are in the path, the version and the betas are in the body, and
each event of a stream comes in a binary frame.
"""

from collections.abc import Iterator
from dataclasses import replace

import msgspec

from ...jsontext.node import Node
from ...jsontext.values import Json
from ..anthropic_messages import DIALECT as MESSAGES
from ..anthropic_messages import LEGACY_REQUEST, REPLY
from ..dialect import Certainty, Dialect, Sign, Wrapping
from ..shape import ADDRESS, BOOKKEEPING, ERROR, extend
from ..streams import Flaw
from ..transcript import Transcript
from .stream import ChunkFrames

_METHOD = "/invoke(-with-response-stream)?"
_OF_ANOTHER_VENDOR = r"/model/(?!.*(anthropic|claude)).*([a-z]{2}|ai21)\.[a-z][a-z0-9].*"
"""A model's id has its vendor's name before a dot. An ARN with no such id may be Claude's."""


def beside(converse: Dialect) -> Dialect:
    def read_reply(body: Node) -> Transcript:
        error = converse.read_reply(body).error
        return msgspec.structs.replace(MESSAGES.read_reply(body), error=error)

    return replace(
        MESSAGES,
        provider=converse.provider,
        other_providers=(),
        main_path=f"/model/.+{_METHOD}",
        side_paths=(),
        lookalike_path=_OF_ANOTHER_VENDOR + _METHOD,
        shares_its_path=True,
        model_in_path=converse.model_in_path,
        request=extend(LEGACY_REQUEST, anthropic_version=ADDRESS),
        reply=extend(REPLY, message=ERROR, **{"amazon-bedrock-invocationMetrics": BOOKKEEPING}),
        read_reply=read_reply,
        framings=(ChunkFrames,),
        sdk_misreads=frozenset(),
        asks_for_stream=converse.asks_for_stream,
        flaws_in=_flaws_in,
        recognise=_recognise,
        writer=converse.writer._replace(reply=MESSAGES.writer.reply, events=MESSAGES.writer.events),
        wrapping=Wrapping(MESSAGES, {"model", "stream", "anthropic_version"}, {"anthropic_beta"}),
        called_as=converse.name,
        gen_ai=converse.gen_ai,
    )


def _flaws_in(body: Node, transcript: Transcript) -> Iterator[Flaw]:
    yield from MESSAGES.flaws_in(body, transcript)
    if body.field("messages").exists and not body.field("anthropic_version").exists:
        yield Flaw(("anthropic_version",), "Bedrock needs anthropic_version in the body")


def _recognise(body: dict[str, Json]) -> Sign | None:
    is_own = str(body.get("anthropic_version")).startswith("bedrock")
    return Sign("request", Certainty.OWN_THROUGHOUT) if is_own else None
