"""Read a Chat request or reply into a transcript."""

from ...jsontext.node import Node
from ...jsontext.values import as_object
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


def read_request(body: Node) -> Transcript:
    prediction = body.at("prediction", "content")
    predicted = [Document(part.node) for part in content_of(prediction, _block)]
    messages = (_turn(message, Speaker.USER) for message in body.field("messages").items())
    tools = [*body.field("tools").items(), *body.field("functions").items()]
    settings = {
        Setting.MAX_TOKENS: body.field("max_completion_tokens", "max_tokens"),
        Setting.TEMPERATURE: body.field("temperature"),
        Setting.TOP_P: body.field("top_p"),
        Setting.TOP_K: body.field("top_k"),
        Setting.SEED: body.field("seed"),
        Setting.STOP: body.field("stop"),
        Setting.THINKING: body.field("reasoning_effort"),
        Setting.TOOL_CHOICE: body.field("tool_choice", "function_call"),
        Setting.PARALLEL_TOOL_CALLS: body.field("parallel_tool_calls"),
        Setting.OUTPUT_FORMAT: body.field("response_format"),
    }
    return Transcript(
        turns=[*with_parts(Turn(prediction.path[:1], Speaker.USER, predicted)), *messages],
        tools=[_tool(tool) for tool in tools],
        settings=settings_given(settings),
        model=body.field("model").text,
    )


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
        [part for key in keys if fields.get(key) for part in _parts_in(key, message.field(key))]
        for keys in (_BEFORE_CONTENT, _AFTER_CONTENT)
    )
    return Turn(message.path, speaker_of(message, unnamed), thoughts + content + rest)


def _parts_in(key: str, node: Node) -> list[Part]:
    """Return the parts in one field of a message, other than its content."""
    match key:
        case "refusal":
            return [Text(node)]
        case "audio":
            return [Media(node, node.field("data", "id").text)]
        case "images":
            return content_of(node, _block)
        case "name" | "annotations":
            return [Other(node)]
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
            return each(Text, block.field(kind))
        case "image_url" | "input_audio" | "file":
            holder = block.field(kind)
            source = holder.field("url", "data", "file_data", "file_id").text
            return [Media(block, source or holder.text)]
        case _:
            return [Other(block)]


def _call(call: Node) -> ToolCall:
    """The older `function_call` has its name and arguments at the top."""
    inner = call.field("function", "custom")
    inner = inner if inner.exists else call
    return ToolCall(
        call, call.field("id").text, inner.field("name"), inner.field("arguments", "input")
    )


def _thinking(thought: Node) -> Thinking:
    text = thought.text or thought.field("thinking", "text", "summary").text
    return Thinking(thought, text, thought.field("signature", "data").text)


def _signature(extra_content: Node) -> list[Part]:
    signature = extra_content.at("google", "thought_signature")
    return [Thinking(signature, signature=signature.text)] if signature.text else []


def _tool(tool: Node) -> Tool:
    inner = tool.field("function", "custom")
    inner = inner if inner.exists else tool
    return Tool(
        tool, inner.field("name").text, inner.field("description").text, inner.field("parameters")
    )
