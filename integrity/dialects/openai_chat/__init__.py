"""OpenAI Chat Completions and the older paths beside it: their payloads, and how they are read.

Responses and Ollama describe their tools in the same way, and use the public names here.
"""

from dataclasses import replace

from ...jsontext.node import ABSENT, Node
from ...jsontext.values import Json, as_object, objects
from .. import reading
from .. import shape as sh
from .. import transcript as tr
from ..dialect import Certainty, Dialect, Feature, GenAiNames, Provider, SidePath, Sign
from ..framing import Spelling
from ..shape import Noun, Shape
from ..streams import Deltas
from ..transcript import Setting, Speaker, StopReason, Transcript, Turn
from . import stream, writing
from .flaws import ENDINGS, flaws_in
from .usage import read_usage


def _content(text: Shape) -> Shape:
    source = sh.record(url=sh.BINARY, detail=sh.setting("auto"))
    blocks = sh.text_blocks(text)
    blocks["image_url"] = sh.record("image", type=sh.OPAQUE, image_url=source)
    blocks["refusal"] = sh.record(Noun.TEXT_BLOCK, type=sh.OPAQUE, refusal=text)
    blocks["thinking"] = sh.all_content(Noun.REASONING, closed=sh.BOOKKEEPING)
    blocks["file"] = sh.any_block(file=sh.all_content(file_id=sh.REFERENCE))
    part = sh.tagged("type", blocks, sh.any_block())
    return sh.many(replace(part, role=text.role), text=text.role)


_REASONING_FIELDS = ("reasoning", "reasoning_content", "reasoning_details", "thinking_blocks")
"""None of these is OpenAI's own, but compatible servers and gateways carry thinking in them."""

_FUNCTION_CALL = sh.record("tool call", name=sh.TOOL_NAME, arguments=sh.ARGUMENTS)
_TOOL_CALL = sh.record(
    "tool call",
    id=sh.OPAQUE,
    index=sh.BOOKKEEPING,
    type=sh.constant("function"),
    function=_FUNCTION_CALL,
    custom=sh.record(name=sh.TOOL_NAME, input=sh.TOOL_CALL),
    extra_content=sh.SIGNATURE,
)
_EXECUTED_TOOL = sh.all_content(
    "tool call", index=sh.BOOKKEEPING, arguments=sh.ARGUMENTS, output=sh.DOCUMENT
)
"""Groq reports here what its own tools did."""

_MESSAGE = sh.record(
    Noun.MESSAGE,
    role=sh.OPAQUE,
    name=sh.OPAQUE,
    content=_content(sh.PROSE),
    refusal=sh.PROSE,
    tool_calls=sh.many(_TOOL_CALL),
    function_call=_FUNCTION_CALL,
    tool_call_id=sh.OPAQUE,
    audio=sh.extend(sh.BINARY, id=sh.REFERENCE, transcript=sh.PROSE),
    images=sh.BINARY,
    annotations=sh.OPAQUE,
    **dict.fromkeys(_REASONING_FIELDS, sh.REASONING),
    extra_content=sh.SIGNATURE,
    thought_signature=sh.SIGNATURE,
    executed_tools=sh.many(_EXECUTED_TOOL),
    token_id=sh.BOOKKEEPING,
)
_TOOL_MESSAGE = sh.extend(_MESSAGE, content=_content(sh.TOOL_RESULT))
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
    if any(map(tr.is_a_signature, signatures)):
        return _SIGNED_MESSAGE
    return _MODELS_MESSAGE if message.get("role") == "assistant" else _MESSAGE


FUNCTION = sh.record(
    "tool", name=sh.OPAQUE, description=sh.OPAQUE, parameters=sh.SCHEMA, strict=sh.setting(False)
)
_TOOL = sh.record("tool", type=sh.constant("function"), function=FUNCTION, custom=sh.OPAQUE)

