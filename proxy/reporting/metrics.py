"""Keep Prometheus metrics. Each proxy has a registry of its own."""

from collections.abc import Callable, Collection, Iterable
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from ...integrity.verdicts import Verdict
from ..config.settings import MISQUOTES
from ..exchange import TOKEN_COUNTS, Exchange

_FINDINGS = ("echoed", "damaged", "invented", "suspect")
"""`quotes_total` names a misquote by the end of its event."""

_KINDS_OF_TOKENS = {name.removesuffix("_tokens"): name for name in TOKEN_COUNTS}

_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"hopdiff_{name}", meaning, labels, registry=registry)

        def labelled(name: str, meaning: str, *labels: str) -> Callable[..., Counter]:
            # Finding a series costs more than adding to it.
            return cache(counter(name, meaning, *labels).labels)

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
        self.unwatched = counter("unwatched_exchanges", "Exchanges that the checks skipped.")
        self.log_drops = counter("log_dropped", "Lines that the log's reader was too slow for.")
        self.ledger_losses = counter("ledger_lost", "Exchanges that the ledger could not keep.")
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
            for kind in _KINDS_OF_TOKENS:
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

    def count_alert(self, route: str, event: str) -> None:
        self._alerts(route, event).inc()

    def count_checked(self, exchange: Exchange) -> None:
        """The checks' worker calls this, so no request waits for it."""
        route, usage = exchange.subject.route or "", exchange.usage_to_add_up
        for kind, name in _KINDS_OF_TOKENS.items():
            if tokens := getattr(usage, name):
                self._tokens(route, kind).inc(tokens)
        if exchange.echoed:
            self._quotes(route, "echoed").inc(exchange.echoed)
        for alert in exchange.alerts:
            if alert.event in MISQUOTES and not alert.is_repeat:
                self._quotes(route, alert.event.partition(".")[2]).inc()

    def exposition(self) -> bytes:
        return generate_latest(self._registry)
