"""Find IBANs as people type them: in either case, and in any groups.

One string in 97 has the right check digits by chance. So an IBAN that is not in its official form
must also have its country's length, and be mostly digits.
"""

import re
from string import ascii_letters

from .linear_regex import LinearRegex
from .phones import DASHES
from .ranges import Ranges
from .word_edges import number_stands_alone

_COUNTRIES_BY_LENGTH = {
    15: "NO",
    16: "BE",
    18: "DK FI FK FO GL NL SD",
    19: "MK SI",
    20: "AT BA EE KZ LT LU MN XK",
    21: "CH HR LI LV",
    22: "BG BH CR DE GB GE IE ME RS VA",
    23: "AE GI IL IQ OM SO TL",
    24: "AD CZ ES MD PK RO SA SE SK TN VG",
    25: "LY PT ST",
    26: "IS TR",
    27: "BI DJ FR GR IT MC MR SM",
    28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
    29: "BR EG PS QA UA",
    30: "JO KW MU YE",
    31: "MT SC",
    32: "LC",
    33: "RU",
}
_LENGTHS = {code: size for size, codes in _COUNTRIES_BY_LENGTH.items() for code in codes.split()}

_GAP = rf"(?:[ \t]{{1,2}}| ?[./{DASHES}] ?| ?\r?\n[> ]{{0,8}})?"
_NEXT = rf"(?:{_GAP}[A-Za-z0-9])"
# A word such as "is" or "to" often stands before a number, so only capitals may stand apart.
_OPENING = r"(?:[A-Z]{2}[ -]?|[A-Za-z]{2})\d\d"
_CANDIDATE = LinearRegex(rf"\b(?:IBAN)?{_OPENING}{_NEXT}{{0,12}}(?:{_GAP}\d){{4}}{_NEXT}*")
_START = re.compile(rf"(?:\b|(?<=IBAN)){_OPENING}", re.ASCII)
_AFTER_CHECK_DIGITS = {size: re.compile(rf"{_NEXT}{{{size - 4}}}") for size in _COUNTRIES_BY_LENGTH}
_OFFICIAL = re.compile(r"[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?")
_SEPARATOR = re.compile(r"[^A-Za-z0-9]")
_LETTERS_AS_NUMBERS = {ord(letter): str(int(letter, 36)) for letter in ascii_letters}
_HEX_DIGEST = re.compile(r"[0-9A-F]{32}|[a-f]{2}\d+[a-f][0-9a-f]*")


def find_ibans(text: str) -> Ranges:
    for candidate in _CANDIDATE(text):
        last_end = 0
        # A candidate runs on while there are words, so it can hold a false start or several IBANs.
        for opening in _START.finditer(text, *candidate):
            start = opening.start()
            if start >= last_end and (end := _typed_end(opening) or _official_end(opening)):
                last_end = end
                yield start, end


def _typed_end(opening: re.Match[str]) -> int | None:
    text, size = opening.string, _LENGTHS.get(opening[0][:2].upper())
    rest = _AFTER_CHECK_DIGITS[size].match(text, opening.end()) if size else None
    if not rest or sum(map(str.isdigit, rest[0])) < sum(map(str.isalpha, rest[0])):
        return None
    return rest.end() if _is_iban(text, opening.start(), rest.end()) else None


def _official_end(opening: re.Match[str]) -> int | None:
    """Capitals in groups of four need no known country, since countries keep joining."""
    text, start = opening.string, opening.start()
    end = official.end() if (official := _OFFICIAL.match(text, start)) else start
    while end > start:
        if _is_iban(text, start, end):
            return end
        end = text.rfind(" ", start, end)
    return None


def _is_iban(text: str, start: int, end: int) -> bool:
    label = next((label for label in ("IBAN", "IBAN-") if text.endswith(label, 0, start)), "")
    if not number_stands_alone(text, start - len(label), end):
        return False
    iban = _SEPARATOR.sub("", text[start:end])
    number = int((iban[4:] + iban[:4]).translate(_LETTERS_AS_NUMBERS))
    return len(iban) >= 15 and number % 97 == 1 and not _HEX_DIGEST.fullmatch(text, start, end)
