"""Add up the chunks of a Chat stream, and find the texts that they continue."""

from collections.abc import Iterable, Iterator
from itertools import takewhile

from ...jsontext.values import Json, as_object, as_text, numbered_objects, objects
from ..framing import DONE
from ..streams import (
    Assembly,
    CallPiece,
    Closing,
    Delta,
    End,
    Mark,
    append_text,
    child,
    in_order,
    index_of,
    overlay,
)

_WHOLE = frozenset({"role", "id", "type", "format", "channel"})
"""Servers send these whole, some of them in every chunk. All other strings come in pieces."""

_FROM_THE_FIRST_CHUNK = ("id", "object", "created", "model")
_BOOKS = ("usage", "model", "provider")
_CHUNK_OBJECTS = ("chat.completion.chunk", "text_completion")


def owns_event(event: dict[str, Json]) -> bool:
    return "choices" in event


def assemble(events: Iterable[dict[str, Json]]) -> Assembly:
    assembly, events = Assembly(content_path=("choices",)), iter(events)
    choices, has_usage_last = dict[int, dict[str, Json]](), False
    for chunk in events:
        if chunk.get("type") == DONE:
            assembly.ended = True
            break
        if chunk.get("error"):
            rest = list(takewhile(lambda later: later.get("type") != DONE, events))
            for update in filter(_says_anything, objects(chunk.get("choices"))):
                _take_choice(choices, update, assembly)
            for last in (chunk, *rest):  # What was used before the failure is billed all the same.
                overlay(assembly.value, {key: last[key] for key in _BOOKS if key in last})
            has_usage_last = True
            updates = (update for later in rest for update in objects(later.get("choices")))
            assembly.fail(chunk["error"], has_more=any(map(_says_anything, updates)))
            break
        if not (owns_event(chunk) or chunk.get("usage")):
            assembly.pass_over(chunk, *_FROM_THE_FIRST_CHUNK)
        if chunk.get("object") in _CHUNK_OBJECTS:
            has_usage_last = bool(chunk.get("usage"))
        _take_chunk(choices, chunk, assembly)
    if assembly.value.get("usage") and not has_usage_last:
        assembly.note_quirk("the SDK loses usage that is not in the last chunk", "usage")
    for index, choice in choices.items():
        so_far, content = choice.pop("so_far", None), choice["message"].get("content")
        if so_far and so_far != content:
            assembly.contradictions["choices", index, "message", "content"] = content, so_far
        if tools := choice.pop("executed", None):
            choice["message"]["executed_tools"] = in_order(tools)
        if (message := choice["message"]) and "role" not in message:
            assembly.note_quirk("the message has no role", "choices", index)
        if not all("type" in call for call in objects(message.get("tool_calls"))):
            assembly.note_quirk("a tool call has no type", "choices", index)
    assembly.value["choices"] = in_order(choices)
    # Some compatible servers never send [DONE]. With every choice finished, nothing is missing.
    assembly.ended |= bool(choices) and all(c.get("finish_reason") for c in choices.values())
    return assembly


def _take_chunk(choices: dict[int, Json], chunk: dict[str, Json], assembly: Assembly) -> None:
    overlay(assembly.value, chunk, "choices", "type", *_FROM_THE_FIRST_CHUNK)
    updates = objects(chunk.get("choices"))
    if chunk.get("object") not in _CHUNK_OBJECTS:
        # Azure adds chunks with an empty `object`, which hold only what its filter found.
        if not any(map(_says_anything, updates)):
            return
        assembly.note("a chunk's object is not chat.completion.chunk", is_common=True)
    elif not isinstance(chunk.get("choices"), list):
        assembly.note("a chunk has no list of choices", is_common=True)
    if not choices:
        assembly.value |= {key: chunk[key] for key in _FROM_THE_FIRST_CHUNK if key in chunk}
    for update in updates:
        _take_choice(choices, update, assembly)


def _take_choice(choices: dict[int, Json], update: dict[str, Json], assembly: Assembly) -> None:
    if (index := index_of(update)) is None or index > len(choices):
        assembly.note("the choices are not numbered from 0", is_common=index is None)
    choice = choices.setdefault(index := index or 0, {})
    overlay(choice, update, "delta", "message", "logprobs", "text", "finish_reason")
    if choice.get("finish_reason") and as_object(update.get("delta")).get("tool_calls"):
        assembly.note("a call goes on after its choice has ended", index, "message", "tool_calls")
    choice["finish_reason"] = update.get("finish_reason") or choice.get("finish_reason")
    append_text(choice, "text", update.get("text"))
    # Perplexity repeats the whole text so far beside each delta.
    overlay(choice, {"so_far": as_object(update.get("message")).get("content") or None})
    if update.get("logprobs"):
        _merge(choice, {"logprobs": update["logprobs"]})
    if not isinstance(delta := update.get("delta"), dict) and "text" not in update:
        assembly.note("a choice has no delta", index, is_common=True)
    message, delta = child(choice, "message", dict), as_object(delta)
    if delta.get("role") and "role" in message:
        assembly.note_quirk("the role comes twice, and the SDK joins both", "choices", index)
    _merge(message, delta, "tool_calls", "content", "executed_tools")
    _add_content(message, "content", delta.get("content"))
    # Each of these comes whole, and again with its output.
    for tool in objects(delta.get("executed_tools")):
        child(choice, "executed", dict)[index_of(tool) or 0] = tool
    for piece in objects(delta.get("tool_calls")):
        if flaw := _add_to_calls(child(message, "tool_calls", list), piece):
            assembly.note(flaw, index, "message", "tool_calls")


