"""OpenAI Chat Completions and the older paths beside it: their payloads, and how they are read.

Responses and Ollama describe their tools in the same way, and use the public names here.
"""

from collections.abc import Iterator
from dataclasses import replace

from ...jsontext.node import Node
from ...jsontext.values import Json, as_object, objects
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
from ..framing import Spelling
from ..reading import (
    citations_in,
    content_of,
    effort_settings,
    foreign_forms,
    limited_to,
    meaning,
    misshapen,
    results_kept_waiting,
    settings_in,
    speaker_of,
    stop_reasons_of,
    stop_sequences,
    token_count,
    with_parts,
)
from ..shape import (
    ARGUMENTS,
    BINARY,
    BOOKKEEPING,
    DOCUMENT,
    ENDING,
    ERROR,
    MODEL,
    OPAQUE,
    PROSE,
    REASONING,
    REPORTED,
    SCHEMA,
    SIGNATURE,
    SWITCH,
    TOOL_CALL,
    TOOL_NAME,
    TOOL_RESULT,
    Shape,
    any_block,
    chosen,
    constant,
    extend,
    many,
    record,
    setting,
    settings,
    tagged,
    text_blocks,
)
from ..streams import Deltas, Flaw
from ..transcript import (
    Aside,
    Document,
    Media,
    Other,
    Part,
    Setting,
    Signer,
    Speaker,
    StopReason,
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
    own_names,
)
from . import stream, writing


def _content(text: Shape) -> Shape:
    image = record("image", type=OPAQUE, image_url=record(url=BINARY, detail=setting("auto")))
    refusal = record("text block", type=OPAQUE, refusal=text)
    part = tagged("type", text_blocks(text) | {"refusal": refusal, "image_url": image}, any_block())
    return many(replace(part, role=text.role), text=text.role)


_REASONING_FIELDS = ("reasoning", "reasoning_content", "reasoning_details", "thinking_blocks")
"""None of these is OpenAI's own, but compatible servers and gateways carry thinking in them."""

_FUNCTION_CALL = record("tool call", name=TOOL_NAME, arguments=ARGUMENTS)
_TOOL_CALL = record(
    "tool call",
    id=OPAQUE,
    index=BOOKKEEPING,
    type=constant("function"),
    function=_FUNCTION_CALL,
    custom=record(name=TOOL_NAME, input=TOOL_CALL),
    extra_content=SIGNATURE,
)
_MESSAGE = record(
    "message",
    role=OPAQUE,
    name=OPAQUE,
    content=_content(PROSE),
    refusal=PROSE,
    tool_calls=many(_TOOL_CALL),
    function_call=_FUNCTION_CALL,
    tool_call_id=OPAQUE,
    audio=BINARY,
    images=BINARY,
    annotations=OPAQUE,
    **dict.fromkeys(_REASONING_FIELDS, REASONING),
    extra_content=SIGNATURE,
)
_TOOL_MESSAGE = extend(_MESSAGE, content=_content(TOOL_RESULT))
_MODELS_MESSAGE = replace(_MESSAGE, by_model=True)
_SIGNED_MESSAGE = replace(_MESSAGE, signed=True)


def _message(message: dict[str, Json]) -> Shape:
    if message.get("role") in ("tool", "function"):
        return _TOOL_MESSAGE
    thoughts = objects(message.get("thinking_blocks")) + objects(message.get("reasoning_details"))
    signatures = [thought.get("signature") or thought.get("data") for thought in thoughts] + [
        as_object(as_object(holder.get("extra_content")).get("google")).get("thought_signature")
        for holder in [message, *objects(message.get("tool_calls"))]
    ]
    if any(map(is_a_signature, signatures)):
        return _SIGNED_MESSAGE
    return _MODELS_MESSAGE if message.get("role") == "assistant" else _MESSAGE


FUNCTION = record("tool", name=OPAQUE, description=OPAQUE, parameters=SCHEMA, strict=setting(False))
_TOOL = record("tool", type=constant("function"), function=FUNCTION, custom=OPAQUE)

