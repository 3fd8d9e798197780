"""Cut a valid RE2 pattern into tokens, so that it can be rewritten one token at a time."""

import re
from typing import NamedTuple

import re2

_TOKEN = re.compile(
    r"""
    \\Q(?P<quoted>.*?)(?:\\E|\Z)
    | (?P<structure> \(\?P?<\w+> | \(\?[a-zA-Z-]*[:)] | \{\d+(?:,\d*)?\} | \\[bBAz] | [()|*+?^$] )
    | \[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]])*\]
    | \\[pPx]\{[^}]*\} | \\[pP]. | \\x.. | \\[0-7]{1,3} | \\.
    | .
    """,
    re.VERBOSE | re.DOTALL,
)


class Token(NamedTuple):
    source: str

    is_character: bool
    """It matches one character. Any other token is a bracket, a repeat or an assertion."""


def tokens(pattern: str) -> list[Token]:
    found: list[Token] = []
    for token in _TOKEN.finditer(pattern):
        if token["quoted"] is None:
            found.append(Token(token[0], is_character=not token["structure"]))
        else:
            found += [Token(re2.escape(char), is_character=True) for char in token["quoted"]]
    return found
