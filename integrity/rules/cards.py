"""Find card numbers that have an issued prefix and length, and pass the Luhn check."""

import re

from .linear_regex import LinearRegex
from .phones import DASHES
from .ranges import Ranges
from .word_edges import number_stands_alone

_GAP = f"[ {DASHES}]"
_CARD = LinearRegex(
    rf"\d{{13,19}}|\d{{4}}{_GAP}\d{{6}}{_GAP}\d{{4,5}}|[2-6]\d{{3}}(?:{_GAP}\d{{4}}){{3}}"
)
_ISSUED = re.compile(
    r"4\d{12}(\d{3}){0,2}|(5[1-5]|2[2-7])\d{14}|3[47]\d{13}|3[0689]\d{12}|(35|6\d)\d{14,17}"
)


def find_cards(text: str) -> Ranges:
    for start, end in _CARD(text):
        digits = "".join(filter(str.isdigit, text[start:end]))
        is_card = _ISSUED.fullmatch(digits) and _passes_luhn(digits)
        if is_card and number_stands_alone(text, start, end):
            yield start, end


def _passes_luhn(digits: str) -> bool:
    doubled = (sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return (sum(map(int, digits[::-2])) + sum(doubled)) % 10 == 0
