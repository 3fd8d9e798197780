"""Find the exchanges that may carry a quote, without parsing any body."""

from typing import NamedTuple

from ....integrity.evidence.quotes import Quote
from ...ledger.needles import may_carry
from ...ledger.reader import Filters, Reader
from ...ledger.search import Hit, Progress, Search


class Searched(NamedTuple):
    exchanges: int = 0
    without_bodies: int = 0


class Carriers:
    def __init__(self, reader: Reader, quote: Quote, progress: Progress) -> None:
        self._search = Search(reader, may_carry(quote), progress)
        self._found: dict[Filters, list[Hit]] = {}

    def among(self, filters: Filters) -> list[Hit]:
        """The oldest comes first."""
        if filters not in self._found:
            self._found[filters] = self._search.oldest_first(filters)
        return self._found[filters]


def searched_among(reader: Reader, filters: Filters) -> Searched:
    tallies = list(reader.tallies(filters))
    without_bodies = sum(one.records for one in tallies if one.tally.no_bodies)
    return Searched(sum(one.records for one in tallies), without_bodies)
