"""Keep pieces of bodies together in packs, which are quick to write and to search.

A writer numbers its pieces as it meets them, within one series. A pack is a run of them in one zstd
frame, with an index that says which exchanges use which pieces. An exchange uses only pieces of its
own series, and none from a later pack than the one that lists it. So one pass over a series finds
every exchange that holds a text, and reads no record.
"""

from bisect import bisect_right
from collections.abc import Callable, Container, Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import msgspec

from ...integrity import content_encoding
from ...integrity.errors import InputError


class Use(msgspec.Struct, array_like=True, gc=False):
    """An exchange's bodies are made of the pieces with these numbers."""

    exchange: str
    requests: list[int]
    replies: list[int]


class Index(msgspec.Struct, array_like=True):
    lengths: list[int] = []

    groups: dict[int, list[int]] = {}
    """Each of these pieces is no text, and stands for the earlier pieces that it lists."""

    uses: list[Use] = []


class StoredPack(NamedTuple):
    """This is a row of `packs`, less its epoch."""

    series: str
    first: int
    data: bytes
    contents: bytes


_read_index = msgspec.msgpack.Decoder(Index).decode


def _stored(series: str, first: int, pieces: list[bytes], index: Index) -> StoredPack:
    halves = b"".join(pieces), msgspec.msgpack.encode(index)
    return StoredPack(series, first, *map(content_encoding.compress_quickly, halves))


class OpenPack:
    """This pack still takes pieces. It is written after each batch, over its own earlier state."""

    def __init__(self, series: str, first: int) -> None:
        self.series, self.first, self.index = series, first, Index()
        self.size = self.stored_size = 0
        self._pieces: list[bytes] = []

    @property
    def next_number(self) -> int:
        return self.first + len(self._pieces)

    def add(self, content: bytes) -> int:
        """Return the piece's number."""
        self._pieces.append(content)
        self.index.lengths.append(len(content))
        self.size += len(content)
        return self.first + len(self._pieces) - 1

    def note(self, use: Use) -> None:
        self.index.uses.append(use)
        self.size += len(use.exchange) + 3 * (len(use.requests) + len(use.replies))

    def stored(self) -> StoredPack:
        # A pack is known by its first number, so even one that only has uses takes a number.
        if not self._pieces:
            self.add(b"")
        stored = _stored(self.series, self.first, self._pieces, self.index)
        self.stored_size = len(stored.data) + len(stored.contents)
        return stored


class Pack:
    """Each half is opened when it is first needed, and raises `InputError` if it is damaged."""

    def __init__(self, stored: StoredPack) -> None:
        self.series, self.first, self._data, self._contents = stored

    @cached_property
    def text(self) -> bytes:
        return self._opened(self._data)

    @cached_property
    def index(self) -> Index:
        try:
            return _read_index(self._opened(self._contents))
        except msgspec.DecodeError:
            raise self._damaged() from None

    @cached_property
    def _edges(self) -> list[int]:
        edges = list(accumulate(self.index.lengths, initial=0))
        if edges[-1] != len(self.text) or not isinstance(self.first, int):
            raise self._damaged()
        return edges

    def piece(self, number: int) -> bytes | None:
        edges, at = self._edges, number - self.first
        return self.text[edges[at] : edges[at + 1]] if 0 <= at < len(edges) - 1 else None

    def pieces_at(self, find: Callable[[int], int]) -> Iterator[tuple[int, bytes]]:
        """Yield, with its number, each piece in which something that `find` looks for begins.

        `find` takes an offset in `text`, and gives the next one that is worth a look, or -1.
        """
        text, end = self.text, 0
        while end < len(text) and (position := find(end)) >= 0:
            edges = self._edges
            at = min(bisect_right(edges, position), len(edges) - 1) - 1
            end = edges[at + 1]
            if self.first + at not in self.index.groups:
                yield self.first + at, text[edges[at] : end]

    def reduced_to(self, exchanges: Container[str], needed: set[int]) -> StoredPack | None:
        """Return what these exchanges use of it, if anything. Other pieces become empty.

        `needed` has the numbers known to be used, and gains those that this pack's index adds.
        """
        index = self.index
        uses = [use for use in index.uses if use.exchange in exchanges]
        for use in uses:
            needed.update(use.requests, use.replies)
        for group in sorted(index.groups, reverse=True):
            if group in needed:
                needed.update(index.groups[group])
        numbers = range(self.first, self.first + len(index.lengths))
        if not uses and needed.isdisjoint(numbers):
            return None
        lengths = [size * (n in needed) for n, size in zip(numbers, index.lengths, strict=True)]
        groups = {group: grouped for group, grouped in index.groups.items() if group in needed}
        if (left := Index(lengths, groups, uses)) == index:
            return StoredPack(self.series, self.first, self._data, self._contents)
        pieces = [self.piece(number) or b"" for number in numbers if number in needed]
        return _stored(self.series, self.first, pieces, left)

    def _opened(self, frame: object) -> bytes:
        try:
            return content_encoding.decompress_own(frame)
        except InputError:
            raise self._damaged() from None

    def _damaged(self) -> InputError:
        return InputError(f"pack {self.series}:{self.first} is damaged")
