"""The ready-made matchers. Each takes a loose candidate from RE2 and then checks it.

They prefer a miss to a false match: a timestamp, a version or a commit hash matches none.
"""

import ipaddress
import re
from collections.abc import Iterable, Sequence
from functools import cache
from string import ascii_letters

from ahocorasick_rs import AhoCorasick
from stdnum import luhn, numdb

from .ranges import DASHES, LinearRegex, Matcher, Range, Ranges, merged, number_stands_alone
from .secrets import SECRET_SIGNS, find_secrets
from .views import View

# The last range holds accents, which some letters have no composed form for.
_LETTER = r"\p{Latin}\p{Cyrillic}\p{Greek}\x{300}-\x{36f}"
_EMAIL = (
    rf"[{_LETTER}0-9][{_LETTER}0-9._%+'-]*@"
    rf"(?:[{_LETTER}0-9-]+\.)+(?:xn--[a-z0-9-]+|[{_LETTER}]{{2,}})"
)
_email_candidates = LinearRegex(_EMAIL)
# This rules out icon@2x.png, left-pad@1.3.0-beta.rc and git@host.example:path.
_NOT_A_DOMAIN = re.compile(r"@(\dx\.|v?\d+\.\d|[\w.-]+:[\w~/])")


def _find_emails(text: str) -> Ranges:
    """Find addresses in Latin, Greek or Cyrillic letters."""
    if "@" in text:
        for start, end in _email_candidates(text):
            if not _NOT_A_DOMAIN.match(text, text.index("@", start), end + 2):
                yield start, end


_PHONE_GAP = f"[ .{DASHES}]"
_PHONE = (
    rf"\+[1-9]\d{{0,14}}(?:{_PHONE_GAP}?\(\d{{1,4}}\)\d{{0,8}})?(?:{_PHONE_GAP}\d{{1,12}}){{0,6}}"
    rf"|(?:1{_PHONE_GAP}?)?\(\d{{2,5}}\){_PHONE_GAP}?\d{{3,5}}{_PHONE_GAP}?\d{{3,4}}"
    rf"|(?:1{_PHONE_GAP})?[2-9]\d\d{_PHONE_GAP}\d{{3}}{_PHONE_GAP}\d{{4}}"
    rf"|0[1-9](?:{_PHONE_GAP}\d\d){{4}}"
    rf"|0[1-9]\d{{0,3}}[ /{DASHES}]\d{{3,4}}[ {DASHES}]?\d{{3,4}}"
)
_phone_candidates = LinearRegex(_PHONE)


def _find_phones(text: str) -> Ranges:
    """Find numbers that need no country to be known: those with a `+`, and common groupings."""
    for start, end in _phone_candidates(text):
        lengths = range(11, 12) if text.startswith("+1", start) else range(10, 16)
        # Another number may follow after a space, so drop groups until the length is right.
        while end > start:
            digits = sum(map(str.isdigit, text[start:end]))
            if digits in lengths and number_stands_alone(text, start, end):
                yield start, end
                break
            end = max(text.rfind(" ", start, end), text.rfind("–", start, end))


_CARD_GAP = f"[ {DASHES}]"
_CARD = (
    rf"\d{{13,19}}|\d{{4}}{_CARD_GAP}\d{{6}}{_CARD_GAP}\d{{4,5}}"
    rf"|[2-6]\d{{3}}(?:{_CARD_GAP}\d{{4}}){{3}}"
)
_card_candidates = LinearRegex(_CARD)
_ISSUED = re.compile(
    r"4\d{12}(\d{3}){0,2}|(5[1-5]|2[2-7])\d{14}|3[47]\d{13}|3[0689]\d{12}|(35|6\d)\d{14,17}"
)


def _find_cards(text: str) -> Ranges:
    """Find numbers that have an issued prefix and length, and pass the Luhn check."""
    for start, end in _card_candidates(text):
        digits = "".join(filter(str.isdigit, text[start:end]))
        is_card = _ISSUED.fullmatch(digits) and luhn.is_valid(digits)
        if is_card and number_stands_alone(text, start, end):
            yield start, end


_IBAN_GAP = rf"(?:[ \t]{{1,2}}| ?[./{DASHES}] ?| ?\r?\n[> ]{{0,8}})?"
_IBAN_CHAR = rf"(?:{_IBAN_GAP}[A-Za-z0-9])"
# A word such as "is" or "to" often stands before a number, so only capitals may stand apart.
_IBAN_OPENING = r"(?:[A-Z]{2}[ -]?|[A-Za-z]{2})\d\d"
_IBAN = rf"\b(?:IBAN)?{_IBAN_OPENING}{_IBAN_CHAR}{{0,12}}(?:{_IBAN_GAP}\d){{4}}{_IBAN_CHAR}*"
_iban_candidates = LinearRegex(_IBAN)
_IBAN_START = re.compile(rf"(?:\b|(?<=IBAN)){_IBAN_OPENING}", re.ASCII)
_OFFICIAL_IBAN = re.compile(r"[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?")
_SEPARATOR = re.compile(r"[^A-Za-z0-9]")
_LETTERS_AS_NUMBERS = {ord(letter): str(int(letter, 36)) for letter in ascii_letters}
_HEX_DIGEST = re.compile(r"[0-9A-F]{32}|[a-f]{2}\d+[a-f][0-9a-f]*")


