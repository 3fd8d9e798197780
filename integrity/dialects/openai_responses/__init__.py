"""OpenAI Responses: its payloads, and how they are read. Each item is a turn of its own."""

from collections.abc import Iterator
from dataclasses import replace

from ...jsontext.node import Node
from ...jsontext.values import Json, as_object
from .. import openai_chat, reading
from .. import shape as sh
from .. import transcript as tr
from ..dialect import Certainty, Dialect, Feature, SidePath, Sign
from ..framing import Spelling
from ..openai_chat.usage import read_usage
from ..shape import Noun, Role, Shape
from ..streams import Deltas
from ..transcript import Setting, Speaker, StopReason, Transcript, Turn
from . import stream, writing
from .flaws import flaws_in

_IMAGE = sh.record("image", image_url=sh.BINARY, file_id=sh.REFERENCE)


def _content(text: Shape) -> Shape:
    blocks = sh.text_blocks(text, annotations=sh.OPAQUE)
    blocks["refusal"] = sh.record(Noun.TEXT_BLOCK, type=sh.OPAQUE, refusal=text)
    blocks["input_image"] = sh.extend(_IMAGE, type=sh.OPAQUE, detail=sh.setting("auto"))
    return sh.many(sh.tagged("type", blocks, sh.any_block(file_id=sh.REFERENCE)), text=text.role)


_SANDBOX = replace(
    sh.REFERENCE,
    fields=dict.fromkeys(["container_id", "file_ids", "skills"], sh.REFERENCE),
    other_fields=sh.SETTING,
)
"""A container's id, or else how to make a container and what to put in it."""

_TOOL_FIELDS: dict[str, Shape] = {
    **openai_chat.FUNCTION.fields,
    "type": sh.OPAQUE,
    "format": sh.OPAQUE,
    "output_schema": sh.SCHEMA,
    "strict": sh.SETTING,
    "input_image_mask": _IMAGE,
    **dict.fromkeys(["container", "environment"], _SANDBOX),
    **dict.fromkeys(["vector_store_ids", "connector_id", "tunnel_id"], sh.REFERENCE),
}
_TOOLS = sh.many(replace(openai_chat.FUNCTION, fields=_TOOL_FIELDS))
_TOOL_FIELDS["tools"] = _TOOLS  # A namespace holds tools of its own.
_ANSWERED_IN_TEXT = ("function", "custom_tool", "local_shell", "apply_patch", "multi_agent")


def _items(status: Shape, stored_id: Shape) -> Shape:
    """`stored_id` is the id of an item that leaves its content for the server to look up."""
    common = {"type": sh.OPAQUE, "id": sh.OPTIONAL, "status": status, "call_id": sh.OPAQUE}
    call = sh.record(
        "tool call",
        **common,
        name=sh.TOOL_NAME,
        namespace=sh.TOOL_NAME,
        arguments=sh.ARGUMENTS,
        input=sh.TOOL_CALL,
    )
    result = sh.record("tool result", **common, output=_content(sh.TOOL_RESULT))
    message = sh.record(Noun.MESSAGE, **common, role=sh.OPAQUE, content=_content(sh.PROSE))
    message = sh.extend(message, type=sh.constant("message"))
    printed = sh.record(stdout=sh.TOOL_RESULT, stderr=sh.TOOL_RESULT, outcome=sh.OPAQUE)
    known = {
        "message": message,
        "agent_message": sh.extend(message, type=sh.OPAQUE, author=sh.OPAQUE, recipient=sh.OPAQUE),
        **dict.fromkeys(["function_call", "custom_tool_call", "mcp_approval_request"], call),
        **{f"{tool}_call_output": result for tool in _ANSWERED_IN_TEXT},
        "program": sh.extend(call, code=sh.TOOL_CALL, fingerprint=sh.SIGNATURE),
        "program_output": sh.extend(result, result=sh.TOOL_RESULT),
        "shell_call_output": sh.extend(result, output=sh.many(printed)),
        "reasoning": sh.record(
            Noun.REASONING,
            **common,
            summary=sh.REASONING,
            content=sh.REASONING,
            encrypted_content=sh.SIGNATURE,
            signature=sh.SIGNATURE,
        ),
        "item_reference": sh.record("item", type=sh.constant("item_reference"), id=sh.REFERENCE),
        "mcp_approval_response": sh.all_content("item", **common, reason=sh.PROSE),
    }
    results = dict.fromkeys(["output", "outputs", "results"], sh.DOCUMENT)
    hosted_fields = {**call.fields, **results, "result": sh.BINARY, "id": stored_id}
    hosted_call = Shape(Role.TOOL_CALL, "tool call", hosted_fields, by_model=True)
    other = sh.all_content("item", **common, tools=_TOOLS, encrypted_content=sh.SIGNATURE)

    models_message = replace(message, by_model=True)
    stored_thinking = sh.extend(known["reasoning"], id=stored_id)

    def choose(item: dict[str, Json]) -> Shape:
        kind = _kind_of(item)
        if kind == "message" and item.get("role") == "assistant":
            return models_message
        if kind == "reasoning" and not item.get("encrypted_content"):
            return stored_thinking
        return known.get(kind) or (hosted_call if kind.endswith("_call") else other)

    item = replace(sh.chosen(choose, text=Role.PROSE), canonical=_without_unset_fields)
    return sh.many(item, text=Role.PROSE)


