"""Drive the flow of a client's request, from its first byte to the end of its reply."""

from collections.abc import Mapping
from dataclasses import dataclass

from aiohttp import web
from yarl import URL

from ..gateway.bracket import Bracket
from ..gateway.in_flight import Flight
from ..http.refusals import Refusal
from ..routes import Route, below
from ..services import Services
from ..threads import Finisher
from .incoming import body_to_send, raw_target, refuse_if_signed_for_here
from .relay import UpstreamReply, answer, relay
from .upstream import Upstream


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
