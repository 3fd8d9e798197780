import asyncio
import gzip

import aiohttp
import pytest
from aiohttp import web
from yarl import URL

from benchmarks.rig import raw_faults
from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from hopdiff.proxy.http.headers import Headers
from hopdiff.proxy.pipeline.reply_copy import ReplyCopy
from support.bodies import CASES, PATHS, ask
from support.ledgers import records
from support.upstream import SSE, stream

REAL = {path.stem: path.read_bytes() for path in sorted((CASES / "streams").glob("*.sse"))}
real_streams = pytest.mark.parametrize("api", REAL)


def copy_of(api, chunks, limit=10**6):
    copy = ReplyCopy(200, Headers(SSE), MAIN_ENDPOINTS[api], limit)
    for chunk in chunks:
        copy.add(chunk)
    return copy.read()


@real_streams
def test_a_real_stream_reads_the_same_split_at_every_byte(api):
    whole = copy_of(api, [REAL[api]])
    assert whole.ended
    for at in range(len(REAL[api])):
        assert copy_of(api, [REAL[api][:at], REAL[api][at:]]) == whole


@real_streams
def test_a_real_stream_cut_at_any_byte_before_its_ending_is_cut(api):
    ending = {"openai-chat": b'"finish_reason":"', "anthropic-messages": b"message_stop"}
    last_needed = (
        REAL[api].index(b"\n\n", REAL[api].index(ending.get(api, b"response.completed"))) + 1
    )
    assert not any(
        copy_of(api, [REAL[api][:at]]).ended is not False for at in range(last_needed + 1)
    )


def test_past_its_limit_the_copy_still_tells_a_cut():
    events = [event + b"\n\n" for event in REAL["anthropic-messages"].split(b"\n\n")[:-1]]
    whole, cut = (copy_of("anthropic-messages", part, limit=500) for part in (events, events[:-1]))
    assert (whole.ended, cut.ended, whole.capture.body) == (True, False, None)
    assert whole.capture.digests == copy_of("anthropic-messages", events).capture.digests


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
CUTS = {
    "no events": ([], SSE),
    "with a length": ([CHAT[:300]], {**SSE, "Content-Length": "300"}),
    "compressed": ([gzip.compress(CHAT[:600])], {**SSE, "Content-Encoding": "gzip"}),
    "half a JSON reply": ([b'{"choices": [{"mess'], {"Content-Type": "application/json"}),
}


@pytest.mark.parametrize("case", CUTS)
async def test_a_clean_end_that_came_too_soon_is_not_passed_on(proxy, upstream, case):
    chunks, headers = CUTS[case]
    upstream.answer = lambda request: stream(request, chunks, headers=headers)
    hop = await proxy()
    with pytest.raises(aiohttp.ClientPayloadError):
        await hop.post(ask("Hi"))
    await hop.ended()
    assert len(hop.events("stream.cut")) == 1


async def test_an_error_event_is_an_ending(proxy, upstream):
    events = [CHAT[: CHAT.index(b"\n\n") + 2], b'data: {"error": {"message": "overloaded"}}\n\n']
    upstream.answer = lambda request: stream(request, events)
    hop = await proxy()
    assert (await hop.post(ask("Hi"))).data == b"".join(events)
    assert not hop.events("stream.cut")


async def test_an_http_1_0_client_sees_a_cut_as_a_reset(proxy, upstream):
    upstream.answer = lambda request: stream(request, [CHAT[:300]])
    reader, writer = await asyncio.open_connection("127.0.0.1", URL((await proxy()).url).port)
    writer.write(b"POST /v1/chat/completions HTTP/1.0\r\nContent-Length: 2\r\n\r\n{}")
    with pytest.raises(ConnectionResetError):
        await reader.read()
    writer.close()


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
