"""Put a pipeline together with what keeps its books. The server and the addon each do this."""

import os
import secrets
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache, partial
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from ..integrity.errors import InputError
from ..integrity.rules.rule import Rule
from ..integrity.scrubbing.sightings import counts_by_rule
from .alerts import Alert, Alerts
from .checks import known_events, refuse_unknown_events
from .checks.seen import LESSONS_TO_RESUME, Remembered
from .checks.worker import Worker, checked
from .config.locations import KEY_BYTES, OFF, default_store, digest_key, is_url, kept_key
from .config.settings import Config, default_routes
from .exchange import Exchange
from .pipeline.pipeline import Pipeline
from .reporting.log import Log, queue_to
from .reporting.metrics import Metrics
from .reporting.tracing import start_tracing
from .routes import Routes

if TYPE_CHECKING:
    from .ledger.writer import Writer

_RECORDS_TO_RESUME = 2_000
_GATHER_SECONDS = 0.05

_Keeper = Callable[[Exchange, Alerts], None]


class Compiled(NamedTuple):
    config: Config
    routes: Routes
    rules: Sequence[Rule]


class Services(NamedTuple):
    """What serves one config. A reload makes another, and open exchanges keep the one they have."""

    config: Config
    log: Log
    routes: Routes
    pipeline: Pipeline
    metrics: Metrics
    store: str | None
    late_refusal: Future[InputError]
    books: "_Books"

    compile: Callable[[Config], Compiled]
    """It may take long, changes nothing, and raises `InputError`."""

    def under(self, compiled: Compiled) -> "Services":
        """Put a reloaded config in force. This cannot fail."""
        (config, routes, rules), earlier = compiled, self.pipeline
        alerts, key = earlier.alerts.under(config, rules), earlier.checker.digest_key
        pipeline = Pipeline(config, rules, key, alerts, partial(self.books.add, alerts))
        pipeline.conversations, pipeline.memory = earlier.conversations, earlier.memory
        # A model may still write the stand-ins of a rule that has gone, and no tool may get one.
        pipeline.restorable.labels |= earlier.restorable.labels
        self.metrics.expect([route.name for route in routes.all], known_events())
        return self._replace(config=config, routes=routes, pipeline=pipeline)

    def own_page(self, path: str) -> tuple[str, bytes] | None:
        """Return the content type and body of what hopdiff serves itself."""
        if path == "/_hopdiff/metrics":
            return "text/plain; version=0.0.4; charset=utf-8", self.metrics.exposition()
        return ("application/json", b'{"status": "ok"}') if path == "/_hopdiff/health" else None


@contextmanager
def open_services(
    config: Config,
    log: Log | None = None,
    on_exchange: Callable[[Exchange], None] | None = None,
    may_trace: bool = True,
) -> Iterator[Services]:
    """`on_exchange` is given each exchange once it is checked and logged, on another thread."""
    # The key is read once, so that no reload can change the stand-ins or part from the ledger's.
    lasting_key = cache(partial(kept_key, config.server.key_file))
    _, routes, rules = _compile(config, lasting_key)
    metrics, remembered = Metrics(), Remembered(rules, config.limits, config.ledger.bodies)
    metrics.expect([route.name for route in routes.all], known_events())
    store = None if config.ledger.store == OFF else config.ledger.store or default_store()
    # Whoever brings a log or a listener of their own is waiting to hear.
    gather_seconds = 0 if log or on_exchange else _GATHER_SECONDS
    # These close in reverse, each once it has every exchange.
    with ExitStack() as opened:
        log = log or Log(
            opened.enter_context(queue_to(sys.stderr, config.log, metrics.log_drops.inc))
        )
        alerts = Alerts(config, rules, log.sink, metrics.count_alert)
        keepers: list[_Keeper] = [
            lambda exchange, _: metrics.count_checked(exchange),
            _log_exchange,
        ]
        if tracer := start_tracing(log) if may_trace else None:
            add_span = opened.enter_context(closing(tracer)).add
            keepers.append(lambda exchange, alerts: add_span(exchange, alerts.hidden))
        key = digest_key(config.server.key_file) if store else secrets.token_bytes(KEY_BYTES)
        writer = None
        if store:
            from .ledger.writer import Writer  # SQLAlchemy is slow to import.

            writer = Writer(store, config, log, metrics, alerts)
            add_record = opened.enter_context(closing(writer)).add
            keepers.append(lambda exchange, _: add_record(exchange))
            with suppress(InputError):
                lasting_key()
        if store and is_url(store):
            from .ledger.replicas import Replicas

            replicas = opened.enter_context(closing(Replicas(store, key, remembered.hear)))
            alerts.claim, remembered.peers = replicas.claim, replicas
        if on_exchange:
            keepers.append(lambda exchange, _: on_exchange(exchange))
        books = opened.enter_context(closing(_Books(keepers, remembered, metrics, gather_seconds)))
        pipeline = Pipeline(config, rules, key, alerts, partial(books.add, alerts))
        if writer:
            _resume(writer, pipeline, remembered)
        late_refusal = writer.late_refusal if writer else Future[InputError]()
        compiler = partial(_compile, key=lasting_key)
        yield Services(config, log, routes, pipeline, metrics, store, late_refusal, books, compiler)


