"""Find a quote in a text, and say what liberties it takes with it.

Every check of a quote goes through `LineIndex.find`, and differs only in the liberties that it
allows. A search costs time in proportion to the text and the quote, however long their lines are.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from enum import Flag, StrEnum, auto
from functools import cache, cached_property
from itertools import accumulate, islice
from operator import attrgetter, eq
from sys import maxsize
from typing import NamedTuple

from rapidfuzz import fuzz, process

from ..margins import plain_lines, read_copied

ALIKE = 55
"""A line that scores less than this, out of 100, is another line and not a changed one."""

LONGEST_LINE = 1_000
"""A longer line is found, but is not compared for likeness."""

QUOTATION_MARKS = "'\"‘’‚‛“”„‟"

_MOST_CHARS_COMPARED = 3_000_000
_MOST_GAPS_IN_A_LINE, _MOST_PLACES_OF_A_PART = 20, 1_000
_ONE_MARK = str.maketrans(dict.fromkeys(QUOTATION_MARKS, "'"))
_WORD = re.compile(r"\w+", re.ASCII)
_IN_A_WORD = re.compile(r"\w\w", re.ASCII)
_NEEDLESS_SPACE = re.compile(r" (?:(?<!\w )|(?!\w))", re.ASCII)
_BREAK_BETWEEN_WORDS = re.compile(r"\n(?<=\w\n)(?=\n*+\w)", re.ASCII)

_FENCED = re.compile(r"\s*+(`{3,}+|~{3,}+)[^\n`]*+\n(.*)\n[ \t]*+\1\s*+", re.DOTALL)
_TICKED = re.compile(r"\s*+(`++)((?:(?!\1).)++)\1\s*+", re.DOTALL)
_ARROW = re.compile(r"[ \t](?:(?://|#|/\*|--)[ \t]*+(?:<-+|<=+|←|⬅|👈)|<--++ |← ).*")

_COMMENT = re.compile(r"(?:^|\s)(?://|#|--\s|/\*|<!--).*")
_LINE_LABEL = re.compile(r" \((?i:lines?) \d+(?:-\d+)?\)$")
_WRAPPED = re.compile(r"[`\"“](.+)[`\"”]|<code>(.+)</code>")
_BOLD = re.compile(r"\*\*(\w[^*]*+(?<![\s,]))\*\*")
ELISION = re.compile(
    r"/\*[^*]{0,80}?(?:\.\.\.|…)[^*]{0,80}+\*/|\[(?:\.\.\.|…)\]|\.{3,}+(?![\w(\[])|…|⋮"
)
_SAYS_NOTHING = re.compile(
    r"[\s})\]]*+[;,]?(?<!^[;,])|\{|end"  # What closes a block is often put in to round a quote off.
    r"|(?:\.\.\. |… |\(\.\.\.).*|[\[(<][\w ]*\b(?:snip\w*|omitted|truncated|unchanged|lines)[\])>]"
    r"|[|-]*+ *+(?:[\^~]{2}.*|\^(?: .*)?)|@@ .*"
)


class Liberty(Flag):
    NONE = 0

    INDENT = auto()
    """Whitespace differs at the ends of lines."""

    MARGIN = auto()
    """It is in backticks, or has line numbers, a diff's signs, or an arrow that points at it."""

    SPACING = auto()
    """Spaces or line breaks differ inside it."""

    QUOTATION_MARKS = auto()
    """It has one kind of quotation mark where the text has another."""

    PART = auto()
    """It starts or ends in the middle of a line."""

    FRAGMENT = auto()
    """It starts or ends in the middle of a word, or is a part of a line with no word in it."""

    RETOUCHED = auto()
    """It leaves something out with `...`, or adds comments, emphasis or closing punctuation.

    Its margins may then differ from line to line. No other liberty is reported beside this one.
    """


TRIMMED = Liberty.INDENT | Liberty.MARGIN

COPIED = TRIMMED | Liberty.SPACING | Liberty.QUOTATION_MARKS | Liberty.PART
"""No check calls a quote made up if it takes only these liberties."""


class Match(StrEnum):
    """How well a quote fits, as a ruling reports it. The best fit comes first."""

    EXACT = "exact"
    TRIMMED = "trimmed"
    PARTIAL = "partial"
    ABSENT = "absent"

    @property
    def rank(self) -> int:
        return list(Match).index(self)

    @property
    def is_whole(self) -> bool:
        return self in (Match.EXACT, Match.TRIMMED)