REQUEST = sh.record(
    model=sh.MODEL,
    messages=sh.many(sh.chosen(_message)),
    tools=sh.many(_TOOL),
    functions=sh.many(FUNCTION),
    prediction=sh.record(content=_content(sh.DOCUMENT)),
    response_format=sh.settings(
        type=sh.setting("text"),
        json_schema=sh.settings(schema=sh.SCHEMA, description=sh.OPAQUE, strict=sh.setting(False)),
    ),
    stream=sh.setting(False),
    stream_options=sh.BOOKKEEPING,
    frequency_penalty=sh.setting(0),
    logprobs=sh.setting(False),
    modalities=sh.setting(["text"]),
    n=sh.setting(1),
    presence_penalty=sh.setting(0),
    service_tier=sh.setting("auto"),
    tool_choice=sh.setting("auto"),
    web_search_options=sh.SWITCH,
    cached_content=sh.REFERENCE,
    extra_body=sh.settings(google=sh.settings(cached_content=sh.REFERENCE)),
)
_CHOICE = sh.record(
    "choice",
    index=sh.BOOKKEEPING,
    message=sh.extend(_MESSAGE, role=sh.constant("assistant")),
    text=sh.PROSE,
    finish_reason=sh.ENDING,
    error=sh.ERROR,
)
REPLY = sh.record(
    id=sh.BOOKKEEPING,
    object=sh.BOOKKEEPING,
    created=sh.BOOKKEEPING,
    system_fingerprint=sh.BOOKKEEPING,
    obfuscation=sh.BOOKKEEPING,
    p=sh.BOOKKEEPING,
    model=sh.MODEL,
    choices=sh.many(_CHOICE),
    usage=sh.REPORTED,
    x_groq=sh.settings(id=sh.BOOKKEEPING, usage=sh.REPORTED),
    service_tier=sh.REPORTED,
    citations=sh.OPAQUE,
    search_results=sh.OPAQUE,
    error=sh.ERROR,
)
ACTED_ON = sh.record(choices=sh.many(sh.extend(_CHOICE, delta=_MESSAGE)))


LEGACY_REQUEST = sh.extend(REQUEST, prompt=sh.PROSE, suffix=sh.PROSE)
INPUT_REQUEST = sh.record(
    model=sh.MODEL, input=_content(sh.PROSE), encoding_format=sh.setting("float")
)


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
_PLAIN_FIELDS = frozenset({"role", "content"})
_BEFORE_CONTENT = (*_REASONING_FIELDS, "extra_content", "executed_tools")
_AFTER_CONTENT = "refusal audio images name annotations tool_calls function_call".split()
_PLAIN_SETTINGS = {
    **writing.SAMPLING_NAMES,
    **tr.own_names(Setting.TOP_K, Setting.VERBOSITY, Setting.PARALLEL_TOOL_CALLS),
    **tr.own_names(Setting.LOGPROBS, Setting.TOP_LOGPROBS),
    Setting.CHOICES: "n",
}
_MEDIA_TYPES = {"image_url": "image/*", "video_url": "video/*", "input_audio": "audio/*"}
_MEDIA_TYPES |= dict.fromkeys(["audio_url", "file", "file_url", "document_url"], "")
_SHORTENING = """transforms plugins truncate_prompt_tokens prompt_truncate_len context_management
    context_length_exceeded_behavior"""
_LOOKING_UP = """web_search_options search_parameters search_settings enable_search plugins preset
    data_sources documents cached_content extra_body compound_custom"""
_TOOL_KINDS = {
    "": tr.ToolKind.FUNCTION,
    "function": tr.ToolKind.FUNCTION,
    "custom": tr.ToolKind.FREE_FORM,
}


def read_request(body: Node) -> Transcript:
    prediction = body.at("prediction", "content")
    predicted = [tr.Document(part.node) for part in reading.content_of(prediction, _block)]
    messages = map(_read_message, body.field("messages").items())
    tools = [*body.field("tools").items(), *body.field("functions").items()]
    output_format = body.field("response_format")
    is_online = body.field("model").text.endswith(":online")
    has_settings = not as_object(body.value).keys() <= {"model", "messages"}
    return Transcript(
        turns=[*reading.with_parts(Turn(prediction.path[:1], Speaker.USER, predicted)), *messages],
        tools=[read_tool(tool) for tool in tools],
        answer_format=answer_format(output_format, output_format.field("json_schema")),
        settings=_settings(body) if has_settings else {},
        model=body.field("model").text,
        fallback_models=reading.fallback_models(body),
        may_be_shortened=has_settings and reading.asks_for(body, _SHORTENING),
        may_be_added_to=is_online or (has_settings and reading.asks_for(body, _LOOKING_UP)),
    )


