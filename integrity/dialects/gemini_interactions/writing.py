"""Write Interactions requests, replies and errors."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...jsontext.node import Node
from ...jsontext.values import Json, as_object, as_text, objects, without_empty
from .. import transcript as tr
from ..transcript import Setting, Speaker, Turn, own_names
from ..writing import ApiWriter, Prompt, ReplyScript, ScriptedEvent, as_content, with_flat_settings
from .stream import MEDIA

SETTING_NAMES: dict[Any, str] = own_names(Setting.TEMPERATURE, Setting.TOP_P, Setting.SEED) | {
    Setting.MAX_TOKENS: "max_output_tokens",
    Setting.STOP: "stop_sequences",
    Setting.EFFORT: "thinking_level",
}


def _with_settings(
    body: dict[str, Json], model: str, sampling: Mapping[str, Json], stream: bool
) -> dict[str, Json]:
    """An agent stands in the model's place."""
    named = {SETTING_NAMES.get(key, key): value for key, value in sampling.items()}
    config = without_empty(generation_config=as_object(body.get("generation_config")) | named)
    request = with_flat_settings(body, model, config, stream)
    if request.pop("agent", None) == model:
        request["agent"] = request.pop("model")
    return request


def _standing_alone(
    request: dict[str, Json], earlier: Sequence[tuple[Json, Json]]
) -> dict[str, Json]:
    """Write the earlier turns into the input, and wait for the answer without telling a webhook."""
    alone = {k: v for k, v in request.items() if k not in ("background", "webhook_config")}
    if not earlier:
        return alone
    alone.pop("previous_interaction_id", None)
    history: list[Json] = []
    for asked, reply in earlier:
        given = as_steps(as_object(asked).get("input"))
        history += given + [s for s in objects(as_object(reply).get("steps")) if s not in given]
    return alone | {"input": history + as_steps(request.get("input"))}


def as_steps(said: Json) -> list[Json]:
    """An input may also be a string, or the blocks of one message."""
    items = (item.value for item in Node(said).items())
    given = [{"type": "text", "text": item} if isinstance(item, str) else item for item in items]
    are_blocks = any(block.get("type") in ("text", *MEDIA) for block in objects(given))
    return [{"type": "user_input", "content": given}] if are_blocks else given


def _request(prompt: Prompt) -> dict[str, Json]:
    system, turns = prompt.with_system_gathered()
    mode, names = prompt.tool_choice or ("", [])
    mode = "any" if mode == "required" else mode
    choice = {"allowed_tools": {"mode": mode, "tools": names}} if names else mode
    as_json = without_empty(type="text", mime_type="application/json", schema=prompt.schema)
    return without_empty(
        system_instruction=system,
        input=[step for turn in turns for step in _signed(turn)],
        tools=[{"type": "function", **tool} for tool in prompt.declared_tools()],
        response_format=prompt.asks_for_json and as_json,
        generation_config=prompt.named(SETTING_NAMES) | without_empty(tool_choice=choice),
    )


def _signed(turn: Turn) -> list[Json]:
    """Google's models demand a signature before calls."""
    dummy = [{"type": "thought", "signature": tr.FOREIGN_CALL}] if turn.calls else []
    return [*dummy, *_steps(turn)]


def _steps(turn: Turn) -> Iterator[Json]:
    for result in turn.results:
        answer = {"name": result.name.text, "result": as_content(result.content, _block)}
        flag = without_empty(is_error=result.is_error)
        yield {"type": "function_result", "call_id": result.call_id, **answer, **flag}
    if said := turn.texts_and_media:
        kind = "model_output" if turn.speaker is Speaker.ASSISTANT else "user_input"
        yield {"type": kind, "content": list(map(_block, said))}
    for call in turn.calls:
        called = {"name": call.name.text, "arguments": call.arguments.value}
        yield {"type": "function_call", "id": call.id, **called}


def _block(part: tr.Part) -> Json:
    if not isinstance(part, tr.Media):
        return {"type": "text", "text": part.node.text}
    kind = part.media_type.partition("/")[0]
    source = {"uri": part.source} if part.is_reference else {"data": part.source}
    declared = {} if "*" in part.media_type else without_empty(mime_type=part.media_type)
    return {"type": kind if kind in MEDIA else "document", **source, **declared}


def _reply(reply: ReplyScript) -> Json:
    read = reply.input_tokens
    return {
        "id": f"v1_{reply.id}",
        "object": "interaction",
        "model": reply.model,
        "status": reply.ending("completed", "requires_action", "incomplete"),
        "steps": list(_steps(Turn((), Speaker.ASSISTANT, reply.parts("call_")))),
        "usage": {"total_input_tokens": read, "total_output_tokens": 5, "total_tokens": read + 5},
    }


def _event(kind: str, **fields: Json) -> ScriptedEvent:
    return kind, {**fields, "event_type": kind}


def _events(reply: ReplyScript) -> Iterator[ScriptedEvent]:
    whole = _reply(reply)
    opening = {key: whole[key] for key in ("id", "object", "model")}
    yield _event("interaction.created", interaction=opening | {"status": "in_progress"})
    for index, step in enumerate(whole.pop("steps")):
        is_text = "content" in step
        kind, key = ("text", "text") if is_text else ("arguments_delta", "arguments")
        empty = {"type": step["type"]} if is_text else step | {"arguments": {}}
        yield _event("step.start", index=index, step=empty)
        for piece in reply.deltas(reply.text if is_text else as_text(step["arguments"])):
            yield _event("step.delta", index=index, delta={"type": kind, key: piece})
        yield _event("step.stop", index=index)
    yield _event("interaction.completed", interaction=whole)


WRITER = ApiWriter(
    lambda model, stream: "/v1beta/interactions",
    _request,
    _with_settings,
    _reply,
    _events,
    lambda status, code, message: {"error": {"code": code, "message": message}},
    error_event=lambda body: _event("error", **body),
    sdk_raises_at_error_event=False,
    standing_alone=_standing_alone,
    stores_by_default=True,
    efforts=[lambda level: {"thinking_level": level}],
)
