"""Cut a body into its top-level values and their list items, without decoding them.

An agent resends its whole history on every turn. Seen as pieces, all but the newest message
are bytes that were met before, so work can be cached under the key of each piece.
"""

import re
import secrets
from collections.abc import Iterator, Sequence
from itertools import accumulate, compress, count, repeat
from operator import add
from typing import Any, NamedTuple

import msgspec
from xxhash import xxh3_128_intdigest

from .node import Path
from .values import Json, as_object, parse_or_none

_LARGEST_SETTING = 256 * 1024

_SEED = secrets.randbits(64)
"""xxh3 is not collision-resistant. Without the seed, nobody can aim at a cache's entry."""

# With these types, one pass finds the items of every list.
_Value = list[msgspec.Raw] | dict[str, msgspec.Raw] | str | float | bool | None
_members = msgspec.json.Decoder(dict[str, _Value]).decode
_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_BEFORE_MEMBER = re.compile(rb"\s*[{,]\s*" + _STRING + rb"\s*:\s*")
_BEFORE_ITEM = re.compile(rb"\s*[\[,]\s*")
_SCALAR = re.compile(_STRING + rb"|[\w.+-]+")
_LIST_END = re.compile(rb"(?:\[)?\s*]")
_OBJECT_END = re.compile(rb"(?:{)?\s*}")


class Run(NamedTuple):
    """The pieces of one top-level value: the items of a list, or else the value itself."""

    path: Path
    is_list: bool
    byte_starts: Sequence[int]
    byte_ends: Sequence[int]

    keys: Sequence[int]
    """Each digests one piece's bytes. They mean nothing under another seed."""

    def path_of(self, index: int) -> Path:
        return (*self.path, index) if self.is_list else self.path

    def piece(self, body: bytes, index: int) -> bytes:
        return body[self.byte_starts[index] : self.byte_ends[index]]


def key_of(piece: bytes | memoryview) -> int:
    return xxh3_128_intdigest(piece, _SEED)


def seed_of_keys() -> int:
    return _SEED


def adopt_seed(seed: int) -> None:
    """A process that is given another's outlines calls this before it makes any key."""
    global _SEED
    _SEED = seed


def _run(body: bytes, path: Path, is_list: bool, starts: list[int], ends: list[int]) -> Run:
    pieces = map(memoryview(body).__getitem__, map(slice, starts, ends))
    return Run(path, is_list, starts, ends, list(map(xxh3_128_intdigest, pieces, repeat(_SEED))))


def outline(body: bytes, envelope: str = "") -> list[Run]:
    """Return the runs in order. Only keys and punctuation lie between their pieces.

    If the body wraps the real one under the key `envelope`, that one's values count as top-level.

    A body that msgspec refuses or would misread (a lone surrogate, a duplicate key, broken
    JSON) is one piece with the empty path, for the walker to read or to refuse.
    """
    try:
        return list(_runs(body, envelope))
    except (ValueError, RecursionError):
        return [_run(body, (), False, [0], [len(body)])]


def _runs(body: bytes, envelope: str = "") -> Iterator[Run]:
    cursor = 0
    for key, value in _members(body).items():
        start = _after(_BEFORE_MEMBER, body, cursor)
        if isinstance(value, list):
            starts, ends = _items_at(value, body, start)
            cursor = _after(_LIST_END, body, ends[-1] if ends else start)
            # A list of token numbers has thousands of items, and none is worth remembering.
            is_numbers = len(value) > 1 and body[starts[0] : ends[0]].isdigit()
            yield (
                _run(body, (key,), False, [start], [cursor])
                if is_numbers
                else _run(body, (key,), True, starts, ends)
            )
            continue
        cursor = _end_of(value, body, start)
        if key == envelope != "" and isinstance(value, dict):
            yield from (_moved(run, key, start) for run in _runs(body[start:cursor]))
        else:
            yield _run(body, (key,), False, [start], [cursor])
    # With a duplicate key, fewer members were read than were written, and this is not the end.
    if body[cursor:].strip() not in (b"}", b"{}"):
        raise ValueError


def _moved(run: Run, key: str, offset: int) -> Run:
    starts, ends = ([offset + at for at in places] for places in (run.byte_starts, run.byte_ends))
    return Run((key, *run.path), run.is_list, starts, ends, run.keys)


def _items_at(items: list[msgspec.Raw], body: bytes, cursor: int) -> tuple[list[int], list[int]]:
    # Nearly always, one and the same separator lies between all of them.
    if len(items) > 4:
        first = _start_of(items[0], _BEFORE_ITEM, body, cursor)
        gap = body[first + len(items[0]) : _after(_BEFORE_ITEM, body, first + len(items[0]))]
        if body.startswith(gap.join(items), first):
            lengths = list(map(len, items))
            *starts, _ = accumulate(map(add, lengths, repeat(len(gap))), initial=first)
            return starts, list(map(add, starts, lengths))
    starts, ends = [], []
    for item in items:
        starts.append(_start_of(item, _BEFORE_ITEM, body, cursor))
        ends.append(cursor := starts[-1] + len(item))
    return starts, ends


def _end_of(value: Any, body: bytes, cursor: int) -> int:
    if not isinstance(value, dict):
        return _after(_SCALAR, body, cursor)
    for raw in value.values():
        cursor = _start_of(raw, _BEFORE_MEMBER, body, cursor) + len(raw)
    return _after(_OBJECT_END, body, cursor)


def _start_of(raw: msgspec.Raw, lead: re.Pattern[bytes], body: bytes, cursor: int) -> int:
    start = _after(lead, body, cursor)
    if not body.startswith(raw, start):
        raise ValueError
    return start


def _after(pattern: re.Pattern[bytes], body: bytes, cursor: int) -> int:
    if (found := pattern.match(body, cursor)) is None:
        raise ValueError
    return found.end()


def piece_value(body: bytes, run: Run, index: int) -> Json:
    return parse_or_none(run.piece(body, index).decode(errors="replace"))


def small_values(body: bytes, runs: Sequence[Run]) -> dict[str, Json]:
    """Return a request's settings, without the cost of parsing its conversation."""
    values: dict[str, Json] = {}
    for run in runs:
        path, is_list, starts, ends, _ = run
        if not is_list and (not path or ends[0] - starts[0] <= _LARGEST_SETTING):
            values = with_value(values, path, piece_value(body, run, 0))
    return as_object(values)


def with_value(body: Json, path: Path, value: Json) -> Json:
    """Return a copy of an object, with `value` at that path of keys."""
    if not path:
        return value
    members = as_object(body)
    return members | {str(path[0]): with_value(members.get(str(path[0])), path[1:], value)}


def shifted(runs: Sequence[Run], growths: Sequence[tuple[int, int]], body: bytes) -> list[Run]:
    """Return the outline of `body`, made by editing the pieces that were at those offsets.

    Each offset comes with the number of bytes by which its piece grew.
    """
    grown, shift, moved = dict(growths), 0, []
    for run in runs:
        if not shift and run.byte_ends and run.byte_ends[-1] <= growths[0][0]:
            moved.append(run)
            continue
        shifts = list(accumulate(map(grown.get, run.byte_starts, repeat(0)), initial=shift))
        starts, ends = map(add, run.byte_starts, shifts), map(add, run.byte_ends, shifts[1:])
        keys, shift = list(run.keys), shifts[-1]
        moved.append(Run(run.path, run.is_list, list(starts), list(ends), keys))
        for index in compress(count(), map(grown.__contains__, run.byte_starts)):
            keys[index] = key_of(moved[-1].piece(body, index))
    return moved
