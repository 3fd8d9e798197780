"""This is Ollama's own API. Its two forms are chat, and generate, which takes one prompt.

This folder may use the loose files of `dialects`, and what `openai_chat` knows about tools.
"""

from dataclasses import replace

from ..dialect import Dialect, GenAiNames, Place, SidePath
from ..framing import JsonLines, Spelling
from ..provider import Provider
from . import deltas, form, host, reading, shapes, signs, stream, writing

DIALECT = Dialect(
    name="ollama",
    provider=Provider(
        name="ollama",
        url=host.as_url(""),
        base_url_variables=("OLLAMA_HOST",),
        # aider and LiteLLM read this one.
        other_variables=("OLLAMA_API_BASE",),
        key_variable="OLLAMA_API_KEY",
        as_url=host.as_url,
    ),
    main_path="/api/chat",
    side_paths=[SidePath("/api/embed(dings)?", shapes.EMBEDDING_REQUEST)],
    side_results=("embedding", "embeddings", "data"),
    # Many applications have an /api/chat or an /api/generate of their own.
    shares_its_path=True,
    request=shapes.CHAT_REQUEST,
    reply=shapes.REPLY,
    history_path=("messages",),
    read_request=reading.read_chat_request,
    read_reply=reading.read_reply,
    places={Place.TURNS},
    framings=(JsonLines,),
    sdk_misreads={Spelling.BLANK_LINE, Spelling.BYTE_ORDER_MARK, Spelling.UNICODE_BREAK},
    asks_for_stream=lambda path, body: body.get("stream") is not False,
    owns_event=stream.is_of_chat,
    assemble=stream.assemble,
    deltas=deltas.DELTAS,
    flaws_in=form.flaws_in_chat,
    recognise=signs.recognise_chat,
    writer=writing.WRITER,
    gen_ai=GenAiNames(side_operations={"embeddings": "/api/embed(dings)?"}),
)

OTHER_FORMS = [
    replace(
        DIALECT,
        main_path="/api/generate",
        side_paths=(),
        request=shapes.GENERATE_REQUEST,
        history_path=("prompt",),
        read_request=reading.read_generate_request,
        places=frozenset(),
        keeps_history=True,
        owns_event=stream.is_of_generate,
        flaws_in=form.flaws_in_generate,
        recognise=signs.recognise_generate,
        writer=writing.GENERATE_WRITER,
        gen_ai=GenAiNames(operation="text_completion"),
    )
]
