"""Read a text plainly, or without its escapes or margins, and find the way back to the original.

A view is a chain of rewrites. A rewrite keeps no table of characters: it notes only the places
where the length changed, and only once a range is asked for. So a text without a match pays for no
map, and a text with one `ß` pays for one entry.
"""

import html
import re
import unicodedata
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import cache, cached_property, lru_cache
from urllib.parse import unquote

from ..jsontext.values import well_formed
from .ranges import Matcher, Range, Ranges

Spelling = str | Callable[[re.Match[str]], str]

_PIECE_CHARS = 4096
_ASCII = bytes(range(128))
_HYPHENS = "\u2010\u2011\u2012\u2212\ufe63"
# These end a clause with no space after them. In ASCII they would seem to join two tokens.
_WIDE_STOPS = "，：；！？"


# JSON that is quoted inside JSON has several backslashes for each escape.
_BACKSLASH = r"\\(?<!\\\\)\\*+"
_SETS_A_COLOUR = r"\[[0-9;:]{0,40}+[mK]"
RAW_COLOUR = re.compile(rf"\x1b{_SETS_A_COLOUR}")
_COLOUR = re.compile(rf"{RAW_COLOUR.pattern}|{_BACKSLASH}(?:u001[bB]|x1[bB]|033){_SETS_A_COLOUR}")
MAY_BE_COLOURED = r"(?:\x1b|\\(?:u001[bB]|x1[bB]|033))\["
"""For RE2. It matches every text that has a colour code, and that text as JSON."""

# Each match is a colour code or one character.
_ESCAPE = re.compile(
    rf"{_COLOUR.pattern}|{_BACKSLASH}(?:u[0-9a-fA-F]{{4}}|[nrt/]"
    r"|x(?i:[c-f][0-9a-f](?:\\++x[89ab][0-9a-f]){1,3}|[0-9a-f]{2}))"
    r"|%(?i:[0-7][0-9a-f]|[c-f][0-9a-f](?:%[89ab][0-9a-f]){1,3})"
    r"|&(?:#[0-9]{1,6}|#[xX][0-9a-fA-F]{1,5}|[A-Za-z]{3,8});"
    r"|(?<=\w)''(?=\w)"
)
_MAY_ESCAPE_A_LETTER = re.compile(r"\\[ux0][\w\\\[;:]*|[%&][\w#;%]+")
_IN_ESCAPES = "\\%&#;:[\x1b"
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "/": "/"}


class View:
    """A text as it was given. Its methods make further views of it."""

    def __init__(self, text: str) -> None:
        self.text = text

    def in_original(self, start: int, end: int) -> Range:
        """What was removed at either edge of the range stays outside of it."""
        return start, end

    def find(self, matcher: Matcher) -> Ranges:
        return (self.in_original(*found) for found in matcher(self.text))

    def rewritten(self, places: re.Pattern[str], spelling: Spelling) -> "View":
        text = places.sub(spelling, self.text)
        return self if text == self.text else _Rewrite(text, self, places, spelling)

    def caseless(self) -> "View":
        """Turkish pairs İ with i and I with ı. The language is unknown, so all four become i."""
        # Folding takes twelve bytes of scratch for each character, unless all of them are ASCII.
        starts = range(0, len(self.text), _PIECE_CHARS)
        pieces = (self.text[at : at + _PIECE_CHARS] for at in starts)
        text = "".join(piece.replace("İ", "i").casefold().replace("ı", "i") for piece in pieces)
        if len(text) == len(self.text):
            view = _Rewrite(text, self)
        else:
            longer = _alphabet().longer_without_case
            view = _Rewrite(text, self, longer, lambda found: found[0].casefold())
        # Lowering İ by the rules of any other language leaves this second dot.
        return view.rewritten(re.compile("i\u0307"), "i") if "\u0307" in text else view

    def plain(self) -> "View":
        """Give spaces, hyphens, digits and accents one spelling, and drop what is invisible."""
        if self.text.isascii():
            return self
        alphabet = _alphabet()
        # Most texts are nearly all ASCII, and deleting that is far quicker than searching it.
        rest = self.text.encode(errors="replace").translate(None, _ASCII).decode()
        if not alphabet.unusual.search(rest):
            return self
        view = self.rewritten(alphabet.respelled, lambda found: alphabet.spellings[found[0]])
        if unicodedata.is_normalized("NFC", view.text):
            return view
        return view.rewritten(alphabet.marked_letter, lambda m: unicodedata.normalize("NFC", m[0]))


