"""Read a request from a client, within the limits."""

import asyncio
from collections.abc import AsyncIterator

from aiohttp import web
from yarl import URL

from ..config.settings import Limits
from ..http.body_signatures import signs_the_address
from ..http.refusals import Refusal, signed_for_another_address, too_large
from ..pipeline.flow import Flow
from ..threads import pass_request_body
from .upstream import Body


def raw_target(request: web.BaseRequest) -> tuple[str, str]:
    """Return the path and query as they were spelled. The host of an absolute URL is ignored."""
    target = request.raw_path if request.raw_path.startswith("/") else request.rel_url.raw_path_qs
    path, _, query = target.partition("#")[0].partition("?")
    return path, query


async def body_to_send(request: web.BaseRequest, flow: Flow, limits: Limits) -> Body:
    """Take the request through its flow. Raises `Refusal`."""
    flow.admit()
    if request.body_exists and not flow.needs_whole_body:
        return _upload(request, flow, limits)
    return await pass_request_body(flow, await read_body(request, limits, flow.endpoint is None))


async def read_body(request: web.BaseRequest, limits: Limits, is_an_upload: bool = False) -> bytes:
    chunks, size = [], 0
    if (request.content_length or 0) <= limits.body_bytes:
        try:
            async with asyncio.timeout(
                None if request.content.is_eof() else limits.request_seconds
            ):
                while size <= limits.body_bytes and (chunk := await request.content.readany()):
                    chunks.append(chunk)
                    size += len(chunk)
        except TimeoutError:
            raise Refusal(
                "too-slow", "the body did not arrive in time (limits.request_seconds)", 408
            ) from None
        except web.RequestPayloadError:
            raise Refusal("unreadable", "the body's HTTP framing is broken", 400) from None
        if size <= limits.body_bytes:
            return b"".join(chunks)
    raise too_large(f"it has more than {limits.body_bytes:,} bytes", is_an_upload)


async def _upload(request: web.BaseRequest, flow: Flow, limits: Limits) -> AsyncIterator[bytes]:
    """An upload may be of any size, but it may not stall."""
    while True:
        async with asyncio.timeout(limits.request_seconds):
            chunk = await request.content.readany()
        if not chunk:
            return
        yield flow.upload_data(chunk)


def refuse_if_signed_for_here(request: web.Request, next_url: URL) -> None:
    """A signature holds only if the next hop sees the host and the path that the client sent."""
    path, query = raw_target(request)
    if signs_the_address(request.headers, query):
        signed_for = request.headers.get("Host"), path
        if signed_for != (next_url.host_port_subcomponent, next_url.raw_path):
            raise signed_for_another_address()
