"""Parse JSON and remember where each string was written.

One pass, in linear time. It keeps what fast parsers lose and a scrubber needs: positions,
every one of a set of duplicate keys, and lone surrogates.
"""

import json
import re
from collections.abc import Callable

from ..errors import TooDeep
from .values import Json, Number, not_json

DEEPEST = 400
"""The most that `limits.json_depth` can be. Rules must read deeper than other parsers go, so a walk
over a located value may take only one frame for each level."""

_TOO_DEEP = "JSON nested too deeply (limits.json_depth)"

# Nearly every key has no escape, and one match then reads it with the punctuation around it.
_KEY = r'"([^"\\\0-\x1f]*)"[ \t\n\r]*:[ \t\n\r]*'
_FIRST_KEY, _NEXT_KEY = re.compile(_KEY).match, re.compile(r",[ \t\n\r]*" + _KEY).match
_skip_space = re.compile(r"[ \t\n\r]*").match
# A rule may match the digits of a whole number, and `int` refuses very long ones.
_read_scalar = json.JSONDecoder(parse_int=Number).raw_decode


class Located(str):
    """A decoded string. `offset` is the index of its opening quote in the parsed text."""

    offset: int


class Members(dict[str, Json]):
    """An object. As a dict it holds the last of duplicate keys, and `pairs` holds them all."""

    def __init__(self, pairs: list[tuple[str, Json]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def parse_located(text: str, depth: int = DEEPEST) -> Json:
    """Raises `Unreadable`, also for lists and objects that are nested more than `depth` deep."""
    try:
        start = _after_space(text, int(text.startswith("\ufeff")))
        value, end = _reader_of(text[start : start + 1], _scalar)(text, start, depth)
        if end != len(text):
            raise json.JSONDecodeError("Extra data", text, end)
    except json.JSONDecodeError as error:
        raise not_json(error) from None
    return value


def offset_of(string: str) -> int:
    """The string or key must come from a value that `parse_located` gave."""
    assert isinstance(string, Located)
    return string.offset


def _after_space(text: str, index: int) -> int:
    if text[index : index + 1] > " ":
        return index
    return _skip_space(text, index).end()  # type: ignore[union-attr]  # it matches the empty string


def _after(mark: str, text: str, index: int) -> int:
    if not text.startswith(mark, index):
        raise json.JSONDecodeError(f"Expecting '{mark}'", text, index)
    return _after_space(text, index + 1)


def _scalar(text: str, start: int, _depth: int) -> tuple[Json, int]:
    value, end = _read_scalar(text, start)
    if type(value) is str:
        value = Located(value)
        value.offset = start
    return value, _after_space(text, end)


def _object(text: str, start: int, depth: int) -> tuple[Members, int]:
    if depth <= 0:
        raise TooDeep(_TOO_DEEP)
    pairs: list[tuple[str, Json]] = []
    index = _after_space(text, start + 1)
    while not text.startswith("}", index):
        if plain := (_NEXT_KEY if pairs else _FIRST_KEY)(text, index):
            key, index = Located(plain[1]), plain.end()
            key.offset = plain.start(1) - 1
        else:
            index = _after(",", text, index) if pairs else index
            if not text.startswith('"', index):
                raise json.JSONDecodeError("Expecting a quoted key", text, index)
            key, index = _scalar(text, index, depth)
            index = _after(":", text, index)
        value, index = _reader_of(text[index : index + 1], _scalar)(text, index, depth - 1)
        pairs.append((key, value))
    return Members(pairs), _after_space(text, index + 1)


def _array(text: str, start: int, depth: int) -> tuple[list[Json], int]:
    if depth <= 0:
        raise TooDeep(_TOO_DEEP)
    items: list[Json] = []
    index = _after_space(text, start + 1)
    while not text.startswith("]", index):
        index = _after(",", text, index) if items else index
        value, index = _reader_of(text[index : index + 1], _scalar)(text, index, depth - 1)
        items.append(value)
    return items, _after_space(text, index + 1)


_Reader = Callable[[str, int, int], tuple[Json, int]]
"""Returns the value that starts at an index, and the index of the next token."""

_reader_of = dict[str, _Reader]({"{": _object, "[": _array}).get
