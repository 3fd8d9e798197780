"""Add up the lines of an Ollama stream, and find the texts that they continue.

A call always comes whole, and the last line says that the stream is done.
"""

from collections.abc import Iterable, Iterator

from ...jsontext.values import Json, as_object, objects
from ..framing import DONE
from ..streams import Assembly, CallPiece, Closing, Delta, End, Mark, append_text, child, overlay

_TEXTS = ("content", "response", "thinking")
_LISTS = ("tool_calls", "images", "logprobs")


def is_of_chat(event: dict[str, Json]) -> bool:
    return "done" in event and "response" not in event


def is_of_generate(event: dict[str, Json]) -> bool:
    return "done" in event and "message" not in event


def assemble(events: Iterable[dict[str, Json]]) -> Assembly:
    assembly, events = Assembly(content_path=("response",)), iter(events)
    has_lacked_a_message = False
    for line in events:
        if line.get("error"):
            if assembly.ended:
                assembly.note("an error comes after the reply was closed")
            assembly.fail(line["error"], has_more=any("done" in later for later in events))
            break
        if line.get("type") == DONE:
            assembly.note("the stream has a [DONE], which is not JSON")
            continue
        if assembly.ended:
            assembly.note("the stream goes on after it is done")
        if isinstance(message := line.get("message"), dict):
            assembly.content_path = ("message",)
            _add_to(child(assembly.value, "message", dict), message)
            if not isinstance(message.get("role"), str):
                assembly.note("a piece of the message has no role")
        else:
            has_lacked_a_message = True
        if line.keys() & {"done", "message", "response"}:
            _add_to(assembly.value, line, "message")
        elif line:
            assembly.pass_over(line)
        assembly.ended |= line.get("done") is True
    if has_lacked_a_message and "message" in assembly.value:
        assembly.note("a line has no message")
    return assembly


def _add_to(whole: dict[str, Json], piece: dict[str, Json], *skip: str) -> None:
    overlay(whole, piece, *_TEXTS, *_LISTS, *skip)
    for key in _TEXTS:
        append_text(whole, key, piece.get(key))
    for key in _LISTS:
        if isinstance(items := piece.get(key), list):
            child(whole, key, list).extend(items)


def steps_in(line: dict[str, Json]) -> Iterator[Delta | End]:
    yield from Delta.at(as_object(line.get("message")), "content", ("message",), "text")
    yield from Delta.at(line, "response", (), "text")
    if line.get("done") or line.get("error"):
        yield End()


def marks_in(line: dict[str, Json]) -> Iterator[Mark]:
    for holder in (line, as_object(line.get("message"))):
        for _ in objects(holder.get("tool_calls")):
            yield from (CallPiece(()), End())
    if line.get("done"):
        yield Closing.TERMINAL
