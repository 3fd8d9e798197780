"""What every matcher is made of: ranges of characters, a search for them, and their edges.

The search is RE2's, which runs in linear time, so that no text can stall the proxy. The edges say
where a word or a number ends, so that a match is never part of a longer one.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import re2

Range = tuple[int, int]
Ranges = Iterator[Range]
Matcher = Callable[[str], Iterable[Range]]

Screen = Callable[[bytes], object]
"""A matcher may have one, as `may_match`. It says no only if the matcher can find nothing.

It takes JSON in lower case. `scrubbing.prefilter` says what that may hold.
"""


# Thai, Lao, Myanmar, Khmer and CJK put no space between words or before particles.
UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1100-\u11ff\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
    "\uac00-\ud7af\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff]"
)

DASHES = "–ー-"
"""Editors put an en dash between digits, and Japanese keyboards a long vowel mark.

This must come last in a character class, where its hyphen does not make a range.
"""

NAME_PART = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
"""One word of an identifier, however its words are joined."""

_RUNS_IN = re.compile(r"([A-Za-z0-9_+]|[A-Za-z0-9][.-]|\d[:/])\Z")
_RUNS_ON = re.compile(r"[A-Za-z0-9_]|[.-]\d")
_SHORT_TEXT_CHARS = 256

_BETWEEN_WORDS = " \n,.:;?!'’\"()*"
"""Nearly every word has one of these on each side, or nothing, and then needs no closer look."""


def merged(ranges: Iterable[Range]) -> Ranges:
    """Sort ranges and join those that overlap, so that what is found twice is reported once."""
    joined: list[Range] = []
    for start, end in sorted(ranges):
        if joined and start < joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return iter(joined)


class LinearRegex:
    """It raises `re2.error` for a bad pattern. `longest` lets the longest alternative win."""

    def __init__(self, pattern: str, *, longest: bool = False) -> None:
        options = re2.Options()
        options.log_errors = False
        options.never_capture = True
        options.longest_match = longest
        self._regex = re2.compile(pattern, options)
        # A set answers yes or no with a fraction of the setup of a search, which is most of what
        # a short text costs. A pattern that is too large for a set does without.
        self._quick_test = None
        with suppress(re2.error):
            patterns = re2.Set.SearchSet(options)
            patterns.Add(pattern)
            patterns.Compile()
            self._quick_test = patterns.Match

    def __call__(self, text: str, start: int = 0) -> Ranges:
        if len(text) <= _SHORT_TEXT_CHARS and self._quick_test and not self._quick_test(text):
            return iter(())
        # RE2 reads bytes. For a `str`, it has to count the characters up to each match.
        searched = text.encode() if text.isascii() else text
        return (found.span() for found in self._regex.finditer(searched, start))

    def matches_whole(self, text: str) -> bool:
        return self._regex.fullmatch(text) is not None


def word_stands_alone(text: str, start: int, end: int) -> bool:
    if text[start - 1 : start] in _BETWEEN_WORDS and text[end : end + 1] in _BETWEEN_WORDS:
        return True
    # An underscore joins an identifier when more of it follows. Otherwise it marks _emphasis_.
    before = text[max(start - 4, 0) : start].rstrip("_")[-1:]
    after = text[end : end + 4].lstrip("_")[:1]
    return not (_joins(before, text[start]) or _joins(after, text[end - 1]))


def is_part_of_a_name(text: str, start: int, end: int) -> bool:
    """The match stands alone, or underscores and humps set it apart within an identifier."""
    if text[start - 1 : start] in _BETWEEN_WORDS and text[end : end + 1] in _BETWEEN_WORDS:
        return True
    return all(
        at in (0, len(text)) or not _joins(text[at - 1], text[at]) or is_hump(text, at)
        for at in (start, end)
    )


def is_hump(text: str, at: int) -> bool:
    """A capital opens a new part here, as in `blueHeron`, `v2Heron` and `HTTPHeron`."""
    return text[at].isupper() and (not text[at - 1].isupper() or text[at + 1 : at + 2].islower())


def number_stands_alone(text: str, start: int, end: int) -> bool:
    return not (_RUNS_IN.search(text[max(start - 2, 0) : start]) or _RUNS_ON.match(text, end))


def _joins(one: str, other: str) -> bool:
    return in_spaced_word(one) and in_spaced_word(other)


def in_spaced_word(char: str) -> bool:
    if char.isascii():
        return char.isalnum()
    is_mark = unicodedata.category(char).startswith("M") and char != "\ufe0f"
    # A raised digit marks a footnote, so it is no part of the word.
    return (char.isalpha() or char.isdecimal() or is_mark) and not UNSPACED.match(char)
