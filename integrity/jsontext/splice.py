"""Write edits into JSON as it was spelled.

Every byte outside an edit is copied and never re-encoded, so numbers, key order, escapes and
unknown fields survive, and equal input gives equal output.
"""

import json
import re
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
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
    places = [at for _, offset, edits in changes for at in _edges_of(source, offset, edits)]
    edges = byte_offsets(source, places)
    replacements = [edit.replacement for change in changes for edit in change.edits]
    spelled = {text: escape(text).translate(_ESCAPED_BREAKS).encode() for text in set(replacements)}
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


def _edges_of(source: str, offset: int, edits: Sequence[Edit]) -> list[int]:
    return _spelled_at(source, offset + 1, [index for edit in edits for index in edit[1:3]])


def _spelled_at(source: str, start: int, indexes: Sequence[int]) -> list[int]:
    """Return where each of the rising character `indexes` is written. One pass serves them all."""
    places, shift = list[int](), start
    escapes = _ESCAPE.finditer(source, start)
    # Reading on to the next escape could pass over the rest of a body that has none.
    escape = (
        next(escapes, None) if indexes and "\\" in source[start : start + indexes[-1]] else None
    )
    for index in indexes:
        while escape and escape.start() < index + shift:
            shift += len(escape[0]) - 1
            escape = next(escapes, None)
        places.append(index + shift)
    return places


def byte_offsets(text: str, indexes: list[int]) -> list[int]:
    """Return the UTF-8 offset of each of the rising character `indexes`."""
    if text.isascii():
        return indexes
    return list(accumulate(len(text[a:b].encode()) for a, b in pairwise([0, *indexes])))


def splice(body: bytes, patches: Iterable[Patch]) -> bytes:
    view, parts, cursor = memoryview(body), list[bytes | memoryview](), 0
    for start, end, replacement in patches:
        if start < cursor:
            raise ValueError(f"the patch at byte {start} overlaps the one before it")
        parts += (view[cursor:start], replacement)
        cursor = end
    return b"".join([*parts, view[cursor:]])
