"""Add up a ledger: each route's health, what it changed, what was sent on, and the alerts.

A client resends its history on every turn, so each count says what it counts.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

import msgspec

from ...integrity.verdicts import Verdict
from ..ledger.health import RouteHealth, health_of_routes
from ..ledger.overviews import alerts_of, newest_alerts
from ..ledger.reader import Filters, Reader, Tallied
from ..vocabulary import LogEvent
from .leaks import SentOnCount, count_sent_on


class ChangeCount(msgspec.Struct):
    route: str | None
    hop: str
    direction: str
    kind: str
    verdict: Verdict

    before: str | None
    after: str | None
    exchange: str  # This, `before` and `after` are from the newest example.
    count: int = 0  # The exchanges that had such a change.


class AlertCount(msgspec.Struct):
    route: str | None
    event: str
    count: int  # It includes the `repeats`, which were not logged.
    repeats: int
    example: LogEvent  # The newest that was logged, or else the newest repeat.


class LedgerSummary(msgspec.Struct):
    exchanges: int
    conversations: int
    experiments: int  # Their calls are left out of every other count.
    verdicts: dict[Verdict, int]
    routes: list[RouteHealth]  # The busiest comes first.
    changes: list[ChangeCount]
    sent_on: list[SentOnCount]
    alerts: list[AlertCount]
    quotes: dict[str, int]
    suspects: list[LogEvent]


def summarise(reader: Reader, scope: Filters, with_experiments: bool = False) -> LedgerSummary:
    """An experiment's calls also count if the `scope` names their conversation."""
    with_experiments = with_experiments or bool(scope.conversation)
    every = reader.tallies(scope)
    left_out = [one for one in every if one.tally.experiment and not with_experiments]
    counted = [one for one in every if not one.tally.experiment or with_experiments]
    verdicts, quotes = Counter[Verdict](), Counter(echoed=0, damaged=0, invented=0)
    for _, verdict, tally, records, _ in counted:
        verdicts[verdict] += records
        for name in quotes:
            quotes[name] += records * tally.alerts.get(f"quote.{name}", 0)
        quotes["echoed"] += records * tally.echoed
    has_suspects = any("path.suspect" in one.tally.alerts for one in counted)
    counted_scope = scope._replace(no_experiments=bool(left_out))
    routes = health_of_routes(reader, counted_scope)
    alerts = sorted(
        _alerts(reader, counted), key=lambda a: (a.example["level"] != "error", -a.count)
    )
    for kind in alerts:
        routes.setdefault(kind.route, RouteHealth(kind.route)).alerts[kind.event] = kind.count
    return LedgerSummary(
        verdicts.total(),
        reader.conversations(counted_scope),
        sum(one.records for one in left_out),
        {verdict: verdicts[verdict] for verdict in Verdict if verdict in verdicts},
        sorted(routes.values(), key=lambda health: (-health.exchanges, health.route or "")),
        sorted(_changes(reader, counted), key=lambda c: (-c.verdict.severity, -c.count)),
        count_sent_on(reader, counted_scope, counted),
        alerts,
        dict(quotes),
        list(newest_alerts(reader, scope, ["path.suspect"]) if has_suspects else ())[::-1],
    )


def _changes(reader: Reader, oldest_first: Sequence[Tallied]) -> Iterator[ChangeCount]:
    counts, newest = Counter[tuple[str | None, str]](), dict[tuple[str | None, str], int]()
    for route, _, tally, records, place in oldest_first:
        for habit in tally.habits:
            counts[route, habit] += records
            newest[route, habit] = place
    examples = reader.at_places(list(set(newest.values())))
    habits = {place: record.habits for place, record in examples.items()}
    for (route, habit), place in newest.items():
        if habit in habits.get(place, ()):
            hop, change = habits[place][habit]
            where = route, hop.hop, hop.direction, change.kind, change.verdict
            example = change.before, change.after, examples[place].id
            yield ChangeCount(*where, *example, counts[route, habit])


def _alerts(reader: Reader, oldest_first: Sequence[Tallied]) -> Iterator[AlertCount]:
    logged, repeats = Counter[tuple[str | None, str]](), Counter[tuple[str | None, str]]()
    newest: dict[tuple[str | None, str], int] = {}
    for counts, field in ((repeats, "repeats"), (logged, "alerts")):
        for route, _, tally, records, place in oldest_first:
            for event, count in getattr(tally, field).items():
                counts[route, event] += records * count
                newest[route, event] = place
    examples = reader.at_places(list(set(newest.values())))
    for kind, place in newest.items():
        found = alerts_of([examples[place]], [kind[1]]) if place in examples else ()
        if example := min(found, key=lambda alert: "repeat" in alert, default=None):
            yield AlertCount(*kind, logged[kind] + repeats[kind], repeats[kind], example)
