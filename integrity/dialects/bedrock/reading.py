"""Read a Converse request or reply into a transcript."""

from collections.abc import Iterator

from ...jsontext.node import ABSENT, Node
from ...jsontext.values import Json, parse_if_json
from ..anthropic_messages.reading import thinking_budget
from ..reading import (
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
    Citation,
    Document,
    Media,
    Other,
    Part,
    Setting,
    Signer,
    Speaker,
    StopReason,
    Structured,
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
from .service import error_in

STOP_REASONS = {
    "end_turn": StopReason.FINISHED,
    "stop_sequence": StopReason.FINISHED,
    "tool_use": StopReason.TOOL_CALLS,
    "max_tokens": StopReason.TOKEN_CAP,
    "model_context_window_exceeded": StopReason.TOKEN_CAP,
    "guardrail_intervened": StopReason.FILTERED,
    "content_filtered": StopReason.FILTERED,
}
# A translating gateway may leave the other API's word in place.
_FOREIGN_STOP_REASONS = {"length": StopReason.TOKEN_CAP, "refusal": StopReason.FILTERED}
SAMPLING_NAMES = {
    Setting.MAX_TOKENS: "maxTokens",
    Setting.TEMPERATURE: "temperature",
    Setting.TOP_P: "topP",
}
DOCUMENT_TYPES = {
    "pdf": "application/pdf",
    "txt": "text/plain",
    "md": "text/markdown",
    "csv": "text/csv",
    "html": "text/html",
}
_CACHED_TOKENS = ("cacheReadInputTokens", "cacheWriteInputTokens")


def read_request(body: Node) -> Transcript:
    system, variables = body.field("system"), body.field("promptVariables")
    values = (value.field("text") for value in variables.members().values())
    preamble = with_parts(
        Turn(system.path, Speaker.SYSTEM, content_of(system, _block)),
        Turn(variables.path, Speaker.USER, each(Text, *values)),
    )
    tools = body.at("toolConfig", "tools").items()
    return Transcript(
        turns=[*preamble, *(_turn(m, Speaker.USER) for m in body.field("messages").items())],
        tools=[_tool(tool) for tool in tools if not tool.field("cachePoint").exists],
        answer_format=_answer_format(body.at("outputConfig", "textFormat")),
        settings=settings_given(_settings(body)),
    )


def _settings(body: Node) -> dict[Setting, Node]:
    config, choice = body.field("inferenceConfig"), body.at("toolConfig", "toolChoice")
    models_own, output = body.field("additionalModelRequestFields"), body.field("outputConfig")
    thinking, effort = models_own.field("thinking", "reasoning_config"), output.field("effort")
    return {
        **{setting: config.field(name) for setting, name in SAMPLING_NAMES.items()},
        Setting.STOP: stop_sequences(config.field("stopSequences")),
        Setting.TOP_K: models_own.field("top_k"),
        Setting.THINKING: meaning(thinking, thinking_budget(thinking)),
        Setting.EFFORT: effort if effort.exists else models_own.at("output_config", "effort"),
        Setting.TOOL_CHOICE: meaning(choice, _tool_choice(choice)),
        Setting.OUTPUT_FORMAT: meaning(output.field("textFormat"), "json"),
    }


def _tool_choice(choice: Node) -> Json:
    is_forced = choice.field("any", "tool").exists
    return limited_to("required", choice.at("tool", "name").items()) if is_forced else "auto"


def _tool(tool: Node) -> Tool:
    if not (spec := tool.field("toolSpec")).exists:
        return Tool(tool, tool.at("systemTool", "name").text, ABSENT, ABSENT, ToolKind.BUILT_IN)
    name, description = spec.field("name").text, spec.field("description")
    return Tool(
        tool, name, description, spec.at("inputSchema", "json"), strict=spec.field("strict")
    )


def _answer_format(text_format: Node) -> Tool | None:
    described = text_format.at("structure", "jsonSchema")
    if not (spelled := described.field("schema")).exists:
        return None
    schema = Node(parse_if_json(spelled.value), spelled.path)
    return Tool(text_format, described.field("name").text, described.field("description"), schema)


def read_reply(body: Node) -> Transcript:
    usage = body.field("usage")
    return Transcript(
        turns=with_parts(_turn(body.at("output", "message"), Speaker.ASSISTANT)),
        stop_reasons=stop_reasons_of(
            [body.field("stopReason")], STOP_REASONS | _FOREIGN_STOP_REASONS
        ),
        usage=Usage(
            token_count(usage.field("inputTokens"), *map(usage.field, _CACHED_TOKENS)),
            token_count(usage.field("outputTokens")),
            token_count(usage.field("cacheReadInputTokens")),
            ("usage",),
        ),
        error=error_in(body),
    )


def _turn(message: Node, unnamed: Speaker) -> Turn:
    parts = content_of(message.field("content"), _block)
    return Turn(message.path, speaker_of(message, unnamed), parts)


def _block(block: Node) -> Iterator[Part]:
    for kind, node in block.members().items():
        match kind if node.exists else "cachePoint":
            case "text":
                yield from each(Text, node) if isinstance(node.value, str) else _block(node)
            case "json":
                yield Structured(node)
            case "toolUse":
                tool_kind = ToolKind.BUILT_IN if node.field("type").text else ToolKind.FUNCTION
                name, arguments = node.field("name"), node.field("input")
                yield ToolCall(node, node.field("toolUseId").text, name, arguments, kind=tool_kind)
            case "toolResult":
                content = content_of(node.field("content"), _block)
                is_error = node.field("status").text == "error"
                yield ToolResult(node, node.field("toolUseId").text, content, is_error)
            case "reasoningContent":
                yield _thinking(node)
            case "guardContent":
                yield from _block(node)
            case "citationsContent":
                yield from content_of(node.field("content"), _block)
                yield from map(_citation, node.field("citations").items())
            case "image" | "video" | "audio" | "document" | "searchResult":
                yield from _attached(kind, node)
            case "cachePoint" | "qualifiers":
                pass
            case _:
                yield Other(node)


def _thinking(reasoning: Node) -> Thinking:
    """Of Bedrock's models, only Claude signs its thinking."""
    plain, redacted = reasoning.field("reasoningText"), reasoning.field("redactedContent")
    signature = plain.field("signature").text or redacted.text
    return Thinking(reasoning, plain.field("text").text, signature, Signer.ANTHROPIC)


def _citation(citation: Node) -> Citation:
    return Citation(
        citation, citation.at("location", "web", "url").text, citation.field("title").text
    )


def _attached(kind: str, node: Node) -> Iterator[Part]:
    name, source, form = (
        node.field("name", "title"),
        node.field("source"),
        node.field("format").text,
    )
    yield from each(Aside, name, node.field("context"), source if source.text else ABSENT)
    blocks = (*source.field("content").items(), *node.field("content").items(), source)
    yield from (Document(text, name.text) for b in blocks if (text := b.field("text")).value)
    if (held := source.field("bytes", "s3Location")).exists:
        is_a_file = kind == "document"
        declared = DOCUMENT_TYPES.get(form, "application/*") if is_a_file else f"{kind}/{form}"
        # Only an image's format is sure to be the name of its media type.
        declared = f"{kind}/*" if kind in ("audio", "video") else declared
        yield Media(node, held.text or held.field("uri").text, declared, not held.text)
