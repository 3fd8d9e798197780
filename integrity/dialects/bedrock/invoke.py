"""InvokeModel takes each model's own body. For Claude that is Messages, with a few differences.

The model and whether to stream are in the path, the version and the betas are in the body, and
each event of a stream comes in a binary frame.
"""

from dataclasses import replace

import msgspec

from ...jsontext.node import Node
from ...jsontext.values import Json
from ..anthropic_messages import DIALECT as MESSAGES
from ..anthropic_messages import shapes
from ..dialect import Certainty, Dialect, Sign
from ..shape import ADDRESS, BOOKKEEPING, ERROR, extend
from ..transcript import Transcript
from . import service
from .frames import ChunkFrames

_METHOD = "/invoke(-with-response-stream)?"
_OF_ANOTHER_VENDOR = r"/model/(?!.*(anthropic|claude)).*[a-z\d]\.[a-z].*"
"""A model's id has its vendor's name before a dot. An ARN with no such id may be Claude's."""

_IN_THE_BODY_ONLY_HERE = ("anthropic_version", "anthropic_beta")


def beside(converse: Dialect) -> Dialect:
    return replace(
        MESSAGES,
        provider=service.PROVIDER,
        other_providers=(),
        main_path=f"/model/.+{_METHOD}",
        side_paths=(),
        lookalike_path=_OF_ANOTHER_VENDOR + _METHOD,
        shares_its_path=True,
        model_in_path=service.MODEL_IN_PATH,
        request=extend(shapes.LEGACY_REQUEST, anthropic_version=ADDRESS),
        reply=extend(
            shapes.REPLY, message=ERROR, **{"amazon-bedrock-invocationMetrics": BOOKKEEPING}
        ),
        read_reply=_read_reply,
        framings=(ChunkFrames,),
        sdk_misreads=frozenset(),
        asks_for_stream=service.asks_for_stream,
        recognise=_recognise,
        writer=converse.writer._replace(reply=MESSAGES.writer.reply, events=MESSAGES.writer.events),
        in_usual_form=lambda body: {k: body[k] for k in body if k not in _IN_THE_BODY_ONLY_HERE},
        called_as=converse.name,
        gen_ai=converse.gen_ai,
    )


def _read_reply(body: Node) -> Transcript:
    return msgspec.structs.replace(MESSAGES.read_reply(body), error=service.error_in(body))


def _recognise(body: dict[str, Json]) -> Sign | None:
    is_own = str(body.get("anthropic_version")).startswith("bedrock")
    return Sign("request", Certainty.OWN_THROUGHOUT) if is_own else None
