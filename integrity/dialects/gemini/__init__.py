"""This is Gemini, at Google AI and on Vertex AI.

This folder may use the loose files of `dialects`, and nothing of another API's.
"""

from ..dialect import Dialect, GenAiNames, Place, Provider, SidePath
from ..framing import JsonArray, LenientServerSentEvents, Spelling
from ..transcript import Signer
from . import deltas, form, reading, shapes, signs, stream, writing

DIALECT = Dialect(
    name="gemini",
    provider=Provider(
        name="gemini",
        url="https://generativelanguage.googleapis.com",
        base_url_variables=("GOOGLE_GEMINI_BASE_URL",),
        key_variable="GEMINI_API_KEY",
        key_header="x-goog-api-key",
    ),
    main_path=":(streamG|g)enerateContent",
    side_paths=[
        SidePath(":countTokens", shapes.COUNT_REQUEST),
        SidePath("/cachedContents", shapes.REQUEST, holds_history=True),
        SidePath(":embedContent", shapes.EMBEDDING_REQUEST),
        SidePath(":batchEmbedContents", shapes.EMBEDDINGS_REQUEST),
        SidePath(":batchGenerateContent", shapes.batch_of(shapes.REQUEST)),
        SidePath(":asyncBatchEmbedContent", shapes.batch_of(shapes.EMBEDDING_REQUEST)),
    ],
    model_in_path=r"/models/([^/]+):\w+$",
    request=shapes.REQUEST,
    reply=shapes.REPLY,
    history_field="contents",
    read_request=reading.read_request,
    read_reply=reading.read_reply,
    places={Place.AUDIO, Place.VIDEO},
    signers={Signer.GOOGLE},
    # Without `alt=sse`, Gemini streams its partial responses as one JSON array.
    framings=(LenientServerSentEvents, JsonArray),
    sdk_misreads=set(Spelling) - {Spelling.MISNAMED, Spelling.UNTYPED},
    asks_for_stream=lambda path, body: "streamGenerate" in path,
    owns_event=stream.owns_event,
    assemble=stream.assemble,
    deltas=deltas.DELTAS,
    flaws_in=form.flaws_in,
    recognise=signs.recognise,
    writer=writing.WRITER,
    gen_ai=GenAiNames("gcp.gemini", "generate_content", {"embeddings": "embedContents?"}),
)
