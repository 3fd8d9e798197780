"""The pipeline with its bookkeeping. The server and the mitmproxy addon each open one."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from .config.locations import OFF, default_store, digest_key
from .config.settings import DEFAULT_ROUTES, Config
from .exchange import Exchange
from .pipeline.pipeline import Pipeline
from .reporting.alerts import Alerts
from .reporting.log import Log
from .reporting.metrics import Metrics
from .routes import Routes


class Services(NamedTuple):
    config: Config
    log: Log
    routes: Routes
    pipeline: Pipeline
    metrics: Metrics
    store: str | None

    def own_page(self, path: str) -> tuple[str, bytes] | None:
        """The content type and body of what hopdiff serves itself."""
        if path == "/_hopdiff/metrics":
            return "text/plain; version=0.0.4; charset=utf-8", self.metrics.exposition()
        return ("application/json", b'{"status": "ok"}') if path == "/_hopdiff/health" else None


@contextmanager
def open_services(
    config: Config, log: Log, on_exchange: Callable[[Exchange], None] | None = None
) -> Iterator[Services]:
    routes, metrics = Routes(config.routes or DEFAULT_ROUTES), Metrics()
    metrics.expect([route.name for route in routes.all])

    store = None if config.ledger.store == OFF else config.ledger.store or default_store()
    writer = None
    if store:
        from .ledger.writer import Writer  # SQLAlchemy is slow to import.

        writer = Writer(store, config, log, metrics)

    def ended(exchange: Exchange) -> None:
        metrics.count(exchange)
        if writer:
            writer.add(exchange)
        if on_exchange:
            on_exchange(exchange)

    try:
        key = digest_key() if store else secrets.token_bytes(32)
        pipeline = Pipeline(config, Alerts(config, log), key, ended)
        yield Services(config, log, routes, pipeline, metrics, store)
    finally:
        if writer:
            writer.close()