def _add_content(holder: dict[str, Json], key: str, more: Json) -> None:
    """Content comes as strings, as lists of blocks, or as both in turn. Like continues like."""
    if not isinstance(more, list) and not isinstance(holder.get(key), list):
        return _merge(holder, {key: more})
    blocks = holder[key] = _as_blocks(holder.get(key))
    for block in _as_blocks(more):
        last, kind = as_object(blocks[-1] if blocks else None), as_object(block).get("type")
        if kind in ("text", "thinking") and last.get("type") == kind:
            _add_content(last, kind, block.get(kind))
            overlay(last, block, kind)
        else:
            blocks.append(block)
    return None


def _as_blocks(content: Json) -> list[Json]:
    if isinstance(content, list):
        return content
    return [{"type": "text", "text": content}] if content else []


def _says_anything(update: dict[str, Json]) -> bool:
    return bool(update.get("delta") or update.get("text") or update.get("finish_reason"))


def _add_to_calls(calls: list[dict[str, Json]], piece: dict[str, Json]) -> str | None:
    """Parallel calls interleave, and `index` says whose a piece is. Return its flaw, if any."""
    index, name = index_of(piece), as_object(piece.get("function")).get("name")
    call = next((call for call in reversed(calls) if index_of(call) == index), None)
    flaw = "a tool call has no index" if index is None else None
    if call is None or (piece.get("id") and call.get("id") not in (None, piece["id"])):
        if call is not None:
            flaw = flaw or "two tool calls have one index, and the SDK merges them"
        elif index != len(calls):
            flaw = flaw or "the tool calls are not numbered from 0"
        calls.append(call := {})
    elif (piece.get("id") and "id" in call) or (
        name and name == as_object(call.get("function")).get("name")
    ):
        flaw = flaw or "a tool call's id or name is repeated, and the SDK joins the repeats"
    _merge(call, piece)
    return flaw


def _merge(target: dict[str, Json], delta: dict[str, Json], *skip: str) -> None:
    for key, value in delta.items():
        if key in skip:
            continue
        if isinstance(value, dict):
            _merge(child(target, key, dict), value)
        elif isinstance(value, list):
            for item in value:
                _merge_item(child(target, key, list), item)
        elif isinstance(value, str) and key not in _WHOLE:
            if not (key == "name" and value == target.get(key)):
                append_text(target, key, value)
        elif value not in (None, ""):
            target[key] = value


def _merge_item(items: list[Json], item: Json) -> None:
    if isinstance(item, dict) and "index" in item:
        for earlier in reversed(objects(items)):
            # OpenRouter gives a summary of the thinking and its encrypted form one index.
            is_alike = item.get("type") in (None, earlier.get("type"))
            if is_alike and earlier.get("index") == item["index"]:
                return _merge(earlier, item)
    return items.append(item)


def steps_in(chunk: dict[str, Json]) -> Iterator[Delta | End]:
    for at, update in numbered_objects(chunk.get("choices")):
        choice, delta = index_of(update) or 0, as_object(update.get("delta"))
        path = ("choices", at, "delta")
        yield from Delta.at(update, "text", path[:2], choice, "text")
        yield from Delta.at(delta, "content", path, choice, "content")
        for position, block in numbered_objects(delta.get("content")):
            yield from Delta.at(block, "text", (*path, "content", position), choice, "content")
        yield from Delta.at(
            as_object(delta.get("audio")), "transcript", (*path, "audio"), choice, "audio"
        )
        yield from Delta.at(delta, "refusal", path, choice, "refusal")
        if legacy := as_object(delta.get("function_call")):
            yield from Delta.at(legacy, "arguments", (*path, "function_call"), choice, "call")
        for position, call in numbered_objects(delta.get("tool_calls")):
            for kind, key in (("function", "arguments"), ("custom", "input")):
                holder, below = as_object(call.get(kind)), (*path, "tool_calls", position, kind)
                yield from Delta.at(holder, key, below, choice, "call", index_of(call))
        if update.get("finish_reason"):
            yield End((choice,))


def marks_in(chunk: dict[str, Json]) -> Iterator[Mark]:
    for update in objects(chunk.get("choices")):
        choice, delta = index_of(update) or 0, as_object(update.get("delta"))
        legacy = {"function": delta.get("function_call")}
        for piece in (*objects(delta.get("tool_calls")), legacy):
            function = as_object(piece.get("function"))
            arguments = as_text(function.get("arguments") or "")
            if arguments.strip() or function.get("name") or piece.get("id") or piece.get("custom"):
                yield CallPiece((choice, index_of(piece)), arguments)
        for _ in objects(delta.get("executed_tools")):
            yield from (CallPiece((choice, "executed")), End((choice, "executed")))
        if as_object(update.get("message")).get("tool_calls"):
            yield CallPiece((choice, "repeated"))
        if update.get("finish_reason"):
            yield from (End((choice,)), Closing.FINISH)
