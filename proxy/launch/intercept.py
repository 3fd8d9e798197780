"""Run mitmproxy with the addon, as a process of hopdiff's own."""

import asyncio
import logging
import os
import ssl
from contextlib import suppress
from functools import partial
from pathlib import Path

from mitmproxy.addons import default_addons
from mitmproxy.master import Master
from mitmproxy.options import Options
from msgspec.structs import replace
from yarl import URL

from ...integrity.errors import InputError
from ..addon import Addon
from ..books.spawning import Spawned
from ..books.terms import Compiled
from ..config.settings import Address, Config, default_routes, is_loopback
from ..routes import Routes
from ..server.ports import cannot_listen, take_port
from ..server.upstream import verifying
from ..services import Services
from .destinations import destinations_in, leg_to
from .mitm_outbound import Outbound
from .outbound import TRUST_VARIABLES, write_trust_bundle
from .serve import (
    ConfigSource,
    announce,
    announce_stop,
    port_patience,
    raise_if_refused,
    reload_signal,
    reload_until,
    stop_signal,
)

_HANG_UP_SECONDS = 2


async def intercept_until_stopped(source: ConfigSource, worker: Spawned | None) -> None:
    stopping = stop_signal()
    with reload_signal(stopping) as reloading:
        await _intercept(source, worker, stopping, reloading)


async def _intercept(
    source: ConfigSource, worker: Spawned | None, stopping: asyncio.Event, reloading: asyncio.Event
) -> None:
    config = source.read()
    address = Address.parse(config.server.listen, "listen")
    if not is_loopback(address.host):
        raise InputError("listen: intercept tunnels to any host, so it listens only on loopback")
    verifying(config.outbound)  # It says what is wrong with a `ca_file`.
    addon = Addon(_with_own_hosts(config), worker)
    assert addon.services

    async def apply(compiled: Compiled) -> Services:
        services = addon.reload(compiled)
        announce(services, "config.reloaded", url, {}, by_base_url=False)
        return services

    try:
        master = _master(config, address, addon)
        # mitmproxy binds the port itself, and would not wait for it.
        may_wait = partial(port_patience(stopping, takes_over=False), addon.services.log)
        for listening in await take_port(address, may_wait):
            listening.close()
        # Its messages can quote a URL or a header.
        logging.getLogger("mitmproxy").setLevel(logging.CRITICAL + 1)
        running = asyncio.create_task(master.run())
        url = f"http://{address.for_clients(await _bound_port(master, address))}"
        announce(addon.services, "listening", url, {}, by_base_url=False)
        authority, bundle = _set_up_trust(master.options, config.outbound.ca_file)
        settings = [f"HTTPS_PROXY={url}", *(f"{name}={bundle}" for name in TRUST_VARIABLES)]
        message = "Set these for the one tool. hopdiff does not install the certificate authority."
        addon.services.log.write(
            "info", "trust", ca=str(authority), settings=settings, message=message
        )
        await reload_until(
            stopping, reloading, addon.services, lambda: _with_own_hosts(source.read_again()), apply
        )
        await master.addons.get("proxyserver").servers.update([])  # type: ignore[no-untyped-call]
        announce_stop(addon.services.log)
        await addon.drained(addon.services.config.server.drain_seconds)
        master.shutdown()  # type: ignore[no-untyped-call]
        await running
        await _hang_up(master)
    finally:
        addon.done()
    raise_if_refused(addon.services)


def _with_own_hosts(config: Config) -> Config:
    """Inspect the hosts in the user's base URLs too, which would be tunnelled past the rules."""
    routes = [*(config.routes or default_routes(os.environ))]
    for destination in destinations_in(os.environ):
        if destination.source and (own := leg_to(destination, Routes([])).added):
            url = URL(own.upstream)
            if not Routes(routes).at(url.host or "", url.port or 0):
                routes.append(replace(own, prefix=f"/own{own.prefix}"))
    return replace(config, routes=tuple(routes))


def _master(config: Config, address: Address, addon: Addon) -> Master:
    master = Master(Options(listen_host=address.host, listen_port=address.port))
    master.addons.add(*default_addons(), Outbound(config), addon)  # type: ignore[no-untyped-call]
    master.options.connection_strategy = "lazy"
    # TCP keepalive does their job, and pings would make a silent upstream look busy for ever.
    master.options.http2_ping_keepalive = 0
    return master


def _set_up_trust(options: Options, ca_file: Path | None) -> tuple[Path, Path]:
    """Trust what the tool would have. Return mitmproxy's authority, and the tool's new bundle."""
    authority = Path(options.confdir).expanduser() / "mitmproxy-ca-cert.pem"
    upstreams = write_trust_bundle(authority, ca_file, os.environ, for_upstreams=True)
    options.ssl_verify_upstream_trusted_ca = str(upstreams)
    options.ssl_verify_upstream_trusted_confdir = ssl.get_default_verify_paths().capath
    return authority, write_trust_bundle(authority, ca_file, os.environ)


async def _hang_up(master: Master) -> None:
    """mitmproxy leaves its connections open, and asyncio prints a traceback for each of those."""
    server = master.addons.get("proxyserver")  # type: ignore[no-untyped-call]
    with suppress(TimeoutError):
        async with asyncio.timeout(_HANG_UP_SECONDS):
            while server.connections:
                for handler in server.connections.values():
                    await handler.on_timeout()
                await asyncio.sleep(0.01)


async def _bound_port(master: Master, address: Address) -> int:
    server = master.addons.get("proxyserver")  # type: ignore[no-untyped-call]
    while not server.is_running:
        await asyncio.sleep(0.01)
    for instance in server.servers:
        if isinstance(error := instance.last_exception, OSError):
            raise cannot_listen(address, error)
    port: int = server.listen_addrs()[0][1]
    return port
