"""Put a pipeline together with what keeps its books. The server and the addon each do this."""

import os
import secrets
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from ..integrity.errors import InputError
from ..integrity.scrubbing.sightings import counts_by_rule
from .alerts import Alert, Alerts
from .checks import known_events, refuse_unknown_events
from .checks.seen import LESSONS_TO_RESUME, Remembered
from .checks.worker import Worker, checked
from .config.locations import KEY_BYTES, OFF, default_store, digest_key, is_url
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


class Services(NamedTuple):
    config: Config
    log: Log
    routes: Routes
    pipeline: Pipeline
    metrics: Metrics
    store: str | None
    late_refusal: Future[InputError]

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
    refuse_unknown_events("ignore", chain(*map(config.ignored_on, [None, *config.routes])))
    routes, rules = Routes(config.routes or default_routes(os.environ)), config.compile_rules()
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
        keepers: list[Callable[[Exchange], None]] = [
            metrics.count_checked,
            partial(_log_exchange, alerts),
        ]
        if tracer := start_tracing(rules, log) if may_trace else None:
            keepers.append(opened.enter_context(closing(tracer)).add)
        key = digest_key(config.server.key_file) if store else secrets.token_bytes(KEY_BYTES)
        writer = None
        if store:
            from .ledger.writer import Writer  # SQLAlchemy is slow to import.

            writer = Writer(store, config, log, metrics, alerts)
            keepers.append(opened.enter_context(closing(writer)).add)
        if store and is_url(store):
            from .ledger.replicas import Replicas

            replicas = opened.enter_context(closing(Replicas(store, key, remembered.hear)))
            alerts.claim, remembered.peers = replicas.claim, replicas
        worker = Worker(
            partial(checked, remembered=remembered, alerts=alerts),
            partial(_hand_to_each, [*keepers, *filter(None, [on_exchange])], alerts),
            metrics.unwatched.inc,
            config.limits.watch_bytes // 2,
            gather_seconds,
        )
        opened.callback(worker.close)
        on_finish = partial(_hand_to_each, [metrics.count, worker.add], alerts)
        pipeline = Pipeline(config, rules, key, alerts, on_finish)
        if writer:
            _resume(writer, pipeline, remembered)
        late_refusal = writer.late_refusal if writer else Future[InputError]()
        yield Services(config, log, routes, pipeline, metrics, store, late_refusal)


def _hand_to_each(
    keepers: Sequence[Callable[[Exchange], None]], alerts: Alerts, exchange: Exchange
) -> None:
    for keep in keepers:
        failures: list[Alert] = []
        with alerts.failing_open(exchange.subject, failures):
            keep(exchange)
        exchange = replace(exchange, alerts=(*exchange.alerts, *failures)) if failures else exchange


def _log_exchange(alerts: Alerts, exchange: Exchange) -> None:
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
