"""A proxy's listeners, with the taps behind them."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import Self

from ..config.settings import Address, Config
from ..exchange import Exchange
from ..gateway.bracket import Brackets
from ..reporting.log import Log
from ..services import Services, open_services
from .listener import Access, listen, serving_context
from .taps import Taps
from .upstream import Upstream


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
    ) -> None:
        self._config, self._log = config, log
        self._on_exchange, self._may_trace = on_exchange, may_trace
        self._open = AsyncExitStack()
        self.far_urls: dict[str, str] = {}  # By route, where each gateway must send.

    async def __aenter__(self) -> Self:
        config = self._config
        # These are closed in reverse, so a request inside a gateway still finds the far tap open.
        async with AsyncExitStack() as opened:
            self.services = opened.enter_context(
                open_services(config, self._log, self._on_exchange, self._may_trace)
            )
            upstream = Upstream(config.outbound, config.limits)
            opened.push_async_callback(upstream.close)
            brackets = Brackets(config, self.services.store, self.services.log)
            opened.push_async_callback(brackets.close)
            taps, alerts = Taps(self.services, upstream, brackets), self.services.pipeline.alerts
            opened.push_async_callback(taps.drain)
            for route in self.services.routes.all:
                if route.far_address:
                    access = Access(config.server, route.far_address, alerts, is_far=True)
                    far = listen(route.far_address, partial(taps.far, route), config, access)
                    self.far_urls[route.name] = await opened.enter_async_context(far)
            address = Address.parse(config.server.listen, "listen")
            self.services.routes.refuse_loops(address)
            access = Access(config.server, address, alerts, is_far=False)
            self.url = await opened.enter_async_context(
                listen(address, taps.near, config, access, serving_context(config.server))
            )
            self._open = opened.pop_all()
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._open.aclose()
