"""Read a Chat request or reply into a transcript."""

from ...jsontext.node import Node
from ...jsontext.values import as_object
from ..reading import (
    citations_in,
    content_of,
    effort_settings,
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

# Compatible servers often pass on the word that the model's own API used.
_STOP_REASONS = {
    "stop": StopReason.FINISHED,
    "tool_calls": StopReason.TOOL_CALLS,
    "function_call": StopReason.TOOL_CALLS,
    **dict.fromkeys(
        ["length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"],
        StopReason.TOKEN_CAP,
    ),
    **dict.fromkeys(
        ["content_filter", "refusal", "safety", "recitation", "prohibited_content", "blocklist"],
        StopReason.FILTERED,
    ),
}
# None of these is OpenAI's own, but compatible servers and gateways carry thinking in them.
_BEFORE_CONTENT = (
    "reasoning",
    "reasoning_content",
    "reasoning_details",
    "thinking_blocks",
    "extra_content",
)
_AFTER_CONTENT = (
    "refusal",
    "audio",
    "images",
    "name",
    "annotations",
    "tool_calls",
    "function_call",
)
_MEDIA_TYPES = {"image_url": "image/*", "video_url": "video/*", "input_audio": "audio/*"}
_TOOL_KINDS = {"": ToolKind.FUNCTION, "function": ToolKind.FUNCTION, "custom": ToolKind.FREE_FORM}


def read_request(body: Node) -> Transcript:
    prediction = body.at("prediction", "content")
    predicted = [Document(part.node) for part in content_of(prediction, _block)]
    messages = (_turn(message, Speaker.USER) for message in body.field("messages").items())
    tools = [*body.field("tools").items(), *body.field("functions").items()]
    output_format = body.field("response_format")
    has_settings = not as_object(body.value).keys() <= {"model", "messages"}
    return Transcript(
        turns=[*with_parts(Turn(prediction.path[:1], Speaker.USER, predicted)), *messages],
        tools=[read_tool(tool) for tool in tools],
        answer_format=answer_format(output_format, output_format.field("json_schema")),
        settings=settings_given(_settings(body)) if has_settings else {},
        model=body.field("model").text,
    )


def _settings(body: Node) -> dict[Setting, Node]:
    effort = body.field("reasoning_effort")
    return {
        Setting.MAX_TOKENS: body.field("max_completion_tokens", "max_tokens"),
        Setting.TEMPERATURE: body.field("temperature"),
        Setting.TOP_P: body.field("top_p"),
        Setting.TOP_K: body.field("top_k"),
        Setting.SEED: body.field("seed"),
        Setting.FREQUENCY_PENALTY: body.field("frequency_penalty"),
        Setting.PRESENCE_PENALTY: body.field("presence_penalty"),
        Setting.CHOICES: body.field("n"),
        Setting.USER: body.field("user", "safety_identifier"),
        Setting.VERBOSITY: body.field("verbosity"),
        Setting.LOGPROBS: body.field("logprobs"),
        Setting.TOP_LOGPROBS: body.field("top_logprobs"),
        Setting.STOP: stop_sequences(body.field("stop")),
        Setting.TOOL_CHOICE: tool_choice(body.field("tool_choice", "function_call")),
        Setting.PARALLEL_TOOL_CALLS: body.field("parallel_tool_calls"),
        Setting.OUTPUT_FORMAT: format_setting(body.field("response_format")),
        # OpenRouter has an object for these.
        Setting.THINKING: body.at("reasoning", "max_tokens"),
        **effort_settings(effort if effort.exists else body.at("reasoning", "effort")),
    }


def tool_choice(choice: Node) -> Node:
    """This reads the choice of Responses too, which has the same fields with less nesting."""
    if choice.text:
        return choice
    allowed = _unwrapped(choice, "allowed_tools")
    tools = allowed.field("tools").items() or [choice]
    names = (_unwrapped(tool, "function", "custom").field("name", "type") for tool in tools)
    return meaning(choice, limited_to(allowed.field("mode").text or "required", names))


def format_setting(output_format: Node) -> Node:
    is_json = output_format.field("type").text.startswith("json")
    return meaning(output_format, "json" if is_json else "text")


def answer_format(output_format: Node, described: Node) -> Tool | None:
    if not (schema := described.field("schema")).exists:
        return None
    name, description = described.field("name").text, described.field("description")
    strict = Node(described.field("strict").value is True, (*described.path, "strict"))
    return Tool(output_format, name, description, schema, strict=strict)


def read_reply(body: Node) -> Transcript:
    choices, usage = body.field("choices").items(), body.field("usage")
    turns = []
    for choice in choices:
        if (legacy_text := choice.field("text")).value:
            turns.append(Turn(choice.path, Speaker.ASSISTANT, [Text(legacy_text)]))
        turns += with_parts(_turn(choice.field("message"), Speaker.ASSISTANT))
    return Transcript(
        turns=turns,
        model=body.field("model").text,
        reply_id=body.field("id").text,
        stop_reasons=stop_reasons_of((c.field("finish_reason") for c in choices), _STOP_REASONS),
        usage=Usage(
            token_count(usage.field("prompt_tokens", "input_tokens")),
            token_count(usage.field("completion_tokens", "output_tokens")),
            token_count(usage.at("prompt_tokens_details", "cached_tokens")),
            ("usage",),
        ),
        error=body.field("error"),
    )


def _turn(message: Node, unnamed: Speaker) -> Turn:
    content = content_of(message.field("content"), _block)
    if message.field("role").value in ("tool", "function"):
        call_id, name = message.field("tool_call_id").text, message.field("name")
        return Turn(message.path, Speaker.USER, [ToolResult(message, call_id, content, name=name)])
    fields = as_object(message.value)
    thoughts, rest = (
        [part for key in keys if fields.get(key) for part in _parts_in(key, message)]
        for keys in (_BEFORE_CONTENT, _AFTER_CONTENT)
    )
    return Turn(message.path, speaker_of(message, unnamed), thoughts + content + rest)


def _parts_in(key: str, message: Node) -> list[Part]:
    """Return the parts in one field of a message, other than its content."""
    node = message.field(key)
    match key:
        case "refusal":
            return [Text(node, is_refusal=True)]
        case "audio":
            return [
                Media(node, node.field("data", "id").text, "audio/*", not node.field("data").exists)
            ]
        case "images":
            return content_of(node, _block)
        case "name":
            return [Aside(node)]
        case "annotations":
            return citations_in(node, message.field("content").text)
        case "tool_calls" | "function_call":
            signed = ((_signature(call.field("extra_content")), call) for call in node.items())
            return [part for signature, call in signed for part in (*signature, _call(call))]
        case "extra_content":
            return _signature(node)
        case _:
            return [_thinking(thought) for thought in node.items()]


def _block(block: Node) -> list[Part]:
    match kind := block.field("type").text:
        case "text" | "refusal":
            return [Text(text, kind == "refusal")] if (text := block.field(kind)).value else []
        case "image_url" | "video_url" | "input_audio" | "file":
            holder = block.field(kind)
            source = holder.field("url", "data", "file_data", "file_id")
            declared = _MEDIA_TYPES.get(kind, "")
            return [Media(block, source.text or holder.text, declared, "file_id" in source.path)]
        case _:
            return [Other(block)]


def _call(call: Node) -> ToolCall:
    """The older `function_call` has its name and arguments at the top."""
    inner = _unwrapped(call, "function", "custom")
    name, arguments = inner.field("name"), inner.field("arguments", "input")
    kind = ToolKind.FREE_FORM if call.field("custom").exists else ToolKind.FUNCTION
    return ToolCall(call, call.field("id").text, name, arguments, kind=kind)


def _thinking(thought: Node) -> Thinking:
    text = thought.text or thought.field("thinking", "text", "summary").text
    signed_by = Signer.ANTHROPIC if "thinking_blocks" in thought.path else None
    return Thinking(thought, text, thought.field("signature", "data").text, signed_by)


def _signature(extra_content: Node) -> list[Part]:
    signature = extra_content.at("google", "thought_signature")
    return [Thinking(signature, "", signature.text, Signer.GOOGLE)] if signature.text else []


def read_tool(tool: Node, namespace: Tool | None = None) -> Tool:
    """This reads a tool of Responses too, which has the same fields with less nesting."""
    inner = _unwrapped(tool, "function", "custom")
    return Tool(
        tool,
        inner.field("name", "type").text,
        inner.field("description"),
        inner.field("parameters"),
        _TOOL_KINDS.get(tool.field("type").text, ToolKind.BUILT_IN),
        inner.field("strict"),
        namespace,
    )


def _unwrapped(node: Node, *wrappers: str) -> Node:
    return inner if (inner := node.field(*wrappers)).exists else node
