"""Read a Gemini request or reply into a transcript."""

import re
from collections.abc import Iterator
from functools import cache

from ...jsontext.node import ABSENT, Node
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
    Structured,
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
    "max_tokens": StopReason.TOKEN_CAP,
    **dict.fromkeys(
        ["safety", "recitation", "prohibited_content", "blocklist"], StopReason.FILTERED
    ),
}


def read_request(body: Node) -> Transcript:
    system, config = _field(body, "systemInstruction"), _field(body, "generationConfig")
    preamble = with_parts(Turn(system.path, Speaker.SYSTEM, _turn(system, Speaker.SYSTEM).parts))
    settings = {
        Setting.MAX_TOKENS: _field(config, "maxOutputTokens"),
        Setting.TEMPERATURE: _field(config, "temperature"),
        Setting.TOP_P: _field(config, "topP"),
        Setting.TOP_K: _field(config, "topK"),
        Setting.SEED: _field(config, "seed"),
        Setting.STOP: _field(config, "stopSequences"),
        Setting.THINKING: _field(config, "thinkingConfig"),
        Setting.TOOL_CHOICE: _field(_field(body, "toolConfig"), "functionCallingConfig"),
        Setting.OUTPUT_FORMAT: _field(config, "responseJsonSchema", "responseSchema"),
    }
    return Transcript(
        turns=[*preamble, *(_turn(c, Speaker.USER) for c in body.field("contents").items())],
        tools=[tool for group in body.field("tools").items() for tool in _tools(group)],
        settings=settings_given(settings),
        model=body.field("model").text,
    )


def read_reply(body: Node) -> Transcript:
    candidates, usage = body.field("candidates").items(), _field(body, "usageMetadata")
    turns = []
    for candidate in candidates:
        turn = _turn(candidate.field("content"), Speaker.ASSISTANT)
        sources = _field(candidate, "citationMetadata"), _field(candidate, "groundingMetadata")
        turns.append(Turn(turn.path, turn.speaker, [*turn.parts, *each(Other, *sources)]))
    return Transcript(
        turns=turns,
        model=_field(body, "modelVersion").text,
        reply_id=_field(body, "responseId").text,
        stop_reasons=stop_reasons_of(
            (_field(c, "finishReason") for c in candidates), _STOP_REASONS
        ),
        usage=Usage(
            token_count(_field(usage, "promptTokenCount")),
            token_count(_field(usage, "candidatesTokenCount"), _field(usage, "thoughtsTokenCount")),
        ),
        error=body.field("error"),
    )


def _field(node: Node, *names: str) -> Node:
    """This API's JSON is protobuf's, in which a key is camelCase or snake_case."""
    return node.field(*names, *map(_snake_case, names))


@cache
def _snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)


def _turn(content: Node, unnamed: Speaker) -> Turn:
    parts = content_of(content if content.text else content.field("parts"), _part)
    return Turn(content.path, speaker_of(content, unnamed), parts)


def _part(part: Node) -> Iterator[Part]:
    text, signature = part.field("text"), _field(part, "thoughtSignature")
    if part.field("thought").value:
        yield Thinking(part, text.text, signature.text)
    else:
        if signature.text:
            yield Thinking(signature, signature=signature.text)
        yield from each(Text, text)
    if (media := _field(part, "inlineData", "fileData")).exists:
        yield Media(media, _field(media, "data", "fileUri").text)
    yield from _tool_traffic(part)


def _tool_traffic(part: Node) -> Iterator[Part]:
    if (call := _field(part, "functionCall")).exists:
        yield ToolCall(call, call.field("id").text, call.field("name"), call.field("args"))
    if (result := _field(part, "functionResponse")).exists:
        response = result.field("response")
        content = [*each(Structured, response), *content_of(result.field("parts"), _part)]
        is_error = response.field("error").exists
        yield ToolResult(result, result.field("id").text, content, is_error, result.field("name"))
    if (code := _field(part, "executableCode")).exists:
        yield ToolCall(code, code.field("id").text, ABSENT, code.field("code"))
    if (run := _field(part, "codeExecutionResult")).exists:
        is_error = run.field("outcome").text not in ("", "OUTCOME_OK")
        yield ToolResult(run, run.field("id").text, each(Text, run.field("output")), is_error)
    if (hosted := _field(part, "toolCall")).exists:
        yield ToolCall(hosted, hosted.field("id").text, ABSENT, hosted)
    yield from each(Document, _field(part, "toolResponse"))


def _tools(group: Node) -> Iterator[Tool]:
    """A built-in tool is a field beside the list of functions."""
    functions = _field(group, "functionDeclarations")
    for function in functions.items():
        schema = _field(function, "parametersJsonSchema", "parameters")
        yield Tool(
            function, function.field("name").text, function.field("description").text, schema
        )
    for name, built_in in group.members().items():
        if built_in.path != functions.path:
            yield Tool(built_in, name, "", ABSENT)
