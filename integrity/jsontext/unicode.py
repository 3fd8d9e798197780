"""JSON can spell half a surrogate pair, which libraries written in Rust or C++ refuse."""

import re

_SURROGATE = re.compile("[\ud800-\udfff]")


def well_formed(text: str) -> str:
    """Put U+FFFD in place of each lone surrogate. Every offset stays as it was."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)
