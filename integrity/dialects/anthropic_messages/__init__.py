"""This is Anthropic Messages, at Anthropic and on Vertex AI.

This folder may use the loose files of `dialects`, and nothing of another API's.
"""

from ..dialect import USUAL_PLACES, Dialect, GenAiNames, Place, SidePath
from ..framing import Spelling
from ..provider import Provider
from ..transcript import Signer
from ..vertex import on_vertex
from . import deltas, form, reading, shapes, signs, stream, writing

DIALECT = Dialect(
    name="anthropic-messages",
    provider=Provider(
        name="anthropic",
        url="https://api.anthropic.com",
        hosts=r"api\.anthropic\.com",
        base_url_variables=("ANTHROPIC_BASE_URL",),
        key_variable="ANTHROPIC_API_KEY",
        key_header="x-api-key",
        required_headers={"anthropic-version": "2023-06-01"},
    ),
    other_providers=[
        on_vertex("anthropic-vertex", "ANTHROPIC_VERTEX_BASE_URL", "CLOUD_ML_REGION", "/v1")
    ],
    main_path="/messages|/publishers/anthropic/models/[^/]+:(streamR|r)awPredict",
    side_paths=[
        SidePath("/messages/count_tokens", shapes.REQUEST),
        SidePath("/publishers/anthropic/models/count-tokens:rawPredict", shapes.REQUEST),
        SidePath("/messages/batches", shapes.BATCH_REQUEST),
        SidePath("/complete", shapes.LEGACY_REQUEST, has_ending=True),
    ],
    side_results=("completion",),
    # OpenAI's Assistants API has a /messages of its own.
    lookalike_path="/threads/[^/]+/messages",
    request=shapes.REQUEST,
    reply=shapes.REPLY,
    history_path=("messages",),
    read_request=reading.read_request,
    read_reply=reading.read_reply,
    places={*USUAL_PLACES, Place.CALL_IDS, Place.ERROR_FLAG},
    signers={Signer.ANTHROPIC},
    sdk_misreads={Spelling.BYTE_ORDER_MARK, Spelling.MISNAMED},
    owns_event=stream.owns_event,
    assemble=stream.assemble,
    deltas=deltas.DELTAS,
    flaws_in=form.flaws_in,
    recognise=signs.recognise,
    writer=writing.WRITER,
    gen_ai=GenAiNames(side_operations={"text_completion": "/complete"}),
    # On a 400, Claude Code strips features one by one and then falls back to older models.
    refusal_status=424,
)
