"""Tell from the bytes of some JSON, in one pass, that no rule can match in it.

A rule reads a text in several ways: as it is, with its JSON and other escapes undone, without
margins and colour codes, and in a plain spelling. Unless an escape or a character could spell a
letter or join two, every reading has the same letters and digits as the bytes do, and only what
lies between them differs. So each matcher's own patterns are loosened to take any spelling of that.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache
from html.entities import html5

import re2
from ahocorasick_rs import BytesAhoCorasick

from ..rules.pattern import STRUCTURE, Pattern, tokens_of
from ..rules.presets import Preset
from ..rules.rule import Rule
from ..rules.views import keeps_its_letters
from ..rules.words import Words
from .output import SECRET_COLUMN

IsUnmatched = Callable[[bytes], bool]

_LARGEST = 1024 * 1024
"""Every listed word is noted, which could take much memory in a larger piece."""

_OPENING_BYTES = 2048
_MOST_SEARCH_BYTES = 64 * 1024 * 1024

_IN_BASE64 = r"(?:[\w+/=-]|\\[/rn]|\\u00[23][[:xdigit:]])"
# A field that is named for it may hold a little base64, and any other one a lot.
_BASE64 = (
    rf'(?i:data|bytes|encoded|images?|audio|url|result)"\s*:\s*(?:\[\s*"|"{_IN_BASE64}+")'
    rf'|;base64|"{_IN_BASE64}{{100}}'
)

_ASCII_ENTITIES = {name: char for name, char in html5.items() if char.isascii() and ";" in name}
_ESCAPED_OR_WIDE = r"(?:\\+u[[:xdigit:]]{2}|\\+x|%)[[:xdigit:]]{2}|&#?\w+;|[\x80-\xff]"
_NEEDS_A_LOOK = rf"{_ESCAPED_OR_WIDE}|\\033"

# These are the signs of a patch, an indent, and any word that ends as a number or a place does.
_ANY_MARGIN = rf"(?:[ +>|-]|\\+t|{_ESCAPED_OR_WIDE}|(?:[^ \\]|\\[\\/u])*[\d:-])*"
_BEHIND_BACKSLASHES = {
    "\n": f"n{_ANY_MARGIN}",
    "\r": "r",
    "\t": "t",
    "\b": "b",
    "\f": "f",
    '"': '"',
    "/": "/",
    "\\": r"\\",
}
_NOT_IN_AN_ESCAPE = r"(?:^|[^\\])(?:\\\\)*"

_ASCII = "".join(map(chr, range(128)))
_ASSERTIONS = ("^", "$", r"\b", r"\B", r"\A", r"\z")
_MAY_GO_BEYOND_ASCII = re.compile(r"[^\0-\x7f]|\\[pPxwWSDC0-7]|\[:?\^|^\.$").search
_HAS_A_HIGH_LIMIT = re.compile(r"\{(\d+),(?:[5-9]|\d\d+)\}").fullmatch
_LETS_A_DOT_END_A_LINE = re.compile(r"\(\?[imU]*s").search

_brackets_in = BytesAhoCorasick([b"[", b"{"]).find_matches_as_indexes


def prefilter_for(rules: Sequence[Rule], depth: int) -> IsUnmatched:
    """Return a test that says yes only where no rule can match.

    It takes valid JSON. What might be nested more than `depth` deep is never passed.
    """
    signs, screens, has_wide_words = list[str](), [], False
    for find in (rule.find for rule in rules):
        if isinstance(find, Words) and find.may_match:
            screens.append(find.may_match)
            # Its screen cannot read an escape, nor fold the case of a letter beyond ASCII.
            has_wide_words |= not all(map(str.isascii, find.listed))
        elif isinstance(find, Preset | Pattern) and find.signs:
            signs += find.signs
        else:
            return lambda _: False
    signs += [SECRET_COLUMN] * any(rule.finds_keys for rule in rules)
    if (search := _search_for(*signs)) is None:
        return lambda _: False

    def is_unmatched(raw: bytes) -> bool:
        if len(raw) > _LARGEST:
            return False
        # A search reads on past what it finds, and is slowest where it finds most.
        if len(raw) > 8 * _OPENING_BYTES:
            opening = raw[:_OPENING_BYTES]
            if any(screen(opening.lower()) for screen in screens) or any(search(opening) or ()):
                return False
        lowered = raw.lower() if screens else raw
        for may_match in screens:
            if may_match(lowered):
                return False
        if (found := search(raw)) and (any(found) or has_wide_words or not keeps_its_letters(raw)):
            return False
        return len(raw) <= 2 * depth or _is_shallow(raw, depth)

    return is_unmatched


@cache
def _search_for(*signs: str) -> Callable[[bytes], list[int] | None] | None:
    """The search lists which patterns it finds. Only the first, number 0, may prove harmless."""
    options = re2.Options()
    options.encoding, options.max_mem = re2.Options.Encoding.LATIN1, _MOST_SEARCH_BYTES
    options.log_errors = False
    patterns = re2.Set.SearchSet(options)
    try:
        patterns.Add(_NEEDS_A_LOOK)
        patterns.Add(_BASE64)
        if signs:
            patterns.Add(f"{_NOT_IN_AN_ESCAPE}(?:{'|'.join(map(_loosened, signs))})")
        patterns.Compile()
    except re2.error:  # A pattern near RE2's limit on size has no room to grow.
        return None
    return patterns.Match  # type: ignore[no-any-return]  # re2 has no types


def _loosened(pattern: str) -> str:
    flags = "s" if _LETS_A_DOT_END_A_LINE(pattern) else ""
    return f"(?:{''.join(_in_any_spelling(token, flags) for token in tokens_of(pattern))})"


@cache
def _in_any_spelling(token: str, flags: str) -> str:
    """Rewrite one token of a pattern to match, in JSON, whatever it would match in a reading."""
    if token in _ASSERTIONS:
        return "(?:)"
    if repeat := _HAS_A_HIGH_LIMIT(token):
        # Counting up to it from every possible start would make the search very slow.
        return f"{{{repeat[1]},}}"
    if (token.isascii() and token.isalnum()) or STRUCTURE.fullmatch(token):
        return "(?:" if token.endswith(">") else token  # Two rules may name a group alike.
    # Some letters beyond ASCII are a case of one within it.
    is_wide = _MAY_GO_BEYOND_ASCII(token)
    chars = "".join(re2.findall(f"(?{flags}:{token}{f'|(?i){token}' if is_wide else ''})", _ASCII))
    as_they_are = "".join(f"\\x{ord(char):02x}" for char in chars if char != "\\")
    spellings = [f"[{as_they_are}]"] if as_they_are else []
    spellings += [rf"\\+{code}" for char, code in _BEHIND_BACKSLASHES.items() if char in chars]
    if is_wide:
        spellings.append(f"(?:{_ESCAPED_OR_WIDE})+")
    elif not chars.isalnum():
        spellings.append(_escaped(chars))
    if "'" in chars:
        spellings.append(f"(?:'|{_escaped(chars)}){{2}}")  # SQL doubles it.
    return f"(?:{'|'.join(spellings)})"


def _escaped(chars: str) -> str:
    codes = "|".join(f"{ord(char):02x}" for char in chars if not char.isalnum())
    names = "".join(f"|&{name}" for name, char in _ASCII_ENTITIES.items() if char in chars)
    return rf"(?:\\+(?:u00|x)|%)(?i:{codes})|&#\w+;{names}"


def _is_shallow(raw: bytes, depth: int) -> bool:
    """Its depth is at most the number of its brackets, most of which are inside strings."""
    if len(_brackets_in(raw)) <= depth:
        return True
    outside = b"".join(raw.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')[::2])
    return len(_brackets_in(outside)) <= depth