def _read_message(message: Node) -> Turn:
    return _turn(message, Speaker.USER)


def _settings(body: Node) -> dict[Setting, Node]:
    effort = body.field("reasoning_effort")
    others = {
        Setting.MAX_TOKENS: body.field("max_completion_tokens", "max_tokens"),
        Setting.USER: body.field("user", "safety_identifier"),
        Setting.STOP: body.field("stop"),
        Setting.TOOL_CHOICE: tool_choice(body.field("tool_choice", "function_call")),
        Setting.OUTPUT_FORMAT: format_setting(body.field("response_format")),
        # OpenRouter has an object for these.
        Setting.THINKING: body.at("reasoning", "max_tokens"),
        **reading.effort_settings(effort if effort.exists else body.at("reasoning", "effort")),
    }
    return reading.settings_in(body, _PLAIN_SETTINGS, others)


def tool_choice(choice: Node) -> Node:
    """Read the choice of Responses too, which has the same fields with less nesting."""
    if choice.text:
        return choice
    allowed = _unwrapped(choice, "allowed_tools")
    tools = allowed.field("tools").items() or [choice]
    names = (_unwrapped(tool, "function", "custom").field("name", "type") for tool in tools)
    return choice.meaning(reading.limited_to(allowed.field("mode").text or "required", names))


def format_setting(output_format: Node) -> Node:
    is_json = output_format.field("type").text.startswith("json")
    return output_format.meaning("json" if is_json else "text")


def answer_format(output_format: Node, described: Node) -> tr.Tool | None:
    if not (schema := described.field("schema")).exists:
        return None
    name, description = described.field("name").text, described.field("description")
    strict = Node(described.field("strict").value is True, (*described.path, "strict"))
    return tr.Tool(output_format, name, description, schema, strict=strict)


def read_reply(body: Node) -> Transcript:
    choices, turns = body.field("choices").items(), list[Turn]()
    for choice in choices:
        turn, legacy = _turn(choice.field("message"), Speaker.ASSISTANT), choice.field("text")
        # Some servers write the answer in both places.
        if legacy.value and legacy.text != tr.joined_text(turn.parts):
            turns.append(Turn(choice.path, Speaker.ASSISTANT, [tr.Text(legacy)]))
        turns += reading.with_parts(turn)
    if turns and (sources := body.field("search_results", "citations")).value:
        parts = [*turns[0].parts, *reading.citations_in(sources)]
        turns[0] = Turn(turns[0].path, Speaker.ASSISTANT, parts)
    usage = body.field("usage") if body.field("usage").value else body.at("x_groq", "usage")
    errors = (holder.field("error") for holder in [body, *choices])
    return Transcript(
        turns=turns,
        model=body.field("model").text,
        reply_id=body.field("id").text,
        provider=body.field("provider").text,
        stop_reasons=reading.endings((c.field("finish_reason") for c in choices), _STOP_REASONS),
        usage=read_usage(usage),
        error=next((error for error in errors if error.exists), ABSENT),
    )


def _turn(message: Node, unnamed: Speaker) -> Turn:
    content = reading.content_of(message.field("content"), _block)
    if message.field("role").value in ("tool", "function"):
        call_id, name = message.field("tool_call_id").text, message.field("name")
        result = tr.ToolResult(message, call_id, content, name=name)
        return Turn(message.path, Speaker.USER, [result])
    fields = as_object(message.value)
    if fields.keys() <= _PLAIN_FIELDS:
        return Turn(message.path, reading.speaker_of(message, unnamed), content)
    thoughts, rest = (
        [part for key in keys if fields.get(key) for part in _parts_in(key, message)]
        for keys in (_BEFORE_CONTENT, _AFTER_CONTENT)
    )
    parts = reading.without_repeats(thoughts, message.path) + content + rest
    return Turn(message.path, reading.speaker_of(message, unnamed), parts)


