"""The official SDKs, pointed at hopdiff."""

import asyncio
import json

import pytest
from aiohttp import web

from support import sdks
from support.bodies import APIS, FENCED
from support.proxies import BLOCK, DROP_CONTINUE, NAMES
from support.upstream import SSE

every_api = pytest.mark.parametrize("api", APIS)


@every_api
@pytest.mark.parametrize("stream", [False, True])
async def test_prose_is_scrubbed_and_code_is_not(proxy, upstream, api, stream):
    hop = await proxy(NAMES)
    prompt = "Zephyrine asks about `zephyrine.run()`:\n```py\nzephyrine = 1\n```"

    assert await sdks.call(api, hop.url, prompt, stream) == upstream.reply.text

    assert json.dumps(prompt.replace("Zephyrine", "[NAME]")).encode() in upstream.last.body
    exchange = await hop.ended()
    assert (exchange.verdict, exchange.cut, exchange.client_left) == ("scrubbed", None, False)
    assert "dummy-key" in str(list(upstream.last.headers.values()))
    assert "dummy-key" not in hop.output.getvalue()
    assert "zephyrine" not in hop.output.getvalue().lower()


@every_api
async def test_a_block_is_shown_and_not_retried(proxy, upstream, api):
    hop = await proxy(BLOCK, DROP_CONTINUE)

    with pytest.raises(Exception, match="corrupted on its way"):
        await sdks.call(api, hop.url, FENCED, retries=2)

    await hop.ended()
    assert [e.status for e in hop.exchanges] == [424 if api == "anthropic-messages" else 400]
    assert not upstream.received


@every_api
@pytest.mark.parametrize("abort", [False, True], ids=["closed cleanly", "aborted"])
async def test_a_cut_stream_raises_in_the_client(proxy, upstream, api, abort):
    async def stop_early(request):
        response = web.StreamResponse(headers=SSE)
        await response.prepare(request)
        await response.write(b"".join(upstream.reply.events(api)[:2]))
        await asyncio.sleep(0.02)
        if abort:
            request.transport.close()
        return response

    upstream.answer = stop_early
    hop = await proxy()

    with pytest.raises(Exception, match=r"(?i)incomplete|not completed|connection"):
        await sdks.call(api, hop.url, "Hi", stream=True)

    await hop.ended()
    assert [event["level"] for event in hop.events("stream.cut")] == ["error"]
