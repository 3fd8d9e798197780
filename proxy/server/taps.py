"""The near tap and the far tap, which each drive a flow."""

from aiohttp import ClientResponse, web
from yarl import URL

from ..chores import Chores
from ..gateway.bracket import Brackets
from ..gateway.far_side import FarSide
from ..gateway.near_side import NearSide
from ..http.refusals import Refusal
from ..pipeline.flow import Flow
from ..pipeline.request_check import QUICK_BYTES
from ..routes import Route, below
from ..services import Services
from ..threads import off_loop_if_large
from .relay import answer, body_to_send, make_writable, raw_target, relay
from .upstream import Body, Upstream, UpstreamReply


class Taps:
    def __init__(self, services: Services, upstream: Upstream, brackets: Brackets) -> None:
        self._services, self._upstream = services, upstream
        self._finishing = Chores()
        self._pipeline, self._limits = services.pipeline, services.config.limits
        self._finish_attempt = brackets.finish
        self._brackets = {r: brackets.of(r) for r in services.routes.all if r.far_address}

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
        near: NearSide | None = None

        async def forward() -> web.StreamResponse:
            nonlocal near
            if route is None:
                raise self._services.routes.not_found()
            url = below(route.next_hop, rest, query)
            body = await body_to_send(request, flow, url, self._limits)
            if bracket and isinstance(body, bytes):
                near = bracket.track(flow, body, self._limits)
                await bracket.announce(near)
            try:
                response = await self._send(flow, url, body)
            except Refusal as failure:
                raise (near and await near.refusal()) or failure from None
            async with response:
                reply = UpstreamReply(response)
                if near:
                    await near.answered(response.status, response.headers, reply.wait_for_data)
                return await relay(
                    request, flow, reply, near if near and near.flight.blocks else None
                )

        try:
            return await answer(request, flow, forward())
        finally:
            if bracket and near:
                self._finishing.start(bracket.land(near))
            else:
                self._finish(flow)

    async def far(self, route: Route, request: web.Request) -> web.StreamResponse:
        """Take what that route's gateway sends on to the upstream."""
        bracket, (path, query) = self._brackets[route], raw_target(request)
        flow = self._pipeline.begin_behind_gateway(
            route, request.method, route.upstream_path(path), query, request.headers
        )
        attempt: FarSide | None = None

        async def forward() -> web.StreamResponse:
            nonlocal attempt
            url = below(route.upstream, path, query)
            body = await body_to_send(request, flow, url, self._limits)
            attempt = await bracket.pair_attempt(flow) if flow.endpoint else None
            if attempt:
                await bracket.admit(attempt)
            async with await self._send(flow, url, body) as response:
                reply = UpstreamReply(response)
                if attempt:
                    await attempt.answered(response.status, response.headers, reply.wait_for_data)
                return await relay(request, flow, reply)

        try:
            return await answer(request, flow, forward())
        finally:
            if attempt:
                self._finish_attempt(attempt)
            elif flow.endpoint:
                self._finish(flow)

    async def drain(self) -> None:
        await self._finishing.drain()

    def _finish(self, flow: Flow) -> None:
        """It never awaits, because a cancelled handler comes here too."""
        if flow.size_to_finish <= QUICK_BYTES:
            flow.finish()
        else:
            self._finishing.start(flow.finish_on(off_loop_if_large))

    async def _send(self, flow: Flow, url: URL, body: Body) -> ClientResponse:
        make_writable(flow, "request", flow.headers)
        return await self._upstream.send(
            flow.exchange.method, url, flow.headers, body, flow.request_sent
        )
