"""Keep keys, numbers and addresses, and the cards and forms that hold them, from passing for code.

Their lines are short, labelled and full of numbers, as the lines of a program's output are, so the
line model takes many of them for code. They hold just what rules are meant to find.

Source files and output name people too. So a paragraph is judged whole, one sign of code in it
outweighs every sign of a person, and what lies between two pieces of code stays code.
"""

import re
from collections.abc import Iterable
from itertools import filterfalse, takewhile

from ..rules.secrets import find_secrets
from .layouts import OUTPUT_LINE
from .line_model import is_plainly_a_sentence
from .tokens import WORDS

DATA_AS_A_WORD = "xxxxxx"
"""An email address, a number or a key is spelled like this, at its own length."""

# An IP address is as much at home in a config file as in a form, so it gets another spelling.
_HOST_AS_A_WORD = "zzzzzz"
_HOST = re.compile(r"\d{1,3}(?:\.\d{1,3}){3}|[\da-fA-F]*:[\da-fA-F:.]+")

# Around a word, these would make a tag, a call, an identifier or a statement of it.
_WRAPPING_BEFORE = re.compile(r"(?:<(?:mailto:|tel:)?|(?<!\w)_++)\Z")
_WRAPPING_AFTER = re.compile(r">|_++(?!\w)|\([A-Za-z]{1,12}\)")
_WIDEST_WRAPPING = 40

_SIGNS_OF_CODE = {
    "syntax": r"[{}`\\]|\$[A-Za-z_(]|(?<![=<>!])=(?!=)|==\s*[\w\"']|\w\((?!s\)|\d+\) ?\d)|\w\[|::",
    "statement": rf"(?<!{DATA_AS_A_WORD});\s*$|\w->\w|^\s*(?:[a-z]+_[a-z]\w*\s|(?:end|fi|done)$)",
    "comment": r"^\s*(?:#(?!\d)|//|/\*|\*/|;|%|-- +\w|\.\. )|\"\"\"|'''",
    "string": rf"[\"']{DATA_AS_A_WORD}+[\"']|\"\w+\":|^\s*[\"'].*[\"'],\s*$",
    "markup": r"</?[A-Za-z!?]|<<|^\s*\[[\w.\" -]+\]\s*$",
    "table": r"[^\s,],[^\s,]+,[^\s,]*[A-Za-z]|-\+-|^\(\d+ rows?\)",
    "command": rf"\s--?[a-z]|^\s*(?:RUN )?(?:{'|'.join(sorted(WORDS['commands']))}) [^\s:]",
    "directive": r"^\s*(?:FROM|SELECT|INSERT|UPDATE|MAINTAINER|Host|Port|User) [\w*]",
    "path or hash": r"(?<![\w/:.)])[.~]?/[a-z]|\b(?=\d*[a-f])(?=[a-f]*\d)[\da-f]{7,40}\b",
    "header": r"^\s*(?:Version: \d|(?:Content|Author|Signed|Co|Message|User|X)-[\w-]+: )",
    "nesting": r"^(?P<indent>[ \t]*+)(?:[a-z][\w.-]*:\s*?|- [a-z]+: .*)\n(?P=indent)[ \t]++[a-z-]",
}
_SIGNS_OF_A_PERSON = {
    "data": rf"{DATA_AS_A_WORD}|[\w.+-]@[\w-]+\.[a-z]{{2}}",
    "phone": r"\+\d[\d ().-]{8}|\(\d{3}\) \d{3}-",
    "label": r"(?i:^[^\w\n]*(?:e-?mail|tel|telephone|phone|mobile|fax|cell|contact)\b[\w .]{0,9}:)",
    "street": r"\d.{0,40}\b(?:Street|St|Road|Rd|Lane|Avenue|Ave|Drive|Blvd|Way|Court|Place)\b"
    r"|(?i:\b(?:rue|avenue|calle|avda|rua|ul)\b[. ].{0,40}\d|\d,? rue |(?:straße|str\.|weg) \d)",
    "dwelling": r"\b(?:Suite|Apt|Flat|Box|Unit)\.? #?\d|\bAttn\b|\bc/o ",
    "postcode": r"\b[A-Z]{2,3},? \d{4,5}\b|\b[A-Z]{1,2}\d\w? \d[A-Z][A-Z\d]\b|〒"
    r"|^[^\w\n]*(?:[A-Z]-|\d\d-)?\d{3,5} (?:[A-Z]{2} +)?[A-ZÀ-Ž][^\W\d]+,?\s*$",
    "sign-off": r"(?i:^[^\w\n]*(?:(?:best|kind|warm) )?(?:regards|wishes|sincerely|cheers),?\s*$)",
}
_CODE, _PERSON = (
    re.compile("|".join(signs.values()), re.MULTILINE)
    for signs in (_SIGNS_OF_CODE, _SIGNS_OF_A_PERSON)
)
_KEY = re.compile(r"^[ \t>]*+(?:- )?([a-z][\w.-]++):(?:\s|$)", re.MULTILINE)
_LINK = re.compile(r"(?:https?://|www\.)[^\s\"']+|<[^\s<>@]+@[^\s<>]+>|\]\(mailto:")
_HEADING = re.compile(rf"^#+ (?!.*{DATA_AS_A_WORD})[A-Z][^\W\d_]*(?: [^\W\d_]+)*\r?$", re.MULTILINE)
_BEFORE_A_PARAGRAPH = re.compile(r"(?<=\n)(?=[ \t>\r]*+\n)")

