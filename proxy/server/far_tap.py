"""Drive the flow of what a bracketed gateway sends on to the upstream."""

from dataclasses import dataclass

from aiohttp import web

from ..gateway.bracket import Bracket
from ..gateway.in_flight import Attempt
from ..http.refusals import Refusal
from ..routes import below
from ..services import Services
from ..threads import Finisher
from .incoming import body_to_send, raw_target, refuse_if_signed_for_here
from .relay import UpstreamReply, answer, relay
from .upstream import Upstream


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
