"""Gemini, at Google AI and on Vertex AI: its payloads, and how they are read.

Its JSON is protobuf's: a key is camelCase or snake_case, and bytes are in either kind of base64.
"""

import re
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from functools import cache
from itertools import pairwise

from ...jsontext.node import ABSENT, Node
from ...jsontext.values import Json, as_object, objects
from .. import shape
from ..dialect import (
    USUAL_FEATURES,
    Certainty,
    Dialect,
    Direction,
    Feature,
    GenAiNames,
    Provider,
    SidePath,
    Sign,
    on_vertex,
)
from ..framing import JsonArray, LenientServerSentEvents, Spelling
from ..reading import (
    after_calls,
    citations_in,
    content_of,
    each,
    foreign_roles,
    limited_to,
    meaning,
    misplaced_values,
    misshapen,
    settings_in,
    speaker_of,
    stop_reasons_of,
    stop_sequences,
    token_count,
    with_parts,
)
from ..shape import (
    BOOKKEEPING,
    ENDING,
    ERROR,
    MODEL,
    OPAQUE,
    PROSE,
    REASONING,
    REPORTED,
    SCHEMA,
    TOOL_CALL,
    TOOL_NAME,
    TOOL_RESULT,
    Role,
    Shape,
    by_speaker,
    chosen,
    constant,
    extend,
    many,
    setting,
    tool_result,
)
from ..streams import Deltas, Flaw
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
    is_a_signature,
    of_kind,
)
from . import code_assist, stream, writing
from .stream import join_text_parts
from .writing import SAMPLING_NAMES

_URL_SAFE = str.maketrans("+/", "-_", "=")
_ANNOUNCES_A_FILE = re.compile(r"\s*Content from @(\S[^\n]*):\s*")


def _camel_case(key: str) -> str:
    return re.sub(r"_([a-z])", lambda found: found[1].upper(), key) if "_" in key else key


def _one_base64(value: Json) -> Json:
    return value.translate(_URL_SAFE) if isinstance(value, str) else value


def file_announced(text: Json) -> str | None:
    """Gemini CLI names an attached file in one part, and sends it bare in the next."""
    found = _ANNOUNCES_A_FILE.fullmatch(text) if isinstance(text, str) else None
    return found[1] if found else None


def _attached_files(parts: list[Json]) -> set[int]:
    return {at + 1 for at, part in enumerate(parts) if file_announced(as_object(part).get("text"))}


def _record(noun: str = "", /, **fields: Shape) -> Shape:
    return replace(shape.record(noun, **fields), canonical_key=_camel_case)


def _result(**fields: Shape) -> Shape:
    return replace(tool_result(**fields), canonical_key=_camel_case)


def _settings(**fields: Shape) -> Shape:
    return replace(shape.settings(**fields), canonical_key=_camel_case)


_PART = _record(
    "part",
    text=PROSE,
    thought=constant(False),
    thoughtSignature=replace(shape.SIGNATURE, canonical=_one_base64),
    inlineData=_record(mimeType=OPAQUE, data=replace(shape.BINARY, canonical=_one_base64)),
    fileData=_record(mimeType=OPAQUE, fileUri=OPAQUE),
    functionCall=_record(
        "tool call",
        id=OPAQUE,
        name=TOOL_NAME,
        args=TOOL_CALL,
        partialArgs=TOOL_CALL,
        willContinue=constant(False),
    ),
    functionResponse=_result(id=OPAQUE, name=OPAQUE, response=TOOL_RESULT, parts=OPAQUE),
    executableCode=_record("tool call", language=OPAQUE, code=TOOL_CALL),
    codeExecutionResult=_result(outcome=OPAQUE, output=TOOL_RESULT),
    toolCall=TOOL_CALL,
    toolResponse=shape.DOCUMENT,
    audioTranscription=_record(text=PROSE),
)
_THOUGHT = extend(_PART, text=REASONING)
_PARTS = many(chosen(lambda part: _THOUGHT if part.get("thought") else _PART))
_CONTENT = _record(
    "message", role=constant("user"), parts=replace(_PARTS, find_attached=_attached_files)
)


def _is_signed(content: dict[str, Json]) -> bool:
    return any(
        is_a_signature(part.get("thoughtSignature") or part.get("thought_signature"))
        for part in objects(content.get("parts"))
    )