class QuotePlace(NamedTuple):
    line: int
    last_line: int
    liberties: Liberty

    @property
    def match(self) -> Match:
        if not self.liberties:
            return Match.EXACT
        return Match.TRIMMED if self.liberties in TRIMMED else Match.PARTIAL


class NearLine(NamedTuple):
    line: int
    text: str
    likeness: float


class Quote:
    """With `is_literal` nothing is taken for a margin. With `is_cut` it may end inside a word."""

    def __init__(self, text: str, is_literal: bool = False, is_cut: bool = False) -> None:
        self.text = plain_lines(text).removesuffix("\n")
        self.is_cut = is_cut
        marked = _FENCED.fullmatch(self.text) or _TICKED.fullmatch(self.text)
        self.unwrapped = marked[2] if marked else self.text
        spellings = [self.text, self.unwrapped, _ARROW.sub("", self.unwrapped)]
        lines = spellings[-1].strip("\n").split("\n")
        copied = {line: read_copied(line) for line in set(lines)}
        if all(one.has_margin or not one.text.strip() for one in copied.values()):
            spellings.append("\n".join([copied[line].text for line in lines]))
        distinct = dict.fromkeys(spellings[:1] if is_literal else spellings)
        self.spellings = [spelling for spelling in distinct if spelling.strip()]

    @property
    def is_blank(self) -> bool:
        return not self.spellings

    @property
    def bare(self) -> str:
        """Return the quote without backticks, a margin or an arrow and its remark."""
        return self.spellings[-1].strip() if self.spellings else ""

    @property
    def has_word(self) -> bool:
        return any(map(str.isalnum, self.bare))

    @cached_property
    def longest_word(self) -> str:
        """Any text that holds the quote holds this, however JSON spells the rest."""
        return _longest_word(self.bare)

    def lines(self, may_have_remarks: bool = False) -> list[str]:
        """Return the lines that are not blank, with "" for each that says nothing of the source.

        A remark is a comment on a line of its own, which a model put among the lines it quotes.
        """
        # A model may escape a line break twice in its JSON.
        text = self.unwrapped if "\n" in self.unwrapped else self.unwrapped.replace("\\n", "\n")
        lines = list(filter(None, map(str.strip, text.split("\n"))))
        may_have_remarks = may_have_remarks and len(lines) > 1
        idle = {line for line in set(lines) if _says_nothing(line, may_have_remarks)}
        return ["" if line in idle else line for line in lines]


