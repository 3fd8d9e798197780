"""A proxy's listeners, and the near and the far tap behind them, which each drive a flow."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from functools import partial
from typing import Self

from aiohttp import ClientResponse, web
from yarl import URL

from ..config.settings import Address, Config
from ..exchange import Exchange
from ..gateway.bracket import Attempt, Bracket, Flight
from ..http.refusals import Refusal
from ..pipeline.flow import Flow
from ..pipeline.request_check import QUICK_BYTES
from ..reporting.log import Log
from ..routes import Route, below
from ..services import Services, open_services
from ..threads import off_loop_if_large
from .listener import Access, listen, serving_context
from .relay import answer, body_to_send, make_writable, raw_target, relay
from .upstream import Body, Upstream, UpstreamReply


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
            taps, alerts = _Taps(self.services, upstream), self.services.pipeline.alerts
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


class _Taps:
    def __init__(self, services: Services, upstream: Upstream) -> None:
        self._services, self._upstream = services, upstream
        self._finishing: set[asyncio.Task[object]] = set()
        self._pipeline, self._limits = services.pipeline, services.config.limits
        self._brackets = {r: Bracket(r, self._limits) for r in services.routes.all if r.far_address}

    async def near(self, request: web.Request) -> web.StreamResponse:
        """Take a client's request from its first byte to the end of its reply."""
        if request.method in ("GET", "HEAD") and (page := self._services.own_page(request.path)):
            return web.Response(headers={"Content-Type": page[0]}, body=page[1])
        path, query = raw_target(request)
        route = self._services.routes.find(path)
        rest = path.removeprefix(route.mount) if route else path
        sent_on = route.next_path(rest) if route else path
        flow = self._pipeline.begin(route, request.method, sent_on, query, request.headers)
        bracket = self._brackets.get(route) if route and flow.endpoint else None
        flight: Flight | None = None

        async def forward() -> web.StreamResponse:
            nonlocal flight
            if route is None:
                raise self._services.routes.not_found()
            url = below(route.next_hop, rest, query)
            body = await body_to_send(request, flow, url, self._limits)
            flight = bracket.track(flow, body) if bracket and isinstance(body, bytes) else None
            try:
                response = await self._send(flow, url, body)
            except Refusal as failure:
                # A gateway may hang up because the far tap refused it, and that is the real cause.
                raise (flight and flight.refusal) or failure from None
            async with response:
                reply = UpstreamReply(response)
                if bracket and flight:
                    if flight.is_unsure:  # Some gateways send their headers before they call on.
                        await reply.wait_for_data()
                    await bracket.settle_request(flight, response.status)
                return await relay(request, flow, reply)

        try:
            return await answer(request, flow, forward())
        finally:
            if bracket and flight:
                self._in_background(_finish_flight(bracket, flight))
            else:
                self._finish(flow)

    async def far(self, route: Route, request: web.Request) -> web.StreamResponse:
        """Take what that route's gateway sends on to the upstream."""
        bracket, (path, query) = self._brackets[route], raw_target(request)
        flow = self._pipeline.begin_behind_gateway(
            route, request.method, route.upstream_path(path), query, request.headers
        )
        attempt: Attempt | None = None

        async def forward() -> web.StreamResponse:
            nonlocal attempt
            url = below(route.upstream, path, query)
            body = await body_to_send(request, flow, url, self._limits)
            attempt = await bracket.pair_attempt(flow) if flow.endpoint else None
            if attempt:
                await bracket.admit(attempt)
            try:
                response = await self._send(flow, url, body)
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
                self._in_background(_finish_attempt(attempt))
            elif flow.endpoint:
                self._finish(flow)

    async def drain(self) -> None:
        while self._finishing:
            await asyncio.wait(self._finishing)

    def _finish(self, flow: Flow) -> None:
        """It never awaits, because a cancelled handler comes here too."""
        if flow.size_to_finish <= QUICK_BYTES:
            flow.finish()
        else:
            self._in_background(flow.finish_on(off_loop_if_large))

    def _in_background(self, work: Coroutine[None, None, object]) -> None:
        task = asyncio.create_task(work)
        self._finishing.add(task)
        task.add_done_callback(self._finishing.discard)

    async def _send(self, flow: Flow, url: URL, body: Body) -> ClientResponse:
        make_writable(flow, "request", flow.headers)
        return await self._upstream.send(flow.exchange.method, url, flow.headers, body)


async def _finish_flight(bracket: Bracket, flight: Flight) -> None:
    try:
        await bracket.settle_reply(flight)
    finally:
        await flight.flow.finish_on(off_loop_if_large)


async def _finish_attempt(attempt: Attempt) -> None:
    await attempt.flow.read_reply(off_loop_if_large)  # If it was cut, the gateway may try again.
    if await attempt.is_an_exchange_of_its_own():
        await attempt.flow.finish_on(off_loop_if_large)