_DECLARATION = _record(
    "tool",
    name=OPAQUE,
    description=OPAQUE,
    parameters=SCHEMA,
    parametersJsonSchema=SCHEMA,
    response=SCHEMA,
    responseJsonSchema=SCHEMA,
)
# A built-in tool is switched on by an empty object, so there even emptiness is content.
_TOOL = replace(
    _record("tool", functionDeclarations=many(_DECLARATION)), other_fields=Shape(Role.SCHEMA)
)
REQUEST = _record(
    model=MODEL,
    systemInstruction=replace(extend(_CONTENT, role=BOOKKEEPING), role=Role.PROSE),
    contents=many(by_speaker(_CONTENT, "model", _is_signed), text=Role.PROSE),
    tools=many(_TOOL),
    cachedContent=OPAQUE,
    toolConfig=_settings(functionCallingConfig=_settings(mode=setting("AUTO"))),
    generationConfig=_settings(
        responseSchema=SCHEMA,
        responseJsonSchema=SCHEMA,
        responseMimeType=setting("text/plain"),
        candidateCount=setting(1),
        thinkingConfig=_settings(includeThoughts=setting(False)),
    ),
)
_CANDIDATE = _record(
    "candidate",
    index=BOOKKEEPING,
    content=_record(
        "message", role=constant("model"), parts=replace(_PARTS, canonical=join_text_parts)
    ),
    finishReason=ENDING,
    citationMetadata=OPAQUE,
    groundingMetadata=OPAQUE,
    safetyRatings=REPORTED,
    avgLogprobs=REPORTED,
)
REPLY = _record(
    responseId=BOOKKEEPING,
    createTime=BOOKKEEPING,
    modelVersion=MODEL,
    candidates=many(_CANDIDATE),
    promptFeedback=_settings(blockReason=ENDING),
    usageMetadata=REPORTED,
    error=ERROR,
)
EMBEDDING_REQUEST = _record("request", model=MODEL, content=_CONTENT, title=PROSE)
EMBEDDINGS_REQUEST = _record(requests=many(EMBEDDING_REQUEST))
COUNT_REQUEST = extend(REQUEST, generateContentRequest=REQUEST)

_PICTURE = Shape(Role.OPAQUE, "image", {"bytesBase64Encoded": shape.BINARY})
_BLOCKS = many(shape.tagged("type", shape.text_blocks(PROSE), OPAQUE), text=Role.PROSE)
_SAID = _record("message", author=OPAQUE, role=OPAQUE, content=_BLOCKS)
_INSTANCE = _record(
    "request",
    **dict.fromkeys(["content", "title", "prompt", "text", "context"], PROSE),
    **dict.fromkeys(["image", "video", "lastFrame"], _PICTURE),
    messages=many(_SAID),
    examples=many(_record("example", input=_SAID, output=_SAID)),
    referenceImages=OPAQUE,
)
PREDICT_REQUEST = _record(
    instances=many(replace(_INSTANCE, role=Role.PROSE), text=Role.PROSE),
    parameters=_settings(negativePrompt=PROSE),
)
TOKENS_REQUEST = extend(REQUEST, instances=PREDICT_REQUEST.fields["instances"])


def batch_of(request: Shape) -> Shape:
    inline = _record(requests=many(_record("request", request=request)))
    return _record(batch=_record(inputConfig=_record(requests=inline)))


_FILTERS = """safety recitation prohibited_content blocklist spii image_safety image_recitation
    image_prohibited_content"""
_STOP_REASONS = {
    "stop": StopReason.FINISHED,
    "max_tokens": StopReason.TOKEN_CAP,
    **dict.fromkeys(_FILTERS.split(), StopReason.FILTERED),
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
        settings=_read_settings(body, config),
        model=body.field("model").text,
        stored_context=_field(body, "cachedContent").items(),
    )


def _read_settings(body: Node, config: Node) -> dict[Setting, Node]:
    thinking, media_type = _field(config, "thinkingConfig"), _field(config, "responseMimeType")
    budget, level = _field(thinking, "thinkingBudget"), _field(thinking, "thinkingLevel")
    calling = _field(_field(body, "toolConfig"), "functionCallingConfig")
    mode = calling.field("mode").text.lower() or "auto"
    allowed = _field(calling, "allowedFunctionNames").items()
    others = {
        Setting.STOP: stop_sequences(_field(config, "stopSequences")),
        Setting.THINKING: meaning(thinking, _budget(budget)),
        Setting.EFFORT: meaning(level, level.text.lower()),
        Setting.TOOL_CHOICE: meaning(
            calling, limited_to("required" if mode == "any" else mode, allowed)
        ),
        Setting.OUTPUT_FORMAT: meaning(media_type, _FORMATS.get(media_type.text, media_type.text)),
    }
    return settings_in(config, _PLAIN_SETTINGS, others, _field)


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
    """Find a field by either spelling of its name."""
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


