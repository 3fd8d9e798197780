"""These matchers are ready-made. Each takes a loose candidate from RE2 and then checks it.

They prefer a miss to a false match: a timestamp, a version or a commit hash matches none.
"""

import ipaddress
import re
from collections.abc import Callable, Iterable, Iterator

from .pattern import Pattern
from .secrets import find_secrets

Matcher = Callable[[str], Iterable[tuple[int, int]]]
Ranges = Iterator[tuple[int, int]]

_LETTER = r"\p{Latin}\p{Cyrillic}\p{Greek}"
_EMAIL = Pattern(
    rf"[{_LETTER}0-9][{_LETTER}0-9._%+'-]*@(?:[{_LETTER}0-9-]+\.)+(?:xn--[a-z0-9-]+|[{_LETTER}]{{2,}})"
)
# This rules out icon@2x.png, left-pad@1.3.0-beta.rc and git@host.example:path.
_NOT_A_DOMAIN = re.compile(r"@(\dx\.|v?\d+\.\d|[\w.-]+:[\w~/])")

_PHONE = Pattern(
    r"\+[1-9]\d{0,14}(?:[ .-]?\(\d{1,4}\)\d{0,8})?(?:[ .-]\d{1,12}){0,6}"
    r"|(?:1[ .-]?)?\(\d{2,5}\)[ .-]?\d{3,5}[ .-]?\d{3,4}"
    r"|(?:1[ .-])?[2-9]\d\d[ .-]\d{3}[ .-]\d{4}"
    r"|0[1-9](?:[ .-]\d\d){4}"
    r"|0[1-9]\d{0,3}[ /-]\d{3,4}[ -]?\d{3,4}"
)

_CARD = Pattern(r"\d{13,19}|\d{4}[ -]\d{6}[ -]\d{4,5}|[2-6]\d{3}(?:[ -]\d{4}){3}")
_ISSUED = re.compile(
    r"4\d{12}(\d{3}){0,2}|(5[1-5]|2[2-7])\d{14}|3[47]\d{13}|3[0689]\d{12}|(35|6\d)\d{14,17}"
)

_IBAN = Pattern(r"[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?")
_HEX_DIGEST = re.compile(r"[0-9A-F]{32}")

_ADDRESS = Pattern(
    r"(?:[0-9A-Fa-f]{0,4}:){2,7}(?:\d{1,3}(?:\.\d{1,3}){3}|[0-9A-Fa-f]{1,4}|:)?"
    r"|\d{1,3}(?:\.\d{1,3}){3}"
)
_SPEAKS_OF_A_VERSION = re.compile(
    r"(\b(versions?|ver|v|releases?d?|build|(up|down)graded?|firmware|kernel|driver"
    r"|chrome|chromium|firefox|safari|opera)\b\W*"
    r"((is|was|to|from|of|number|and|or|\d[\d.]+)\W+){0,4}|[=<>~]=\s*)$",
    re.IGNORECASE,
)

_RUNS_IN = re.compile(r"([A-Za-z0-9_+]|[A-Za-z0-9][.-]|\d[:/])\Z")
_RUNS_ON = re.compile(r"[A-Za-z0-9_]|[.-]\d")


def _stands_alone(text: str, start: int, end: int) -> bool:
    return not (_RUNS_IN.search(text[max(start - 2, 0) : start]) or _RUNS_ON.match(text, end))


def find_emails(text: str) -> Ranges:
    if "@" in text:
        for start, end in _EMAIL(text):
            if not _NOT_A_DOMAIN.match(text, text.index("@", start), end + 2):
                yield start, end


def _shortenings(text: str, start: int, end: int) -> Iterator[tuple[str, int]]:
    """Yield a candidate's letters and digits with its end, then again without each last group."""
    while end > start:
        if _stands_alone(text, start, end):
            yield "".join(filter(str.isalnum, text[start:end])), end
        end = text.rfind(" ", start, end)


def _find_phones(text: str) -> Ranges:
    for start, longest in _PHONE(text):
        lengths = range(11, 12) if text.startswith("+1", start) else range(10, 16)
        for digits, end in _shortenings(text, start, longest):
            if len(digits) in lengths:
                yield start, end
                break


def _passes_luhn(digits: str) -> bool:
    doubled = (sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return (sum(map(int, digits[::-2])) + sum(doubled)) % 10 == 0


def _find_cards(text: str) -> Ranges:
    for start, end in _CARD(text):
        digits = "".join(filter(str.isdigit, text[start:end]))
        if _ISSUED.fullmatch(digits) and _passes_luhn(digits) and _stands_alone(text, start, end):
            yield start, end


def _find_ibans(text: str) -> Ranges:
    for start, longest in _IBAN(text):
        for iban, end in _shortenings(text, start, longest):
            number = int("".join(str(int(char, 36)) for char in iban[4:] + iban[:4]))
            if len(iban) >= 15 and number % 97 == 1 and not _HEX_DIGEST.fullmatch(iban):
                yield start, end
                break


def _is_address(candidate: str, before: str) -> bool:
    try:
        address = ipaddress.ip_address(candidate)
    except ValueError:
        return False
    if address.version == 4:
        return not _SPEAKS_OF_A_VERSION.search(before)
    # `a::b`, `Face::add` and the slice `1::2` are valid addresses too.
    return address.is_loopback or candidate.startswith("::ffff:") or _is_routed(candidate)


def _is_routed(candidate: str) -> bool:
    first = candidate.partition(":")[0]
    return len(first) == 4 and first[0] in "23fF" and not candidate.replace(":", "").isalpha()


def _find_addresses(text: str) -> Ranges:
    for start, end in _ADDRESS(text):
        end -= text.endswith(":", start, end) and not text.endswith("::", start, end)
        before = text[max(start - 48, 0) : start]
        if _stands_alone(text, start, end) and _is_address(text[start:end], before):
            yield start, end


PRESETS: dict[str, Matcher] = {
    "email": find_emails,
    "phone": _find_phones,
    "credit-card": _find_cards,
    "iban": _find_ibans,
    "ip-address": _find_addresses,
    "secret": find_secrets,
}
