"""Find unified diffs, and the edit formats of coding agents."""

import re
from collections.abc import Iterator

_START = re.compile(
    r"^(?:(?P<hunk>@@ -\d+(?:,(?P<old>\d{1,9}))? \+\d+(?:,(?P<new>\d{1,9}))? @@)"
    r"|(?P<uncounted>@@(?=\s))"
    r"|(?P<header>diff -[-u]|index [0-9a-f]+\.\.|(?:new|deleted) file mode |rename (?:from|to) \S+$"
    r"|--- \S.*\n\+\+\+ )"
    r"|[ \t]*(?P<marked>\*\*\* Begin Patch|<{5,9}(?: |\r?$)|-{5,9} SEARCH)).*",
    re.MULTILINE,
)
_END_MARK = re.compile(r"^[ \t]*(\*\*\* End Patch|>{5,9}|\+{5,9} REPLACE).*", re.MULTILINE)
_SIGNED_LINES = re.compile(r"(?:\n[ +\\-].*)*")
_NEXT_LINE = re.compile(r"\n(.?).*")
_SIGNS = ("@@", "+++ ", "diff -", "*** Begin", "<<<<<", "- SEARCH")


def find_patches(text: str) -> Iterator[tuple[int, int]]:
    if not any(sign in text for sign in _SIGNS):
        return
    cursor, has_end_marks = 0, True
    while start := _START.search(text, cursor):
        cursor = start.end()
        if start["hunk"]:
            cursor = _hunk_end(text, cursor, int(start["old"] or 1), int(start["new"] or 1))
        elif start["uncounted"]:
            cursor = _SIGNED_LINES.match(text, cursor).end()  # type: ignore[union-attr]  # may be empty
        elif start["marked"] and has_end_marks:
            end = _END_MARK.search(text, cursor)
            cursor, has_end_marks = end.end() if end else cursor, end is not None
        yield start.start(), cursor


def _hunk_end(text: str, cursor: int, old: int, new: int) -> int:
    """Go by the hunk's counts, because a list in the prose after it also starts with "-"."""
    while (old > 0 or new > 0) and (line := _NEXT_LINE.match(text, cursor)):
        sign = line[1].strip()
        if sign not in ("", "+", "-", "\\"):
            break
        old -= sign in ("", "-")
        new -= sign in ("", "+")
        cursor = line.end()
    return cursor
