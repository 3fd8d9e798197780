"""Amazon Bedrock's own API, Converse: its payloads, and how they are read.

A block has no `type`. It is an object with one key, which says what it is.
"""

from collections.abc import Iterator
from dataclasses import replace

from ...jsontext.node import ABSENT, Node
from ...jsontext.values import Json, as_object, objects, parse_if_json
from .. import anthropic_messages, reading
from .. import shape as sh
from .. import transcript as tr
from ..anthropic_messages import thinking_budget
from ..anthropic_messages.flaws import unannounced_calls
from ..dialect import Certainty, Dialect, Feature, GenAiNames, Provider, SidePath, Sign
from ..shape import Noun, Role, Shape
from ..streams import Deltas, Flaw
from ..transcript import Setting, Speaker, StopReason, Transcript, Turn
from . import flaws, invoke, stream, writing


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


def _error_in(reply: Node) -> Node:
    """A reply that is an error has only a `message`. In a stream, the framer adds an `error`."""
    message = reply.field("error", "message", "Message")
    return message if message.text or "error" in message.path else ABSENT


def _as_cache_control(block: Json) -> tuple[str, Json]:
    return "cache_control", as_object(block["cachePoint"]) | {"type": "ephemeral"}


_CACHE_POINT = Shape(Role.SETTING, "cache point", elsewhere=_as_cache_control)


def _blocks(**kinds: Shape) -> Shape:
    def holding(key: str, kind: Shape) -> Shape:
        noun = kind.noun or (Noun.TEXT_BLOCK if key == "text" else "block")
        return Shape(Role.OPAQUE, noun, kinds)

    by_key = {key: holding(key, kind) for key, kind in kinds.items()}
    by_key["cachePoint"], other = _CACHE_POINT, sh.all_content("block", **kinds)

    def choose(block: dict[str, Json]) -> Shape:
        return by_key.get(next(iter(block)), other) if len(block) == 1 else other

    return sh.many(sh.chosen(choose), text=kinds.get("text", sh.OPAQUE).role)


_SOURCE = sh.all_content(bytes=sh.BINARY, s3Location=sh.all_content(uri=sh.REFERENCE))
_QUOTED = sh.many(sh.all_content(Noun.TEXT_BLOCK, text=sh.DOCUMENT))
_ATTACHMENTS = {
    **{kind: sh.all_content(kind, source=_SOURCE) for kind in ("image", "video", "audio")},
    "document": sh.all_content(
        "document",
        name=sh.DOCUMENT,
        context=sh.DOCUMENT,
        source=sh.extend(_SOURCE, text=sh.DOCUMENT, content=_QUOTED),
        citations=sh.settings(),
    ),
    "searchResult": sh.all_content(
        "document", title=sh.DOCUMENT, content=_QUOTED, citations=sh.settings()
    ),
}
_GUARDED = sh.all_content(
    Noun.TEXT_BLOCK, text=sh.record(text=sh.PROSE), image=sh.all_content("image", source=_SOURCE)
)
_TOOL_USE = sh.record(
    "tool call",
    toolUseId=sh.OPAQUE,
    name=sh.TOOL_NAME,
    input=sh.TOOL_CALL,
    type=sh.constant("tool_use"),
)
_CONTENT = _blocks(
    text=sh.PROSE,
    toolUse=_TOOL_USE,
    toolResult=sh.record(
        "tool result",
        toolUseId=sh.OPAQUE,
        content=_blocks(text=sh.TOOL_RESULT, json=sh.TOOL_RESULT, **_ATTACHMENTS),
        status=sh.constant("success"),
    ),
    reasoningContent=sh.all_content(
        Noun.REASONING,
        reasoningText=sh.all_content(Noun.REASONING, text=sh.REASONING, signature=sh.SIGNATURE),
        redactedContent=sh.SIGNATURE,
    ),
    citationsContent=sh.all_content(
        Noun.TEXT_BLOCK, content=sh.many(sh.all_content(text=sh.PROSE))
    ),
    guardContent=_GUARDED,
    **_ATTACHMENTS,
)
_MESSAGE = sh.record(Noun.MESSAGE, role=sh.OPAQUE, content=_CONTENT)


def _is_signed(message: dict[str, Json]) -> bool:
    thoughts = (as_object(b.get("reasoningContent")) for b in objects(message.get("content")))
    return any(
        thought.get("redactedContent") or as_object(thought.get("reasoningText")).get("signature")
        for thought in thoughts
    )


