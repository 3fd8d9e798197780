"""Find the lines that a reply quotes as a tapped hop left them, and not as they were sent."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import msgspec
from rapidfuzz import fuzz, process

from ..quotes import ALIKE
from .comparison import is_telling
from .reader import Quoted, Stance
from .sent_lines import SentLines, lines_of
from .slips import squeezed

_MOST_LINES = 500


class Damaged(msgspec.Struct, frozen=True):
    quote: str | None
    sent: str | None
    hop: str

    def with_texts(self, made_safe: Callable[[str], str]) -> "Damaged":
        return Damaged(made_safe(self.quote or ""), made_safe(self.sent or ""), self.hop)


def find_damaged(
    quotes: Sequence[Quoted], hop: str, before: SentLines, after: SentLines
) -> Iterator[Damaged]:
    were, are = before.all(), after.all()
    gone, came = sorted(were - are), {squeezed(line): line for line in sorted(are - were)}
    shown = (lines_of(text)[:_MOST_LINES] for text, stance, _ in quotes if stance is not Stance.NEW)
    blocks = (list(filter(None, map(after.without_remark, lines))) for lines in shown)
    for lines in blocks if gone else ():
        for line in _placed(lines, after):
            changed = came.get(squeezed(line))
            if not changed and len(lines) == 1 and not before.holds(line):
                changed = next((came[whole] for whole in came if squeezed(line) in whole), None)
            if changed and (sent := _original_of(changed, gone)) and _shows(line, changed, sent):
                yield Damaged(line, sent, hop)
        for first, second in pairwise(lines):
            # A word that stood alone on its line leaves no line behind.
            joined = f"{first}\n{second}"
            lost = [line for line in before.neighbours(first, 1) if line not in are]
            is_closed_up = lost and after.holds(joined) and not before.holds(joined)
            if is_closed_up and before.holds(sent := f"{first}\n{lost[0]}\n{second}"):
                yield Damaged(joined, sent, hop)


def _placed(lines: Sequence[str], after: SentLines) -> Iterator[str]:
    """A stump such as `;` is in much other code, so it counts only beside its own neighbour."""
    for at, line in enumerate(lines):
        pairs = pairwise(lines[max(at - 1, 0) : at + 2])
        if is_telling(line) or any(after.holds(f"{first}\n{second}") for first, second in pairs):
            yield line


def _original_of(changed: str, gone: Sequence[str]) -> str | None:
    if best := process.extractOne(changed, gone, scorer=fuzz.ratio, score_cutoff=ALIKE):
        return str(best[0])
    return min((line for line in gone if changed in line), key=len, default=None)


def _shows(quote: str, changed: str, sent: str) -> bool:
    """A part of a changed line may be a part that the change did not touch."""
    return squeezed(quote) == squeezed(changed) != squeezed(sent) or (
        squeezed(quote) not in squeezed(sent)
    )
