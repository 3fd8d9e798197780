"""Read a Gemini request or reply into a transcript."""

import re
from collections.abc import Iterator, Sequence, Set
from functools import cache

from ...jsontext.node import ABSENT, Node
from ...jsontext.values import Json
from ..reading import (
    after_calls,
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
from ..signatures import is_a_signature
from ..transcript import (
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
from .shapes import file_announced

_FILTERS = """safety recitation prohibited_content blocklist spii image_safety image_recitation
    image_prohibited_content"""
_STOP_REASONS = {
    "stop": StopReason.FINISHED,
    "max_tokens": StopReason.TOKEN_CAP,
    **dict.fromkeys(_FILTERS.split(), StopReason.FILTERED),
}
SAMPLING_NAMES = {
    Setting.MAX_TOKENS: "maxOutputTokens",
    Setting.TEMPERATURE: "temperature",
    Setting.TOP_P: "topP",
    Setting.TOP_K: "topK",
    Setting.SEED: "seed",
    Setting.FREQUENCY_PENALTY: "frequencyPenalty",
    Setting.PRESENCE_PENALTY: "presencePenalty",
}
_PLAIN_SETTINGS = SAMPLING_NAMES | {
    Setting.CHOICES: "candidateCount",
    Setting.LOGPROBS: "responseLogprobs",
    Setting.TOP_LOGPROBS: "logprobs",
}
_FORMATS = {"application/json": "json", "text/plain": "text"}
_OPENAPI_KEYWORDS = frozenset(
    {"type", "description", "enum", "properties", "required", "items", "anyOf"}
    | {"minimum", "maximum", "minItems", "maxItems", "minLength", "maxLength", "pattern"}
)
"""Gemini's servers take `format`, `default` and `title` only at times, so they are left out."""


def read_request(body: Node) -> Transcript:
    system, config = _field(body, "systemInstruction"), _field(body, "generationConfig")
    preamble = with_parts(Turn(system.path, Speaker.SYSTEM, _turn(system, Speaker.SYSTEM).parts))
    schema = _field(config, "responseJsonSchema", "responseSchema")
    answer_format = Tool(schema, "", ABSENT, schema, keywords=_keywords_of(schema))
    return Transcript(
        turns=[*preamble, *(_turn(c, Speaker.USER) for c in body.field("contents").items())],
        tools=[tool for group in body.field("tools").items() for tool in _tools(group)],
        answer_format=answer_format if schema.exists else None,
        settings=settings_given(_settings(body, config)),
        model=body.field("model").text,
        stored_context=_field(body, "cachedContent").items(),
    )


def _settings(body: Node, config: Node) -> dict[Setting, Node]:
    thinking, media_type = _field(config, "thinkingConfig"), _field(config, "responseMimeType")
    budget, level = _field(thinking, "thinkingBudget"), _field(thinking, "thinkingLevel")
    calling = _field(_field(body, "toolConfig"), "functionCallingConfig")
    mode = calling.field("mode").text.lower() or "auto"
    allowed = _field(calling, "allowedFunctionNames").items()
    return {
        **{setting: _field(config, name) for setting, name in _PLAIN_SETTINGS.items()},
        Setting.STOP: stop_sequences(_field(config, "stopSequences")),
        Setting.THINKING: meaning(thinking, _budget(budget)),
        Setting.EFFORT: meaning(level, level.text.lower()),
        Setting.TOOL_CHOICE: meaning(
            calling, limited_to("required" if mode == "any" else mode, allowed)
        ),
        Setting.OUTPUT_FORMAT: meaning(media_type, _FORMATS.get(media_type.text, media_type.text)),
    }


def _budget(budget: Node) -> Json:
    return (
        "off" if budget.value == 0 else "adaptive" if budget.value in (None, -1) else budget.value
    )


def _keywords_of(schema: Node) -> Set[str] | None:
    """Each schema has two fields: one takes JSON Schema, and the older takes a part of OpenAPI."""
    takes_json_schema = schema.path and "json" in str(schema.path[-1]).lower()
    return None if takes_json_schema else _OPENAPI_KEYWORDS


def read_reply(body: Node) -> Transcript:
    candidates, usage = body.field("candidates").items(), _field(body, "usageMetadata")
    turns = []
    for candidate in candidates:
        turn = _turn(candidate.field("content"), Speaker.ASSISTANT)
        turns.append(Turn(turn.path, turn.speaker, [*turn.parts, *_citations(candidate)]))
    reasons = stop_reasons_of((_field(c, "finishReason") for c in candidates), _STOP_REASONS)
    if (blocked := _field(_field(body, "promptFeedback"), "blockReason")).text:
        reasons[blocked.path] = StopReason.FILTERED
    return Transcript(
        turns=turns,
        model=_field(body, "modelVersion").text,
        reply_id=_field(body, "responseId").text,
        stop_reasons=after_calls(reasons, turns),
        usage=Usage(
            token_count(_field(usage, "promptTokenCount")),
            token_count(_field(usage, "candidatesTokenCount"), _field(usage, "thoughtsTokenCount")),
            token_count(_field(usage, "cachedContentTokenCount")),
            usage.path or (*body.path, "usageMetadata"),
        ),
        error=body.field("error"),
    )


def _citations(candidate: Node) -> list[Part]:
    recited = _field(_field(candidate, "citationMetadata"), "citationSources", "citations")
    grounds = _field(_field(candidate, "groundingMetadata"), "groundingChunks")
    return citations_in(recited) + citations_in(grounds)


def _field(node: Node, *names: str) -> Node:
    """This API's JSON is protobuf's, in which a key is camelCase or snake_case."""
    return node.field(*names, *map(_snake_case, names))


@cache
def _snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)


def _turn(content: Node, unnamed: Speaker) -> Turn:
    parts = content_of(content if content.text else content.field("parts"), _part)
    return Turn(content.path, speaker_of(content, unnamed), _with_file_names(parts))


def _with_file_names(parts: Sequence[Part]) -> list[Part]:
    files = ["", *(file_announced(part.node.value) for part in parts)]
    return [
        Text(part.node, file=file) if file and isinstance(part, Text) else part
        for part, file in zip(parts, files, strict=False)
    ]


def _part(part: Node) -> Iterator[Part]:
    text, signature = part.field("text"), _field(part, "thoughtSignature")
    if part.field("thought").value:
        yield Thinking(part, text.text, signature.text, Signer.GOOGLE)
    else:
        if is_a_signature(signature.text):
            yield Thinking(signature, "", signature.text, Signer.GOOGLE)
        yield from each(Text, text)
    if (media := _field(part, "inlineData", "fileData")).exists:
        source, declared = _field(media, "data", "fileUri"), _field(media, "mimeType")
        yield Media(media, source.text, declared.text, "data" not in source.path)
    yield from _tool_traffic(part)


def _tool_traffic(part: Node) -> Iterator[Part]:
    if (call := _field(part, "functionCall")).exists:
        name, arguments = call.field("name"), call.field("args")
        # Vertex AI can stream a call in pieces, which the SDK does not put together either.
        is_a_piece = _field(call, "partialArgs", "willContinue").value or not name.exists
        yield Other(call) if is_a_piece else ToolCall(call, call.field("id").text, name, arguments)
    if (result := _field(part, "functionResponse")).exists:
        response = result.field("response")
        content = [*each(Structured, response), *content_of(result.field("parts"), _part)]
        is_error = response.field("error").exists
        yield ToolResult(result, result.field("id").text, content, is_error, result.field("name"))
    if (code := _field(part, "executableCode")).exists:
        yield ToolCall(
            code, code.field("id").text, ABSENT, code.field("code"), kind=ToolKind.BUILT_IN
        )
    if (run := _field(part, "codeExecutionResult")).exists:
        is_error = run.field("outcome").text not in ("", "OUTCOME_OK")
        yield ToolResult(run, run.field("id").text, each(Text, run.field("output")), is_error)
    if (hosted := _field(part, "toolCall")).exists:
        yield ToolCall(hosted, hosted.field("id").text, ABSENT, hosted, kind=ToolKind.BUILT_IN)
    yield from each(Document, _field(part, "toolResponse"))


def _tools(group: Node) -> Iterator[Tool]:
    """A built-in tool is a field beside the list of functions."""
    functions = _field(group, "functionDeclarations")
    for function in functions.items():
        schema = _field(function, "parametersJsonSchema", "parameters")
        name, description = function.field("name").text, function.field("description")
        yield Tool(function, name, description, schema, keywords=_keywords_of(schema))
    for name, built_in in group.members().items():
        if built_in.path != functions.path:
            yield Tool(built_in, name, ABSENT, ABSENT, ToolKind.BUILT_IN)
