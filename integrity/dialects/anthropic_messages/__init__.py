"""Anthropic Messages, at Anthropic and on Vertex AI: its payloads, and how they are read."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ...jsontext.node import ABSENT, Node
from ...jsontext.values import Json, as_object, objects
from .. import reading
from .. import shape as sh
from .. import transcript as tr
from ..dialect import Certainty, Dialect, Feature, GenAiNames, Provider, SidePath, Sign
from ..framing import Spelling
from ..shape import Noun, Role, Shape
from ..streams import Deltas, Flaw
from ..transcript import Setting, Speaker, StopReason, Transcript, Turn
from . import flaws, stream, writing

_BILLING_LINE = re.compile(r"x-anthropic-billing-header:[^\n]{0,500}\n?")


def is_billing_line(block: dict[str, Json]) -> bool:
    """Claude Code puts this in `system` for Anthropic's books. It is not meant for the model."""
    return isinstance(text := block.get("text"), str) and bool(_BILLING_LINE.fullmatch(text))


def _blocks(text: Shape, others: Mapping[str, Shape]) -> Shape:
    return sh.tagged("type", {**sh.text_blocks(text, citations=sh.OPAQUE), **others}, _OTHER_BLOCK)


_OTHER_BLOCK = sh.any_block(signature=sh.SIGNATURE)
_QUOTED = sh.many(_blocks(sh.DOCUMENT, {}), text=Role.DOCUMENT)
_SOURCE = sh.tagged(
    "type",
    {"text": sh.any_block("", data=sh.DOCUMENT), "content": sh.any_block("", content=_QUOTED)},
    otherwise=sh.any_block("", data=sh.BINARY, file_id=sh.REFERENCE),
)
_ATTACHMENTS = {
    "image": sh.any_block("image", source=_SOURCE),
    "document": sh.any_block(
        "document", source=_SOURCE, title=sh.DOCUMENT, context=sh.DOCUMENT, citations=sh.SETTING
    ),
    "search_result": sh.any_block(
        "document", content=_QUOTED, title=sh.DOCUMENT, citations=sh.SETTING
    ),
}
_TOOL_USE = sh.record(
    "tool call",
    type=sh.OPAQUE,
    id=sh.OPAQUE,
    name=sh.TOOL_NAME,
    input=sh.TOOL_CALL,
    server_name=sh.TOOL_NAME,
    toolset_name=sh.TOOL_NAME,
    caller=replace(sh.settings(tool_id=sh.OPAQUE), default={"type": "direct"}),
)
_TOOL_RESULT = sh.record(
    "tool result",
    type=sh.OPAQUE,
    tool_use_id=sh.OPAQUE,
    content=sh.many(_blocks(sh.TOOL_RESULT, _ATTACHMENTS), text=Role.TOOL_RESULT),
    is_error=sh.constant(False),
)
_PRINTED = sh.any_block(
    "", **dict.fromkeys(["stdout", "stderr", "content", "lines", "text"], sh.DOCUMENT)
)
_FETCHED = sh.any_block("", content=_ATTACHMENTS["document"])
_PRINTING = ("code_execution", "bash_code_execution", "text_editor_code_execution", "advisor")
_A_MODEL = sh.record(model=sh.MODEL)
_BLOCK = _blocks(
    sh.PROSE,
    {
        "thinking": sh.record(
            Noun.REASONING, type=sh.OPAQUE, thinking=sh.REASONING, signature=sh.SIGNATURE
        ),
        "redacted_thinking": sh.record(Noun.REASONING, type=sh.OPAQUE, data=sh.SIGNATURE),
        "compaction": sh.extend(_OTHER_BLOCK, content=sh.SUMMARY, encrypted_content=sh.SIGNATURE),
        "fallback": sh.record("block", type=sh.OPAQUE, to=_A_MODEL, **{"from": _A_MODEL}),
        **dict.fromkeys(["tool_use", "server_tool_use", "mcp_tool_use"], _TOOL_USE),
        **dict.fromkeys(["tool_result", "mcp_tool_result"], _TOOL_RESULT),
        **{f"{tool}_tool_result": sh.any_block(content=_PRINTED) for tool in _PRINTING},
        "web_fetch_tool_result": sh.any_block(content=_FETCHED),
        **_ATTACHMENTS,
    },
)
_CONTENT = sh.many(_BLOCK, text=Role.PROSE)
_BILLING_BLOCK = sh.record("billing line", type=sh.BOOKKEEPING, text=sh.SETTING)
_SYSTEM_BLOCK = sh.chosen(lambda block: _BILLING_BLOCK if is_billing_line(block) else _BLOCK)


