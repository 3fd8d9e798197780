"""Write notices and ended exchanges to the log. A known warning is not given again."""

from collections.abc import Sequence

import msgspec

from ...integrity.cache import Cache
from ...integrity.dialects.registry import PROVIDERS
from ...integrity.restoring.placeholders import find_placeholders, is_in_request
from ...integrity.rules.rule import Rule
from ...integrity.scrubbing.sightings import counts_by_rule
from ...integrity.verdicts import Verdict
from ..config.settings import Config
from ..exchange import Exchange
from ..http.refusals import Refusal, place_of
from ..notices import FailedAttemptNotice, InCodeNotice, Notice, UnscrubbedNotice, VerdictNotice
from ..routes import HAS_VERSION
from .log import Log

_LEVELS = {Verdict.ALTERED: "warning", Verdict.UNVERIFIED: "warning", Verdict.CORRUPTED: "error"}
_UNKNOWN_PATH = "hopdiff knows of no prose on this path, so it is relayed unscrubbed"
_FOREIGN_BODY = "the body does not have this API's shape, so it is watched and not scrubbed"


class Alerts:
    def __init__(self, config: Config, rules: Sequence[Rule], log: Log) -> None:
        self._log = log
        self._excerpts = config.log.excerpts
        self._rules = rules
        self._seen = Cache[bool](config.limits.cache_entries)

    def notice(self, notice: Notice) -> None:
        match notice:
            case VerdictNotice():
                self._verdict(notice)
            case InCodeNotice():
                self._in_code(notice)
            case UnscrubbedNotice():
                self._unscrubbed(notice)
            case FailedAttemptNotice():
                self._refused(notice.exchange_id, notice.refusal)

    def check_placeholders(self, exchange: Exchange) -> None:
        reply = exchange.delivered
        found = (
            find_placeholders(reply.transcript, self._rules, exchange.stand_ins) if reply else ()
        )
        for rule, pointer, text in found:
            if exchange.edited or not _was_in_the_request(text, exchange):
                what = "a stand-in that is unknown or mangled, " if rule.stand_ins else ""
                self._log.write(
                    "warning",
                    "rule.placeholder",
                    exchange=exchange.id,
                    rule=rule.name,
                    pointer=exchange.label(pointer),
                    message=f"the reply holds {what}{text!r}, which may get written to disk",
                )

    def exchange_ended(self, exchange: Exchange) -> None:
        if exchange.cut:
            self._log.write("error", "stream.cut", exchange=exchange.id, message=exchange.cut)
        if exchange.refusal:
            self._refused(exchange.id, exchange.refusal)
        elif exchange.status == 404 and exchange.endpoint:
            self._hint_at_base_url(exchange)
        self._log.write(
            "info",
            "exchange",
            exchange=exchange.id,
            verdict=exchange.verdict,
            method=exchange.method,
            route=exchange.route.name if exchange.route else None,
            path=exchange.label(exchange.path),
            api=exchange.endpoint.dialect.name if exchange.endpoint else None,
            status=exchange.status,
            edits=sum(len(string.edits) for string in exchange.edited),
            withheld=sum(string.matches for string in exchange.in_code),
            sent_on=counts_by_rule(exchange.sent_on),
            restored=dict(exchange.restored),
            repeats=exchange.repeats,
            last_tap=exchange.last_tap,
            client_left=exchange.client_left,
            ms=exchange.total_ms,
        )

    def observer_failed(self, exchange_id: str, bug: Exception) -> None:
        message = f"a bug in hopdiff's bookkeeping, which did not affect traffic: {place_of(bug)}"
        self._log.write("error", "observer.failed", exchange=exchange_id, message=message)

    def _verdict(self, notice: VerdictNotice) -> None:
        shown = notice.comparison if self._excerpts else notice.comparison.without_excerpts()
        details = {"omitted": shown.omitted, "reason": shown.reason, "models": shown.models}
        self._log.write(
            _LEVELS.get(shown.verdict, "info"),
            f"integrity.{shown.verdict}",
            exchange=notice.exchange_id,
            direction=notice.direction,
            hop=notice.hop,
            changes=msgspec.to_builtins(shown.changes),
            digests=msgspec.to_builtins(notice.digests),
            **{key: value for key, value in details.items() if value},
        )

    def _in_code(self, notice: InCodeNotice) -> None:
        exchange_id, action, sightings, sources = notice
        for rule, pointer, line, matches, fingerprint, _ in sightings:
            # A request that another rule or a check stopped says nothing new of an alerting rule.
            is_due = rule.forbids or (rule.in_code == "alert" and action != "refused")
            if is_due and self._is_new("in code", rule.name, action, fingerprint):
                self._log.write(
                    "warning",
                    "rule.in_code",
                    exchange=exchange_id,
                    rule=rule.name,
                    pointer=sources.safe_pointer(pointer),
                    line=line,
                    matches=matches,
                    action=action,
                    source=sources.of(pointer, line),
                )

    def _unscrubbed(self, notice: UnscrubbedNotice) -> None:
        if self._is_new("not applied", hash(notice.path)):
            self._log.write(
                "warning",
                "rule.not_applied",
                exchange=notice.exchange_id,
                path=notice.path,
                message=_FOREIGN_BODY if notice.is_path_known else _UNKNOWN_PATH,
            )

    def _refused(self, exchange_id: str, refusal: Refusal) -> None:
        self._log.write(
            "error" if refusal.is_failure else "warning",
            "request.failed" if refusal.is_failure else "request.refused",
            exchange=exchange_id,
            reason=refusal.reason,
            message=refusal.message,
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
            path = exchange.label(exchange.path)
            self._log.write("warning", "route.hint", exchange=exchange.id, path=path, message=hint)

    def _is_new(self, *key: object) -> bool:
        return self._seen.add(key, True)


def _was_in_the_request(text: str, exchange: Exchange) -> bool:
    sent = exchange.requests.get("client")
    if not (exchange.endpoint and sent and sent.body):
        return False
    return is_in_request(text, exchange.endpoint.read(sent.body, "request"))
