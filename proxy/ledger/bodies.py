"""A stored body is a manifest, which is a list of parts to join.

    =text                      stands for itself
    @series:number:digest      is a piece in a pack
    %series:number:digest      is a piece that holds a manifest
    #address                   is a blob
    *address                   is a blob that holds a manifest, as only format 1 has

A record's hash covers its manifests, and a part's digest or address covers what it names.
Every part is held to that when it is read.

A writer numbers its pieces as it meets them, within one series. A pack is a run of them in one zstd
frame, with an index that says which exchanges use which pieces. An exchange uses only pieces of its
own series, and none from a later pack than the one that lists it. So one pass over a series finds
every exchange that holds a text, and reads no record.
"""

import hashlib
from bisect import bisect_right
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import accumulate
from typing import Annotated, NamedTuple

import msgspec

from ...integrity import content_encoding
from ...integrity.cache import Cache
from ...integrity.errors import InputError
from .snapshots import Snapshot

Part = Annotated[str, msgspec.Meta(pattern=r"^(=|[#*][0-9a-f]+\Z|[@%][0-9a-f]+:\d{1,18}:\w+\Z)")]
Parts = tuple[Part, ...]

_CACHE_BYTES = 64 * 1024 * 1024
_PACKS_IN_A_QUERY = 64
_GROUPS = "%*"
_LONGEST_LITERAL = 48
_read_manifest = msgspec.json.Decoder(Parts).decode


def piece_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def part_for(series: str, number: int, content: bytes, is_a_group: bool) -> str:
    """A short piece stands in the manifest itself. Its pack has it too, for searches."""
    if not is_a_group and len(content) <= _LONGEST_LITERAL and content.isascii():
        return f"={content.decode()}"
    return f"{'%' if is_a_group else '@'}{series}:{number}:{piece_digest(content)}"


def blob_address(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:40]


def open_blob(address: str, data: object) -> bytes:
    """Raises `InputError` unless it is what its address says."""
    if not isinstance(data, bytes):
        raise InputError(f"blob {address[:12]} is missing")
    with suppress(InputError):
        content = content_encoding.decompress_own(data)
        if blob_address(content) == address:
            return content
    raise InputError(f"blob {address[:12]} is damaged")


def is_a_group(part: Part) -> bool:
    return part[0] in _GROUPS


def members(group: bytes) -> Parts:
    try:
        return _read_manifest(group)
    except msgspec.DecodeError:
        raise InputError("a list of parts is damaged") from None


class Use(msgspec.Struct, array_like=True, gc=False):
    """An exchange's bodies and edits are made of the pieces with these numbers."""

    exchange: str
    requests: list[int]
    replies: list[int]
    edits: list[int] = []  # With the digests of the values that it sent on.


class Index(msgspec.Struct, array_like=True):
    lengths: list[int] = []

    groups: dict[int, list[int]] = {}
    """Each of these pieces is no text, and stands for the earlier pieces that it lists."""

    uses: list[Use] = []


class StoredPack(NamedTuple):
    """A row of `packs`, less its epoch."""

    series: str
    first: int
    data: bytes
    contents: bytes


_PACKS = f"SELECT {', '.join(StoredPack._fields)} FROM packs"
_read_index = msgspec.msgpack.Decoder(Index).decode


def _stored(series: str, first: int, pieces: list[bytes], index: Index) -> StoredPack:
    halves = b"".join(pieces), msgspec.msgpack.encode(index)
    return StoredPack(series, first, *map(content_encoding.compress_quickly, halves))


class OpenPack:
    """A pack that still takes pieces. After each batch it is written over its earlier state."""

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
        self.size += len(use.exchange) + 3 * (len(use.requests) + len(use.replies) + len(use.edits))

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
            raise self.damaged() from None

    @cached_property
    def _edges(self) -> list[int]:
        edges = list(accumulate(self.index.lengths, initial=0))
        if edges[-1] != len(self.text) or not isinstance(self.first, int):
            raise self.damaged()
        return edges

    @property
    def numbers(self) -> range:
        count = len(self._edges) - 1
        return range(self.first, self.first + count)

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
            needed.update(use.requests, use.replies, use.edits)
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
            raise self.damaged() from None

    def damaged(self) -> InputError:
        return InputError(f"pack {self.series}:{self.first} is damaged")


class StoredBodies:
    """Its methods raise `InputError` for a part that is missing or damaged."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._blobs, self._groups = Cache[bytes](_CACHE_BYTES), Cache[bytes](_CACHE_BYTES)
        self.refresh()

    def refresh(self) -> None:
        """A series may have gained packs, and its last pack may have gained pieces."""
        self._packs = Cache[Pack](_CACHE_BYTES)
        self._firsts: dict[str, list[int]] = {}

    def body(self, parts: Parts) -> bytes:
        self.fetch(parts)
        return b"".join(map(self._joined, parts))

    def _joined(self, part: str) -> bytes:
        """Most groups of a manifest recur from turn to turn."""
        if not is_a_group(part):
            return self.content_of(part)
        if (content := self._groups.get(part)) is None:
            content = self.body(members(self.content_of(part)))
            self._groups.add(part, content, len(content))
        return content

    def content_of(self, part: str) -> bytes:
        if part[0] == "=":
            return part[1:].encode()
        return self._piece(*part[1:].split(":")) if part[0] in "@%" else self._blob(part[1:])

    def fetch(self, parts: Iterable[str]) -> None:
        """Ask for many blobs in few queries, ahead of `content_of`, which reports a damaged one."""
        wanted = list({p[1:] for p in parts if p[0] in "#*" and self._blobs.get(p[1:]) is None})
        for start in range(0, len(wanted), 500):
            query = "SELECT address, data FROM blobs WHERE address IN (?)"
            for address, data in self._snapshot.rows(query, wanted[start : start + 500]):
                with suppress(InputError):
                    content = open_blob(address, data)
                    self._blobs.add(address, content, len(content))

    def packs(self) -> Iterator[Pack]:
        """Yield them all, series by series and in order."""
        page = f"ORDER BY series, first LIMIT {_PACKS_IN_A_QUERY}"
        rows = self._snapshot.rows(f"{_PACKS} {page}")
        while rows:
            yield from (Pack(StoredPack(*row)) for row in rows)
            rows = self._snapshot.rows(f"{_PACKS} WHERE (series, first) > (?) {page}", rows[-1][:2])

    def _blob(self, address: str) -> bytes:
        if (content := self._blobs.get(address)) is None:
            data = self._snapshot.value("SELECT data FROM blobs WHERE address = ?", address)
            content = open_blob(address, data)
            self._blobs.add(address, content, len(content))
        return content

    def _piece(self, series: str, number: str, digest: str) -> bytes:
        pack = self._pack_with(series, int(number))
        if pack is None or (content := pack.piece(int(number))) is None:
            raise InputError(f"piece {series}:{number} is missing")
        if piece_digest(content) != digest:
            raise InputError(f"piece {series}:{number} is damaged")
        return content

    def _pack_with(self, series: str, number: int) -> Pack | None:
        if series not in self._firsts:
            firsts = self._snapshot.column("SELECT first FROM packs WHERE series = ?", series)
            self._firsts[series] = sorted(first for first in firsts if isinstance(first, int))
        if not (at := bisect_right(self._firsts[series], number)):
            return None
        first = self._firsts[series][at - 1]
        if (pack := self._packs.get((series, first))) is None:
            rows = self._snapshot.rows(f"{_PACKS} WHERE series = ? AND first = ?", series, first)
            pack = Pack(StoredPack(*rows[0]))
            self._packs.add((series, first), pack, len(pack.text))
        return pack
