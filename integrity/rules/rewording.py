"""Read a text without its escapes or its margins, and find the way back to the original."""

import html
import re
from bisect import bisect_right
from collections.abc import Callable
from functools import cached_property
from urllib.parse import unquote

from ..jsontext.unicode import well_formed

# JSON that is quoted inside JSON has several backslashes for each escape.
_BACKSLASH = r"\\(?<!\\\\)\\*+"
_SETS_A_COLOUR = r"\[[0-9;:]{0,40}+[mK]"
_COLOUR = re.compile(rf"\x1b{_SETS_A_COLOUR}|{_BACKSLASH}(?:u001[bB]|x1[bB]|033){_SETS_A_COLOUR}")
MAY_BE_COLOURED = r"(?:\x1b|\\(?:u001[bB]|x1[bB]|033))\["
"""This RE2 pattern matches every text that has a colour code, and that text as JSON."""

# Each match is a colour code or one character.
_ESCAPE = re.compile(
    rf"{_COLOUR.pattern}|{_BACKSLASH}(?:u[0-9a-fA-F]{{4}}|[nrt/]"
    r"|x(?i:[c-f][0-9a-f](?:\\++x[89ab][0-9a-f]){1,3}|[0-9a-f]{2}))"
    r"|%(?i:[0-7][0-9a-f]|[c-f][0-9a-f](?:%[89ab][0-9a-f]){1,3})"
    r"|&(?:#[0-9]{1,6}|#[xX][0-9a-fA-F]{1,5}|[A-Za-z]{3,8});"
    r"|(?<=\w)''(?=\w)"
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
    """Read the escapes of JSON, URLs, HTML, SQL and terminals, or return None if there are none."""
    # Trying the pattern at each place is several times slower than finding where it could start.
    for sign in (*"\\%&\x1b", "''"):
        at = text.find(sign)
        while at >= 0:
            if _ESCAPE.match(text, at):
                return Reworded(text, _ESCAPE, _meaning)
            at = text.find(sign, at + 1)
    return None


def uncoloured(text: str) -> Reworded | None:
    """A colour code ends in a letter, which joins the next word and so hides it from a search."""
    if "[" in text and _COLOUR.search(text):
        return Reworded(text, _COLOUR, lambda _: "")
    return None


def _meaning(escape: re.Match[str]) -> str:
    if "[" in escape[0]:
        return ""
    if escape[0] == "''":
        return "'"
    if escape[0][0] == "%":
        return unquote(escape[0])
    if escape[0][0] == "&":
        return html.unescape(escape[0])
    code = escape[0].replace("\\", "")
    if code[0] == "x":
        # Python prints bytes as UTF-8 in this form, and a lone character as Latin-1.
        spelled = bytes.fromhex(code.lower().replace("x", ""))
        return spelled.decode("utf-8" if spelled[1:] else "latin-1", errors="replace")
    return _CONTROLS.get(code) or well_formed(chr(int(code[1:], 16)))
