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
from .. import reading
from .. import shape as sh
from .. import transcript as tr
from ..dialect import Certainty, Dialect, Feature, GenAiNames, Provider, SidePath, Sign
from ..framing import JsonLines, Spelling
from ..openai_chat import FUNCTION, read_tool
from ..shape import Noun, Role, Shape
from ..streams import Deltas, Flaw
from ..transcript import Setting, Speaker, StopReason, Transcript, Turn
from . import stream, writing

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
    block = sh.tagged("type", sh.text_blocks(text), sh.OPAQUE)
    return sh.many(replace(block, role=text.role), text.role)


_IMAGES = Shape(Role.OPAQUE, "image", items=sh.BINARY)
_CALL = sh.record(
    "tool call",
    id=sh.OPAQUE,
    type=sh.constant("function"),
    function=sh.record(
        "tool call", index=sh.BOOKKEEPING, name=sh.TOOL_NAME, arguments=sh.TOOL_CALL
    ),
)
_MESSAGE = sh.record(
    Noun.MESSAGE,
    role=sh.OPAQUE,
    content=_content(sh.PROSE),
    thinking=sh.REASONING,
    images=_IMAGES,
    tool_calls=sh.many(_CALL),
    tool_name=sh.OPAQUE,
    tool_call_id=sh.OPAQUE,
)
_BY_ROLE = {
    "tool": sh.extend(_MESSAGE, content=_content(sh.TOOL_RESULT)),
    "assistant": replace(_MESSAGE, by_model=True),
}
# The server takes a role in any case.
_MESSAGES = sh.many(
    sh.chosen(lambda message: _BY_ROLE.get(str(message.get("role")).lower(), _MESSAGE))
)
_ANY_REQUEST = sh.record(
    model=sh.MODEL,
    # It is the word "json", or else a schema.
    format=Shape(Role.SETTING, choose=lambda _: sh.SCHEMA),
    options=sh.record(),
    stream=sh.setting(True),
    logprobs=sh.setting(False),
)
CHAT_REQUEST = sh.extend(
    _ANY_REQUEST,
    messages=_MESSAGES,
    tools=sh.many(sh.record("tool", type=sh.constant("function"), function=FUNCTION)),
)
GENERATE_REQUEST = sh.extend(
    _ANY_REQUEST,
    system=sh.PROSE,
    prompt=sh.PROSE,
    suffix=sh.PROSE,
    template=sh.DOCUMENT,
    context=sh.REFERENCE,
    images=_IMAGES,
    raw=sh.setting(False),
)
EMBEDDING_REQUEST = sh.record(
    model=sh.MODEL, input=sh.PROSE, prompt=sh.PROSE, truncate=sh.setting(True)
)

