"""Handle what a bracketed gateway sends on, and pass it to the upstream as it came."""

import asyncio

from aiohttp import web

from ...integrity.dialects.registry import find_endpoint
from ...integrity.digests import Digester
from ..exchange import Exchange
from ..gateway.bracket import Bracket
from ..gateway.pairing import Attempt
from ..http.headers import EXCHANGE, end_to_end, keys_in
from ..http.refusals import as_refusal
from ..routes import below
from .incoming import raw_target, read_body, refuse_websocket, stream_body
from .relay import Relay
from .tap import Tap
from .upstream import Body


class FarTap:
    def __init__(self, tap: Tap, bracket: Bracket) -> None:
        self._tap, self._bracket = tap, bracket

    async def handle(self, request: web.Request) -> web.StreamResponse:
        route, limits = self._bracket.route, self._tap.limits
        path, query = raw_target(request)
        sent_on = route.upstream_path(path)
        endpoint = find_endpoint(sent_on) if request.method == "POST" else None
        stray = Exchange(
            route, request.method, sent_on, endpoint, keys=keys_in(request.headers, query)
        )
        relay, headers = Relay(request, endpoint, limits), end_to_end(request.headers)
        attempt: Attempt | None = None
        try:
            refuse_websocket(request)
            body: Body = b""
            if endpoint:
                body = whole = await read_body(request, limits)
                attempt = await self._bracket.arrive(stray, endpoint, headers, whole, relay)
                if attempt and attempt.refusal:
                    raise attempt.refusal
            elif request.body_exists:
                body = stream_body(request, Digester(), limits)
            headers.popall(EXCHANGE, None)
            url = below(route.upstream, path, query)
            async with await self._tap.upstream.send(request.method, url, headers, body) as reply:
                stray.status = reply.status
                return await relay.run(reply, {})
        except (asyncio.CancelledError, ConnectionError):
            relay.client_left = True
            raise
        except Exception as error:
            refusal = as_refusal(error)
            if attempt and not attempt.refusal:
                self._tap.pipeline.alerts.refused(attempt.exchange_id, refusal)
            return relay.refuse(*stray.refuse(refusal))
        finally:
            if attempt:
                attempt.ended.set()
            elif endpoint:
                self._tap.finish(stray, relay)
