"""Find the exchanges that may carry a quote, without parsing any body."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ....integrity.evidence.quotes import Quote
from ...ledger.reader import Filters, Reader
from ...ledger.records import Record
from ...ledger.search import Progress, Search


class Carrier(NamedTuple):
    """A common word is in every exchange, so only this much is held of each."""

    exchange: str
    conversation: str
    is_from_a_client: bool
    is_in_reply: bool


class Scan(NamedTuple):
    carriers: list[Carrier]
    """The oldest comes first."""

    searched: int
    without_bodies: int


class Carriers:
    def __init__(
        self, reader: Reader, quote: Quote, progress: Progress, missing_words: int = 0
    ) -> None:
        """An exchange may lack this many of the quote's words."""
        words = {word.encode() for word in re.findall(r"[A-Za-z0-9_]+", quote.bare)}
        self._reader, self._progress = reader, progress
        self._search = Search(
            reader, lambda content: sum(word not in content for word in words) <= missing_words
        )
        self._scans: dict[Filters, Scan] = {}

    def among(self, filters: Filters) -> Scan:
        if filters not in self._scans:
            carriers, searched, without_bodies = list[Carrier](), 0, 0
            for records in self._reader.oldest_first(filters):
                carriers += self._carriers_in(records)
                searched += len(records)
                without_bodies += sum(record.lacks_its_bodies for record in records)
                self._progress(len(records))
            self._scans[filters] = Scan(carriers, searched, without_bodies)
        return self._scans[filters]

    def _carriers_in(self, records: list[Record]) -> Iterator[Carrier]:
        for record, may_carry in zip(records, self._search.among(records), strict=True):
            if may_carry:
                is_in_reply = self._search.in_reply(record)
                yield Carrier(record.id, record.conversation, record.is_from_a_client, is_in_reply)
