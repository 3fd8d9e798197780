"""Decide what reaches the log. A known problem is counted, so that a new one stands out."""

from collections.abc import Iterable

import msgspec

from ...integrity.cache import Cache
from ...integrity.dialects.dialect import Direction
from ...integrity.dialects.registry import PROVIDERS
from ...integrity.diff.examination import Examination
from ...integrity.redaction.credentials import safe_label
from ...integrity.rules.rule import Rule
from ...integrity.verdicts import Comparison, Verdict
from ..config.settings import Config
from ..exchange import Exchange, HopName, TapName
from ..http.refusals import Refusal
from ..pipeline.repeats import Repeats
from ..routes import HAS_VERSION
from .log import Log

_LEVELS = {Verdict.ALTERED: "warning", Verdict.UNVERIFIED: "warning", Verdict.CORRUPTED: "error"}
_TAPS: dict[HopName, tuple[TapName, TapName]] = {
    "hopdiff": ("client", "hopdiff"),
    "gateway": ("hopdiff", "gateway"),
}


class Alerts:
    def __init__(self, config: Config, log: Log) -> None:
        self.log = log
        self._excerpts = config.log.excerpts
        self._seen = Cache[bool](config.limits.cache_entries)
        self._repeats = Repeats(config.limits.cache_entries)

    def report(
        self,
        exchange: Exchange,
        hop: HopName,
        direction: Direction,
        examination: Examination,
        excerpts: bool = True,
    ) -> Comparison:
        """Record one hop's verdict on the exchange, and raise its alert."""
        comparison = examination.comparison().without(exchange.keys)
        if not excerpts:
            comparison = comparison.without_excerpts()
        earlier = exchange.hops.get((hop, direction))
        if earlier and earlier.verdict.severity >= comparison.verdict.severity:
            return comparison
        exchange.hops[hop, direction] = comparison
        news: Examination | None = examination
        if hop == "gateway" and exchange.route:
            news = self._repeats.news_in(examination, exchange.route.name, direction)
        repeats = examination.size - (news.size if news else 0)
        exchange.repeats += repeats
        if news:
            shown = news.comparison().without(exchange.keys) if repeats else comparison
            self._alert(exchange, hop, direction, shown)
        return comparison

    def _alert(
        self, exchange: Exchange, hop: HopName, direction: Direction, comparison: Comparison
    ) -> None:
        captures = exchange.requests if direction == "request" else exchange.replies
        shown = comparison if self._excerpts else comparison.without_excerpts()
        details = {"omitted": shown.omitted, "reason": shown.reason}
        self.log.write(
            _LEVELS.get(comparison.verdict, "info"),
            f"integrity.{comparison.verdict}",
            exchange=exchange.id,
            direction=direction,
            hop=hop,
            changes=msgspec.to_builtins(shown.changes),
            digests={
                tap: msgspec.to_builtins(captures[tap].digests)
                for tap in _TAPS[hop]
                if tap in captures
            },
            **{key: value for key, value in details.items() if value},
        )

    def matches_in_code(self, exchange: Exchange) -> None:
        for rule, pointer, line, matches, fingerprint in exchange.sent_on:
            if rule.in_code != "keep" and self._is_new("in code", rule.name, fingerprint):
                self.log.write(
                    "warning",
                    "rule.in_code",
                    exchange=exchange.id,
                    rule=rule.name,
                    pointer=pointer,
                    line=line,
                    matches=matches,
                    action="refused" if rule.in_code == "block" else "sent on",
                )

    def placeholders(self, exchange: Exchange, found: Iterable[tuple[Rule, str]]) -> None:
        for rule, pointer in found:
            self.log.write(
                "warning",
                "rule.placeholder",
                exchange=exchange.id,
                rule=rule.name,
                pointer=pointer,
                message=f"the reply holds {rule.replacement!r}, which may get written to disk",
            )

    def rules_not_applied(self, exchange: Exchange) -> None:
        if self._is_new("not applied", hash(exchange.path)):
            self.log.write(
                "warning",
                "rule.not_applied",
                exchange=exchange.id,
                path=safe_label(exchange.path),
                message="hopdiff knows of no prose on this path, so it is relayed unscrubbed",
            )

    def refused(self, exchange_id: str, refusal: Refusal) -> None:
        self.log.write(
            "error" if refusal.is_failure else "warning",
            "request.failed" if refusal.is_failure else "request.refused",
            exchange=exchange_id,
            reason=refusal.reason,
            message=refusal.message,
        )

    def ended(self, exchange: Exchange) -> None:
        if exchange.cut:
            self.log.write("error", "stream.cut", exchange=exchange.id, message=exchange.cut)
        if exchange.refusal:
            self.refused(exchange.id, exchange.refusal)
        elif exchange.status == 404 and exchange.endpoint:
            self._hint_at_base_url(exchange)
        self.log.write(
            "info",
            "exchange",
            exchange=exchange.id,
            verdict=exchange.verdict,
            method=exchange.method,
            route=exchange.route.name if exchange.route else None,
            path=safe_label(exchange.path),
            api=exchange.endpoint.dialect.name if exchange.endpoint else None,
            status=exchange.status,
            edits=sum(len(string.edits) for string in exchange.edited),
            withheld=sum(sighting.matches for sighting in exchange.sent_on),
            repeats=exchange.repeats,
            last_tap=exchange.last_tap,
            client_left=exchange.client_left,
            ms=exchange.total_ms,
        )

    def _hint_at_base_url(self, exchange: Exchange) -> None:
        provider = exchange.path.lstrip("/").partition("/")[0]
        if "/v1/v1" in exchange.path:
            hint = "/v1 is doubled: keep it in the client's base URL or in the route's, not both"
        elif provider in PROVIDERS and exchange.route and not exchange.route.mount:
            hint = f"/{provider} was sent on: the route / takes a base URL without it"
        elif not HAS_VERSION.search(exchange.path):
            hint = "/v1 may be missing: an OpenAI base URL ends in /v1"
        else:
            return
        if self._is_new("hint", hash(exchange.path)):
            path = safe_label(exchange.path)
            self.log.write("warning", "route.hint", exchange=exchange.id, path=path, message=hint)

    def _is_new(self, *key: object) -> bool:
        return self._seen.add(key, True)