def _is_signed(message: dict[str, Json]) -> bool:
    blocks = objects(message.get("content"))
    return any(b.get("signature") or b.get("type") == "redacted_thinking" for b in blocks)


_MESSAGE = sh.record(Noun.MESSAGE, role=sh.OPAQUE, content=_CONTENT)
_TOOL = sh.record(
    "tool",
    type=sh.constant("custom"),
    name=sh.OPAQUE,
    description=sh.OPAQUE,
    input_schema=sh.SCHEMA,
    input_examples=Shape(Role.SCHEMA),
    strict=sh.setting(False),
)
_OUTPUT_FORMAT = sh.settings(schema=sh.SCHEMA)
_SKILL = sh.all_content("skill", skill_id=sh.REFERENCE, version=sh.constant("latest"))
_CONTAINER = replace(sh.record(id=sh.REFERENCE, skills=sh.many(_SKILL)), noun=Noun.REFERENCE)
_RESUMPTION = sh.settings(token=sh.REFERENCE)
REQUEST = sh.record(
    model=sh.MODEL,
    thread=sh.settings(previous_message_id=sh.REFERENCE),
    container=_CONTAINER,
    resumption=_RESUMPTION,
    compaction=sh.settings(instructions=sh.PROSE),
    system=sh.many(_SYSTEM_BLOCK, text=Role.PROSE),
    messages=sh.many(sh.by_speaker(_MESSAGE, "assistant", _is_signed)),
    tools=sh.many(_TOOL),
    output_format=_OUTPUT_FORMAT,
    output_config=sh.settings(format=_OUTPUT_FORMAT),
    context_management=sh.settings(
        edits=sh.many(sh.settings(instructions=sh.PROSE), text=Role.SETTING)
    ),
    stream=sh.setting(False),
    stream_options=sh.BOOKKEEPING,
    service_tier=sh.setting("auto"),
    tool_choice=sh.settings(type=sh.setting("auto"), disable_parallel_tool_use=sh.setting(False)),
)
_INCOMPLETE = sh.all_content("block", text=sh.PROSE, partial_json=sh.ARGUMENTS)
REPLY = sh.record(
    id=sh.BOOKKEEPING,
    type=sh.BOOKKEEPING,
    request_id=sh.BOOKKEEPING,
    role=sh.constant("assistant"),
    model=sh.MODEL,
    content=_CONTENT,
    # No client acts on such a block or sends it back, so a hop may leave it out.
    incomplete_content=replace(sh.many(_INCOMPLETE), optional=True),
    container=_CONTAINER,
    stop_details=sh.settings(resumption=_RESUMPTION),
    stop_reason=sh.ENDING,
    stop_sequence=sh.ENDING,
    usage=sh.REPORTED,
    error=sh.ERROR,
)
ACTED_ON = sh.extend(
    REPLY,
    message=REPLY,
    content_block=_BLOCK,
    delta=sh.record(text=sh.PROSE, partial_json=sh.ARGUMENTS),
    completion=sh.PROSE,
)


BATCH_REQUEST = sh.record(
    requests=sh.many(sh.record("request", custom_id=sh.OPAQUE, params=REQUEST))
)
LEGACY_REQUEST = sh.extend(REQUEST, prompt=sh.PROSE)


STOP_REASONS = {
    "end_turn": StopReason.FINISHED,
    "stop_sequence": StopReason.FINISHED,
    "tool_use": StopReason.TOOL_CALLS,
    "max_tokens": StopReason.TOKEN_CAP,
    "model_context_window_exceeded": StopReason.TOKEN_CAP,
    "server_timeout": StopReason.TOKEN_CAP,
    "refusal": StopReason.FILTERED,
    # The client must discard this reply, and run none of its calls.
    "schema_enforcement_failed": StopReason.FILTERED,
}
# A translating gateway may leave the other API's word in place.
_ANY_STOP_REASON = STOP_REASONS | {
    "length": StopReason.TOKEN_CAP,
    "content_filter": StopReason.FILTERED,
}


def _read_message(message: Node) -> Turn:
    return reading.turn_of(message, Speaker.USER, _block)


