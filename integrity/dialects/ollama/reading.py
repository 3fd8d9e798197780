"""Read an Ollama request or reply into a transcript."""

import hashlib
from collections.abc import Iterator, Sequence

from ...jsontext.node import ABSENT, Node
from ...jsontext.values import Json
from ..openai_chat.reading import read_tool
from ..reading import (
    after_calls,
    content_of,
    each,
    meaning,
    settings_given,
    speaker_of,
    stop_reasons_of,
    stop_sequences,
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
    "stop": StopReason.FINISHED,
    "length": StopReason.TOKEN_CAP,
    # A translating gateway may leave the other API's word in place.
    "tool_calls": StopReason.TOOL_CALLS,
    "content_filter": StopReason.FILTERED,
}
OPTION_NAMES = {
    Setting.MAX_TOKENS: "num_predict",
    Setting.TEMPERATURE: "temperature",
    Setting.TOP_P: "top_p",
    Setting.TOP_K: "top_k",
    Setting.SEED: "seed",
    Setting.FREQUENCY_PENALTY: "frequency_penalty",
    Setting.PRESENCE_PENALTY: "presence_penalty",
}


def read_chat_request(body: Node) -> Transcript:
    tools = [read_tool(tool) for tool in body.field("tools").items()]
    return _request(body, list(_turns(body.field("messages").items())), tools)


def read_generate_request(body: Node) -> Transcript:
    system, template = body.field("system"), body.field("template")
    asked = [*each(Text, body.field("prompt"), body.field("suffix")), *_images(body)]
    turns = with_parts(
        Turn(template.path, Speaker.SYSTEM, each(Document, template)),
        Turn(system.path, Speaker.SYSTEM, each(Text, system)),
        Turn(("prompt",), Speaker.USER, asked),
    )
    return _request(body, turns, ())


def _request(body: Node, turns: Sequence[Turn], tools: Sequence[Tool]) -> Transcript:
    options, think, form = body.field("options"), body.field("think"), body.field("format")
    suffix = body.field("suffix")
    settings = {
        **{setting: options.field(name) for setting, name in OPTION_NAMES.items()},
        Setting.STOP: stop_sequences(options.field("stop")),
        Setting.THINKING: meaning(think, "adaptive" if think.value else "off"),
        Setting.EFFORT: think if think.text else ABSENT,
        Setting.FILL_IN_THE_MIDDLE: meaning(suffix, True) if suffix.value else ABSENT,
        Setting.LOGPROBS: body.field("logprobs"),
        Setting.TOP_LOGPROBS: body.field("top_logprobs"),
        Setting.OUTPUT_FORMAT: meaning(form, "json" if form.value else "text"),
    }
    earlier = name_of_context(body.field("context").value)
    return Transcript(
        turns=turns,
        tools=tools,
        answer_format=Tool(form, "", ABSENT, form) if form.members() else None,
        settings=settings_given(settings),
        model=body.field("model").text,
        previous_reply=earlier,
        stored_context=[Node(earlier, ("context",))] if earlier else [],
    )


def name_of_context(tokens: Json) -> str:
    """A reply's `context` is the conversation so far, in tokens that only the model can read.

    A request continues that reply by sending them back, so their digest serves as the reply's id.
    """
    if not (tokens and isinstance(tokens, list)):
        return ""
    return hashlib.sha256(",".join(map(str, tokens)).encode(errors="replace")).hexdigest()[:32]


def read_reply(body: Node) -> Transcript:
    generated = [*_thinking(body), *each(Text, body.field("response")), *_images(body)]
    message = body.field("message")
    turns = with_parts(
        Turn(message.path, speaker_of(message, Speaker.ASSISTANT), _parts(message)),
        Turn((), Speaker.ASSISTANT, generated),
    )
    read, written = body.field("prompt_eval_count"), body.field("eval_count")
    return Transcript(
        turns=turns,
        model=body.field("model").text,
        reply_id=name_of_context(body.field("context").value),
        stop_reasons=after_calls(stop_reasons_of([_ending(body)], _STOP_REASONS), turns),
        usage=Usage(token_count(read), token_count(written), path=written.path or read.path),
        error=body.field("error"),
    )


def _ending(body: Node) -> Node:
    """Older servers only say that they are done."""
    reason, done = body.field("done_reason"), body.field("done")
    return meaning(done, "stop") if done.value is True and not reason.text else reason


def _turns(messages: Sequence[Node]) -> Iterator[Turn]:
    waiting: list[ToolCall] = []
    for message in messages:
        parts = _parts(message)
        if message.field("role").text.lower() == "tool":
            parts = [_result(message, parts, waiting)]
        elif calls := [part for part in parts if isinstance(part, ToolCall)]:
            waiting = calls
        yield Turn(message.path, speaker_of(message, Speaker.USER), parts)


def _result(message: Node, content: list[Part], waiting: list[ToolCall]) -> ToolResult:
    """A result need not say which call it answers. It then answers the first that is waiting."""
    call_id, name = message.field("tool_call_id").text, message.field("tool_name", "name")
    fitting = [call for call in waiting if call_id and call.id == call_id] or [
        call for call in waiting if name.text in ("", call.name.text)
    ]
    if fitting:
        waiting.remove(fitting[0])
        name = name if name.text else fitting[0].name
    return ToolResult(message, call_id, content, name=name)


def _parts(message: Node) -> list[Part]:
    content = content_of(message.field("content"), _block)
    said = [part for part in content if part.node.value != ""]
    calls = map(_call, message.field("tool_calls").items())
    return [*_thinking(message), *said, *_images(message), *calls]


def _block(block: Node) -> list[Part]:
    return each(Text, block.field("text")) or [Other(block)]


def _thinking(holder: Node) -> list[Part]:
    return each(lambda thought: Thinking(thought, thought.text), holder.field("thinking"))


def _images(holder: Node) -> list[Part]:
    return [
        Media(image, image.text, "image/*") for image in holder.field("images", "image").items()
    ]


def _call(call: Node) -> ToolCall:
    function = call.field("function")
    return ToolCall(
        call, call.field("id").text, function.field("name"), function.field("arguments")
    )
