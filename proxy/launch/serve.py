"""Run a proxy as a process: say what is in force, reload that, and serve until told to stop."""

import asyncio
import gc
import logging
import os
import signal
import sys
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

from ...integrity.errors import InputError
from ..books.spawning import Spawned
from ..books.terms import Compiled
from ..config.locations import shown
from ..config.reloading import without_restart
from ..config.settings import MEGABYTE, Address, Config, config_from
from ..http.refusals import place_of
from ..reporting.log import LibraryErrors, Log
from ..server.proxy import Server
from ..services import Services

Result = TypeVar("Result")

_PORT_SECONDS = 3
"""A port that is in use is waited for this long, in case its process has been told to stop."""


class ConfigSource(NamedTuple):
    """What the command line says, which holds for every reload."""

    file: Path | None
    listen: str | None = None
    upstream: str | None = None

    def read(self) -> Config:
        return config_from(*self)

    def read_again(self) -> Config:
        # A pipe would now be empty, and that is a valid config with no rules.
        if self.file and not self.file.is_file():
            raise InputError(f"{self.file}: there is no such file that can be read again")
        return self.read()


def run_loop(main: Coroutine[None, None, Result]) -> Result:
    if sys.platform == "win32":
        return asyncio.run(main)
    import uvloop

    return uvloop.run(main)


async def serve_until_stopped(
    source: ConfigSource, worker: Spawned | None, takes_over: bool
) -> None:
    stopping = stop_signal()
    with reload_signal(stopping) as reloading:
        may_wait = port_patience(stopping, takes_over)
        async with Server(source.read(), may_wait=may_wait, worker=worker) as server:
            logging.getLogger().addHandler(LibraryErrors(server.services.log))
            _tune_the_interpreter()
            announce(server.services, "listening", server.url, server.far_urls)

            async def apply(compiled: Compiled) -> Services:
                await server.reload(compiled)
                announce(server.services, "config.reloaded", server.url, server.far_urls)
                return server.services

            await reload_until(stopping, reloading, server.services, source.read_again, apply)
            await server.hand_over()
            announce_stop(server.services.log)
    raise_if_refused(server.services)


def port_patience(stopping: asyncio.Event, takes_over: bool) -> Callable[[Log, Address], bool]:
    waiting_since: dict[Address, float] = {}

    def may_wait(log: Log, address: Address) -> bool:
        if takes_over and address not in waiting_since:
            message = f"Ready to take over {address}, once the process that has it gets SIGTERM."
            log.write("info", "waiting", address=str(address), message=message)
        waited = time.monotonic() - waiting_since.setdefault(address, time.monotonic())
        return not stopping.is_set() and (takes_over or waited < _PORT_SECONDS)

    return may_wait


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


@contextmanager
def reload_signal(stopping: asyncio.Event) -> Iterator[asyncio.Event]:
    """SIGHUP sets the event, unless it comes because the proxy's terminal has closed.

    That one sets `stopping`, or else the proxy would go on holding its port, unseen.
    """
    reloading, loop = asyncio.Event(), asyncio.get_running_loop()
    if sys.platform == "win32":
        yield reloading
        return
    is_under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    terminals = [] if is_under_nohup else [fd for fd in (0, 2) if _foreground(fd) == os.getpgrp()]

    def hang_up(number: int, frame: object) -> None:
        has_closed = any(_foreground(terminal) is None for terminal in terminals)
        loop.call_soon_threadsafe((stopping if has_closed else reloading).set)

    signal.signal(signal.SIGHUP, hang_up)
    try:
        yield reloading
    finally:
        signal.signal(signal.SIGHUP, signal.SIG_IGN)


def _foreground(descriptor: int) -> int | None:
    """Return the process group that has the terminal, if that is this process's terminal."""
    with suppress(OSError):
        return os.tcgetpgrp(descriptor)
    return None


async def reload_until(
    stopping: asyncio.Event,
    reloading: asyncio.Event,
    services: Services,
    read: Callable[[], Config],
    apply: Callable[[Compiled], Awaitable[Services]],
) -> None:
    """A ledger that was away at the start may turn out to have another key, which stops it too."""

    async def keep_reloading(services: Services) -> None:
        while await reloading.wait():
            reloading.clear()  # Signals that come from here on add up to one more reload.
            services = await _reload(services, read, apply)

    loop = asyncio.get_running_loop()
    services.books.late_refusal.add_done_callback(lambda _: loop.call_soon_threadsafe(stopping.set))
    reloads = asyncio.create_task(keep_reloading(services))
    await stopping.wait()
    reloads.cancel()
    await asyncio.wait([reloads])


async def _reload(
    services: Services, read: Callable[[], Config], apply: Callable[[Compiled], Awaitable[Services]]
) -> Services:
    try:
        config, kept = without_restart(services.config, await asyncio.to_thread(read))
        services = await apply(await asyncio.to_thread(services.compile, config))
    except Exception as error:
        cause = str(error) if isinstance(error, InputError) else place_of(error)
        message = f"the config was not reloaded, and the old one stays in force: {cause}"
        services.log.write("error", "config.refused", message=message)
        return services
    if kept:
        message = f"these settings need a restart, and keep their old values: {', '.join(kept)}"
        services.log.write("warning", "config.needs_restart", settings=kept, message=message)
    return services


def announce_stop(log: Log) -> None:
    log.write("info", "stopping", message="Stopping once the open requests have ended.")


def raise_if_refused(services: Services) -> None:
    if services.books.late_refusal.done():
        raise services.books.late_refusal.result()


def announce(
    services: Services,
    event: Literal["listening", "config.reloaded"],
    url: str,
    far_urls: Mapping[str, str],
    by_base_url: bool = True,
) -> None:
    config, log = services.config, services.log
    rules = [rule.label for rule in config.rules]
    state = "is" if event == "listening" else "has reloaded its config, and is"
    log.write(
        "info",
        event,
        url=url,
        mode=config.server.mode,
        rules=rules,
        message=f"hopdiff {state} listening on {url} in {config.server.mode} mode. "
        f"Rules: {', '.join(rules) or 'none'}.",
    )
    if event == "listening":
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
