"""Gemini, at Google AI and on Vertex AI: its payloads, and how they are read.

Its JSON is protobuf's: a key is camelCase or snake_case, and bytes are in either kind of base64.
"""

import re
from collections.abc import Iterator, Set
from dataclasses import replace
from functools import cache
from itertools import pairwise

from ...jsontext.node import ABSENT, Node
from ...jsontext.values import Json, as_object, objects
from .. import reading
from .. import shape as sh
from .. import transcript as tr
from ..dialect import Certainty, Dialect, Feature, GenAiNames, Provider, SidePath, Sign
from ..framing import JsonArray, LenientServerSentEvents, Spelling
from ..shape import Noun, Role, Shape
from ..streams import Deltas, Flaw
from ..transcript import Setting, Speaker, StopReason, Transcript, Turn
from . import code_assist, stream, writing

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
    return replace(sh.record(noun, **fields), canonical_key=_camel_case)


def _result(**fields: Shape) -> Shape:
    return replace(sh.tool_result(**fields), canonical_key=_camel_case)


def _settings(**fields: Shape) -> Shape:
    return replace(sh.settings(**fields), canonical_key=_camel_case)


_PART = _record(
    Noun.PART,
    text=sh.PROSE,
    thought=sh.constant(False),
    thoughtSignature=replace(sh.SIGNATURE, canonical=_one_base64),
    inlineData=_record(mimeType=sh.OPAQUE, data=replace(sh.BINARY, canonical=_one_base64)),
    fileData=_record(mimeType=sh.OPAQUE, fileUri=sh.OPAQUE),
    functionCall=_record(
        "tool call",
        id=sh.OPAQUE,
        name=sh.TOOL_NAME,
        args=sh.TOOL_CALL,
        partialArgs=sh.TOOL_CALL,
        willContinue=sh.constant(False),
    ),
    functionResponse=_result(
        id=sh.OPAQUE, name=sh.OPAQUE, response=sh.TOOL_RESULT, parts=sh.OPAQUE
    ),
    executableCode=_record("tool call", language=sh.OPAQUE, code=sh.TOOL_CALL),
    codeExecutionResult=_result(outcome=sh.OPAQUE, output=sh.TOOL_RESULT),
    toolCall=sh.TOOL_CALL,
    toolResponse=sh.DOCUMENT,
    audioTranscription=_record(text=sh.PROSE),
)
_THOUGHT = sh.extend(_PART, text=sh.REASONING)
_PARTS = sh.many(sh.chosen(lambda part: _THOUGHT if part.get("thought") else _PART))
_CONTENT = _record(
    Noun.MESSAGE, role=sh.constant("user"), parts=replace(_PARTS, find_attached=_attached_files)
)


def _is_signed(content: dict[str, Json]) -> bool:
    return any(
        tr.is_a_signature(part.get("thoughtSignature") or part.get("thought_signature"))
        for part in objects(content.get("parts"))
    )


_DECLARATION = _record(
    "tool",
    name=sh.OPAQUE,
    description=sh.OPAQUE,
    parameters=sh.SCHEMA,
    parametersJsonSchema=sh.SCHEMA,
    response=sh.SCHEMA,
    responseJsonSchema=sh.SCHEMA,
)
# A built-in tool is switched on by an empty object, so there even emptiness is content.
_TOOL = replace(
    _record("tool", functionDeclarations=sh.many(_DECLARATION)), other_fields=Shape(Role.SCHEMA)
)
REQUEST = _record(
    model=sh.MODEL,
    systemInstruction=replace(sh.extend(_CONTENT, role=sh.BOOKKEEPING), role=Role.PROSE),
    contents=sh.many(sh.by_speaker(_CONTENT, "model", _is_signed), text=Role.PROSE),
    tools=sh.many(_TOOL),
    cachedContent=sh.OPAQUE,
    toolConfig=_settings(functionCallingConfig=_settings(mode=sh.setting("AUTO"))),
    generationConfig=_settings(
        responseSchema=sh.SCHEMA,
        responseJsonSchema=sh.SCHEMA,
        responseMimeType=sh.setting("text/plain"),
        candidateCount=sh.setting(1),
        thinkingConfig=_settings(includeThoughts=sh.setting(False)),
    ),
)
_CANDIDATE = _record(
    "candidate",
    index=sh.BOOKKEEPING,
    content=_record(
        Noun.MESSAGE,
        role=sh.constant("model"),
        parts=replace(_PARTS, canonical=stream.join_text_parts),
    ),
    finishReason=sh.ENDING,
    citationMetadata=sh.OPAQUE,
    groundingMetadata=sh.OPAQUE,
    safetyRatings=sh.REPORTED,
    avgLogprobs=sh.REPORTED,
)
REPLY = _record(
    responseId=sh.BOOKKEEPING,
    createTime=sh.BOOKKEEPING,
    modelVersion=sh.MODEL,
    candidates=sh.many(_CANDIDATE),
    promptFeedback=_settings(blockReason=sh.ENDING),
    usageMetadata=sh.REPORTED,
    error=sh.ERROR,
)
EMBEDDING_REQUEST = _record("request", model=sh.MODEL, content=_CONTENT, title=sh.PROSE)
EMBEDDINGS_REQUEST = _record(requests=sh.many(EMBEDDING_REQUEST))
COUNT_REQUEST = sh.extend(REQUEST, generateContentRequest=REQUEST)