def read_request(body: Node) -> Transcript:
    system, management = body.field("system"), body.field("context_management")
    instructions = (edit.field("instructions") for edit in management.field("edits").items())
    compaction, earlier = body.field("compaction"), body.at("thread", "previous_message_id")
    preamble = reading.with_parts(
        Turn(system.path, Speaker.SYSTEM, reading.content_of(system, _block)),
        Turn(management.path, Speaker.SYSTEM, tr.Text.each(*instructions)),
        Turn(compaction.path, Speaker.SYSTEM, tr.Text.each(compaction.field("instructions"))),
    )
    messages = map(_read_message, body.field("messages").items())
    output_format = body.at("output_config", "format")
    output_format = output_format if output_format.exists else body.field("output_format")
    schema, choice = output_format.field("schema"), body.field("tool_choice")
    thinking, serial = body.field("thinking"), choice.field("disable_parallel_tool_use")
    settings = {
        Setting.USER: body.at("metadata", "user_id"),
        Setting.THINKING: thinking.meaning(thinking_budget(thinking)),
        Setting.EFFORT: body.at("output_config", "effort"),
        Setting.TOOL_CHOICE: choice.meaning(_tool_choice(choice)),
        Setting.PARALLEL_TOOL_CALLS: serial.meaning(not serial.value),
        Setting.OUTPUT_FORMAT: output_format.meaning("json"),
    }
    container = body.field("container")
    skills = (skill.field("skill_id") for skill in container.field("skills").items())
    stored = earlier, container, container.field("id"), *skills
    return Transcript(
        turns=[*preamble, *messages],
        tools=[_tool(tool) for tool in body.field("tools").items()],
        answer_format=tr.Tool(output_format, "", ABSENT, schema) if schema.exists else None,
        settings=reading.settings_in(body, writing.SETTING_NAMES, settings),
        model=body.field("model").text,
        fallback_models=reading.fallback_models(body),
        previous_reply=earlier.text,
        stored_context=[node for node in stored if node.text],
        may_be_shortened=compaction.exists or edits_history(management),
        may_be_added_to=reading.asks_for(body, "mcp_servers plugins"),
    )


def edits_history(management: Node) -> bool:
    """Claude Code always asks to clear old thinking, which a server may do anyway."""
    kinds = (edit.field("type").text for edit in management.field("edits").items())
    return not all(kind.startswith("clear_thinking") for kind in kinds)


def thinking_budget(thinking: Node) -> Json:
    kind = thinking.field("type").text
    return "off" if kind == "disabled" else thinking.field("budget_tokens").value or kind


def _tool_choice(choice: Node) -> Json:
    kind = choice.field("type").text or "auto"
    is_forced = kind in ("any", "tool")
    return reading.limited_to("required", choice.field("name").items()) if is_forced else kind


def _tool(tool: Node) -> tr.Tool:
    is_own = tool.field("type").text in ("", "custom")
    kind = tr.ToolKind.FUNCTION if is_own else tr.ToolKind.BUILT_IN
    name, description = tool.field("name", "type").text, tool.field("description")
    return tr.Tool(tool, name, description, tool.field("input_schema"), kind, tool.field("strict"))


def read_reply(body: Node) -> Transcript:
    legacy = Turn((), Speaker.ASSISTANT, tr.Text.each(body.field("completion")))
    successors = (block.at("to", "model") for block in body.field("content").items())
    return Transcript(
        turns=reading.with_parts(reading.turn_of(body, Speaker.ASSISTANT, _block), legacy),
        model=body.field("model").text,
        fallback_models=[name.text for name in successors if name.text],
        reply_id=body.field("id").text,
        provider=body.field("provider").text,
        stop_reasons=reading.endings([body.field("stop_reason")], _ANY_STOP_REASON),
        usage=_usage(body.field("usage")),
        error=body.field("error"),
    )


_CACHE_READ, _CACHE_WRITE = "cache_read_input_tokens", "cache_creation_input_tokens"
_INPUT = ("input_tokens", _CACHE_READ, _CACHE_WRITE)


def _usage(usage: Node) -> tr.Usage:
    """The counts at the top leave out a compaction's pass, and an advisor's."""
    listed = usage.field("iterations").items()
    passes = listed or [usage]
    answering = [one for one in listed if one.field("type").text in ("message", "fallback_message")]

    def total(among: list[Node], *names: str) -> int | None:
        # A translating gateway may leave the other API's names in place.
        foreign = {"input_tokens": "prompt_tokens", "output_tokens": "completion_tokens"}
        return reading.count(*(one.field(n, foreign.get(n, n)) for one in among for n in names))

    return tr.Usage(
        input_tokens=total(passes, *_INPUT),
        output_tokens=total(passes, "output_tokens"),
        prompt_tokens=total(answering[-1:] if listed else passes, *_INPUT),
        cached_tokens=total(passes, _CACHE_READ),
        cache_write_tokens=total(passes, _CACHE_WRITE),
        reasoning_tokens=reading.count(usage.at("output_tokens_details", "thinking_tokens")),
        path=("usage",),
    )


