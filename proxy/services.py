"""Put a pipeline together with what keeps its books. The server and the addon each do this."""

import secrets
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache, partial
from itertools import chain
from typing import NamedTuple

from ..integrity.errors import InputError
from .alerts import Alerts
from .books.spawning import Spawned
from .books.terms import AnyBooks, Compiled, Opening, Taker, hand_to_each
from .config.locations import (
    KEY_BYTES,
    OFF,
    default_store,
    digest_key,
    is_url,
    kept_key,
    shared_fingerprint,
)
from .config.settings import Config
from .pipeline.pipeline import Pipeline
from .reporting.counts import LOG_DROPPED, count_alert
from .reporting.log import Log, queue_to
from .reporting.metrics import Metrics
from .routes import Routes

_GATHER_SECONDS = 0.05


class Services(NamedTuple):
    """What serves one config. A reload makes another, and open exchanges keep the one they have."""

    config: Config
    log: Log
    routes: Routes
    pipeline: Pipeline
    metrics: Metrics
    store: str | None
    books: AnyBooks
    takers: list[Taker]  # They get each finished exchange at once, ahead of the books.

    compile: Callable[[Config], Compiled]
    """It may take long, changes nothing, and raises `InputError`."""

    def under(self, compiled: Compiled) -> "Services":
        """Put a reloaded config in force. This cannot fail."""
        (config, routes, rules), earlier = compiled, self.pipeline
        alerts, key = earlier.alerts.under(config, rules), earlier.checker.digest_key
        pipeline = _pipeline(compiled, key, alerts, self.takers, self.books)
        pipeline.conversations, pipeline.memory = earlier.conversations, earlier.memory
        # A model may still write the stand-ins of a rule that has gone, and no tool may get one.
        pipeline.restorable.labels |= earlier.restorable.labels
        self.metrics.expect([route.name for route in routes.all], self.books.events)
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
    on_exchange: Taker | None = None,
    may_trace: bool = True,
    worker: Spawned | None = None,
) -> Iterator[Services]:
    """The books are kept by the `worker` process, or else on a thread.

    That thread gives `on_exchange` each exchange once it is checked and logged. With a worker, it
    gets each one as it ends, unchecked.
    """
    # The key is read once, so that no reload can change the stand-ins or part from the ledger's.
    key_file, metrics = config.server.key_file, Metrics()
    lasting_key = cache(partial(kept_key, key_file))
    compiled = _compile(config, lasting_key)
    store = None if config.ledger.store == OFF else config.ledger.store or default_store()
    key = digest_key(key_file) if store else secrets.token_bytes(KEY_BYTES)
    opening = Opening(store, key, store and shared_fingerprint(key_file, store), may_trace)
    if store:
        with suppress(InputError):
            lasting_key()
    # Whoever brings a log or a listener of their own is waiting to hear.
    gather_seconds = 0 if log or on_exchange else _GATHER_SECONDS
    takers: list[Taker] = [metrics.count]
    books: AnyBooks
    with ExitStack() as opened:
        on_drop = partial(metrics.add, LOG_DROPPED, 1)
        log = log or Log(opened.enter_context(queue_to(sys.stderr, config.log, on_drop)))
        alerts = Alerts(config, compiled.rules, log.sink, partial(count_alert, metrics.add))
        if worker:
            from .books.parent import BooksApart

            books = opened.enter_context(
                closing(BooksApart(worker, compiled, opening, log, metrics.add))
            )
            takers += [on_exchange] if on_exchange else []
        else:
            from .books.keeper import Books  # The checks are slow to import.
            from .checks.worker import Manners

            manners = Manners(gather_seconds)
            books = Books(config, opening, alerts, log, metrics.add, manners, on_exchange)
            opened.callback(books.close)
        if worker and store and is_url(store):
            from .ledger.replicas import Replicas

            # The relay makes its own claims, so that its alerts never wait for the worker.
            replicas = Replicas(store, key, on_lesson=lambda *_: None)
            alerts.claim = opened.enter_context(closing(replicas)).claim
        metrics.expect([route.name for route in compiled.routes.all], books.events)
        if store:
            metrics.ledger_backlog.set_function(books.backlog)
        pipeline = _pipeline(compiled, key, alerts, takers, books)
        _resume(books, pipeline)
        yield Services(
            config,
            log,
            compiled.routes,
            pipeline,
            metrics,
            store,
            books,
            takers,
            partial(_compile, key=lasting_key),
        )


def _compile(config: Config, key: Callable[[], bytes]) -> Compiled:
    if ignored := [*chain(config.watch.ignore, *(route.ignore for route in config.routes))]:
        from .checks import refuse_unknown_events  # The checks are slow to import.

        refuse_unknown_events("ignore", ignored)
    return Compiled.of(config, key)


def _pipeline(
    compiled: Compiled, key: bytes, alerts: Alerts, takers: list[Taker], books: AnyBooks
) -> Pipeline:
    on_finish = partial(hand_to_each, [*takers, books.under(compiled, alerts)], alerts)
    return Pipeline(compiled.config, compiled.rules, key, alerts, on_finish)


def _resume(books: AnyBooks, pipeline: Pipeline) -> None:
    """Conversations go on from where the ledger left them."""
    for conversation, history_keys, written in books.earlier_turns:
        pipeline.memory.note(written)
        if history_keys:
            pipeline.conversations.remember(conversation, history_keys)
    books.earlier_turns.clear()
