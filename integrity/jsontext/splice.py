"""Write edits into JSON as it was spelled.

Every byte outside an edit is copied and never re-encoded, so numbers, key order, escapes and
unknown fields survive, and equal input gives equal output.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..edits import Edit, EditedString

# Each of these spells one character. A surrogate pair is one character too.
_ESCAPE = re.compile(r"\\(?:u[dD][89abAB]..\\u[dD][c-fC-F]..|u....|.)")


class Patch(NamedTuple):
    byte_start: int
    byte_end: int
    replacement: bytes


class StringEdits(NamedTuple):
    """These edits are to the string whose opening quote is at `offset` in a JSON text."""

    pointer: str
    offset: int
    edits: Sequence[Edit]


def patches_and_declaration(
    source: str, changes: Sequence[StringEdits]
) -> tuple[list[Patch], list[EditedString]]:
    """Return what to splice in, and what the splice check is to hold the result to."""
    spelled = [edit for _, offset, edits in changes for edit in respell(source, offset, edits)]
    byte_starts = byte_offsets(source, [change.offset for change in changes])
    return patches_for(source, spelled), [
        EditedString(change.pointer, byte_start, tuple(change.edits))
        for change, byte_start in zip(changes, byte_starts, strict=True)
    ]


def respell(source: str, offset: int, edits: Sequence[Edit]) -> list[Edit]:
    """Turn edits to a decoded string into edits to the JSON `source` that has it at `offset`."""
    indexes = [index for edit in edits for index in (edit.char_start, edit.char_end)]
    places = _spelled_at(source, offset + 1, indexes)
    return [Edit(edit.rule, next(places), next(places), escape(edit.replacement)) for edit in edits]


def respell_ranges(
    source: str, offset: int, ranges: Sequence[tuple[int, int]]
) -> list[tuple[int, int]]:
    """Do for ranges what `respell` does for edits. The ranges may overlap."""
    indexes = sorted({index for pair in ranges for index in pair})
    places = dict(zip(indexes, _spelled_at(source, offset + 1, indexes), strict=True))
    return [(places[start], places[end]) for start, end in ranges]


def escape(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _spelled_at(source: str, cursor: int, indexes: Iterable[int]) -> Iterator[int]:
    """Yield where each of the rising character `indexes` is written. One pass serves them all."""
    decoded = 0
    for index in indexes:
        while (slash := source.find("\\", cursor, cursor + index - decoded)) >= 0:
            decoded += slash - cursor + 1
            cursor = _ESCAPE.match(source, slash).end()  # type: ignore[union-attr]  # valid JSON
        cursor += index - decoded
        decoded = index
        yield cursor


def byte_offsets(text: str, indexes: Iterable[int]) -> Iterator[int]:
    """Yield the UTF-8 offset of each of the rising character `indexes`."""
    previous = offset = 0
    for index in indexes:
        offset += len(text[previous:index].encode())
        previous = index
        yield offset


def patches_for(source: str, edits: Sequence[Edit]) -> list[Patch]:
    places = byte_offsets(source, [i for edit in edits for i in (edit.char_start, edit.char_end)])
    return [Patch(next(places), next(places), edit.replacement.encode()) for edit in edits]


def splice(body: bytes, patches: Iterable[Patch]) -> bytes:
    view, parts, cursor = memoryview(body), list[bytes | memoryview](), 0
    for patch in patches:
        if patch.byte_start < cursor:
            raise ValueError(f"the patch at byte {patch.byte_start} overlaps the one before it")
        parts += [view[cursor : patch.byte_start], patch.replacement]
        cursor = patch.byte_end
    return b"".join([*parts, view[cursor:]])