def _block(block: Node) -> list[tr.Part]:
    match kind := block.field("type").text:
        case "text":
            said = tr.Aside if is_billing_line(block.value) else tr.Text
            return said.each(block.field("text")) + reading.citations_in(block.field("citations"))
        case "thinking" | "redacted_thinking":
            text, signature = block.field("thinking").text, block.field("signature", "data").text
            return [tr.Thinking(block, text, signature, tr.Signer.ANTHROPIC)]
        case "tool_use" | "server_tool_use" | "mcp_tool_use":
            name, arguments = block.field("name"), block.field("input")
            tool_kind = tr.ToolKind.FUNCTION if kind == "tool_use" else tr.ToolKind.BUILT_IN
            call_id, toolset = block.field("id").text, block.field("toolset_name").text
            return [tr.ToolCall(block, call_id, name, arguments, (), tool_kind, toolset)]
        case "tool_result" | "mcp_tool_result":
            content = reading.content_of(block.field("content"), _block)
            is_error = block.field("is_error").value is True
            return [tr.ToolResult(block, block.field("tool_use_id").text, content, is_error)]
        case "image" | "document" | "search_result":
            return tr.Aside.each(block.field("title"), block.field("context")) + _attached(block)
        case "compaction":
            return [tr.Compaction(block)]
        case "fallback":  # It marks where another model took over, and no model reads it.
            return []
        case _:
            return [tr.Other(block)]


def _attached(block: Node) -> list[tr.Part]:
    source = block.field("source")
    if block.field("type").text == "search_result":
        return tr.Aside.each(source) + reading.documents_in(block.field("content"), _block)
    match source.field("type").text:
        case "text":
            data = source.field("data")
            return [tr.Document(data, block.field("title").text)] if data.value else []
        case "content":
            return reading.documents_in(source.field("content"), _block)
        case _:
            held, declared = source.field("data", "url", "file_id"), source.field("media_type")
            place = source if source.exists else block
            return [tr.Media(place, held.text, declared.text, "file_id" in held.path)]


_ROLES = ("system", "user", "assistant")


def flaws_in(body: Node, transcript: Transcript) -> Iterator[Flaw]:
    yield from reading.foreign_forms(body, transcript, _ROLES, STOP_REASONS)
    yield from reading.late_results(transcript)
    yield from flaws.unannounced_calls(transcript)
    yield from flaws.of_any_server(body, transcript)
    # A body that is addressed to no model is only a part of a request.
    if body.field("messages").exists and body.field("model", "anthropic_version").exists:
        yield from flaws.of_anthropic(body, transcript)


_OWN_BLOCKS = {"tool_use", "tool_result", "thinking", "redacted_thinking", "image", "document"}
_OWN_CHOICES = ("auto", "any", "tool", "none")
_OWN_FIELDS = set(
    "stop_sequences anthropic_version output_config context_management thread compaction".split()
)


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
        Provider.on_vertex(
            "anthropic-vertex", "ANTHROPIC_VERTEX_BASE_URL", "CLOUD_ML_REGION", "/v1"
        )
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
    read_message=_read_message,
    read_reply=read_reply,
    endings=STOP_REASONS,
    features=Feature.USUAL | Feature.CALL_IDS | Feature.ERROR_FLAG,
    signers={tr.Signer.ANTHROPIC},
    keeps_history=True,
    sdk_misreads={Spelling.BYTE_ORDER_MARK, Spelling.MISNAMED, Spelling.UNTYPED},
    owns_event=stream.owns_event,
    assemble=stream.assemble,
    deltas=Deltas(ACTED_ON, stream.steps_in, stream.marks_in, stream.PING, address_keys={"type"}),
    flaws_in=flaws_in,
    recognise=recognise,
    writer=writing.WRITER,
    gen_ai=GenAiNames(side_operations={"text_completion": "/complete"}),
    # On a 400, Claude Code strips features one by one and then falls back to older models.
    refusal_status=424,
)
