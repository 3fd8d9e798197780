"""Read a text without its escapes or its margins, and find the way back to the original."""

import re
from bisect import bisect_right
from collections.abc import Callable
from functools import cached_property
from urllib.parse import unquote

from ..jsontext.unicode import well_formed

# Each match is one character. JSON that is quoted inside JSON has several backslashes for it.
_ESCAPE = re.compile(
    r"(?<!\\)\\++(?:u[0-9a-fA-F]{4}|[nrt/])"
    r"|%(?i:[0-7][0-9a-f]|[c-f][0-9a-f](?:%[89ab][0-9a-f]){1,3})"
)
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "/": "/"}


class Reworded:
    """`text` is the original with each match of a pattern replaced."""

    def __init__(
        self, original: str, pattern: re.Pattern[str], reword: Callable[[re.Match[str]], str]
    ) -> None:
        self._original, self._pattern, self._reword = original, pattern, reword
        self.text = pattern.sub(reword, original)

    def in_original(self, start: int, end: int) -> tuple[int, int]:
        """What was removed at either edge of the range stays outside of it."""
        return self._source_of(start)[0], self._source_of(end - 1)[1]

    def _source_of(self, index: int) -> tuple[int, int]:
        at = bisect_right(self._changes, index, key=lambda change: change[0]) - 1
        _, end, source_start, source_end = self._changes[at]
        if index < end:
            return source_start, source_end
        return source_end + index - end, source_end + index - end + 1

    @cached_property
    def _changes(self) -> list[tuple[int, int, int, int]]:
        """Each is a range of `text`, and then the range of the original that it stands for."""
        changes = [(0, 0, 0, 0)]
        for found in self._pattern.finditer(self._original):
            start = changes[-1][1] + found.start() - changes[-1][3]
            changes.append((start, start + len(self._reword(found)), *found.span()))
        return changes


def unescaped(text: str) -> Reworded | None:
    """Read the escapes of JSON and of URLs, or return None if the text has none."""
    if ("\\" in text or "%" in text) and _ESCAPE.search(text):
        return Reworded(text, _ESCAPE, _meaning)
    return None


def _meaning(escape: re.Match[str]) -> str:
    if escape[0][0] == "%":
        return unquote(escape[0])
    code = escape[0].lstrip("\\")
    return _CONTROLS.get(code) or well_formed(chr(int(code[1:], 16)))
