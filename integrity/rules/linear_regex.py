"""Search with RE2, which runs in linear time, so that no text can stall the proxy."""

from contextlib import suppress

import re2

from .ranges import Ranges

_SHORT_TEXT_CHARS = 256


class LinearRegex:
    """It raises `re2.error` for a bad pattern. `longest` lets the longest alternative win."""

    def __init__(self, pattern: str, *, longest: bool = False) -> None:
        options = re2.Options()
        options.log_errors = False
        options.never_capture = True
        options.longest_match = longest
        self._regex = re2.compile(pattern, options)
        # A set answers yes or no with a fraction of the setup of a search, which is most of what
        # a short text costs. A pattern that is too large for a set does without.
        self._quick_test = None
        with suppress(re2.error):
            patterns = re2.Set.SearchSet(options)
            patterns.Add(pattern)
            patterns.Compile()
            self._quick_test = patterns.Match

    def __call__(self, text: str, start: int = 0) -> Ranges:
        if len(text) <= _SHORT_TEXT_CHARS and self._quick_test and not self._quick_test(text):
            return iter(())
        return (found.span() for found in self._regex.finditer(text, start))

    def matches_whole(self, text: str) -> bool:
        return self._regex.fullmatch(text) is not None
