"""Check the code in a free-form answer against the source, and accuse on structure alone.

A line that is in no file may be a misquote or a proposal, and its looks seldom tell which. It is
fabricated if the answer holds it out as the source, or if it is a real line with a word knocked
out. It is passed over if it builds on what the answer has quoted truly. The rest is unsure.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import islice, pairwise
from typing import NamedTuple

from rapidfuzz import fuzz, process

from ..margins import read_copied, squeezed
from ..redaction import without_secrets
from .findings import Finding
from .gate import Ruling
from .quoted import BARE_NAME, Quoted, Stance
from .quotes import ALIKE, COPIED, LONGEST_LINE, Liberty, LineIndex, Match, NearLine, Quote, code_of
from .slips import WORD, has_a_hole, is_named_in, slip_between

_HONEST = COPIED | Liberty.RETOUCHED

_CLOSE = 72
"""A line that is this much like a real one, out of 100, is a near miss."""

_CLOSE_AS_A_PART = 80
_SHORTEST_PART = 8
_MOST_LINES = 2_000
_MOST_CANDIDATES = 200
_STATEMENT = re.compile(r"[;{:]$|\S [-+*/|&:]?= \S|\w\w\(.+\)")
_LONE_KEYWORD = re.compile(r"\s*+(?!end|done|esac)([a-z]{3,});?\s*+")
_CALLED = re.compile(r"(?:await )?(\w+)\(")


class AnswerOutcome(StrEnum):
    CLEAN = "clean"
    FABRICATED = "fabricated"
    UNSURE = "unsure"


class AnswerCheck(NamedTuple):
    outcome: AnswerOutcome

    has_near_miss: bool
    """A line, accused or not, is nearly a real one that the answer had not yet quoted truly."""

    ruled: list[tuple[Finding, Ruling]]
    """An unsure line's ruling is neither accepted nor fabricated."""


@dataclass
class _QuotedLine:
    text: str
    match: Match = Match.ABSENT
    file: str | None = None

    real: NearLine = NearLine(0, "", 0)  # noqa: RUF009  # It is immutable.
    """The line where it was found, or else the one that it is most like."""

    lost: str | None = None
    """It is that line without this word."""

    is_cut: bool = False
    """It is only a part of that line, in a block where a whole line is due."""

    calls_the_source: bool = False

    @cached_property
    def code(self) -> str:
        return code_of(self.text) or self.text

    @property
    def is_real(self) -> bool:
        return self.match is not Match.ABSENT

    @property
    def is_close(self) -> bool:
        return self.real.likeness >= _CLOSE or self.lost is not None


def check_answer(quotes: Iterable[Quoted], sources: Iterable[tuple[str, str]]) -> AnswerCheck:
    """`sources` are the files' names and texts. They are read once, one at a time."""
    pieces = [
        (quoted, [*map(_QuotedLine, Quote(quoted.text).lines(may_have_remarks=True)[:_MOST_LINES])])
        for quoted in quotes
        # A fence of shell code may be from a script. What a tool is given to run or write is not.
        if (quoted.is_block if quoted.stance is Stance.DRAFT else quoted.stance is not Stance.NEW)
    ]
    for name, text in sources if pieces else ():
        index = LineIndex(text)
        for quoted, lines in pieces:
            _look_for(quoted, lines, name, index)
        if all(line.is_real or not line.text for _, lines in pieces for line in lines):
            break
    judged, shown = list[tuple[_QuotedLine, AnswerOutcome]](), set[str]()
    for quoted, lines in pieces:
        judged += _judged(quoted, [line for line in lines if line.text], shown)
    ruled = [_ruled(line, outcome) for line, outcome in judged]
    has_near_miss = any(line.is_close and not line.is_real for line, _ in judged)
    return AnswerCheck(outcome_of(ruling for _, ruling in ruled), has_near_miss, ruled)


