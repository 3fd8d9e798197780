"""Move the bytes of one exchange between aiohttp's server and its client, as the flow directs."""

import asyncio
from collections.abc import AsyncIterator, Awaitable

import aiohttp
from aiohttp import web
from yarl import URL

from ..config.settings import Limits
from ..exchange import Ending
from ..http.headers import signs_the_address
from ..http.refusals import (
    Answer,
    Refusal,
    as_refusal,
    reset_on_close,
    signed_for_another_address,
    too_large,
)
from ..pipeline.flow import Flow
from ..threads import off_loop_if_large, pass_request_body
from .upstream import Body

_UNWANTED = web.ResponseKey("unwanted", list)

_STALL_SECONDS = 0.25
"""After this long, text that only waits beside the start of a stand-in goes out without it."""

_BLANKS_SECONDS = 20
"""After this long, the blanks that keep a connection open go out, and so does the status."""

STOPPED = web.RequestKey("stopped", bool)
"""A listener sets this on a request before it cancels that request's handler to shut down."""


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


class UpstreamReply:
    """This reads a reply's chunks. Where reading would raise, they end, and `ending` says why."""

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self.response = response
        self.ending = Ending.COMPLETE
        self._held: bytes | None = None

    async def wait_for_data(self) -> None:
        self._held = await self.next_chunk()

    async def has_stalled(self) -> bool:
        try:
            async with asyncio.timeout(_STALL_SECONDS):
                await self.wait_for_data()
        except TimeoutError:
            return True
        return False

    async def next_chunk(self) -> bytes:
        if self._held is not None:
            chunk, self._held = self._held, None
            return chunk
        try:
            return await self.response.content.readany()
        except TimeoutError:
            self.ending = Ending.UPSTREAM_SILENT
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
            self.ending = Ending.UPSTREAM_BROKE
        return b""

    def whole_body(self) -> bytes | None:
        """Return the whole body, if it has all come already."""
        content = self.response.content
        if not content.is_eof() or self.ending is not Ending.COMPLETE:
            return None
        return (self._held or b"") + content.read_nowait()


async def answer(
    request: web.BaseRequest, flow: Flow, forwarding: Awaitable[web.StreamResponse]
) -> web.StreamResponse:
    """Await `forwarding`, and see to it that the flow has ended whatever becomes of that."""
    try:
        return await forwarding
    except (asyncio.CancelledError, ConnectionError):
        if flow.reply_end(Ending.SHUTDOWN if request.get(STOPPED) else Ending.CLIENT_LEFT):
            _break_connection(request)
        raise
    except Exception as error:
        if flow.has_reply:  # It is too late for a status of our own.
            _break_connection(request)
        return as_response(flow.refuse(as_refusal(error)))


def as_response(answer: Answer) -> web.Response:
    return web.Response(status=answer.status, headers=answer.headers, body=answer.body)


async def relay(request: web.BaseRequest, flow: Flow, reply: UpstreamReply) -> web.StreamResponse:
    upstream = reply.response
    headers = flow.reply_headers(upstream.status, upstream.headers)
    # A body that has all come can go out in one write with its headers.
    body = reply.whole_body() if upstream.content_length and "Content-Length" in headers else None
    opening, must_break = b"", None
    if flow.holds_the_whole_reply:
        opening, must_break = await _while_held(flow, reply)
        if must_break is not None and (error := flow.answer_instead()):
            return as_response(error)
    kind = web.StreamResponse if body is None else web.Response
    response = kind(status=upstream.status, reason=upstream.reason, headers=headers)
    response[_UNWANTED] = [name for name in ("Server", "Content-Type") if name not in headers]
    if body is not None and isinstance(response, web.Response):
        response.body = flow.reply_data(body)
        flow.reply_end(Ending.COMPLETE)
        return response
    if request.version < aiohttp.HttpVersion11 and "Content-Length" not in headers:
        response.force_close()  # Nothing else can end such a reply, whatever the client asked for.
    try:
        await response.prepare(request)
        await response.write(opening)
        last = b""
        while not flow.has_ended and (chunk := await reply.next_chunk()):
            last = flow.reply_data(chunk)
            if flow.is_restoring and upstream.content.at_eof():
                break
            await response.write(last)
            last = b""
            if flow.is_holding_back and await reply.has_stalled():
                await response.write(flow.reply_stalled())
        if must_break is None:
            rest, must_break = await _last_bytes(flow, reply)
            last += rest
        await response.write(last)
    except ConnectionError:
        must_break = flow.reply_end(Ending.CLIENT_LEFT)
    if must_break:
        _break_connection(request)
    return response


async def _while_held(flow: Flow, reply: UpstreamReply) -> tuple[bytes, bool | None]:
    """Read on until something must be sent. If that is the reply's end, do as `_last_bytes`."""
    held, clock = b"", asyncio.get_running_loop().time
    deadline = clock() + _BLANKS_SECONDS
    while not flow.has_ended and (chunk := await reply.next_chunk()):
        held += flow.reply_data(chunk)
        if held and not flow.has_ended and (held.strip() or clock() > deadline):
            return held, None
    rest, must_break = await _last_bytes(flow, reply)
    return held + rest, must_break


async def _last_bytes(flow: Flow, reply: UpstreamReply) -> tuple[bytes, bool]:
    """End the flow. Return what it held back, and whether to break the connection after that."""
    return await off_loop_if_large(
        flow.reply_size, lambda: (flow.reply_rest(), flow.reply_end(reply.ending))
    )


async def remove_added_headers(request: web.Request, response: web.StreamResponse) -> None:
    """aiohttp fills these in when the upstream sent none."""
    for name in response.get(_UNWANTED, ()):
        response.headers.popall(name, None)


def _break_connection(request: web.BaseRequest) -> None:
    """Closing flushes what was written, and leaves out the last chunk that means "complete"."""
    if transport := request.transport:
        if request.version < aiohttp.HttpVersion11:
            reset_on_close(transport.get_extra_info("socket"))
        transport.close()
