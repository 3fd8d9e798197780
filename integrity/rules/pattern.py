"""Match a user's regular expression. RE2 runs in linear time, so no pattern can stall the proxy."""

from collections.abc import Iterator

import re2

from ..errors import InputError

# Between them these hold every kind of place that an empty assertion (^, $, \b, \B) can accept.
_PLACES = ("", "a", "aa", " ", "a \n\na\n  a", "\n")


class Pattern:
    def __init__(self, pattern: str) -> None:
        options = re2.Options()
        options.log_errors = False
        options.never_capture = True
        try:
            self._regex = re2.compile(pattern, options)
        except re2.error as error:
            # The rest of RE2's message quotes the pattern, which may spell what it hides.
            cause = error.args[0].decode(errors="replace").partition(":")[0]
            hint = "RE2 has no look-around or back-references"
            raise InputError(f"its pattern is not valid: {cause} ({hint})") from None
        if any(start == end for text in _PLACES for start, end in self._spans(text)):
            raise InputError("its pattern can match nothing at all: use + in place of * or ?")

    def __call__(self, text: str) -> Iterator[tuple[int, int]]:
        return ((start, end) for start, end in self._spans(text) if start < end)

    def matches_whole(self, text: str) -> bool:
        return self._regex.fullmatch(text) is not None

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        return (found.span() for found in self._regex.finditer(text))
