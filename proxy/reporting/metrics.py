"""Keep Prometheus metrics. Each proxy has a registry of its own."""

from collections.abc import Callable, Collection, Iterable
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from ...integrity.verdicts import Verdict
from ..exchange import Exchange
from .counts import KINDS_OF_TOKENS, Series

_FINDINGS = ("echoed", "damaged", "invented", "suspect")
"""`quotes_total` names a misquote by the end of its event."""

_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self._counters: dict[str, Callable[..., Counter]] = {}

        def counter(name: str, meaning: str) -> Counter:
            made = Counter(f"hopdiff_{name}", meaning, registry=registry)
            self._counters[name] = lambda: made
            return made

        def labelled(name: str, meaning: str, *labels: str) -> Callable[..., Counter]:
            # Finding a series costs more than adding to it.
            made = Counter(f"hopdiff_{name}", meaning, labels, registry=registry)
            return self._counters.setdefault(name, cache(made.labels))

        self._exchanges = labelled(
            "exchanges", "Exchanges, by their worst verdict.", "route", "verdict"
        )
        self._alerts = labelled("alerts", "Alerts, with their repeats.", "route", "event")
        self._edits = labelled("edits", "Replacements made.", "rule")
        self._withheld = labelled(
            "withheld_matches", "Matches in code, sent on or refused.", "rule"
        )
        self._refusals = labelled("refusals", "Requests refused or failed.", "reason")
        self._cuts = counter("cut_streams", "Replies that did not end.")
        self._repeats = counter("repeated_changes", "Changes that an earlier alert had named.")
        self._added = Histogram(
            "hopdiff_added_latency_seconds",
            "From a request's last byte until it can be sent on.",
            buckets=_SECONDS,
            registry=registry,
        )
        self._quotes = labelled("quotes", "What the quote watch found.", "route", "finding")
        # A client chooses its model's name, so that would be a label without bounds.
        self._tokens = labelled("tokens", "Tokens that replies reported.", "route", "kind")
        counter("unwatched_exchanges", "Exchanges that the checks skipped.")
        counter("log_dropped", "Lines that the log's reader was too slow for.")
        counter("ledger_lost", "Exchanges that the ledger could not keep.")
        counter("worker_failures", "Worker processes that died or stalled.")
        self.ledger_backlog = Gauge(
            "hopdiff_ledger_backlog", "Exchanges waiting to be written.", registry=registry
        )

    def expect(self, routes: Iterable[str], events: Collection[str]) -> None:
        """A series that starts at zero lets `increase` see its first step."""
        for route in routes:
            for verdict in Verdict:
                self._exchanges(route, verdict)
            for event in events:
                self._alerts(route, event)
            for finding in _FINDINGS:
                self._quotes(route, finding)
            for kind in KINDS_OF_TOKENS:
                self._tokens(route, kind)

    def count(self, exchange: Exchange) -> None:
        route = exchange.route.name if exchange.route else ""
        self._exchanges(route, exchange.verdict).inc()
        rules = [edit.rule for string in exchange.edited for edit in string.edits]
        for rule in set(rules):
            self._edits(rule).inc(rules.count(rule))
        for sighting in exchange.in_code:
            self._withheld(sighting.rule.name).inc(sighting.matches)
        if exchange.refusal:
            self._refusals(exchange.refusal.reason).inc()
        if exchange.cut:
            self._cuts.inc()
        if exchange.repeats:
            self._repeats.inc(exchange.repeats)
        if exchange.added_ms is not None:
            self._added.observe(exchange.added_ms / 1000)

    def add(self, series: Series, amount: int) -> None:
        self._counters[series[0]](*series[1:]).inc(amount)

    def exposition(self) -> bytes:
        return generate_latest(self._registry)
