"""Handle a client's request, from its first byte to the end of its reply."""

import asyncio
from collections.abc import Mapping

import aiohttp
from aiohttp import web
from yarl import URL

from ...integrity.dialects.registry import find_endpoint
from ...integrity.digests import Digester
from ..exchange import Exchange
from ..gateway.bracket import Bracket
from ..gateway.pairing import Flight
from ..http.headers import Headers, end_to_end, keys_in
from ..http.refusals import as_refusal
from ..pipeline.preparing import prepared
from ..routes import Route, Routes, below
from .incoming import raw_target, read_body, refuse_websocket, stream_body
from .relay import Relay
from .tap import Tap


class NearTap:
    def __init__(self, tap: Tap, routes: Routes, brackets: Mapping[Route, Bracket]) -> None:
        self._tap, self._routes, self._brackets = tap, routes, brackets

    async def handle(self, request: web.Request) -> web.StreamResponse:
        path, query = raw_target(request)
        route = self._routes.find(path)
        rest = path.removeprefix(route.mount) if route else path
        sent_on = route.next_path(rest) if route else path
        endpoint = find_endpoint(sent_on) if request.method == "POST" else None
        exchange = Exchange(
            route, request.method, sent_on, endpoint, keys=keys_in(request.headers, query)
        )
        relay = Relay(request, endpoint, self._tap.limits)
        bracket = self._brackets.get(route) if route and endpoint else None
        flight: Flight | None = None
        try:
            if route is None:
                raise self._routes.not_found()
            refuse_websocket(request)
            headers, url = end_to_end(request.headers), below(route.next_hop, rest, query)
            if endpoint or not request.body_exists or "Content-Digest" in headers:
                body = await self._prepare(exchange, route, request, headers)
                flight = bracket.depart(exchange, headers, body) if bracket else None
                reply = await self._tap.upstream.send(request.method, url, headers, body)
            else:
                reply = await self._upload(exchange, request, url, headers)
            async with reply:
                if bracket and flight:
                    if not flight.attempts:  # Some gateways send headers before they call on.
                        await relay.wait_for_data(reply)
                    await bracket.answered(flight, reply.status)
                exchange.status, exchange.first_byte_ms = reply.status, exchange.elapsed_ms()
                return await relay.run(reply, exchange.own_headers(), route.cut_stream)
        except (asyncio.CancelledError, ConnectionError):
            relay.client_left = True
            raise
        except Exception as error:
            refusals = (attempt.refusal for attempt in (flight.attempts if flight else ()))
            refusal = next(filter(None, refusals), None) or as_refusal(error)
            return relay.refuse(*exchange.refuse(refusal))
        finally:
            landing = bracket.land(flight, relay) if bracket and flight else None
            self._tap.finish(exchange, relay, landing)

    async def _prepare(
        self, exchange: Exchange, route: Route, request: web.Request, headers: Headers
    ) -> bytes:
        body = await read_body(request, self._tap.limits)
        outgoing = await prepared(self._tap.pipeline, exchange, route, headers, body)
        if outgoing:
            headers["Content-Length"] = str(len(outgoing))
        return outgoing

    async def _upload(
        self, exchange: Exchange, request: web.Request, url: URL, headers: Headers
    ) -> aiohttp.ClientResponse:
        digester = Digester()
        upload = stream_body(request, digester, self._tap.limits)
        reply = await self._tap.upstream.send(request.method, url, headers, upload)
        self._tap.pipeline.passed_through(exchange, digester.digests())
        return reply
