"""List conversations, and the turns of one, without reading their records."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import false, func, select

from ...integrity.verdicts import Verdict, worst
from .reader import NEWEST_FIRST, OLDEST_FIRST, Filters, Reader
from .records import Record
from .schema import CONVERSATION, exchanges


class Overview(NamedTuple):
    first: Record
    newest: Record

    place: int
    """The list goes on after it with this as `before`."""

    exchanges: int
    verdict: Verdict
    sent_on: list[str]

    alerts: Counter[str]
    """Those that were logged, by their events."""


class Turn(NamedTuple):
    place: int
    exchange: str
    verdict: str
    has_alert: bool


def newest_conversations(
    reader: Reader, before: int | None, limit: int
) -> tuple[list[Overview], bool]:
    """Return up to `limit`, with the most lately active first, and whether there are more."""
    order = func.max(exchanges.c.time), func.max(exchanges.c.seq)
    query = select(CONVERSATION, order[1]).group_by(CONVERSATION)
    if before is not None:
        name = reader.connection.scalar(select(CONVERSATION).where(exchanges.c.seq == before))
        time = reader.connection.scalar(select(order[0]).where(name == CONVERSATION))
        query = (
            query.having((order[0] < time) | ((order[0] == time) & (order[1] < before)))
            if time
            else query.having(false())
        )
    query = query.order_by(*(column.desc() for column in order)).limit(limit + 1)
    rows = reader.connection.execute(query).all()
    overviews = (_overview(reader, str(name), place) for name, place in rows[:limit])
    return list(filter(None, overviews)), len(rows) > limit


def turns_of(reader: Reader, conversation: str) -> Iterator[Turn]:
    """The oldest comes first."""
    query = select(exchanges.c.seq, exchanges.c.id, exchanges.c.verdict, exchanges.c.tally)
    query = query.where(*Filters(conversation=conversation).conditions()).order_by(*OLDEST_FIRST)
    for place, exchange, verdict, stored in reader.connection.execute(query):
        tally = reader.tally_from(stored or "{}")
        yield Turn(place, str(exchange), str(verdict), bool(tally.alerts))


def _overview(reader: Reader, conversation: str, place: int) -> Overview | None:
    """A conversation stays in the list if one of its two ends is damaged."""
    its_own = Filters(conversation=conversation)
    query = select(exchanges.c.seq).where(*its_own.conditions()).limit(1)
    places = [reader.connection.scalar(query.order_by(*by)) for by in (OLDEST_FIRST, NEWEST_FIRST)]
    if not (ends := list(reader.at_places(list(filter(None, places))).values())):
        return None
    tallied, alerts = list(reader.tallies(its_own)), Counter[str]()
    for one in tallied:
        alerts.update({event: one.records * n for event, n in one.tally.alerts.items()})
    return Overview(
        ends[0],
        ends[-1],
        place,
        sum(one.records for one in tallied),
        worst(one.verdict for one in tallied),
        sorted({rule for one in tallied for rule in one.tally.sent_on}),
        alerts,
    )
