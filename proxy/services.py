"""Put a pipeline together with its observers. The server and the mitmproxy addon each do this."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

from .config.keys import KEY_BYTES, digest_key
from .config.locations import OFF, default_store
from .config.settings import DEFAULT_ROUTES, Config
from .exchange import Exchange
from .pipeline.observers import Observers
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
        """Return the content type and body of what hopdiff serves itself."""
        if path == "/_hopdiff/metrics":
            return "text/plain; version=0.0.4; charset=utf-8", self.metrics.exposition()
        return ("application/json", b'{"status": "ok"}') if path == "/_hopdiff/health" else None


@contextmanager
def open_services(
    config: Config, log: Log, on_exchange: Callable[[Exchange], None] | None = None
) -> Iterator[Services]:
    routes, rules = Routes(config.routes or DEFAULT_ROUTES), config.compile_rules()
    metrics, alerts = Metrics(), Alerts(config, rules, log)
    metrics.expect([route.name for route in routes.all])
    store = None if config.ledger.store == OFF else config.ledger.store or default_store()
    of_exchanges = [alerts.check_placeholders, alerts.exchange_ended, metrics.count]
    with ExitStack() as opened:
        if store:
            from .ledger.writer import Writer  # SQLAlchemy is slow to import.

            writer = opened.enter_context(closing(Writer(store, config, log, metrics)))
            of_exchanges.append(writer.add)
        observers = Observers(
            [alerts.notice], [*of_exchanges, *filter(None, [on_exchange])], alerts.observer_failed
        )
        key = digest_key(config.server.key_file) if store else secrets.token_bytes(KEY_BYTES)
        yield Services(config, log, routes, Pipeline(config, rules, key, observers), metrics, store)
