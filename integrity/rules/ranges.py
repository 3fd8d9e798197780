"""A matcher reports ranges of characters, each as a start and an end."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, runtime_checkable

Range = tuple[int, int]
Ranges = Iterator[Range]
Matcher = Callable[[str], Iterable[Range]]

Screen = Callable[[bytes], object]
"""It takes ASCII JSON in lower case, and says no only if its matcher can find nothing in it.

`scrubbing.prefilter` says what that JSON may hold.
"""


@runtime_checkable
class Screened(Protocol):
    may_match: Screen | None


def merged(ranges: Iterable[Range]) -> Ranges:
    """Sort ranges and join those that overlap, so that what is found twice is reported once."""
    joined: list[Range] = []
    for start, end in sorted(ranges):
        if joined and start < joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return iter(joined)
