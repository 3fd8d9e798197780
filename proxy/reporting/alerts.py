"""Write notices and ended exchanges to the log. A known warning is not given again."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import msgspec

from ...integrity.cache import Cache
from ...integrity.dialects.registry import PROVIDERS
from ...integrity.restoring.placeholders import find_placeholders, is_in_request
from ...integrity.rules.rule import Rule
from ...integrity.scrubbing.sightings import Sighting, counts_by_rule
from ...integrity.scrubbing.text import without_matches
from ...integrity.verdicts import Verdict
from ..config.settings import Config
from ..exchange import Exchange, Subject
from ..http.refusals import Refusal, place_of
from ..notices import FailedAttemptNotice, InCodeNotice, Notice, UnscrubbedNotice, VerdictNotice
from ..routes import HAS_VERSION
from .log import Log
from .quote_events import Way, quote_events

VERDICT_LEVELS = {
    Verdict.ALTERED: "warning",
    Verdict.UNVERIFIED: "warning",
    Verdict.CORRUPTED: "error",
}
_NEVER_EXPECTED = ("rule.in_code", "rule.not_applied", "observer.failed")
_MOST_VALUES_IN_A_STRING = 10
_OWN_WORDS = frozenset(
    "action api direction hop kind last_tap method route rule sha256 verdict".split()
)
_UNKNOWN_PATH = "hopdiff knows of no prose on this path, so it is relayed unscrubbed"
_FOREIGN_BODY = "the body does not have this API's shape, so it is watched and not scrubbed"


class Alert(NamedTuple):
    """This is a warning or an error about one exchange. Its fields may quote the payload."""

    level: str
    event: str
    fields: Mapping[str, Any]

    is_repeat: bool = False
    """The log has had the same alert before, and leaves this one out."""


class Alerts:
    """`on_alert` hears of each alert that is logged, and of the repeats that are held back."""

    def __init__(
        self,
        config: Config,
        rules: Sequence[Rule],
        log: Log,
        on_alert: Callable[[Subject, Alert], None] | None = None,
    ) -> None:
        self._log, self._on_alert = log, on_alert
        self._excerpts = config.log.excerpts
        self._rules = rules
        # Every exchange logs a path and a conversation, and most of them are not new.
        self._safe = lru_cache(256)(partial(without_matches, rules=rules))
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
                self._refused(notice.subject, notice.refusal)

    def check_placeholders(self, exchange: Exchange) -> None:
        reply = None if exchange.refusal else exchange.delivered
        found = (
            find_placeholders(reply.transcript, self._rules, exchange.stand_ins) if reply else ()
        )
        for rule, pointer, text in found:
            if exchange.edited or not _was_in_the_request(text, exchange):
                what = "a stand-in that is unknown or mangled, " if rule.stand_ins else ""
                self._write(
                    exchange.subject,
                    "warning",
                    "rule.placeholder",
                    rule=rule.name,
                    pointer=exchange.label(pointer),
                    message=f"the reply holds {what}{text!r}, which may get written to disk",
                )

    def exchange_ended(self, exchange: Exchange) -> None:
        if exchange.cut:
            self._write(exchange.subject, "error", "stream.cut", message=exchange.cut)
        if exchange.refusal:
            self._refused(exchange.subject, exchange.refusal)
        elif exchange.status == 404 and exchange.endpoint:
            self._hint_at_base_url(exchange)
        self._write(
            exchange.subject,
            "info",
            "exchange",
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

    def quotes_checked(self, exchange: Exchange) -> None:
        if found := exchange.quotes:
            found = found if self._excerpts else found.without_excerpts()
            route, endpoint = exchange.route, exchange.endpoint
            assert route and endpoint
            api, url = endpoint.dialect.way_to_call(route.next_hop_name, exchange.path)
            way = Way(route.name, exchange.model_asked, api, url and exchange.label(url))
            for event in quote_events(found, way):
                self._write(exchange.subject, event.pop("level"), event.pop("event"), **event)

    def observer_failed(self, subject: Subject, bug: Exception) -> None:
        message = f"a bug in hopdiff's bookkeeping, which did not affect traffic: {place_of(bug)}"
        self._write(subject, "error", "observer.failed", message=message)

    def _verdict(self, notice: VerdictNotice) -> None:
        shown = notice.comparison if self._excerpts else notice.comparison.without_excerpts()
        details = {"omitted": shown.omitted, "reason": shown.reason, "models": shown.models}
        self._write(
            notice.subject,
            "info" if self._is_a_known_stray(notice) else VERDICT_LEVELS.get(shown.verdict, "info"),
            f"integrity.{shown.verdict}",
            direction=notice.direction,
            hop=notice.hop,
            changes=msgspec.to_builtins(shown.changes),
            digests=msgspec.to_builtins(notice.digests),
            **{key: value for key, value in details.items() if value},
        )

    def _is_a_known_stray(self, notice: VerdictNotice) -> bool:
        """Most gateways drop the header that marks an experiment, whose trials are all alike."""
        is_stray = notice.direction == "request" and list(notice.digests) == ["gateway"]
        return is_stray and not self._is_new("stray", notice.digests["gateway"].sha256)

    def _in_code(self, notice: InCodeNotice) -> None:
        subject, action, sightings, sources = notice
        for found in sightings:
            rule, pointer = found.rule, found.pointer
            # A request that another rule or a check stopped says nothing new of an alerting rule.
            if rule.in_code == "keep" or (action == "refused" and not found.is_refused):
                continue
            fields = {
                "rule": rule.name,
                "pointer": pointer,
                "line": found.line,
                "matches": found.matches,
                "action": action,
            }
            lines = self._lines_of_news(found, action, subject.conversation)
            for line in lines[:_MOST_VALUES_IN_A_STRING]:
                place = {
                    "pointer": sources.safe_pointer(pointer),
                    "source": sources.of(pointer, line),
                }
                self._write(subject, "warning", "rule.in_code", **fields | place | {"line": line})
            if not lines:
                self._hold_back(subject, "rule.in_code", **fields)

    def _lines_of_news(self, found: Sighting, action: str, conversation: str) -> list[int]:
        """A value that would be restored is news once in a conversation, and other matches once."""
        rule = found.rule.name
        if not found.values:
            return [found.line] if self._is_new("in code", rule, action, found.fingerprint) else []
        if not self._is_new("in code", rule, action, conversation, found.fingerprint):
            return []
        return [at for value, at in found.values if self._is_new(rule, action, conversation, value)]

    def _unscrubbed(self, notice: UnscrubbedNotice) -> None:
        if self._is_new("not applied", hash(notice.path)):
            self._write(
                notice.subject,
                "warning",
                "rule.not_applied",
                path=notice.path,
                message=_FOREIGN_BODY if notice.is_path_known else _UNKNOWN_PATH,
            )
        else:
            self._hold_back(notice.subject, "rule.not_applied")

    def _refused(self, subject: Subject, refusal: Refusal) -> None:
        self._write(
            subject,
            "error" if refusal.is_failure else "warning",
            "request.failed" if refusal.is_failure else "request.refused",
            reason=refusal.reason,
            message=refusal.message,
        )

    def _hint_at_base_url(self, exchange: Exchange) -> None:
        provider = exchange.path.lstrip("/").partition("/")[0]
        if "/v1/v1" in exchange.path:
            hint = "/v1 is doubled: keep it in the client's base URL or in the route's, not both"
        elif provider in PROVIDERS and exchange.route and not exchange.route.mount:
            hint = f"/{provider} was sent on: the route / takes a base URL without it"
        elif _may_need_a_version(exchange) and not HAS_VERSION.search(exchange.path):
            hint = "/v1 may be missing: an OpenAI base URL ends in /v1"
        else:
            return
        if self._is_new("hint", hash(exchange.path)):
            path = exchange.label(exchange.path)
            self._write(exchange.subject, "warning", "route.hint", path=path, message=hint)
        else:
            self._hold_back(exchange.subject, "route.hint")

    def _write(self, subject: Subject, level: str, event: str, **fields: object) -> None:
        exchange, conversation, is_experiment = subject
        if self._rules:
            for name in fields.keys() - _OWN_WORDS:
                fields[name] = self._without_matches(name, fields[name])
            conversation = conversation if conversation == exchange else self._safe(conversation)
        if self._on_alert and level != "info":
            self._on_alert(subject, Alert(level, event, fields))
        if is_experiment:
            # An experiment provokes faults on purpose, and its own report has them.
            level = level if event in _NEVER_EXPECTED else "info"
            fields["experiment"] = True
        self._log.write(level, event, exchange=exchange, conversation=conversation, **fields)

    def _without_matches(self, name: str, value: object) -> object:
        """What was sent on in code may come back in any excerpt, path or model's name."""
        if isinstance(value, str):
            return value if name in _OWN_WORDS else self._safe(value)
        if isinstance(value, dict):
            return {key: self._without_matches(key, member) for key, member in value.items()}
        if isinstance(value, list | tuple):
            return [self._without_matches(name, item) for item in value]
        return value

    def _hold_back(self, subject: Subject, event: str, **fields: object) -> None:
        if self._on_alert:
            self._on_alert(subject, Alert("warning", event, fields, is_repeat=True))

    def _is_new(self, *key: object) -> bool:
        return self._seen.add(key, True)


def _may_need_a_version(exchange: Exchange) -> bool:
    """Ollama and Bedrock have no version in their paths, and answer 404 for an unknown model."""
    if exchange.endpoint is None:
        return not exchange.path.startswith("/api/")
    provider, writer = exchange.endpoint.dialect.provider, exchange.endpoint.dialect.writer
    return bool(HAS_VERSION.search(provider.version_path + writer.path("model", False)))


def _was_in_the_request(text: str, exchange: Exchange) -> bool:
    sent = next(iter(exchange.requests.values()), None)
    if not (exchange.endpoint and sent and sent.body):
        return False
    return is_in_request(text, exchange.endpoint.read(sent.body, "request"))
