"""Say where the prose, tool traffic and settings of a Gemini payload are.

Its JSON is protobuf's: a key is camelCase or snake_case, and bytes are in either kind of base64.
"""

import re
from dataclasses import replace

from ...jsontext.values import Json, as_object, objects
from .. import shape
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
    chosen,
    constant,
    extend,
    many,
    setting,
)
from ..signatures import is_a_signature
from .stream import join_text_parts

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
    functionResponse=_record(
        "tool result", id=OPAQUE, name=OPAQUE, response=TOOL_RESULT, parts=OPAQUE
    ),
    executableCode=_record("tool call", language=OPAQUE, code=TOOL_CALL),
    codeExecutionResult=_record("tool result", outcome=OPAQUE, output=TOOL_RESULT),
    toolCall=TOOL_CALL,
    toolResponse=shape.DOCUMENT,
    audioTranscription=_record(text=PROSE),
)
_THOUGHT = extend(_PART, text=REASONING)
_PARTS = many(chosen(lambda part: _THOUGHT if part.get("thought") else _PART))
_CONTENT = _record(
    "message", role=constant("user"), parts=replace(_PARTS, find_attached=_attached_files)
)
_MODELS_CONTENT = replace(_CONTENT, by_model=True)
_SIGNED_CONTENT = replace(_CONTENT, signed=True)


def _content(content: dict[str, Json]) -> Shape:
    if content.get("role") != "model":
        return _CONTENT
    signed = any(
        is_a_signature(part.get("thoughtSignature") or part.get("thought_signature"))
        for part in objects(content.get("parts"))
    )
    return _SIGNED_CONTENT if signed else _MODELS_CONTENT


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
    contents=many(chosen(_content), text=Role.PROSE),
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
