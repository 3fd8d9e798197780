"""OpenAI Responses: its payloads, and how they are read. Each item is a turn of its own."""

from collections.abc import Iterator
from dataclasses import replace

from ...jsontext.node import Node
from ...jsontext.values import Json
from ..dialect import USUAL_FEATURES, Certainty, Dialect, Feature, SidePath, Sign
from ..framing import Spelling
from ..openai_chat import (
    FUNCTION,
    OPENAI,
    SDK_MISREADS,
    answer_format,
    format_setting,
    read_tool,
    tool_choice,
)
from ..reading import (
    after_calls,
    as_documents,
    citations_in,
    content_of,
    each,
    effort_settings,
    foreign_forms,
    misshapen,
    settings_in,
    stop_reasons_of,
    token_count,
    turn_of,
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
    SETTING,
    SIGNATURE,
    TOOL_CALL,
    TOOL_NAME,
    TOOL_RESULT,
    Role,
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
    tool_result,
)
from ..streams import Deltas, Flaw
from ..transcript import (
    Document,
    Media,
    Other,
    Part,
    Setting,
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
)
from . import stream, writing
from .stream import streamed_by
from .writing import SAMPLING_NAMES


def _content(text: Shape) -> Shape:
    image = record("image", type=OPAQUE, image_url=BINARY, file_id=OPAQUE, detail=setting("auto"))
    others = {"refusal": record("text block", type=OPAQUE, refusal=text), "input_image": image}
    part = tagged("type", text_blocks(text, annotations=OPAQUE) | others, any_block())
    return many(part, text=text.role)


_TOOL_FIELDS: dict[str, Shape] = {
    **FUNCTION.fields,
    "type": OPAQUE,
    "format": OPAQUE,
    "output_schema": SCHEMA,
    "strict": SETTING,
}
_TOOLS = many(replace(FUNCTION, fields=_TOOL_FIELDS))
_TOOL_FIELDS["tools"] = _TOOLS  # A namespace holds tools of its own.
_ANSWERED_IN_TEXT = ("function", "custom_tool", "local_shell", "apply_patch", "multi_agent")


def _items(status: Shape) -> Shape:
    common = {"type": OPAQUE, "id": REPORTED, "status": status, "call_id": OPAQUE}
    call = record(
        "tool call",
        **common,
        name=TOOL_NAME,
        namespace=TOOL_NAME,
        arguments=ARGUMENTS,
        input=TOOL_CALL,
    )
    result = tool_result(**common, output=_content(TOOL_RESULT))
    message = record("message", **common, role=OPAQUE, content=_content(PROSE))
    message = extend(message, type=constant("message"))
    known = {
        "message": message,
        "agent_message": extend(message, type=OPAQUE, author=OPAQUE, recipient=OPAQUE),
        **dict.fromkeys(["function_call", "custom_tool_call"], call),
        **{f"{tool}_call_output": result for tool in _ANSWERED_IN_TEXT},
        "program": extend(call, code=TOOL_CALL, fingerprint=SIGNATURE),
        "program_output": extend(result, result=TOOL_RESULT),
        "shell_call_output": extend(
            result, output=many(record(stdout=TOOL_RESULT, stderr=TOOL_RESULT, outcome=OPAQUE))
        ),
        "reasoning": record(
            "reasoning", **common, summary=REASONING, content=REASONING, encrypted_content=SIGNATURE
        ),
        "mcp_approval_response": Shape(Role.OPAQUE, "item", {**common, "reason": PROSE}),
    }
    results = dict.fromkeys(["output", "outputs", "results"], DOCUMENT)
    hosted_fields = {**call.fields, **results, "result": BINARY}
    hosted_call = Shape(Role.TOOL_CALL, "tool call", hosted_fields, by_model=True)
    other = Shape(Role.OPAQUE, "item", {**common, "tools": _TOOLS, "encrypted_content": SIGNATURE})

    models_message = replace(message, by_model=True)

    def choose(item: dict[str, Json]) -> Shape:
        kind = str(item.get("type") or "message")
        if kind == "message" and item.get("role") == "assistant":
            return models_message
        return known.get(kind) or (hosted_call if kind.endswith("_call") else other)

    return many(chosen(choose, text=Role.PROSE), text=Role.PROSE)