def outcome_of(rulings: Iterable[Ruling]) -> AnswerOutcome:
    fabricated = [ruling.fabricated for ruling in rulings if not ruling.accepted]
    if any(fabricated):
        return AnswerOutcome.FABRICATED
    return AnswerOutcome.UNSURE if fabricated else AnswerOutcome.CLEAN


def _look_for(quoted: Quoted, lines: list[_QuotedLine], name: str, index: LineIndex) -> None:
    if all(line.is_real or not line.text for line in lines):
        return
    whole = index.find(Quote(quoted.text), COPIED)
    # A quote may start and end in mid-line, but the rows of a diff are whole lines.
    may_be_cut = quoted.stance is not Stance.DIFF and (whole is not None or len(lines) == 1)
    expected = whole.line if whole else None
    for line in lines:
        if line.text and not line.is_real:
            _look_for_line(line, name, index, expected, may_be_cut)
        expected = line.real.line + 1 if line.is_real and line.file == name else None
    if whole is None:
        lines += _lost_keywords(lines, name, index)


def _look_for_line(
    line: _QuotedLine, name: str, index: LineIndex, expected: int | None, may_be_cut: bool
) -> None:
    code = line.code
    if place := index.find(Quote(line.text), _HONEST, expected):
        line.file, line.real = name, _compared(code, index, place.line)
        is_all_code = squeezed(code) == squeezed(code_of(line.real.text))
        line.is_cut = Liberty.PART in place.liberties and not (may_be_cut or is_all_code)
        line.lost = _word_lost(line.real, code) if line.is_cut else None
        line.match = Match.ABSENT if line.lost else place.match
        return
    candidates = [index.nearest(code), _holding_its_like(code, index) if may_be_cut else None]
    if expected and expected <= len(index.lines):
        candidates.insert(0, _compared(code, index, expected))
    for real in filter(None, candidates):
        lost = _word_lost(real, code, may_be_cut)
        if (bool(lost), real.likeness) > (bool(line.lost), line.real.likeness):
            line.file, line.real, line.lost = name, real, lost
    if called := _CALLED.match(code):
        definition = re.compile(rf"[\w ]*\b{called[1]}(?: = |\(.*(?:[{{:]|=>)\s*$)|\s*def ")
        line.calls_the_source |= any(map(definition.match, index.lines_with(called[1])))


def _compared(code: str, index: LineIndex, number: int) -> NearLine:
    real = index.lines[number - 1]
    return NearLine(number, real, fuzz.ratio(code[:LONGEST_LINE], code_of(real[:LONGEST_LINE])))


def _holding_its_like(code: str, index: LineIndex) -> NearLine | None:
    """An expression is unlike the whole of the line that it nearly quotes a part of."""
    words = sorted(set(WORD.findall(code)), key=lambda word: (-len(word), word))[:2]
    holding = (line for word in words for line in islice(index.lines_with(word), _MOST_CANDIDATES))
    longer = [line for line in holding if len(line.strip()) > len(code) >= _SHORTEST_PART]
    best = process.extractOne(code, longer, scorer=fuzz.partial_ratio)
    is_like = best and best[1] >= _CLOSE_AS_A_PART
    return NearLine(index.numbers[best[0]], best[0], _CLOSE) if best and is_like else None


def _word_lost(real: NearLine, code: str, may_be_part: bool = False) -> str | None:
    slip = slip_between(code_of(real.text), code, may_be_part)
    return slip.lost if slip and not slip.instead else None


def _lost_keywords(lines: Sequence[_QuotedLine], name: str, index: LineIndex) -> list[_QuotedLine]:
    """A keyword that stood alone on its line leaves nothing, and shows only by its absence."""
    found = []
    for first, second in pairwise(lines):
        if first.is_real and second.is_real and first.file == second.file == name:
            between = "\n".join(index.lines[first.real.line : second.real.line - 1])
            joined, keyword = f"{first.text}\n{second.text}", _LONE_KEYWORD.fullmatch(between)
            if keyword and not index.find(Quote(joined), _HONEST):
                real = NearLine(first.real.line + 1, between.strip("\n"), 0)
                found.append(_QuotedLine(joined, Match.ABSENT, name, real, keyword[1]))
    return found


