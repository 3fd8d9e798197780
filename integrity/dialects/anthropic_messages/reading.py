"""Read a Messages request or reply into a transcript."""

from ...jsontext.node import ABSENT, Node
from ...jsontext.values import Json
from ..reading import (
    citations_in,
    content_of,
    each,
    limited_to,
    meaning,
    settings_given,
    speaker_of,
    stop_reasons_of,
    stop_sequences,
    token_count,
    with_parts,
)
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
from .shapes import is_billing_line

STOP_REASONS = {
    "end_turn": StopReason.FINISHED,
    "stop_sequence": StopReason.FINISHED,
    "tool_use": StopReason.TOOL_CALLS,
    "max_tokens": StopReason.TOKEN_CAP,
    "model_context_window_exceeded": StopReason.TOKEN_CAP,
    "refusal": StopReason.FILTERED,
}
# A translating gateway may leave the other API's word in place.
_FOREIGN_STOP_REASONS = {"length": StopReason.TOKEN_CAP, "content_filter": StopReason.FILTERED}
SAMPLING_NAMES = {
    Setting.MAX_TOKENS: "max_tokens",
    Setting.TEMPERATURE: "temperature",
    Setting.TOP_P: "top_p",
    Setting.TOP_K: "top_k",
}
_CACHED_TOKENS = ("cache_read_input_tokens", "cache_creation_input_tokens")


def read_request(body: Node) -> Transcript:
    system, management = body.field("system"), body.field("context_management")
    instructions = (edit.field("instructions") for edit in management.field("edits").items())
    preamble = with_parts(
        Turn(system.path, Speaker.SYSTEM, content_of(system, _block)),
        Turn(management.path, Speaker.SYSTEM, each(Text, *instructions)),
    )
    output_format = body.at("output_config", "format")
    output_format = output_format if output_format.exists else body.field("output_format")
    schema, choice = output_format.field("schema"), body.field("tool_choice")
    thinking, serial = body.field("thinking"), choice.field("disable_parallel_tool_use")
    settings = {
        **{setting: body.field(name) for setting, name in SAMPLING_NAMES.items()},
        Setting.USER: body.at("metadata", "user_id"),
        Setting.STOP: stop_sequences(body.field("stop_sequences")),
        Setting.THINKING: meaning(thinking, thinking_budget(thinking)),
        Setting.EFFORT: body.at("output_config", "effort"),
        Setting.TOOL_CHOICE: meaning(choice, _tool_choice(choice)),
        Setting.PARALLEL_TOOL_CALLS: meaning(serial, not serial.value),
        Setting.OUTPUT_FORMAT: meaning(output_format, "json"),
    }
    return Transcript(
        turns=[*preamble, *(_turn(m, Speaker.USER) for m in body.field("messages").items())],
        tools=[_tool(tool) for tool in body.field("tools").items()],
        answer_format=Tool(output_format, "", ABSENT, schema) if schema.exists else None,
        settings=settings_given(settings),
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
    usage, legacy_text = body.field("usage"), body.field("completion")
    return Transcript(
        turns=with_parts(
            _turn(body, Speaker.ASSISTANT), Turn((), Speaker.ASSISTANT, each(Text, legacy_text))
        ),
        model=body.field("model").text,
        reply_id=body.field("id").text,
        stop_reasons=stop_reasons_of(
            [body.field("stop_reason")], STOP_REASONS | _FOREIGN_STOP_REASONS
        ),
        usage=Usage(
            token_count(
                usage.field("input_tokens", "prompt_tokens"), *map(usage.field, _CACHED_TOKENS)
            ),
            token_count(usage.field("output_tokens", "completion_tokens")),
            token_count(usage.field("cache_read_input_tokens")),
            ("usage",),
        ),
        error=body.field("error"),
    )


def _turn(message: Node, unnamed: Speaker) -> Turn:
    parts = content_of(message.field("content"), _block)
    return Turn(message.path, speaker_of(message, unnamed), parts)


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
    parts = content_of(content, _block)
    return [Document(part.node) if isinstance(part, Text) else part for part in parts]
