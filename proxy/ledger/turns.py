"""List the turns of one conversation, without reading their records."""

from collections.abc import Iterator
from typing import NamedTuple

from .reader import OLDEST_FIRST, Filters, Reader


class ListedTurn(NamedTuple):
    place: int
    exchange: str
    verdict: str
    has_alert: bool


def turns_of(reader: Reader, conversation: str) -> Iterator[ListedTurn]:
    """The oldest comes first."""
    query = f"SELECT seq, id, verdict, tally FROM exchanges WHERE ? ORDER BY {OLDEST_FIRST}"
    its_own = Filters(conversation=conversation)
    for place, exchange, verdict, stored in reader.snapshot.rows(query, its_own.where):
        tally = reader.tally_from(stored or "{}")
        yield ListedTurn(place, str(exchange), str(verdict), bool(tally.alerts))