def _find_ibans(text: str) -> Ranges:
    """Find them as people type them: in either case, and in any groups.

    One string in 97 has the right check digits by chance. So an IBAN that is not in its official
    form must also have its country's length, and be mostly digits.
    """
    for candidate in _iban_candidates(text):
        last_end = 0
        # A candidate runs on while there are words, so it can hold a false start or several IBANs.
        for opening in _IBAN_START.finditer(text, *candidate):
            start = opening.start()
            if start >= last_end and (end := _typed_end(opening) or _official_end(opening)):
                last_end = end
                yield start, end


def _typed_end(opening: re.Match[str]) -> int | None:
    text, after_check_digits = opening.string, _rest_of_an_iban(opening[0][:2].upper())
    rest = after_check_digits.match(text, opening.end()) if after_check_digits else None
    if not rest or sum(map(str.isdigit, rest[0])) < sum(map(str.isalpha, rest[0])):
        return None
    return rest.end() if _is_iban(text, opening.start(), rest.end()) else None


@cache
def _rest_of_an_iban(country: str) -> re.Pattern[str] | None:
    """The registry gives the length of each part, as in `4!a14!n`."""
    parts = numdb.get("iban").info(country)[0][1].get("bban", "")
    size = sum(map(int, re.findall(r"\d+", parts)))
    return re.compile(rf"{_IBAN_CHAR}{{{size}}}") if size else None


def _official_end(opening: re.Match[str]) -> int | None:
    """Capitals in groups of four need no known country, since countries keep joining."""
    text, start = opening.string, opening.start()
    end = official.end() if (official := _OFFICIAL_IBAN.match(text, start)) else start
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


_V4 = r"\d{1,3}(?:\.\d{1,3}){3}"
_IP_ADDRESS = rf"(?:[0-9A-Fa-f]{{0,4}}:){{2,7}}(?:{_V4}|[0-9A-Fa-f]{{1,4}}|:)?|{_V4}(?:-{_V4})?"
_ip_candidates = LinearRegex(_IP_ADDRESS)
_SPEAKS_OF_A_VERSION = re.compile(
    r"(\b(versions?|ver|v|releases?d?|build|(up|down)graded?|firmware|kernel|driver"
    r"|chrome|chromium|firefox|safari|opera)\b\W*"
    r"((is|was|to|from|of|number|and|or|\d[\d.]+)\W+){0,4}|[=<>~]=\s*)$",
    re.IGNORECASE,
)


def _find_ip_addresses(text: str) -> Ranges:
    """Find those that point at somebody. `0.0.0.0` and loopback are the same for everyone."""
    for start, end in _ip_candidates(text):
        end -= text.endswith(":", start, end) and not text.endswith("::", start, end)
        before = text[max(start - 48, 0) : start]
        if number_stands_alone(text, start, end):
            # Each end of a range is an address of its own.
            for candidate in text[start:end].split("-"):
                if _is_address(candidate, before):
                    yield start, start + len(candidate)
                start += len(candidate) + 1


def _is_address(candidate: str, before: str) -> bool:
    try:
        address = ipaddress.ip_address(candidate)
    except ValueError:
        return False
    if isinstance(address, ipaddress.IPv6Address):
        if address.ipv4_mapped is None:
            # `a::b`, `Face::add` and the slice `1::2` are valid addresses too.
            first = candidate.partition(":")[0]
            is_routed = len(first) == 4 and first[0] in "23fF"
            return is_routed and not candidate.replace(":", "").isalpha()
        address = address.ipv4_mapped
    is_anybodys = address.is_loopback or address.is_unspecified
    return not (is_anybodys or _SPEAKS_OF_A_VERSION.search(before))


class Preset:
    """Gives a matcher the plain view of each text, so the matcher knows only one spelling.

    The `signs`, if there are any, are RE2 patterns. It finds nothing in a text that has none.
    """

    def __init__(self, find: Matcher, *signs: str, finds_keys: bool = False) -> None:
        self._find, self.signs, self.finds_keys = find, signs, finds_keys

    def __call__(self, text: str) -> Iterable[Range]:
        return self._find(text) if text.isascii() else View(text).plain().find(self._find)


PRESETS: dict[str, Matcher] = {
    "email": Preset(_find_emails, _EMAIL),
    "phone": Preset(_find_phones, _PHONE),
    "credit-card": Preset(_find_cards, _CARD),
    "iban": Preset(_find_ibans, _IBAN),
    "ip-address": Preset(_find_ip_addresses, _IP_ADDRESS),
    "secret": Preset(find_secrets, *SECRET_SIGNS, finds_keys=True),
}


def secrets_and(passwords: Sequence[str]) -> Matcher:
    """Make the `secret` preset that also finds these, except inside a longer word."""
    find_known = AhoCorasick(passwords).find_matches_as_indexes

    def find(text: str) -> Iterable[Range]:
        known = [(start, end) for _, start, end in find_known(text, overlapping=True)]
        alone = [
            (a, b) for a, b in known if not (text[a - 1 : a].isalnum() or text[b : b + 1].isalnum())
        ]
        return merged([*find_secrets(text), *alone])

    return Preset(find, finds_keys=True)


def phones_of(regions: Sequence[str]) -> Matcher:
    """Make the `phone` preset that also finds the national forms of these countries."""
    # Only those who name a region pay for loading `phonenumbers`.
    from .national_phones import NationalPhones

    find_national = NationalPhones(regions)
    return Preset(
        lambda text: merged([*_find_phones(text), *find_national(text)]), _PHONE, find_national.row
    )
