"""Anthropic Messages, at Anthropic and on Vertex AI: its payloads, and how they are read."""

import re
from collections.abc import Iterator, Mapping

from ...jsontext.node import ABSENT, Node
from ...jsontext.values import Json, as_object, objects
from ..dialect import (
    USUAL_FEATURES,
    Certainty,
    Dialect,
    Feature,
    GenAiNames,
    Provider,
    SidePath,
    Sign,
    on_vertex,
)
from ..framing import Spelling
from ..reading import (
    as_documents,
    citations_in,
    content_of,
    each,
    foreign_forms,
    limited_to,
    meaning,
    misshapen,
    results_kept_waiting,
    settings_in,
    stop_reasons_of,
    stop_sequences,
    token_count,
    turn_of,
    with_parts,
)
from ..shape import (
    ARGUMENTS,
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
    SETTING,
    SIGNATURE,
    SUMMARY,
    TOOL_CALL,
    TOOL_NAME,
    TOOL_RESULT,
    Role,
    Shape,
    any_block,
    by_speaker,
    chosen,
    constant,
    extend,
    many,
    record,
    setting,
    settings,
    tagged,
    text_blocks,
    tool_result,
)
from ..streams import Deltas, Flaw
from ..transcript import (
    Aside,
    Document,
    Media,
    Other,
    Part,
    Setting,
    Signer,
    Speaker,
    StopReason,
    Text,
    Thinking,
    Tool,
    ToolCall,
    ToolKind,
    ToolResult,
    Transcript,
    Turn,
    Usage,
)
from . import stream, writing
from .writing import SAMPLING_NAMES

_BILLING_LINE = re.compile(r"x-anthropic-billing-header:[^\n]{0,500}\n?")


def is_billing_line(block: dict[str, Json]) -> bool:
    """Claude Code puts this in `system` for Anthropic's books. It is not meant for the model."""
    return isinstance(text := block.get("text"), str) and bool(_BILLING_LINE.fullmatch(text))


def _blocks(text: Shape, others: Mapping[str, Shape]) -> Shape:
    return tagged("type", {**text_blocks(text, citations=OPAQUE), **others}, _OTHER_BLOCK)


_OTHER_BLOCK = any_block(signature=SIGNATURE)
_QUOTED = many(_blocks(DOCUMENT, {}), text=Role.DOCUMENT)
_SOURCE = tagged(
    "type",
    {"text": any_block("", data=DOCUMENT), "content": any_block("", content=_QUOTED)},
    otherwise=any_block("", data=BINARY),
)
_ATTACHMENTS = {
    "image": any_block("image", source=_SOURCE),
    "document": any_block(
        "document", source=_SOURCE, title=DOCUMENT, context=DOCUMENT, citations=SETTING
    ),
    "search_result": any_block("document", content=_QUOTED, title=DOCUMENT, citations=SETTING),
}
_TOOL_USE = record(
    "tool call", type=OPAQUE, id=OPAQUE, name=TOOL_NAME, input=TOOL_CALL, incomplete=constant(False)
)
_TOOL_RESULT = tool_result(
    type=OPAQUE,
    tool_use_id=OPAQUE,
    content=many(_blocks(TOOL_RESULT, _ATTACHMENTS), text=Role.TOOL_RESULT),
    is_error=constant(False),
)
_PRINTED = any_block(
    "", **dict.fromkeys(["stdout", "stderr", "content", "lines", "text"], DOCUMENT)
)
_FETCHED = any_block("", content=_ATTACHMENTS["document"])
_PRINTING = ("code_execution", "bash_code_execution", "text_editor_code_execution", "advisor")
_BLOCK = _blocks(
    PROSE,
    {
        "thinking": record("reasoning", type=OPAQUE, thinking=REASONING, signature=SIGNATURE),
        "redacted_thinking": record("reasoning", type=OPAQUE, data=SIGNATURE),
        "compaction": any_block(content=SUMMARY, encrypted_content=SIGNATURE),
        **dict.fromkeys(["tool_use", "server_tool_use", "mcp_tool_use"], _TOOL_USE),
        **dict.fromkeys(["tool_result", "mcp_tool_result"], _TOOL_RESULT),
        **{f"{tool}_tool_result": any_block(content=_PRINTED) for tool in _PRINTING},
        "web_fetch_tool_result": any_block(content=_FETCHED),
        **_ATTACHMENTS,
    },
)
_CONTENT = many(_BLOCK, text=Role.PROSE)
_BILLING_BLOCK = record("billing line", type=BOOKKEEPING, text=SETTING)
_SYSTEM_BLOCK = chosen(lambda block: _BILLING_BLOCK if is_billing_line(block) else _BLOCK)


