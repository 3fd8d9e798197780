"""Find comments and strings that run over several lines. Their English belongs to the code."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_OPENING = re.compile(
    r"(?P<block_comment>(?<![\w/*.])/\*)|(?P<triple_quotes>\"\"\"|''')|(?P<markup_comment><!--)"
    r"|(?P<bracket_comment>(?:#|--)\[=*\[)|(?P<pod>^=(?:head\d|pod|item|over|begin)\b)"
    r"|(?P<here_document><<[-~\\]? ?[\"']?(?P<word>[A-Z_]{2,20})\b)",
    re.MULTILINE,
)
_SIGNS = ("/*", '"""', "'''", "<!--", "#[", "--[", "\n=", "<<")


class LongComment(NamedTuple):
    kind: str
    inside_start: int
    inside_end: int


def find_long_comments(text: str) -> Iterator[LongComment]:
    if not any(sign in text for sign in _SIGNS):
        return
    cursor, failures = 0, 0
    # Each search that fails has read to the end, so only a few may.
    while failures < 20 and (opening := _OPENING.search(text, cursor)):
        cursor = opening.end()
        closing = re.compile(_closing_for(opening), re.MULTILINE).search(text, cursor)
        if closing is None:
            failures += 1
            continue
        if "\n" in text[cursor : closing.start()]:
            yield LongComment(str(opening.lastgroup), cursor, closing.start())
        cursor = closing.end()


def _closing_for(opening: re.Match[str]) -> str:
    return {
        "block_comment": r"\*/",
        "triple_quotes": opening[0],
        "markup_comment": "-->",
        "bracket_comment": r"\]=*\]",
        "pod": "^=(cut|end)",
        "here_document": rf"^[ \t]*+{opening['word']}\b",
    }[str(opening.lastgroup)]
