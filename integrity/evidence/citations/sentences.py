"""Cut a text into sentences. A heading, a list's item and a table's row are each one too."""

import re
from collections.abc import Iterator

CITED = "\ue000"
"""In an answer, this character stands where a run of citation markers was."""

_ABBREVIATIONS = "Dr Mr Ms Mrs St vs al Fig Inc Jan Feb Aug Sep Sept Oct Nov Dec e.g i.e approx"
_NO_ABBREVIATION = "".join(rf"(?<!\b{re.escape(word)}\.)" for word in _ABBREVIATIONS.split())
_BREAK = re.compile(
    rf"""(?<=[.!?؟।]) (?<!\b[A-Z]\.) {_NO_ABBREVIATION} (?<!^\d\.) (?<!^\d\d\.)
         (?!(?<=\bNo\.)\ \d) ["'”’)*_]*+ \s++ (?![a-z])
       | (?<=[。！？]) \s*+
       | (?<={CITED}[.!?]) ["'”’)*_]*+ \s++
       | \n \s* \n
       | \n (?=[ \t]*+ (?:[-*+•\#|>] | \d++[.)]\ ))
       | (?<={CITED}) [ \t]*+ \n (?![a-z])""",
    re.MULTILINE | re.VERBOSE,
)
# A hyphen that touches a number is its sign, so a list's mark needs a space after it.
_LIST_MARK = re.compile(r"\A\s*+(?:[-*+•>]|\d{1,2}[.)])(?:\s++|\Z)")
_HEADING = re.compile(r"^#++ .*$", re.MULTILINE)


def sentences(text: str) -> Iterator[str]:
    for piece in _BREAK.split(_HEADING.sub(r"\g<0>\n", text)):
        if sentence := _LIST_MARK.sub("", piece).strip():
            yield sentence
