"""Read a payload's texts as its model saw them, with JSON inside strings opened up.

A history is resent on every turn. So `RequestReader` indexes each message once, under its key, and
a request costs little beyond its newest message.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from ..cache import Cache
from ..dialects.endpoint import Endpoint
from ..dialects.shape import SETTING
from ..dialects.transcript import Media, Transcript
from ..jsontext.node import Node, pointer
from ..jsontext.pieces import Run
from ..jsontext.values import parse_if_json
from ..margins import plain_lines, without_margin
from ..redaction import is_credential_field, is_distinctive, secret_edits
from .quotes import COPIED, Liberty, LineIndex, Quote, QuotePlace

_ESCAPE = re.compile(r"\\[nrt\"'\\/]|\\u[0-9a-fA-F]{4}")
_JSON_STRING = re.compile(r'"((?:[^"\\\n]++|\\.)*+)("?)')
"""It takes one that is never closed too, or each quote inside that would start a search again."""

_DELIMITERS = re.compile(r"`+")
_COMMENT = re.compile(r"(?:^|(?<=\s))(?://|#|/\*|<--++|←)(?:\s.*)?$")
_MOST_PLACES = 4
_MOST_REMARKS_SOUGHT = 100
"""Each search reads the whole request. Any further comment is taken for a remark."""

_COPIES_OF_A_TEXT = 4
_BYTES_BESIDE_A_LINE = 170
_BYTES_BESIDE_A_MESSAGE = 600


class Passage(NamedTuple):
    pointer: str
    text: str

    by_model: bool
    """In a request, what the model wrote is part of an earlier reply."""


class Occurrence(NamedTuple):
    passage: Passage
    place: QuotePlace
    line_text: str

    @property
    def line(self) -> int:
        return self.place.line


def passages(transcript: Transcript) -> list[Passage]:
    """The tools and the output format come first, and then the conversation in order."""
    return [
        Passage(pointer(string.path), string.text, item.is_by_model)
        for item in transcript.items(with_tools=True)
        for string in item.part.strings()
    ]


def sightings(quote: Quote, passage: Passage, in_reply: bool = False) -> Iterator[Occurrence]:
    """A retouched quote does not count: a comment that differs may be the very change sought."""
    allowed = COPIED | Liberty.FRAGMENT if quote.is_cut else COPIED
    for text in _decoded(passage.text, in_reply):
        if quote.longest_word in text:
            for index in map(LineIndex, dict.fromkeys([text, without_margin(plain_lines(text))])):
                for place in index.places(quote, allowed):
                    yield Occurrence(passage, place, index.lines[place.line - 1])


def readings(passage: Passage, in_reply: bool = False) -> Iterator[str]:
    return (without_margin(plain_lines(text)) for text in _decoded(passage.text, in_reply))


def opened(string: Node, with_files: bool = False) -> Iterator[tuple[str, str]]:
    """Yield the text, or else the texts in the JSON that it spells, each with its field's name.

    JSON of several lines may be a file that was read. `with_files` yields it as it stands too.
    """
    text = string.text
    value = parse_if_json(text) if text.lstrip()[:1] in ("{", "[") else text
    if value is text or (with_files and "\n" in text):
        yield next((step for step in reversed(string.path) if isinstance(step, str)), ""), text
    for inner in Node(value).strings() if value is not text else ():
        yield from opened(inner, with_files)


def string_literals(code: str) -> list[str]:
    return [_ESCAPE.sub(_unescaped, text) for text, closed in _JSON_STRING.findall(code) if closed]


def lines_of(text: str) -> list[str]:
    """Return the lines that are not blank, each without its margin and its indent."""
    return list(filter(None, map(str.strip, without_margin(plain_lines(text)).split("\n"))))


class SentLines:
    """The lines of a request, as `lines_of` gives them. The newest message is searched first."""

    def __init__(
        self,
        read: Callable[[], Sequence[LineIndex]] = list,
        secrets_of: Callable[[int], list[str]] = lambda _: [],
    ) -> None:
        """Many replies need no line. `secrets_of` reads a message again, which is seldom needed."""
        self._read, self._secrets_of = read, secrets_of
        self._secrets: dict[int, list[str]] = {}
        self._remarked: dict[str, str] = {}

    @cached_property
    def _messages(self) -> Sequence[LineIndex]:
        return self._read()[::-1]

    @property
    def newest(self) -> str:
        return self._messages[0].text if self._messages else ""

    def all(self) -> set[str]:
        return set().union(*(message.lines for message in self._messages)) - {""}

    def among(self, lines: Iterable[str]) -> set[str]:
        """Return those of the lines that were sent whole."""
        wanted, found = dict.fromkeys(lines), set[str]()
        missing = wanted.keys()
        for message in self._messages:
            if not missing.isdisjoint(message.numbers.keys()):
                for line in missing & message.numbers.keys():
                    found.add(line)
                    del wanted[line]
                if not wanted:
                    break
        return found

    def holds(self, text: str) -> bool:
        """Say whether the text was sent just so, which is how a change to it is noticed."""
        return any(text in message.text for message in self._messages)

    def has_copy_of(self, quote: Quote) -> bool:
        holding = (message for message in self._messages if quote.longest_word in message.text)
        return any(any(message.places(quote, COPIED)) for message in holding)

    def neighbours(self, line: str, steps: int) -> list[str]:
        """Return what stands so many lines on from each of a line's newest places."""
        holding = (message for message in self._messages if line in message.numbers)
        places = ((m.lines, m.numbers[line] - 1 + steps) for m in islice(holding, _MOST_PLACES))
        return [lines[at] for lines, at in places if 0 <= at < len(lines)]

    def lines_with(self, word: str) -> Iterator[str]:
        holding = (message for message in self._messages if word in message.text)
        return (line for message in holding for line in message.lines_with(word))

    def without_remark(self, line: str) -> str:
        """A model adds a comment to a line that it shows, to point at what is wrong with it."""
        if not (comment := _COMMENT.search(line)):
            return line
        code, known = line[: comment.start()], self._remarked
        if line not in known and len(known) < _MOST_REMARKS_SOUGHT:
            # If the line was sent with a comment, this may be that one, with a word lost.
            signs = [comment[0], *([f"{code}//", f"{code}#"] if code else ())]
            known[line] = line if any(map(self.holds, signs)) else code.rstrip()
        return known.get(line, code.rstrip())

    def secrets_in(self, text: str) -> Iterator[str]:
        """A line of a private key, or a field's bare value, shows what it is only in its place."""
        for number, message in enumerate(reversed(self._messages)):
            if text and text in message.text:
                if number not in self._secrets:
                    self._secrets[number] = self._secrets_of(number)
                yield from (secret for secret in self._secrets[number] if secret in text)


