"""Hold a request as the lines that its model was shown, without the margins that tools add.

A history is resent on every turn. So each message is read once and kept under its digest, and a
request costs little beyond its newest message.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

from ...cache import Cache
from ...dialects.endpoint import Endpoint
from ...dialects.transcript import Media, Transcript
from ...jsontext.pieces import Run
from ...redaction.credentials import is_credential_field, is_distinctive, secret_edits
from ..passages import opened
from ..quotes import plain_lines, without_margin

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
