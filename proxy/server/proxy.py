"""Put a proxy's listeners together with the parts behind them."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Self

from ..config.addresses import Address
from ..config.settings import Config
from ..exchange import Exchange
from ..gateway.bracket import Bracket
from ..reporting.log import Log
from ..routes import Route
from ..services import Services, open_services
from ..threads import Finisher
from .access import Access
from .far_tap import FarTap
from .listener import listen, serving_context
from .near_tap import NearTap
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
        self.far_urls: dict[str, str] = {}
        """This says, by route, where each gateway must send."""

    async def __aenter__(self) -> Self:
        config = self._config
        # These are closed in reverse, so a request inside a gateway still finds the far tap open.
        async with AsyncExitStack() as opened:
            self.services = opened.enter_context(
                open_services(config, self._log, self._on_exchange, self._may_trace)
            )
            upstream = Upstream(config.outbound, config.limits)
            opened.push_async_callback(upstream.close)
            finisher = Finisher()
            opened.push_async_callback(finisher.drain)
            brackets: dict[Route, Bracket] = {}
            for route in self.services.routes.all:
                if route.far_address:
                    brackets[route] = Bracket(route, config.limits)
                    far_tap = FarTap(self.services, upstream, finisher, brackets[route])
                    access = Access(config.server, route.far_address, is_far=True)
                    far = listen(route.far_address, far_tap.handle, config, access)
                    self.far_urls[route.name] = await opened.enter_async_context(far)
            near_tap = NearTap(self.services, upstream, finisher, brackets)
            address = Address.parse(config.server.listen, "listen")
            self.services.routes.refuse_loops(address)
            access, tls = Access(config.server, address), serving_context(config.server)
            self.url = await opened.enter_async_context(
                listen(address, near_tap.handle, config, access, tls)
            )
            self._open = opened.pop_all()
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._open.aclose()