class RequestReader:
    def __init__(self, capacity_bytes: int) -> None:
        self._messages = Cache[LineIndex](capacity_bytes)

    def read(self, endpoint: Endpoint, body: bytes, runs: Sequence[Run]) -> SentLines:
        runs = [run for run in runs if endpoint.request.at(run.path) is not SETTING]
        # A client may write its system prompt and its tools after the history.
        runs = sorted(runs, key=lambda run: run.path == endpoint.dialect.history_path)

        def secrets_of(number: int) -> list[str]:
            pieces = ((run, at) for run in runs for at in range(len(run.keys)))
            return _secrets_in(endpoint.read_piece(body, *next(islice(pieces, number, None))))

        return SentLines(lambda: list(self._indexed(endpoint, body, runs)), secrets_of)

    def _indexed(self, endpoint: Endpoint, body: bytes, runs: Sequence[Run]) -> Iterator[LineIndex]:
        for run in runs:
            for at, message in enumerate(self._messages.get_all(run.keys)):
                if message is None:
                    texts = (text for _, text in _said_in(endpoint.read_piece(body, run, at)))
                    message = LineIndex("\n".join(lines_of("\n".join(texts))))
                    self._messages.add(run.keys[at], message, _bytes_of(message))
                yield message


def _said_in(piece: Transcript) -> Iterator[tuple[str, str]]:
    parts = (item.part for item in piece.items() if not isinstance(item.part, Media))
    return (found for part in parts for string in part.said() for found in opened(string, True))


def _secrets_in(piece: Transcript) -> list[str]:
    found = list[str]()
    for field, text in _said_in(piece):
        edits = secret_edits(text, path=(field,))
        found += [text] if is_credential_field(field) else []
        found += (text[edit.char_start : edit.char_end] for edit in edits)
    return list(filter(is_distinctive, lines_of("\n".join(found))))


def _bytes_of(message: LineIndex) -> int:
    text = _COPIES_OF_A_TEXT * len(message.text) * (1 if message.text.isascii() else 2)
    return _BYTES_BESIDE_A_MESSAGE + text + _BYTES_BESIDE_A_LINE * len(message.lines)


def _decoded(text: str, in_reply: bool) -> Iterator[str]:
    value = parse_if_json(text) if text.lstrip()[:1] in ("{", "[", '"') else text
    for inner in Node(value).strings() if value is not text else ():
        yield from _decoded(inner.text, in_reply)
    # What is not JSON may be a patch in a string literal, or JSON that was cut short.
    is_escaped = value is text and _ESCAPE.search(text)
    for spelling in [text, _ESCAPE.sub(_unescaped, text)] if is_escaped else [text]:
        yield spelling
        if in_reply:  # A model sets a quote off with marks, and not by a line of its own.
            yield _DELIMITERS.sub("\n", spelling)
    if in_reply and value is text:
        yield "\n".join(string_literals(text))


def _unescaped(escape: re.Match[str]) -> str:
    return "'" if escape[0] == "\\'" else str(json.loads(f'"{escape[0]}"'))
