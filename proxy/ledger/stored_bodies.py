"""Read bodies back from their manifests. Every part is held to its digest."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress

from sqlalchemy import Connection, select, tuple_

from ...integrity.cache import Cache
from ...integrity.errors import InputError
from .manifests import Parts, chunks, open_blob, piece_digest
from .packs import Pack, StoredPack
from .schema import blobs, packs

_CACHE_BYTES = 64 * 1024 * 1024
_PACKS_IN_A_QUERY = 64
_PACKS = select(*(packs.c[name] for name in StoredPack._fields))


class StoredBodies:
    """Its methods raise `InputError` for a part that is missing or damaged."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._blobs = Cache[bytes](_CACHE_BYTES)
        self.refresh()

    def refresh(self) -> None:
        """A series may have gained packs, and its last pack may have gained pieces."""
        self._packs = Cache[Pack](_CACHE_BYTES)
        self._firsts: dict[str, list[int]] = {}

    def body(self, parts: Parts) -> bytes:
        self.fetch(parts)
        return b"".join(chunks(parts, self.content_of))

    def content_of(self, part: str) -> bytes:
        if part[0] == "=":
            return part[1:].encode()
        return self._piece(*part[1:].split(":")) if part[0] in "@%" else self._blob(part[1:])

    def fetch(self, parts: Iterable[str]) -> None:
        """Ask for many blobs in few queries, ahead of `content_of`, which reports a damaged one."""
        wanted = list({p[1:] for p in parts if p[0] in "#*" and self._blobs.get(p[1:]) is None})
        for start in range(0, len(wanted), 500):
            query = select(blobs.c.address, blobs.c.data)
            query = query.where(blobs.c.address.in_(wanted[start : start + 500]))
            for address, data in self._connection.execute(query):
                with suppress(InputError):
                    content = open_blob(address, data)
                    self._blobs.add(address, content, len(content))

    def packs(self) -> Iterator[Pack]:
        """Yield them all, series by series and in order."""
        place = packs.c.series, packs.c.first
        page = query = _PACKS.order_by(*place).limit(_PACKS_IN_A_QUERY)
        while rows := self._connection.execute(page).all():
            yield from (Pack(StoredPack(*row)) for row in rows)
            page = query.where(tuple_(*place) > tuple(rows[-1][:2]))

    def _blob(self, address: str) -> bytes:
        if (content := self._blobs.get(address)) is None:
            query = select(blobs.c.data).where(blobs.c.address == address)
            content = open_blob(address, self._connection.scalar(query))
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
        in_series = packs.c.series == series
        if series not in self._firsts:
            firsts = self._connection.scalars(select(packs.c.first).where(in_series))
            self._firsts[series] = sorted(first for first in firsts if isinstance(first, int))
        if not (at := bisect_right(self._firsts[series], number)):
            return None
        first = self._firsts[series][at - 1]
        if (pack := self._packs.get((series, first))) is None:
            row = self._connection.execute(_PACKS.where(in_series, packs.c.first == first)).one()
            pack = Pack(StoredPack(*row))
            self._packs.add((series, first), pack, len(pack.text))
        return pack
