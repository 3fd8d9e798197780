"""Find IP addresses that point at somebody. `0.0.0.0` and loopback are the same for everyone."""

import ipaddress
import re

from .linear_regex import LinearRegex
from .ranges import Ranges
from .word_edges import number_stands_alone

_V4 = r"\d{1,3}(?:\.\d{1,3}){3}"
_ADDRESS = LinearRegex(
    rf"(?:[0-9A-Fa-f]{{0,4}}:){{2,7}}(?:{_V4}|[0-9A-Fa-f]{{1,4}}|:)?|{_V4}(?:-{_V4})?"
)
_SPEAKS_OF_A_VERSION = re.compile(
    r"(\b(versions?|ver|v|releases?d?|build|(up|down)graded?|firmware|kernel|driver"
    r"|chrome|chromium|firefox|safari|opera)\b\W*"
    r"((is|was|to|from|of|number|and|or|\d[\d.]+)\W+){0,4}|[=<>~]=\s*)$",
    re.IGNORECASE,
)


def find_ip_addresses(text: str) -> Ranges:
    for start, end in _ADDRESS(text):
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
            return _is_routed(candidate)
        address = address.ipv4_mapped
    return not (
        address.is_loopback or address.is_unspecified or _SPEAKS_OF_A_VERSION.search(before)
    )


def _is_routed(candidate: str) -> bool:
    """`a::b`, `Face::add` and the slice `1::2` are valid addresses too."""
    first = candidate.partition(":")[0]
    return len(first) == 4 and first[0] in "23fF" and not candidate.replace(":", "").isalpha()