class LineIndex:
    """A text, ready to be searched. Its lines count from 1."""

    def __init__(self, text: str) -> None:
        self.text = plain_lines(text)

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def numbers(self) -> dict[str, int]:
        """Give the last place of each line."""
        return dict(zip(self.lines, range(1, len(self.lines) + 1), strict=True))

    def find(self, quote: Quote, allowed: Liberty, near: int | None = None) -> QuotePlace | None:
        """Return the best place: whole lines before a part, and then the closest to `near`."""

        def badness(place: QuotePlace) -> tuple[bool, int, int]:
            return not place.match.is_whole, abs(place.line - (near or 1)), place.liberties.value

        # A text may have thousands of places, so it is searched only as far as one may be better.
        places, start, reach = list[QuotePlace](), max(near or 1, 1), len(self.lines)
        openings = [_trimmed(spelling)[0] for spelling in quote.spellings]
        for spelling in quote.spellings:
            for place in self._allowed(quote, spelling, allowed, start, start + reach):
                places.append(place)
                if place.match.is_whole or self._stripped.keys().isdisjoint(openings):
                    reach = min(reach, place.line - start)
                if place.match.is_whole or place.line > start + reach:
                    break
        top = max(min(start, len(self.lines) + 1) - reach, 1)
        for spelling in quote.spellings:
            places += self._allowed(quote, spelling, allowed, top, start - 1)
        best = min(sorted(places, key=attrgetter("line")), key=badness, default=None)
        if best is None and Liberty.RETOUCHED in allowed:
            return self._retouched(quote, allowed, near or 1)
        return best

    def places(self, quote: Quote, allowed: Liberty) -> Iterator[QuotePlace]:
        """Yield each place where the quote stands in one piece, and so is not retouched."""
        for spelling in quote.spellings:
            yield from self._allowed(quote, spelling, allowed)

    def nearest(self, wanted: str) -> NearLine | None:
        """Return the line most like the first of `wanted`'s lines that the text lacks."""
        real, asked = self._stripped, list(filter(None, _trimmed(wanted))) or [""]
        target = next((line for line in asked if line not in real), asked[0])[:LONGEST_LINE]
        best = process.extractOne(target, self._distinct, scorer=fuzz.ratio, score_cutoff=1)
        if not (best and best[0]):
            return None
        return NearLine(real[best[0]] + 1, self.lines[real[best[0]]], best[1])

    def lines_with(self, word: str) -> Iterator[str]:
        """Very long lines are passed over."""
        at = self.text.find(word)
        while at >= 0:
            start, end = self.text.rfind("\n", 0, at) + 1, self.text.find("\n", at)
            end = len(self.text) if end < 0 else end
            if end - start <= LONGEST_LINE:
                yield self.text[start:end]
            at = self.text.find(word, end)

    @cached_property
    def _stripped(self) -> dict[str, int]:
        """Give the index at which each line first stands."""
        indexes = dict[str, int]()
        for at, line in enumerate(self.lines):
            indexes.setdefault(line.strip(), at)
        return indexes

    @cached_property
    def _distinct(self) -> list[str]:
        return list(self._stripped)

    @cached_property
    def _packed(self) -> tuple[str, str, list[int]]:
        """Return the text packed, that with one quotation mark for all, and each line's offset."""
        lines = _packed_lines(self.lines)
        packed = "".join(lines)
        return packed, packed.translate(_ONE_MARK), [0, *accumulate(map(len, lines))]

    def _allowed(
        self, quote: Quote, spelling: str, allowed: Liberty, top: int = 1, bottom: int = maxsize
    ) -> Iterator[QuotePlace]:
        taken = Liberty.NONE if spelling == quote.text else Liberty.MARGIN
        for line, last_line, liberties in self._places_of(spelling, top, bottom):
            if (liberties := liberties | taken) in allowed:
                yield QuotePlace(line, last_line, liberties)

    def _places_of(
        self, spelling: str, top: int = 1, bottom: int = maxsize
    ) -> Iterator[QuotePlace]:
        """Yield those that start in a line from `top` to `bottom`."""
        if top > bottom or _longest_word(spelling) not in self.text or top > len(self.lines):
            return
        wanted = "".join(_packed_lines(spelling.split("\n")))
        (packed, folded, starts), needle = self._packed, wanted.translate(_ONE_MARK)
        limit = starts[min(bottom, len(self.lines))] + len(needle) - 1
        has_word, start = any(map(str.isalnum, wanted)), folded.find(needle, starts[top - 1], limit)
        plain = spelling.translate(_ONE_MARK)
        rows, trimmed = plain.split("\n"), _trimmed(plain)
        blanks = plain.count("\n", 0, len(plain) - len(plain.lstrip()))
        for _ in range(1 + _MOST_CHARS_COMPARED // (len(needle) + 50)):
            if start < 0:
                return
            end = start + len(needle)
            first, last = bisect_right(starts, start), bisect_right(starts, end - 1)
            if start == starts[first - 1] and self._ends_a_line(end):
                real = "\n".join(self.lines[first - 1 : last]).translate(_ONE_MARK)
                liberties = Liberty.SPACING if _trimmed(real) != trimmed else Liberty.INDENT
                # Blank lines at a quote's ends lie outside what was matched.
                if liberties is Liberty.INDENT and self._has_rows(rows, first - 1 - blanks):
                    liberties = Liberty.NONE
            else:
                edges = packed[max(start - 1, 0) : start + 1], packed[end - 1 : end + 1]
                is_fragment = not has_word or any(map(_IN_A_WORD.match, edges))
                liberties = Liberty.PART | Liberty.FRAGMENT if is_fragment else Liberty.PART
            if not packed.startswith(wanted, start):
                liberties |= Liberty.QUOTATION_MARKS
            yield QuotePlace(first, last, liberties)
            start = folded.find(needle, min(end, starts[first]), limit)

    def _ends_a_line(self, offset: int) -> bool:
        packed, _, starts = self._packed
        line_end = starts[bisect_right(starts, offset - 1)]
        return offset == line_end or (offset + 1 == line_end and packed[offset] == " ")

    def _has_rows(self, rows: Sequence[str], top: int) -> bool:
        real = (self.lines[at].translate(_ONE_MARK) for at in range(top, len(self.lines)))
        return 0 <= top <= len(self.lines) - len(rows) and all(map(eq, rows, real))

    def _retouched(self, quote: Quote, allowed: Liberty, near: int) -> QuotePlace | None:
        """Lines must follow each other unless a gap is marked. Of a diff, either side will do."""
        lines = quote.lines()
        signs = "-+" if any(line.startswith(("+", "-")) for line in lines) else " "
        find = cache(lambda text, near: self.find(Quote(text), allowed & ~Liberty.RETOUCHED, near))
        for side in ([line for line in lines if line[:1] != sign] for sign in signs):
            places = list[QuotePlace]()
            for stretch in self._stretches(side):
                if not (place := find(stretch, near)):
                    places.clear()
                    break
                places.append(place)
                near = place.last_line
            if places:
                last_line = max(place.last_line for place in places)
                return QuotePlace(places[0].line, last_line, Liberty.RETOUCHED)
        return None

    def _stretches(self, lines: Sequence[str]) -> list[str]:
        """Return what lies between a quote's gaps, or nothing if one of its lines is not real."""
        stretches, parts = [list[str]()], {"": ["", ""]}
        for line in lines:
            if line not in parts:
                parts[line] = next(filter(None, map(self._parts_of, _readings(line))), [])
            if not parts[line]:
                return []
            first, *others = parts[line]
            stretches[-1].append(first)
            stretches += ([part] for part in others)
        return [text for stretch in stretches if (text := "\n".join(stretch).strip())]

    def _parts_of(self, line: str) -> list[str]:
        """Cut a line at its gaps, and spell each part as the text does."""
        parts = ELISION.split(line, _MOST_GAPS_IN_A_LINE)
        # Brackets around a gap are often closed at once, where the source goes on for lines.
        parts = [part.strip("{}();,: \t") for part in parts] if parts[1:] else parts
        found = [part and self._without_added_ending(part) for part in parts]
        return [] if None in found else [part or "" for part in found]

    def _without_added_ending(self, part: str) -> str | None:
        """A semicolon may be added only where a line ends, or `if (x) ;` would pass."""
        if part in self._stripped:
            return part
        stem = part.rstrip(";,.} \t")
        for spelling in filter(None, dict.fromkeys([part, stem])):
            places = islice(self._places_of(spelling), _MOST_PLACES_OF_A_PART)
            must_end_a_line = spelling != part and part.endswith(";")
            ends = (self.lines[place.last_line - 1].rstrip() for place in places)
            if any(not must_end_a_line or _ends_with(end, stem) for end in ends):
                return spelling
        return None


def code_of(line: str) -> str:
    """Return a quoted line without its margin or a comment."""
    return _COMMENT.sub("", _unmarked(line)).strip()


def _packed_lines(lines: Sequence[str]) -> list[str]:
    """Drop all whitespace, but for one space wherever it parts two words."""
    text = _NEEDLESS_SPACE.sub("", "\n".join(map(" ".join, map(str.split, lines))))
    return _BREAK_BETWEEN_WORDS.sub(" \n", text).split("\n")


def _ends_with(line: str, stem: str) -> bool:
    line, stem = _packed_lines([line[-LONGEST_LINE:], stem[-LONGEST_LINE // 2 :]])
    return line.rstrip().translate(_ONE_MARK).endswith(stem.translate(_ONE_MARK))


def _trimmed(text: str) -> list[str]:
    return [line.strip() for line in text.strip().split("\n")]


def _longest_word(text: str) -> str:
    return max(_WORD.findall(text), key=len, default="")


def _unmarked(line: str) -> str:
    return read_copied(_ARROW.sub("", f" {line}")).text.strip()


def _readings(line: str) -> list[str]:
    plain = _BOLD.sub(r"\1", _unmarked(_LINE_LABEL.sub("", line)))
    wrapped = _WRAPPED.fullmatch(plain)
    inner = wrapped[1] or wrapped[2] if wrapped else plain
    return list(filter(None, dict.fromkeys([line, _unmarked(line), code_of(line), inner])))


def _says_nothing(line: str, may_be_a_remark: bool) -> bool:
    code = _unmarked(line)
    is_a_remark = not code_of(line) and (may_be_a_remark or bool(ELISION.search(code)))
    return is_a_remark or bool(_SAYS_NOTHING.fullmatch(code) or not ELISION.sub("", code).strip())