REQUEST = record(
    model=MODEL,
    messages=many(chosen(_message)),
    tools=many(_TOOL),
    functions=many(FUNCTION),
    prediction=record(content=_content(DOCUMENT)),
    response_format=settings(
        type=setting("text"),
        json_schema=settings(schema=SCHEMA, description=OPAQUE, strict=setting(False)),
    ),
    stream=setting(False),
    stream_options=BOOKKEEPING,
    frequency_penalty=setting(0),
    logprobs=setting(False),
    modalities=setting(["text"]),
    n=setting(1),
    presence_penalty=setting(0),
    service_tier=setting("auto"),
    tool_choice=setting("auto"),
    web_search_options=SWITCH,
)
_CHOICE = record(
    "choice",
    index=BOOKKEEPING,
    message=extend(_MESSAGE, role=constant("assistant")),
    text=PROSE,
    finish_reason=ENDING,
)
REPLY = record(
    id=BOOKKEEPING,
    object=BOOKKEEPING,
    created=BOOKKEEPING,
    system_fingerprint=BOOKKEEPING,
    obfuscation=BOOKKEEPING,
    model=MODEL,
    choices=many(_CHOICE),
    usage=REPORTED,
    service_tier=REPORTED,
    error=ERROR,
)
ACTED_ON = record(choices=many(extend(_CHOICE, delta=_MESSAGE)))


LEGACY_REQUEST = extend(REQUEST, prompt=PROSE, suffix=PROSE)
INPUT_REQUEST = record(model=MODEL, input=_content(PROSE), encoding_format=setting("float"))


# Compatible servers often pass on the word that the model's own API used.
_STOP_REASONS = {
    "stop": StopReason.FINISHED,
    "tool_calls": StopReason.TOOL_CALLS,
    "function_call": StopReason.TOOL_CALLS,
    **dict.fromkeys(
        ["length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"],
        StopReason.TOKEN_CAP,
    ),
    **dict.fromkeys(
        ["content_filter", "refusal", "safety", "recitation", "prohibited_content", "blocklist"],
        StopReason.FILTERED,
    ),
}
_BEFORE_CONTENT = (*_REASONING_FIELDS, "extra_content")
_AFTER_CONTENT = "refusal audio images name annotations tool_calls function_call".split()
_PLAIN_SETTINGS = {
    **writing.SAMPLING_NAMES,
    **own_names(Setting.TOP_K, Setting.VERBOSITY, Setting.PARALLEL_TOOL_CALLS),
    **own_names(Setting.LOGPROBS, Setting.TOP_LOGPROBS),
    Setting.CHOICES: "n",
}
_MEDIA_TYPES = {"image_url": "image/*", "video_url": "video/*", "input_audio": "audio/*"}
_TOOL_KINDS = {"": ToolKind.FUNCTION, "function": ToolKind.FUNCTION, "custom": ToolKind.FREE_FORM}


def read_request(body: Node) -> Transcript:
    prediction = body.at("prediction", "content")
    predicted = [Document(part.node) for part in content_of(prediction, _block)]
    messages = (_turn(message, Speaker.USER) for message in body.field("messages").items())
    tools = [*body.field("tools").items(), *body.field("functions").items()]
    output_format = body.field("response_format")
    has_settings = not as_object(body.value).keys() <= {"model", "messages"}
    return Transcript(
        turns=[*with_parts(Turn(prediction.path[:1], Speaker.USER, predicted)), *messages],
        tools=[read_tool(tool) for tool in tools],
        answer_format=answer_format(output_format, output_format.field("json_schema")),
        settings=_settings(body) if has_settings else {},
        model=body.field("model").text,
    )


def _settings(body: Node) -> dict[Setting, Node]:
    effort = body.field("reasoning_effort")
    others = {
        Setting.MAX_TOKENS: body.field("max_completion_tokens", "max_tokens"),
        Setting.USER: body.field("user", "safety_identifier"),
        Setting.STOP: stop_sequences(body.field("stop")),
        Setting.TOOL_CHOICE: tool_choice(body.field("tool_choice", "function_call")),
        Setting.OUTPUT_FORMAT: format_setting(body.field("response_format")),
        # OpenRouter has an object for these.
        Setting.THINKING: body.at("reasoning", "max_tokens"),
        **effort_settings(effort if effort.exists else body.at("reasoning", "effort")),
    }
    return settings_in(body, _PLAIN_SETTINGS, others)


def tool_choice(choice: Node) -> Node:
    """Read the choice of Responses too, which has the same fields with less nesting."""
    if choice.text:
        return choice
    allowed = _unwrapped(choice, "allowed_tools")
    tools = allowed.field("tools").items() or [choice]
    names = (_unwrapped(tool, "function", "custom").field("name", "type") for tool in tools)
    return meaning(choice, limited_to(allowed.field("mode").text or "required", names))


