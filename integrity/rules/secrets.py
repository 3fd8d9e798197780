"""Find keys, passwords in URLs and secrets that are given to a name, in one pass over a text."""

import re
from collections.abc import Callable

import re2

from .assigned_secrets import ASSIGNMENTS, find_assigned_secrets
from .assigned_values import is_stood_in_for
from .chosen_passwords import BEFORE_A_PASSWORD, find_chosen_passwords
from .key_formats import PREFIXED_KEYS, PRIVATE_KEY, PRIVATE_KEY_OPENING
from .linear_regex import LinearRegex
from .ranges import Range, Ranges, merged
from .url_passwords import LOGIN, MAY_BE_A_LOGIN, find_url_passwords

_KEYS = "|".join([PRIVATE_KEY, *PREFIXED_KEYS.values()])
_KEY = LinearRegex(_KEYS, longest=True)
_CANDIDATE = LinearRegex(f"{_KEYS}|{LOGIN}|{ASSIGNMENTS}|{BEFORE_A_PASSWORD}", longest=True)
# Most candidates are only a name such as `password=`, which is too short to hold a key.
_FEWEST_CHARS_WITH_A_KEY = 20
# The "sk-" in "risk-assessment-…" is inside a word. One after an escape such as %20 is not.
_INSIDE_A_WORD = re.compile(r"(?<!\\)(?<!%\w)(?<!\\u\w{3})[A-Za-z0-9]")
_WORDS_AFTER_A_PREFIX = re.compile(r"(sk|gl[a-z]+)(-[a-z]{1,14})+|AQ\.[A-Za-z]+(_[A-Za-z]+){3,}")


def find_secrets(text: str) -> Ranges:
    """The ranges are sorted and disjoint."""
    found: list[Range] = []
    for start, end in _CANDIDATE(text):
        if end - start >= _FEWEST_CHARS_WITH_A_KEY:
            found += _find_keys(text, start, end)
            found += find_assigned_secrets(text, start, end)
        found += find_url_passwords(text, start, end)
        found += find_chosen_passwords(text, start, end)
    for start, end in merged(found) if found else ():
        if not is_stood_in_for(text[start:end]):
            yield start, end


def _find_keys(text: str, candidate_start: int, candidate_end: int) -> Ranges:
    for found in _KEY(text[candidate_start:candidate_end]):
        start, end = candidate_start + found[0], candidate_start + found[1]
        joined = start > 0 and text[start] != "-" and _INSIDE_A_WORD.match(text, start - 1)
        if not joined and not _WORDS_AFTER_A_PREFIX.fullmatch(text, start, end):
            yield start, end


def may_hold_a_secret(also: str) -> Callable[[bytes], bool]:
    """Make a quick first test of raw bytes, which also says yes to the pattern `also`.

    It says yes to every text in which `find_secrets` finds something, and to that text as JSON.
    """
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    patterns = re2.Set.SearchSet(options)
    signs = [PRIVATE_KEY_OPENING, *PREFIXED_KEYS.values(), MAY_BE_A_LOGIN, ASSIGNMENTS]
    patterns.Add("|".join([*signs, BEFORE_A_PASSWORD, also]).encode())
    patterns.Compile()
    return lambda raw: bool(patterns.Match(raw))