def _compile(config: Config, key: Callable[[], bytes]) -> Compiled:
    refuse_unknown_events("ignore", chain(*map(config.ignored_on, [None, *config.routes])))
    routes = Routes(config.routes or default_routes(os.environ))
    return Compiled(config, routes, config.compile_rules(key))


class _Books:
    """Each exchange is checked and kept under the config that it began under."""

    def __init__(
        self,
        keepers: Sequence[_Keeper],
        remembered: Remembered,
        metrics: Metrics,
        gather_seconds: float,
    ) -> None:
        self._keepers, self._remembered = keepers, remembered
        self._alerts_of: dict[str, Alerts] = {}
        most_bytes = remembered.limits.watch_bytes // 2
        worker = Worker(self._check, self._keep, metrics.unwatched.inc, most_bytes, gather_seconds)
        self._takers: list[_Keeper] = [
            lambda exchange, _: metrics.count(exchange),
            lambda exchange, _: worker.add(exchange),
        ]
        self.close = worker.close

    def add(self, alerts: Alerts, exchange: Exchange) -> None:
        self._alerts_of[exchange.id] = alerts
        _hand_to_each(self._takers, alerts, exchange)

    def _check(self, exchange: Exchange) -> Exchange:
        if (alerts := self._alerts_of.get(exchange.id)) is None:
            return exchange  # It has just gone on unchecked.
        self._remembered.rules = alerts.rules  # Only this thread reads them.
        return checked(exchange, self._remembered, alerts)

    def _keep(self, exchange: Exchange) -> None:
        _hand_to_each(self._keepers, self._alerts_of.pop(exchange.id), exchange)


def _hand_to_each(keepers: Sequence[_Keeper], alerts: Alerts, exchange: Exchange) -> None:
    for keep in keepers:
        failures: list[Alert] = []
        with alerts.failing_open(exchange.subject, failures):
            keep(exchange, alerts)
        exchange = replace(exchange, alerts=(*exchange.alerts, *failures)) if failures else exchange


def _log_exchange(exchange: Exchange, alerts: Alerts) -> None:
    alerts.inform(
        exchange.subject,
        "exchange",
        verdict=exchange.verdict,
        method=exchange.method,
        route=exchange.subject.route,
        path=exchange.label(exchange.path),
        api=exchange.answering.dialect.name if exchange.answering else None,
        status=exchange.status,
        edits=sum(len(string.edits) for string in exchange.edited),
        sent_on=counts_by_rule(exchange.sent_on),
        restored=dict(exchange.restored),
        repeats=exchange.repeats,
        last_tap=exchange.last_tap,
        client_left=exchange.client_left,
        ms=exchange.total_ms,
    )


def _resume(writer: "Writer", pipeline: Pipeline, remembered: Remembered) -> None:
    """Conversations and the checks go on from where the ledger left them."""
    for record in writer.recent(_RECORDS_TO_RESUME):
        pipeline.memory.note(record.notes.written)
        if record.notes.history_keys:
            pipeline.conversations.remember(record.conversation, record.notes.history_keys)
    for record in writer.recent(LESSONS_TO_RESUME, has_learnt=True):
        remembered.resume(record.subject, record.learnt)
