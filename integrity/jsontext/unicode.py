"""JSON allows some characters that other programs cannot take."""

import re

_SURROGATE = re.compile("[\ud800-\udfff]")
"""Libraries written in Rust or C++ refuse half a surrogate pair."""

LINE_BREAKS = "\x85\u2028\u2029"
"""JSON allows these unescaped, but some SDKs cut a stream's line at them."""


def well_formed(text: str) -> str:
    """Put U+FFFD in place of each lone surrogate. Every offset stays as it was."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)
