"""Find fenced blocks as people type them, which is looser than CommonMark.

A fence may open inside a tag, a list or a quote, or at the end of a sentence, and may close at
the end of a line of code. One that is never closed runs to the end.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

_LINE_WITH_A_RUN = re.compile(r"^([^\n]*?)(`{3,}|~{3,})([^\n]*)$", re.MULTILINE)
_CONTAINER = re.compile(r"[ \t>]*+(?:(?:[-*+]|\d{1,9}[.)])[ \t]++[ \t>]*+)*+")
_LANGUAGE = re.compile(r"[\w+#.-]*")
_NUMBERED = re.compile(r"\s*(\S+:)?L?\d+\s*[\t→:|-][^\w]*$|\s*(///?|//!|#|\*|\+|-|│)\s*$")
_OUTSIDE_QUOTE = re.compile(r"\n(?![ \t]*>)")
_CLOSING_TAG = re.compile(r"</[\w-]+>")


class _Mark(NamedTuple):
    """A mark is the first run of backticks or tildes on a line."""

    lead: str
    run: str
    info: str
    start: int
    line_end: int
    starts_line: bool

    def closes(self, opener: "_Mark") -> bool:
        return self.run.startswith(opener.run) and not _CLOSING_TAG.sub("", self.info)


def find_fences(text: str) -> Iterator[tuple[int, int]]:
    if "```" not in text and "~~~" not in text:
        return
    marks = [
        _Mark(m[1], m[2], m[3].strip(), m.start(2), m.end(), bool(_CONTAINER.fullmatch(m[1])))
        for m in _LINE_WITH_A_RUN.finditer(text)
    ]
    cursor = 0
    for index, mark in enumerate(marks):
        if mark.start < cursor or (mark.run[0] == "`" and "`" in mark.info):
            continue
        end = _block_end(text, marks, index) if mark.starts_line else _loose_end(text, marks, index)
        if end:
            yield mark.start, end
            cursor = end


def _block_end(text: str, marks: list[_Mark], index: int) -> int:
    opener = marks[index]
    quoted = ">" in opener.lead
    reach, depth = opener.line_end, 0
    for position in range(index + 1, len(marks)):
        mark = marks[position]
        if quoted and (outside := _OUTSIDE_QUOTE.search(text, reach, mark.start + 1)):
            return outside.start()
        reach = mark.line_end
        following = marks[position + 1 : position + 3]
        if mark.closes(opener) and _is_level_with(mark, opener):
            if not depth:
                return mark.start + len(mark.run)
            depth -= 1
        elif mark.closes(opener):
            # This run is stuck to the last line of code. If a proper closing line follows, that one
            # counts.
            stuck = not mark.starts_line and not mark.lead[-1].isspace()
            if stuck and not (following and following[0].closes(opener)):
                return mark.start + len(mark.run)
        elif mark.starts_line and mark.run == opener.run:
            # This may be a block inside a block of the same length, as in a quoted README.
            nested = len(following) == 2 and following[0].closes(opener)
            depth += nested and (following[1].closes(opener) or opener.info in ("md", "markdown"))
    outside = _OUTSIDE_QUOTE.search(text, reach) if quoted else None
    return outside.start() if outside else len(text)


def _is_level_with(mark: _Mark, opener: _Mark) -> bool:
    return (
        not mark.lead.strip(" \t>")
        and mark.lead.count(">") == opener.lead.count(">")
        and len(mark.lead.expandtabs(4)) <= len(opener.lead.expandtabs(4)) + 3
    )


def _loose_end(text: str, marks: list[_Mark], index: int) -> int | None:
    """Find where a run in mid-line closes. It may as well be somebody talking about fences."""
    opener = marks[index]
    if opener.run[0] == "~" or _NUMBERED.match(opener.lead[-200:]):
        return None
    only_a_language = _LANGUAGE.fullmatch(opener.info)
    if index + 1 == len(marks):
        announced = opener.info or opener.lead.rstrip().endswith((":", ">"))
        return len(text) if only_a_language and announced else None
    closer = marks[index + 1]
    if not closer.run.startswith(opener.run) or not text[opener.line_end : closer.start].strip():
        return None
    if closer.starts_line and not (
        closer.closes(opener) and (only_a_language or index + 2 == len(marks))
    ):
        return None
    return closer.start + len(closer.run)