def _is_signed(message: dict[str, Json]) -> bool:
    blocks = objects(message.get("content"))
    return any(b.get("signature") or b.get("type") == "redacted_thinking" for b in blocks)


_MESSAGE = by_speaker(record("message", role=OPAQUE, content=_CONTENT), "assistant", _is_signed)
_TOOL = record(
    "tool",
    type=constant("custom"),
    name=OPAQUE,
    description=OPAQUE,
    input_schema=SCHEMA,
    input_examples=Shape(Role.SCHEMA),
    strict=setting(False),
)
_OUTPUT_FORMAT = settings(schema=SCHEMA)
REQUEST = record(
    model=MODEL,
    system=many(_SYSTEM_BLOCK, text=Role.PROSE),
    messages=many(_MESSAGE),
    tools=many(_TOOL),
    output_format=_OUTPUT_FORMAT,
    output_config=settings(format=_OUTPUT_FORMAT),
    context_management=settings(edits=many(settings(instructions=PROSE), text=Role.SETTING)),
    stream=setting(False),
    stream_options=BOOKKEEPING,
    service_tier=setting("auto"),
    tool_choice=settings(type=setting("auto"), disable_parallel_tool_use=setting(False)),
)
REPLY = record(
    id=BOOKKEEPING,
    type=BOOKKEEPING,
    request_id=BOOKKEEPING,
    role=constant("assistant"),
    model=MODEL,
    content=_CONTENT,
    stop_reason=ENDING,
    stop_sequence=ENDING,
    usage=REPORTED,
    error=ERROR,
)
ACTED_ON = extend(
    REPLY,
    message=REPLY,
    content_block=_BLOCK,
    delta=record(text=PROSE, partial_json=ARGUMENTS),
    completion=PROSE,
)


BATCH_REQUEST = record(requests=many(record("request", custom_id=OPAQUE, params=REQUEST)))
LEGACY_REQUEST = extend(REQUEST, prompt=PROSE)


STOP_REASONS = {
    "end_turn": StopReason.FINISHED,
    "stop_sequence": StopReason.FINISHED,
    "tool_use": StopReason.TOOL_CALLS,
    "max_tokens": StopReason.TOKEN_CAP,
    "model_context_window_exceeded": StopReason.TOKEN_CAP,
    "refusal": StopReason.FILTERED,
}
# A translating gateway may leave the other API's word in place.
_ANY_STOP_REASON = STOP_REASONS | {
    "length": StopReason.TOKEN_CAP,
    "content_filter": StopReason.FILTERED,
}


