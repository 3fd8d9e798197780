"""Put a pipeline together with its observers. The server and the mitmproxy addon each do this."""

import os
import secrets
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING, NamedTuple

from ..integrity.errors import InputError
from .config.keys import KEY_BYTES, digest_key
from .config.locations import OFF, default_store
from .config.settings import Config, default_routes
from .diagnosis.quote_watch import QuoteWatch
from .diagnosis.watch_queue import WatchQueue
from .exchange import Exchange
from .pipeline.observers import Observers
from .pipeline.pipeline import Pipeline
from .reporting.alerts import Alerts
from .reporting.log import Log
from .reporting.log_queue import queue_to
from .reporting.metrics import Metrics
from .reporting.tracing.switch import start_tracing
from .routes import Routes

if TYPE_CHECKING:
    from .ledger.writer import Writer

_RECORDS_TO_RESUME = 2_000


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
    routes, rules = Routes(config.routes or default_routes(os.environ)), config.compile_rules()
    metrics = Metrics()
    metrics.expect([route.name for route in routes.all])
    store = None if config.ledger.store == OFF else config.ledger.store or default_store()
    watch = QuoteWatch(config.limits)
    with ExitStack() as opened:
        log = log or Log(
            opened.enter_context(queue_to(sys.stderr, config.log, metrics.log_drops.inc))
        )
        # It is closed after the watch and the ledger, once it has every exchange.
        tracer = start_tracing(rules, log) if may_trace else None
        if tracer:
            opened.callback(tracer.close)
        alerts = Alerts(config, rules, log, tracer.note if tracer else None)
        writer = (
            opened.enter_context(closing(_writer(store, config, log, metrics))) if store else None
        )
        keeping = [keeper.add for keeper in (writer, tracer) if keeper]
        if config.watch.quotes:
            after = Observers(
                [], [alerts.quotes_checked, metrics.count_quotes, *keeping], alerts.observer_failed
            )
            queue = WatchQueue(watch, config.limits.watch_bytes // 2, after, metrics.unwatched.inc)
            keeping = [opened.enter_context(closing(queue)).add]
        of_exchanges = [alerts.check_placeholders, alerts.exchange_ended, metrics.count, *keeping]
        observers = Observers(
            [alerts.notice], [*of_exchanges, *filter(None, [on_exchange])], alerts.observer_failed
        )
        key = digest_key(config.server.key_file) if store else secrets.token_bytes(KEY_BYTES)
        pipeline = Pipeline(config, rules, key, observers)
        if writer:
            _resume(writer, pipeline, watch)
        late_refusal = writer.late_refusal if writer else Future[InputError]()
        yield Services(config, log, routes, pipeline, metrics, store, late_refusal)


def _writer(store: str, config: Config, log: Log, metrics: Metrics) -> "Writer":
    from .ledger.writer import Writer  # SQLAlchemy is slow to import.

    return Writer(store, config, log, metrics)


def _resume(writer: "Writer", pipeline: Pipeline, watch: QuoteWatch) -> None:
    """Conversations and the watch's cases go on from where the ledger left them."""
    for record in writer.recent(_RECORDS_TO_RESUME):
        pipeline.memory.note(record.notes.written)
        if record.notes.history_keys:
            pipeline.conversations.remember(record.conversation, record.notes.history_keys)
    for record in writer.recent(_RECORDS_TO_RESUME, with_quotes=True):
        watch.resume(record.route, record.model_asked, record.conversation, record.quotes)
