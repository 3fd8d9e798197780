"""Find email addresses in Latin, Greek or Cyrillic letters."""

import re

from .linear_regex import LinearRegex
from .ranges import Ranges

# The last range holds accents, which some letters have no composed form for.
_LETTER = r"\p{Latin}\p{Cyrillic}\p{Greek}\x{300}-\x{36f}"
_EMAIL = LinearRegex(
    rf"[{_LETTER}0-9][{_LETTER}0-9._%+'-]*@(?:[{_LETTER}0-9-]+\.)+(?:xn--[a-z0-9-]+|[{_LETTER}]{{2,}})"
)
# This rules out icon@2x.png, left-pad@1.3.0-beta.rc and git@host.example:path.
_NOT_A_DOMAIN = re.compile(r"@(\dx\.|v?\d+\.\d|[\w.-]+:[\w~/])")

_A_DOMAIN = re.compile(rb"@[a-z0-9-]+\.[a-z0-9-]")


def may_hold_an_email(lowered: bytes) -> bool:
    return b"@" in lowered and _A_DOMAIN.search(lowered) is not None


def find_emails(text: str) -> Ranges:
    if "@" in text:
        for start, end in _EMAIL(text):
            if not _NOT_A_DOMAIN.match(text, text.index("@", start), end + 2):
                yield start, end