_ROLES = ("user", "model", "function", "tool")
_HISTORY = frozenset({"contents", "candidates"})


def flaws_in(body: Node, transcript: Transcript) -> Iterator[Flaw]:
    # The role of the system instruction is ignored.
    roles = foreign_roles(body, transcript, _ROLES)
    yield from (flaw for flaw in roles if not _HISTORY.isdisjoint(flaw.path))
    yield from misplaced_values(transcript)
    for turn, following in pairwise(transcript.turns):
        calls = [call for call in of_kind(ToolCall, turn.parts) if call.kind is ToolKind.FUNCTION]
        if calls and len(_results(following)) not in (0, len(calls)):
            yield Flaw(following.path, "the results of one turn's calls are not in one turn")
        for response in (result.node.field("response") for result in _results(following)):
            if response.exists and not isinstance(response.value, dict):
                yield misshapen(response, "a result")


def _results(turn: Turn) -> list[ToolResult]:
    return of_kind(ToolResult, turn.parts) if turn.speaker is Speaker.USER else []


def recognise(body: dict[str, Json]) -> Sign | None:
    if body.keys() & {"candidates", "promptFeedback"}:
        return Sign("response", Certainty.OWN_LAYOUT)
    if body.keys() & {"instances", "predictions"}:
        direction: Direction = "request" if "instances" in body else "response"
        return Sign(direction, Certainty.OWN_LAYOUT, side_path=":predict")
    return Sign("request", Certainty.OWN_LAYOUT) if "contents" in body else None


DIALECT = Dialect(
    name="gemini",
    provider=Provider(
        name="gemini",
        url="https://generativelanguage.googleapis.com",
        hosts=r"generativelanguage\.googleapis\.com",
        base_url_variables=("GOOGLE_GEMINI_BASE_URL",),
        key_variable="GEMINI_API_KEY",
        key_header="x-goog-api-key",
    ),
    other_providers=[on_vertex("vertex", "GOOGLE_VERTEX_BASE_URL", "GOOGLE_CLOUD_LOCATION", "")],
    main_path=":(streamG|g)enerateContent",
    side_paths=[
        SidePath(":countTokens", COUNT_REQUEST),
        SidePath(":computeTokens", TOKENS_REQUEST),
        SidePath(":predict(LongRunning)?", PREDICT_REQUEST),
        SidePath("/cachedContents", REQUEST, holds_history=True),
        SidePath(":embedContent", EMBEDDING_REQUEST),
        SidePath(":batchEmbedContents", EMBEDDINGS_REQUEST),
        SidePath(":batchGenerateContent", batch_of(REQUEST)),
        SidePath(":asyncBatchEmbedContent", batch_of(EMBEDDING_REQUEST)),
    ],
    side_results=("embedding", "embeddings", "predictions", "tokensInfo"),
    model_in_path=r"/models/([^/]+):\w+$",
    request=REQUEST,
    reply=REPLY,
    history_path=("contents",),
    read_request=read_request,
    read_reply=read_reply,
    features={*USUAL_FEATURES, Feature.AUDIO, Feature.VIDEO},
    signers={Signer.GOOGLE},
    # Without `alt=sse`, Gemini streams its partial responses as one JSON array.
    framings=(LenientServerSentEvents, JsonArray),
    sdk_misreads=set(Spelling) - {Spelling.MISNAMED, Spelling.UNTYPED, Spelling.BLANK_LINE},
    asks_for_stream=lambda path, body: "streamGenerate" in path,
    owns_event=stream.owns_event,
    assemble=stream.assemble,
    deltas=Deltas(
        REPLY, stream.steps_in, address_keys={"index", "role", "jsonPath", "willContinue"}
    ),
    flaws_in=flaws_in,
    recognise=recognise,
    writer=writing.WRITER,
    gen_ai=GenAiNames("gcp.gemini", "generate_content", {"embeddings": "embedContents?|:predict"}),
)

OTHER_FORMS = [code_assist.around(DIALECT)]
