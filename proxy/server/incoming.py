"""Read a request from a client, within the limits."""

import asyncio
from collections.abc import AsyncIterator

from aiohttp import web

from ...integrity.digests import Digester
from ..config.settings import Limits
from ..http.refusals import Refusal, too_large


def raw_target(request: web.BaseRequest) -> tuple[str, str]:
    """The path and query as they were spelled. Of an absolute URL the host is ignored."""
    target = request.raw_path if request.raw_path.startswith("/") else request.rel_url.raw_path_qs
    path, _, query = target.partition("#")[0].partition("?")
    return path, query


def refuse_websocket(request: web.BaseRequest) -> None:
    # On a 426, Codex falls back to POST at once. On other statuses it keeps trying.
    if "websocket" in request.headers.get("Upgrade", "").lower():
        raise Refusal("websocket", "WebSockets cannot be checked; use HTTP", 426)


async def read_body(request: web.BaseRequest, limits: Limits) -> bytes:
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
    raise too_large(f"it has more than {limits.body_bytes:,} bytes")


async def stream_body(
    request: web.BaseRequest, digester: Digester, limits: Limits
) -> AsyncIterator[bytes]:
    """For an upload that is not inspected. It may be of any size, but may not stall."""
    while True:
        async with asyncio.timeout(limits.request_seconds):
            chunk = await request.content.readany()
        if not chunk:
            return
        digester.update(chunk)
        yield chunk
