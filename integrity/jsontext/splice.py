"""Write edits into JSON as it was spelled.

Every byte outside an edit is copied and never re-encoded, so numbers, key order, escapes and
unknown fields survive, and equal input gives equal output.
"""

import json
import re
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain, pairwise
from operator import itemgetter
from typing import NamedTuple

from ..edits import Edit, EditedString
from .values import LINE_BREAKS

# Each of these spells one character. A surrogate pair is one character too.
_ESCAPE = re.compile(r"\\(?:u[dD][89abAB]..\\u[dD][c-fC-F]..|u....|.)")


_encode = json.JSONEncoder(ensure_ascii=False).encode

_ESCAPED_BREAKS = {code: f"\\u{code:04x}" for code in map(ord, LINE_BREAKS)}

Patch = tuple[int, int, bytes]
"""The start and the end of a range of bytes, and what takes its place."""


class StringEdits(NamedTuple):
    """Edits to the string whose opening quote is at `offset` in a JSON text."""

    pointer: str
    offset: int
    edits: Sequence[Edit]


def patches_and_declaration(
    source: str, changes: Sequence[StringEdits]
) -> tuple[list[Patch], list[EditedString]]:
    """Return what to splice in, and what the splice check is to hold the result to."""
    places = chain.from_iterable(_edges_of(source, offset, edits) for _, offset, edits in changes)
    edges = byte_offsets(source, list(places))
    replacements = [edit.replacement for change in changes for edit in change.edits]
    spelled = {text: _as_bytes(text) for text in set(replacements)}
    patches = list(
        zip(edges[::2], edges[1::2], map(spelled.__getitem__, replacements), strict=True)
    )
    byte_starts = byte_offsets(source, [change.offset for change in changes])
    return patches, [
        EditedString(change.pointer, byte_start, tuple(change.edits))
        for change, byte_start in zip(changes, byte_starts, strict=True)
    ]


def respell(source: str, offset: int, edits: Sequence[Edit]) -> list[Edit]:
    """Turn edits to a decoded string into edits to the JSON `source` that has it at `offset`."""
    places = iter(_edges_of(source, offset, edits))
    return [Edit(edit.rule, next(places), next(places), escape(edit.replacement)) for edit in edits]


def respell_ranges(
    source: str, offset: int, ranges: Sequence[tuple[int, int]]
) -> list[tuple[int, int]]:
    """Do for ranges what `respell` does for edits. The ranges may overlap."""
    indexes = sorted({index for pair in ranges for index in pair})
    places = dict(zip(indexes, _spelled_at(source, offset + 1, indexes), strict=True))
    return [(places[start], places[end]) for start, end in ranges]


def escape(text: str) -> str:
    return _encode(text)[1:-1]


def _as_bytes(text: str) -> bytes:
    """A stand-in has nothing to escape."""
    return (text if text.isalnum() else escape(text).translate(_ESCAPED_BREAKS)).encode()


def _edges_of(source: str, offset: int, edits: Sequence[Edit]) -> list[int]:
    return _spelled_at(source, offset + 1, list(chain.from_iterable(map(itemgetter(1, 2), edits))))


def _spelled_at(source: str, start: int, indexes: Sequence[int]) -> list[int]:
    """Return where each of the rising character `indexes` is written. One pass serves them all."""
    # Reading on to the next escape could pass over the rest of a body that has none.
    if not indexes or source.find("\\", start, start + indexes[-1]) < 0:
        return [start + index for index in indexes]
    places, shift = list[int](), start
    rest = iter(indexes)
    index = next(rest)
    for escape in _ESCAPE.finditer(source, start):
        escape_start, escape_end = escape.span()
        while index + shift <= escape_start:
            places.append(index + shift)
            if (index := next(rest, -1)) < 0:
                return places
        shift += escape_end - escape_start - 1
    return places + [later + shift for later in (index, *rest)]


def byte_offsets(text: str, indexes: list[int]) -> list[int]:
    """Return the UTF-8 offset of each of the rising character `indexes`."""
    if text.isascii():
        return indexes
    return list(accumulate(len(text[a:b].encode()) for a, b in pairwise([0, *indexes])))


def splice(body: bytes, patches: Iterable[Patch]) -> bytes:
    parts, cursor = list[bytes](), 0
    for start, end, replacement in patches:
        if start < cursor:
            raise ValueError(f"the patch at byte {start} overlaps the one before it")
        parts += (body[cursor:start], replacement)
        cursor = end
    parts.append(body[cursor:])
    return b"".join(parts)
