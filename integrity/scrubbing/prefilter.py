"""Tell from a piece's raw bytes that no rule can match anywhere in it, so it need not be parsed.

A rule reads a text in several ways: as it is, with its JSON and other escapes undone, without
colour codes, and in a plain spelling. In a piece that is ASCII, and has no escape that could spell
a letter or join two, and no base64, every reading has the same runs of letters and digits as the
bytes do. Each matcher can then answer for itself from those. In any doubt, the piece is read in
full.
"""

import re
from collections.abc import Callable, Sequence

from ahocorasick_rs import BytesAhoCorasick

from ..rules.ranges import Screened
from ..rules.rule import Rule

_MAY_SPELL_A_LETTER = re.compile(rb"\\(?:[ux]|033)|%[0-7c-f][0-9a-f]|&(?:#|[a-z]{3,8};)").match
_openings_of_escapes = BytesAhoCorasick(
    [b"\\u", b"\\x", b"\\033", b"&", *(b"%%%c" % digit for digit in b"01234567cdef")]
).find_matches_as_indexes
_names_of_base64 = BytesAhoCorasick([b";base64,", b'data"', b'bytes"']).find_matches_as_indexes
_brackets_in = BytesAhoCorasick([b"[", b"{"]).find_matches_as_indexes

_LARGEST_PIECE = 1024 * 1024
"""Every match is listed, which could take much memory for a larger one."""


def prefilter_for(rules: Sequence[Rule], depth: int) -> Callable[[bytes], bool] | None:
    """Return a test that says yes to a piece that is certain to need no reading, if there is one.

    The piece must be valid JSON. One that might be nested more than `depth` deep is never passed.
    """
    finders: list[object] = [rule.find for rule in rules]
    screens = [find.may_match for find in finders if isinstance(find, Screened) and find.may_match]
    if len(screens) < len(rules):
        return None

    def is_unmatched(raw: bytes) -> bool:
        if len(raw) > _LARGEST_PIECE or not raw.isascii():
            return False
        lowered = raw.lower()
        if _names_of_base64(lowered):
            return False
        for may_match in screens:
            if may_match(lowered):
                return False
        for _, start, _ in _openings_of_escapes(lowered):
            if _MAY_SPELL_A_LETTER(lowered, start):
                return False
        return _is_shallow(raw, depth)

    return is_unmatched


def _is_shallow(raw: bytes, depth: int) -> bool:
    """Its depth is at most the number of its brackets, most of which are inside strings."""
    if len(raw) <= 2 * depth or len(_brackets_in(raw)) <= depth:
        return True
    outside = b"".join(raw.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')[::2])
    return len(_brackets_in(outside)) <= depth
