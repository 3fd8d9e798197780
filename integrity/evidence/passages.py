"""List the texts of a payload as a reader would see them, with JSON inside strings opened up."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

from ..cache import Cache
from ..dialects.endpoint import Endpoint
from ..dialects.transcript import (
    Document,
    Media,
    Part,
    Speaker,
    ToolCall,
    ToolResult,
    Transcript,
)
from ..jsontext.node import Node
from ..jsontext.pieces import Run
from ..jsontext.pointers import pointer
from ..jsontext.values import parse_if_json
from ..redaction.credentials import is_credential_field, is_distinctive, secret_edits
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


_BYTES_BESIDE_A_LINE = 130
_BYTES_BESIDE_A_MESSAGE = 600
_MOST_PLACES = 4
_LONGEST_LINE = 1_000
_COMMENT = re.compile(r"(?:^|(?<=\s))(?://|#|/\*|<--+|←)(?:\s.*)?$")


def lines_of(text: str) -> list[str]:
    """Return the lines that are not blank, each without its margin and its indent."""
    return list(filter(None, map(str.strip, without_margin(plain_lines(text)).split("\n"))))


class _Message(NamedTuple):
    text: str
    lines: Sequence[str]

    places: dict[str, int]
    """This gives the last place of each line."""


class SentLines:
    def __init__(
        self, messages: Sequence[_Message], secrets_of: Callable[[int], list[str]] = lambda _: []
    ) -> None:
        """`secrets_of` reads one of the messages again, which is seldom needed."""
        self._messages = [message for message in messages if message.lines][::-1]
        self._as_sent, self._secrets_of = messages, secrets_of
        self._secrets: dict[int, list[str]] = {}

    @property
    def newest(self) -> str:
        return self._messages[0].text if self._messages else ""

    def among(self, lines: Iterable[str]) -> set[str]:
        """Return those of the lines that were sent whole."""
        wanted = dict.fromkeys(lines).keys()
        return set().union(*(wanted & message.places.keys() for message in self._messages))

    def neighbours(self, line: str, steps: int) -> list[str]:
        """Return what stands so many lines on from each of a line's newest places."""
        holding = (message for message in self._messages if line in message.places)
        places = ((m.lines, m.places[line] + steps) for m in islice(holding, _MOST_PLACES))
        return [lines[at] for lines, at in places if 0 <= at < len(lines)]

    def holds(self, text: str) -> bool:
        return any(text in message.text for message in self._messages)

    def without_remark(self, line: str) -> str:
        """A model adds a comment to a line that it shows, to point at what is wrong with it."""
        comment = _COMMENT.search(line)
        if not comment or self.holds(comment[0]) or self._has_a_comment(line[: comment.start()]):
            return line
        return line[: comment.start()].rstrip()

    def _has_a_comment(self, code: str) -> bool:
        """Then the quote's comment may be that one, with a word lost."""
        return bool(code) and (self.holds(f"{code}//") or self.holds(f"{code}#"))

    def lines_with(self, word: str) -> Iterator[str]:
        """Yield the lines of the newest message first. Very long ones are passed over."""
        for text, _, _ in self._messages:
            at = text.find(word)
            while at >= 0:
                start, end = text.rfind("\n", 0, at) + 1, text.index("\n", at)
                if end - start <= _LONGEST_LINE:
                    yield text[start:end]
                at = text.find(word, end)

    def secrets_in(self, text: str) -> Iterator[str]:
        """A line of a private key, or a field's bare value, shows what it is only in its place."""
        for at, message in enumerate(self._as_sent):
            if text and text in message.text:
                if at not in self._secrets:
                    self._secrets[at] = self._secrets_of(at)
                yield from (secret for secret in self._secrets[at] if secret in text)

    def all(self) -> set[str]:
        return set().union(*(message.lines for message in self._messages))


class RequestReader:
    def __init__(self, capacity_bytes: int) -> None:
        self._messages = Cache[_Message](capacity_bytes)

    def read(self, endpoint: Endpoint, body: bytes, runs: Sequence[Run]) -> SentLines:
        messages = list[_Message]()
        # A client may write its system prompt and its tools after the history.
        runs = sorted(runs, key=lambda run: run.path == endpoint.dialect.history_path)
        for run in runs:
            for index, message in enumerate(self._messages.get_all(run.keys)):
                if message is None:
                    message = _message_of(endpoint.read_piece(body, run, index))
                    self._messages.add(run.keys[index], message, _bytes_of(message))
                messages.append(message)
        return SentLines(messages, partial(_secrets_of, endpoint, body, runs))


def _secrets_of(endpoint: Endpoint, body: bytes, runs: Sequence[Run], number: int) -> list[str]:
    pieces = ((run, index) for run in runs for index in range(len(run.byte_starts)))
    run, index = next(islice(pieces, number, None))
    found = list[str]()
    for field, text in _texts_in(endpoint.read_piece(body, run, index)):
        edits = secret_edits(text, path=(field,))
        found += [text] if is_credential_field(field) else []
        found += (text[edit.char_start : edit.char_end] for edit in edits)
    return list(filter(is_distinctive, lines_of("\n".join(found))))


def _texts_in(piece: Transcript) -> Iterator[tuple[str, str]]:
    parts = (part for _, part in piece.parts())
    strings = (s for part in parts if not isinstance(part, Media) for s in part.said())
    return (found for string in strings for found in opened(string, True))


def _message_of(piece: Transcript) -> _Message:
    lines = lines_of("\n".join(text for _, text in _texts_in(piece)))
    places = dict(zip(lines, range(len(lines)), strict=True))
    return _Message("\n".join([*lines, ""]), lines, places)


def _bytes_of(message: _Message) -> int:
    text = 2 * len(message.text) * (1 if message.text.isascii() else 2)
    return _BYTES_BESIDE_A_MESSAGE + text + _BYTES_BESIDE_A_LINE * len(message.lines)
