"""List conversations, and the turns of one, without reading their records."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import func, select

from ...integrity.verdicts import Verdict, worst
from .reader import Filters, Reader
from .records import Record
from .schema import CONVERSATION, exchanges


class Overview(NamedTuple):
    first: Record
    newest: Record

    place: int
    """This is the newest exchange's place in the ledger."""

    exchanges: int
    verdict: Verdict
    sent_on: list[str]

    findings: Counter[str]
    """This counts what the quote watch found, by the name of its event."""


class Turn(NamedTuple):
    place: int
    exchange: str
    verdict: str
    is_misquoted: bool


def newest_conversations(
    reader: Reader, before: int | None, limit: int
) -> tuple[list[Overview], bool]:
    """Return up to `limit`, with the most lately active first, and whether there are more."""
    newest = func.max(exchanges.c.seq)
    query = select(func.min(exchanges.c.seq), newest).group_by(CONVERSATION).order_by(newest.desc())
    query = query if before is None else query.having(newest < before)
    ends = reader.connection.execute(query.limit(limit + 1)).all()
    records = reader.at_places([place for pair in ends[:limit] for place in pair])
    # A conversation stays in the list if one of its two ends is damaged.
    overviews = [
        _overview(reader, records.get(first, intact), records.get(last, intact), last)
        for first, last in ends[:limit]
        if (intact := records.get(first) or records.get(last))
    ]
    return overviews, len(ends) > limit


def turns_of(reader: Reader, conversation: str) -> Iterator[Turn]:
    """The oldest comes first."""
    query = select(exchanges.c.seq, exchanges.c.id, exchanges.c.verdict, exchanges.c.tally)
    query = query.where(*Filters(conversation=conversation).conditions()).order_by(exchanges.c.seq)
    for place, exchange, verdict, stored in reader.connection.execute(query):
        tally = reader.tally_from(stored or "{}")
        yield Turn(place, str(exchange), str(verdict), bool(tally.findings))


def _overview(reader: Reader, first: Record, newest: Record, place: int) -> Overview:
    tallied = list(reader.tallies(Filters(conversation=first.conversation)))
    findings = Counter[str]()
    for one in tallied:
        findings.update({name: one.records * n for name, n in one.tally.findings.items()})
    return Overview(
        first,
        newest,
        place,
        sum(one.records for one in tallied),
        worst(one.verdict for one in tallied),
        sorted({rule for one in tallied for rule in one.tally.sent_on}),
        findings,
    )
