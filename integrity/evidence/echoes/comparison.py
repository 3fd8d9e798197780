"""Set a reply's quotes beside the lines that were sent, and find the echoes and the slips.

A quoted line is traced to a sent one through its neighbours, or by a search if it has none. Only
the first mention of a sent line counts, because a reply shows a line before it proposes a change.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from rapidfuzz import fuzz, process

from .reader import Quoted, Stance
from .sent_lines import SentLines, lines_of
from .slips import WORD, Slip, is_an_ordinary_edit, slip_between, squeezed

_SHORTEST_TELLING_LINE = 8
_ONE_WORD = re.compile(r"\W*+\w{0,12}+\W*+")
_MOST_LINES = 3_000
_MOST_SEARCHES = 16
_MOST_LINES_SEARCHED = 3
_MOST_CANDIDATES = 60


class Echo(NamedTuple):
    sent: str
    quoted: str
    stance: Stance
    slip: Slip | None = None


def echoes_in(quotes: Sequence[Quoted], sent: SentLines) -> list[Echo]:
    blocks, room = list[tuple[list[str], Stance]](), _MOST_LINES
    remarked = set[str]()
    for text, stance, _ in quotes:
        if stance is not Stance.NEW and (lines := lines_of(text)[:room]):
            if stance in (Stance.QUOTE, Stance.DIFF):
                # A comment on a line of its own stays, because it may have lost a word too.
                bare = [sent.without_remark(line) or line for line in lines]
                remarked.update(set(bare).difference(lines))
                lines = bare
            blocks.append((lines, stance))
            room -= len(lines)
    tracer = _Tracer(sent, sent.among(line for lines, _ in blocks for line in lines))
    first_mentions: dict[str, Echo] = {}
    for lines, stance in blocks:
        for echo in tracer.trace(lines, stance):
            # A remark beside other code, such as `# was True`, tells of the model's own change.
            is_an_edit = echo.slip and is_an_ordinary_edit(echo.slip.instead)
            if not (is_an_edit and echo.quoted in remarked):
                first_mentions.setdefault(echo.sent, echo)
    return list(first_mentions.values())


class _Tracer:
    def __init__(self, sent: SentLines, whole: set[str]) -> None:
        self._sent, self._whole = sent, whole
        self._searches_left = _MOST_SEARCHES

    def trace(self, lines: Sequence[str], stance: Stance) -> Iterator[Echo]:
        traced = [Echo(line, line, stance) if line in self._whole else None for line in lines]
        if not any(echo and is_telling(echo.sent) for echo in traced):
            self._search(lines, stance, traced)
        for step, order in ((1, range(1, len(lines))), (-1, range(len(lines) - 2, -1, -1))):
            for at in order:
                if (known := traced[at - step]) and is_telling(known.sent) and _is_open(traced[at]):
                    candidates = self._sent.neighbours(known.sent, step)
                    traced[at] = _best_of(candidates, lines, at, stance) or traced[at]
        for at, echo in enumerate(traced):
            before, after = traced[at - 1] if at else None, traced[at + 1 : at + 2]
            if echo and before and (gap := self._gap_between(before, echo)):
                yield gap
            if echo and echo.slip and not is_telling(echo.sent):
                echo = _with_context(echo, before, after[0] if after else None)
            # A lone match in new code, such as `import os`, was not copied from anywhere.
            if echo and (before or any(after) or _may_stand_alone(echo, len(lines))):
                yield echo

    def _search(self, lines: Sequence[str], stance: Stance, traced: list[Echo | None]) -> None:
        if stance is Stance.DRAFT:
            return
        for at, line in enumerate(lines[:_MOST_LINES_SEARCHED]):
            words = sorted(dict.fromkeys(WORD.findall(line)), key=len, reverse=True)
            if traced[at] or not (words and self._searches_left and is_telling(line)):
                continue
            self._searches_left -= 1
            # The longest word may be what came in the lost one's place.
            holding = (islice(self._sent.lines_with(word), _MOST_CANDIDATES) for word in words[:2])
            candidates = list(dict.fromkeys(found for some in holding for found in some))
            if source := next((found for found in candidates if line in found), None):
                traced[at] = Echo(source, line, stance)
                continue
            closest = process.extract(line, candidates, scorer=fuzz.ratio, limit=3, score_cutoff=50)
            echo = _best_of([found[0] for found in closest], lines, at, stance)
            if echo and echo.slip and self._sent.holds(line):
                continue
            traced[at] = echo

    def _gap_between(self, before: Echo, after: Echo) -> Echo | None:
        """A keyword that stood alone on its line leaves nothing, and shows only by its absence."""
        known, step = (before.sent, 1) if is_telling(before.sent) else (after.sent, -1)
        for between in self._sent.neighbours(known, step) if is_telling(known) else ():
            if between.isidentifier() and between not in (before.sent, after.sent):
                whole, closed_up = (
                    f"{before.sent}{gap}{after.sent}" for gap in (f"\n{between}\n", "\n")
                )
                if self._sent.holds(whole) and not self._sent.holds(closed_up):
                    quoted = f"{before.quoted}\n{after.quoted}"
                    return Echo(whole, quoted, after.stance, Slip(between, ""))
        return None


def _best_of(
    candidates: Sequence[str], lines: Sequence[str], at: int, stance: Stance
) -> Echo | None:
    line, found = lines[at], None
    plain = squeezed(line)
    for source in candidates:
        whole = squeezed(source)
        # A quote may begin and end in the middle of a line.
        starts_late = at == 0 and whole.endswith(plain)
        ends_early = at == len(lines) - 1 and whole.startswith(plain)
        if whole == plain or starts_late or ends_early or (len(lines) == 1 and plain in whole):
            return Echo(source, line, stance)
        if not found and (slip := slip_between(source, line, may_be_part=len(lines) == 1)):
            found = Echo(source, line, stance, slip)
    return found


def _with_context(echo: Echo, before: Echo | None, after: Echo | None) -> Echo:
    """Only its neighbours tell one `else:` from another."""
    lines = list(filter(None, (before, echo, after)))
    sent, quoted = ("\n".join(side) for side in zip(*(line[:2] for line in lines), strict=True))
    return echo._replace(sent=sent, quoted=quoted)


def _is_open(echo: Echo | None) -> bool:
    """A stump such as `;` may be in the history, from the last time that it was quoted."""
    return echo is None or not is_telling(echo.sent)


def is_telling(line: str) -> bool:
    """A line such as `else:` or `continue;` is in every file, and does not say which was meant."""
    return len(line) >= _SHORTEST_TELLING_LINE and not _ONE_WORD.fullmatch(line)


def _may_stand_alone(echo: Echo, lines_quoted: int) -> bool:
    """A model may name a keyword, as in "you forgot `continue;`", without having seen it."""
    is_new_code = echo.stance is Stance.DRAFT or lines_quoted > _MOST_LINES_SEARCHED
    has_context = echo.slip is not None or len(WORD.findall(echo.quoted)) > 1
    return has_context and (echo.stance is Stance.ANCHOR or not is_new_code)
