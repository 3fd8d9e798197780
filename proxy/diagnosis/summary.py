"""Add up a ledger: each route's health, what needs attention, and the counts behind that.

A client resends its history on every turn, so each count says what it counts.
"""

from collections import Counter
from collections.abc import Iterable

import msgspec

from ...integrity.verdicts import Verdict
from ..ledger.health import RouteHealth, health_of_routes
from ..ledger.overviews import newest_alerts, unrecorded
from ..ledger.reader import Filters, Reader
from ..vocabulary import LogEvent
from .concerns import Concern, Counted, concerns_in
from .counts import AlertCount, ChangeCount, count_alerts, count_changes
from .leaks import SentOnCount, count_sent_on


class LedgerSummary(msgspec.Struct):
    exchanges: int
    conversations: int
    experiments: int  # Their calls are left out of every other count.
    unrecorded: int  # The ledger lost these, and does not know their route or conversation.
    verdicts: dict[Verdict, int]
    routes: list[RouteHealth]  # The busiest comes first.
    concerns: list[Concern]  # The worst comes first.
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
    routes, groups = health_of_routes(reader, counted_scope)
    alerts = sorted(
        count_alerts(reader, counted), key=lambda a: (a.example["level"] != "error", -a.count)
    )
    for kind in alerts:
        routes.setdefault(kind.route, RouteHealth(kind.route)).alerts[kind.event] = kind.count
    changes = dict(count_changes(reader, counted))
    return LedgerSummary(
        verdicts.total(),
        reader.conversations(counted_scope),
        sum(one.records for one in left_out),
        unrecorded(reader, scope.since),
        {verdict: verdicts[verdict] for verdict in Verdict if verdict in verdicts},
        sorted(routes.values(), key=lambda health: (-health.exchanges, health.route or "")),
        concerns_in(reader, Counted(counted_scope, counted, groups, changes, alerts)),
        _worst_first(changes.values()),
        count_sent_on(reader, counted),
        alerts,
        dict(quotes),
        list(newest_alerts(reader, scope, ["path.suspect"]) if has_suspects else ())[::-1],
    )


def _worst_first(changes: Iterable[ChangeCount]) -> list[ChangeCount]:
    """The kinds of change take turns, since a truncation is a new change in every request."""
    turns = Counter[tuple[str | None, str]]()

    def rank(change: ChangeCount) -> tuple[int, int]:
        turns[change.route, change.kind] += 1
        return -change.verdict.severity, turns[change.route, change.kind]

    return sorted(sorted(changes, key=lambda change: -change.count), key=rank)
