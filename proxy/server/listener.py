"""An HTTP listener that hands over requests as they were sent, and drains when it stops."""

import asyncio
import errno
import os
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from aiohttp import StreamReader, web

from ...integrity.dialects.registry import find_endpoint
from ...integrity.errors import InputError
from ..config.addresses import Address
from ..config.settings import Config, ServerSettings
from ..exchange import Exchange
from ..http.refusals import Refusal
from .access import Access
from .relay import remove_added_headers

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


@asynccontextmanager
async def listen(
    address: Address,
    handler: Handler,
    config: Config,
    access: Access | None = None,
    tls: ssl.SSLContext | None = None,
) -> AsyncIterator[str]:
    """Yields its URL."""
    arriving: set[StreamReader] = set()

    async def handle(request: web.Request) -> web.StreamResponse:
        try:
            if access:
                access.check(request)
        except Refusal as refusal:
            # It gets no record, or anybody could fill the ledger.
            stranger = Exchange(None, request.method, "", find_endpoint(request.path))
            status, headers, body = stranger.refuse(refusal)
            return web.Response(status=status, headers=headers, body=body)
        arriving.add(request.content)
        try:
            return await handler(request)
        finally:
            arriving.discard(request.content)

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
        # aiohttp waits this long twice: for a handler to end, and again after telling it to.
        shutdown_timeout=config.server.drain_seconds / 2,
    )
    await runner.setup()
    site = web.TCPSite(runner, address.host, address.port, backlog=2048, ssl_context=tls)
    try:
        try:
            await site.start()
        except OSError as error:
            raise cannot_listen(address, error) from None
        yield f"http{'s' * bool(tls)}://{address.for_clients(runner.addresses[0][1])}"
        await site.stop()
        await _let_bodies_arrive(arriving, config.server.drain_seconds)
    finally:
        await runner.cleanup()


async def _let_bodies_arrive(bodies: set[StreamReader], seconds: float) -> None:
    """Once aiohttp shuts down it reads no more, which would strand a request half sent."""
    waiting = set(bodies)
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while any(not body.is_eof() for body in waiting & bodies):
                await asyncio.sleep(0.02)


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
