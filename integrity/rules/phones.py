"""Find phone numbers that need no country to be known: those with a `+`, and common groupings."""

from .linear_regex import LinearRegex
from .ranges import Ranges
from .word_edges import number_stands_alone

DASHES = "–ー-"
"""Editors put an en dash between digits, and Japanese keyboards a long vowel mark.

This must come last in a character class, where its hyphen does not make a range.
"""

_GAP = f"[ .{DASHES}]"
_PHONE = LinearRegex(
    rf"\+[1-9]\d{{0,14}}(?:{_GAP}?\(\d{{1,4}}\)\d{{0,8}})?(?:{_GAP}\d{{1,12}}){{0,6}}"
    rf"|(?:1{_GAP}?)?\(\d{{2,5}}\){_GAP}?\d{{3,5}}{_GAP}?\d{{3,4}}"
    rf"|(?:1{_GAP})?[2-9]\d\d{_GAP}\d{{3}}{_GAP}\d{{4}}"
    rf"|0[1-9](?:{_GAP}\d\d){{4}}"
    rf"|0[1-9]\d{{0,3}}[ /{DASHES}]\d{{3,4}}[ {DASHES}]?\d{{3,4}}"
)


def find_phones(text: str) -> Ranges:
    for start, end in _PHONE(text):
        lengths = range(11, 12) if text.startswith("+1", start) else range(10, 16)
        # Another number may follow after a space, so drop groups until the length is right.
        while end > start:
            digits = sum(map(str.isdigit, text[start:end]))
            if digits in lengths and number_stands_alone(text, start, end):
                yield start, end
                break
            end = max(text.rfind(" ", start, end), text.rfind("–", start, end))
