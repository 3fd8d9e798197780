"""Find where two texts differ, by line, with an excerpt of each side that is safe to show."""

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from rapidfuzz.distance import Postfix, Prefix

from ..edits import Edit, apply_edits
from ..redaction.credentials import SECRET, secret_edits
from .alignment import unmatched

EXCERPT_CHARS = 200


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


class Excerpter:
    """An excerpter cuts excerpts from one pair of texts."""

    def __init__(self, sent: str, received: str) -> None:
        self._sides = [(text, secret_edits(text)) for text in (sent, received)]

    def around(self, sent_at: int, received_at: int) -> tuple[str | None, str | None]:
        """Return the line at each offset, shortened round that offset if it is long."""
        before, after = (
            _excerpt(text, secrets, at)
            for (text, secrets), at in zip(self._sides, (sent_at, received_at), strict=True)
        )
        # A damaged key matches no format, and is still most of a key.
        if after.count(SECRET) < before.count(SECRET):
            return before, None
        return (None if before.count(SECRET) < after.count(SECRET) else before), after


def _excerpt(text: str, secrets: list[Edit], at: int) -> str:
    line_start = text.rfind("\n", 0, at) + 1
    line_end = end if (end := text.find("\n", at)) >= 0 else len(text)
    start = max(line_start, min(at - EXCERPT_CHARS // 2, line_end - EXCERPT_CHARS))
    end = min(line_end, start + EXCERPT_CHARS)
    masks = [
        edit._replace(char_start=max(edit.char_start - start, 0), char_end=edit.char_end - start)
        for edit in secrets
        if edit.char_start < end and start < edit.char_end
    ]
    shown = apply_edits(text[start:end], masks).removesuffix("\r")
    return ("…" if start > line_start else "") + shown + ("…" if end < line_end else "")
