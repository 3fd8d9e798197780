"""Offer the pipeline as a mitmproxy addon, for tools that have no base-URL setting.

The addon only moves bytes between mitmproxy's flow, called `mitm` here, and hopdiff's own.
mitmproxy logs an exception in a hook and carries on, which would send the body unscrubbed. So a
request is refused first, and the refusal is withdrawn once the pipeline has passed it.
"""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from mitmproxy import ctx, http, tls
from mitmproxy.addonmanager import Loader
from multidict import CIMultiDict

from ..integrity.errors import InputError
from .books.spawning import Spawned
from .books.terms import Compiled
from .config.settings import Config, load_config
from .exchange import Ending
from .http.headers import TOKEN, Headers, connection_options
from .http.refusals import Answer, Refusal, as_refusal, timed_out
from .http.sockets import reset_on_close
from .pipeline.pipeline import ClientFlow
from .services import Services, open_services
from .threads import off_loop_if_large

TIMED_OUT, ANSWER = "hopdiff.timed_out", "hopdiff.answer"
"""In a flow's metadata, `intercept` says that time ran out, and is told what to answer."""

_NO_BODY = (204, 304)
_UPLOAD_FRAMING = ("Content-Length", "Expect", "Transfer-Encoding")


class Addon:
    """Without a `config`, it reads the file that the option `hopdiff_config` names."""

    def __init__(self, config: Config | None = None, worker: Spawned | None = None) -> None:
        self.services: Services | None = None
        self._opened = ExitStack()
        self._open_flows: dict[http.HTTPFlow, ClientFlow] = {}
        self._finishing = 0
        if config:
            self._open(config, worker)

    def _open(self, config: Config, worker: Spawned | None = None) -> None:
        _refuse_gateways(config)
        self.services = self._opened.enter_context(open_services(config, worker=worker))

    def reload(self, compiled: Compiled) -> Services:
        """Raises `InputError`, and has then changed nothing."""
        assert self.services
        _refuse_gateways(compiled.config)
        self.services = self.services.under(compiled)
        return self.services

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
        """Return once no exchange is open, or after that many seconds."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._open_flows or self._finishing:
                    await asyncio.sleep(0.02)

    def done(self) -> None:
        while self._open_flows:
            mitm, flow = self._open_flows.popitem()
            if flow.reply_end(Ending.SHUTDOWN):
                _break_connection(mitm)
            flow.finish()
        self._opened.close()

    def tls_clienthello(self, data: tls.ClientHelloData) -> None:
        if self.services and (address := data.context.server.address):
            hosts, routes = (address[0], data.client_hello.sni or ""), self.services.routes
            data.ignore_connection = not any(routes.at(host, address[1]) for host in hosts)

    def requestheaders(self, mitm: http.HTTPFlow) -> None:
        if self.services is None:
            return
        request, routes = mitm.request, self.services.routes
        path, _, query = request.path.partition("?")
        hosts = (request.host, request.pretty_host)
        route = next(filter(None, (routes.at(host, request.port, path) for host in hosts)), None)
        if route is None:
            request.headers.pop(TOKEN, None)
            request.stream = not path.startswith("/_hopdiff/")
            return
        flow = self.services.pipeline.begin(route, request.method, path, query, _headers(request))
        self._open_flows[mitm] = flow
        has_body = "Transfer-Encoding" in request.headers or "Content-Length" in request.headers
        if has_body and not flow.needs_whole_body:
            with suppress(Refusal):  # The next hook meets the same refusal, and can answer with it.
                flow.admit()
                _set_request_headers(mitm, flow.headers, *_UPLOAD_FRAMING)
                request.stream = lambda chunk: _as_chunks(flow.upload_data(chunk))

    async def request(self, mitm: http.HTTPFlow) -> None:
        if mitm.response or mitm.request.stream:
            return
        mitm.response = _response(Refusal("internal-error", "not checked", 500).answer(None))
        if self.services is None:
            return
        if (flow := self._open_flows.get(mitm)) is None:
            mitm.response = _own_page(self.services, mitm)
            return
        try:
            flow.admit()
            body = mitm.request.raw_content or b""
            mitm.request.raw_content = await flow.request_body_on(off_loop_if_large, body)
            _set_request_headers(mitm, flow.headers)
            mitm.response = None
        except Exception as error:
            mitm.response = _response(flow.refuse(as_refusal(error)))

    def responseheaders(self, mitm: http.HTTPFlow) -> None:
        reply, flow = mitm.response, self._open_flows.get(mitm)
        assert reply
        if flow is None:
            reply.stream = reply.raw_content is None
        elif not flow.has_ended:
            headers = flow.reply_headers(reply.status_code, _headers(reply))
            _set_reply_headers(mitm, reply, headers)
            if flow.holds_the_whole_reply:
                return
            if reply.raw_content:  # Another addon has answered, so nothing will be streamed.
                reply.raw_content = flow.reply_data(reply.raw_content) + flow.reply_rest()
            # mitmproxy marks the end of a body with an empty chunk.
            reply.stream = lambda data: _as_chunks(
                flow.reply_data(data) if data else flow.reply_rest()
            )

    async def response(self, mitm: http.HTTPFlow) -> None:
        reply, flow = mitm.response, self._open_flows.get(mitm)
        if reply and flow and flow.holds_the_whole_reply:
            given, reply.raw_content = reply.raw_content or b"", b""
            reply.raw_content = await flow.reply_rest_on(off_loop_if_large, given)
            mitm.response = _response(error) if (error := flow.answer_instead()) else reply
        await self._end(mitm, Ending.COMPLETE)

    async def error(self, mitm: http.HTTPFlow) -> None:
        # An HTTP/2 client can drop one request and stay connected. Only mitmproxy's message shows
        # that, and it gives the same message when an HTTP/2 upstream resets the request.
        was_reset = mitm.request.is_http2 and "by client" in str(mitm.error)
        client_left = was_reset or not mitm.client_conn.connected
        flow, is_late = self._open_flows.get(mitm), TIMED_OUT in mitm.metadata
        if flow and not (client_left or flow.has_reply):
            if is_late:
                mitm.metadata[ANSWER] = _response(flow.refuse(timed_out("the upstream")))
            else:
                flow.refuse(Refusal("upstream-unreachable", "no answer from the upstream", 502))
        how = Ending.UPSTREAM_SILENT if is_late else Ending.UPSTREAM_BROKE
        await self._end(mitm, Ending.CLIENT_LEFT if client_left else how)

    async def _end(self, mitm: http.HTTPFlow, how: Ending) -> None:
        if (flow := self._open_flows.pop(mitm, None)) is None:
            return
        self._finishing += 1
        try:
            if await flow.reply_end_on(off_loop_if_large, how) and flow.has_reply:
                _break_connection(mitm)
            await flow.finish_on(off_loop_if_large)
        finally:
            self._finishing -= 1


def _refuse_gateways(config: Config) -> None:
    if any(route.gateway for route in config.routes):
        raise InputError("a route has a gateway, and only `hopdiff serve` can bracket one")


def _own_page(services: Services, mitm: http.HTTPFlow) -> http.Response | None:
    is_for_us = mitm.request.port == mitm.client_conn.sockname[1]
    page = services.own_page(mitm.request.path) if is_for_us else None
    return _response(Answer(200, {"Content-Type": page[0]}, page[1])) if page else None


def _as_chunks(chunk: bytes) -> list[bytes]:
    """An empty chunk would be written as the one that ends the body."""
    return [chunk] if chunk else []


def _headers(message: http.Message) -> Headers:
    return CIMultiDict(message.headers.items(multi=True))  # type: ignore[no-untyped-call]


def _response(answer: Answer) -> http.Response:
    return http.Response.make(answer.status, answer.body, answer.headers)


def _set_request_headers(mitm: http.HTTPFlow, headers: Headers, *kept: str) -> None:
    request = mitm.request
    if request.is_http2:  # gRPC needs this one, and mitmproxy does relay trailers.
        kept += ("TE",)
    if mitm.server_conn.via and request.scheme == "http":  # It is the outbound proxy's login.
        kept += ("Proxy-Authorization",)
    _set_headers(request, headers, ("Host", *kept))


def _set_reply_headers(mitm: http.HTTPFlow, reply: http.Response, headers: Headers) -> None:
    _set_headers(reply, headers, ())
    has_body = mitm.request.method != "HEAD" and reply.status_code not in _NO_BODY
    # Only chunks let a client tell a cut reply from a whole one that has no length.
    if has_body and "Content-Length" not in headers and mitm.request.is_http11:
        reply.headers["Transfer-Encoding"] = "chunked"
        if reply.is_http10:
            reply.http_version, reply.headers["Connection"] = "HTTP/1.1", "close"


def _set_headers(message: http.Message, headers: Headers, kept: Sequence[str]) -> None:
    """mitmproxy manages its connections by the message's own headers, so those stay."""
    before = _headers(message)
    own = [
        (name, value) for name in kept if name not in headers for value in before.getall(name, ())
    ]
    if "close" in connection_options(before):
        own.append(("Connection", "close"))
    message.headers = http.Headers(
        (name.encode(errors="surrogateescape"), value.encode(errors="surrogateescape"))
        for name, value in [*own, *headers.items()]
    )


def _break_connection(mitm: http.HTTPFlow) -> None:
    if mitm.request.is_http10:
        server = ctx.master.addons.get("proxyserver")  # type: ignore[no-untyped-call]
        with suppress(KeyError, OSError):  # The client may have gone already.
            writer = server.connections[mitm.client_conn.id].transports[mitm.client_conn].writer
            reset_on_close(writer.get_extra_info("socket"))
    if mitm.killable:
        mitm.kill()  # type: ignore[no-untyped-call]
