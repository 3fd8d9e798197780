"""Ollama's own API: its payloads, and how they are read.

Its two forms are chat, and generate, which takes one prompt.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from ...jsontext.node import ABSENT, Node
from ...jsontext.values import Json, as_object, objects
from ..dialect import Certainty, Dialect, Feature, GenAiNames, Provider, SidePath, Sign
from ..framing import JsonLines, Spelling
from ..openai_chat import FUNCTION, read_tool
from ..reading import (
    after_calls,
    content_of,
    each,
    foreign_forms,
    meaning,
    misshapen,
    settings_in,
    speaker_of,
    stop_reasons_of,
    stop_sequences,
    token_count,
    with_parts,
)
from ..shape import (
    BINARY,
    BOOKKEEPING,
    DOCUMENT,
    ENDING,
    ERROR,
    MODEL,
    OPAQUE,
    PROSE,
    REASONING,
    REPORTED,
    SCHEMA,
    TOOL_CALL,
    TOOL_NAME,
    TOOL_RESULT,
    Role,
    Shape,
    chosen,
    constant,
    extend,
    many,
    record,
    setting,
    tagged,
    text_blocks,
)
from ..streams import Deltas, Flaw
from ..transcript import (
    Document,
    Media,
    Other,
    Part,
    Setting,
    Speaker,
    StopReason,
    Text,
    Thinking,
    Tool,
    ToolCall,
    ToolResult,
    Transcript,
    Turn,
    Usage,
    of_kind,
)
from . import stream, writing
from .stream import is_of_chat, is_of_generate
from .writing import OPTION_NAMES

_PARTS = re.compile(r"(?P<host>\[.*\]|[^:/]*)(?::(?P<port>\d+))?(?P<path>.*)", re.DOTALL)
_EVERY_INTERFACE = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "[::]": "[::1]"}


def as_url(value: str) -> str:
    """Read OLLAMA_HOST, which is often no URL, and which also tells the server where to listen.

    A value with no scheme gets Ollama's port, and one with a scheme keeps that scheme's.
    """
    scheme, _, rest = value.strip().strip("\"'").rpartition("://")
    parts = _PARTS.fullmatch(rest)
    assert parts
    host, port = _EVERY_INTERFACE.get(parts["host"], parts["host"]), parts["port"]
    port = port or ("" if scheme else "11434")
    return f"{scheme or 'http'}://{host}{port and f':{port}'}{parts['path']}"


def _content(text: Shape) -> Shape:
    """Ollama takes only a string. Other applications on the same path take blocks too."""
    return many(replace(tagged("type", text_blocks(text), OPAQUE), role=text.role), text.role)


_IMAGES = Shape(Role.OPAQUE, "image", items=BINARY)
_CALL = record(
    "tool call",
    id=OPAQUE,
    type=constant("function"),
    function=record("tool call", index=BOOKKEEPING, name=TOOL_NAME, arguments=TOOL_CALL),
)
_MESSAGE = record(
    "message",
    role=OPAQUE,
    content=_content(PROSE),
    thinking=REASONING,
    images=_IMAGES,
    tool_calls=many(_CALL),
    tool_name=OPAQUE,
    tool_call_id=OPAQUE,
)
_BY_ROLE = {
    "tool": extend(_MESSAGE, content=_content(TOOL_RESULT)),
    "assistant": replace(_MESSAGE, by_model=True),
}
# The server takes a role in any case.
_MESSAGES = many(chosen(lambda message: _BY_ROLE.get(str(message.get("role")).lower(), _MESSAGE)))
_ANY_REQUEST = record(
    model=MODEL,
    # It is the word "json", or else a schema.
    format=Shape(Role.SETTING, choose=lambda _: SCHEMA),
    options=record(),
    stream=setting(True),
    logprobs=setting(False),
)
CHAT_REQUEST = extend(
    _ANY_REQUEST,
    messages=_MESSAGES,
    tools=many(record("tool", type=constant("function"), function=FUNCTION)),
)
GENERATE_REQUEST = extend(
    _ANY_REQUEST,
    system=PROSE,
    prompt=PROSE,
    suffix=PROSE,
    template=DOCUMENT,
    context=OPAQUE,
    images=_IMAGES,
    raw=setting(False),
)
EMBEDDING_REQUEST = record(model=MODEL, input=PROSE, prompt=PROSE, truncate=setting(True))

_DURATIONS = ("total", "load", "prompt_eval", "eval")
REPLY = record(
    model=MODEL,
    created_at=BOOKKEEPING,
    message=extend(_MESSAGE, role=constant("assistant")),
    response=PROSE,
    thinking=REASONING,
    image=BINARY,
    context=OPAQUE,
    done=ENDING,
    done_reason=ENDING,
    prompt_eval_count=REPORTED,
    eval_count=REPORTED,
    error=ERROR,
    **{f"{name}_duration": BOOKKEEPING for name in _DURATIONS},
)


_STOP_REASONS = {
    "stop": StopReason.FINISHED,
    "length": StopReason.TOKEN_CAP,
    # A translating gateway may leave the other API's word in place.
    "tool_calls": StopReason.TOOL_CALLS,
    "content_filter": StopReason.FILTERED,
}


def read_chat_request(body: Node) -> Transcript:
    tools = [read_tool(tool) for tool in body.field("tools").items()]
    return _request(body, list(_turns(body.field("messages").items())), tools)


def read_generate_request(body: Node) -> Transcript:
    system, template = body.field("system"), body.field("template")
    asked = [*each(Text, body.field("prompt"), body.field("suffix")), *_images(body)]
    turns = with_parts(
        Turn(template.path, Speaker.SYSTEM, each(Document, template)),
        Turn(system.path, Speaker.SYSTEM, each(Text, system)),
        Turn(("prompt",), Speaker.USER, asked),
    )
    return _request(body, turns, ())


def _request(body: Node, turns: Sequence[Turn], tools: Sequence[Tool]) -> Transcript:
    options, think, form = body.field("options"), body.field("think"), body.field("format")
    suffix = body.field("suffix")
    settings = {
        Setting.STOP: stop_sequences(options.field("stop")),
        Setting.THINKING: meaning(think, "adaptive" if think.value else "off"),
        Setting.EFFORT: think if think.text else ABSENT,
        Setting.FILL_IN_THE_MIDDLE: meaning(suffix, True) if suffix.value else ABSENT,
        Setting.LOGPROBS: body.field("logprobs"),
        Setting.TOP_LOGPROBS: body.field("top_logprobs"),
        Setting.OUTPUT_FORMAT: meaning(form, "json" if form.value else "text"),
    }
    earlier = name_of_context(body.field("context").value)
    return Transcript(
        turns=turns,
        tools=tools,
        answer_format=Tool(form, "", ABSENT, form) if form.members() else None,
        settings=settings_in(options, OPTION_NAMES, settings),
        model=body.field("model").text,
        previous_reply=earlier,
        stored_context=[Node(earlier, ("context",))] if earlier else [],
    )


def name_of_context(tokens: Json) -> str:
    """A reply's `context` is the conversation so far, in tokens that only the model can read.

    A request continues that reply by sending them back, so their digest serves as the reply's id.
    """
    if not (tokens and isinstance(tokens, list)):
        return ""
    return hashlib.sha256(",".join(map(str, tokens)).encode(errors="replace")).hexdigest()[:32]


def read_reply(body: Node) -> Transcript:
    generated = [*_thinking(body), *each(Text, body.field("response")), *_images(body)]
    message = body.field("message")
    turns = with_parts(
        Turn(message.path, speaker_of(message, Speaker.ASSISTANT), _parts(message)),
        Turn((), Speaker.ASSISTANT, generated),
    )
    read, written = body.field("prompt_eval_count"), body.field("eval_count")
    return Transcript(
        turns=turns,
        model=body.field("model").text,
        reply_id=name_of_context(body.field("context").value),
        stop_reasons=after_calls(stop_reasons_of([_ending(body)], _STOP_REASONS), turns),
        usage=Usage(token_count(read), token_count(written), path=written.path or read.path),
        error=body.field("error"),
    )


def _ending(body: Node) -> Node:
    """Older servers only say that they are done."""
    reason, done = body.field("done_reason"), body.field("done")
    return meaning(done, "stop") if done.value is True and not reason.text else reason


def _turns(messages: Sequence[Node]) -> Iterator[Turn]:
    waiting: list[ToolCall] = []
    for message in messages:
        parts = _parts(message)
        if message.field("role").text.lower() == "tool":
            parts = [_result(message, parts, waiting)]
        elif calls := of_kind(ToolCall, parts):
            waiting = calls
        yield Turn(message.path, speaker_of(message, Speaker.USER), parts)


def _result(message: Node, content: list[Part], waiting: list[ToolCall]) -> ToolResult:
    """A result need not say which call it answers. It then answers the first that is waiting."""
    call_id, name = message.field("tool_call_id").text, message.field("tool_name", "name")
    fitting = [call for call in waiting if call_id and call.id == call_id] or [
        call for call in waiting if name.text in ("", call.name.text)
    ]
    if fitting:
        waiting.remove(fitting[0])
        name = name if name.text else fitting[0].name
    return ToolResult(message, call_id, content, name=name)


def _parts(message: Node) -> list[Part]:
    content = content_of(message.field("content"), _block)
    said = [part for part in content if part.node.value != ""]
    calls = map(_call, message.field("tool_calls").items())
    return [*_thinking(message), *said, *_images(message), *calls]


def _block(block: Node) -> list[Part]:
    return each(Text, block.field("text")) or [Other(block)]


def _thinking(holder: Node) -> list[Part]:
    return each(lambda thought: Thinking(thought, thought.text), holder.field("thinking"))


def _images(holder: Node) -> list[Part]:
    return [
        Media(image, image.text, "image/*") for image in holder.field("images", "image").items()
    ]


def _call(call: Node) -> ToolCall:
    function = call.field("function")
    return ToolCall(
        call, call.field("id").text, function.field("name"), function.field("arguments")
    )


_ROLES = ("system", "user", "assistant", "tool")


def flaws_in(body: Node, transcript: Transcript, is_chat: bool = True) -> Iterator[Flaw]:
    of_the_other_form = body.field("response" if is_chat else "message")
    if of_the_other_form.text if is_chat else of_the_other_form.exists:
        yield misshapen(of_the_other_form, "the reply")
    yield from foreign_forms(body, transcript, _ROLES)
    for message in (*body.field("messages").items(), body.field("message")):
        if isinstance((content := message.field("content")).value, list):
            yield misshapen(content, "a message's content")


_OWN_FIELDS = {"options", "keep_alive", "think", "format"}
_SHARED_FIELDS = {"model", "stream", "logprobs", "top_logprobs"}
_OWN_GENERATE_FIELDS = _OWN_FIELDS | {"system", "template", "context", "raw", "images"}
_OWN_MESSAGE_FIELDS = {"thinking", "tool_name"}


def recognise_chat(body: dict[str, Json]) -> Sign | None:
    """A plain chat request looks just like one of OpenAI's."""
    if is_of_chat(body) and "message" in body:
        return Sign("response", Certainty.OWN_THROUGHOUT)
    if body.keys() & {"embedding", "embeddings"}:
        return Sign("response", Certainty.POSSIBLE, side_path="/api/embed")
    if "input" in body and body.keys() & {"options", "keep_alive", "truncate"}:
        return Sign("request", Certainty.OWN_THROUGHOUT, side_path="/api/embed")
    if "input" in body:
        return Sign("request", Certainty.NOT_RULED_OUT, side_path="/api/embed")
    messages = objects(body.get("messages"))
    fits = body.keys() <= {"messages", "tools", *_OWN_FIELDS, *_SHARED_FIELDS}
    if not (messages and fits and all(map(_fits, messages))):
        return None
    return _sign_of_a_request(bool(body.keys() & _OWN_FIELDS) or any(map(_has_own_field, messages)))


