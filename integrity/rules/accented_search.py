r"""Search with `\b`, `\B` and `\w` that know letters beyond ASCII, which RE2's own do not.

Each character is written as a cell of four: a flag, a NUL, the character, and the flag again. The
flag is `_` for part of a word, a line end for a line end, and otherwise a space. The pattern is
rewritten to step from cell to cell, so its assertions only ever see flags, and judge them rightly.
The NUL keeps a match from starting inside a cell.

Cells are large, so they are made for one tile of text at a time, and only for a tile that is not
ASCII and that might hold a match.
"""

import re

from .linear_regex import LinearRegex
from .pattern_syntax import Token, tokens
from .ranges import Ranges
from .word_edges import in_spaced_word

_CELL_CHARS = 4
_TILE_CHARS = 8000
_OVERLAP_CHARS = 1000

_BOUNDARIES = (r"\b", r"\B")
_TAKES_WORD_CHARACTERS = re.compile(r"\\w|\[(?!\^)(?:\\.|[^\\])*?\\w.*", re.DOTALL)


def speaks_of_words(pattern: str) -> bool:
    return any(token.source in _BOUNDARIES or _is_word_class(token) for token in tokens(pattern))


def needs_accented_search(text: str, start: int, end: int) -> bool:
    """RE2 may have misjudged an edge of this match, and it is short enough to be judged again."""
    edges = text[max(start - 1, 0) : start + 1] + text[end - 1 : end + 1]
    has_accent = any(not char.isascii() and in_spaced_word(char) for char in edges)
    return has_accent and end - start < _OVERLAP_CHARS


class AccentedSearch:
    def __init__(self, pattern: str) -> None:
        self._in_cells = LinearRegex("".join(map(_for_cells, tokens(pattern))))
        self._loosely = LinearRegex("".join(map(_loosened, tokens(pattern))))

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


def _is_word_class(token: Token) -> bool:
    return _TAKES_WORD_CHARACTERS.fullmatch(token.source) is not None


def _for_cells(token: Token) -> str:
    if not token.is_character:
        return token.source
    or_any_word_character = r"|_\x00._" if _is_word_class(token) else ""
    return rf"(?:[_ \n]\x00(?:{token.source})[_ \n]{or_any_word_character})"


def _loosened(token: Token) -> str:
    """The loosened pattern matches ordinary text wherever the one for cells could match."""
    if token.source in _BOUNDARIES:
        return "(?:)"
    return rf"(?:{token.source}|[^\x00-\x7f])" if _is_word_class(token) else token.source