_PICTURE = Shape(Role.OPAQUE, "image", {"bytesBase64Encoded": sh.BINARY})
_BLOCKS = sh.many(sh.tagged("type", sh.text_blocks(sh.PROSE), sh.OPAQUE), text=Role.PROSE)
_SAID = _record(Noun.MESSAGE, author=sh.OPAQUE, role=sh.OPAQUE, content=_BLOCKS)
_INSTANCE = _record(
    "request",
    **dict.fromkeys(["content", "title", "prompt", "text", "context"], sh.PROSE),
    **dict.fromkeys(["image", "video", "lastFrame"], _PICTURE),
    messages=sh.many(_SAID),
    examples=sh.many(_record("example", input=_SAID, output=_SAID)),
    referenceImages=sh.OPAQUE,
)
PREDICT_REQUEST = _record(
    instances=sh.many(replace(_INSTANCE, role=Role.PROSE), text=Role.PROSE),
    parameters=_settings(negativePrompt=sh.PROSE),
)
TOKENS_REQUEST = sh.extend(REQUEST, instances=PREDICT_REQUEST.fields["instances"])


def batch_of(request: Shape) -> Shape:
    inline = _record(requests=sh.many(_record("request", request=request)))
    return _record(batch=_record(inputConfig=_record(requests=inline)))


_FILTERS = """safety recitation prohibited_content blocklist spii image_safety image_recitation
    image_prohibited_content"""
_STOP_REASONS = {
    "stop": StopReason.FINISHED,
    "max_tokens": StopReason.TOKEN_CAP,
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
    system, config = _field(body, "systemInstruction"), _field(body, "generationConfig")
    preamble = Turn(system.path, Speaker.SYSTEM, _turn(system, Speaker.SYSTEM).parts)
    messages = (_turn(content, Speaker.USER) for content in body.field("contents").items())
    schema = _field(config, "responseJsonSchema", "responseSchema")
    answer_format = tr.Tool(schema, "", ABSENT, schema, keywords=_keywords_of(schema))
    return Transcript(
        turns=[*reading.with_parts(preamble), *messages],
        tools=[tool for group in body.field("tools").items() for tool in _tools(group)],
        answer_format=answer_format if schema.exists else None,
        settings=_read_settings(body, config),
        model=body.field("model").text,
        stored_context=_field(body, "cachedContent").items(),
    )


def _read_settings(body: Node, config: Node) -> dict[Setting, Node]:
    thinking, media_type = _field(config, "thinkingConfig"), _field(config, "responseMimeType")
    budget, level = _field(thinking, "thinkingBudget").value, _field(thinking, "thinkingLevel")
    budget = "adaptive" if budget in (None, -1) else budget
    calling = _field(_field(body, "toolConfig"), "functionCallingConfig")
    mode = calling.field("mode").text.lower() or "auto"
    allowed = _field(calling, "allowedFunctionNames").items()
    others = {
        Setting.THINKING: thinking.meaning("off" if budget == 0 else budget),
        Setting.EFFORT: level.meaning(level.text.lower()),
        Setting.TOOL_CHOICE: calling.meaning(
            reading.limited_to("required" if mode == "any" else mode, allowed)
        ),
        Setting.OUTPUT_FORMAT: media_type.meaning(_FORMATS.get(media_type.text, media_type.text)),
    }
    return reading.settings_in(config, _PLAIN_SETTINGS, others, _field)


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
    reasons = reading.endings((_field(c, "finishReason") for c in candidates), _STOP_REASONS, turns)
    if (blocked := _field(_field(body, "promptFeedback"), "blockReason")).text:
        reasons[blocked.path] = StopReason.FILTERED
    written = _field(usage, "candidatesTokenCount"), _field(usage, "thoughtsTokenCount")
    cached = _field(usage, "cachedContentTokenCount")
    place = usage.path or (*body.path, "usageMetadata")
    return Transcript(
        turns=turns,
        model=_field(body, "modelVersion").text,
        reply_id=_field(body, "responseId").text,
        stop_reasons=reasons,
        usage=tr.Usage(
            input_tokens=reading.count(_field(usage, "promptTokenCount")),
            output_tokens=reading.count(*written),
            prompt_tokens=reading.count(_field(usage, "promptTokenCount")),
            cached_tokens=reading.count(cached),
            path=place,
        ),
        error=body.field("error"),
    )


def _citations(candidate: Node) -> list[tr.Part]:
    recited = _field(_field(candidate, "citationMetadata"), "citationSources", "citations")
    grounds = _field(_field(candidate, "groundingMetadata"), "groundingChunks")
    return reading.citations_in(recited) + reading.citations_in(grounds)


def _field(node: Node, *names: str) -> Node:
    """Find a field by either spelling of its name."""
    return node.field(*names, *map(_snake_case, names))


@cache
def _snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)


