"""Choose what a page leaves out of a huge text, since a browser stalls on laying it out."""

import re
from collections.abc import Iterable, Iterator

from ...integrity.rules.ranges import Range, merged

_ENCODED = re.compile(r"(?<![\w+/=\\-])[\w+/=\\-]{2000,}+", re.ASCII)
"""It is an image or the like, which nobody reads."""

_ENDS_OF_ENCODED = 40
_LONGEST_WHOLE, _HEAD, _TAIL = 150_000, 60_000, 60_000
_BEFORE_A_MARK, _AFTER_A_MARK = 200, 600


def folds_of(text: str, wanted: Iterable[int] = ()) -> list[Range]:
    """Return the ranges to leave out, in order. What lies around each `wanted` offset stays."""
    ends = _ENDS_OF_ENCODED
    encoded = [(found.start() + ends, found.end() - ends) for found in _ENCODED.finditer(text)]
    shown = list(_between(encoded, len(text)))
    if sum(end - start for start, end in shown) > _LONGEST_WHOLE:
        tail = _first_chars([(-end, -start) for start, end in reversed(shown)], _TAIL)
        shown = [*_first_chars(shown, _HEAD), *((-end, -start) for start, end in tail)]
    elif not encoded:
        return []
    shown += [(max(at - _BEFORE_A_MARK, 0), at + _AFTER_A_MARK) for at in wanted]
    return list(_between(merged(shown), len(text)))


def in_place_of(fold: Range) -> str:
    return f"… {fold[1] - fold[0]:,} characters are folded away …"


def _between(ranges: Iterable[Range], length: int) -> Iterator[Range]:
    cursor = 0
    for start, end in [*ranges, (length, length)]:
        if cursor < start:
            yield cursor, start
        cursor = end


def _first_chars(ranges: Iterable[Range], count: int) -> Iterator[Range]:
    for start, end in ranges:
        if count > 0:
            yield start, min(end, start + count)
        count -= end - start