def _without_unset_fields(item: Json) -> Json:
    """A hosted tool's call is typed by the API, so a null in it or its action says nothing."""
    if not _kind_of(as_object(item)).endswith("_call"):
        return item
    fields = {key: value for key, value in item.items() if value is not None}
    if isinstance(action := fields.get("action"), dict):
        fields["action"] = {key: value for key, value in action.items() if value is not None}
    return fields


def _kind_of(item: dict[str, Json]) -> str:
    is_only_an_id = "id" in item and item.keys() <= {"id", "type"}
    return str(item.get("type") or ("item_reference" if is_only_an_id else "message"))


def _conversation_id(conversation: Json) -> Json:
    is_wrapped = isinstance(conversation, dict) and conversation.keys() == {"id"}
    return conversation["id"] if is_wrapped else conversation


_INPUT = _items(status=sh.BOOKKEEPING, stored_id=replace(sh.REFERENCE, optional=True))
REQUEST = sh.record(
    model=sh.MODEL,
    instructions=_INPUT,
    prompt=sh.settings(
        id=sh.REFERENCE,
        version=sh.REFERENCE,
        variables=Shape(Role.OPAQUE, other_fields=_content(sh.PROSE)),
    ),
    input=_INPUT,
    tools=_TOOLS,
    previous_response_id=sh.REFERENCE,
    conversation=replace(sh.REFERENCE, canonical=_conversation_id),
    text=sh.settings(
        format=sh.settings(
            type=sh.setting("text"),
            schema=sh.SCHEMA,
            description=sh.OPAQUE,
            strict=sh.setting(False),
        ),
        verbosity=sh.setting("medium"),
    ),
    stream=sh.setting(False),
    stream_options=sh.BOOKKEEPING,
    background=sh.setting(False),
    parallel_tool_calls=sh.SETTING,
    service_tier=sh.setting("auto"),
    store=sh.SETTING,
    temperature=sh.SETTING,
    tool_choice=sh.setting("auto"),
    top_p=sh.SETTING,
    truncation=sh.setting("disabled"),
)
REPLY = sh.extend(
    # A reply repeats the request's settings, and servers differ in which ones.
    sh.record(**dict.fromkeys(REQUEST.fields, sh.OPTIONAL)),
    id=sh.BOOKKEEPING,
    object=sh.BOOKKEEPING,
    created_at=sh.BOOKKEEPING,
    completed_at=sh.BOOKKEEPING,
    model=sh.MODEL,
    conversation=replace(REQUEST.fields["conversation"], optional=True),
    output=_items(status=replace(sh.ENDING, default="completed"), stored_id=sh.OPTIONAL),
    audio=sh.record(data=sh.BINARY, transcript=sh.PROSE),
    status=sh.ENDING,
    incomplete_details=sh.ENDING,
    usage=sh.REPORTED,
    error=sh.ERROR,
)

_SNAPSHOT = sh.record(
    output=_INPUT,
    output_text=sh.PROSE,
    data=_INPUT,
    instructions=replace(_INPUT, noun="instructions"),
)


def _acted_on(payload: dict[str, Json]) -> Shape:
    if text := stream.streamed_by(str(payload.get("type"))):
        return sh.record(**dict.fromkeys(stream.TEXT_KEYS, text))
    return _REPLY_OR_EVENT


