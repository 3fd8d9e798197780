"""Find the files that a tool has printed with a number before each line."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..spans import find_spans
from .rewording import Reworded

_MARGIN = re.compile(r"^ {0,12}(\d{1,7})(?:\t|→|: |:$| ?[|│] ?)", re.MULTILINE)
_MOST_BARE_CODE = 0.25
"""A text with a greater share of unfenced code is source, and its comments are code too."""


class Listing(NamedTuple):
    char_start: int
    char_end: int

    unnumbered: Reworded
    """Its offsets count from the start of the listing."""


def find_listings(text: str) -> Iterator[Listing]:
    """A listing's numbers rise by one. Search hits skip lines, and so stay code."""
    start = end = expected = lines = 0
    for margin in _MARGIN.finditer(text):
        if (margin.start(), int(margin[1])) != (end + 1, expected):
            yield from _if_a_file(text, start, end, lines, expected)
            start, lines = margin.start(), 0
        end = text.find("\n", margin.end())
        end, expected, lines = len(text) if end < 0 else end, int(margin[1]) + 1, lines + 1
    yield from _if_a_file(text, start, end, lines, expected)


def _if_a_file(text: str, start: int, end: int, lines: int, next_number: int) -> Iterator[Listing]:
    if lines > 2 or (lines and next_number == lines + 1):
        yield Listing(start, end, Reworded(text[start:end], _MARGIN, lambda _: ""))


def is_source(text: str) -> bool:
    bare = sum(end - start for start, end, layer in find_spans(text) if layer == "lines")
    return bare > _MOST_BARE_CODE * len(text)
