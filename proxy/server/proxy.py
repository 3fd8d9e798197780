"""A proxy's listeners, with the taps behind them. A reload puts new taps behind the same ones."""

import asyncio
import socket
import ssl
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack, ExitStack, suppress
from functools import partial
from typing import NamedTuple, Self

from ..books.spawning import Spawned
from ..books.terms import Compiled
from ..chores import Chores
from ..config.settings import Address, Config
from ..exchange import Exchange
from ..gateway.bracket import Brackets
from ..reporting.log import Log
from ..routes import Route, Routes
from ..services import Services, open_services
from .listener import Access, Listener, serving_context
from .ports import MayWait, offer_port, take_port
from .taps import Taps
from .upstream import Upstream

_OFFER_SECONDS = 0.2
"""A replacement that is already waiting asks within this time."""

_CROSSING_SECONDS = 0.25
"""The last requests get this long to cross their gateway, and so to be compared by this process."""


class _Place(NamedTuple):
    """A listener is kept for as long as its place is in the config."""

    address: Address
    is_far: bool = True
    route: str = ""  # It tells apart far taps that take any free port.


class Server:
    """It listens while it is entered with `async with`. Leaving lets open requests finish."""

    services: Services
    url: str

    def __init__(
        self,
        config: Config,
        log: Log | None = None,
        on_exchange: Callable[[Exchange], None] | None = None,
        may_trace: bool = True,
        may_wait: Callable[[Log, Address], bool] | None = None,
        worker: Spawned | None = None,
    ) -> None:
        self._config, self._may_wait = config, may_wait
        self._open_services = partial(open_services, config, log, on_exchange, may_trace, worker)
        self._open = AsyncExitStack()
        self._near = _Place(Address.parse(config.server.listen, "listen"), is_far=False)
        self._listeners: dict[_Place, Listener] = {}
        self._taps_behind: dict[Listener, Taps] = {}  # Also behind those that are closing.
        self._retiring: set[Taps] = set()
        self._chores = Chores()
        self._tls: ssl.SSLContext | None = None
        self.far_urls: dict[str, str] = {}  # By route, where each gateway must send.

    async def __aenter__(self) -> Self:
        config = self._config
        async with AsyncExitStack() as opened:
            self.services = services = opened.enter_context(self._open_services())
            self._upstream = Upstream(config.outbound, config.limits)
            opened.push_async_callback(self._upstream.close)
            self._brackets = Brackets(config, services.store, services.log)
            opened.push_async_callback(self._brackets.close)
            opened.push_async_callback(self._drain)
            may_wait = self._may_wait and partial(self._may_wait, services.log)
            await self._put_in_force(config, services.routes, lambda: services, may_wait)
            scheme = "https" if self._tls else "http"
            self.url = f"{scheme}://{self._listeners[self._near].reached_at}"
            self._open = opened.pop_all()
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._open.aclose()

    async def reload(self, compiled: Compiled) -> None:
        """Raises `InputError`, and has then changed nothing."""
        under = partial(self.services.under, compiled)
        await self._put_in_force(compiled.config, compiled.routes, under)

    async def hand_over(self) -> None:
        """Give up the near port. The far ones stay open until a replacement asks for them."""
        near, *far = self._listeners.values()
        for listener in self._listeners.values():
            listener.shed_connections()
        was_taken = False
        with suppress(TimeoutError):
            was_taken = await asyncio.wait_for(
                offer_port(near.address, near.sockets), _OFFER_SECONDS
            )
        near.stop_accepting()
        offers = [self._chores.start(_offer_far(listener)) for listener in far]
        if was_taken and offers:
            await asyncio.wait(offers, timeout=_CROSSING_SECONDS + _OFFER_SECONDS)

    async def _put_in_force(
        self,
        config: Config,
        routes: Routes,
        services: Callable[[], Services],
        may_wait: MayWait | None = None,
    ) -> None:
        """All that can fail comes first. No port is served until all of them are held."""
        routes.refuse_loops(self._near.address)
        far = {_far_place(r, r.far_address): r for r in routes.all if r.far_address}
        access = {p: Access(config.server, p.address, p.is_far) for p in [self._near, *far]}
        tls = serving_context(config.server)
        taken = await _take_all([p for p in access if p not in self._listeners], may_wait)

        self.services, self._tls = services(), tls
        taps = Taps(self.services, self._upstream, self._brackets)
        if self._listeners:
            self._retire(self._taps_behind[self._listeners[self._near]])
        self._listeners |= {p: Listener(p.address, taken[p], config.limits) for p in taken}
        for place, allowed in access.items():
            listener, alerts = self._listeners[place], self.services.pipeline.alerts
            handler = partial(taps.far, far[place]) if place.is_far else taps.near
            listener.handler, self._taps_behind[listener] = allowed.guard(handler, alerts), taps
        self.far_urls = {r.name: f"http://{self._listeners[p].reached_at}" for p, r in far.items()}
        if tls:
            tls.sni_callback = self._use_newest_certificate
        for place in taken:
            await self._listeners[place].start(None if place.is_far else tls)

    def _use_newest_certificate(self, connection: ssl.SSLObject, *_: object) -> None:
        assert self._tls
        connection.context = self._tls

    def _retire(self, taps: Taps) -> None:
        """A far tap that has left the config stays open for whatever may be inside its gateway."""
        begun = [task for listener in self._taps_behind for task in listener.open_requests]

        async def retire() -> None:
            if begun:
                await asyncio.wait(begun)
            unused = [p for p, one in self._listeners.items() if self._taps_behind[one] is taps]
            closing = [self._listeners.pop(place) for place in unused]
            await asyncio.gather(*(listener.close(None) for listener in closing))
            await taps.drain()
            for listener in closing:
                del self._taps_behind[listener]
            self._retiring.remove(taps)

        self._retiring.add(taps)
        self._chores.start(retire())

    async def _drain(self) -> None:
        """The far taps close last, because a request inside a gateway must still come out."""
        seconds, near = self.services.config.server.drain_seconds, self._listeners.get(self._near)
        if near:
            await near.close(seconds)
        for chore in self._chores:
            chore.cancel()
        await asyncio.gather(*self._chores, return_exceptions=True)
        await asyncio.gather(*(one.close(seconds) for one in self._taps_behind if one is not near))
        await asyncio.gather(*(t.drain() for t in {*self._taps_behind.values(), *self._retiring}))


def _far_place(route: Route, address: Address) -> _Place:
    return _Place(address, route="" if address.port else route.name)


async def _take_all(
    places: Iterable[_Place], may_wait: MayWait | None
) -> dict[_Place, list[socket.socket]]:
    taken = {}
    with ExitStack() as held:
        for place in places:
            taken[place] = [*map(held.enter_context, await take_port(place.address, may_wait))]
        held.pop_all()
    return taken


async def _offer_far(listener: Listener) -> None:
    await asyncio.sleep(_CROSSING_SECONDS)
    # Its route may have gone, and it may have closed meanwhile.
    if listener.sockets and await offer_port(listener.address, listener.sockets):
        listener.stop_accepting()