_REPLY_OR_EVENT = sh.extend(_SNAPSHOT, response=_SNAPSHOT, item=_INPUT, part=_content(sh.PROSE))
ACTED_ON = sh.chosen(_acted_on)

ITEMS_REQUEST = sh.record(items=_INPUT)


_STOP_REASONS = {
    "completed": StopReason.FINISHED,
    "content_filter": StopReason.FILTERED,
    **dict.fromkeys(["max_output_tokens", "max_tokens", "max_messages"], StopReason.TOKEN_CAP),
    # These leave the answer unfinished too, and other APIs have only the cap's word for that.
    **dict.fromkeys(["reasoning_deadline_exceeded", "steered"], StopReason.TOKEN_CAP),
}
_CALL_KINDS = {"function_call": tr.ToolKind.FUNCTION, "custom_tool_call": tr.ToolKind.FREE_FORM}
_ITEM_LABELS = ("type", "id", "status", "call_id")
_HOSTED_RESULTS = ("output", "outputs", "results", "error")


def read_request(body: Node) -> Transcript:
    variables = body.at("prompt", "variables")
    filled_in = [p for v in variables.members().values() for p in reading.documents_in(v, _block)]
    instructions = (
        Turn(item.path, Speaker.SYSTEM, _turn(item, Speaker.SYSTEM).parts)
        for item in body.field("instructions").items()
    )
    items, conversation = body.field("input").items(), body.field("conversation")
    conversation = conversation if conversation.text else conversation.field("id")
    output_format = body.at("text", "format")
    settings = {
        Setting.USER: body.field("user", "safety_identifier"),
        Setting.VERBOSITY: body.at("text", "verbosity"),
        Setting.TOP_LOGPROBS: body.field("top_logprobs"),
        Setting.TOOL_CHOICE: openai_chat.tool_choice(body.field("tool_choice")),
        Setting.PARALLEL_TOOL_CALLS: body.field("parallel_tool_calls"),
        Setting.OUTPUT_FORMAT: openai_chat.format_setting(output_format),
        **reading.effort_settings(body.at("reasoning", "effort")),
    }
    stored = body.field("previous_response_id"), conversation, body.at("prompt", "id")
    has_passes = body.at("reasoning", "mode").text not in ("", "standard")
    return Transcript(
        turns=[
            *reading.with_parts(Turn(variables.path[:1], Speaker.SYSTEM, filled_in)),
            *instructions,
            *(_turn(item, Speaker.USER) for item in items),
        ],
        # Codex offers its tools in an item of the input.
        tools=[tool for holder in (body, *items) for tool in _tools(holder)],
        answer_format=openai_chat.answer_format(output_format, output_format),
        settings=reading.settings_in(body, writing.SAMPLING_NAMES, settings),
        model=body.field("model").text,
        fallback_models=reading.fallback_models(body),
        previous_reply=body.field("previous_response_id").text,
        stored_conversation=conversation.text,
        stored_context=[node for node in stored if node.value],
        may_be_shortened=reading.asks_for(body, "truncation context_management plugins"),
        may_be_added_to=has_passes or reading.asks_for(body, "plugins preset"),
    )


def read_reply(body: Node) -> Transcript:
    reason = body.at("incomplete_details", "reason")
    turns = [_turn(item, Speaker.ASSISTANT) for item in body.field("output").items()]
    ending = reason if reason.text else body.field("status")
    is_pending = ending.text in ("queued", "in_progress")
    return Transcript(
        turns=turns,
        model=body.field("model").text,
        reply_id=body.field("id").text,
        provider=body.field("provider").text,
        stop_reasons={} if is_pending else reading.endings([ending], _STOP_REASONS, turns),
        is_pending=is_pending,
        usage=read_usage(body.field("usage")),
        error=body.field("error"),
    )


def _turn(item: Node, unnamed: Speaker) -> Turn:
    kind = _kind_of(as_object(item.value))
    if isinstance(item.value, str):
        return Turn(item.path, unnamed, [tr.Text(item)])
    if kind == "message":
        return reading.turn_of(item, unnamed, _block)
    if kind == "reasoning":
        thoughts = reading.without_repeats(list(_thinking(item)), item.path)
        return Turn(item.path, Speaker.ASSISTANT, thoughts or [tr.Thinking(item)])
    if stream.is_a_call(kind):
        return Turn(item.path, Speaker.ASSISTANT, _call(item))
    if kind == "compaction":
        return Turn(item.path, unnamed, [tr.Compaction(item)])
    if kind.endswith("_output"):
        content = reading.content_of(item.field("output", "result"), _block)
        content += tr.Other.each(item.field("tools"))
        result = tr.ToolResult(item, item.field("call_id").text, content)
        is_hosted = kind == "program_output" or item.field("execution").text == "server"
        return Turn(item.path, Speaker.ASSISTANT if is_hosted else unnamed, [result])
    return Turn(item.path, unnamed, list(_rest(item, kind)))


