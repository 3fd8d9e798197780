"""Line up two lists of items, lines or words, so that one loss does not shift all the rest."""

import re
from collections.abc import Hashable, Iterator, Sequence
from itertools import accumulate, pairwise, zip_longest
from typing import NamedTuple

from rapidfuzz import fuzz
from rapidfuzz.distance import Indel, Postfix, Prefix

_MOST_CELLS = 25_000_000
"""Past this product of lengths, a window is aligned at a time."""

_WINDOW = 2_000
_MOST_SIMILARITY_CELLS = 2_500

_FAR_APART_CHARS = 100
_MOST_NARROWED_CHARS = 100_000
TOKEN = re.compile(r"\w+|\s+|.", re.DOTALL)
Runs = list[tuple[str, bool]]
"""A text in pieces, each with whether the other side lacks it."""


class Unmatched(NamedTuple):
    """These two ranges of indexes lie between equal runs. One of them may be empty."""

    sent: range
    received: range


def unmatched(sent: Sequence[Hashable], received: Sequence[Hashable]) -> Iterator[Unmatched]:
    """Find the ranges that differ, in time that is linear in the lengths whatever they hold."""
    numbers: dict[Hashable, int] = {}
    a, b = ([numbers.setdefault(x, len(numbers)) for x in side] for side in (sent, received))
    i = j = 0
    for start_a, start_b, size in _equal_runs(a, b):
        if (start_a, start_b) != (i, j):
            yield Unmatched(range(i, start_a), range(j, start_b))
        i, j = start_a + size, start_b + size
    if (i, j) != (len(a), len(b)):
        yield Unmatched(range(i, len(a)), range(j, len(b)))


def _equal_runs(a: list[int], b: list[int]) -> Iterator[tuple[int, int, int]]:
    end_a, end_b = len(a), len(b)
    i = j = 0
    while i < min(end_a, end_b) and a[i] == b[i]:
        i = j = i + 1
    if i:
        yield 0, 0, i
    while end_a > i and end_b > j and a[end_a - 1] == b[end_b - 1]:
        end_a, end_b = end_a - 1, end_b - 1
    while i < end_a and j < end_b:
        whole = (end_a - i) * (end_b - j) <= _MOST_CELLS
        stop_a, stop_b = (
            (end_a, end_b) if whole else (min(i + _WINDOW, end_a), min(j + _WINDOW, end_b))
        )
        blocks = Indel.opcodes(a[i:stop_a], b[j:stop_b]).as_matching_blocks()
        runs = [(i + block.a, j + block.b, block.size) for block in blocks if block.size]
        yield from runs
        i, j = stop_a, stop_b
        if not whole and sum(size for _, _, size in runs) > _WINDOW // 2:
            i, j = runs[-1][0] + runs[-1][2], runs[-1][1] + runs[-1][2]
    if end_a < len(a):
        yield end_a, end_b, len(a) - end_a


class Link(NamedTuple):
    """Which item became which. None stands for a dropped or an added item."""

    sent: int | None
    received: int | None
    was_moved: bool = False


def line_up(sent: Sequence[str], received: Sequence[str]) -> list[Link]:
    """Link every item of both lists: equal ones first, even if moved, and then similar ones."""
    gaps = list(unmatched(sent, received))
    arrived: dict[str, list[int]] = {}
    for j in (j for gap in reversed(gaps) for j in reversed(gap.received)):
        arrived.setdefault(received[j], []).append(j)
    moves = {i: arrived[sent[i]].pop() for gap in gaps for i in gap.sent if arrived.get(sent[i])}
    landed = set(moves.values())

    links: list[Link] = []
    at_a = at_b = 0
    for gap in gaps:
        links += map(Link, range(at_a, gap.sent.start), range(at_b, gap.received.start))
        links += [Link(i, moves[i], was_moved=True) for i in gap.sent if i in moves]
        left = [i for i in gap.sent if i not in moves], [j for j in gap.received if j not in landed]
        links += pair_up(*left, sent, received)
        at_a, at_b = gap.sent.stop, gap.received.stop
    return [*links, *map(Link, range(at_a, len(sent)), range(at_b, len(received)))]


