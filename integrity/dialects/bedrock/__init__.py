"""This is Amazon Bedrock: its own API, Converse, and Messages as InvokeModel serves it for Claude.

This folder may use the loose files of `dialects`, and `anthropic_messages`.
"""

from ..dialect import USUAL_PLACES, Dialect, GenAiNames, Place, SidePath
from ..transcript import Signer
from . import deltas, form, invoke, reading, service, shapes, signs, stream, writing
from .frames import EventFrames

DIALECT = Dialect(
    name="bedrock-converse",
    provider=service.PROVIDER,
    main_path="/model/.+/converse(-stream)?",
    side_paths=[
        SidePath(
            "/model/.+/count-tokens",
            shapes.COUNT_REQUEST,
            packed_at=("input", "invokeModel", "body"),
        )
    ],
    model_in_path=service.MODEL_IN_PATH,
    request=shapes.REQUEST,
    reply=shapes.REPLY,
    history_path=("messages",),
    read_request=reading.read_request,
    read_reply=reading.read_reply,
    places={*USUAL_PLACES, Place.AUDIO, Place.VIDEO, Place.CALL_IDS, Place.ERROR_FLAG},
    signers={Signer.ANTHROPIC},
    framings=(EventFrames,),
    asks_for_stream=service.asks_for_stream,
    owns_event=stream.owns_event,
    assemble=stream.assemble,
    deltas=deltas.DELTAS,
    flaws_in=form.flaws_in,
    recognise=signs.recognise,
    writer=writing.WRITER,
    gen_ai=GenAiNames("aws.bedrock"),
)

OTHER_FORMS = [invoke.beside(DIALECT)]