def read_request(body: Node) -> Transcript:
    system, management = body.field("system"), body.field("context_management")
    instructions = (edit.field("instructions") for edit in management.field("edits").items())
    preamble = with_parts(
        Turn(system.path, Speaker.SYSTEM, content_of(system, _block)),
        Turn(management.path, Speaker.SYSTEM, each(Text, *instructions)),
    )
    messages = (turn_of(m, Speaker.USER, _block) for m in body.field("messages").items())
    output_format = body.at("output_config", "format")
    output_format = output_format if output_format.exists else body.field("output_format")
    schema, choice = output_format.field("schema"), body.field("tool_choice")
    thinking, serial = body.field("thinking"), choice.field("disable_parallel_tool_use")
    settings = {
        Setting.USER: body.at("metadata", "user_id"),
        Setting.STOP: stop_sequences(body.field("stop_sequences")),
        Setting.THINKING: meaning(thinking, thinking_budget(thinking)),
        Setting.EFFORT: body.at("output_config", "effort"),
        Setting.TOOL_CHOICE: meaning(choice, _tool_choice(choice)),
        Setting.PARALLEL_TOOL_CALLS: meaning(serial, not serial.value),
        Setting.OUTPUT_FORMAT: meaning(output_format, "json"),
    }
    return Transcript(
        turns=[*preamble, *messages],
        tools=[_tool(tool) for tool in body.field("tools").items()],
        answer_format=Tool(output_format, "", ABSENT, schema) if schema.exists else None,
        settings=settings_in(body, SAMPLING_NAMES, settings),
        model=body.field("model").text,
    )


def thinking_budget(thinking: Node) -> Json:
    kind = thinking.field("type").text
    return "off" if kind == "disabled" else thinking.field("budget_tokens").value or kind


def _tool_choice(choice: Node) -> Json:
    kind = choice.field("type").text or "auto"
    return limited_to("required", choice.field("name").items()) if kind in ("any", "tool") else kind


def _tool(tool: Node) -> Tool:
    is_own = tool.field("type").text in ("", "custom")
    return Tool(
        tool,
        tool.field("name", "type").text,
        tool.field("description"),
        tool.field("input_schema"),
        ToolKind.FUNCTION if is_own else ToolKind.BUILT_IN,
        tool.field("strict"),
    )


def read_reply(body: Node) -> Transcript:
    legacy = Turn((), Speaker.ASSISTANT, each(Text, body.field("completion")))
    usage, cached = body.field("usage"), ("cache_read_input_tokens", "cache_creation_input_tokens")
    return Transcript(
        turns=with_parts(turn_of(body, Speaker.ASSISTANT, _block), legacy),
        model=body.field("model").text,
        reply_id=body.field("id").text,
        stop_reasons=stop_reasons_of([body.field("stop_reason")], _ANY_STOP_REASON),
        usage=Usage(
            token_count(usage.field("input_tokens", "prompt_tokens"), *map(usage.field, cached)),
            token_count(usage.field("output_tokens", "completion_tokens")),
            token_count(usage.field("cache_read_input_tokens")),
            ("usage",),
        ),
        error=body.field("error"),
    )


def _block(block: Node) -> list[Part]:
    match kind := block.field("type").text:
        case "text":
            said = Aside if is_billing_line(block.value) else Text
            return each(said, block.field("text")) + citations_in(block.field("citations"))
        case "thinking" | "redacted_thinking":
            signature = block.field("signature", "data").text
            return [Thinking(block, block.field("thinking").text, signature, Signer.ANTHROPIC)]
        case "tool_use" | "server_tool_use" | "mcp_tool_use":
            name, arguments = block.field("name"), block.field("input")
            tool_kind = ToolKind.FUNCTION if kind == "tool_use" else ToolKind.BUILT_IN
            return [ToolCall(block, block.field("id").text, name, arguments, kind=tool_kind)]
        case "tool_result" | "mcp_tool_result":
            content = content_of(block.field("content"), _block)
            is_error = block.field("is_error").value is True
            return [ToolResult(block, block.field("tool_use_id").text, content, is_error)]
        case "image" | "document" | "search_result":
            return each(Aside, block.field("title"), block.field("context")) + _attached(block)
        case _:
            return [Other(block)]


def _attached(block: Node) -> list[Part]:
    source = block.field("source")
    if block.field("type").text == "search_result":
        return each(Aside, source) + _quoted(block.field("content"))
    match source.field("type").text:
        case "text":
            data = source.field("data")
            return [Document(data, block.field("title").text)] if data.value else []
        case "content":
            return _quoted(source.field("content"))
        case _:
            held, declared = source.field("data", "url", "file_id"), source.field("media_type")
            return [Media(source, held.text, declared.text, "file_id" in held.path)]


