"""`forwarder.py PORT UPSTREAM` does the least that a proxy on aiohttp can do."""

import sys

import aiohttp
import uvloop
from aiohttp import web

_NOT_PASSED_ON = ("host", "connection", "transfer-encoding")


async def application(upstream: str) -> web.Application:
    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), auto_decompress=False)

    async def forward(request: web.Request) -> web.StreamResponse:
        headers = {k: v for k, v in request.headers.items() if k.lower() not in _NOT_PASSED_ON}
        url, body = upstream + request.raw_path, await request.read()
        async with session.request(request.method, url, headers=headers, data=body) as reply:
            headers = {k: v for k, v in reply.headers.items() if k.lower() not in _NOT_PASSED_ON}
            response = web.StreamResponse(status=reply.status, headers=headers)
            await response.prepare(request)
            async for chunk in reply.content.iter_any():
                await response.write(chunk)
            return response

    app = web.Application(client_max_size=2**27)
    app.router.add_route("*", "/{path:.*}", forward)
    return app


if __name__ == "__main__":
    port, loop = int(sys.argv[1]), uvloop.new_event_loop()
    web.run_app(application(sys.argv[2]), host="127.0.0.1", port=port, access_log=None, loop=loop)
