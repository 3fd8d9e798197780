"""Count how each route's exchanges went. The database adds them up, and no record is read."""

from collections import Counter

import msgspec

from .reader import Filters, Reader, has_in_tally, holds


class RouteHealth(msgspec.Struct):
    route: str | None
    exchanges: int = 0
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


def health_of_routes(reader: Reader, scope: Filters) -> dict[str | None, RouteHealth]:
    """The caller adds the alerts, which the tallies have."""
    # An upstream may report any count, and SQLite fails where a sum of integers overflows.
    total = "sum(CAST(CAST({} AS BIGINT) AS DOUBLE PRECISION))".format
    groups = reader.snapshot.rows(
        "SELECT route, model_answered, provider, status, ? AND status < 500, ?,"
        " (prompt_tokens IS NOT NULL OR cached_tokens IS NOT NULL) AND NOT ?,"
        f" count(*), {total('input_tokens')}, {total('cached_tokens')}"
        " FROM exchanges WHERE ? GROUP BY 1, 2, 3, 4, 5, 6, 7",
        # A quote inside a JSON string is escaped, so these can only be the notes' own keys.
        holds("notes", '"refused":"'),
        holds("notes", '"cut":"'),
        has_in_tally("no_client"),  # A gateway's unpaired call may repeat a client's counts.
        scope.where,
    )

    routes: dict[str | None, RouteHealth] = {}
    say_what_is_cached = set[str | None]()
    for route, model, provider, status, refused, cut, counted, count, tokens, cached in groups:
        if not isinstance(route, str | None):  # `Reader.tallies` reports the damage.
            continue
        health = routes.setdefault(route, RouteHealth(route))
        health.exchanges += count
        for names, name in ((health.models, model), (health.providers, provider)):
            names.update({str(name): count} if name else {})
        health.cut_streams += count if cut else 0
        if refused:
            health.refused += count
        elif isinstance(status, int) and status >= 400:
            health.failures += count
            health.failures_by_status[str(status)] += count
        if counted:
            health.input_tokens += int(tokens or 0)
            health.cached_tokens += int(cached or 0)
            say_what_is_cached.update([] if cached is None else [route])
    for health in map(routes.__getitem__, say_what_is_cached):
        if health.input_tokens:
            health.cached_share = round(min(health.cached_tokens / health.input_tokens, 1.0), 4)
    return routes
