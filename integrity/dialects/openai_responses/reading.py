"""Read a Responses request or reply into a transcript. Each item is a turn of its own."""

from collections.abc import Iterator

from ...jsontext.node import Node
from ..openai_chat.reading import answer_format, format_setting, read_tool, tool_choice
from ..reading import (
    after_calls,
    citations_in,
    content_of,
    each,
    effort_settings,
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
    ToolKind,
    ToolResult,
    Transcript,
    Turn,
    Usage,
)

_STOP_REASONS = {
    "completed": StopReason.FINISHED,
    "max_output_tokens": StopReason.TOKEN_CAP,
    "max_tokens": StopReason.TOKEN_CAP,
    "content_filter": StopReason.FILTERED,
}
SAMPLING_NAMES = {
    Setting.MAX_TOKENS: "max_output_tokens",
    Setting.TEMPERATURE: "temperature",
    Setting.TOP_P: "top_p",
}
_CALL_KINDS = {"function_call": ToolKind.FUNCTION, "custom_tool_call": ToolKind.FREE_FORM}
_ITEM_LABELS = ("type", "id", "status", "call_id")
_HOSTED_RESULTS = ("output", "results", "result")


def read_request(body: Node) -> Transcript:
    variables = body.at("prompt", "variables")
    filled_in = [
        Document(part.node) if isinstance(part, Text) else part
        for variable in variables.members().values()
        for part in content_of(variable, _block)
    ]
    instructions = (
        Turn(item.path, Speaker.SYSTEM, _turn(item, Speaker.SYSTEM).parts)
        for item in body.field("instructions").items()
    )
    items, conversation = body.field("input").items(), body.field("conversation")
    output_format = body.at("text", "format")
    settings = {
        **{setting: body.field(name) for setting, name in SAMPLING_NAMES.items()},
        Setting.USER: body.field("user", "safety_identifier"),
        Setting.VERBOSITY: body.at("text", "verbosity"),
        Setting.TOP_LOGPROBS: body.field("top_logprobs"),
        Setting.TOOL_CHOICE: tool_choice(body.field("tool_choice")),
        Setting.PARALLEL_TOOL_CALLS: body.field("parallel_tool_calls"),
        Setting.OUTPUT_FORMAT: format_setting(output_format),
        **effort_settings(body.at("reasoning", "effort")),
    }
    stored = body.field("previous_response_id"), conversation, body.at("prompt", "id")
    return Transcript(
        turns=[
            *with_parts(Turn(variables.path[:1], Speaker.SYSTEM, filled_in)),
            *instructions,
            *(_turn(item, Speaker.USER) for item in items),
        ],
        # Codex offers its tools in an item of the input.
        tools=[tool for holder in (body, *items) for tool in _tools(holder)],
        answer_format=answer_format(output_format, output_format),
        settings=settings_given(settings),
        model=body.field("model").text,
        previous_reply=body.field("previous_response_id").text,
        stored_conversation=conversation.text or conversation.field("id").text,
        stored_context=[node for node in stored if node.value],
    )


def read_reply(body: Node) -> Transcript:
    reason, usage = body.at("incomplete_details", "reason"), body.field("usage")
    turns = [_turn(item, Speaker.ASSISTANT) for item in body.field("output").items()]
    reasons = stop_reasons_of([reason if reason.text else body.field("status")], _STOP_REASONS)
    return Transcript(
        turns=turns,
        model=body.field("model").text,
        reply_id=body.field("id").text,
        stop_reasons=after_calls(reasons, turns),
        usage=Usage(
            token_count(usage.field("input_tokens", "prompt_tokens")),
            token_count(usage.field("output_tokens", "completion_tokens")),
            token_count(usage.at("input_tokens_details", "cached_tokens")),
            ("usage",),
        ),
        error=body.field("error"),
    )


def _turn(item: Node, unnamed: Speaker) -> Turn:
    kind = item.field("type").text or "message"
    if isinstance(item.value, str):
        return Turn(item.path, unnamed, [Text(item)])
    if kind == "message":
        return Turn(item.path, speaker_of(item, unnamed), content_of(item.field("content"), _block))
    if kind == "reasoning":
        return Turn(item.path, Speaker.ASSISTANT, list(_thinking(item)))
    if kind.endswith("_call"):
        return Turn(item.path, Speaker.ASSISTANT, _call(item))
    if kind.endswith("_call_output"):
        content = content_of(item.field("output"), _block)
        return Turn(
            item.path, Speaker.USER, [ToolResult(item, item.field("call_id").text, content)]
        )
    return Turn(item.path, unnamed, list(_rest(item, kind)))


def _block(block: Node) -> list[Part]:
    match block.field("type").text:
        case "input_text" | "output_text" | "text" | "refusal":
            text = block.field("text", "refusal")
            said: list[Part] = [Text(text, "refusal" in text.path)] if text.value else []
            return said + citations_in(block.field("annotations"), text.text)
        case "input_image" | "input_file" | "computer_screenshot":
            source = block.field("image_url", "file_data", "file_url", "file_id")
            return [Media(block, source.text, is_reference="file_id" in source.path)]
        case _ if block.field("stdout", "stderr").exists:
            printed = each(Text, block.field("stdout"), block.field("stderr"))
            return printed + each(Other, block.field("outcome"))
        case _:
            return [Other(block)]


def _thinking(item: Node) -> Iterator[Thinking]:
    for thought in (*item.field("summary").items(), *item.field("content").items()):
        yield Thinking(thought, thought.text or thought.field("text").text)
    if (encrypted := item.field("encrypted_content")).text:
        yield Thinking(encrypted, signature=encrypted.text)


def _call(item: Node) -> list[Part]:
    """The call of a hosted tool holds its result too."""
    name, arguments = item.field("name"), item.field("arguments", "input")
    known = (*_ITEM_LABELS, *_HOSTED_RESULTS, "name", "namespace", "arguments", "input")
    extras = [node for key, node in item.members().items() if key not in known]
    generated = item.field("result")
    call_id, namespace = item.field("call_id", "id").text, item.field("namespace").text
    kind = _CALL_KINDS.get(item.field("type").text, ToolKind.BUILT_IN)
    return [
        ToolCall(item, call_id, name, arguments, extras, kind, namespace),
        *each(Document, item.field("output"), item.field("results")),
        *([Media(generated, generated.text)] if generated.exists else []),
    ]


def _rest(item: Node, kind: str) -> Iterator[Part]:
    for key, node in item.members().items():
        if (kind, key) in (("mcp_approval_response", "reason"), ("agent_message", "content")):
            yield from content_of(node, _block) if node.value else ()
        elif key not in (*_ITEM_LABELS, "role", "tools") or (kind, key) == ("item_reference", "id"):
            yield from each(Other, node)


def _tools(holder: Node, namespace: Tool | None = None) -> Iterator[Tool]:
    for node in holder.field("tools").items():
        tool = read_tool(node, namespace)
        yield from _tools(node, tool) if node.field("type").text == "namespace" else [tool]
