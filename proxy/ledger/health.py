"""Count how each route's exchanges went. The database adds them up, and no record is read."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from ...integrity.verdicts import Verdict
from .outcomes import ERROR_REPLY, OUTCOME, Outcome
from .reader import TIME_AND_PLACE, VERDICTS, Filters, Reader, has_in_tally, time_and_place


class RouteHealth(msgspec.Struct):
    route: str | None
    exchanges: int = 0
    newest: str = ""  # When its last exchange began.
    outcomes: Counter[Outcome] = msgspec.field(default_factory=Counter)
    verdicts: Counter[Verdict] = msgspec.field(default_factory=Counter)
    alerts: Counter[str] = msgspec.field(default_factory=Counter)  # With their repeats.
    models: Counter[str] = msgspec.field(default_factory=Counter)
    providers: Counter[str] = msgspec.field(default_factory=Counter)

    failures: int = 0
    failures_by_status: Counter[str] = msgspec.field(default_factory=Counter)
    refused: int = 0  # hopdiff turned these down, which is no failure of the route's.
    cut_streams: int = 0

    input_tokens: int = 0  # Without records from before the cached ones were counted.
    cached_tokens: int = 0
    cached_share: float | None = None  # None if no reply said how many were cached.


class Alike(NamedTuple):
    """Exchanges that went the same way."""

    route: str | None
    outcome: Outcome
    verdict: Verdict
    status: int | None
    reason: str | None  # For a fault, as `Filters` takes it.
    exchanges: int
    newest: tuple[str, int]  # Its time and its place.


class _Reasons(msgspec.Struct):
    refused: str | None = None
    cut: str | None = None


def health_of_routes(
    reader: Reader, scope: Filters
) -> tuple[dict[str | None, RouteHealth], list[Alike]]:
    """The caller adds the alerts, which the tallies have."""
    # An upstream may report any count, and SQLite fails where a sum of integers overflows.
    total = "sum(CAST(CAST({} AS BIGINT) AS DOUBLE PRECISION))".format
    groups = reader.snapshot.rows(
        "SELECT route, ?, verdict, status, CASE WHEN ? IN (?) THEN notes END,"
        " model_answered, provider,"
        " (prompt_tokens IS NOT NULL OR cached_tokens IS NOT NULL) AND NOT ?,"
        f" {total('input_tokens')}, {total('cached_tokens')}, count(*), max({TIME_AND_PLACE})"
        " FROM exchanges WHERE ? GROUP BY 1, 2, 3, 4, 5, 6, 7, 8",
        OUTCOME,
        OUTCOME,
        [outcome.value for outcome in Outcome if outcome.is_fault],
        has_in_tally("no_client"),  # A gateway's unpaired call may repeat a client's counts.
        scope.where,
    )

    routes, found = dict[str | None, RouteHealth](), list[Alike]()
    say_what_is_cached = set[str | None]()
    for route, how, verdict, status, notes, *rest in groups:
        model, provider, counted, tokens, cached, count, last = rest
        if not (isinstance(route, str | None) and verdict in VERDICTS):
            continue  # `Reader.tallies` reports the damage.
        outcome, newest = Outcome(how), time_and_place(last)
        reason = _reason(outcome, notes)
        found.append(Alike(route, outcome, Verdict(verdict), status, reason, count, newest))
        health = routes.setdefault(route, RouteHealth(route))
        _add(health, found[-1])
        for names, name in ((health.models, model), (health.providers, provider)):
            names.update({str(name): count} if name else {})
        if counted:
            health.input_tokens += int(tokens or 0)
            health.cached_tokens += int(cached or 0)
            say_what_is_cached.update([] if cached is None else [route])
    for health in map(routes.__getitem__, say_what_is_cached):
        if health.input_tokens:
            health.cached_share = round(min(health.cached_tokens / health.input_tokens, 1.0), 4)
    return routes, found


def _add(health: RouteHealth, group: Alike) -> None:
    health.exchanges += group.exchanges
    health.newest = max(health.newest, group.newest[0])
    health.outcomes[group.outcome] += group.exchanges
    health.verdicts[group.verdict] += group.exchanges
    health.failures, health.refused, health.cut_streams = (
        health.outcomes[outcome] for outcome in (Outcome.FAILED, Outcome.REFUSED, Outcome.CUT)
    )
    if group.outcome is Outcome.FAILED:
        health.failures_by_status[str(group.status)] += group.exchanges


def _reason(outcome: Outcome, notes: str | None) -> str | None:
    if notes is None:
        return None
    try:
        noted = msgspec.json.decode(notes, type=_Reasons)
    except (ValueError, TypeError):  # Whoever reads the record reports the damage.
        return None
    return noted.cut if outcome is Outcome.CUT else noted.refused or ERROR_REPLY


def outcomes_of(reader: Reader, ids: Sequence[str]) -> dict[str, Outcome]:
    rows = reader.snapshot.rows("SELECT id, ? FROM exchanges WHERE id IN (?)", OUTCOME, ids)
    return {exchange: Outcome(outcome) for exchange, outcome in rows}
