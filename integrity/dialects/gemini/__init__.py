"""Gemini, at Google AI and on Vertex AI: its payloads, and how they are read."""

import re
from collections.abc import Iterator
from dataclasses import replace

from ...jsontext.node import ABSENT, Node
from ...jsontext.values import Json, as_object, objects
from .. import reading
from .. import shape as sh
from .. import transcript as tr
from ..dialect import Certainty, Dialect, Feature, GenAiNames, Provider, SidePath, Sign
from ..framing import JsonArray, LenientServerSentEvents, Spelling
from ..shape import Noun, Role, Shape
from ..streams import Deltas
from ..transcript import Setting, Speaker, StopReason, Transcript, Turn
from . import code_assist, stream, writing
from . import protobuf as pb
from .flaws import flaws_in
from .protobuf import field

_ANNOUNCES_A_FILE = re.compile(r"\s*Content from @(\S[^\n]*):\s*")


def file_announced(text: Json) -> str | None:
    """Gemini CLI names an attached file in one part, and sends it bare in the next."""
    found = _ANNOUNCES_A_FILE.fullmatch(text) if isinstance(text, str) else None
    return found[1] if found else None


def _attached_files(parts: list[Json]) -> set[int]:
    return {at + 1 for at, part in enumerate(parts) if file_announced(as_object(part).get("text"))}


_PART = pb.record(
    Noun.PART,
    text=sh.PROSE,
    thought=sh.constant(False),
    thoughtSignature=pb.SIGNATURE,
    inlineData=pb.record(mimeType=sh.OPAQUE, data=pb.BINARY),
    fileData=pb.record(mimeType=sh.OPAQUE, fileUri=sh.REFERENCE),
    functionCall=pb.record(
        "tool call",
        id=sh.OPAQUE,
        name=sh.TOOL_NAME,
        args=sh.TOOL_CALL,
        partialArgs=sh.TOOL_CALL,
        willContinue=sh.constant(False),
    ),
    functionResponse=pb.record(
        "tool result", id=sh.OPAQUE, name=sh.OPAQUE, response=sh.TOOL_RESULT, parts=sh.OPAQUE
    ),
    executableCode=pb.record(
        "tool call", language=replace(sh.OPAQUE, canonical=pb.language), code=sh.TOOL_CALL
    ),
    codeExecutionResult=pb.record(
        "tool result", outcome=replace(sh.OPAQUE, canonical=pb.outcome), output=sh.TOOL_RESULT
    ),
    toolCall=sh.TOOL_CALL,
    toolResponse=sh.DOCUMENT,
    audioTranscription=pb.record(text=sh.PROSE),
    speechMetadata=pb.settings(style=sh.PROSE),
)
_THOUGHT = sh.extend(_PART, text=sh.REASONING)
_PARTS = sh.many(sh.chosen(lambda part: _THOUGHT if part.get("thought") else _PART))
_CONTENT = pb.record(
    Noun.MESSAGE, role=sh.constant("user"), parts=replace(_PARTS, find_attached=_attached_files)
)


def _is_signed(content: dict[str, Json]) -> bool:
    return any(
        tr.is_a_signature(part.get("thoughtSignature") or part.get("thought_signature"))
        for part in objects(content.get("parts"))
    )