def recognise_generate(body: dict[str, Json]) -> Sign | None:
    if is_of_generate(body) and isinstance(body.get("response"), str):
        return Sign("response", Certainty.OWN_THROUGHOUT)
    fits = body.keys() <= {"prompt", "suffix", *_OWN_GENERATE_FIELDS, *_SHARED_FIELDS}
    is_a_prompt = fits and isinstance(body.get("prompt"), str)
    return _sign_of_a_request(bool(body.keys() & _OWN_GENERATE_FIELDS)) if is_a_prompt else None


def _sign_of_a_request(has_own_field: bool) -> Sign:
    return Sign("request", Certainty.OWN_THROUGHOUT if has_own_field else Certainty.NOT_RULED_OUT)


def _fits(message: dict[str, Json]) -> bool:
    functions = (as_object(call.get("function")) for call in objects(message.get("tool_calls")))
    has_spelled_arguments = any(isinstance(f.get("arguments"), str) for f in functions)
    return not (isinstance(message.get("content"), list) or has_spelled_arguments)


def _has_own_field(message: dict[str, Json]) -> bool:
    has_bare_images = bool(message.get("images")) and not objects(message["images"])
    return has_bare_images or bool(message.keys() & _OWN_MESSAGE_FIELDS)


DIALECT = Dialect(
    name="ollama",
    provider=Provider(
        name="ollama",
        url=as_url(""),
        base_url_variables=("OLLAMA_HOST",),
        # aider and LiteLLM read this one.
        other_variables=("OLLAMA_API_BASE",),
        key_variable="OLLAMA_API_KEY",
        as_url=as_url,
    ),
    main_path="/api/chat",
    side_paths=[SidePath("/api/embed(dings)?", EMBEDDING_REQUEST)],
    side_results=("embedding", "embeddings", "data"),
    # Many applications have an /api/chat or an /api/generate of their own.
    shares_its_path=True,
    request=CHAT_REQUEST,
    reply=REPLY,
    history_path=("messages",),
    read_request=read_chat_request,
    read_reply=read_reply,
    features={Feature.TURNS},
    framings=(JsonLines,),
    sdk_misreads={Spelling.BLANK_LINE, Spelling.BYTE_ORDER_MARK, Spelling.UNICODE_BREAK},
    asks_for_stream=lambda path, body: body.get("stream") is not False,
    owns_event=stream.is_of_chat,
    assemble=stream.assemble,
    deltas=Deltas(REPLY, stream.steps_in, address_keys={"role"}),
    flaws_in=flaws_in,
    recognise=recognise_chat,
    writer=writing.WRITER,
    gen_ai=GenAiNames(side_operations={"embeddings": "/api/embed(dings)?"}),
)

OTHER_FORMS = [
    replace(
        DIALECT,
        main_path="/api/generate",
        side_paths=(),
        request=GENERATE_REQUEST,
        history_path=("prompt",),
        read_request=read_generate_request,
        features=frozenset(),
        keeps_history=True,
        owns_event=stream.is_of_generate,
        flaws_in=partial(flaws_in, is_chat=False),
        recognise=recognise_generate,
        writer=writing.GENERATE_WRITER,
        gen_ai=GenAiNames(operation="text_completion"),
    )
]