def _quoted(content: Node) -> list[Part]:
    return as_documents(content_of(content, _block))


_ROLES = ("system", "user", "assistant")


def flaws_in(body: Node, transcript: Transcript) -> Iterator[Flaw]:
    yield from foreign_forms(body, transcript, _ROLES, STOP_REASONS)
    yield from results_kept_waiting(transcript, lambda _, turn: turn.speaker is Speaker.USER)
    for name in ("stop_sequences", "tool_choice"):
        if body.field(name).text:
            yield misshapen(body.field(name), name)
    for turn in filter(_thinks_too_late, transcript.turns):
        yield Flaw(turn.path, "signed thinking comes after the call that it led to")


def _thinks_too_late(turn: Turn) -> bool:
    is_signed = [
        isinstance(part, Thinking)
        for part in turn.parts
        if (isinstance(part, Thinking) and part.signature)
        or (isinstance(part, ToolCall) and part.kind is ToolKind.FUNCTION)
    ]
    return any(is_signed) and not is_signed[0]


_OWN_BLOCKS = {"tool_use", "tool_result", "thinking", "redacted_thinking", "image", "document"}
_OWN_CHOICES = ("auto", "any", "tool", "none")
_OWN_FIELDS = {"stop_sequences", "anthropic_version", "output_config", "context_management"}


def recognise(body: dict[str, Json]) -> Sign | None:
    if "stop_reason" in body or body.get("type") in ("message", "error"):
        return Sign("response", Certainty.OWN_FIELD)
    if "messages" not in body:
        return None
    blocks = {
        str(b.get("type")) for m in objects(body["messages"]) for b in objects(m.get("content"))
    }
    has_own_tools = any("input_schema" in tool for tool in objects(body.get("tools")))
    if blocks & _OWN_BLOCKS or has_own_tools or "system" in body:
        return Sign("request", Certainty.OWN_LAYOUT)
    # Servers of other APIs have a `thinking` too, but none with a budget in it.
    has_budget = "budget_tokens" in as_object(body.get("thinking"))
    has_own_choice = as_object(body.get("tool_choice")).get("type") in _OWN_CHOICES
    if body.keys() & _OWN_FIELDS or has_budget or has_own_choice:
        return Sign("request", Certainty.OWN_FIELD)
    is_claude = "claude" in str(body.get("model"))
    return Sign("request", Certainty.LIKELY if is_claude else Certainty.POSSIBLE)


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
        SidePath("/messages/count_tokens", REQUEST),
        SidePath("/publishers/anthropic/models/count-tokens:rawPredict", REQUEST),
        SidePath("/messages/batches", BATCH_REQUEST),
        SidePath("/complete", LEGACY_REQUEST, has_ending=True),
    ],
    side_results=("completion",),
    # OpenAI's Assistants API has a /messages of its own.
    lookalike_path="/threads/[^/]+/messages",
    request=REQUEST,
    reply=REPLY,
    history_path=("messages",),
    read_request=read_request,
    read_reply=read_reply,
    features={*USUAL_FEATURES, Feature.CALL_IDS, Feature.ERROR_FLAG},
    signers={Signer.ANTHROPIC},
    sdk_misreads={Spelling.BYTE_ORDER_MARK, Spelling.MISNAMED},
    owns_event=stream.owns_event,
    assemble=stream.assemble,
    deltas=Deltas(ACTED_ON, stream.steps_in, address_keys={"type"}),
    flaws_in=flaws_in,
    recognise=recognise,
    writer=writing.WRITER,
    gen_ai=GenAiNames(side_operations={"text_completion": "/complete"}),
    # On a 400, Claude Code strips features one by one and then falls back to older models.
    refusal_status=424,
)