def format_setting(output_format: Node) -> Node:
    is_json = output_format.field("type").text.startswith("json")
    return meaning(output_format, "json" if is_json else "text")


def answer_format(output_format: Node, described: Node) -> Tool | None:
    if not (schema := described.field("schema")).exists:
        return None
    name, description = described.field("name").text, described.field("description")
    strict = Node(described.field("strict").value is True, (*described.path, "strict"))
    return Tool(output_format, name, description, schema, strict=strict)


def read_reply(body: Node) -> Transcript:
    choices, usage = body.field("choices").items(), body.field("usage")
    turns = []
    for choice in choices:
        if (legacy_text := choice.field("text")).value:
            turns.append(Turn(choice.path, Speaker.ASSISTANT, [Text(legacy_text)]))
        turns += with_parts(_turn(choice.field("message"), Speaker.ASSISTANT))
    return Transcript(
        turns=turns,
        model=body.field("model").text,
        reply_id=body.field("id").text,
        stop_reasons=stop_reasons_of((c.field("finish_reason") for c in choices), _STOP_REASONS),
        usage=Usage(
            token_count(usage.field("prompt_tokens", "input_tokens")),
            token_count(usage.field("completion_tokens", "output_tokens")),
            token_count(usage.at("prompt_tokens_details", "cached_tokens")),
            ("usage",),
        ),
        error=body.field("error"),
    )


def _turn(message: Node, unnamed: Speaker) -> Turn:
    content = content_of(message.field("content"), _block)
    if message.field("role").value in ("tool", "function"):
        call_id, name = message.field("tool_call_id").text, message.field("name")
        return Turn(message.path, Speaker.USER, [ToolResult(message, call_id, content, name=name)])
    fields = as_object(message.value)
    thoughts, rest = (
        [part for key in keys if fields.get(key) for part in _parts_in(key, message)]
        for keys in (_BEFORE_CONTENT, _AFTER_CONTENT)
    )
    return Turn(message.path, speaker_of(message, unnamed), thoughts + content + rest)


def _parts_in(key: str, message: Node) -> list[Part]:
    """Return the parts in one field of a message, other than its content."""
    node = message.field(key)
    match key:
        case "refusal":
            return [Text(node, is_refusal=True)]
        case "audio":
            held = node.field("data", "id")
            return [Media(node, held.text, "audio/*", not node.field("data").exists)]
        case "images":
            return content_of(node, _block)
        case "name":
            return [Aside(node)]
        case "annotations":
            return citations_in(node, message.field("content").text)
        case "tool_calls" | "function_call":
            signed = ((_signature(call.field("extra_content")), call) for call in node.items())
            return [part for signature, call in signed for part in (*signature, _call(call))]
        case "extra_content":
            return _signature(node)
        case _:
            return [_thinking(thought) for thought in node.items()]


def _block(block: Node) -> list[Part]:
    match kind := block.field("type").text:
        case "text" | "refusal":
            return [Text(text, kind == "refusal")] if (text := block.field(kind)).value else []
        case "image_url" | "video_url" | "input_audio" | "file":
            holder = block.field(kind)
            source = holder.field("url", "data", "file_data", "file_id")
            declared = _MEDIA_TYPES.get(kind, "")
            return [Media(block, source.text or holder.text, declared, "file_id" in source.path)]
        case _:
            return [Other(block)]


def _call(call: Node) -> ToolCall:
    """The older `function_call` has its name and arguments at the top."""
    inner = _unwrapped(call, "function", "custom")
    name, arguments = inner.field("name"), inner.field("arguments", "input")
    kind = ToolKind.FREE_FORM if call.field("custom").exists else ToolKind.FUNCTION
    return ToolCall(call, call.field("id").text, name, arguments, kind=kind)


def _thinking(thought: Node) -> Thinking:
    text = thought.text or thought.field("thinking", "text", "summary").text
    signed_by = Signer.ANTHROPIC if "thinking_blocks" in thought.path else None
    return Thinking(thought, text, thought.field("signature", "data").text, signed_by)


def _signature(extra_content: Node) -> list[Part]:
    signature = extra_content.at("google", "thought_signature")
    return [Thinking(signature, "", signature.text, Signer.GOOGLE)] if signature.text else []


