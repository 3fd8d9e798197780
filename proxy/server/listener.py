"""Listen for HTTP, turn away whoever may not use the proxy, and drain requests on stopping."""

import asyncio
import hmac
import ipaddress
import os
import socket
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web
from msgspec.structs import replace

from ...integrity.dialects.registry import find_endpoint
from ...integrity.errors import InputError
from ...integrity.verdicts import Verdict
from ..alerts import Alerts
from ..config.settings import Address, Config, Limits, ServerSettings, is_loopback
from ..http.headers import TOKEN, own_headers
from ..http.refusals import Refusal
from ..pipeline.early_alerts import refusal_alert
from ..pipeline.pipeline import new_exchange_id
from ..vocabulary import Subject
from .ports import BACKLOG, take_port
from .relay import STOPPED, as_response, remove_added_headers

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

_IDLE_SECONDS = 0.1
_LAST_WRITE_SECONDS = 1


class Access:
    """Who may use a listener. A web page may not, and off loopback a token is needed."""

    def __init__(self, settings: ServerSettings, address: Address, is_far: bool) -> None:
        self._is_far, self._is_local = is_far, is_loopback(address.host)
        # A gateway on this machine need not be told the token.
        variable = "" if is_far and self._is_local else settings.token_env
        self._token = os.environ.get(variable, "").strip().encode()
        self._origins = settings.allowed_origins
        self._hosts = {host.lower() for host in settings.allowed_hosts}
        if not (self._is_local or self._token or settings.open_to_all):
            raise InputError(
                f"{address} is not loopback, so it needs a token: put one in the variable"
                f" {settings.token_env}, or set server.open_to_all = true"
            )

    def guard(self, handler: Handler, alerts: Alerts) -> Handler:
        async def guarded(request: web.Request) -> web.StreamResponse:
            refused = self._turn_away(request, alerts)
            return await handler(request) if refused is None else refused

        return guarded

    def _turn_away(self, request: web.BaseRequest, alerts: Alerts) -> web.Response | None:
        """Anybody can cause this, so it gets no record, and the log has none of its values."""
        try:
            self._check(request)
        except Refusal as refusal:
            own_id, alert = new_exchange_id(), refusal_alert(refusal)
            minute = self._is_far, refusal.reason, time.time() // 60
            message = f"{'the far tap: ' if self._is_far else ''}{alert.message}"
            alerts.send(Subject(own_id, own_id), replace(alert, message=message, once_for=minute))
            response = as_response(refusal.answer(find_endpoint(request.path)))
            response.headers.update(own_headers(own_id, Verdict.UNVERIFIED))
            return response
        return None

    def _check(self, request: web.BaseRequest) -> None:
        headers = request.headers
        origin = headers.get("Origin")
        from_a_page = origin is not None or headers.get("Sec-Fetch-Site", "none") != "none"
        if from_a_page and origin not in self._origins:
            raise Refusal(
                "browser", "a web page may not use this proxy (server.allowed_origins)", 403
            )
        if request.raw_path == "/_hopdiff/health":
            return
        if self._token:
            given = headers.get(TOKEN)
            # Prometheus sends the token as a bearer key.
            if given is None and request.raw_path == "/_hopdiff/metrics":
                given = headers.get("Authorization", "").removeprefix("Bearer ")
            if not hmac.compare_digest((given or "").encode(errors="replace"), self._token):
                raise Refusal("token", f"this proxy needs its token in the header {TOKEN}", 401)
        elif self._is_local and (host := headers.get("Host", "")) not in self._hosts:
            self._check_host(host)

    def _check_host(self, host: str) -> None:
        """A page whose own name now points at this machine sends no Origin with a GET."""
        name = host.partition("]")[0][1:] if host.startswith("[") else host.partition(":")[0]
        name = name.lower()
        if name not in self._hosts and _is_public_name(name):
            raise Refusal("host", "that Host is not this machine's (server.allowed_hosts)", 403)
        if len(self._hosts) < 100:
            self._hosts.add(host)


