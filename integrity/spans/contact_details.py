"""Tell a contact card, an address or a signature from code.

Such lines are short, labelled and full of numbers, as the lines of a program's output are, so the
line model takes many of them for code. They hold just what rules are meant to find.
"""

import re
from itertools import takewhile

DATA_AS_A_WORD = "xxxxxx"
"""A preset's match, such as an address or a key, is spelled like this while spans are found."""

_SIGN_OF_CODE = re.compile(
    r"[{}\[\]`\\$^]|(?<!=)=(?!=)|;\s*$|\w\(\w*\)|::|->|\w_\w|\w,\w+,|\s--?[a-z]|<(?!\S+@)|^\s*(#|//|/\*)"
    r"|^\s*(- )?(?!(e-?mail|tel|phone|mob|mobile|fax|web|\w): )[a-z][\w.-]*:(\s|$)"
    r"|(?<![\w/:.])[.~]?/\w|\b(?=\d*[a-f])[\da-f]{7,40}\b|\d:\d\d:\d\d"
)
_URL = re.compile(r"(?:https?://|www\.)\S+|\S+@\S+\.\w+>?")
_SIGN_OF_A_PERSON = re.compile(
    rf"{DATA_AS_A_WORD}|[\w.+-]@[\w-]+\.[a-z]{{2}}|\+\d[\d ().-]{{8}}"
    r"|(?i:^\W*(e-?mail|tel|telephone|phone|mobile|fax|cell|address|contact|website)\b[\w .]{0,9}:)"
    r"|\d.{0,40}\b(Street|St|Road|Rd|Lane|Avenue|Ave|Drive|Blvd|Way)\b|\b(Suite|Apt|Flat|Box)\.? \d"
    r"|\b[A-Z]{2},? \d{5}\b|\b[A-Z]{1,2}\d\w? \d[A-Z]{2}\b|^\s*\d{4,5} [A-Z][a-zà-ü]+$"
    r"|(?i:^\W*((best|kind|warm) )?(regards|wishes|sincerely|cheers),?\s*$)",
    re.MULTILINE,
)
_MOST_LINES = 60


def without_contact_details(text: str, start: int, end: int) -> tuple[int, int]:
    """Narrow a range of lines that looked like code. What lies between two pieces of code stays."""
    lines = text[start:end].splitlines(keepends=True)
    head = _details_in(lines[:_MOST_LINES])
    tail = _details_in(lines[head:][::-1][:_MOST_LINES])
    return start + sum(map(len, lines[:head])), end - sum(map(len, lines[len(lines) - tail :]))


def _details_in(lines: list[str]) -> int:
    """Return how many of the first lines are contact details."""
    plain = list(takewhile(_is_plain, lines))
    return len(plain) if any(_SIGN_OF_A_PERSON.search(line[:300]) for line in plain) else 0


def _is_plain(line: str) -> bool:
    return not _SIGN_OF_CODE.search(_URL.sub("", line[:300]))
