"""Find where two texts differ, by line."""

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from rapidfuzz.distance import Postfix, Prefix

from .alignment import unmatched


class Hunk(NamedTuple):
    """A hunk is one changed line, or one run of lines that has no line-for-line counterpart."""

    line: int
    sent: slice
    received: slice


def hunks(sent: str, received: str) -> Iterator[Hunk]:
    lines_a, lines_b = _lines(sent), _lines(received)
    starts_a, starts_b = (
        list(accumulate(map(len, side), initial=0)) for side in (lines_a, lines_b)
    )

    def hunk(a: range, b: range) -> Hunk:
        return Hunk(
            a.start + 1,
            slice(starts_a[a.start], starts_a[a.stop]),
            slice(starts_b[b.start], starts_b[b.stop]),
        )

    for a, b in unmatched(lines_a, lines_b):
        if len(a) == len(b):
            yield from (hunk(a[k : k + 1], b[k : k + 1]) for k in range(len(a)))
        else:
            yield hunk(a, b)


def _lines(text: str) -> list[str]:
    """Only a line feed ends a line. `splitlines` would also count U+2028."""
    *ended, last = text.split("\n")
    return [*(line + "\n" for line in ended), last]


def changed_middle(before: str, after: str) -> tuple[int, int]:
    """Return how many characters the two share at the start, and then at the end."""
    head = Prefix.similarity(before, after)
    return head, Postfix.similarity(before[head:], after[head:])
