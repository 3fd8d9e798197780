"""In block mode, a reply that the gateway corrupted does not reach the client."""

import asyncio
import gzip

import aiohttp
import anthropic
import openai
import pytest
from aiohttp import web
from google import genai

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.writing import ScriptedCall
from hopdiff.integrity.holding import Gate
from hopdiff.proxy.server import holding
from support import forms, sdks
from support.bodies import APIS, PATHS, ask
from support.proxies import BLOCK, RESTORED_NAMES, until
from support.upstream import SSE, stream

INSTALL = ScriptedCall("shell", {"command": "pip install requests"})
REPLY = ScriptedReply(
    "I will install it.", (ScriptedCall("shell", {"command": "ls"}), INSTALL), chars_per_delta=99
)
STREAM = ask("Set it up.") | {"stream": True}
EVENTS = REPLY.events("openai-chat")
ERRORS = (openai.APIError, anthropic.APIError, genai.errors.APIError)


def rewrite(reply):
    return reply.replace(b"install requests", b"install reqeusts")


@pytest.fixture
async def blocking(bracketed, upstream):
    upstream.reply = REPLY
    return await bracketed(BLOCK)


def pass_on_as_it_comes(gateway, upstream, before_event, before_the_end):
    async def model(request):
        response = await stream(request, [], headers=upstream.last.stream_headers)
        for event in upstream.reply.events(upstream.last.dialect):
            await before_event(event)
            await response.write(event)
        return response

    async def forward(request):
        url, body = gateway.target + request.raw_path, await request.json()
        async with aiohttp.ClientSession() as session, session.post(url, json=body) as reply:
            response = await stream(request, [], headers={"Content-Type": reply.content_type})
            async for chunk in reply.content.iter_any():
                await response.write(gateway.on_reply(chunk))
        await before_the_end()
        return response

    upstream.answer, gateway.answer = model, forward


async def at_once(event=None):
    pass


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("api", APIS)
async def test_a_sound_reply_is_delivered(blocking, api, streamed):
    assert await sdks.call(api, blocking.url, "Set it up.", streamed) == REPLY.text
    assert (await blocking.ended()).hops["gateway", "response"].verdict == "identical"


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("api", APIS)
async def test_each_sdk_raises_at_a_rewritten_call_and_does_not_retry(
    blocking, gateway, upstream, api, streamed
):
    gateway.on_reply = rewrite
    with pytest.raises(ERRORS, match="hopdiff: the reply was corrupted"):
        await sdks.call(api, blocking.url, "Set it up.", streamed, retries=2)
    exchange = await blocking.ended()
    assert (exchange.verdict, exchange.refusal.reason) == ("corrupted", "corrupted")
    assert b"reqeusts" in exchange.delivered.capture.body
    assert (len(upstream.received), len(blocking.events("request.refused"))) == (1, 1)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("coding", ["identity", "gzip"])
@pytest.mark.parametrize("change", [rewrite, bytes])
async def test_a_call_is_delivered_only_as_it_was(blocking, gateway, change, coding, streamed):
    async def compress(reply):
        body = change(await reply.read())
        headers = {"Content-Type": reply.content_type, "Content-Encoding": coding}
        return web.Response(body=gzip.compress(body) if coding == "gzip" else body, headers=headers)

    gateway._pass_back = compress
    reply = await blocking.post(STREAM | {"stream": streamed})
    if change is rewrite:
        assert (reply.status, b"pip" in reply.data) == (200 if streamed else 400, False)
    elif streamed:
        assert reply.data == b"".join(EVENTS)
    else:
        plain = gzip.decompress(reply.data) if coding == "gzip" else reply.data
        assert plain == REPLY.body("openai-chat")


async def test_corrupted_text_never_looks_complete(blocking, gateway, upstream):
    upstream.reply = ScriptedReply("Run `pip install requests`.", chars_per_delta=99)
    gateway.on_reply = rewrite
    data = (await blocking.post(STREAM)).data
    assert b"hopdiff_corrupted" in data
    assert (b'"stop"' in data, b"[DONE]" in data) == (False, False)


async def test_alert_mode_delivers_it(bracketed, gateway, upstream):
    running, upstream.reply, gateway.on_reply = await bracketed(), REPLY, rewrite
    assert (await running.post(STREAM)).data == rewrite(b"".join(EVENTS))


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_reply_from_the_gateway_s_cache_is_delivered(blocking, gateway, streamed):
    body = b"".join(EVENTS) if streamed else REPLY.body("openai-chat")

    async def from_cache(request):
        return web.Response(body=body, headers=SSE if streamed else {})

    gateway.answer = from_cache
    assert (await blocking.post(STREAM | {"stream": streamed})).data == body
    assert blocking.exchanges[0].verdict == "unverified"


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_reply_past_the_limit_is_delivered(bracketed, upstream, streamed):
    running = await bracketed(BLOCK + "[limits]\nreply_copy_bytes = 5000\n")
    upstream.reply = large = ScriptedReply("", (ScriptedCall("write", {"text": "x" * 9000}),))
    whole = b"".join(large.events("openai-chat")) if streamed else large.body("openai-chat")
    assert (await running.post(STREAM | {"stream": streamed})).data == whole


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("change", [rewrite, bytes])
async def test_calls_are_compared_before_they_are_restored(
    bracketed, gateway, upstream, change, streamed
):
    def echo(received):
        arguments = {"command": received.json["messages"][0]["content"]}
        return ScriptedReply("", (ScriptedCall("shell", arguments),), chars_per_delta=99)

    running, upstream.reply = await bracketed(BLOCK + RESTORED_NAMES), echo
    gateway.on_reply = change
    reply = await running.post(ask("For Zephyrine, install requests") | {"stream": streamed})
    assert (b"Zephyrine" in reply.data) == (change is bytes)
    assert (b"hopdiff_corrupted" in reply.data) == (change is rewrite)