_MOST_CHARS = 300
"""Reading only so much of each line bounds what the patterns can cost."""


def without_contact_details(text: str, start: int, end: int) -> tuple[int, int]:
    """Narrow a range of lines that looked like code."""
    if not _PERSON.search(_shortened(text[start:end])):
        return start, end
    paragraphs = _BEFORE_A_PARAGRAPH.split(text[start:end])
    head = _details_in(paragraphs)
    tail = _details_in(paragraphs[len(head) :][::-1])
    return start + sum(map(len, head)), end - sum(map(len, tail))


def _details_in(paragraphs: list[str]) -> list[str]:
    """Return those of the first paragraphs that are contact details."""
    plain = list(takewhile(_is_plain, paragraphs))
    return plain if any(_PERSON.search(_shortened(paragraph)) for paragraph in plain) else []


def _is_plain(paragraph: str) -> bool:
    """A sentence may name a path or a function, so it is no sign of code."""
    if "\n" in (text := _shortened(paragraph)):
        text = "\n".join(filterfalse(is_plainly_a_sentence, text.split("\n")))
    text = _LINK.sub("", _HEADING.sub("", text))
    is_yaml = any(key[1].rstrip(".") not in WORDS["form labels"] for key in _KEY.finditer(text))
    return not (is_yaml or _CODE.search(text) or OUTPUT_LINE.search(text))


def _shortened(paragraph: str) -> str:
    return "\n".join(line[:_MOST_CHARS] for line in paragraph.split("\n") if line.strip())


def as_words(text: str, data: Iterable[tuple[int, int]]) -> str:
    """Spell each range as one plain word of the same length, even if it has several lines."""
    parts, cursor = list[str](), 0
    for start, end in sorted(data):
        word = _HOST_AS_A_WORD if _HOST.fullmatch(text, start, end) else DATA_AS_A_WORD
        start, end = _with_wrapping(text, start, end)
        start = max(start, cursor)
        parts += [text[cursor:start], word[0] * (end - start)]
        cursor = max(cursor, end)
    return "".join([*parts, text[cursor:]])


def private_keys_as_words(text: str) -> str:
    """A key's lines would score as code wherever they stood, whichever rule is looking for it."""
    if "PRIVATE KEY" not in text:
        return text
    return as_words(text, (found for found in find_secrets(text) if text[found[0]] == "-"))


def _with_wrapping(text: str, start: int, end: int) -> tuple[int, int]:
    after = _WRAPPING_AFTER.match(text, end, end + _WIDEST_WRAPPING)
    if after is None:
        return start, end
    if before := _WRAPPING_BEFORE.search(text, max(start - _WIDEST_WRAPPING, 0), start):
        return before.start(), after.end()
    return start, after.end() if after[0].startswith("(") else end