_OPENAPI_SCHEMA = replace(sh.SCHEMA, canonical=pb.with_types_named)
_DECLARATION = pb.record(
    "tool",
    name=sh.OPAQUE,
    description=sh.OPAQUE,
    parameters=_OPENAPI_SCHEMA,
    parametersJsonSchema=sh.SCHEMA,
    response=_OPENAPI_SCHEMA,
    responseJsonSchema=sh.SCHEMA,
)
# A built-in tool is switched on by an empty object, so there even emptiness is content.
_TOOL = replace(
    pb.record("tool", functionDeclarations=sh.many(_DECLARATION)), other_fields=Shape(Role.SCHEMA)
)
_CALLING_MODE = replace(sh.setting("AUTO"), canonical=pb.calling_mode)
REQUEST = pb.record(
    model=sh.MODEL,
    systemInstruction=replace(sh.extend(_CONTENT, role=sh.BOOKKEEPING), role=Role.PROSE),
    contents=sh.many(sh.by_speaker(_CONTENT, "model", _is_signed), text=Role.PROSE),
    tools=sh.many(_TOOL),
    cachedContent=sh.REFERENCE,
    continuationToken=sh.REFERENCE,
    modelArmorConfig=pb.settings(
        promptTemplateName=sh.REFERENCE, responseTemplateName=sh.REFERENCE
    ),
    toolConfig=pb.settings(functionCallingConfig=pb.settings(mode=_CALLING_MODE)),
    generationConfig=pb.settings(
        responseSchema=_OPENAPI_SCHEMA,
        responseJsonSchema=sh.SCHEMA,
        responseMimeType=sh.setting("text/plain"),
        candidateCount=sh.setting(1),
        thinkingConfig=pb.settings(includeThoughts=sh.setting(False)),
    ),
)
_CANDIDATE = pb.record(
    "candidate",
    index=sh.BOOKKEEPING,
    content=pb.record(
        Noun.MESSAGE,
        role=sh.constant("model"),
        parts=replace(_PARTS, canonical=stream.join_text_parts),
    ),
    finishReason=replace(sh.ENDING, canonical=pb.finish_reason),
    finishMessage=sh.REPORTED,
    continuationToken=sh.REFERENCE,
    citationMetadata=sh.OPAQUE,
    groundingMetadata=sh.OPAQUE,
    urlContextMetadata=sh.OPAQUE,
    safetyRatings=sh.REPORTED,
    avgLogprobs=sh.REPORTED,
)
REPLY = pb.record(
    responseId=sh.BOOKKEEPING,
    createTime=sh.BOOKKEEPING,
    modelVersion=sh.MODEL,
    candidates=sh.many(_CANDIDATE),
    promptFeedback=pb.settings(blockReason=replace(sh.ENDING, canonical=pb.block_reason)),
    usageMetadata=sh.REPORTED,
    error=sh.ERROR,
)
_GROUNDING = pb.record(
    groundingSupports=sh.many(pb.record(segment=pb.record(text=sh.PROSE))),
    **dict.fromkeys(["webSearchQueries", "imageSearchQueries", "retrievalQueries"], sh.PROSE),
)
_ACTED_ON = pb.record(
    candidates=sh.many(sh.extend(_CANDIDATE, groundingMetadata=_GROUNDING, finishMessage=sh.PROSE))
)
"""These fields repeat the model's words, and clients show them."""

EMBEDDING_REQUEST = pb.record("request", model=sh.MODEL, content=_CONTENT, title=sh.PROSE)
EMBEDDINGS_REQUEST = pb.record(requests=sh.many(EMBEDDING_REQUEST))
COUNT_REQUEST = sh.extend(REQUEST, generateContentRequest=REQUEST)

_PICTURE = Shape(Role.OPAQUE, "image", {"bytesBase64Encoded": sh.BINARY})
_BLOCKS = sh.many(sh.tagged("type", sh.text_blocks(sh.PROSE), sh.OPAQUE), text=Role.PROSE)
_SAID = pb.record(Noun.MESSAGE, author=sh.OPAQUE, role=sh.OPAQUE, content=_BLOCKS)
_INSTANCE = pb.record(
    "request",
    **dict.fromkeys(["content", "title", "prompt", "text", "context"], sh.PROSE),
    **dict.fromkeys(["image", "video", "lastFrame"], _PICTURE),
    messages=sh.many(_SAID),
    examples=sh.many(pb.record("example", input=_SAID, output=_SAID)),
    referenceImages=sh.OPAQUE,
)
PREDICT_REQUEST = pb.record(
    instances=sh.many(replace(_INSTANCE, role=Role.PROSE), text=Role.PROSE),
    parameters=pb.settings(negativePrompt=sh.PROSE),
)
TOKENS_REQUEST = sh.extend(REQUEST, instances=PREDICT_REQUEST.fields["instances"])


def batch_of(request: Shape) -> Shape:
    inline = pb.record(requests=sh.many(pb.record("request", request=request)))
    return pb.record(batch=pb.record(inputConfig=pb.record(requests=inline, fileName=sh.REFERENCE)))


_FILTERS = """safety recitation prohibited_content blocklist spii image_safety image_recitation
    image_prohibited_content language escalation pup_limited_disabled model_armor 7 8"""
"""The numbers 7 and 8 name one filter at Google AI, and another on Vertex AI."""

