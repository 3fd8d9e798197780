"""The pipeline as a mitmproxy addon, for tools that have no base-URL setting.

mitmproxy logs an exception in a hook and carries on, which would send the body unscrubbed. So
here a request is refused first, and the refusal is withdrawn once the pipeline has passed it.
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from mitmproxy import ctx, http, tls
from mitmproxy.addonmanager import Loader
from multidict import CIMultiDict

from ..integrity.dialects.registry import find_endpoint
from ..integrity.digests import Digester
from ..integrity.errors import InputError
from .config.faults import CutStream
from .config.settings import Config, load_config
from .exchange import Exchange
from .http.headers import Headers, keys_in
from .http.refusals import Refusal, as_refusal, too_large
from .pipeline.preparing import prepared
from .pipeline.reply_copy import ReplyCopy
from .reporting.log import open_log
from .services import Services, open_services
from .threads import off_loop_if_large


@dataclass
class _Watched:
    exchange: Exchange
    upload: Digester | None = None
    copy: ReplyCopy | None = None
    cut_at: Callable[[bytes], int | None] | None = None


class Addon:
    """Without a `config`, it reads the file that the option `hopdiff_config` names."""

    def __init__(self, config: Config | None = None) -> None:
        self.services: Services | None = None
        self._opened = ExitStack()
        self._watched: dict[str, _Watched] = {}
        if config:
            self._open(config)

    @property
    def core(self) -> Services | None:
        """Programs written against the first release know `services` by this name."""
        return self.services

    def _open(self, config: Config) -> None:
        if any(route.gateway for route in config.routes):
            raise InputError("a route has a gateway, and only `hopdiff serve` can bracket one")
        self.services = self._opened.enter_context(open_services(config, open_log(config.log)))

    def load(self, loader: Loader) -> None:
        loader.add_option("hopdiff_config", str, "hopdiff.toml", "hopdiff's settings file.")

    def running(self) -> None:
        # A body that mitmproxy streams has gone out before any hook sees it.
        ctx.options.stream_large_bodies = None
        try:
            if self.services is None:
                self._open(load_config(ctx.options.hopdiff_config))
        except InputError as error:
            logging.getLogger(__name__).error("hopdiff: %s", error)
            ctx.master.shutdown()  # type: ignore[no-untyped-call]

    async def drained(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._watched:
                    await asyncio.sleep(0.02)

    def done(self) -> None:
        self._opened.close()

    def tls_clienthello(self, data: tls.ClientHelloData) -> None:
        if self.services and (address := data.context.server.address):
            hosts = (address[0], data.client_hello.sni or "")
            data.ignore_connection = not any(self.services.routes.at(h, address[1]) for h in hosts)

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        if self.services is None:
            return
        request, routes = flow.request, self.services.routes
        path = request.path.partition("?")[0]
        route = routes.at(request.host, request.port, path) or routes.at(
            request.pretty_host, request.port, path
        )
        if route is None:
            request.stream = not path.startswith("/_hopdiff/")
            return
        endpoint = find_endpoint(path) if request.method == "POST" else None
        watched = self._watched[flow.id] = _Watched(Exchange(route, request.method, path, endpoint))
        watched.exchange.keys = keys_in(_headers(request), request.path.partition("?")[2])
        has_body = "Transfer-Encoding" in request.headers or "Content-Length" in request.headers
        if endpoint is None and has_body and "Content-Digest" not in request.headers:
            watched.upload = digester = Digester()
            request.stream = lambda chunk: _after(digester.update, chunk)

    async def request(self, flow: http.HTTPFlow) -> None:
        if flow.response or flow.request.stream:
            return
        flow.response = _response(*Refusal("internal-error", "not checked", 500).answer(None))
        if self.services is None:
            return
        if (watched := self._watched.get(flow.id)) is None:
            flow.response = self._local(self.services, flow)
            return
        try:
            await self._prepare(self.services, watched.exchange, flow.request)
            flow.response = None
        except Exception as error:
            flow.response = _response(*watched.exchange.refuse(as_refusal(error)))

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        reply, watched = flow.response, self._watched.get(flow.id)
        assert reply
        if self.services is None or watched is None:
            reply.stream = reply.raw_content is None
        elif not watched.exchange.refusal:
            exchange, limit = watched.exchange, self.services.config.limits.reply_copy_bytes
            if watched.upload:
                self.services.pipeline.passed_through(exchange, watched.upload.digests())
            exchange.status, exchange.first_byte_ms = reply.status_code, exchange.elapsed_ms()
            watched.copy = ReplyCopy(reply.status_code, _headers(reply), exchange.endpoint, limit)
            reply.headers.update(exchange.own_headers())
            reply.stream = lambda chunk: self._pass_on(watched, chunk)

    async def response(self, flow: http.HTTPFlow) -> None:
        if watched := self._watched.pop(flow.id, None):
            exchange, copy = watched.exchange, watched.copy
            if copy and (await off_loop_if_large(copy.size, copy.read)).ended is False:
                exchange.cut = exchange.cut or "the reply ended without its terminal event"
            if exchange.cut and flow.killable:
                flow.kill()  # type: ignore[no-untyped-call]
            await self._finish(watched)

    async def error(self, flow: http.HTTPFlow) -> None:
        if watched := self._watched.pop(flow.id, None):
            exchange = watched.exchange
            if not flow.client_conn.connected or "client" in str(flow.error).lower():
                exchange.client_left = True
            elif watched.copy:
                exchange.cut = "the upstream's connection broke"
            else:
                exchange.refuse(Refusal("upstream-unreachable", "no answer from the upstream", 502))
            await self._finish(watched)

    async def _prepare(self, services: Services, exchange: Exchange, request: http.Request) -> None:
        headers, body, route = _headers(request), request.raw_content or b"", exchange.route
        assert route
        if "websocket" in headers.get("Upgrade", "").lower():
            raise Refusal("websocket", "WebSockets cannot be checked; use HTTP", 426)
        if len(body) > (limit := services.config.limits.body_bytes):
            raise too_large(f"it has more than {limit:,} bytes")
        outgoing = await prepared(services.pipeline, exchange, route, headers, body)
        if outgoing is not body:
            if "Content-Length" in headers:
                headers["Content-Length"] = str(len(outgoing))
            request.raw_content = outgoing
            request.headers = http.Headers(
                (name.encode(), value.encode(errors="surrogateescape"))
                for name, value in headers.items()
            )

    def _pass_on(self, watched: _Watched, chunk: bytes) -> list[bytes]:
        exchange, copy = watched.exchange, watched.copy
        assert copy and exchange.route
        if exchange.cut:
            return []
        if not watched.cut_at and exchange.route.cut_stream and copy.framing:
            watched.cut_at = exchange.route.cut_stream.cutter(copy.framing())
        if watched.cut_at and (end := watched.cut_at(chunk)) is not None:
            chunk, exchange.cut = chunk[:end], CutStream.CAUSE
        return _after(copy.add, chunk)

    async def _finish(self, watched: _Watched) -> None:
        assert self.services
        exchange, copy, pipeline = watched.exchange, watched.copy, self.services.pipeline
        exchange.total_ms = exchange.elapsed_ms()
        await off_loop_if_large(copy.size if copy else 0, lambda: pipeline.finish(exchange, copy))

    def _local(self, services: Services, flow: http.HTTPFlow) -> http.Response | None:
        is_for_us = flow.request.port == flow.client_conn.sockname[1]
        page = services.own_page(flow.request.path) if is_for_us else None
        return _response(200, {"Content-Type": page[0]}, page[1]) if page else None


def _after(take: Callable[[bytes], None], chunk: bytes) -> list[bytes]:
    """An empty chunk would be written as the one that ends the body."""
    take(chunk)
    return [chunk] if chunk else []


def _headers(message: http.Message) -> Headers:
    return CIMultiDict(message.headers.items(multi=True))  # type: ignore[no-untyped-call]


def _response(status: int, headers: dict[str, str], body: bytes) -> http.Response:
    return http.Response.make(status, body, headers)
