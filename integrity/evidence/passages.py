"""The texts of a payload as a reader would see them, with JSON inside strings opened up."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from ..dialects.segments import Segment, segments
from ..dialects.shape import TOOL_CALL, Role, Shape
from ..jsontext.pointers import pointer
from ..jsontext.values import Json, as_object, parse_if_json
from .quotes import Quote, plain_lines, without_margin

_ROLES = frozenset(Role) - {Role.SETTING, Role.BOOKKEEPING}
_TURNS = ("messages", "input", "contents")
_NOT_SAID = frozenset({"role", "type", "id", "call_id", "tool_call_id", "tool_use_id", "status"})
_ESCAPE = re.compile(r"\\[nrt\"'\\/]|\\u[0-9a-fA-F]{4}")
_JSON_STRING = re.compile(r'"(?:[^"\\\n]++|\\.)*+"')
_DELIMITERS = re.compile(r"`+")


class Passage(NamedTuple):
    pointer: str
    text: str

    by_model: bool
    """In a request: part of an earlier reply, resent as history."""


class Sighting(NamedTuple):
    passage: Passage
    is_whole: bool
    line: int
    line_text: str


def passages(value: Json, shape: Shape) -> list[Passage]:
    """What precedes the conversation comes first, whatever the order of keys."""
    found = [s for s in segments(value, shape, _ROLES) if s.path and s.path[-1] not in _NOT_SAID]
    found.sort(key=lambda segment: segment.path[0] in _TURNS)
    return [Passage(pointer(s.path), s.text, _is_by_model(value, s)) for s in found]


def _is_by_model(body: Json, segment: Segment) -> bool:
    if segment.path[0] not in _TURNS or len(segment.path) < 3:
        return False
    turn = as_object(body[segment.path[0]][segment.path[1]])
    spoke = turn.get("role") in ("assistant", "model") or turn.get("type") == "reasoning"
    return segment.role is Role.TOOL_CALL or (spoke and segment.role in (Role.PROSE, Role.OPAQUE))


def sightings(quote: Quote, passage: Passage, in_reply: bool = False) -> Iterator[Sighting]:
    """A quote with no word in it, such as `;`, counts only as a whole line."""
    for text in _readings(passage.text, in_reply):
        if quote.longest_word in text:
            text = plain_lines(text)
            for reading in dict.fromkeys([text, without_margin(text)]):
                lines: list[str] = []
                for place in quote.places(reading):
                    if place.match.is_whole or (quote.has_word and not place.cuts_a_word):
                        lines = lines or reading.split("\n")
                        yield Sighting(
                            passage, place.match.is_whole, place.line, lines[place.line - 1]
                        )


def readings(passage: Passage) -> Iterator[str]:
    return (without_margin(plain_lines(text)) for text in _readings(passage.text, False))


def _readings(text: str, in_reply: bool, depth: int = 0) -> Iterator[str]:
    value = parse_if_json(text) if depth < 4 and text.lstrip()[:1] in ("{", "[", '"') else text
    if value is not text:
        for inner in segments(value, TOOL_CALL, {Role.TOOL_CALL}):
            yield from _readings(inner.text, in_reply, depth + 1)
    yield text
    if in_reply:  # A model sets a quote off with marks, and not by a line of its own.
        yield _DELIMITERS.sub("\n", text)
    if value is text and depth < 4:
        if _ESCAPE.search(text):  # A patch in a string literal, or JSON that was cut short.
            yield from _readings(_ESCAPE.sub(_unescaped, text), in_reply, 4)
        if in_reply:
            yield "\n".join(_ESCAPE.sub(_unescaped, s[1:-1]) for s in _JSON_STRING.findall(text))


def _unescaped(escape: re.Match[str]) -> str:
    return "'" if escape[0] == "\\'" else str(json.loads(f'"{escape[0]}"'))