_TOOLS = _blocks(
    toolSpec=sh.record(
        "tool",
        name=sh.OPAQUE,
        description=sh.OPAQUE,
        inputSchema=sh.all_content(json=sh.SCHEMA),
        strict=sh.setting(False),
    )
)
_ANSWER_SCHEMA = sh.settings(
    schema=replace(sh.SCHEMA, canonical=parse_if_json), name=sh.ADDRESS, description=sh.OPAQUE
)
REQUEST = sh.record(
    system=_blocks(text=sh.PROSE, guardContent=_GUARDED),
    messages=sh.many(sh.by_speaker(_MESSAGE, "assistant", _is_signed)),
    promptVariables=Shape(Role.OPAQUE, other_fields=sh.all_content(Noun.TEXT_BLOCK, text=sh.PROSE)),
    toolConfig=sh.record(
        tools=_TOOLS, toolChoice=Shape(Role.SETTING, default={"auto": {}}, is_switch=True)
    ),
    outputConfig=sh.record(
        textFormat=sh.settings(structure=sh.settings(jsonSchema=_ANSWER_SCHEMA))
    ),
    guardrailConfig=sh.settings(guardrailIdentifier=sh.REFERENCE, guardrailVersion=sh.REFERENCE),
    inferenceConfig=sh.record(),
    additionalModelRequestFields=sh.record(),
)
COUNT_REQUEST = sh.record(
    input=sh.record(converse=REQUEST, invokeModel=sh.record(body=anthropic_messages.REQUEST))
)

REPLY = sh.record(
    output=sh.record(message=sh.extend(_MESSAGE, role=sh.constant("assistant"))),
    stopReason=sh.ENDING,
    usage=sh.REPORTED,
    metrics=sh.BOOKKEEPING,
    trace=sh.REPORTED,
    performanceConfig=sh.REPORTED,
    serviceTier=sh.REPORTED,
    message=sh.ERROR,
    error=sh.ERROR,
)
ACTED_ON = sh.extend(REPLY, delta=sh.record(text=sh.PROSE, toolUse=sh.record(input=sh.ARGUMENTS)))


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


def read_request(body: Node) -> Transcript:
    system, variables = body.field("system"), body.field("promptVariables")
    values = (value.field("text") for value in variables.members().values())
    preamble = reading.with_parts(
        Turn(system.path, Speaker.SYSTEM, reading.content_of(system, _block)),
        Turn(variables.path, Speaker.USER, tr.Text.each(*values)),
    )
    messages = (reading.turn_of(m, Speaker.USER, _block) for m in body.field("messages").items())
    tools = body.at("toolConfig", "tools").items()
    management = body.at("additionalModelRequestFields", "context_management")
    return Transcript(
        turns=[*preamble, *messages],
        tools=[_tool(tool) for tool in tools if not tool.field("cachePoint").exists],
        answer_format=_answer_format(body.at("outputConfig", "textFormat")),
        settings=_settings(body),
        # They fill in a stored prompt, which the path names.
        stored_context=[variables] if variables.value else [],
        may_be_shortened=anthropic_messages.edits_history(management),
    )


def _settings(body: Node) -> dict[Setting, Node]:
    config, choice = body.field("inferenceConfig"), body.at("toolConfig", "toolChoice")
    models_own, output = body.field("additionalModelRequestFields"), body.field("outputConfig")
    thinking, effort = models_own.field("thinking", "reasoning_config"), output.field("effort")
    others = {
        Setting.TOP_K: models_own.field("top_k"),
        Setting.THINKING: thinking.meaning(thinking_budget(thinking)),
        Setting.EFFORT: effort if effort.exists else models_own.at("output_config", "effort"),
        Setting.TOOL_CHOICE: choice.meaning(_tool_choice(choice)),
        Setting.OUTPUT_FORMAT: output.field("textFormat").meaning("json"),
    }
    return reading.settings_in(config, writing.SETTING_NAMES, others)


def _tool_choice(choice: Node) -> Json:
    names = choice.at("tool", "name").items()
    return reading.limited_to("required", names) if choice.field("any", "tool").exists else "auto"


def _tool(tool: Node) -> tr.Tool:
    if not (spec := tool.field("toolSpec")).exists:
        return tr.Tool(tool, tool.at("systemTool", "name").text, kind=tr.ToolKind.BUILT_IN)
    schema, strict = spec.at("inputSchema", "json"), spec.field("strict")
    return tr.Tool(tool, spec.field("name").text, spec.field("description"), schema, strict=strict)


def _answer_format(text_format: Node) -> tr.Tool | None:
    spec = text_format.at("structure", "jsonSchema")
    if not (spelled := spec.field("schema")).exists:
        return None
    schema = spelled.meaning(parse_if_json(spelled.value))
    return tr.Tool(text_format, spec.field("name").text, spec.field("description"), schema)