def read_tool(tool: Node, namespace: Tool | None = None) -> Tool:
    """Read a tool of Responses too, which has the same fields with less nesting."""
    inner = _unwrapped(tool, "function", "custom")
    return Tool(
        tool,
        inner.field("name", "type").text,
        inner.field("description"),
        inner.field("parameters"),
        _TOOL_KINDS.get(tool.field("type").text, ToolKind.BUILT_IN),
        inner.field("strict"),
        namespace,
    )


def _unwrapped(node: Node, *wrappers: str) -> Node:
    return inner if (inner := node.field(*wrappers)).exists else node


_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_ENDINGS = ("stop", "length", "tool_calls", "function_call", "content_filter")


def flaws_in(body: Node, transcript: Transcript) -> Iterator[Flaw]:
    yield from foreign_forms(body, transcript, _ROLES, _ENDINGS, in_strings=True)
    yield from results_kept_waiting(transcript, lambda calling, turn: turn is not calling)
    for node in [*body.field("tools").items(), body.field("tool_choice")]:
        if node.field("name").exists and not node.field("function", "custom").exists:
            yield misshapen(node, "a tool or the choice of one")


_OWN_FIELDS = """max_completion_tokens response_format functions stop seed n reasoning_effort
    parallel_tool_calls frequency_penalty presence_penalty logit_bias logprobs store user
    prediction modalities web_search_options prompt_cache_key"""
_OWN_MESSAGE_FIELDS = {"tool_calls", "function_call", "reasoning_content", "refusal", "name"}
_OWN_BLOCKS = ("image_url", "input_audio", "file", "refusal")


def recognise(body: dict[str, Json]) -> Sign | None:
    if "choices" in body:
        return Sign("response", Certainty.OWN_LAYOUT)
    if any("embedding" in item for item in objects(body.get("data"))):
        return Sign("response", Certainty.OWN_LAYOUT, side_path="/embeddings")
    if "messages" in body:
        if _has_own_layout(body):
            return Sign("request", Certainty.OWN_LAYOUT)
        has_own_field = not body.keys().isdisjoint(_OWN_FIELDS.split())
        is_own = has_own_field or isinstance(body.get("tool_choice"), str)
        return Sign("request", Certainty.OWN_FIELD if is_own else Certainty.POSSIBLE)
    if isinstance(body.get("prompt"), str | list):
        return Sign("request", Certainty.POSSIBLE, side_path="/completions")
    return None


def _has_own_layout(body: dict[str, Json]) -> bool:
    messages = objects(body["messages"])
    return bool(
        any("function" in tool or "custom" in tool for tool in objects(body.get("tools")))
        or any(m.get("role") in ("tool", "function", "developer") for m in messages)
        or any(m.keys() & _OWN_MESSAGE_FIELDS for m in messages)
        or any(b.get("type") in _OWN_BLOCKS for m in messages for b in objects(m.get("content")))
        or (messages and messages[0].get("role") == "system" and "system" not in body)
    )


OPENAI = Provider(
    name="openai",
    url="https://api.openai.com",
    hosts=r"api\.openai\.com",
    base_url_variables=("OPENAI_BASE_URL",),
    # aider reads this one.
    other_variables=("OPENAI_API_BASE",),
    key_variable="OPENAI_API_KEY",
    version_path="/v1",
)
SDK_MISREADS = {Spelling.BYTE_ORDER_MARK, Spelling.NO_JSON}

DIALECT = Dialect(
    name="openai-chat",
    provider=OPENAI,
    main_path="/chat/completions",
    side_paths=[
        SidePath("/completions", LEGACY_REQUEST, has_ending=True),
        SidePath("/(embeddings|moderations)", INPUT_REQUEST),
    ],
    side_results=("data", "results"),
    request=REQUEST,
    reply=REPLY,
    history_path=("messages",),
    read_request=read_request,
    read_reply=read_reply,
    features={*USUAL_FEATURES, Feature.AUDIO, Feature.CALL_IDS, Feature.FREE_FORM_TOOLS},
    sdk_misreads=SDK_MISREADS,
    usage_switch="include_usage",
    owns_event=stream.owns_event,
    assemble=stream.assemble,
    deltas=Deltas(ACTED_ON, stream.steps_in, address_keys={"index"}),
    flaws_in=flaws_in,
    recognise=recognise,
    writer=writing.WRITER,
    gen_ai=GenAiNames(
        side_operations={"text_completion": "/completions", "embeddings": "/embeddings"}
    ),
)