def _block(block: Node) -> list[tr.Part]:
    match block.field("type").text:
        case "input_text" | "output_text" | "text" | "refusal":
            text = block.field("text", "refusal")
            said: list[tr.Part] = [tr.Text(text, "refusal" in text.path)] if text.value else []
            return said + reading.citations_in(block.field("annotations"), text.text)
        case "input_image" | "input_file" | "computer_screenshot":
            source = block.field("image_url", "file_data", "file_url", "file_id")
            return [tr.Media(block, source.text, is_reference="file_id" in source.path)]
        case _ if block.field("stdout", "stderr").exists:
            printed = tr.Text.each(block.field("stdout"), block.field("stderr"))
            return printed + tr.Other.each(block.field("outcome"))
        case _:
            return [tr.Other(block)]


def _thinking(item: Node) -> Iterator[tr.Thinking]:
    for thought in (*item.field("summary").items(), *item.field("content").items()):
        yield tr.Thinking(thought, thought.text or thought.field("text").text)
    if (encrypted := item.field("encrypted_content", "signature")).text:
        yield tr.Thinking(encrypted, signature=encrypted.text)


def _call(item: Node) -> list[tr.Part]:
    """The call of a hosted tool holds its result too."""
    name, arguments = item.field("name"), item.field("arguments", "input")
    known = (*_ITEM_LABELS, *_HOSTED_RESULTS, "result", "name", "namespace", "arguments", "input")
    members = item.members()
    extras = [node for key, node in members.items() if key not in (*known, "fingerprint")]
    generated = item.field("result")
    # A search for tools that the server runs has a null `call_id`, and so has its result.
    call_id = members.get("call_id", item.field("id")).text
    namespace = item.field("namespace").text
    kind = _CALL_KINDS.get(item.field("type").text, tr.ToolKind.BUILT_IN)
    return [
        tr.ToolCall(item, call_id, name, arguments, extras, kind, namespace),
        *tr.Document.each(*map(item.field, _HOSTED_RESULTS)),
        *([tr.Media(generated, generated.text)] if generated.exists else []),
    ]


def _rest(item: Node, kind: str) -> Iterator[tr.Part]:
    for key, node in item.members().items():
        if (kind, key) in (("mcp_approval_response", "reason"), ("agent_message", "content")):
            yield from reading.content_of(node, _block) if node.value else ()
        elif key not in (*_ITEM_LABELS, "role", "tools") or (kind, key) == ("item_reference", "id"):
            yield from tr.Other.each(node)


def _tools(holder: Node, namespace: tr.Tool | None = None) -> Iterator[tr.Tool]:
    for node in holder.field("tools").items():
        tool = openai_chat.read_tool(node, namespace)
        yield from _tools(node, tool) if node.field("type").text == "namespace" else [tool]


def recognise(body: dict[str, Json]) -> Sign | None:
    if "output" in body or body.get("object") == "response":
        return Sign("response", Certainty.OWN_FIELD)
    has_template = isinstance(body.get("prompt"), dict)
    if has_template or body.keys() & {"input", "instructions", "previous_response_id"}:
        return Sign("request", Certainty.POSSIBLE)
    return None


DIALECT = Dialect(
    name="openai-responses",
    provider=openai_chat.OPENAI,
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
    features=Feature.USUAL | Feature.OF_OPENAI,
    keeps_history=True,
    history_in_path=r"/(?:responses|conversations)/(?!compact$|input_tokens$)[^/]+(?:/\w+)?$",
    sdk_misreads=openai_chat.SDK_MISREADS | {Spelling.UNTYPED},
    owns_event=stream.owns_event,
    assemble=stream.assemble,
    deltas=Deltas(ACTED_ON, stream.steps_in, stream.marks_in),
    flaws_in=flaws_in,
    recognise=recognise,
    writer=writing.WRITER,
)
