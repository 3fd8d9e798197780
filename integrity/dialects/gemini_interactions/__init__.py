"""Gemini's Interactions: its payloads, and how they are read. Each step is a turn of its own."""

from collections.abc import Iterator
from dataclasses import replace

from ...jsontext.node import ABSENT, Node
from ...jsontext.values import Json, objects
from .. import gemini, reading
from .. import shape as sh
from .. import transcript as tr
from ..dialect import Certainty, Dialect, Feature, GenAiNames, Sign
from ..framing import LenientServerSentEvents
from ..gemini.flaws import ill_named_functions
from ..gemini.protobuf import BINARY, SIGNATURE
from ..shape import Noun, Role, Shape
from ..streams import Deltas, Flaw
from ..transcript import Setting, Speaker, StopReason, Transcript, Turn
from . import stream, writing

_SPEAKERS = {
    "user_input": Speaker.USER,
    "system_input": Speaker.SYSTEM,
    "model_output": Speaker.ASSISTANT,
}

_FUNCTION = sh.record(
    "tool",
    **dict.fromkeys(["type", "name", "description", "short_description"], sh.OPAQUE),
    parameters=sh.SCHEMA,
)
_TOOLS = sh.many(sh.tagged("type", {"function": _FUNCTION}, sh.all_content("tool")))
_MEDIA = {
    kind: sh.record(
        kind,
        **dict.fromkeys(["type", "mime_type", "annotations"], sh.OPAQUE),
        data=BINARY,
        uri=sh.REFERENCE,
    )
    for kind in stream.MEDIA
}
_BLOCKS = sh.text_blocks(sh.PROSE, annotations=sh.OPAQUE) | _MEDIA
_CONTENT = sh.many(sh.tagged("type", _BLOCKS, sh.any_block()), text=Role.PROSE)
_ANSWER_BLOCKS = replace(_CONTENT, canonical=stream.join_texts)
_RESULT_BLOCKS = {"text": sh.text_blocks(sh.TOOL_RESULT)["text"], **_MEDIA}
_RESULT = Shape(Role.TOOL_RESULT, items=sh.tagged("type", _RESULT_BLOCKS, sh.TOOL_RESULT))
"""A list holds blocks. An object is the tool's own, whatever `type` it has."""

_COMMON = {"type": sh.OPAQUE, "signature": SIGNATURE, "step_usage": sh.REPORTED}
_MESSAGE = sh.record(
    Noun.MESSAGE,
    **_COMMON,
    role=sh.OPAQUE,
    content=_CONTENT,
    added_tools=_TOOLS,
    removed_tools=_TOOLS,
    error=sh.ERROR,
)
_CALL = sh.record(
    "tool call",
    **_COMMON,
    id=sh.OPAQUE,
    name=sh.TOOL_NAME,
    server_name=sh.TOOL_NAME,
    arguments=sh.TOOL_CALL,
)
_ANSWER = {**_COMMON, "call_id": sh.OPAQUE, "name": sh.OPAQUE, "is_error": sh.constant(False)}
_ITEMS = _BLOCKS | {
    "": sh.extend(_MESSAGE, text=sh.PROSE),
    "user_input": _MESSAGE,
    "system_input": _MESSAGE,
    "model_output": replace(sh.extend(_MESSAGE, content=_ANSWER_BLOCKS), by_model=True),
    "thought": sh.record(Noun.REASONING, **_COMMON, summary=sh.REASONING),
    "function_result": sh.record("tool result", **_ANSWER, result=_RESULT),
}
_BY_SUFFIX = {
    "call": replace(_CALL, by_model=True),
    # The server ran the tool, and has signed what it gave.
    "result": replace(sh.record("tool result", **_ANSWER, result=sh.DOCUMENT), by_model=True),
}
_UNKNOWN = sh.all_content("step", **_COMMON)


def _shape_of(item: dict[str, Json]) -> Shape:
    kind = str(item.get("type") or "")
    return _ITEMS.get(kind) or _BY_SUFFIX.get(kind.rpartition("_")[2], _UNKNOWN)


_STEPS = sh.many(sh.chosen(_shape_of, text=Role.PROSE), text=Role.PROSE)
_INPUT = replace(_STEPS, canonical=lambda said: tuple(writing.as_steps(said)))
"""The walk does not enter a tuple, so a change keeps its pointer in the input as it was sent."""

_FORMAT = sh.settings(type=sh.setting("text"), mime_type=sh.setting("text/plain"), schema=sh.SCHEMA)
_FORMATS = dict.fromkeys(["text", *stream.MEDIA], _FORMAT)
_FILES = sh.many(sh.all_content("file", content=sh.DOCUMENT))
_TASK = sh.settings(description=sh.PROSE, finding_id=sh.REFERENCE, source_files=_FILES)
_STORED = ("previous_interaction_id", "cached_content", "continuation_token")

