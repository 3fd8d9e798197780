"""Amazon Bedrock's own API, Converse: its payloads, and how they are read.

A block has no `type`. It is an object with one key, which says what it is.
"""

from collections.abc import Iterator
from dataclasses import replace

from ...jsontext.node import ABSENT, Node
from ...jsontext.values import Json, as_object, objects, parse_if_json
from .. import anthropic_messages
from ..anthropic_messages import thinking_budget
from ..dialect import (
    USUAL_FEATURES,
    Certainty,
    Dialect,
    Feature,
    GenAiNames,
    Provider,
    SidePath,
    Sign,
)
from ..reading import (
    content_of,
    each,
    foreign_forms,
    limited_to,
    meaning,
    misshapen,
    results_kept_waiting,
    settings_in,
    stop_reasons_of,
    stop_sequences,
    token_count,
    turn_of,
    with_parts,
)
from ..shape import (
    ADDRESS,
    ARGUMENTS,
    BINARY,
    BOOKKEEPING,
    DOCUMENT,
    ENDING,
    ERROR,
    OPAQUE,
    PROSE,
    REASONING,
    REPORTED,
    SCHEMA,
    SIGNATURE,
    TOOL_CALL,
    TOOL_NAME,
    TOOL_RESULT,
    Role,
    Shape,
    all_content,
    by_speaker,
    chosen,
    constant,
    extend,
    many,
    record,
    setting,
    settings,
    tool_result,
)
from ..streams import Deltas, Flaw
from ..transcript import (
    Aside,
    Citation,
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
from . import invoke, stream, writing
from .stream import EventFrames
from .writing import DOCUMENT_TYPES, SAMPLING_NAMES

MODEL_IN_PATH = r"/model/(.+)/(?:converse|invoke|count-tokens)[\w-]*$"
"""A model may be named by an ARN, which has slashes of its own."""


def _url_in(region: str) -> str:
    return f"https://bedrock-runtime.{region}.amazonaws.com"


PROVIDER = Provider(
    name="bedrock",
    url=_url_in("us-east-1"),
    hosts=r"(.+\.)?bedrock-runtime(-fips)?\.[a-z0-9.-]+\.(amazonaws\.com|api\.aws)",
    base_url_variables=("ANTHROPIC_BEDROCK_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"),
    key_variable="AWS_BEARER_TOKEN_BEDROCK",
    region_variables=("AWS_REGION", "AWS_DEFAULT_REGION"),
    url_in_region=_url_in,
)


def asks_for_stream(path: str, body: dict[str, Json]) -> bool:
    return path.rstrip("/").endswith("-stream")


def error_in(reply: Node) -> Node:
    """A reply that is an error has only a `message`. In a stream, the framer adds an `error`."""
    message = reply.field("error", "message", "Message")
    return message if message.text or "error" in message.path else ABSENT


def _as_cache_control(block: Json) -> tuple[str, Json]:
    return "cache_control", as_object(block["cachePoint"]) | {"type": "ephemeral"}


_CACHE_POINT = Shape(Role.SETTING, "cache point", elsewhere=_as_cache_control)


def _blocks(**kinds: Shape) -> Shape:
    def holding(key: str, kind: Shape) -> Shape:
        noun = kind.noun or ("text block" if key == "text" else "block")
        return Shape(Role.OPAQUE, noun, kinds, holds_result=kind.holds_result)

    by_key = {key: holding(key, kind) for key, kind in kinds.items()}
    by_key["cachePoint"], other = _CACHE_POINT, all_content("block", **kinds)

    def choose(block: dict[str, Json]) -> Shape:
        return by_key.get(next(iter(block)), other) if len(block) == 1 else other

    return many(chosen(choose), text=kinds.get("text", OPAQUE).role)


_SOURCE = all_content(bytes=BINARY)
_QUOTED = many(all_content("text block", text=DOCUMENT))
_ATTACHMENTS = {
    **{kind: all_content(kind, source=_SOURCE) for kind in ("image", "video", "audio")},
    "document": all_content(
        "document",
        name=DOCUMENT,
        context=DOCUMENT,
        source=extend(_SOURCE, text=DOCUMENT, content=_QUOTED),
        citations=settings(),
    ),
    "searchResult": all_content("document", title=DOCUMENT, content=_QUOTED, citations=settings()),
}
_GUARDED = all_content(
    "text block", text=record(text=PROSE), image=all_content("image", source=_SOURCE)
)
_TOOL_USE = record("tool call", toolUseId=OPAQUE, name=TOOL_NAME, input=TOOL_CALL, type=OPAQUE)
_CONTENT = _blocks(
    text=PROSE,
    toolUse=_TOOL_USE,
    toolResult=tool_result(
        toolUseId=OPAQUE,
        content=_blocks(text=TOOL_RESULT, json=TOOL_RESULT, **_ATTACHMENTS),
        status=constant("success"),
    ),
    reasoningContent=all_content(
        "reasoning",
        reasoningText=all_content("reasoning", text=REASONING, signature=SIGNATURE),
        redactedContent=SIGNATURE,
    ),
    citationsContent=all_content("text block", content=many(all_content(text=PROSE))),
    guardContent=_GUARDED,
    **_ATTACHMENTS,
)
_MESSAGE = record("message", role=OPAQUE, content=_CONTENT)


def _is_signed(message: dict[str, Json]) -> bool:
    thoughts = (as_object(b.get("reasoningContent")) for b in objects(message.get("content")))
    return any(
        thought.get("redactedContent") or as_object(thought.get("reasoningText")).get("signature")
        for thought in thoughts
    )


_TOOLS = _blocks(
    toolSpec=record(
        "tool",
        name=OPAQUE,
        description=OPAQUE,
        inputSchema=all_content(json=SCHEMA),
        strict=setting(False),
    )
)
_ANSWER_SCHEMA = settings(
    schema=replace(SCHEMA, canonical=parse_if_json), name=ADDRESS, description=OPAQUE
)
REQUEST = record(
    system=_blocks(text=PROSE, guardContent=_GUARDED),
    messages=many(by_speaker(_MESSAGE, "assistant", _is_signed)),
    promptVariables=Shape(Role.OPAQUE, other_fields=all_content("text block", text=PROSE)),
    toolConfig=record(
        tools=_TOOLS, toolChoice=Shape(Role.SETTING, default={"auto": {}}, is_switch=True)
    ),
    outputConfig=record(textFormat=settings(structure=settings(jsonSchema=_ANSWER_SCHEMA))),
    inferenceConfig=record(),
    additionalModelRequestFields=record(),
)
COUNT_REQUEST = record(
    input=record(converse=REQUEST, invokeModel=record(body=anthropic_messages.REQUEST))
)

REPLY = record(
    output=record(message=extend(_MESSAGE, role=constant("assistant"))),
    stopReason=ENDING,
    usage=REPORTED,
    metrics=BOOKKEEPING,
    trace=REPORTED,
    performanceConfig=REPORTED,
    serviceTier=REPORTED,
    message=ERROR,
    error=ERROR,
)
ACTED_ON = extend(REPLY, delta=record(text=PROSE, toolUse=record(input=ARGUMENTS)))


STOP_REASONS = {
    "end_turn": StopReason.FINISHED,
    "stop_sequence": StopReason.FINISHED,
    "tool_use": StopReason.TOOL_CALLS,
    "max_tokens": StopReason.TOKEN_CAP,
    "model_context_window_exceeded": StopReason.TOKEN_CAP,
    "guardrail_intervened": StopReason.FILTERED,
    "content_filtered": StopReason.FILTERED,
}
# A translating gateway may leave the other API's word in place.
_ANY_STOP_REASON = STOP_REASONS | {"length": StopReason.TOKEN_CAP, "refusal": StopReason.FILTERED}
_CACHED_TOKENS = ("cacheReadInputTokens", "cacheWriteInputTokens")


def read_request(body: Node) -> Transcript:
    system, variables = body.field("system"), body.field("promptVariables")
    values = (value.field("text") for value in variables.members().values())
    preamble = with_parts(
        Turn(system.path, Speaker.SYSTEM, content_of(system, _block)),
        Turn(variables.path, Speaker.USER, each(Text, *values)),
    )
    messages = (turn_of(m, Speaker.USER, _block) for m in body.field("messages").items())
    tools = body.at("toolConfig", "tools").items()
    return Transcript(
        turns=[*preamble, *messages],
        tools=[_tool(tool) for tool in tools if not tool.field("cachePoint").exists],
        answer_format=_answer_format(body.at("outputConfig", "textFormat")),
        settings=_settings(body),
    )


def _settings(body: Node) -> dict[Setting, Node]:
    config, choice = body.field("inferenceConfig"), body.at("toolConfig", "toolChoice")
    models_own, output = body.field("additionalModelRequestFields"), body.field("outputConfig")
    thinking, effort = models_own.field("thinking", "reasoning_config"), output.field("effort")
    others = {
        Setting.STOP: stop_sequences(config.field("stopSequences")),
        Setting.TOP_K: models_own.field("top_k"),
        Setting.THINKING: meaning(thinking, thinking_budget(thinking)),
        Setting.EFFORT: effort if effort.exists else models_own.at("output_config", "effort"),
        Setting.TOOL_CHOICE: meaning(choice, _tool_choice(choice)),
        Setting.OUTPUT_FORMAT: meaning(output.field("textFormat"), "json"),
    }
    return settings_in(config, SAMPLING_NAMES, others)


def _tool_choice(choice: Node) -> Json:
    is_forced = choice.field("any", "tool").exists
    return limited_to("required", choice.at("tool", "name").items()) if is_forced else "auto"


def _tool(tool: Node) -> Tool:
    if not (spec := tool.field("toolSpec")).exists:
        return Tool(tool, tool.at("systemTool", "name").text, ABSENT, ABSENT, ToolKind.BUILT_IN)
    name, description = spec.field("name").text, spec.field("description")
    return Tool(
        tool, name, description, spec.at("inputSchema", "json"), strict=spec.field("strict")
    )


def _answer_format(text_format: Node) -> Tool | None:
    described = text_format.at("structure", "jsonSchema")
    if not (spelled := described.field("schema")).exists:
        return None
    schema = Node(parse_if_json(spelled.value), spelled.path)
    return Tool(text_format, described.field("name").text, described.field("description"), schema)


def read_reply(body: Node) -> Transcript:
    usage = body.field("usage")
    return Transcript(
        turns=with_parts(turn_of(body.at("output", "message"), Speaker.ASSISTANT, _block)),
        stop_reasons=stop_reasons_of([body.field("stopReason")], _ANY_STOP_REASON),
        usage=Usage(
            token_count(usage.field("inputTokens"), *map(usage.field, _CACHED_TOKENS)),
            token_count(usage.field("outputTokens")),
            token_count(usage.field("cacheReadInputTokens")),
            ("usage",),
        ),
        error=error_in(body),
    )


def _block(block: Node) -> Iterator[Part]:
    for kind, node in block.members().items():
        match kind if node.exists else "cachePoint":
            case "text":
                yield from each(Text, node) if isinstance(node.value, str) else _block(node)
            case "json":
                yield Structured(node)
            case "toolUse":
                tool_kind = ToolKind.BUILT_IN if node.field("type").text else ToolKind.FUNCTION
                name, arguments = node.field("name"), node.field("input")
                yield ToolCall(node, node.field("toolUseId").text, name, arguments, kind=tool_kind)
            case "toolResult":
                content = content_of(node.field("content"), _block)
                is_error = node.field("status").text == "error"
                yield ToolResult(node, node.field("toolUseId").text, content, is_error)
            case "reasoningContent":
                yield _thinking(node)
            case "guardContent":
                yield from _block(node)
            case "citationsContent":
                yield from content_of(node.field("content"), _block)
                yield from map(_citation, node.field("citations").items())
            case "image" | "video" | "audio" | "document" | "searchResult":
                yield from _attached(kind, node)
            case "cachePoint" | "qualifiers":
                pass
            case _:
                yield Other(node)


def _thinking(reasoning: Node) -> Thinking:
    """Of Bedrock's models, only Claude signs its thinking."""
    plain, redacted = reasoning.field("reasoningText"), reasoning.field("redactedContent")
    signature = plain.field("signature").text or redacted.text
    return Thinking(reasoning, plain.field("text").text, signature, Signer.ANTHROPIC)


def _citation(citation: Node) -> Citation:
    return Citation(
        citation, citation.at("location", "web", "url").text, citation.field("title").text
    )


def _attached(kind: str, node: Node) -> Iterator[Part]:
    name, source = node.field("name", "title"), node.field("source")
    yield from each(Aside, name, node.field("context"), source if source.text else ABSENT)
    blocks = (*source.field("content").items(), *node.field("content").items(), source)
    yield from (Document(text, name.text) for b in blocks if (text := b.field("text")).value)
    if (held := source.field("bytes", "s3Location")).exists:
        form, is_a_file = node.field("format").text, kind == "document"
        declared = DOCUMENT_TYPES.get(form, "application/*") if is_a_file else f"{kind}/{form}"
        # Only an image's format is sure to be the name of its media type.
        declared = f"{kind}/*" if kind in ("audio", "video") else declared
        yield Media(node, held.text or held.field("uri").text, declared, not held.text)


_ROLES = ("system", "user", "assistant")
_IMAGE_FORMATS = ("png", "jpeg", "gif", "webp")


def flaws_in(body: Node, transcript: Transcript) -> Iterator[Flaw]:
    yield from foreign_forms(body, transcript, _ROLES, STOP_REASONS)
    yield from results_kept_waiting(transcript, lambda _, turn: turn.speaker is Speaker.USER)
    yield from _wrong_fields(body, transcript)
    contents = (message.field("content") for message in body.field("messages").items())
    for content in (body.field("system"), *contents):
        if content.text or any(block.field("type").exists for block in content.items()):
            yield misshapen(content, "a message's content")


def _wrong_fields(body: Node, transcript: Transcript) -> Iterator[Flaw]:
    for message in body.field("messages").items():
        if not message.field("role").exists:
            yield Flaw(message.path, "a message has no role")
    for _, part in transcript.parts():
        is_an_image = isinstance(part, Media) and part.node.path[-1] == "image"
        if is_an_image and part.node.field("format").text not in _IMAGE_FORMATS:
            yield Flaw(part.node.path, "an image's format is not one that Converse takes")
    if (answer := transcript.answer_format) and not body.at(*answer.schema.path).text:
        yield misshapen(answer.schema, "the answer's schema")


_OWN_FIELDS = {"inferenceConfig", "toolConfig", "additionalModelRequestFields", "promptVariables"}
_IN_ITS_PATH = {"model", "stream", "anthropic_version"}


def recognise(body: dict[str, Json]) -> Sign | None:
    if "stopReason" in body or "message" in as_object(body.get("output")):
        return Sign("response", Certainty.OWN_THROUGHOUT)
    if body.keys() <= {"message", "Message"} and body:
        return Sign("response", Certainty.POSSIBLE)
    if as_object(body.get("input")).keys() & {"converse", "invokeModel"}:
        return Sign("request", Certainty.OWN_THROUGHOUT, side_path="/model/any/count-tokens")
    if "messages" not in body or body.keys() & _IN_ITS_PATH:
        return None
    blocks = [b for message in objects(body["messages"]) for b in objects(message.get("content"))]
    is_own = body.keys() & _OWN_FIELDS or (blocks and not any("type" in b for b in blocks))
    return Sign("request", Certainty.OWN_THROUGHOUT if is_own else Certainty.NOT_RULED_OUT)


DIALECT = Dialect(
    name="bedrock-converse",
    provider=PROVIDER,
    main_path="/model/.+/converse(-stream)?",
    side_paths=[
        SidePath(
            "/model/.+/count-tokens",
            COUNT_REQUEST,
            packed_at=("input", "invokeModel", "body"),
        )
    ],
    model_in_path=MODEL_IN_PATH,
    request=REQUEST,
    reply=REPLY,
    history_path=("messages",),
    read_request=read_request,
    read_reply=read_reply,
    features={*USUAL_FEATURES, Feature.AUDIO, Feature.VIDEO, Feature.CALL_IDS, Feature.ERROR_FLAG},
    signers={Signer.ANTHROPIC},
    framings=(EventFrames,),
    asks_for_stream=asks_for_stream,
    owns_event=stream.owns_event,
    assemble=stream.assemble,
    deltas=Deltas(ACTED_ON, stream.steps_in),
    flaws_in=flaws_in,
    recognise=recognise,
    writer=writing.WRITER,
    gen_ai=GenAiNames("aws.bedrock"),
)

OTHER_FORMS = [invoke.beside(DIALECT)]
