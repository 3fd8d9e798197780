"""Check what a free-form answer presents as the source. What it proposes is not checked."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from ..redaction.credentials import without_secrets
from .echoes.cues import Cue
from .echoes.reader import Quoted, Stance
from .findings import Finding
from .gate import Ruling
from .loose_quotes import Source, bare, lines_to_check
from .quotes import Match, nearest_line

_CLOSE = 72
"""A line with no cue is a misquote only if it is this much like a real one, out of 100."""

_CLOSE_IN_ITS_PLACE = 65
"""This is enough if the real line is the very one that follows the line quoted before."""

_NOT_CHECKED = (Stance.DRAFT, Stance.NEW)
_MOST_LINES = 2_000
_WHOLE_STATEMENT = re.compile(
    r".*[;{:]|(?:if|for|while|return|let|const|var|def|elif|import|from|raise|throw) .+"
)
_ASSIGNMENT = re.compile(r"[\w.\[\]]+(?:, \w+)* [-+*/|&:]?= .+")
_NAME = re.compile(r"[\w$.:/\\-]+(?:\(\))?")


@dataclass
class _Line:
    text: str
    quoted: Quoted
    is_found: bool = False

    likeness: float = 0
    file: str | None = None
    number: int | None = None
    source_line: str | None = None
    """These four are of the line itself once it is found, and until then of the nearest."""


@dataclass
class _Block:
    lines: list[_Line]
    gaps: list[_Line] = field(default_factory=list)


def rule_on_answer(
    quotes: Iterable[Quoted], sources: Iterable[tuple[str, str]]
) -> list[tuple[Finding, Ruling]]:
    """Rule on each line that is presented as the source. `sources` are read once, one at a time."""
    blocks = [_block(quoted) for quoted in quotes if quoted.stance not in _NOT_CHECKED]
    for name, text in sources if blocks else ():
        source = Source(text)
        for block in blocks:
            _look_for(block, name, source)
        if all(line.is_found or not line.text for block in blocks for line in block.lines):
            break
    ruled, shown = list[tuple[Finding, Ruling]](), set[str | None]()
    for block in blocks:
        for line in (*_presented(block, shown), *block.gaps[:1]):
            ruled.append((Finding(line.file or "", line.number, line.text), _ruling(line)))
        shown.update(line.source_line for line in block.lines if line.is_found and _is_whole(line))
    return ruled


def _block(quoted: Quoted) -> _Block:
    return _Block([_Line(text, quoted) for text in lines_to_check(quoted.text)[:_MOST_LINES]])


def _look_for(block: _Block, name: str, source: Source) -> None:
    for line in (line for line in block.lines if line.text and not line.is_found):
        is_a_whole_line = line.quoted.stance is Stance.DIFF
        has_lost_a_word = is_a_whole_line and source.has_only_after_a_keyword(line.text)
        line.is_found = source.has(line.text) and not has_lost_a_word
        near = nearest_line(bare(line.text), source.text)
        if near and (line.is_found or near[2] > line.likeness):
            line.file, (line.number, line.source_line, line.likeness) = name, near
    for first, second in pairwise(block.lines):
        if not (first.text and second.text):
            continue
        joined = f"{first.text}\n{second.text}"
        if source.lacks_the_end_of(first.text, second.text):
            block.gaps.append(replace(first, text=joined, is_found=False))
        elif source.lacks_a_line_between(first.text, second.text):
            number = first.number and first.number + 1
            lost = source.text.split("\n")[number - 1] if number and first.file == name else None
            block.gaps.append(_Line(joined, first.quoted, False, 100, name, number, lost))


def _presented(block: _Block, shown: set[str | None]) -> Iterator[_Line]:
    lines = [line for line in block.lines if line.text]
    has_a_real_line = any(line.is_found and _is_whole(line) for line in lines)
    for line in lines:
        if line.is_found or _is_claimed(line, lines, has_a_real_line, shown):
            yield line


def _is_claimed(
    line: _Line, block: Sequence[_Line], has_a_real_line: bool, shown: set[str | None]
) -> bool:
    """The less the prose says, the more a line must look like the source to be held to it."""
    text, (_, stance, cue) = bare(line.text), line.quoted
    is_close = line.likeness >= (_CLOSE_IN_ITS_PLACE if _is_in_its_place(line, block) else _CLOSE)
    is_whole = bool(_WHOLE_STATEMENT.fullmatch(text))
    if stance is not Stance.QUOTE:
        return True
    if len(block) == 1 and (_NAME.fullmatch(text) or not any(map(str.isalpha, text))):
        return False
    if cue is Cue.SOURCE:
        return True
    # Once the real line has been shown, another form of it is a proposal.
    if line.source_line in shown and is_close:
        return False
    if cue is Cue.PLACE or text != line.text:
        is_a_statement = is_whole or _ASSIGNMENT.fullmatch(text) is not None
        return is_close or has_a_real_line or (is_a_statement and len(block) == 1)
    # In a long conversation something is like any expression, so a bare one is never held to it.
    return is_close and (has_a_real_line or is_whole)


def _is_in_its_place(line: _Line, block: Sequence[_Line]) -> bool:
    before = next((first for first, second in pairwise(block) if second is line), line)
    return before.is_found and (before.file, (before.number or 0) + 1) == (line.file, line.number)


def _is_whole(line: _Line) -> bool:
    return line.likeness >= 90


def _ruling(line: _Line) -> Ruling:
    source_line = line.source_line and without_secrets(line.source_line)[:500]
    place = line.file, line.number, line.number, source_line
    if line.is_found:
        match = Match.TRIMMED if _is_whole(line) else Match.PARTIAL
        return Ruling(True, match, "the quote is in the source", False, *place)
    return Ruling(False, Match.ABSENT, "the quote is not in the source", True, *place)
