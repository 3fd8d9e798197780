"""Find the records whose bodies hold something.

A few records are searched through their manifests. For more, all packs are read once, and their
indexes name the exchanges. Records of format 1 have no packs, and always take the first way.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import groupby, islice
from typing import NamedTuple

import msgspec

from ...integrity.errors import InputError
from .bodies import Pack, Parts, is_a_group, members
from .reader import Filters, Reader
from .records import Record

Progress = Callable[[int], None]
"""It is told how many more records were searched."""

_FEW_RECORDS = 200
_MOST_IDS_IN_A_QUERY = 5_000


class Needle(NamedTuple):
    is_in: Callable[[bytes], bool]

    finder: Callable[[bytes], Callable[[int], int]]
    """It takes the text of many pieces, and gives a function that is like that text's `find`.

    That function passes over no piece that `is_in` accepts, and is far quicker.
    """


class Hit(msgspec.Struct, frozen=True, gc=False):
    """A common text is in every record, so a search holds only this much of each.

    Hits form no cycles, and the garbage collector would spend long on walking so many of them.
    """

    exchange: str
    conversation: str
    is_from_a_client: bool
    is_in_reply: bool


class Search:
    def __init__(self, reader: Reader, needle: Needle, progress: Progress = lambda n: None) -> None:
        self._reader, self._needle, self._progress = reader, needle, progress
        self._known: dict[str, bool] = {}

    def oldest_first(self, filters: Filters) -> list[Hit]:
        if self._reader.count(filters, at_most=_FEW_RECORDS + 1) <= _FEW_RECORDS:
            return list(self._one_by_one(filters))
        return [*self._one_by_one(filters._replace(of_format_1=True)), *self._packed(filters)]

    def newest_first(self, filters: Filters) -> Iterator[Record]:
        """The newest records are tried first, because they often have all that is wanted."""
        newest = next(self._reader.pages(filters, _FEW_RECORDS), None)
        yield from self.among(newest.records) if newest else ()
        if newest and newest.is_full:
            older = filters._replace(before=newest.oldest)
            wanted = [hit.exchange for hit in reversed(self._packed(older))]
            for start in range(0, len(wanted), _FEW_RECORDS):
                some = Filters(ids=wanted[start : start + _FEW_RECORDS])
                yield from self._reader.newest_first(some)
            for page in self._reader.pages(older._replace(of_format_1=True)):
                yield from self.among(page.records)

    def among(self, records: Sequence[Record]) -> Iterator[Record]:
        parts = (part for record in records for body in _bodies(record) for part in body)
        self._reader.bodies.fetch(part for part in parts if part not in self._known)
        return (record for record in records if any(map(self._in_parts, _bodies(record))))

    def _one_by_one(self, filters: Filters) -> Iterator[Hit]:
        for records in self._reader.oldest_first(filters):
            for record in self.among(records):
                is_in_reply = any(map(self._in_parts, _bodies(record, "response")))
                yield Hit(record.id, record.conversation, record.is_from_a_client, is_in_reply)
            self._progress(len(records))

    def _packed(self, filters: Filters) -> list[Hit]:
        hits = self._in_packs
        ids = tuple(hits) if len(hits) <= _MOST_IDS_IN_A_QUERY else None
        listed = self._reader.listed(filters._replace(ids=ids))
        return [Hit(id_, name, is_own, hits[id_]) for id_, name, is_own in listed if id_ in hits]

    @cached_property
    def _in_packs(self) -> dict[str, bool]:
        """Map each exchange that holds it to whether its reply does."""
        exchanges: dict[str, bool] = {}
        for _, series in groupby(self._reader.bodies.packs(), key=lambda pack: pack.series):
            numbers: set[int] = set()
            for pack in series:
                try:
                    exchanges.update(self._in_pack(pack, numbers))
                except InputError as damage:
                    self._reader.damage.add(str(damage))
        return exchanges

    def _in_pack(self, pack: Pack, numbers: set[int]) -> Iterator[tuple[str, bool]]:
        """`numbers` has the pieces that hold it in this series so far, and gains this pack's."""
        candidates = pack.pieces_at(self._needle.finder(pack.text))
        numbers.update(number for number, piece in candidates if self._needle.is_in(piece))
        if not numbers:
            return
        lacks = numbers.isdisjoint
        for group, grouped in pack.index.groups.items():
            if not lacks(grouped):
                numbers.add(group)
        for use in pack.index.uses:
            if not lacks(use.replies):
                yield use.exchange, True
            elif not lacks(use.requests):
                yield use.exchange, False

    def _in_parts(self, parts: Parts) -> bool:
        return any(map(self._in_part, parts))

    def _in_part(self, part: str) -> bool:
        if part not in self._known:
            self._known[part] = False
            try:
                content = self._reader.bodies.content_of(part)
                self._known[part] = (
                    self._in_parts(members(content))
                    if is_a_group(part)
                    else self._needle.is_in(content)
                )
            except InputError as damage:
                self._reader.damage.add(str(damage))
        return self._known[part]


def _bodies(record: Record, direction: str | None = None) -> set[Parts]:
    return {tap.searched for tap in record.taps if direction in (None, tap.direction)}


def listing(
    reader: Reader, filters: Filters, needle: Needle | None, limit: int
) -> tuple[list[Record], bool]:
    """Return up to `limit` records, newest first, and whether there are more."""
    if needle:
        records = Search(reader, needle).newest_first(filters)
    else:
        records = reader.newest_first(filters, min(limit + 1, 500))
    found = list(islice(records, limit + 1))
    return found[:limit], len(found) > limit


def follow(reader: Reader, filters: Filters, needle: Needle | None, shown: int) -> Iterator[Record]:
    """Yield the last `shown` records, oldest first, and then each new one as it is written."""
    search = Search(reader, needle) if needle else None
    arriving = reader.arrivals(filters)
    yield from reversed(listing(reader, filters, needle, shown)[0])
    for records in arriving:
        yield from search.among(records) if search else records
