"""Know what tools and people put before a line of source: its number, its file, or a sign.

Each public pattern matches a margin and nothing of the line, so removing the match leaves the line.
"""

import re
from typing import NamedTuple

# A time of day and a date are not line numbers.
_MARK = r"(?: (?=[|│]))?(?P<mark>[\t→|│]|:(?!\d\d:)|-(?!\d))(?:(?<=[|│]) |(?<=:) (?=\S))?"
_NUMBER = rf"L?(?P<number>\d{{1,7}}+){_MARK}"
_FILE = r"(?:[A-Z]:)?[\w./\\@~-]{1,200}?\.[A-Za-z]\w{0,9}+[:-]"

NUMBERED = re.compile(rf"^[ >]{{0,12}}+{_NUMBER}", re.MULTILINE)
"""`12<tab>` of `cat -n` and `nl`, grep's `12:` and `12-`, `12→`, `> 12 | ` and `L12: `."""

HIT = re.compile(
    r"^(?P<file>(?:[A-Z]:)?[^\s:,\"'=()]{1,200}?)(?:(?P<numbered>:\d++:|-\d++-)|:)", re.MULTILINE
)
"""A search's `path:12:`, `path-12-` or `path:`. Any word may be `file`, so the caller judges it."""

SIGN = re.compile(r"^[ +-]", re.MULTILINE)
"""The first column of a patch."""

_PRINTED = re.compile(rf"\n(?:[ >]{{0,12}}+(?:{_FILE})?{_NUMBER}| *+\d++ |[│+-])")
_COPIED = re.compile(
    r"[ \t]*+(?:(?:-*+>++ |[+-](?![+-])|[→▶])[ \t]*+)?"
    rf"(?:(?:{_FILE})?{_NUMBER}"
    r"|(?P<counted>\d{1,7}+)[.)]?(?: |$)"
    r"|(?i:lines?) (?P<named>\d{1,7}+)(?:-\d++)?(?:[:.]| [-–—] )"
    r"|\[(?P<bracketed>\d{1,7}+)\] )?"
)
_LINE_END = re.compile(r"\r\n?")


class CopiedLine(NamedTuple):
    text: str
    number: int | None
    has_margin: bool


def plain_lines(text: str) -> str:
    """Return the text without a byte order mark, and with LF for every line end."""
    text = text.removeprefix("\ufeff")
    return _LINE_END.sub("\n", text) if "\r" in text else text


def squeezed(text: str) -> str:
    """Copies of one text differ in their spacing."""
    return "".join(text.split())


def without_line_numbers(text: str) -> str:
    return NUMBERED.sub("", text)


def without_margin(text: str) -> str:
    """Take off whatever a tool may have printed: numbers, files of hits, and signs of patches."""
    # A pattern finds a line break far sooner than the start of a line.
    return _PRINTED.sub("\n", f"\n{text}")[1:]


def read_copied(line: str) -> CopiedLine:
    """Part a quoted line from its margin, which may also be `12.`, `Line 12:` or an arrow."""
    margin = _COPIED.match(line)
    if not margin or not margin[0].strip():
        return CopiedLine(line, None, has_margin=False)
    number = margin["number"] or margin["counted"] or margin["named"] or margin["bracketed"]
    return CopiedLine(line[margin.end() :], int(number) if number else None, has_margin=True)
