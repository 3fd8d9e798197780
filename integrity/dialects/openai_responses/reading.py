"""Read a Responses request or reply into a transcript. Each item is a turn of its own."""

from collections.abc import Iterator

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
    "completed": StopReason.FINISHED,
    "max_output_tokens": StopReason.TOKEN_CAP,
    "max_tokens": StopReason.TOKEN_CAP,
    "content_filter": StopReason.FILTERED,
}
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
    settings = {
        Setting.MAX_TOKENS: body.field("max_output_tokens"),
        Setting.TEMPERATURE: body.field("temperature"),
        Setting.TOP_P: body.field("top_p"),
        Setting.THINKING: body.field("reasoning"),
        Setting.TOOL_CHOICE: body.field("tool_choice"),
        Setting.PARALLEL_TOOL_CALLS: body.field("parallel_tool_calls"),
        Setting.OUTPUT_FORMAT: body.at("text", "format"),
    }
    return Transcript(
        turns=[
            *with_parts(Turn(variables.path[:1], Speaker.SYSTEM, filled_in)),
            *instructions,
            *(_turn(item, Speaker.USER) for item in items),
        ],
        # Codex offers its tools in an item of the input.
        tools=[tool for holder in (body, *items) for tool in _tools(holder)],
        settings=settings_given(settings),
        model=body.field("model").text,
        previous_reply=body.field("previous_response_id").text,
        stored_conversation=conversation.text or conversation.field("id").text,
    )


def read_reply(body: Node) -> Transcript:
    reason, usage = body.at("incomplete_details", "reason"), body.field("usage")
    return Transcript(
        turns=[_turn(item, Speaker.ASSISTANT) for item in body.field("output").items()],
        model=body.field("model").text,
        reply_id=body.field("id").text,
        stop_reasons=stop_reasons_of(
            [reason if reason.text else body.field("status")], _STOP_REASONS
        ),
        usage=Usage(
            token_count(usage.field("input_tokens", "prompt_tokens")),
            token_count(usage.field("output_tokens", "completion_tokens")),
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
            text = each(Text, block.field("text", "refusal"))
            return text + each(Other, block.field("annotations"))
        case "input_image" | "input_file" | "computer_screenshot":
            return [Media(block, block.field("image_url", "file_data", "file_url", "file_id").text)]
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
    known = (*_ITEM_LABELS, *_HOSTED_RESULTS, "name", "arguments", "input")
    extras = [node for key, node in item.members().items() if key not in known]
    generated = item.field("result")
    return [
        ToolCall(item, item.field("call_id", "id").text, name, arguments, extras),
        *each(Document, item.field("output"), item.field("results")),
        *([Media(generated, generated.text)] if generated.exists else []),
    ]


def _rest(item: Node, kind: str) -> Iterator[Part]:
    for key, node in item.members().items():
        if (kind, key) == ("mcp_approval_response", "reason"):
            yield from each(Text, node)
        elif key not in (*_ITEM_LABELS, "tools"):
            yield from each(Other, node)


def _tools(holder: Node) -> Iterator[Tool]:
    for tool in holder.field("tools").items():
        name = tool.field("name", "type").text
        yield Tool(tool, name, tool.field("description").text, tool.field("parameters"))
