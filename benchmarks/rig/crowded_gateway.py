"""This gateway makes pairing as hard as it can be.

It holds requests until a whole crowd is inside, and drops a word and hopdiff's header from each.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web
from aiohttp.test_utils import RawTestServer


@asynccontextmanager
async def serve(crowd: int, target: str) -> AsyncIterator[str]:
    all_inside = asyncio.Barrier(crowd)

    async def forward(request: web.BaseRequest) -> web.Response:
        body = (await request.read()).replace(b"continue ", b"")
        await all_inside.wait()
        async with session.post(target + request.path, data=body) as reply:
            return web.Response(body=await reply.read(), content_type=reply.content_type)

    async with (
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session,
        RawTestServer(forward, host="127.0.0.1") as server,
    ):
        yield f"http://127.0.0.1:{server.port}"
