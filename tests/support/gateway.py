"""A gateway that does to traffic what real ones do, and whatever else a test asks."""

import asyncio
import json

import aiohttp
from aiohttp import web

from .upstream import Server


class FakeGateway(Server):
    """It respells each body and drops unknown headers. The attributes make it worse."""

    def __init__(self):
        super().__init__()
        self.target = None
        self.on_request = self.on_reply = lambda data: data
        self.path = None
        self.forwards = {"content-type"}
        self.retries = 0
        self.before_sending = None
        self.answer = None
        self.outlives_its_client = False

    async def handle(self, request):
        work = self._forward(request, await request.read())
        return await (asyncio.shield(work) if self.outlives_its_client else work)

    async def _forward(self, request, body):
        if self.answer:
            return await self.answer(request)
        if body:
            body = self.on_request(
                json.dumps(dict(reversed(json.loads(body).items())), indent=1).encode()
            )
        if self.before_sending:
            await self.before_sending()
        headers = {k: v for k, v in request.headers.items() if k.lower() in self.forwards}
        url = self.target + (self.path or request.raw_path)
        async with aiohttp.ClientSession() as session:
            for retries_left in reversed(range(self.retries + 1)):
                async with session.request(
                    request.method, url, data=body, headers=headers
                ) as reply:
                    if reply.status < 400 or not retries_left:
                        return await self._pass_back(reply)
        return None

    async def _pass_back(self, reply):
        if reply.status == 400:
            return web.json_response({"error": {"message": "provider error"}}, status=500)
        data = b""
        try:
            async for chunk in reply.content.iter_any():
                data += chunk
        except aiohttp.ClientPayloadError:
            pass  # As Portkey does: the cut becomes a clean end.
        return web.Response(
            status=reply.status, body=self.on_reply(data), content_type=reply.content_type
        )
