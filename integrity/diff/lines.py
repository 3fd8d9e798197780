"""Find where two texts differ, by line."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from rapidfuzz.distance import Postfix, Prefix

from .alignment import unmatched
from .words import TOKEN

_FAR_APART_CHARS = 100
_MOST_NARROWED_CHARS = 100_000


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


def narrowed(sent: str, received: str, hunk: Hunk) -> list[Hunk]:
    """Cut a hunk to what one excerpt can show."""
    old, new = sent[hunk.sent], received[hunk.received]
    if old and new.startswith(f"{old}\n") and new[len(old) :].strip():
        # The last line got an ending only because lines were added after it.
        added = slice(hunk.received.start + len(old) + 1, hunk.received.stop)
        return [Hunk(hunk.line + 1, slice(hunk.sent.stop, hunk.sent.stop), added)]
    is_one_line = "\n" not in old[:-1] + new[:-1]
    if not (is_one_line and _FAR_APART_CHARS < min(len(old), len(new)) < _MOST_NARROWED_CHARS):
        return [hunk]
    tokens = TOKEN.findall(old), TOKEN.findall(new)
    at_a = list(accumulate(map(len, tokens[0]), initial=hunk.sent.start))
    at_b = list(accumulate(map(len, tokens[1]), initial=hunk.received.start))
    cuts = [(at_a[0], at_b[0])]
    for (a, b), (next_a, _) in pairwise(unmatched(*tokens)):
        if at_a[next_a.start] - at_a[a.stop] > _FAR_APART_CHARS:
            half_way = (next_a.start - a.stop) // 2
            cuts.append((at_a[a.stop + half_way], at_b[b.stop + half_way]))
    edges = pairwise([*cuts, (at_a[-1], at_b[-1])])
    return [Hunk(hunk.line, slice(a, to_a), slice(b, to_b)) for (a, b), (to_a, to_b) in edges]


def _lines(text: str) -> list[str]:
    """Only a line feed ends a line. `splitlines` would also count U+2028."""
    *ended, last = text.split("\n")
    return [*(line + "\n" for line in ended), last]


def changed_middle(before: str, after: str) -> tuple[int, int]:
    """Return how many characters the two share at the start, and then at the end."""
    head = Prefix.similarity(before, after)
    return head, Postfix.similarity(before[head:], after[head:])
