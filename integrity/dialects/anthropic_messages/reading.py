"""Read a Messages request or reply into a transcript."""

from ...jsontext.node import Node
from ..reading import (
    content_of,
    each,
    settings_given,
    speaker_of,
    stop_reasons_of,
    token_count,
    with_parts,
)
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
)

_STOP_REASONS = {
    "end_turn": StopReason.FINISHED,
    "stop_sequence": StopReason.FINISHED,
    "tool_use": StopReason.TOOL_CALLS,
    "max_tokens": StopReason.TOKEN_CAP,
    "model_context_window_exceeded": StopReason.TOKEN_CAP,
    "refusal": StopReason.FILTERED,
    # A translating gateway may leave the other API's word in place.
    "length": StopReason.TOKEN_CAP,
    "content_filter": StopReason.FILTERED,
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
    settings = {
        Setting.MAX_TOKENS: body.field("max_tokens"),
        Setting.TEMPERATURE: body.field("temperature"),
        Setting.TOP_P: body.field("top_p"),
        Setting.TOP_K: body.field("top_k"),
        Setting.STOP: body.field("stop_sequences"),
        Setting.THINKING: body.field("thinking"),
        # This API's parallel flag is a part of it.
        Setting.TOOL_CHOICE: body.field("tool_choice"),
        Setting.OUTPUT_FORMAT: output_format
        if output_format.exists
        else body.field("output_format"),
    }
    return Transcript(
        turns=[*preamble, *(_turn(m, Speaker.USER) for m in body.field("messages").items())],
        tools=[
            Tool(t, t.field("name").text, t.field("description").text, t.field("input_schema"))
            for t in body.field("tools").items()
        ],
        settings=settings_given(settings),
        model=body.field("model").text,
    )


def read_reply(body: Node) -> Transcript:
    usage, legacy_text = body.field("usage"), body.field("completion")
    return Transcript(
        turns=with_parts(
            _turn(body, Speaker.ASSISTANT), Turn((), Speaker.ASSISTANT, each(Text, legacy_text))
        ),
        model=body.field("model").text,
        reply_id=body.field("id").text,
        stop_reasons=stop_reasons_of([body.field("stop_reason")], _STOP_REASONS),
        usage=Usage(
            token_count(
                usage.field("input_tokens", "prompt_tokens"), *map(usage.field, _CACHED_TOKENS)
            ),
            token_count(usage.field("output_tokens", "completion_tokens")),
        ),
        error=body.field("error"),
    )


def _turn(message: Node, unnamed: Speaker) -> Turn:
    parts = content_of(message.field("content"), _block)
    return Turn(message.path, speaker_of(message, unnamed), parts)


def _block(block: Node) -> list[Part]:
    match block.field("type").text:
        case "text":
            return each(Text, block.field("text")) + each(Other, block.field("citations"))
        case "thinking" | "redacted_thinking":
            return [
                Thinking(block, block.field("thinking").text, block.field("signature", "data").text)
            ]
        case "tool_use" | "server_tool_use" | "mcp_tool_use":
            return [
                ToolCall(block, block.field("id").text, block.field("name"), block.field("input"))
            ]
        case "tool_result" | "mcp_tool_result":
            content = content_of(block.field("content"), _block)
            is_error = block.field("is_error").value is True
            return [ToolResult(block, block.field("tool_use_id").text, content, is_error)]
        case "image" | "document" | "search_result":
            return each(Document, block.field("title"), block.field("context")) + _attached(block)
        case _:
            return [Other(block)]


def _attached(block: Node) -> list[Part]:
    source = block.field("source")
    if block.field("type").text == "search_result":
        return each(Other, source) + _quoted(block.field("content"))
    match source.field("type").text:
        case "text":
            return each(Document, source.field("data"))
        case "content":
            return _quoted(source.field("content"))
        case _:
            return [Media(source, source.field("data", "url", "file_id").text)]


def _quoted(content: Node) -> list[Part]:
    parts = content_of(content, _block)
    return [Document(part.node) if isinstance(part, Text) else part for part in parts]
