"""Add up a ledger: what each route changed, what was sent on, and what was misquoted.

A client resends its history on every turn, so each count says what it counts.
"""

from collections import Counter
from collections.abc import Iterator

import msgspec

from ...integrity.diff.words import word_diff
from ...integrity.verdicts import Verdict
from ..ledger.reader import Filters, Reader
from ..ledger.records import Record
from ..ledger.search import Progress
from ..reporting.log import LogEvent
from .misquotes import events_of


class ChangeCount(msgspec.Struct):
    route: str | None
    hop: str
    direction: str
    kind: str
    verdict: Verdict

    before: str | None
    after: str | None
    exchange: str
    """These three are from the newest example."""

    count: int = 0
    """This many exchanges had such a change."""


class SentOnCount(msgspec.Struct):
    rule: str

    count: int = 0
    """A match counts each time that it was sent."""

    exchanges: int = 0


class Summary(msgspec.Struct):
    exchanges: int
    conversations: int

    experiments: int
    """These calls are in no other count."""

    verdicts: dict[Verdict, int]
    changes: list[ChangeCount]
    sent_on: list[SentOnCount]
    quotes: dict[str, int]
    suspects: list[LogEvent]


def summarise(reader: Reader, scope: Filters, progress: Progress) -> Summary:
    tally = _Tally()
    for records in reader.oldest_first(scope):
        for record in records:
            if record.notes.experiment and not scope.conversation:
                tally.experiments += 1
            else:
                tally.add(record)
        progress(len(records))
    return tally.summary()


class _Tally:
    def __init__(self) -> None:
        self.experiments = 0
        self._conversations: set[str] = set()
        self._verdicts = Counter[Verdict]()
        self._changes: dict[object, ChangeCount] = {}
        self._sent_on: dict[str, SentOnCount] = {}
        self._quotes = Counter(echoed=0, damaged=0, invented=0)
        self._suspects: list[LogEvent] = []

    def add(self, record: Record) -> None:
        self._conversations.add(record.conversation)
        self._verdicts[record.verdict] += 1
        for key, change in dict(_changes_in(record)).items():
            change.count = self._changes[key].count + 1 if key in self._changes else 1
            self._changes[key] = change
        for rule, matches in record.sent_on.items():
            sent_on = self._sent_on.setdefault(rule, SentOnCount(rule))
            sent_on.count += matches
            sent_on.exchanges += 1
        found = record.quotes
        self._quotes.update(
            echoed=record.notes.echoed, damaged=len(found.damaged), invented=len(found.invented)
        )
        self._suspects += [e for e in events_of(record) if e["event"] == "path.suspect"]

    def summary(self) -> Summary:
        return Summary(
            self._verdicts.total(),
            len(self._conversations),
            self.experiments,
            {verdict: self._verdicts[verdict] for verdict in Verdict if verdict in self._verdicts},
            sorted(self._changes.values(), key=lambda c: (-c.verdict.severity, -c.count)),
            sorted(self._sent_on.values(), key=lambda rule: -rule.count),
            dict(self._quotes),
            self._suspects,
        )


def _changes_in(record: Record) -> Iterator[tuple[object, ChangeCount]]:
    """One habit of a hop's changes many lines, so a change is known by its words alone."""
    for hop in record.hops:
        for change in hop.changes:
            where = record.route, hop.hop, hop.direction, change.kind, change.verdict
            sides = word_diff(change.before or "", change.after or "")
            words = (frozenset(run.strip() for run, differs in side if differs) for side in sides)
            yield (*where, *words), ChangeCount(*where, change.before, change.after, record.id)
