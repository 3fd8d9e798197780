"""The proxy, and `start_proxy`, which runs one inside somebody's own test.

`pipeline` makes every decision about an exchange and does no I/O. `server` and `addon` feed it
from sockets, and `checks`, `reporting` and `ledger` take the frozen `exchange` that it ends with.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

__all__ = ["RunningProxy", "start_proxy"]


@dataclass(frozen=True)
class RunningProxy:
    url: str

    events: list[dict[str, Any]] = field(default_factory=list)
    """Its log so far. Once the `with` block has ended, nothing is still to come."""

    @property
    def alerts(self) -> list[dict[str, Any]]:
        """Return the warnings and errors among the events, except those about tracing.

        A machine may name a collector for other programs, and that must not fail a test.
        """
        alerts = (event for event in self.events if event["level"] != "info")
        return [alert for alert in alerts if not alert["event"].startswith("tracing.")]


@contextmanager
def start_proxy(
    upstream: str | None = None, *, config: Path | str | None = None
) -> Iterator[RunningProxy]:
    """Serve on a free loopback port, from a thread, so that it suits plain and async tests alike.

    The arguments are those of `hopdiff serve`. It keeps no ledger unless `config` names a store.
    Raises `InputError`.
    """
    # Commands that only read import this package too, and should not wait for aiohttp.
    import asyncio

    from .config.locations import OFF
    from .config.settings import config_from
    from .reporting.log import Log
    from .server.proxy import Server

    settings = config_from(config, upstream=upstream)
    events: list[dict[str, Any]] = []
    server = Server(
        settings.on_free_port().storing_in(settings.ledger.store or OFF), Log(events.append)
    )
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="hopdiff", daemon=True)
    thread.start()
    try:
        asyncio.run_coroutine_threadsafe(server.__aenter__(), loop).result()
        try:
            yield RunningProxy(server.url, events)
        finally:
            asyncio.run_coroutine_threadsafe(server.__aexit__(), loop).result()
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
