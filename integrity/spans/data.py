"""Hide keys, numbers and addresses from the layers. Their looks say nothing about their line."""

import re
from collections.abc import Iterable

from ..rules.secrets import find_secrets

DATA_AS_A_WORD = "xxxxxx"
"""An email address, a number or a key is spelled like this, at its own length."""

# An IP address is as much at home in a config file as in a form, so it gets another spelling.
_HOST_AS_A_WORD = "zzzzzz"
_HOST = re.compile(r"\d{1,3}(?:\.\d{1,3}){3}|[\da-fA-F]*:[\da-fA-F:.]+")

# Around a word, these would make a tag, a call, an identifier or a statement of it.
_WRAPPING_BEFORE = re.compile(r"(?:<(?:mailto:|tel:)?|(?<!\w)_++)\Z")
_WRAPPING_AFTER = re.compile(r">|_++(?!\w)|\([A-Za-z]{1,12}\)")
_WIDEST_WRAPPING = 40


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
