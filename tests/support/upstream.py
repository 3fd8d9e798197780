"""A model API on loopback that records what reaches it."""

import json
import re
from dataclasses import dataclass

from aiohttp import web
from multidict import CIMultiDictProxy

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.registry import find_endpoint

SSE = {"Content-Type": "text/event-stream"}


@dataclass
class Received:
    method: str
    target: str
    headers: CIMultiDictProxy
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def dialect(self):
        endpoint = find_endpoint(self.target.partition("?")[0])
        return endpoint.dialect if endpoint and endpoint.is_main else None

    @property
    def api(self):
        return self.dialect and self.dialect.name

    @property
    def wants_stream(self):
        flag = re.search(rb'"stream": *(true|false)', self.body)
        settings = {"stream": flag[1] == b"true"} if flag else {}
        return self.dialect.asks_for_stream(self.target, settings)

    @property
    def stream_headers(self):
        return {"Content-Type": self.dialect.framings[0].content_types[0]}


class Server:
    def __init__(self, tls=None):
        self._tls = tls

    async def __aenter__(self):
        app = web.Application(client_max_size=2**30)
        app.router.add_route("*", r"/{path:[\s\S]*}", self.handle)
        self._runner = web.AppRunner(
            app,
            auto_decompress=False,
            handler_cancellation=True,
            shutdown_timeout=0.1,
            max_field_size=2**17,
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self._tls).start()
        self.url = f"http{'s' if self._tls else ''}://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *error):
        await self._runner.cleanup()


class FakeUpstream(Server):
    """Answers with `reply`: a ScriptedReply, or a function from a Received to one.

    Set `answer` to an aiohttp handler to take over completely.
    """

    def __init__(self, tls=None):
        super().__init__(tls)
        self.received = []
        self.reply = ScriptedReply("Hello there, café 雪 🍵.")
        self.answer = None

    @property
    def last(self):
        return self.received[-1]

    async def handle(self, request):
        received = Received(request.method, request.raw_path, request.headers, await request.read())
        self.received.append(received)
        if self.answer:
            return await self.answer(request)
        if not received.api:
            return web.json_response({"ok": True})
        reply = self.reply(received) if callable(self.reply) else self.reply
        if isinstance(reply, web.StreamResponse):
            return reply
        if received.wants_stream:
            return await stream(
                request, reply.events(received.dialect), headers=received.stream_headers
            )
        headers = {"x-request-id": "req_1"}
        return web.Response(
            body=reply.body(received.dialect), content_type="application/json", headers=headers
        )


async def stream(request, chunks, abort=False, headers=SSE):
    response = web.StreamResponse(headers=headers)
    await response.prepare(request)
    for chunk in chunks:
        await response.write(chunk)
    if abort:
        request.transport.close()
    return response
