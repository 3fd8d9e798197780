"""Add up Gemini's partial responses, and find the texts that they continue."""

import re
from collections.abc import Iterable, Iterator

from ...jsontext.values import Json, as_object, numbered_objects, objects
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
from .protobuf import block_reason, camel_case, finish_reason

_SOURCES = ("citationMetadata", "groundingMetadata", "urlContextMetadata")
"""Each piece may name more sources in these."""

_ABOUT_THE_REPLY = frozenset({"responseId", "modelVersion", "createTime", "modelStatus"})
_PATH_STEP = re.compile(r"""\.([^.\[]+)|\[(\d{1,9})\]|\['([^'\\]*)'\]|\["([^"\\]*)"\]""")
_JSON_PATH = re.compile(rf"\$(?:{_PATH_STEP.pattern}){{1,50}}")
_CALLS = ("functionCall", "executableCode", "toolCall")
_VALUE_KEYS = frozenset({"stringValue", "numberValue", "boolValue", "nullValue"})

BLANK_LINES = b"\n\n"
"""Google's SDK for Python takes a comment for JSON, and raises."""


def owns_event(event: dict[str, Json]) -> bool:
    return not event.keys().isdisjoint({"candidates", "promptFeedback", "usageMetadata"})


def assemble(events: Iterable[dict[str, Json]]) -> Assembly:
    assembly, events = Assembly(content_path=("candidates",)), iter(events)
    candidates: dict[int, dict[str, Json]] = {}
    for chunk in events:
        if chunk.get("type") == DONE:
            assembly.note("the stream has a [DONE], which is not JSON")
        elif not (owns_event(chunk) or chunk.get("error") or chunk.keys() <= _ABOUT_THE_REPLY):
            assembly.pass_over(chunk, *_ABOUT_THE_REPLY)
            continue
        feedback = as_object(chunk.get("promptFeedback"))
        assembly.ended |= bool(block_reason(feedback.get("blockReason")))
        overlay(assembly.value, chunk, "candidates", "type")
        for update in objects(chunk.get("candidates")):
            candidate = candidates.setdefault(index := index_of(update) or 0, {})
            if len({_ending(candidate), _ending(update)} - {""}) > 1:
                assembly.note("a candidate ends twice, for two reasons", index, "finishReason")
            _add_to(candidate, update)
        if chunk.get("error"):
            assembly.fail(chunk["error"], has_more=any(map(owns_event, events)))
            break
    for candidate in candidates.values():
        content = candidate["content"]
        content["parts"] = join_text_parts(_join_calls(content["parts"]))
    assembly.value["candidates"] = in_order(candidates)
    # There is no sentinel: the last piece of each candidate says why it finished.
    assembly.ended |= bool(candidates) and all(map(_ending, candidates.values()))
    return assembly


def _ending(candidate: dict[str, Json]) -> str:
    return finish_reason(candidate.get("finishReason") or None)


def _add_to(candidate: dict[str, Json], update: dict[str, Json]) -> None:
    overlay(candidate, update, "content", "finishReason", *_SOURCES)
    if _ending(update):
        candidate["finishReason"] = update["finishReason"]
    content, more = child(candidate, "content", dict), as_object(update.get("content"))
    overlay(content, more, "parts")
    child(content, "parts", list).extend(objects(more.get("parts")))
    for name in _SOURCES:
        for key, value in as_object(update.get(name)).items():
            sources = child(candidate, name, dict)
            if isinstance(value, list) and isinstance(known := sources.get(key), list):
                known += [source for source in value if source not in known]
            else:
                sources[key] = value