class _Rewrite(View):
    """`text` is the source with `spelling` at `places`. Everywhere else it kept its length."""

    def __init__(
        self,
        text: str,
        source: View,
        places: re.Pattern[str] | None = None,
        spelling: Spelling = "",
    ) -> None:
        self.text, self._source, self._places, self._spelling = text, source, places, spelling

    def in_original(self, start: int, end: int) -> Range:
        if self._places:
            start, end = self._source_of(start)[0], self._source_of(end - 1)[1]
        return self._source.in_original(start, end)

    def _source_of(self, index: int) -> Range:
        """Return the characters that became the one at `index`."""
        edges, source_edges = self._resized_places
        edge = bisect_right(edges, index) - 1
        if edge % 2:
            return source_edges[edge], source_edges[edge + 1]
        source_index = source_edges[edge] + index - edges[edge]
        return source_index, source_index + 1

    @cached_property
    def _resized_places(self) -> tuple["array[int]", "array[int]"]:
        """List 0 and then each resized place's start and end, both here and in the source."""
        edges, source_edges = array("I", [0]), array("I", [0])
        spelling, growth = self._spelling, 0
        for place in self._places.finditer(self._source.text) if self._places else ():
            start, end = place.span()
            length = len(spelling if isinstance(spelling, str) else spelling(place))
            if length != end - start:
                edges.extend((start + growth, start + growth + length))
                source_edges.extend((start, end))
                growth += length - (end - start)
        return edges, source_edges


class _Alphabet:
    def __init__(self) -> None:
        chars = [chr(code) for code in range(0x80, 0x10000)]
        self.spellings = {c: plain for c in chars if (plain := _plain_spelling(c)) != c}
        self.respelled = re.compile(_any_of(self.spellings))
        # Hangul's vowels and finals join the character before them, as marks do.
        marks = [c for c in chars if "\u1161" <= c <= "\u11c2" or unicodedata.category(c)[0] == "M"]
        # Sorting marks takes quadratic time, and no real letter has this many.
        self.marked_letter = re.compile(rf".{_any_of(marks)}{{1,30}}")
        longer = [char for char in chars if len(char.casefold()) > 1 and char != "İ"]
        self.longer_without_case = re.compile(_any_of(longer))
        # A text without one of these characters is plain already.
        self.unusual = re.compile(_any_of([*self.spellings, *marks]))


_alphabet = cache(_Alphabet)
"""Unicode's basic plane is read once, when the first text that is not ASCII arrives."""


def _plain_spelling(char: str) -> str:
    category = unicodedata.category(char)
    if category == "Zs":
        return " "
    if category == "Cf":
        return ""
    if category == "Nd":
        return str(int(char))
    if char in _HYPHENS:
        return "-"
    has_another_width = "\uff01" <= char <= "\uff9f" and char not in _WIDE_STOPS
    return unicodedata.normalize("NFKC" if has_another_width else "NFC", char)


def _any_of(chars: Iterable[str]) -> str:
    return f"[{''.join(chars)}]"


def unescaped(text: str) -> View | None:
    """Read the escapes of JSON, URLs, HTML, SQL and terminals, or return None if there are none."""
    # Trying the pattern at each place is several times slower than finding where it could start.
    for sign in (*"\\%&\x1b", "''"):
        at = text.find(sign)
        while at >= 0:
            if _ESCAPE.match(text, at):
                return View(text).rewritten(_ESCAPE, _meaning)
            at = text.find(sign, at + 1)
    return None


def keeps_its_letters(raw: bytes) -> bool:
    """Say whether every view of this JSON has only the ASCII letters and digits that it shows."""
    try:
        escapes = set(_ESCAPE.findall(" ".join(_MAY_ESCAPE_A_LETTER.findall(raw.decode()))))
    except UnicodeDecodeError:
        return False
    return all(map(_is_no_letter, escapes.union(raw.translate(None, _ASCII).decode())))


@lru_cache(maxsize=20_000)
def _is_no_letter(spelled: str) -> bool:
    """It is one character, and does not vanish, become ASCII, or join a letter or an escape."""
    char = _ESCAPE.sub(_meaning, spelled)
    if len(char) != 1 or "\u0300" <= char <= "\u036f" or ("\\u" in spelled and char in _IN_ESCAPES):
        return False
    if char.isascii():
        return not char.isalnum()
    views = (View(char).plain().text, View(char).caseless().plain().text)
    return all(len(view) == 1 and not view.isascii() for view in views)


def uncoloured(text: str) -> View | None:
    """A colour code ends in a letter, which joins the next word and so hides it from a search."""
    return View(text).rewritten(_COLOUR, "") if "[" in text and _COLOUR.search(text) else None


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