_STOP_REASONS = {
    "stop": StopReason.FINISHED,
    "max_tokens": StopReason.TOKEN_CAP,
    "continuation": StopReason.TOKEN_CAP,
    **dict.fromkeys(_FILTERS.split(), StopReason.FILTERED),
}
_PLAIN_SETTINGS = writing.SETTING_NAMES | {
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
    system, config = field(body, "systemInstruction"), field(body, "generationConfig")
    preamble = Turn(system.path, Speaker.SYSTEM, _turn(system, Speaker.SYSTEM).parts)
    messages = (_turn(content, Speaker.USER) for content in body.field("contents").items())
    schema = field(config, "responseJsonSchema", "responseSchema")
    stored = field(body, "cachedContent"), field(body, "continuationToken")
    return Transcript(
        turns=[*reading.with_parts(preamble), *messages],
        tools=[tool for group in body.field("tools").items() for tool in _tools(group)],
        answer_format=_described(schema, schema) if schema.exists else None,
        settings=_read_settings(body, config),
        model=body.field("model").text,
        stored_context=[node for node in stored if node.value],
    )


def _read_settings(body: Node, config: Node) -> dict[Setting, Node]:
    thinking, media_type = field(config, "thinkingConfig"), field(config, "responseMimeType")
    budget, level = field(thinking, "thinkingBudget").value, field(thinking, "thinkingLevel")
    budget = "adaptive" if budget in (None, -1) else budget
    calling = field(field(body, "toolConfig"), "functionCallingConfig")
    mode = pb.calling_mode(calling.field("mode").value).lower() or "auto"
    allowed = field(calling, "allowedFunctionNames").items()
    others = {
        Setting.THINKING: thinking.meaning("off" if budget == 0 else budget),
        Setting.EFFORT: level.meaning(level.text.lower()),
        Setting.TOOL_CHOICE: calling.meaning(
            reading.limited_to("required" if mode == "any" else mode, allowed)
        ),
        Setting.OUTPUT_FORMAT: media_type.meaning(_FORMATS.get(media_type.text, media_type.text)),
    }
    return reading.settings_in(config, _PLAIN_SETTINGS, others, field)


def _described(holder: Node, schema: Node, name: str = "", description: Node = ABSENT) -> tr.Tool:
    """Each schema has two fields: one takes JSON Schema, and the older takes a part of OpenAPI."""
    if schema.path and "json" in str(schema.path[-1]).lower():
        return tr.Tool(holder, name, description, schema)
    if schema.field("type").exists and not schema.field("type").text:
        schema = schema.meaning(pb.with_types_named(schema.value))
    return tr.Tool(holder, name, description, schema, keywords=_OPENAPI_KEYWORDS)


def read_reply(body: Node) -> Transcript:
    candidates, usage = body.field("candidates").items(), field(body, "usageMetadata")
    turns = []
    for candidate in candidates:
        turn = _turn(candidate.field("content"), Speaker.ASSISTANT)
        turns.append(Turn(turn.path, turn.speaker, [*turn.parts, *_citations(candidate)]))
    endings = (field(candidate, "finishReason") for candidate in candidates)
    named = (ending.meaning(pb.finish_reason(ending.value)) for ending in endings)
    reasons = reading.endings(named, _STOP_REASONS, turns)
    blocked = field(field(body, "promptFeedback"), "blockReason")
    if pb.block_reason(blocked.value):
        reasons[blocked.path] = StopReason.FILTERED
    prompt, thoughts = field(usage, "promptTokenCount"), field(usage, "thoughtsTokenCount")
    return Transcript(
        turns=turns,
        model=field(body, "modelVersion").text,
        reply_id=field(body, "responseId").text,
        stop_reasons=reasons,
        usage=tr.Usage(
            input_tokens=reading.count(prompt, field(usage, "toolUsePromptTokenCount")),
            output_tokens=reading.count(field(usage, "candidatesTokenCount"), thoughts),
            prompt_tokens=reading.count(prompt),
            cached_tokens=reading.count(field(usage, "cachedContentTokenCount")),
            reasoning_tokens=reading.count(thoughts),
            path=usage.path or (*body.path, "usageMetadata"),
        ),
        error=body.field("error"),
    )


def _citations(candidate: Node) -> list[tr.Part]:
    recited = field(field(candidate, "citationMetadata"), "citationSources", "citations")
    grounds = field(field(candidate, "groundingMetadata"), "groundingChunks")
    return reading.citations_in(recited) + reading.citations_in(grounds)


def _turn(content: Node, unnamed: Speaker) -> Turn:
    parts = reading.content_of(content if content.text else content.field("parts"), _part)
    for at, file in enumerate([file_announced(part.node.value) for part in parts[:-1]], start=1):
        if file and isinstance(parts[at], tr.Text):
            parts[at] = tr.Text(parts[at].node, file=file)
    return Turn(content.path, reading.speaker_of(content, unnamed), parts)


def _part(part: Node) -> Iterator[tr.Part]:
    text, signature = part.field("text"), field(part, "thoughtSignature")
    if part.field("thought").value:
        yield tr.Thinking(part, text.text, signature.text, tr.Signer.GOOGLE)
    else:
        if tr.is_a_signature(signature.text):
            yield tr.Thinking(signature, "", signature.text, tr.Signer.GOOGLE)
        yield from tr.Text.each(text)
    if (media := field(part, "inlineData", "fileData")).exists:
        source, declared = field(media, "data", "fileUri"), field(media, "mimeType")
        yield tr.Media(media, source.text, declared.text, "data" not in source.path)
    yield from _tool_traffic(part)
    if not any(map(_PART.names, part.value)):
        yield from tr.Other.each(part)


def _tool_traffic(part: Node) -> Iterator[tr.Part]:
    if (call := field(part, "functionCall")).exists:
        name, arguments = call.field("name"), call.field("args")
        # A call that Vertex AI streamed is left in pieces by a cut, and in the SDK's history.
        is_a_piece = field(call, "partialArgs", "willContinue").value or not name.exists
        yield tr.Other(call) if is_a_piece else tr.ToolCall(call, _id(call), name, arguments)
    if (result := field(part, "functionResponse")).exists:
        response = result.field("response")
        content = tr.Structured.each(response) + reading.content_of(result.field("parts"), _part)
        is_error = response.field("error").exists
        yield tr.ToolResult(result, _id(result), content, is_error, result.field("name"))
    if (code := field(part, "executableCode")).exists:
        yield tr.ToolCall(code, _id(code), ABSENT, code.field("code"), kind=tr.ToolKind.BUILT_IN)
    if (run := field(part, "codeExecutionResult")).exists:
        is_error = pb.outcome(run.field("outcome").value) not in ("", "OUTCOME_OK")
        yield tr.ToolResult(run, _id(run), tr.Text.each(run.field("output")), is_error)
    if (hosted := field(part, "toolCall")).exists:
        yield tr.ToolCall(hosted, _id(hosted), ABSENT, hosted, kind=tr.ToolKind.BUILT_IN)
    yield from tr.Document.each(field(part, "toolResponse"))


def _id(node: Node) -> str:
    return node.field("id").text


def _tools(group: Node) -> Iterator[tr.Tool]:
    """A built-in tool is a field beside the list of functions."""
    functions = field(group, "functionDeclarations")
    for function in functions.items():
        schema = field(function, "parametersJsonSchema", "parameters")
        yield _described(
            function, schema, function.field("name").text, function.field("description")
        )
    for name, built_in in group.members().items():
        if built_in.path != functions.path:
            yield tr.Tool(built_in, name, kind=tr.ToolKind.BUILT_IN)


def recognise(body: dict[str, Json]) -> Sign | None:
    if body.keys() & {"candidates", "promptFeedback"}:
        return Sign("response", Certainty.OWN_LAYOUT)
    if "instances" in body:
        return Sign("request", Certainty.OWN_LAYOUT, side_path=":predict")
    if "predictions" in body:
        return Sign("response", Certainty.OWN_LAYOUT, side_path=":predict")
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
    other_providers=[
        Provider.on_vertex("vertex", "GOOGLE_VERTEX_BASE_URL", "GOOGLE_CLOUD_LOCATION", "")
    ],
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
    endings=[word.upper() for word in _STOP_REASONS],
    features=Feature.USUAL | Feature.AUDIO | Feature.VIDEO,
    signers={tr.Signer.GOOGLE},
    # Without `alt=sse`, Gemini streams its partial responses as one JSON array.
    framings=(LenientServerSentEvents, JsonArray),
    sdk_misreads=set(Spelling) - {Spelling.MISNAMED, Spelling.UNTYPED, Spelling.BLANK_LINE},
    asks_for_stream=lambda path, body: "streamGenerate" in path,
    owns_event=stream.owns_event,
    assemble=stream.assemble,
    deltas=Deltas(
        _ACTED_ON,
        stream.steps_in,
        stream.marks_in,
        stream.BLANK_LINES,
        address_keys={"index", "role", "jsonPath", "willContinue"},
    ),
    flaws_in=flaws_in,
    recognise=recognise,
    writer=writing.WRITER,
    gen_ai=GenAiNames("gcp.gemini", "generate_content", {"embeddings": "embedContents?|:predict"}),
)

OTHER_FORMS = [code_assist.around(DIALECT)]
