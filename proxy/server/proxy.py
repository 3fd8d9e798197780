"""A proxy's listeners, and the near and the far tap behind them, which each drive a flow."""

from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Self

from aiohttp import web
from yarl import URL

from ..config.settings import Address, Config
from ..exchange import Exchange
from ..gateway.bracket import Attempt, Bracket, Flight
from ..http.refusals import Refusal
from ..reporting.log import Log
from ..routes import Route, below
from ..services import Services, open_services
from ..threads import Finisher
from .listener import Access, listen, serving_context
from .relay import UpstreamReply, answer, body_to_send, raw_target, refuse_if_signed_for_here, relay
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


@dataclass(frozen=True)
class NearTap:
    services: Services
    upstream: Upstream
    finisher: Finisher
    brackets: Mapping[Route, Bracket]

    async def handle(self, request: web.Request) -> web.StreamResponse:
        if request.method in ("GET", "HEAD") and (page := self.services.own_page(request.path)):
            return web.Response(headers={"Content-Type": page[0]}, body=page[1])
        path, query = raw_target(request)
        route = self.services.routes.find(path)
        rest = path.removeprefix(route.mount) if route else path
        sent_on = route.next_path(rest) if route else path
        flow = self.services.pipeline.begin(route, request.method, sent_on, query, request.headers)
        bracket = self.brackets.get(route) if route and flow.endpoint else None
        flight: Flight | None = None

        async def forward() -> web.StreamResponse:
            nonlocal flight
            if route is None:
                raise self.services.routes.not_found()
            url = below(route.next_hop, rest, query)
            refuse_if_signed_for_here(request, url)
            body = await body_to_send(request, flow, self.services.config.limits)
            if bracket and isinstance(body, bytes):
                flight = bracket.track(flow, body)
                return await self._through_gateway(request, bracket, flight, url, body)
            async with await self.upstream.send(flow.method, url, flow.headers, body) as response:
                return await relay(request, flow, UpstreamReply(response))

        try:
            return await answer(request, flow, forward())
        finally:
            self.finisher.finish(flow, bracket.settle_reply(flight) if bracket and flight else None)

    async def _through_gateway(
        self, request: web.Request, bracket: Bracket, flight: Flight, url: URL, body: bytes
    ) -> web.StreamResponse:
        flow = flight.flow
        try:
            response = await self.upstream.send(flow.method, url, flow.headers, body)
        except Refusal as failure:
            # A gateway may hang up because the far tap refused it, and that is the real cause.
            raise flight.refusal or failure from None
        async with response:
            reply = UpstreamReply(response)
            if flight.is_unsure:  # Some gateways send their headers before they call on.
                await reply.wait_for_data()
            await bracket.settle_request(flight, response.status)
            return await relay(request, flow, reply)


@dataclass(frozen=True)
class FarTap:
    services: Services
    upstream: Upstream
    finisher: Finisher
    bracket: Bracket

    async def handle(self, request: web.Request) -> web.StreamResponse:
        route, (path, query) = self.bracket.route, raw_target(request)
        flow = self.services.pipeline.begin_behind_gateway(
            route, request.method, route.upstream_path(path), query, request.headers
        )
        attempt: Attempt | None = None

        async def forward() -> web.StreamResponse:
            nonlocal attempt
            url = below(route.upstream, path, query)
            refuse_if_signed_for_here(request, url)
            body = await body_to_send(request, flow, self.services.config.limits)
            attempt = await self.bracket.pair_attempt(flow) if flow.endpoint else None
            if attempt:
                await self.bracket.admit(attempt)
            try:
                response = await self.upstream.send(flow.method, url, flow.headers, body)
            except Refusal as failure:
                if attempt and not attempt.is_disowned:
                    attempt.client_flow.gateway_call_failed(failure)
                raise
            async with response:
                return await relay(request, flow, UpstreamReply(response))

        try:
            return await answer(request, flow, forward())
        finally:
            if attempt:
                attempt.ended.set()
                self.finisher.finish_if(flow, attempt.is_an_exchange_of_its_own())
            elif flow.endpoint:
                self.finisher.finish(flow)