def _join_calls(parts: list[dict[str, Json]]) -> list[dict[str, Json]]:
    """Vertex AI can stream a call: its name, then its values one by one, each with its path."""
    joined: list[dict[str, Json]] = []
    unfinished: dict[str, Json] = {}
    for part in parts:
        piece = part.get("functionCall")
        if not isinstance(piece, dict):
            joined.append(part)
            continue
        if piece.get("name") or not unfinished:
            joined.append(unfinished := part | {"functionCall": {}})
        overlay(unfinished, part, "functionCall")
        call = unfinished["functionCall"]
        overlay(call, piece, "partialArgs", "willContinue")
        for argument in objects(piece.get("partialArgs")):
            if not _place(argument, child(call, "args", dict)):
                child(call, "partialArgs", list).append(argument)
        call["willContinue"] = True
        if not piece.get("willContinue"):
            del call["willContinue"]
            unfinished = {}
    return joined


def _place(argument: dict[str, Json], holder: Json) -> bool:
    """Write a value into a call's arguments, and say whether its path led to a place."""
    path, kinds = str(argument.get("jsonPath")), argument.keys() & _VALUE_KEYS
    if len(kinds) != 1 or not _JSON_PATH.fullmatch(path):
        return False
    found = _PATH_STEP.findall(path)
    steps: list[Json] = [int(groups[1]) if groups[1] else "".join(groups) for groups in found]
    for step, following in zip(steps, [*steps[1:], None], strict=True):
        empty: Json = None if following is None else [] if isinstance(following, int) else {}
        if isinstance(holder, dict) and isinstance(step, str):
            holder.setdefault(step, empty)
        elif isinstance(holder, list) and isinstance(step, int) and step <= len(holder):
            holder += [empty] if step == len(holder) else []
        else:
            return False
        parent, holder = holder, holder[step]
    value: Json = None if kinds == {"nullValue"} else argument[kinds.pop()]
    if holder is not None and not (isinstance(holder, str) and isinstance(value, str)):
        return False
    parent[steps[-1]] = value if holder is None else holder + value
    return True


def join_text_parts(parts: Json) -> Json:
    """Where one text part ends and the next begins is only framing. A signature closes a run."""
    if not isinstance(parts, list):
        return parts
    joined: list[Json] = []
    for part in parts:
        if joined and _continues(as_object(joined[-1]), as_object(part)):
            append_text(joined[-1], "text", part["text"])
            overlay(joined[-1], part, "text")
        else:
            joined.append(dict(part) if isinstance(part, dict) else part)
    return joined


def _continues(last: dict[str, Json], part: dict[str, Json]) -> bool:
    return (
        isinstance(last.get("text"), str)
        and isinstance(part.get("text"), str)
        and bool(last.get("thought")) == bool(part.get("thought"))
        and not last.get("thoughtSignature")
    )


def steps_in(chunk: dict[str, Json]) -> Iterator[Delta | End]:
    for at, update in numbered_objects(chunk.get("candidates")):
        candidate = index_of(update) or 0
        for position, part in numbered_objects(as_object(update.get("content")).get("parts")):
            path = ("candidates", at, "content", "parts", position)
            if "text" in part and not part.get("thought"):
                yield from Delta.at(part, "text", path, candidate, "text")
            else:
                yield End((candidate, "text"))
            # Vertex AI can stream a call's arguments, one value after another.
            arguments = as_object(part.get("functionCall")).get("partialArgs")
            for index, argument in numbered_objects(arguments):
                channel = (candidate, "argument", str(argument.get("jsonPath")))
                below = (*path, "functionCall", "partialArgs", index)
                yield from Delta.at(argument, "stringValue", below, *channel)
                if not argument.get("willContinue"):
                    yield End(channel)
        if _ending(update):
            yield End((candidate,))


def marks_in(chunk: dict[str, Json]) -> Iterator[Mark]:
    for update in objects(chunk.get("candidates")):
        candidate = index_of(update) or 0
        for part in objects(as_object(update.get("content")).get("parts")):
            for key, call in part.items():
                if isinstance(call, dict) and camel_case(key) in _CALLS:
                    yield CallPiece((candidate, key))
                    if not call.get("willContinue"):
                        yield End((candidate, key))
        if _ending(update):
            yield Closing.LAST_FINISH
    if block_reason(as_object(chunk.get("promptFeedback")).get("blockReason")):
        yield Closing.TERMINAL
