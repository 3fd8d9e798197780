"""This is OpenAI Responses.

This folder may use the loose files of `dialects`, and what it shares with `openai_chat`.
"""

from ..dialect import USUAL_PLACES, Dialect, Place, SidePath
from ..framing import Spelling
from ..openai_chat import OPENAI, SDK_MISREADS
from . import deltas, form, reading, shapes, signs, stream, writing

DIALECT = Dialect(
    name="openai-responses",
    provider=OPENAI,
    main_path="/responses",
    side_paths=[
        SidePath("/responses/input_tokens", shapes.REQUEST),
        SidePath("/responses/compact", shapes.REQUEST, holds_history=True),
        SidePath("/conversations(/[^/]+/items)?", shapes.ITEMS_REQUEST, holds_history=True),
    ],
    side_results=("data", "output"),
    request=shapes.REQUEST,
    reply=shapes.REPLY,
    history_path=("input",),
    read_request=reading.read_request,
    read_reply=reading.read_reply,
    places={*USUAL_PLACES, Place.CALL_IDS, Place.FREE_FORM_TOOLS},
    keeps_history=True,
    history_in_path=r"/(?:responses|conversations)/(?!compact$|input_tokens$)[^/]+(?:/\w+)?$",
    sdk_misreads=SDK_MISREADS | {Spelling.UNTYPED},
    owns_event=stream.owns_event,
    assemble=stream.assemble,
    deltas=deltas.DELTAS,
    flaws_in=form.flaws_in,
    recognise=signs.recognise,
    writer=writing.WRITER,
)