def _parts_in(key: str, message: Node) -> list[tr.Part]:
    """Return the parts in one field of a message, other than its content."""
    node = message.field(key)
    match key:
        # Some servers write out every field that their types have, each with an empty value.
        case _ if not any(string.text for string in node.strings()):
            return []
        case "refusal":
            return [tr.Text(node, is_refusal=True)]
        case "audio":
            held = node.field("data", "id")
            return [tr.Media(node, held.text, "audio/*", not node.field("data").exists)]
        case "images":
            return reading.content_of(node, _block)
        case "name":
            return [tr.Aside(node)]
        case "annotations":
            return reading.citations_in(node, message.field("content").text)
        case "tool_calls" | "function_call":
            signed = ((_signature(call.field("extra_content")), call) for call in node.items())
            return [part for signature, call in signed for part in (*signature, _call(call))]
        case "extra_content":
            return _signature(node)
        case "executed_tools":
            return [part for tool in node.items() for part in _executed(tool)]
        case _:
            return [_thinking(thought) for thought in node.items()]


def _block(block: Node) -> list[tr.Part]:
    match kind := block.field("type").text:
        case "text" | "refusal":
            return [tr.Text(text, kind == "refusal")] if (text := block.field(kind)).value else []
        case "thinking":
            return [_thinking(block)]
        case _ if kind in _MEDIA_TYPES:
            holder = block.field(kind)
            source = holder.field("url", "data", "file_data", "file_id")
            declared = _MEDIA_TYPES[kind]
            return [tr.Media(block, source.text or holder.text, declared, "file_id" in source.path)]
        case _:
            return [tr.Other(block)]


def _call(call: Node) -> tr.ToolCall:
    """The older `function_call` has its name and arguments at the top."""
    inner = _unwrapped(call, "function", "custom")
    name, arguments = inner.field("name"), inner.field("arguments", "input")
    kind = tr.ToolKind.FREE_FORM if call.field("custom").exists else tr.ToolKind.FUNCTION
    return tr.ToolCall(call, call.field("id").text, name, arguments, kind=kind)


def _executed(tool: Node) -> list[tr.Part]:
    name, arguments = tool.field("name", "type"), tool.field("arguments")
    call = tr.ToolCall(tool, "", name, arguments, kind=tr.ToolKind.BUILT_IN)
    return [call, *tr.Document.each(tool.field("output"))]


def _thinking(thought: Node) -> tr.Thinking:
    """Mistral has a list of text blocks where others have a string."""
    said = thought if thought.text else thought.field("thinking", "text", "summary")
    text = "".join(piece.text or piece.field("text").text for piece in said.items())
    signed_by = tr.Signer.ANTHROPIC if "thinking_blocks" in thought.path else None
    return tr.Thinking(thought, text, thought.field("signature", "data").text, signed_by)


def _signature(extra_content: Node) -> list[tr.Part]:
    signature = extra_content.at("google", "thought_signature")
    return [tr.Thinking(signature, "", signature.text, tr.Signer.GOOGLE)] if signature.text else []


def read_tool(tool: Node, namespace: tr.Tool | None = None) -> tr.Tool:
    """Read a tool of Responses too, which has the same fields with less nesting."""
    inner = _unwrapped(tool, "function", "custom")
    name, description = inner.field("name", "type").text, inner.field("description")
    schema, strict = inner.field("parameters"), inner.field("strict")
    kind = _TOOL_KINDS.get(tool.field("type").text, tr.ToolKind.BUILT_IN)
    return tr.Tool(tool, name, description, schema, kind, strict, namespace)


def _unwrapped(node: Node, *wrappers: str) -> Node:
    return inner if (inner := node.field(*wrappers)).exists else node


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
    read_message=_read_message,
    read_reply=read_reply,
    endings=ENDINGS,
    features=Feature.USUAL | Feature.OF_OPENAI | Feature.AUDIO,
    sdk_misreads=SDK_MISREADS,
    usage_switch="include_usage",
    owns_event=stream.owns_event,
    assemble=stream.assemble,
    deltas=Deltas(ACTED_ON, stream.steps_in, stream.marks_in, address_keys={"index", "type"}),
    flaws_in=flaws_in,
    recognise=recognise,
    writer=writing.WRITER,
    gen_ai=GenAiNames(
        side_operations={"text_completion": "/completions", "embeddings": "/embeddings"}
    ),
)