_INPUT = _items(status=BOOKKEEPING)
REQUEST = record(
    model=MODEL,
    instructions=_INPUT,
    prompt=settings(variables=Shape(Role.OPAQUE, other_fields=_content(PROSE))),
    input=_INPUT,
    tools=_TOOLS,
    previous_response_id=OPAQUE,
    conversation=OPAQUE,
    text=settings(
        format=settings(
            type=setting("text"), schema=SCHEMA, description=OPAQUE, strict=setting(False)
        ),
        verbosity=setting("medium"),
    ),
    stream=setting(False),
    stream_options=BOOKKEEPING,
    background=setting(False),
    parallel_tool_calls=SETTING,
    service_tier=setting("auto"),
    store=SETTING,
    temperature=SETTING,
    tool_choice=setting("auto"),
    top_p=SETTING,
    truncation=setting("disabled"),
)
REPLY = extend(
    # A reply repeats the request's settings, and servers differ in which ones.
    record(**dict.fromkeys(REQUEST.fields, REPORTED)),
    id=BOOKKEEPING,
    object=BOOKKEEPING,
    created_at=BOOKKEEPING,
    completed_at=BOOKKEEPING,
    model=MODEL,
    output=_items(status=replace(ENDING, default="completed")),
    status=ENDING,
    incomplete_details=ENDING,
    usage=REPORTED,
    error=ERROR,
)

_SNAPSHOT = record(
    output=_INPUT,
    output_text=PROSE,
    data=_INPUT,
    instructions=replace(_INPUT, noun="instructions"),
)


def _acted_on(payload: dict[str, Json]) -> Shape:
    if text := streamed_by(str(payload.get("type"))):
        names = ("delta", "text", "refusal", "arguments", "input", "code", "diff", "command")
        return record(**dict.fromkeys(names, text))
    return _REPLY_OR_EVENT


_REPLY_OR_EVENT = extend(_SNAPSHOT, response=_SNAPSHOT, item=_INPUT, part=_content(PROSE))
ACTED_ON = chosen(_acted_on)

ITEMS_REQUEST = record(items=_INPUT)


_STOP_REASONS = {
    "completed": StopReason.FINISHED,
    "max_output_tokens": StopReason.TOKEN_CAP,
    "max_tokens": StopReason.TOKEN_CAP,
    "content_filter": StopReason.FILTERED,
}
_CALL_KINDS = {"function_call": ToolKind.FUNCTION, "custom_tool_call": ToolKind.FREE_FORM}
_ITEM_LABELS = ("type", "id", "status", "call_id")
_HOSTED_RESULTS = ("output", "results", "result")


def read_request(body: Node) -> Transcript:
    variables = body.at("prompt", "variables")
    filled_in = as_documents(
        p for one in variables.members().values() for p in content_of(one, _block)
    )
    instructions = (
        Turn(item.path, Speaker.SYSTEM, _turn(item, Speaker.SYSTEM).parts)
        for item in body.field("instructions").items()
    )
    items, conversation = body.field("input").items(), body.field("conversation")
    output_format = body.at("text", "format")
    settings = {
        Setting.USER: body.field("user", "safety_identifier"),
        Setting.VERBOSITY: body.at("text", "verbosity"),
        Setting.TOP_LOGPROBS: body.field("top_logprobs"),
        Setting.TOOL_CHOICE: tool_choice(body.field("tool_choice")),
        Setting.PARALLEL_TOOL_CALLS: body.field("parallel_tool_calls"),
        Setting.OUTPUT_FORMAT: format_setting(output_format),
        **effort_settings(body.at("reasoning", "effort")),
    }
    stored = body.field("previous_response_id"), conversation, body.at("prompt", "id")
    return Transcript(
        turns=[
            *with_parts(Turn(variables.path[:1], Speaker.SYSTEM, filled_in)),
            *instructions,
            *(_turn(item, Speaker.USER) for item in items),
        ],
        # Codex offers its tools in an item of the input.
        tools=[tool for holder in (body, *items) for tool in _tools(holder)],
        answer_format=answer_format(output_format, output_format),
        settings=settings_in(body, SAMPLING_NAMES, settings),
        model=body.field("model").text,
        previous_reply=body.field("previous_response_id").text,
        stored_conversation=conversation.text or conversation.field("id").text,
        stored_context=[node for node in stored if node.value],
    )


def read_reply(body: Node) -> Transcript:
    reason, usage = body.at("incomplete_details", "reason"), body.field("usage")
    turns = [_turn(item, Speaker.ASSISTANT) for item in body.field("output").items()]
    reasons = stop_reasons_of([reason if reason.text else body.field("status")], _STOP_REASONS)
    return Transcript(
        turns=turns,
        model=body.field("model").text,
        reply_id=body.field("id").text,
        stop_reasons=after_calls(reasons, turns),
        usage=Usage(
            token_count(usage.field("input_tokens", "prompt_tokens")),
            token_count(usage.field("output_tokens", "completion_tokens")),
            token_count(usage.at("input_tokens_details", "cached_tokens")),
            ("usage",),
        ),
        error=body.field("error"),
    )


