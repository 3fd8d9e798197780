"""This is Gemini, at Google AI, on Vertex AI and in Code Assist's envelope.

This folder may use the loose files of `dialects`, and nothing of another API's.
"""

from ..dialect import USUAL_PLACES, Dialect, GenAiNames, Place, SidePath
from ..framing import JsonArray, LenientServerSentEvents, Spelling
from ..provider import Provider
from ..transcript import Signer
from ..vertex import on_vertex
from . import code_assist, deltas, form, reading, shapes, signs, stream, writing

DIALECT = Dialect(
    name="gemini",
    provider=Provider(
        name="gemini",
        url="https://generativelanguage.googleapis.com",
        hosts=r"generativelanguage\.googleapis\.com",
        base_url_variables=("GOOGLE_GEMINI_BASE_URL",),
        key_variable="GEMINI_API_KEY",
        key_header="x-goog-api-key",
    ),
    other_providers=[on_vertex("vertex", "GOOGLE_VERTEX_BASE_URL", "GOOGLE_CLOUD_LOCATION", "")],
    main_path=":(streamG|g)enerateContent",
    side_paths=[
        SidePath(":countTokens", shapes.COUNT_REQUEST),
        SidePath(":computeTokens", shapes.TOKENS_REQUEST),
        SidePath(":predict(LongRunning)?", shapes.PREDICT_REQUEST),
        SidePath("/cachedContents", shapes.REQUEST, holds_history=True),
        SidePath(":embedContent", shapes.EMBEDDING_REQUEST),
        SidePath(":batchEmbedContents", shapes.EMBEDDINGS_REQUEST),
        SidePath(":batchGenerateContent", shapes.batch_of(shapes.REQUEST)),
        SidePath(":asyncBatchEmbedContent", shapes.batch_of(shapes.EMBEDDING_REQUEST)),
    ],
    side_results=("embedding", "embeddings", "predictions", "tokensInfo"),
    model_in_path=r"/models/([^/]+):\w+$",
    request=shapes.REQUEST,
    reply=shapes.REPLY,
    history_path=("contents",),
    read_request=reading.read_request,
    read_reply=reading.read_reply,
    places={*USUAL_PLACES, Place.AUDIO, Place.VIDEO},
    signers={Signer.GOOGLE},
    # Without `alt=sse`, Gemini streams its partial responses as one JSON array.
    framings=(LenientServerSentEvents, JsonArray),
    sdk_misreads=set(Spelling) - {Spelling.MISNAMED, Spelling.UNTYPED, Spelling.BLANK_LINE},
    asks_for_stream=lambda path, body: "streamGenerate" in path,
    owns_event=stream.owns_event,
    assemble=stream.assemble,
    deltas=deltas.DELTAS,
    flaws_in=form.flaws_in,
    recognise=signs.recognise,
    writer=writing.WRITER,
    gen_ai=GenAiNames("gcp.gemini", "generate_content", {"embeddings": "embedContents?|:predict"}),
)

OTHER_FORMS = [code_assist.around(DIALECT)]