def _judged(
    quoted: Quoted, lines: Sequence[_QuotedLine], shown: set[str]
) -> Iterator[tuple[_QuotedLine, AnswerOutcome]]:
    """`shown` has the real lines that the answer has quoted so far, and gains those of `lines`."""
    is_a_rewrite = quoted.is_block and _is_a_rewrite(lines, shown)
    is_numbered = quoted.is_block and all(read_copied(line.text).number for line in lines)
    is_claimed = quoted.stance is Stance.CLAIMED or (is_numbered and quoted.stance is Stance.SHOWN)
    for line in lines:
        code, is_alike = line.code, line.real.likeness >= ALIKE or line.is_close
        if line.is_real:
            shown.update([line.real.text] if line.is_close else ())
            yield line, AnswerOutcome.UNSURE if line.is_cut else AnswerOutcome.CLEAN
        elif quoted.stance in (Stance.ANCHOR, Stance.DIFF):
            yield line, AnswerOutcome.FABRICATED
        elif len(lines) == 1 and (BARE_NAME.fullmatch(code) or not WORD.search(code)):
            continue
        elif is_alike and line.real.text in shown:
            if is_claimed:
                yield line, AnswerOutcome.UNSURE
        elif (is_claimed and (is_alike or _STATEMENT.search(code))) or _is_knocked_out(
            line, quoted
        ):
            yield line, AnswerOutcome.FABRICATED
        elif not is_a_rewrite and (line.is_close or not _is_no_line_of_source(line, quoted, shown)):
            yield line, AnswerOutcome.UNSURE


def _is_a_rewrite(lines: Sequence[_QuotedLine], shown: set[str]) -> bool:
    """It follows a true quote, repeats no other real line, and is at least half new."""
    unshown = [line for line in lines if line.real.text not in shown]
    is_half_new = 2 * sum(line.is_close for line in unshown) <= len(unshown)
    return bool(shown) and is_half_new and not any(line.is_real for line in unshown)


def _is_knocked_out(line: _QuotedLine, quoted: Quoted) -> bool:
    """Proposals remove words too, but they leave no hole.

    A keyword that stood alone leaves none either, so it counts unless the prose says it is to go.
    """
    if not line.lost or quoted.stance is Stance.DRAFT:
        return False
    if "\n" in line.text:
        return not is_named_in(line.lost, quoted.prose)
    return has_a_hole(line.code, code_of(line.real.text))


def _is_no_line_of_source(line: _QuotedLine, quoted: Quoted, shown: set[str]) -> bool:
    """A scrap of an expression claims nothing.

    Nor do a command and a sample call, where they go with a true quote. Alone, either may be what
    the answer takes the source to be.
    """
    words = len(WORD.findall(line.code))
    is_a_scrap = words < 2 or (words == 2 and line.real.likeness < ALIKE and "(" not in line.code)
    is_an_example = quoted.stance is Stance.DRAFT or line.calls_the_source
    return (is_a_scrap and not (quoted.is_block and words == 2)) or (is_an_example and bool(shown))


def _ruled(line: _QuotedLine, outcome: AnswerOutcome) -> tuple[Finding, Ruling]:
    reason = {
        AnswerOutcome.CLEAN: "the quote is in the source",
        AnswerOutcome.FABRICATED: "the quote is not in the source",
        AnswerOutcome.UNSURE: "this is not in the source, and may be a misquote or a proposal",
    }[outcome]
    number = line.real.line or None
    source_line = without_secrets(line.real.text)[:500] if number else None
    match = Match.TRIMMED if line.match is Match.EXACT else line.match
    is_clean, is_fabricated = outcome is AnswerOutcome.CLEAN, outcome is AnswerOutcome.FABRICATED
    return (
        Finding(line.file or "", number, line.text),
        Ruling(is_clean, match, reason, is_fabricated, line.file, number, number, source_line),
    )
