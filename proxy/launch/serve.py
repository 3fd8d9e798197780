"""Run a proxy as a process: say where it listens, and serve until a signal says to stop."""

import asyncio
import gc
import logging
import signal
import sys
from collections.abc import Coroutine, Mapping
from typing import TypeVar

from ..config.locations import shown
from ..config.settings import MEGABYTE, Config
from ..reporting.log import LibraryErrors
from ..server.proxy import Server
from ..services import Services

Result = TypeVar("Result")


def run_loop(main: Coroutine[None, None, Result]) -> Result:
    if sys.platform == "win32":
        return asyncio.run(main)
    import uvloop

    return uvloop.run(main)


async def serve_until_stopped(config: Config) -> None:
    stopping = stop_signal()
    async with Server(config) as server:
        logging.getLogger().addHandler(LibraryErrors(server.services.log))
        _tune_the_interpreter()
        announce(server.services, server.url, server.far_urls)
        await wait_to_stop(stopping, server.services)
    raise_if_refused(server.services)


def _tune_the_interpreter() -> None:
    gc.freeze()  # What is loaded by now lives for ever, and need not be scanned again.
    gc.set_threshold(20_000)
    # A thread with a huge body may keep the streams waiting for this long.
    sys.setswitchinterval(0.001)


def stop_signal() -> asyncio.Event:
    """The first SIGTERM or SIGINT sets the event. A second Ctrl-C ends the process at once."""
    stopping, loop = asyncio.Event(), asyncio.get_running_loop()

    def stop(number: int, frame: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        loop.call_soon_threadsafe(stopping.set)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)
    return stopping


async def wait_to_stop(stopping: asyncio.Event, services: Services) -> None:
    """A ledger that was away at the start may turn out to have another key, which stops it too."""
    loop = asyncio.get_running_loop()
    services.late_refusal.add_done_callback(lambda _: loop.call_soon_threadsafe(stopping.set))
    await stopping.wait()
    services.log.write("info", "stopping", message="Stopping once the open requests have ended.")


def raise_if_refused(services: Services) -> None:
    if services.late_refusal.done():
        raise services.late_refusal.result()


def announce(
    services: Services, url: str, far_urls: Mapping[str, str], by_base_url: bool = True
) -> None:
    config, log = services.config, services.log
    rules = [rule.label for rule in config.rules]
    log.write(
        "info",
        "listening",
        url=url,
        mode=config.server.mode,
        rules=rules,
        message=f"hopdiff is listening on {url} in {config.server.mode} mode. "
        f"Rules: {', '.join(rules) or 'none'}.",
    )
    _announce_ledger(services)
    for route in services.routes.all:
        gateway = {"gateway": str(route.next_hop), "returns_to": far_urls.get(route.name)}
        log.write(
            "info",
            "route",
            prefix=route.name,
            upstream=str(route.upstream),
            settings=route.client_settings(url) if by_base_url else [],
            **(gateway if route.far_address else {}),
        )
        if route.faults:
            kinds = ", ".join(fault.kind for fault in route.faults)
            message = f"FAULTS ARE ON: route {route.name} corrupts traffic on purpose ({kinds})"
            log.write("warning", "route.faults", message=message)


def _announce_ledger(services: Services) -> None:
    settings, store = services.config.ledger, services.store and shown(services.store)
    what = (
        "bodies, without keys or replaced text," if settings.bodies else "digests, but no bodies,"
    )
    kept = f"for {settings.keep_days:g} days, up to {settings.max_bytes / MEGABYTE:,.0f} MB"
    message = f"The ledger is {store}. It keeps {what} {kept}." if store else "The ledger is off."
    services.log.write("info", "ledger", store=store, bodies=settings.bodies, message=message)