def pair_up(
    sent: Sequence[int],
    received: Sequence[int],
    sent_texts: Sequence[str],
    received_texts: Sequence[str],
) -> list[Link]:
    """Say which item became which, within one unmatched range."""
    rows, columns = len(sent), len(received)
    if rows * columns <= 1 or rows * columns > _MOST_SIMILARITY_CELLS:
        return [Link(i, j) for i, j in zip_longest(sent, received)]
    before = [_sample(sent_texts[i]) for i in sent]
    after = [_sample(received_texts[j]) for j in received]
    best = [[0.0] * (columns + 1) for _ in range(rows + 1)]
    for r in reversed(range(rows)):
        for c in reversed(range(columns)):
            # The score is squared, so that one close pair outweighs two chance resemblances.
            paired = best[r + 1][c + 1] + 1 + fuzz.ratio(before[r], after[c]) ** 2
            best[r][c] = max(paired, best[r + 1][c], best[r][c + 1])
    pairs = list[Link]()
    r = c = 0
    while r < rows or c < columns:
        drop = r < rows and (c == columns or best[r][c] == best[r + 1][c])
        add = not drop and (r == rows or best[r][c] == best[r][c + 1])
        pairs.append(Link(None if add else sent[r], None if drop else received[c]))
        r, c = r + (not add), c + (not drop)
    return pairs


def _sample(text: str) -> str:
    return text if len(text) <= 400 else text[:250] + text[-150:]


class ChangedLines(NamedTuple):
    """A hunk: one changed line, or one run of lines that has no line-for-line counterpart."""

    line: int
    sent: slice
    received: slice


def hunks(sent: str, received: str) -> Iterator[ChangedLines]:
    lines_a, lines_b = _lines(sent), _lines(received)
    starts_a, starts_b = (
        list(accumulate(map(len, side), initial=0)) for side in (lines_a, lines_b)
    )

    def hunk(a: range, b: range) -> ChangedLines:
        return ChangedLines(
            a.start + 1,
            slice(starts_a[a.start], starts_a[a.stop]),
            slice(starts_b[b.start], starts_b[b.stop]),
        )

    for a, b in unmatched(lines_a, lines_b):
        if len(a) == len(b):
            yield from (hunk(a[k : k + 1], b[k : k + 1]) for k in range(len(a)))
        else:
            yield hunk(a, b)


def narrowed(sent: str, received: str, hunk: ChangedLines) -> list[ChangedLines]:
    """Cut a hunk to what one excerpt can show."""
    old, new = sent[hunk.sent], received[hunk.received]
    if old and new.startswith(f"{old}\n") and new[len(old) :].strip():
        # The last line got an ending only because lines were added after it.
        added = slice(hunk.received.start + len(old) + 1, hunk.received.stop)
        return [ChangedLines(hunk.line + 1, slice(hunk.sent.stop, hunk.sent.stop), added)]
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
    return [
        ChangedLines(hunk.line, slice(a, to_a), slice(b, to_b)) for (a, b), (to_a, to_b) in edges
    ]


def _lines(text: str) -> list[str]:
    """Only a line feed ends a line. `splitlines` would also count U+2028."""
    *ended, last = text.split("\n")
    return [*(line + "\n" for line in ended), last]


def changed_middle(before: str, after: str) -> tuple[int, int]:
    """Return how many characters the two share at the start, and then at the end."""
    head = Prefix.similarity(before, after)
    return head, Postfix.similarity(before[head:], after[head:])


def word_diff(before: str, after: str) -> tuple[Runs, Runs]:
    """Find which words differ between two short texts, so that they can be marked."""
    old, new = TOKEN.findall(before), TOKEN.findall(after)
    removed, added = Runs(), Runs()
    for step in Indel.opcodes(old, new):
        if step.tag != "insert":
            removed.append(("".join(old[step.src_start : step.src_end]), step.tag != "equal"))
        if step.tag != "delete":
            added.append(("".join(new[step.dest_start : step.dest_end]), step.tag != "equal"))
    return removed, added