REQUEST = sh.record(
    **dict.fromkeys(_STORED, sh.REFERENCE),
    model=sh.MODEL,
    agent=sh.REFERENCE,
    agent_config=sh.settings(find_request=_TASK, fix_request=_TASK),
    environment=sh.extend(sh.REFERENCE, sources=_FILES),
    system_instruction=sh.PROSE,
    input=_INPUT,
    tools=_TOOLS,
    response_format=sh.many(sh.tagged("type", _FORMATS, sh.SCHEMA)),
    generation_config=sh.settings(tool_choice=sh.setting("auto")),
    stream=sh.setting(False),
    background=sh.setting(False),
)
REPLY = sh.extend(
    # A reply may repeat any of the request's fields.
    sh.record(**dict.fromkeys([*REQUEST.fields, "service_tier"], sh.OPTIONAL)),
    **dict.fromkeys(["id", "object", "created", "updated"], sh.BOOKKEEPING),
    model=sh.MODEL,
    steps=_STEPS,
    outputs=_STEPS,
    status=sh.ENDING,
    continuation_token=sh.REFERENCE,
    environment_id=sh.REFERENCE,
    usage=sh.REPORTED,
    error=sh.ERROR,
    errors=sh.ERROR,
)
_SNAPSHOT = sh.record(
    **dict.fromkeys(["steps", "outputs", "input"], _STEPS),
    **dict.fromkeys(["system_instruction", "output_text"], sh.PROSE),
)
_DELTA = sh.record(text=sh.PROSE, arguments=sh.TOOL_CALL)
_ACTED_ON = sh.extend(_SNAPSHOT, interaction=_SNAPSHOT, step=_STEPS, delta=_DELTA)

_STOP_REASONS = {
    "completed": StopReason.FINISHED,
    "requires_action": StopReason.TOOL_CALLS,
    **dict.fromkeys(
        ["incomplete", "budget_exceeded", "requires_continuation"], StopReason.TOKEN_CAP
    ),
}
_MEDIA_TYPES = {"application/json": "json", "text/plain": "text"}


def read_request(body: Node) -> Transcript:
    system, steps = body.field("system_instruction"), body.field("input").items()
    formats = (f for f in body.field("response_format").items() if _kind(f) not in stream.MEDIA)
    wanted = next(formats, ABSENT)
    # An older form of the format is the bare schema.
    schema = wanted.field("schema") if _kind(wanted) == "text" else wanted
    offered = [body.field("tools"), *(step.field("added_tools") for step in steps)]
    return Transcript(
        turns=[
            *reading.with_parts(Turn(system.path, Speaker.SYSTEM, tr.Text.each(system))),
            *(_turn(step, Speaker.USER) for step in steps),
        ],
        tools=[_tool(tool) for tools in offered for tool in tools.items()],
        answer_format=tr.Tool(schema, "", ABSENT, schema) if schema.exists else None,
        settings=_read_settings(body, wanted.field("mime_type")),
        model=body.field("model", "agent").text,
        previous_reply=body.field("previous_interaction_id").text,
        stored_context=[node for node in map(body.field, _STORED) if node.value],
        may_be_added_to=body.field("agent").exists,
    )


def _read_settings(body: Node, media_type: Node) -> dict[Setting, Node]:
    config = body.field("generation_config")
    choice, allowed = config.field("tool_choice"), config.at("tool_choice", "allowed_tools")
    mode = choice.text or allowed.field("mode").text or "auto"
    media_type = media_type if media_type.exists else body.field("response_mime_type")
    others = {
        Setting.EFFORT: config.field("thinking_level"),
        Setting.TOOL_CHOICE: choice.meaning(
            reading.limited_to(
                "required" if mode == "any" else mode, allowed.field("tools").items()
            )
        ),
        Setting.OUTPUT_FORMAT: media_type.meaning(
            _MEDIA_TYPES.get(media_type.text, media_type.text)
        ),
    }
    return reading.settings_in(config, writing.SETTING_NAMES, others)


def _tool(tool: Node) -> tr.Tool:
    if _kind(tool) != "function":
        return tr.Tool(tool, _kind(tool), kind=tr.ToolKind.BUILT_IN)
    return tr.Tool(
        tool, tool.field("name").text, tool.field("description"), tool.field("parameters")
    )


def read_reply(body: Node) -> Transcript:
    status, usage = body.field("status"), body.field("usage")
    read, thoughts = usage.field("total_input_tokens"), usage.field("total_thought_tokens")
    is_pending = status.text in stream.PENDING
    failure = body.at("errors", 0) if status.text == "failed" else ABSENT
    return Transcript(
        turns=list(map(_replied, body.field("steps", "outputs").items())),
        model=body.field("model", "agent").text,
        reply_id=body.field("id").text,
        stop_reasons={} if is_pending else reading.endings([status], _STOP_REASONS),
        is_pending=is_pending,
        usage=tr.Usage(
            input_tokens=reading.count(read, usage.field("total_tool_use_tokens")),
            output_tokens=reading.count(usage.field("total_output_tokens"), thoughts),
            prompt_tokens=reading.count(usage.field("initial_input_tokens", "total_input_tokens")),
            cached_tokens=reading.count(usage.field("total_cached_tokens")),
            reasoning_tokens=reading.count(thoughts),
            path=("usage",),
        ),
        error=failure if failure.exists else body.field("error"),
    )


