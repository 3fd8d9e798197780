"""This is OpenAI Chat Completions, with the older endpoints beside it.

This folder may use the loose files of `dialects`, and nothing of another API's.
"""

from ..dialect import USUAL_PLACES, Dialect, GenAiNames, Place, SidePath
from ..framing import Spelling
from ..provider import Provider
from . import deltas, form, reading, shapes, signs, stream, writing

OPENAI = Provider(
    name="openai",
    url="https://api.openai.com",
    hosts=r"api\.openai\.com",
    base_url_variables=("OPENAI_BASE_URL",),
    # aider reads this one.
    other_variables=("OPENAI_API_BASE",),
    key_variable="OPENAI_API_KEY",
    version_path="/v1",
)
SDK_MISREADS = {Spelling.BYTE_ORDER_MARK, Spelling.NO_JSON}

DIALECT = Dialect(
    name="openai-chat",
    provider=OPENAI,
    main_path="/chat/completions",
    side_paths=[
        SidePath("/completions", shapes.LEGACY_REQUEST, has_ending=True),
        SidePath("/(embeddings|moderations)", shapes.INPUT_REQUEST),
    ],
    side_results=("data", "results"),
    request=shapes.REQUEST,
    reply=shapes.REPLY,
    history_path=("messages",),
    read_request=reading.read_request,
    read_reply=reading.read_reply,
    places={*USUAL_PLACES, Place.AUDIO, Place.CALL_IDS, Place.FREE_FORM_TOOLS},
    sdk_misreads=SDK_MISREADS,
    usage_switch="include_usage",
    owns_event=stream.owns_event,
    assemble=stream.assemble,
    deltas=deltas.DELTAS,
    flaws_in=form.flaws_in,
    recognise=signs.recognise,
    writer=writing.WRITER,
    gen_ai=GenAiNames(
        side_operations={"text_completion": "/completions", "embeddings": "/embeddings"}
    ),
)
