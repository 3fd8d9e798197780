"""Move the bytes of one answer from aiohttp's client to its server, as the flow directs."""

import asyncio
from collections.abc import Awaitable

import aiohttp
from aiohttp import web

from ..exchange import Ending
from ..http.refusals import Answer, as_refusal
from ..http.sockets import reset_on_close
from ..pipeline.flow import Flow
from ..threads import off_loop_if_large

_UNWANTED = web.ResponseKey("unwanted", list)

_STALL_SECONDS = 0.25
"""After this long, text that only waits beside the start of a stand-in goes out without it."""

_BLANKS_SECONDS = 20
"""After this long, the blanks that keep a connection open go out, and so does the status."""

STOPPED = web.RequestKey("stopped", bool)
"""A listener sets this on a request before it cancels that request's handler to shut down."""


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