def _turn(content: Node, unnamed: Speaker) -> Turn:
    parts = reading.content_of(content if content.text else content.field("parts"), _part)
    for at, file in enumerate([file_announced(part.node.value) for part in parts[:-1]], start=1):
        if file and isinstance(parts[at], tr.Text):
            parts[at] = tr.Text(parts[at].node, file=file)
    return Turn(content.path, reading.speaker_of(content, unnamed), parts)


def _part(part: Node) -> Iterator[tr.Part]:
    text, signature = part.field("text"), _field(part, "thoughtSignature")
    if part.field("thought").value:
        yield tr.Thinking(part, text.text, signature.text, tr.Signer.GOOGLE)
    else:
        if tr.is_a_signature(signature.text):
            yield tr.Thinking(signature, "", signature.text, tr.Signer.GOOGLE)
        yield from tr.Text.each(text)
    if (media := _field(part, "inlineData", "fileData")).exists:
        source, declared = _field(media, "data", "fileUri"), _field(media, "mimeType")
        yield tr.Media(media, source.text, declared.text, "data" not in source.path)
    yield from _tool_traffic(part)


def _tool_traffic(part: Node) -> Iterator[tr.Part]:
    if (call := _field(part, "functionCall")).exists:
        name, arguments = call.field("name"), call.field("args")
        # Vertex AI can stream a call in pieces, which the SDK does not put together either.
        is_a_piece = _field(call, "partialArgs", "willContinue").value or not name.exists
        yield tr.Other(call) if is_a_piece else tr.ToolCall(call, _id(call), name, arguments)
    if (result := _field(part, "functionResponse")).exists:
        response = result.field("response")
        content = tr.Structured.each(response) + reading.content_of(result.field("parts"), _part)
        is_error = response.field("error").exists
        yield tr.ToolResult(result, _id(result), content, is_error, result.field("name"))
    if (code := _field(part, "executableCode")).exists:
        yield tr.ToolCall(code, _id(code), ABSENT, code.field("code"), kind=tr.ToolKind.BUILT_IN)
    if (run := _field(part, "codeExecutionResult")).exists:
        is_error = run.field("outcome").text not in ("", "OUTCOME_OK")
        yield tr.ToolResult(run, _id(run), tr.Text.each(run.field("output")), is_error)
    if (hosted := _field(part, "toolCall")).exists:
        yield tr.ToolCall(hosted, _id(hosted), ABSENT, hosted, kind=tr.ToolKind.BUILT_IN)
    yield from tr.Document.each(_field(part, "toolResponse"))


def _id(node: Node) -> str:
    return node.field("id").text


def _tools(group: Node) -> Iterator[tr.Tool]:
    """A built-in tool is a field beside the list of functions."""
    functions = _field(group, "functionDeclarations")
    for function in functions.items():
        schema = _field(function, "parametersJsonSchema", "parameters")
        name, description = function.field("name").text, function.field("description")
        yield tr.Tool(function, name, description, schema, keywords=_keywords_of(schema))
    for name, built_in in group.members().items():
        if built_in.path != functions.path:
            yield tr.Tool(built_in, name, kind=tr.ToolKind.BUILT_IN)


_ROLES = ("user", "model", "function", "tool")
_HISTORY = frozenset({"contents", "candidates"})


def flaws_in(body: Node, transcript: Transcript) -> Iterator[Flaw]:
    # The role of the system instruction is ignored.
    roles = reading.foreign_roles(body, transcript, _ROLES)
    yield from (flaw for flaw in roles if not _HISTORY.isdisjoint(flaw.path))
    yield from reading.misplaced_values(transcript)
    for turn, following in pairwise(transcript.turns):
        calls = [call for call in turn.calls if call.kind is tr.ToolKind.FUNCTION]
        results = following.results if following.speaker is Speaker.USER else []
        if calls and len(results) not in (0, len(calls)):
            yield Flaw(following.path, "the results of one turn's calls are not in one turn")
        for response in (result.node.field("response") for result in results):
            if response.exists and not isinstance(response.value, dict):
                yield Flaw.misshapen(response, "a result")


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
    features=Feature.USUAL | Feature.AUDIO | Feature.VIDEO,
    signers={tr.Signer.GOOGLE},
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
