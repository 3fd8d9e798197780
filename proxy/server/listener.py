"""Listen for HTTP, turn away whoever may not use the proxy, and drain requests on stopping."""

import asyncio
import errno
import hmac
import ipaddress
import os
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from msgspec.structs import replace

from ...integrity.dialects.registry import find_endpoint
from ...integrity.errors import InputError
from ...integrity.verdicts import Verdict
from ..alerts import Alerts, Subject
from ..config.settings import Address, Config, ServerSettings, is_loopback
from ..http.headers import TOKEN, own_headers
from ..http.refusals import Refusal
from ..pipeline.early_alerts import refusal_alert
from ..pipeline.pipeline import new_exchange_id
from .relay import STOPPED, as_response, remove_added_headers

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
_OpenRequests = dict[asyncio.Task[object], web.Request]


class Access:
    """Who may use a listener. A web page may not, and off loopback a token is needed."""

    def __init__(
        self, settings: ServerSettings, address: Address, alerts: Alerts, is_far: bool
    ) -> None:
        self._alerts, self._is_far, self._is_local = alerts, is_far, is_loopback(address.host)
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

    def turn_away(self, request: web.BaseRequest) -> web.Response | None:
        """Anybody can cause this, so it gets no record, and the log has none of its values."""
        try:
            self._check(request)
        except Refusal as refusal:
            own_id, alert = new_exchange_id(), refusal_alert(refusal)
            minute = self._is_far, refusal.reason, time.time() // 60
            message = f"{'the far tap: ' if self._is_far else ''}{alert.message}"
            self._alerts.send(
                Subject(own_id, own_id), replace(alert, message=message, once_for=minute)
            )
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


@asynccontextmanager
async def listen(
    address: Address,
    handler: Handler,
    config: Config,
    access: Access | None = None,
    tls: ssl.SSLContext | None = None,
) -> AsyncIterator[str]:
    """Yield the listener's URL. On leaving, open requests get `drain_seconds` to end."""
    open_requests: _OpenRequests = {}

    async def handle(request: web.Request) -> web.StreamResponse:
        if access and (refused := access.turn_away(request)) is not None:
            return refused
        task = asyncio.current_task()
        assert task
        open_requests[task] = request
        try:
            return await handler(request)
        finally:
            del open_requests[task]

    app = web.Application()
    app.router.add_route("*", r"/{path:[\s\S]*}", handle)
    app.on_response_prepare.append(remove_added_headers)
    runner = web.AppRunner(
        app,
        access_log=None,
        auto_decompress=False,
        handler_cancellation=True,
        max_line_size=config.limits.header_bytes,
        max_field_size=config.limits.header_bytes,
        # This also ends a connection that never finishes sending its headers.
        keepalive_timeout=config.limits.request_seconds,
        # This is never reached, because `_drain` cancels what is still open before then.
        shutdown_timeout=config.server.drain_seconds + 1,
    )
    await runner.setup()
    site = web.TCPSite(runner, address.host, address.port, backlog=2048, ssl_context=tls)
    try:
        try:
            await site.start()
        except OSError as error:
            raise cannot_listen(address, error) from None
        yield f"{'https' if tls else 'http'}://{address.for_clients(runner.addresses[0][1])}"
    finally:
        await _drain(runner, open_requests, config.server.drain_seconds)


async def _drain(runner: web.AppRunner, open_requests: _OpenRequests, seconds: float) -> None:
    def cancel_all() -> None:
        for task, request in open_requests.items():
            request[STOPPED] = True
            task.cancel()

    deadline = asyncio.get_running_loop().call_later(seconds, cancel_all)
    try:
        for site in runner.sites:
            await site.stop()
        # Once aiohttp shuts down it reads no more, which would strand a request that is half sent.
        waiting = set(open_requests)
        while any(
            not open_requests[task].content.is_eof() for task in waiting & open_requests.keys()
        ):
            await asyncio.sleep(0.02)
        await runner.cleanup()
    finally:
        deadline.cancel()


def cannot_listen(address: Address, error: OSError) -> InputError:
    if error.errno == errno.EADDRINUSE:
        fix = "stop what has it, such as another hopdiff, or choose another"
        return InputError(f"cannot listen on {address}: the port is already in use; {fix}")
    cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address here"
    return InputError(f"cannot listen on {address}: {cause.lower()}")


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