def _replied(step: Node) -> Turn:
    """A stored interaction repeats its input among its steps, and that is no part of the answer."""
    if _kind(step) in ("user_input", "system_input"):
        return Turn(step.path, Speaker.USER, reading.documents_in(step.field("content"), _block))
    return _turn(step, Speaker.ASSISTANT)


def _kind(node: Node) -> str:
    return node.field("type").text


def _turn(step: Node, unnamed: Speaker) -> Turn:
    kind, signature = _kind(step), step.field("signature")
    signed = signature.text if tr.is_a_signature(signature.text) else ""
    parts: list[tr.Part] = [tr.Thinking(signature, "", signed, tr.Signer.GOOGLE)] if signed else []
    if kind == "thought":
        said = "".join(block.field("text").text for block in step.field("summary").items())
        parts = [tr.Thinking(step, said, signed, tr.Signer.GOOGLE)] if said or signed else []
        return Turn(step.path, Speaker.ASSISTANT, parts)
    if kind.endswith("_call"):
        tool = tr.ToolKind.FUNCTION if kind == "function_call" else tr.ToolKind.BUILT_IN
        called = step.field("id").text, step.field("name"), step.field("arguments")
        return Turn(step.path, Speaker.ASSISTANT, [*parts, tr.ToolCall(step, *called, kind=tool)])
    if kind.endswith("_result"):
        speaker = unnamed if kind == "function_result" else Speaker.ASSISTANT
        return Turn(step.path, speaker, [*parts, _result(step)])
    content = step.field("content") if kind in _SPEAKERS or step.field("role").exists else step
    speaker = _SPEAKERS.get(kind) or reading.speaker_of(step, unnamed)
    return Turn(step.path, speaker, parts + reading.content_of(content, _block))


def _result(step: Node) -> tr.ToolResult:
    content: list[tr.Part] = []
    for item in (result := step.field("result")).items():
        is_a_block = item.text or (item is not result and _kind(item) in _RESULT_BLOCKS)
        content += reading.content_of(item, _block) if is_a_block else tr.Structured.each(item)
    is_error = step.field("is_error").value is True
    return tr.ToolResult(step, step.field("call_id").text, content, is_error, step.field("name"))


def _block(block: Node) -> list[tr.Part]:
    cited = reading.citations_in(block.field("annotations"))
    if _kind(block) in stream.MEDIA:
        source = block.field("data", "uri")
        return [
            tr.Media(block, source.text, block.field("mime_type").text, "uri" in source.path),
            *cited,
        ]
    if _kind(block) in _BLOCKS and block.field("text").exists:
        return tr.Text.each(block.field("text")) + cited
    return [tr.Other(block)]


def flaws_in(body: Node, transcript: Transcript) -> Iterator[Flaw]:
    yield from reading.foreign_forms(body, transcript, ("user", "model"), _STOP_REASONS)
    for step in body.field("input").items():
        for block in (step, *step.field("content").items()):
            if _kind(block) in ("input_text", "output_text"):
                yield Flaw.misshapen(block, "a text")
    for tool in body.field("tools").items():
        if tool.field("function").exists:
            yield Flaw.misshapen(tool, "a tool")
    yield from ill_named_functions(transcript)


_OWN_FIELDS = {"previous_interaction_id", "system_instruction", "generation_config", "agent"}
_OWN_STEPS = (*_SPEAKERS, "thought", "function_result", "text", *stream.MEDIA)


def recognise(body: dict[str, Json]) -> Sign | None:
    if body.get("object") == "interaction" or body.keys() >= {"steps", "status"}:
        return Sign("response", Certainty.OWN_LAYOUT)
    if not body.keys() & {"input", "previous_interaction_id"}:
        return None
    steps = objects(body.get("input"))
    if any(step.get("type") in _OWN_STEPS for step in steps):
        return Sign("request", Certainty.OWN_LAYOUT)
    if body.keys() & _OWN_FIELDS:
        return Sign("request", Certainty.OWN_FIELD)
    # A model and a string are a request of Responses too.
    is_plain = not steps and body.keys() <= {*REQUEST.fields, "store"}
    return Sign("request", Certainty.NOT_RULED_OUT) if is_plain else None


DIALECT = Dialect(
    name="gemini-interactions",
    provider=gemini.DIALECT.provider,
    other_providers=gemini.DIALECT.other_providers,
    main_path="/interactions",
    side_paths=[],
    request=REQUEST,
    reply=REPLY,
    history_path=("input",),
    read_request=read_request,
    read_reply=read_reply,
    features=gemini.DIALECT.features | Feature.CALL_IDS | Feature.ERROR_FLAG,
    signers={tr.Signer.GOOGLE},
    keeps_history=True,
    history_in_path=r"/interactions/[^/]+(?:/cancel)?$",
    framings=(LenientServerSentEvents,),
    owns_event=stream.owns_event,
    assemble=stream.assemble,
    deltas=Deltas(_ACTED_ON, stream.steps_in, stream.marks_in, address_keys={"type"}),
    flaws_in=flaws_in,
    recognise=recognise,
    writer=writing.WRITER,
    gen_ai=GenAiNames("gcp.gemini"),
)
