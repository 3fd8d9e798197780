"""Find a quote in a text, and say how well it fits."""

import re
from collections.abc import Iterator
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from rapidfuzz import fuzz, process

# This is a line number as `cat -n`, grep, editors and coding agents write it.
_NUMBER = r"[ \t]*(?:[\w./\\-]+\.\w+[:-])?L?\d+(?:\t|→|:|-(?!\d)| ?[|│])"
COPIED_PREFIX = re.compile(
    rf"{_NUMBER}|[ \t]*(?:\d+[.)]?(?: |$)|(?i:lines?) \d+(?:-\d+)?[:.]|-*>+ |[+-](?![+-])|[→▶])"
)
"""A quote may bring along a line number, a diff's sign, or an arrow that points at its line."""

ANNOTATION = re.compile(r"[ \t](?:(?://|#|/\*|--)[ \t]*(?:<-+|<=+|←|⬅|👈)|<--+ |← ).*")
_TOOLS_MARGIN = re.compile(rf"^(?:{_NUMBER}|[ \t]*\d+ |[│+-])", re.MULTILINE)
_LINE_END = re.compile(r"\r\n?")
_FENCED = re.compile(r"\s*(`{3,}+|~{3,}+)[^\n`]*\n(.*)\n[ \t]*\1\s*", re.DOTALL)
_INLINE = re.compile(r"\s*(`++)((?:(?!\1).)+)\1\s*", re.DOTALL)
_JOINED = re.compile(r"\w\w")

ALIKE = 55
"""A line that scores less than this, out of 100, is another line and not a changed one."""


class Match(StrEnum):
    """This says how well a quote fits. The best fit comes first."""

    EXACT = "exact"
    """The quote is whole lines, byte for byte."""

    TRIMMED = "trimmed"
    """The quote is whole lines, but for outer whitespace and the marks that `Quote.bare` drops."""

    PARTIAL = "partial"
    """The quote is part of a line, is spaced otherwise, or leaves something out."""

    ABSENT = "absent"

    @property
    def rank(self) -> int:
        return list(Match).index(self)

    @property
    def is_whole(self) -> bool:
        return self in (Match.EXACT, Match.TRIMMED)


class Place(NamedTuple):
    match: Match
    line: int
    last_line: int
    cuts_a_word: bool


def plain_lines(text: str) -> str:
    """Return the text without a byte order mark, and with LF for every line end."""
    return _LINE_END.sub("\n", text.removeprefix("\ufeff"))


def without_margin(text: str) -> str:
    """Return the text without the line numbers and diff signs that tools put before source."""
    return _TOOLS_MARGIN.sub("", text)


class Quote:
    def __init__(self, text: str) -> None:
        self.text = plain_lines(text).removesuffix("\n")
        marked = _FENCED.fullmatch(self.text) or _INLINE.fullmatch(self.text)
        self.unwrapped = marked[2] if marked else self.text
        self._spellings = [self.text, self.unwrapped] if marked else [self.text]
        if ANNOTATION.search(self._spellings[-1]):
            self._spellings.append(ANNOTATION.sub("", self._spellings[-1]))
        lines = self._spellings[-1].strip("\n").split("\n")
        prefixes = [COPIED_PREFIX.match(line) for line in lines]
        if all(prefix or not line.strip() for prefix, line in zip(prefixes, lines, strict=True)):
            rest = (line[p.end() if p else 0 :] for p, line in zip(prefixes, lines, strict=True))
            self._spellings.append("\n".join(rest))
        self._spellings = [spelling for spelling in self._spellings if spelling.strip()]

    @property
    def is_blank(self) -> bool:
        return not self._spellings

    @property
    def bare(self) -> str:
        """Return the quote without backticks, a copied prefix or an arrow and its remark."""
        return self._spellings[-1].strip() if self._spellings else ""

    @property
    def has_word(self) -> bool:
        return any(map(str.isalnum, self.bare))

    @cached_property
    def longest_word(self) -> str:
        """Any text that holds the quote holds this, however JSON spells the rest."""
        return max(re.findall(r"[A-Za-z0-9_]+", self.bare), key=len, default="")

    @cached_property
    def _patterns(self) -> list[re.Pattern[str]]:
        squeezed = ("".join(spelling.split()) for spelling in self._spellings)
        return [re.compile(r"\s*+".join(map(re.escape, chars))) for chars in squeezed]

    def places(self, text: str) -> Iterator[Place]:
        """Yield every occurrence in a text that `plain_lines` has been applied to."""
        for spelling, pattern in zip(self._spellings, self._patterns, strict=True):
            line, cursor = 1, 0
            found = pattern.search(text)
            while found:
                start, end = found.span()
                line, cursor = line + text.count("\n", cursor, start), start
                edges = text[max(start - 1, 0) : start + 1], text[end - 1 : end + 1]
                match = self._fit(spelling, text, start, end)
                yield Place(
                    match, line, line + found[0].count("\n"), any(map(_JOINED.match, edges))
                )
                found = pattern.search(text, start + 1)

    def _fit(self, spelling: str, text: str, start: int, end: int) -> Match:
        # On a minified line, looking further than this would be quadratic.
        before, after = text[max(start - 500, 0) : start], text[end : end + 500]
        before, after = before.rpartition("\n")[2], after.partition("\n")[0]
        lines = before + text[start:end] + after
        if _trimmed(lines) != _trimmed(spelling):
            return Match.PARTIAL
        if spelling is not self.text:
            return Match.TRIMMED
        # Blank lines at a quote's ends lie outside what was matched.
        has_blank_ends = spelling.count("\n") > lines.count("\n")
        is_exact = f"\n{spelling}\n" in f"\n{text}\n" if has_blank_ends else lines == spelling
        return Match.EXACT if is_exact else Match.TRIMMED


def _trimmed(text: str) -> list[str]:
    return [line.strip() for line in text.strip().split("\n")]


def nearest_line(wanted: str, text: str) -> tuple[int, str, float] | None:
    """Return the number, text and likeness (0 to 100) of the line most like one of `wanted`'s."""
    lines = text.split("\n")
    stripped = [line.strip() for line in lines]
    real = set(stripped)
    asked = [line for line in _trimmed(wanted) if line]
    target = next((line for line in asked if line not in real), asked[0] if asked else "")
    best = process.extractOne(target[:1_000], stripped, scorer=fuzz.ratio, score_cutoff=1)
    return (best[2] + 1, lines[best[2]], best[1]) if best and best[0] else None
