"""Search for a pattern that can only match at the start of a line."""

import re
from collections.abc import Iterator


class LinePattern:
    """`re` would try a pattern that opens with `^` at every character. This skips to line ends.

    The pattern must open with `^`, and never match nothing.
    """

    def __init__(self, pattern: str) -> None:
        self.match = re.compile(pattern, re.MULTILINE).match
        self._line_end_before = re.compile(rf"\n(?={pattern})", re.MULTILINE).search

    def search(self, text: str, start: int = 0) -> re.Match[str] | None:
        if here := self.match(text, start):
            return here
        line_end = self._line_end_before(text, start)
        return line_end and self.match(text, line_end.end())

    def finditer(self, text: str) -> Iterator[re.Match[str]]:
        cursor = 0
        while found := self.search(text, cursor):
            yield found
            cursor = found.end()