_DURATIONS = ("total", "load", "prompt_eval", "eval")
REPLY = sh.record(
    model=sh.MODEL,
    created_at=sh.BOOKKEEPING,
    message=sh.extend(_MESSAGE, role=sh.constant("assistant")),
    response=sh.PROSE,
    thinking=sh.REASONING,
    image=sh.BINARY,
    context=sh.REFERENCE,
    done=sh.ENDING,
    done_reason=sh.ENDING,
    prompt_eval_count=sh.REPORTED,
    prompt_eval_cached_count=sh.REPORTED,
    eval_count=sh.REPORTED,
    error=sh.ERROR,
    **{f"{name}_duration": sh.BOOKKEEPING for name in _DURATIONS},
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
    asked = [*tr.Text.each(body.field("prompt"), body.field("suffix")), *_images(body)]
    turns = reading.with_parts(
        Turn(template.path, Speaker.SYSTEM, tr.Document.each(template)),
        Turn(system.path, Speaker.SYSTEM, tr.Text.each(system)),
        Turn(("prompt",), Speaker.USER, asked),
    )
    return _request(body, turns, ())


def _request(body: Node, turns: Sequence[Turn], tools: Sequence[tr.Tool]) -> Transcript:
    options, think, form = body.field("options"), body.field("think"), body.field("format")
    suffix = body.field("suffix")
    settings = {
        Setting.THINKING: think.meaning("adaptive" if think.value else "off"),
        Setting.EFFORT: think if think.text else ABSENT,
        Setting.FILL_IN_THE_MIDDLE: suffix.meaning(True) if suffix.value else ABSENT,
        Setting.LOGPROBS: body.field("logprobs"),
        Setting.TOP_LOGPROBS: body.field("top_logprobs"),
        Setting.OUTPUT_FORMAT: form.meaning("json" if form.value else "text"),
    }
    earlier = name_of_context(body.field("context").value)
    return Transcript(
        turns=turns,
        tools=tools,
        answer_format=tr.Tool(form, "", ABSENT, form) if form.members() else None,
        settings=reading.settings_in(options, writing.OPTION_NAMES, settings),
        model=body.field("model").text,
        previous_reply=earlier,
        stored_context=[Node(earlier, ("context",))] if earlier else [],
        may_be_shortened=reading.asks_for(body, "truncate"),
    )


def name_of_context(tokens: Json) -> str:
    """A reply's `context` is the conversation so far, in tokens that only the model can read.

    A request continues that reply by sending them back, so their digest serves as the reply's id.
    """
    if not (tokens and isinstance(tokens, list)):
        return ""
    return hashlib.sha256(",".join(map(str, tokens)).encode(errors="replace")).hexdigest()[:32]


def read_reply(body: Node) -> Transcript:
    generated = [*_thinking(body), *tr.Text.each(body.field("response")), *_images(body)]
    message = body.field("message")
    turns = reading.with_parts(
        Turn(message.path, reading.speaker_of(message, Speaker.ASSISTANT), _parts(message)),
        Turn((), Speaker.ASSISTANT, generated),
    )
    read, written = body.field("prompt_eval_count"), body.field("eval_count")
    return Transcript(
        turns=turns,
        model=body.field("model").text,
        reply_id=name_of_context(body.field("context").value),
        stop_reasons=reading.endings([_ending(body)], _STOP_REASONS, turns),
        usage=tr.Usage(
            input_tokens=reading.count(read),
            output_tokens=reading.count(written),
            prompt_tokens=reading.count(read),
            cached_tokens=reading.count(body.field("prompt_eval_cached_count")),
            path=written.path or read.path,
        ),
        error=body.field("error"),
    )


def _ending(body: Node) -> Node:
    """Older servers only say that they are done."""
    reason, done = body.field("done_reason"), body.field("done")
    return done.meaning("stop") if done.value is True and not reason.text else reason


def _turns(messages: Sequence[Node]) -> Iterator[Turn]:
    waiting: list[tr.ToolCall] = []
    for message in messages:
        parts = _parts(message)
        if message.field("role").text.lower() == "tool":
            parts = [_result(message, parts, waiting)]
        elif calls := tr.of_kind(tr.ToolCall, parts):
            waiting = calls
        yield Turn(message.path, reading.speaker_of(message, Speaker.USER), parts)


def _result(message: Node, content: list[tr.Part], waiting: list[tr.ToolCall]) -> tr.ToolResult:
    """A result need not say which call it answers. It then answers the first that is waiting."""
    call_id, name = message.field("tool_call_id").text, message.field("tool_name", "name")
    fitting = [call for call in waiting if call_id and call.id == call_id] or [
        call for call in waiting if name.text in ("", call.name.text)
    ]
    if fitting:
        waiting.remove(fitting[0])
        name = name if name.text else fitting[0].name
    return tr.ToolResult(message, call_id, content, name=name)


def _parts(message: Node) -> list[tr.Part]:
    content = reading.content_of(message.field("content"), _block)
    said = [part for part in content if part.node.value != ""]
    calls = map(_call, message.field("tool_calls").items())
    return [*_thinking(message), *said, *_images(message), *calls]


def _block(block: Node) -> list[tr.Part]:
    return tr.Text.each(block.field("text")) or [tr.Other(block)]


def _thinking(holder: Node) -> list[tr.Part]:
    thought = holder.field("thinking")
    return [tr.Thinking(thought, thought.text)] if thought.value else []


def _images(holder: Node) -> list[tr.Part]:
    return [tr.Media(one, one.text, "image/*") for one in holder.field("images", "image").items()]


def _call(call: Node) -> tr.ToolCall:
    name, arguments = call.at("function", "name"), call.at("function", "arguments")
    return tr.ToolCall(call, call.field("id").text, name, arguments)


_ROLES = ("system", "user", "assistant", "tool")


def flaws_in(body: Node, transcript: Transcript, is_chat: bool = True) -> Iterator[Flaw]:
    of_the_other_form = body.field("response" if is_chat else "message")
    if of_the_other_form.text if is_chat else of_the_other_form.exists:
        yield Flaw.misshapen(of_the_other_form, "the reply")
    yield from reading.foreign_forms(body, transcript, _ROLES)
    for message in (*body.field("messages").items(), body.field("message")):
        if isinstance((content := message.field("content")).value, list):
            yield Flaw.misshapen(content, "a message's content")
    if (stop := body.at("options", "stop")).text:
        yield Flaw.misshapen(stop, "stop")
    if (form := body.field("format")).text not in ("", "json"):
        yield Flaw.misshapen(form, "format")
    for image in (media for media in transcript.media() if "://" in media.source):
        yield Flaw(image.node.path, "a URL stands where bare base64 belongs")


_OWN_FIELDS = {"options", "keep_alive", "think", "format"}
_SHARED_FIELDS = {"model", "stream", "logprobs", "top_logprobs"}
_OWN_GENERATE_FIELDS = _OWN_FIELDS | {"system", "template", "context", "raw", "images"}
_OWN_MESSAGE_FIELDS = {"thinking", "tool_name"}


def recognise_chat(body: dict[str, Json]) -> Sign | None:
    """A plain chat request looks just like one of OpenAI's."""
    if stream.is_of_chat(body) and "message" in body:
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
    if stream.is_of_generate(body) and isinstance(body.get("response"), str):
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
    endings=("stop", "length"),
    features=Feature.TURNS | Feature.LATE_SYSTEM,
    framings=(JsonLines,),
    sdk_misreads={Spelling.BLANK_LINE, Spelling.BYTE_ORDER_MARK, Spelling.UNICODE_BREAK},
    asks_for_stream=lambda path, body: body.get("stream") is not False,
    owns_event=stream.is_of_chat,
    assemble=stream.assemble,
    deltas=Deltas(REPLY, stream.steps_in, stream.marks_in, address_keys={"role"}),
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
        features=Feature(0),
        keeps_history=True,
        owns_event=stream.is_of_generate,
        flaws_in=partial(flaws_in, is_chat=False),
        recognise=recognise_generate,
        writer=writing.GENERATE_WRITER,
        gen_ai=GenAiNames(operation="text_completion"),
    )
]
