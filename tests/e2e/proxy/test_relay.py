import asyncio

import aiohttp
import pytest
from aiohttp import web

from benchmarks.rig import raw_faults
from support.bodies import CASES, PATHS, ask
from support.ledgers import records
from support.upstream import stream

REAL = {path.stem: path.read_bytes() for path in sorted((CASES / "streams").glob("*.sse"))}
real_streams = pytest.mark.parametrize("api", REAL)


@real_streams
async def test_each_byte_reaches_the_client_before_the_next_is_sent(proxy, upstream, http, api):
    delivered = asyncio.Semaphore(0)

    async def trickle(request):
        response = await stream(request, [])
        for byte in REAL[api]:
            await response.write(bytes([byte]))
            await delivered.acquire()
        return response

    upstream.answer = trickle
    hop = await proxy()
    reply = await http.post(hop.url + PATHS[api], json=ask("Hi"))
    chunks = []
    async for chunk in reply.content.iter_any():
        chunks.append(chunk)
        delivered.release()

    assert chunks == [bytes([byte]) for byte in REAL[api]]
    assert (await hop.ended()).cut is None


CHAT = REAL["openai-chat"]


@pytest.mark.parametrize("started", [False, True])
async def test_a_client_that_leaves_cancels_the_upstream_call(proxy, upstream, http, started):
    arrived, cancelled = asyncio.Event(), asyncio.Event()

    async def think(request):
        if started:
            await stream(request, [CHAT[:300]])
        arrived.set()
        try:
            await asyncio.sleep(60)
        finally:
            cancelled.set()

    upstream.answer = think
    hop = await proxy()
    call = asyncio.create_task(hop.post(ask("Hi")))
    await arrived.wait()
    await asyncio.sleep(0.02)
    call.cancel()

    await asyncio.wait_for(cancelled.wait(), 20)
    assert (await hop.ended()).client_left
    assert not hop.events("stream.cut")


@pytest.mark.parametrize("started", [False, True])
async def test_a_silent_upstream_times_out(proxy, upstream, started):
    async def stall(request):
        if started:
            await stream(request, [CHAT[:300]])
        await asyncio.sleep(60)
        return web.Response()

    upstream.answer = stall
    hop = await proxy("[limits]\nupstream_silence_seconds = 0.1")
    if started:
        with pytest.raises(aiohttp.ClientPayloadError):
            await hop.post(ask("Hi"))
        assert "silent" in (await hop.ended()).cut
    else:
        assert (await hop.post(ask("Hi"))).status == 504


@pytest.mark.parametrize("fault", raw_faults.EXPECTED)
async def test_a_fault_of_the_socket_gives_the_right_error_and_a_record(proxy, http, fault):
    async with raw_faults.serve() as url:
        running = await proxy("[limits]\nupstream_silence_seconds = 0.5", upstream_url=url)
        exchange, outcome = await raw_faults.provoke(http, fault, running.url)
        await running.stop()
    record = records()[-1]
    assert (record.id, outcome) == (exchange, raw_faults.EXPECTED[fault])
    assert ("cut" if record.notes.cut else record.status) == outcome
