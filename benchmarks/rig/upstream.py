"""`upstream.py PORT [CONVERSATIONS]` is a model API that never gives the same reply twice.

A turn of one of the recorded conversations in that folder gets its recorded reply.
"""

import asyncio
import re
import sys
from itertools import count
from pathlib import Path

import uvloop
from aiohttp import web

from hopdiff.ab_runs.scripted_replies import ScriptedReply

from ..speed.workloads import RECORDED

_STREAMED = re.compile(rb"Stream (\d+) events, (\d+) ms apart, as (\d+)(?:, for (\S+)\.)?")
_RECORDED = re.compile(rb'"user(?:_id)?": ?"recorded (\d+)"')
_numbers, _recorded_replies = count(), dict[str, list[bytes]]()


def stream_events(number: int, events: int, name: str = "") -> list[bytes]:
    """With a `name`, that comes once in every ten events, and is cut across two or three."""
    text = "".join(f"{number % 1000:03} {index:03} " for index in range(events))
    if name:
        text = re.sub(r"(.{60}).{20}", lambda found: f"{found[1]}{name:^20.20}", text)
    return ScriptedReply(text, model="gpt-4o", id=str(number)).events("openai-chat")


async def answer(request: web.Request) -> web.StreamResponse:
    body = await request.read()
    if turn := _recorded_replies and _RECORDED.search(body[:100] + body[-100:]):
        reply = _recorded_replies[request.path][int(turn[1])]
        return web.Response(body=reply, content_type="application/json")
    if not (asked := _STREAMED.search(body[:2_000])):
        number = next(_numbers)
        text = f"Answer {number}. " + "The loop skips each row that is marked. " * 8
        # With no likely count, the checks would have no reason to measure the request.
        scripted = ScriptedReply(text, model="gpt-4o", id=str(number), input_tokens=len(body) // 4)
        return web.Response(body=scripted.body("openai-chat"), content_type="application/json")
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    for event in stream_events(int(asked[3]), int(asked[1]), (asked[4] or b"").decode()):
        await response.write(event)
        await asyncio.sleep(int(asked[2]) / 1000)
    return response


if __name__ == "__main__":
    for folder in sys.argv[2:]:
        for path, turns in RECORDED.items():
            _recorded_replies[path] = [reply for _, reply in turns(Path(folder))]
    app = web.Application(client_max_size=2**27)
    app.router.add_route("*", "/{path:.*}", answer)
    port, loop = int(sys.argv[1]), uvloop.new_event_loop()
    web.run_app(app, host="127.0.0.1", port=port, access_log=None, loop=loop, backlog=2048)
