"""List the texts of a payload as a reader would see them, with JSON inside strings opened up."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from ..dialects.transcript import (
    Document,
    Part,
    Speaker,
    ToolCall,
    ToolResult,
    Transcript,
)
from ..jsontext.node import Node
from ..jsontext.pointers import pointer
from ..jsontext.values import parse_if_json
from .quotes import Quote, plain_lines, without_margin

_ESCAPE = re.compile(r"\\[nrt\"'\\/]|\\u[0-9a-fA-F]{4}")
_JSON_STRING = re.compile(r'"(?:[^"\\\n]++|\\.)*+"')
_DELIMITERS = re.compile(r"`+")


class Passage(NamedTuple):
    pointer: str
    text: str

    by_model: bool
    """This is true if the model wrote it. In a request it is then part of an earlier reply."""


class Sighting(NamedTuple):
    passage: Passage
    is_whole: bool
    line: int
    line_text: str


def passages(transcript: Transcript) -> list[Passage]:
    """The tools and the output format come first, and then the conversation in order."""
    offered = (*transcript.tools, transcript.answer_format)
    parts = [(Speaker.SYSTEM, part) for part in offered if part]
    return [
        Passage(pointer(string.path), string.text, _is_by_model(speaker, part))
        for speaker, part in (*parts, *transcript.parts())
        for string in part.strings()
    ]


def _is_by_model(speaker: Speaker, part: Part) -> bool:
    """A hosted tool's result stands in the assistant's turn, but the model only read it."""
    was_given = isinstance(part, ToolResult | Document)
    return isinstance(part, ToolCall) or (speaker is Speaker.ASSISTANT and not was_given)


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


def readings(passage: Passage, in_reply: bool = False) -> Iterator[str]:
    return (without_margin(plain_lines(text)) for text in _readings(passage.text, in_reply))


def _readings(text: str, in_reply: bool, depth: int = 0) -> Iterator[str]:
    value = parse_if_json(text) if depth < 4 and text.lstrip()[:1] in ("{", "[", '"') else text
    if value is not text:
        for inner in Node(value).strings():
            yield from _readings(inner.text, in_reply, depth + 1)
    yield text
    if in_reply:  # A model sets a quote off with marks, and not by a line of its own.
        yield _DELIMITERS.sub("\n", text)
    if value is text and depth < 4:
        # This may be a patch in a string literal, or JSON that was cut short.
        if _ESCAPE.search(text):
            yield from _readings(_ESCAPE.sub(_unescaped, text), in_reply, 4)
        if in_reply:
            yield "\n".join(string_literals(text))


def opened(string: Node, with_files: bool = False, depth: int = 0) -> Iterator[tuple[str, str]]:
    """Yield the text, or else the texts in the JSON that it spells, each with its field's name.

    JSON of several lines may be a file that was read. `with_files` yields it as it stands too.
    """
    text = string.text
    value = parse_if_json(text) if depth < 4 and text.lstrip()[:1] in ("{", "[") else text
    if value is text or (with_files and "\n" in text):
        yield next((step for step in reversed(string.path) if isinstance(step, str)), ""), text
    for inner in Node(value).strings() if value is not text else ():
        yield from opened(inner, with_files, depth + 1)


def string_literals(code: str) -> list[str]:
    return [_ESCAPE.sub(_unescaped, literal[1:-1]) for literal in _JSON_STRING.findall(code)]


def _unescaped(escape: re.Match[str]) -> str:
    return "'" if escape[0] == "\\'" else str(json.loads(f'"{escape[0]}"'))
