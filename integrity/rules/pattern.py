r"""Match a user's regular expression, in a text both as it was given and as it reads plainly.

`\b`, `\B` and `\w` learn the letters beyond ASCII, though a match longer than `_OVERLAP_CHARS` may
be judged without them. `\W` never does. Unlike `Words`, a pattern skips no marks of a quotation.
"""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress

import re2

from ..errors import InputError
from .ranges import LinearRegex, Ranges, in_spaced_word, merged
from .views import View

# Between them these hold every kind of place that an empty assertion (^, $, \b, \B) can accept.
_PLACES = ("", "a", "aa", " ", "a \n\na\n  a", "\n")
_IGNORES_CASE_THROUGHOUT = re.compile(r"\(\?[msU]*i[msU]*\)(?!.*\(\?[a-zU]*-)", re.DOTALL)
_TURKISH_I = ("i", "I", "İ", "ı")


class Pattern:
    def __init__(self, pattern: str) -> None:
        try:
            self._as_written = LinearRegex(pattern)
            # A pattern that was pasted with decomposed accents means the composed ones too.
            spellings = dict.fromkeys([pattern, unicodedata.normalize("NFC", pattern)])
            self.signs = [_with_turkish_case(one) for one in spellings]
            self._searches = list(map(_UnicodeSearch, self.signs))
        except re2.error as error:
            # The rest of RE2's message quotes the pattern, which may spell what it hides.
            cause = error.args[0].decode(errors="replace").partition(":")[0]
            hint = "RE2 has no look-around or back-references"
            raise InputError(f"its pattern is not valid: {cause} ({hint})") from None
        if any(start == end for text in _PLACES for start, end in self._as_written(text)):
            raise InputError("its pattern can match nothing at all: use + in place of * or ?")

    def __call__(self, text: str) -> Ranges:
        if text.isascii():
            return (found for found in self._searches[0].regex(text) if found[0] < found[1])
        # The pattern may spell the very characters that the plain view replaces.
        given = View(text)
        views = {given, given.plain()}
        return merged(found for view in views for s in self._searches for found in view.find(s))

    def matches_whole(self, text: str) -> bool:
        return self._as_written.matches_whole(text)


class _UnicodeSearch:
    """Searches a text that is not ASCII. Its matches may overlap."""

    def __init__(self, pattern: str) -> None:
        self.regex = LinearRegex(pattern)
        self._accented = None
        if any(t in _BOUNDARIES or _is_word_class(t) for t in tokens_of(pattern)):
            # A pattern near RE2's limit on size has no room to grow, and keeps its ASCII meaning.
            with suppress(re2.error):
                self._accented = _AccentedSearch(pattern)

    def __call__(self, text: str) -> Ranges:
        for start, end in self.regex(text):
            if start < end and not (self._accented and _needs_accented_search(text, start, end)):
                yield start, end
        if self._accented:
            yield from self._accented(text)


def _with_turkish_case(pattern: str) -> str:
    """RE2 pairs neither İ nor ı with any other letter."""
    if not _IGNORES_CASE_THROUGHOUT.match(pattern):
        return pattern
    return "".join("[iİı]" if token in _TURKISH_I else token for token in tokens_of(pattern))


STRUCTURE = re.compile(r"\(\?P?<\w+>|\(\?[a-zA-Z-]*[:)]|\{\d+(?:,\d*)?\}|\\[bBAz]|[()|*+?^$]")
"""A bracket, a repeat or an assertion. Any other token matches one character."""

_TOKEN = re.compile(
    rf"""
    \\Q(?P<quoted>.*?)(?:\\E|\Z)
    | {STRUCTURE.pattern}
    | \[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]])*\]
    | \\[pPx]\{{[^}}]*\}} | \\[pP]. | \\x.. | \\[0-7]{{1,3}} | \\.
    | .
    """,
    re.VERBOSE | re.DOTALL,
)


def tokens_of(pattern: str) -> Iterator[str]:
    """Cut up a valid RE2 pattern, so that it can be rewritten one token at a time."""
    for token in _TOKEN.finditer(pattern):
        yield from [token[0]] if token["quoted"] is None else map(re2.escape, token["quoted"])


_CELL_CHARS = 4
_TILE_CHARS = 8000
_OVERLAP_CHARS = 1000

_BOUNDARIES = (r"\b", r"\B")
_is_word_class = re.compile(r"\\w|\[(?!\^)(?:\\.|[^\\])*?\\w.*", re.DOTALL).fullmatch


def _needs_accented_search(text: str, start: int, end: int) -> bool:
    """RE2 may have misjudged an edge of this match, and it is short enough to be judged again."""
    edges = text[max(start - 1, 0) : start + 1] + text[end - 1 : end + 1]
    has_accent = any(not char.isascii() and in_spaced_word(char) for char in edges)
    return has_accent and end - start < _OVERLAP_CHARS


class _AccentedSearch:
    r"""Search with `\b`, `\B` and `\w` that know letters beyond ASCII, which RE2's own do not.

    Each character is written as a cell of four: a flag, a NUL, the character, and the flag again.
    The flag is `_` for part of a word, a line end for a line end, and otherwise a space. The
    pattern is rewritten to step from cell to cell, so its assertions only ever see flags, and judge
    them rightly. The NUL keeps a match from starting inside a cell.

    Cells are large, so they are made for one tile of text at a time, and only for a tile that is
    not ASCII and that might hold a match.
    """

    def __init__(self, pattern: str) -> None:
        self._in_cells = LinearRegex("".join(map(_for_cells, tokens_of(pattern))))
        self._loosely = LinearRegex("".join(map(_loosened, tokens_of(pattern))))

    def __call__(self, text: str) -> Ranges:
        """Yield the matches in those tiles that are not ASCII."""
        cells, last_end = _Cells(), 0
        for tile_start in range(0, len(text), _TILE_CHARS):
            # Reading on from the last match keeps a row of matches in step across tiles.
            first, tile_end = max(tile_start, last_end), tile_start + _TILE_CHARS
            offset = max(first - 1, 0)
            tile = text[offset : tile_end + _OVERLAP_CHARS]
            if tile.isascii() or not any(self._loosely(tile)):
                continue
            for found in self._in_cells(tile.translate(cells), (first - offset) * _CELL_CHARS):
                start, end = (offset + index // _CELL_CHARS for index in found)
                if start < min(end, tile_end):
                    last_end = end
                    yield start, end


class _Cells(dict[int, str]):
    def __missing__(self, code: int) -> str:
        char = chr(code)
        flag = char if char in "\n_" else "_" if in_spaced_word(char) else " "
        self[code] = f"{flag}\0{char}{flag}"
        return self[code]


def _for_cells(token: str) -> str:
    if STRUCTURE.fullmatch(token):
        return token
    or_any_word_character = r"|_\x00._" if _is_word_class(token) else ""
    return rf"(?:[_ \n]\x00(?:{token})[_ \n]{or_any_word_character})"


def _loosened(token: str) -> str:
    """The loosened pattern matches ordinary text wherever the one for cells could match."""
    if token in _BOUNDARIES:
        return "(?:)"
    return rf"(?:{token}|[^\x00-\x7f])" if _is_word_class(token) else token
