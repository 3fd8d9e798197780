"""Pass a reply on as it comes, raw, while a copy is taken.

A reply that was cut is never closed cleanly: SDKs would take it for a whole answer.
"""

import socket
import struct
from collections.abc import Mapping

import aiohttp
from aiohttp import web

from ...integrity.dialects.endpoint import Endpoint
from ..config.faults import CutStream
from ..config.settings import Limits
from ..http.headers import end_to_end
from ..pipeline.reply_copy import ReplyCopy
from ..threads import off_loop_if_large

_UNWANTED = web.ResponseKey("unwanted", list)


async def remove_added_headers(request: web.Request, response: web.StreamResponse) -> None:
    """aiohttp fills these in when the upstream sent none."""
    for name in response.get(_UNWANTED, ()):
        response.headers.popall(name, None)


class Relay:
    """The answer to one request."""

    def __init__(self, request: web.BaseRequest, endpoint: Endpoint | None, limits: Limits) -> None:
        self._request, self._endpoint, self._limits = request, endpoint, limits
        self.copy: ReplyCopy | None = None
        self.cut: str | None = None
        self.client_left = False
        self.broke = False
        """Whether the reply's connection failed. A cut reply may also end cleanly."""
        self._early = b""

    @property
    def cut_by_fault(self) -> bool:
        return self.cut == CutStream.CAUSE

    async def wait_for_data(self, reply: aiohttp.ClientResponse) -> None:
        self._early = await self._next_chunk(reply)

    def refuse(self, status: int, headers: Mapping[str, str], body: bytes) -> web.Response:
        if self.copy:  # Too late for a status of our own.
            _break_connection(self._request)
        return web.Response(status=status, headers=headers, body=body)

    async def run(
        self,
        reply: aiohttp.ClientResponse,
        own_headers: Mapping[str, str],
        fault: CutStream | None = None,
    ) -> web.StreamResponse:
        headers = end_to_end(reply.headers)
        self.copy = copy = ReplyCopy(
            reply.status, headers, self._endpoint, self._limits.reply_copy_bytes
        )
        # If it has all come already, headers and body can go out in one write.
        is_whole = reply.content.is_eof() and reply.content_length and not copy.is_stream
        response = (web.Response if is_whole else web.StreamResponse)(
            status=reply.status, reason=reply.reason, headers=headers
        )
        response.headers.update(own_headers)
        response[_UNWANTED] = [name for name in ("Server", "Content-Type") if name not in headers]
        if isinstance(response, web.Response):
            response.body = body = self._early + reply.content.read_nowait()
            copy.add(body)
            return response
        if copy.is_stream and self._endpoint:
            # With a length, the client would know the end had come before it is checked.
            response.headers.popall("Content-Length", None)
        try:
            await response.prepare(self._request)
            await self._pump(reply, copy, response, fault if copy.is_stream else None)
        except ConnectionError:
            self.client_left = True
            return response
        if (await off_loop_if_large(copy.size, copy.read)).ended is False:
            self.cut = self.cut or "the reply ended without its terminal event"
        if self.cut:
            _break_connection(self._request)
        return response

    async def _pump(
        self,
        reply: aiohttp.ClientResponse,
        copy: ReplyCopy,
        response: web.StreamResponse,
        fault: CutStream | None,
    ) -> None:
        cut_at = fault.cutter(copy.framing()) if fault and copy.framing else None
        while chunk := await self._next_chunk(reply):
            if cut_at and (end := cut_at(chunk)) is not None:
                chunk, self.cut = chunk[:end], CutStream.CAUSE
            copy.add(chunk)
            await response.write(chunk)
            if self.cut:
                return

    async def _next_chunk(self, reply: aiohttp.ClientResponse) -> bytes:
        if self._early or self.broke:
            chunk, self._early = self._early, b""
            return chunk
        try:
            return await reply.content.readany()
        except TimeoutError:
            self.cut = "the upstream fell silent (limits.upstream_silence_seconds)"
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
            self.cut = "the upstream's connection broke"
        self.broke = True
        return b""


def _break_connection(request: web.BaseRequest) -> None:
    """Closing flushes what was written, and leaves out the last chunk that means "complete"."""
    if transport := request.transport:
        if request.version < aiohttp.HttpVersion11:
            # Here a close is how a whole reply ends, so only a reset can tell them apart.
            linger = struct.pack("ii", 1, 0)
            transport.get_extra_info("socket").setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, linger
            )
        transport.close()
