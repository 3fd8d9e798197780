"""Read edits that are written as text: hunks of unified diffs and of Codex, and SEARCH blocks.

Models miscount, leave out headings and trim the space of a blank row, so nothing is rejected.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

_FILES = r"--- (?P<old_file>[^\t\r\n]++).*+\n\+\+\+ (?P<new_file>[^\t\r\n]++).*+\n?"
_HEADING = re.compile(
    r"@@ -(?P<old_start>\d{1,9})(?:,(?P<old_count>\d{1,9}))?"
    r" \+(?P<new_start>\d{1,9})(?:,(?P<new_count>\d{1,9}))? @@.*+\n?"
    r"|(?:@@(?!\S)|\*\*\* Update File:).*+\n?"
)
_START = re.compile(rf"^(?:{_FILES}|(?P<heading>@@|\*\*\* Update File:)|[ +-])", re.MULTILINE)
_ROW = re.compile(r"(?!--- .*+\n\+\+\+ .*+\n@@)(?:([ +\\-].*?)\r?(?:\n|\Z)|\r?\n)")
# The next file, a mailed patch's signature, or blank lines with no row of a patch after them.
_AFTER_A_HUNK = re.compile(rf"{_FILES}|-- \r?\n|(?:\r?\n){{1,9}}+(?:- \S|(?![ +-]))")

_SEARCH = re.compile(r"^[ \t]*(?:<{5,9}|-{5,9}) ?SEARCH>?[ \t]*\r?\n", re.MULTILINE)
_SEARCH_SETTINGS = re.compile(r"\A(?::\w+_line: ?\d+\r?\n)++-{5,9}\r?\n")
_DIVIDER = re.compile(r"^[ \t]*={5,9}[ \t]*\r?$", re.MULTILINE)
_REPLACE = re.compile(r"^[ \t]*(?:>{5,9}|\+{5,9}) ?REPLACE.*", re.MULTILINE)


class PatchHunk(NamedTuple):
    char_start: int
    rows_start: int
    char_end: int
    """The heading lies before `rows_start`. The end is after the last row's line end."""

    rows: list[str]
    """Each opens with `+`, `-` or a space, and has no line end."""

    old_start: int | None = None
    new_start: int | None = None
    new_count: int | None = None
    """These are what the heading states, if it has numbers."""

    old_file: str | None = None
    new_file: str | None = None
    """These are as the last `---` and `+++` lines wrote them, with any `a/` or quotes."""

    @property
    def old(self) -> str:
        return "\n".join(row[1:] for row in self.rows if row[0] != "+")

    @property
    def added(self) -> str:
        return "\n".join(row[1:] for row in self.rows if row[0] == "+")


class SearchBlock(NamedTuple):
    char_start: int
    char_end: int
    old: str
    added: str


def hunks_in(text: str, *, is_all_patch: bool = False) -> Iterator[PatchHunk]:
    """If the text is nothing but a patch, a hunk needs no heading and may outrun its counts."""
    cursor, old_file, new_file = 0, None, None
    while start := _START.search(text, cursor):
        cursor = start.end()
        if start["new_file"]:
            old_file, new_file = start["old_file"], start["new_file"]
        elif start["heading"] or is_all_patch:
            hunk = hunk_at(text, start.start(), is_all_patch=is_all_patch)
            if hunk and hunk.rows:
                yield hunk._replace(old_file=old_file, new_file=new_file)
                cursor = hunk.char_end


def hunk_at(text: str, at: int, *, is_all_patch: bool = False) -> PatchHunk | None:
    """Read the hunk that starts at an offset. Its files are not known from there.

    Among other text it ends where its counts say, since a list after it also starts with "-".
    """
    heading = _HEADING.match(text, at)
    if not heading and not (is_all_patch and text.startswith((" ", "+", "-"), at)):
        return None
    rows_start = cursor = heading.end() if heading else at
    stated, old_left, new_left = list[int](), 0, 0
    if heading and heading["old_start"]:
        old_left, new_left = int(heading["old_count"] or 1), int(heading["new_count"] or 1)
        stated = [int(heading["old_start"]), int(heading["new_start"]), new_left]
    rows = []
    while found := _ROW.match(text, cursor):
        row = found[1] or " "
        if old_left <= 0 and new_left <= 0:
            is_counted_out = stated and not is_all_patch and row[0] not in "+\\"
            if is_counted_out or _AFTER_A_HUNK.match(text, cursor):
                break
        cursor = found.end()
        if row[0] != "\\":
            rows.append(row)
            old_left -= row[0] != "+"
            new_left -= row[0] != "-"
    old_start, new_start, new_count = stated or (None, None, None)
    return PatchHunk(at, rows_start, cursor, rows, old_start, new_start, new_count)


def search_blocks(text: str) -> Iterator[SearchBlock]:
    cursor = 0 if "SEARCH" in text else len(text)
    while (opening := _SEARCH.search(text, cursor)) and (
        divider := _DIVIDER.search(text, opening.end())
    ):
        closing = _REPLACE.search(text, divider.end())
        added_end, cursor = closing.span() if closing else (len(text), len(text))
        old = _SEARCH_SETTINGS.sub("", text[opening.end() : divider.start()])
        yield SearchBlock(opening.start(), cursor, old, text[divider.end() + 1 : added_end])