def read_reply(body: Node) -> Transcript:
    turn = reading.turn_of(body.at("output", "message"), Speaker.ASSISTANT, _block)
    usage, cached = body.field("usage"), body.at("usage", "cacheReadInputTokens")
    stored = usage.field("cacheWriteInputTokens")
    read = reading.count(usage.field("inputTokens"), cached, stored)
    return Transcript(
        turns=reading.with_parts(turn),
        model=body.at("trace", "promptRouter", "invokedModelId").text,
        stop_reasons=reading.endings([body.field("stopReason")], _ANY_STOP_REASON),
        usage=tr.Usage(
            input_tokens=read,
            output_tokens=reading.count(usage.field("outputTokens")),
            prompt_tokens=read,
            cached_tokens=reading.count(cached),
            cache_write_tokens=reading.count(stored),
            path=("usage",),
        ),
        error=_error_in(body),
    )


def _block(block: Node) -> Iterator[tr.Part]:
    for kind, node in block.members().items():
        match kind if node.exists else "cachePoint":
            case "text":
                yield from tr.Text.each(node) if isinstance(node.value, str) else _block(node)
            case "json":
                yield tr.Structured(node)
            case "toolUse":
                is_servers = node.field("type").text not in ("", "tool_use")
                use = tr.ToolKind.BUILT_IN if is_servers else tr.ToolKind.FUNCTION
                name, arguments = node.field("name"), node.field("input")
                yield tr.ToolCall(node, node.field("toolUseId").text, name, arguments, kind=use)
            case "toolResult":
                content = reading.content_of(node.field("content"), _block)
                is_error = node.field("status").text == "error"
                yield tr.ToolResult(node, node.field("toolUseId").text, content, is_error)
            case "reasoningContent":
                yield _thinking(node)
            case "guardContent":
                yield from _block(node)
            case "citationsContent":
                yield from reading.content_of(node.field("content"), _block)
                yield from map(_citation, node.field("citations").items())
            case "image" | "video" | "audio" | "document" | "searchResult":
                yield from _attached(kind, node)
            case "cachePoint" | "qualifiers":
                pass
            case _:
                yield tr.Other(node)


def _thinking(reasoning: Node) -> tr.Thinking:
    """Of Bedrock's models, only Claude signs its thinking."""
    plain, redacted = reasoning.field("reasoningText"), reasoning.field("redactedContent")
    signature = plain.field("signature").text or redacted.text
    return tr.Thinking(reasoning, plain.field("text").text, signature, tr.Signer.ANTHROPIC)


def _citation(citation: Node) -> tr.Citation:
    url = citation.at("location", "web", "url").text
    return tr.Citation(citation, url, citation.field("title").text)


def _attached(kind: str, node: Node) -> Iterator[tr.Part]:
    name, source = node.field("name", "title"), node.field("source")
    yield from tr.Aside.each(name, node.field("context"), source if source.text else ABSENT)
    blocks = (*source.field("content").items(), *node.field("content").items(), source)
    yield from (tr.Document(text, name.text) for b in blocks if (text := b.field("text")).value)
    if (held := source.field("bytes", "s3Location")).exists:
        form = node.field("format").text
        # Only an image's format is sure to be the name of its media type.
        declared = f"{kind}/{'*' if kind in ('audio', 'video') else form}"
        if kind == "document":
            declared = writing.DOCUMENT_TYPES.get(form, "application/*")
        yield tr.Media(node, held.text or held.field("uri").text, declared, not held.text)


_ROLES = ("system", "user", "assistant")


def flaws_in(body: Node, transcript: Transcript) -> Iterator[Flaw]:
    yield from reading.foreign_forms(body, transcript, _ROLES, STOP_REASONS)
    yield from reading.late_results(transcript)
    yield from unannounced_calls(transcript)
    yield from flaws.of_converse(body, transcript) if body.field("messages").exists else ()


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
            "/model/.+/count-tokens", COUNT_REQUEST, packed_at=("input", "invokeModel", "body")
        )
    ],
    # A model may be named by an ARN, which has slashes of its own.
    model_in_path=r"/model/(.+)/(?:converse|invoke|count-tokens)[\w-]*$",
    request=REQUEST,
    reply=REPLY,
    history_path=("messages",),
    read_request=read_request,
    read_reply=read_reply,
    endings=STOP_REASONS,
    features=Feature.USUAL | Feature.AUDIO | Feature.VIDEO | Feature.CALL_IDS | Feature.ERROR_FLAG,
    signers={tr.Signer.ANTHROPIC},
    framings=(stream.EventFrames,),
    asks_for_stream=lambda path, body: path.rstrip("/").endswith("-stream"),
    owns_event=stream.owns_event,
    assemble=stream.assemble,
    deltas=Deltas(ACTED_ON, stream.steps_in, stream.marks_in),
    flaws_in=flaws_in,
    recognise=recognise,
    writer=writing.WRITER,
    gen_ai=GenAiNames("aws.bedrock"),
)

OTHER_FORMS = [invoke.beside(DIALECT)]
