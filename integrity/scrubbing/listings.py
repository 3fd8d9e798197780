"""Find the files that a tool has printed with a number before each line."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..rules.rewording import Reworded
from ..spans import find_spans
from ..spans.finder import blank_out

_MARGIN = re.compile(r"^ {0,12}(\d{1,7})(?:\t|→|: |:$| ?[|│] ?)", re.MULTILINE)
_MOST_BARE_CODE = 0.25
"""A text with a greater share of unfenced code is source, and its comments are code too."""

_SYNTAX = re.compile(
    r"""^[ \t]*+(?:/\*|\*/|//|\"\"\"|'''|\#(?:!|include|define|if|endif)|=[a-z]{3})"""
    r"|(?:\*/|\"\"\"|[)\]}];|\) ?\{)[ \t\r]*+$",
    re.MULTILINE,
)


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
    """A file may be nearly all comments, so a few lines of its syntax settle it too."""
    spans = find_spans(text)
    bare = sum(end - start for start, end, layer in spans if layer == "lines")
    outside_fences = blank_out(text, [span for span in spans if span.layer == "fence"])
    return bare > _MOST_BARE_CODE * len(text) or len(_SYNTAX.findall(outside_fences)) > 1