@pytest.mark.parametrize("api", ["openai-chat", "openai-responses", "anthropic-messages"])
async def test_text_and_sound_calls_arrive_while_the_model_waits(
    blocking, gateway, upstream, http, api
):
    got, command = bytearray(), b"pip install requests"

    async def in_step(event):
        if any(mark in event for mark in (b"[DONE]", b"response.completed", b"message_stop")):
            await until(lambda: command in got)
        elif command in event:
            await until(lambda: b"I will install it." in got and b'\\"ls' in got)

    pass_on_as_it_comes(gateway, upstream, in_step, at_once)
    async with http.post(blocking.url + PATHS[api], json=STREAM) as reply:
        async for chunk in reply.content.iter_any():
            got += chunk
    assert (await blocking.ended()).hops["gateway", "response"].verdict == "identical"


async def test_a_gateway_that_dies_after_a_rewritten_call_leaves_a_broken_connection(
    blocking, gateway, http
):
    async def die(reply):
        return await stream(gateway.request, [rewrite(await reply.read())[:-200]], abort=True)

    async def keep_the_request(request, body, forward=gateway._forward):
        gateway.request = request
        return await forward(request, body)

    gateway._forward, gateway._pass_back, got = keep_the_request, die, bytearray()
    async with http.post(blocking.url + PATHS["openai-chat"], json=STREAM) as reply:
        with pytest.raises(aiohttp.ClientPayloadError):
            async for chunk in reply.content.iter_any():
                got += chunk
    assert b"reqeusts" not in got
    assert (await blocking.ended()).cut


async def test_a_gateway_that_lingers_is_not_waited_for(blocking, gateway, upstream):
    pass_on_as_it_comes(gateway, upstream, at_once, asyncio.Future)
    assert (await blocking.post(STREAM)).data == b"".join(EVENTS)
    assert blocking.exchanges[0].hops["gateway", "response"].verdict == "identical"


async def test_a_held_call_keeps_its_connection_alive(blocking, gateway, upstream, http):
    upstream.reply, got = ScriptedReply("", (INSTALL,)), bytearray()

    async def in_step(event):
        if b"content_block_stop" in event:
            await until(lambda: b"event: ping" in got.partition(b"message_start")[2][-40:])
            assert b"tool_use" not in got

    pass_on_as_it_comes(gateway, upstream, in_step, at_once)
    async with http.post(blocking.url + PATHS["anthropic-messages"], json=STREAM) as reply:
        async for chunk in reply.content.iter_any():
            got += chunk
    assert b"message_stop" in got


@pytest.mark.parametrize("is_corrupted", [False, True])
@pytest.mark.parametrize("form", [*APIS, "ollama chat", "converse", "invoke", "interactions"])
async def test_every_client_passes_over_keep_alives(
    blocking, gateway, upstream, monkeypatch, form, is_corrupted
):
    sent, keep_alive = [], Gate.keep_alive.fget
    monkeypatch.setattr(holding, "_KEEP_ALIVE_SECONDS", 0.005)
    monkeypatch.setattr(Gate, "keep_alive", property(lambda g: sent.append(g) or keep_alive(g)))

    async def kept_alive():
        await until(lambda: len(sent) > 2)

    def rewrite_frames(chunk):
        framer = upstream.last.dialect.framings[0]()
        events = (e._replace(data=rewrite(e.data.encode()).decode()) for e in framer.feed(chunk))
        return b"".join(map(framer.frame, events))

    async def ask_for_it():
        if form in APIS:
            return await sdks.call(form, blocking.url, "Set it up.", stream=True)
        return (await forms.call(form, blocking.url, "Set it up.", stream=True)).text

    upstream.reply = ScriptedReply("Run `pip install requests`.", (INSTALL,), chars_per_delta=99)
    gateway.on_reply = rewrite_frames if is_corrupted else bytes
    pass_on_as_it_comes(gateway, upstream, lambda event: asyncio.sleep(0.015), kept_alive)
    if not is_corrupted:
        assert await ask_for_it() == upstream.reply.text
    else:
        # One SDK only yields an error event, and so its connection is broken as well.
        why = "incomplete chunked" if form == "interactions" else "hopdiff: the reply was corrupted"
        with pytest.raises(Exception, match=why):
            await ask_for_it()
    assert sent
