"""Match a user's regular expression, in a text both as it was given and as it reads plainly."""

import re
import unicodedata

import re2

from ..errors import InputError
from .accented_search import AccentedSearch, needs_accented_search, speaks_of_words
from .linear_regex import LinearRegex
from .pattern_syntax import tokens
from .plain_view import View
from .ranges import Ranges, merged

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
            self._searches = [_Search(_with_turkish_case(spelling)) for spelling in spellings]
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


class _Search:
    """This searches a text that is not ASCII. Its matches may overlap."""

    def __init__(self, pattern: str) -> None:
        self.regex = LinearRegex(pattern)
        try:
            self._accented = AccentedSearch(pattern) if speaks_of_words(pattern) else None
        except re2.error:
            # A pattern near RE2's limit on size has no room to grow, and keeps its ASCII meaning.
            self._accented = None

    def __call__(self, text: str) -> Ranges:
        for start, end in self.regex(text):
            if start < end and not (self._accented and needs_accented_search(text, start, end)):
                yield start, end
        if self._accented:
            yield from self._accented(text)


def _with_turkish_case(pattern: str) -> str:
    """RE2 pairs neither İ nor ı with any other letter."""
    if not _IGNORES_CASE_THROUGHOUT.match(pattern):
        return pattern
    return "".join("[iİı]" if source in _TURKISH_I else source for source, _ in tokens(pattern))
