"""Tell the slips that somebody asked for or owned up to, as in "replace `var` with `const`".

The same tidying is done in many conversations, so it would add up just as a router's habit does.
To name the word is not enough: a model that was never shown `continue` says that it is missing.
"""

import re
from collections.abc import Sequence
from itertools import islice

from ..quoted import Stance
from ..slips import Echo, is_an_ordinary_edit

_VERBS = "remov|delet|replac|chang|renam|eliminat|dropp?|stripp?|swapp?|convert|switch"
_BY_THE_SPEAKER = r"(?:^[\W\d]*|\b(?:I|we)(?:['\u2019]ve| have)?(?: also)? )"
"""A model that says "you dropped the `continue`" is telling of the very loss."""

_BEFORE_THE_WORD = re.compile(
    rf"(?im)(?:\b(?:{_VERBS})(?:e|ing)?|{_BY_THE_SPEAKER}(?:{_VERBS})ed"
    r"|instead of|rather than|rid of|no need for|redundant|unnecessary|needless)"
    r"(?: (?:the|an?|all|any|every|each|both|of|from|keyword|word|uses?|unused|extra))*[ `'\"*]+\Z"
)
_AFTER_THE_WORD = re.compile(
    r"(?i)[`'\"*]*(?: \w+){0,2}? (?:(?:is|are|was|were) (?:redundant|unnecessary|not needed"
    r"|no longer needed)|does nothing|has no effect)"
)
_CHARS_BEFORE = 60
_MOST_MENTIONS = 50


def was_meant(echo: Echo, said: Sequence[str]) -> bool:
    """An anchor is never changed on purpose, and nobody tidies a word into a filter's mark."""
    if not echo.slip or echo.stance in (Stance.ANCHOR, Stance.DIFF):
        return False
    if echo.slip.instead and not is_an_ordinary_edit(echo.slip.instead):
        return False
    return any(_gives_up(echo.slip.lost, text) for text in said)


def _gives_up(word: str, text: str) -> bool:
    mentions = islice(re.finditer(rf"\b{re.escape(word)}\b", text), _MOST_MENTIONS)
    return any(
        _BEFORE_THE_WORD.search(text, max(found.start() - _CHARS_BEFORE, 0), found.start())
        or _AFTER_THE_WORD.match(text, found.end())
        for found in mentions
    )