def _is_public_name(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return "." in host and not host.endswith((".localhost", ".internal"))
    return False


class Listener:
    """It owns the sockets, and `close` is due even if it never started."""

    handler: Handler

    def __init__(self, address: Address, sockets: list[socket.socket], limits: Limits) -> None:
        self.address, self.sockets = address, sockets
        self.reached_at = address.for_clients(sockets[0].getsockname()[1])
        self.open_requests: dict[asyncio.Task[object], web.Request] = {}
        self._servers: list[asyncio.Server] = []
        self._shedding: asyncio.Task[None] | None = None
        app = web.Application()
        app.router.add_route("*", r"/{path:[\s\S]*}", self._handle)
        app.on_response_prepare.extend([remove_added_headers, self._end_keep_alive])
        self._runner = web.AppRunner(
            app,
            access_log=None,
            auto_decompress=False,
            handler_cancellation=True,
            max_line_size=limits.header_bytes,
            max_field_size=limits.header_bytes,
            # This also ends a connection that never finishes sending its headers.
            keepalive_timeout=limits.request_seconds,
            shutdown_timeout=_LAST_WRITE_SECONDS,
        )

    async def start(self, tls: ssl.SSLContext | None = None) -> None:
        await self._runner.setup()
        assert self._runner.server
        serve = partial(asyncio.get_running_loop().create_server, self._runner.server, ssl=tls)
        for listening in self.sockets:
            self._servers.append(await serve(sock=listening.dup(), backlog=BACKLOG))

    def stop_accepting(self) -> None:
        for server in self._servers:
            server.close()
        while self.sockets:
            self.sockets.pop().close()

    def shed_connections(self) -> None:
        """From now on, have callers connect anew for each request, and so reach a replacement."""
        self._shedding = self._shedding or asyncio.create_task(self._close_the_idle(set()))

    async def close(self, seconds: float | None) -> None:
        """Open requests get that long to end."""
        self.stop_accepting()
        self._shedding = self._shedding or asyncio.create_task(self._close_the_idle(self._idle()))
        # Once aiohttp shuts down it reads no more, which would strand a request that is half sent.
        await asyncio.wait([self._shedding], timeout=seconds)
        self._shedding.cancel()
        for task, request in self.open_requests.items():
            request[STOPPED] = True
            task.cancel()
        await self._runner.cleanup()

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        task = asyncio.current_task()
        assert task
        self.open_requests[task] = request
        task.add_done_callback(self.open_requests.pop)  # It goes on to write what is returned.
        return await self.handler(request)

    async def _end_keep_alive(self, request: web.Request, response: web.StreamResponse) -> None:
        if self._shedding:
            response.force_close()
            response.headers["Connection"] = "close"

    async def _close_the_idle(self, idle_before: set[web.RequestHandler]) -> None:
        """A connection that was in use a moment ago may have its next request on the way."""
        while True:
            for connection in self._idle() & idle_before:
                connection.force_close()
            idle_before = self._idle()
            if not (idle_before or self.open_requests or self.sockets):
                return
            await asyncio.sleep(_IDLE_SECONDS)

    def _idle(self) -> set[web.RequestHandler]:
        connections = self._runner.server.connections if self._runner.server else []
        busy = {request.protocol for request in self.open_requests.values()}
        return {one for one in connections if one.connected and one not in busy}


@asynccontextmanager
async def listen(address: Address, handler: Handler, config: Config) -> AsyncIterator[str]:
    """Yield the listener's URL. On leaving, open requests get `drain_seconds` to end."""
    listener = Listener(address, await take_port(address), config.limits)
    listener.handler = handler
    try:
        await listener.start()
        yield f"http://{listener.reached_at}"
    finally:
        await listener.close(config.server.drain_seconds)


def serving_context(settings: ServerSettings) -> ssl.SSLContext | None:
    if settings.tls_cert is None:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
    except OSError as error:
        is_content = isinstance(error, ssl.SSLError)
        cause = (
            "expected a PEM certificate and its unencrypted key" if is_content else error.strerror
        )
        raise InputError(f"server: tls_cert and tls_key: {cause}") from None
    return context