def _turn(item: Node, unnamed: Speaker) -> Turn:
    kind = item.field("type").text or "message"
    if isinstance(item.value, str):
        return Turn(item.path, unnamed, [Text(item)])
    if kind == "message":
        return turn_of(item, unnamed, _block)
    if kind == "reasoning":
        return Turn(item.path, Speaker.ASSISTANT, list(_thinking(item)))
    if kind.endswith("_call"):
        return Turn(item.path, Speaker.ASSISTANT, _call(item))
    if kind.endswith("_call_output"):
        content = content_of(item.field("output"), _block)
        return Turn(
            item.path, Speaker.USER, [ToolResult(item, item.field("call_id").text, content)]
        )
    return Turn(item.path, unnamed, list(_rest(item, kind)))


def _block(block: Node) -> list[Part]:
    match block.field("type").text:
        case "input_text" | "output_text" | "text" | "refusal":
            text = block.field("text", "refusal")
            said: list[Part] = [Text(text, "refusal" in text.path)] if text.value else []
            return said + citations_in(block.field("annotations"), text.text)
        case "input_image" | "input_file" | "computer_screenshot":
            source = block.field("image_url", "file_data", "file_url", "file_id")
            return [Media(block, source.text, is_reference="file_id" in source.path)]
        case _ if block.field("stdout", "stderr").exists:
            printed = each(Text, block.field("stdout"), block.field("stderr"))
            return printed + each(Other, block.field("outcome"))
        case _:
            return [Other(block)]


def _thinking(item: Node) -> Iterator[Thinking]:
    for thought in (*item.field("summary").items(), *item.field("content").items()):
        yield Thinking(thought, thought.text or thought.field("text").text)
    if (encrypted := item.field("encrypted_content")).text:
        yield Thinking(encrypted, signature=encrypted.text)


def _call(item: Node) -> list[Part]:
    """The call of a hosted tool holds its result too."""
    name, arguments = item.field("name"), item.field("arguments", "input")
    known = (*_ITEM_LABELS, *_HOSTED_RESULTS, "name", "namespace", "arguments", "input")
    extras = [node for key, node in item.members().items() if key not in known]
    generated = item.field("result")
    call_id, namespace = item.field("call_id", "id").text, item.field("namespace").text
    kind = _CALL_KINDS.get(item.field("type").text, ToolKind.BUILT_IN)
    return [
        ToolCall(item, call_id, name, arguments, extras, kind, namespace),
        *each(Document, item.field("output"), item.field("results")),
        *([Media(generated, generated.text)] if generated.exists else []),
    ]


def _rest(item: Node, kind: str) -> Iterator[Part]:
    for key, node in item.members().items():
        if (kind, key) in (("mcp_approval_response", "reason"), ("agent_message", "content")):
            yield from content_of(node, _block) if node.value else ()
        elif key not in (*_ITEM_LABELS, "role", "tools") or (kind, key) == ("item_reference", "id"):
            yield from each(Other, node)


def _tools(holder: Node, namespace: Tool | None = None) -> Iterator[Tool]:
    for node in holder.field("tools").items():
        tool = read_tool(node, namespace)
        yield from _tools(node, tool) if node.field("type").text == "namespace" else [tool]


_ROLES = ("system", "developer", "user", "assistant")


def flaws_in(body: Node, transcript: Transcript) -> Iterator[Flaw]:
    yield from foreign_forms(body, transcript, _ROLES, in_strings=True)
    for node in [*body.field("tools").items(), body.field("tool_choice")]:
        if node.field("function").exists and not node.field("name").exists:
            yield misshapen(node, "a tool or the choice of one")


def recognise(body: dict[str, Json]) -> Sign | None:
    if "output" in body or body.get("object") == "response":
        return Sign("response", Certainty.OWN_FIELD)
    has_template = isinstance(body.get("prompt"), dict)
    if has_template or body.keys() & {"input", "instructions", "previous_response_id"}:
        return Sign("request", Certainty.POSSIBLE)
    return None


DIALECT = Dialect(
    name="openai-responses",
    provider=OPENAI,
    main_path="/responses",
    side_paths=[
        SidePath("/responses/input_tokens", REQUEST),
        SidePath("/responses/compact", REQUEST, holds_history=True),
        SidePath("/conversations(/[^/]+/items)?", ITEMS_REQUEST, holds_history=True),
    ],
    side_results=("data", "output"),
    request=REQUEST,
    reply=REPLY,
    history_path=("input",),
    read_request=read_request,
    read_reply=read_reply,
    features={*USUAL_FEATURES, Feature.CALL_IDS, Feature.FREE_FORM_TOOLS},
    keeps_history=True,
    history_in_path=r"/(?:responses|conversations)/(?!compact$|input_tokens$)[^/]+(?:/\w+)?$",
    sdk_misreads=SDK_MISREADS | {Spelling.UNTYPED},
    owns_event=stream.owns_event,
    assemble=stream.assemble,
    deltas=Deltas(ACTED_ON, stream.steps_in),
    flaws_in=flaws_in,
    recognise=recognise,
    writer=writing.WRITER,
)
