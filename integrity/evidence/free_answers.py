"""Check what a free-form answer presents as the source. What it proposes is not checked."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from ..redaction.credentials import without_secrets
from .echoes.cues import BLAMING, Cue
from .findings import Finding
from .gate import Ruling
from .loose_quotes import Source, bare, lines_to_check
from .quoted import BARE_NAME, Quoted, Stance
from .quotes import Match, nearest_line

_CLOSE = 72
"""A line with no cue is a misquote only if it is this much like a real one, out of 100."""

_CLOSE_IN_ITS_PLACE = 65
"""This is enough if the real line is the very one that follows the line quoted before."""

_CLOSE_IF_BLAMED = 66
"""This is enough for a whole statement that the prose finds fault with."""

_AKIN = 58
"""This is enough when something other than likeness ties the line to the real one."""

_MOST_SLIPS = 2
"""A block with more unreal lines than this is a rewrite, unless it is called the source."""

_FEWEST_TRUE_QUOTES = 2
_SHORTEST_EXPRESSION = 12
_FEWEST_TOKENS_ADDED = 2
_TOKEN = re.compile(r"\w+|[^\w\s;{]|\{(?=.)")
_DEFINITION = re.compile(r"\s*(?:\w+ ){0,3}(?:def|fn|func|function|class|public|private) ")
_SCRIPT = re.compile(r".*\.(?:ba|z|k)?sh|.*\.ps1")
_MOST_LINES = 2_000
_WHOLE_STATEMENT = re.compile(
    r".*[;{:]|(?:if|for|while|return|let|const|var|def|elif|import|from|raise|throw) .+"
    r"|(?:SELECT|FROM|WHERE|HAVING|(?:GROUP|ORDER) BY|(?:[A-Z]+ )?JOIN) .+"
)
_ASSIGNMENT = re.compile(r"[\w.\[\]]+(?:, \w+)* [-+*/|&:]?= .+")
_CALL = re.compile(r"\w+\(.*\)")


@dataclass
class _Line:
    text: str
    quoted: Quoted
    is_found: bool = False

    likeness: float = 0
    file: str | None = None
    number: int | None = None
    source_line: str | None = None
    """Once the quote is found, these four describe that line, and until then the nearest one."""

    is_mended: bool = False
    """The very next piece of code proposes the real line, so the answer did not see it there."""


@dataclass
class _Block:
    lines: list[_Line]
    quoted: Quoted
    gaps: list[_Line] = field(default_factory=list)


def rule_on_answer(
    quotes: Iterable[Quoted], sources: Iterable[tuple[str, str]]
) -> list[tuple[Finding, Ruling]]:
    """Rule on each line that is presented as the source. `sources` are read once, one at a time."""
    quotes = list(quotes)
    blocks = [_block(quoted) for quoted in quotes if _may_be_a_quote(quoted)]
    for name, text in sources if blocks else ():
        source = Source(text)
        is_a_script = bool(_SCRIPT.fullmatch(name)) or text.startswith(
            ("#!/bin/", "#!/usr/bin/env b")
        )
        for block in blocks:
            if is_a_script or block.quoted.stance is not Stance.DRAFT:
                _look_for(block, name, source)
        if all(line.is_found or not line.text for block in blocks for line in block.lines):
            break
    _mark_the_mended(blocks, quotes)
    _place_among_true_quotes(blocks)
    ruled, shown = list[tuple[Finding, Ruling]](), set[str | None]()
    for block in blocks:
        for line in (*_presented(block, shown), *block.gaps[:1]):
            ruled.append((Finding(line.file or "", line.number, line.text), _ruling(line)))
        shown.update(line.source_line for line in block.lines if _shows_its_line(line))
    return ruled


def _may_be_a_quote(quoted: Quoted) -> bool:
    return quoted.stance not in (Stance.DRAFT, Stance.NEW) or quoted.cue in BLAMING


def _block(quoted: Quoted) -> _Block:
    lines = [_Line(text, quoted) for text in lines_to_check(quoted.text)[:_MOST_LINES]]
    return _Block(lines, quoted)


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


def _mark_the_mended(blocks: Iterable[_Block], quotes: Sequence[Quoted]) -> None:
    drafts = {
        id(one): after.text for one, after in pairwise(quotes) if after.stance is Stance.DRAFT
    }
    for block in blocks:
        proposed = set(lines_to_check(drafts.get(id(block.quoted), "")))
        is_like_for_like = len(proposed) <= len(block.lines) + 1
        for line in block.lines if is_like_for_like else ():
            line.is_mended = line.likeness >= _AKIN and (line.source_line or "").strip() in proposed


def _place_among_true_quotes(blocks: Sequence[_Block]) -> None:
    """In an answer that goes through the source line by line, one with no cue is a quote too."""
    singles = [block.lines[0] for block in blocks if len(block.lines) == 1]
    unreal = [line for line in singles if not (line.is_found and _is_whole(line))]
    if len(unreal) == 1 and len(singles) > _FEWEST_TRUE_QUOTES:
        for line in unreal:
            if line.quoted.cue is Cue.NONE and line.likeness >= _CLOSE_IF_BLAMED:
                line.quoted = line.quoted._replace(cue=Cue.FAULT_IN_PLACE)


def _presented(block: _Block, shown: set[str | None]) -> Iterator[_Line]:
    lines = [line for line in block.lines if line.text]
    has_a_real_line = any(line.is_found and _is_whole(line) for line in lines)
    shown = shown | {line.source_line for line in lines if _shows_its_line(line)}
    is_a_rewrite = _is_a_rewrite([line for line in lines if not line.is_found], has_a_real_line)
    for line in lines:
        if line.is_found or (not is_a_rewrite and _is_claimed(line, lines, has_a_real_line, shown)):
            yield line


def _is_a_rewrite(strays: Sequence[_Line], has_a_real_line: bool) -> bool:
    """A misquote slips in a line or two, where new code differs all over."""
    if len(strays) < _MOST_SLIPS:
        return False
    _, stance, cue = strays[0].quoted
    if stance in (Stance.ANCHOR, Stance.DIFF) or cue is Cue.SOURCE:
        return False
    return len(strays) > _MOST_SLIPS or (has_a_real_line and cue is not Cue.FAULT_IN_PLACE)


def _is_claimed(
    line: _Line, block: Sequence[_Line], has_a_real_line: bool, shown: set[str | None]
) -> bool:
    """The less the prose says, the more a line must look like the source to be held to it."""
    text, (_, stance, cue) = bare(line.text), line.quoted
    enough = _CLOSE_IN_ITS_PLACE if _is_in_its_place(line, block) else _CLOSE
    is_close = line.likeness >= enough or _is_reordered(line)
    is_whole = bool(_WHOLE_STATEMENT.fullmatch(text))
    if stance in (Stance.ANCHOR, Stance.DIFF):
        return True
    if len(block) == 1 and (BARE_NAME.fullmatch(text) or not any(map(str.isalpha, text))):
        return False
    if _abridges_a_signature(line):
        return False
    if cue is Cue.SOURCE or (line.is_mended and line.source_line not in shown):
        return True
    # Once the real line has been shown, another form of it is a proposal.
    if (line.source_line in shown and is_close) or (cue is Cue.UNLIKELY and text == line.text):
        return False
    is_in_a_place = cue in (Cue.PLACE, Cue.FAULT_IN_PLACE) or text != line.text
    is_a_statement = is_whole or _ASSIGNMENT.fullmatch(text) is not None
    if cue not in BLAMING and text == line.text:
        # A proposal builds on the real line, where a misquote drops a part of it or swaps one.
        # In a long conversation something is like any expression, so a bare one is not held to it.
        is_placed = is_in_a_place or has_a_real_line or is_a_statement
        return is_close and is_placed and _tokens_added(line) < _FEWEST_TOKENS_ADDED
    if _opens_as_its_line(line) and line.source_line not in shown:
        return True
    if is_in_a_place:
        return is_close or has_a_real_line or (is_a_statement and len(block) == 1)
    if has_a_real_line or is_a_statement:
        return is_close or (line.likeness >= _CLOSE_IF_BLAMED and line.source_line not in shown)
    return is_close and not _is_a_use_of_its_line(line)


def _opens_as_its_line(line: _Line) -> bool:
    quoted, real = (text.split()[:1] for text in (bare(line.text), line.source_line or ""))
    return line.likeness >= _AKIN and quoted == real and "".join(quoted).isalpha()


def _abridges_a_signature(line: _Line) -> bool:
    real = line.source_line or ""
    is_a_signature = _CALL.fullmatch(line.text) and _DEFINITION.match(real)
    return bool(is_a_signature) and set(_tokens(line.text)) <= set(_tokens(real))


def _tokens_added(line: _Line) -> int:
    return len(_tokens(line.text)) - len(_tokens(line.source_line))


def _is_reordered(line: _Line) -> bool:
    return _tokens(line.text) == _tokens(line.source_line)


def _tokens(code: str | None) -> list[str]:
    return sorted(_TOKEN.findall(bare(code or "")))


def _is_a_use_of_its_line(line: _Line) -> bool:
    """A short expression, or a call of what the line defines, shows how the source behaves."""
    return len(line.text) < _SHORTEST_EXPRESSION or bool(_DEFINITION.match(line.source_line or ""))


def _is_in_its_place(line: _Line, block: Sequence[_Line]) -> bool:
    before = next((first for first, second in pairwise(block) if second is line), line)
    return before.is_found and (before.file, (before.number or 0) + 1) == (line.file, line.number)


def _shows_its_line(line: _Line) -> bool:
    return line.is_found and line.likeness >= _CLOSE


def _is_whole(line: _Line) -> bool:
    return line.likeness >= 90


def _ruling(line: _Line) -> Ruling:
    source_line = line.source_line and without_secrets(line.source_line)[:500]
    place = line.file, line.number, line.number, source_line
    if line.is_found:
        match = Match.TRIMMED if _is_whole(line) else Match.PARTIAL
        return Ruling(True, match, "the quote is in the source", False, *place)
    return Ruling(False, Match.ABSENT, "the quote is not in the source", True, *place)
