"""Real mitmproxy, over TLS."""

import asyncio
import os
import ssl
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import pytest
import trustme
from aiohttp import web
from mitmproxy.test import tflow

from hopdiff.proxy.addon import Addon
from hopdiff.proxy.config.settings import load_config
from hopdiff.proxy.pipeline.pipeline import Pipeline
from support.bodies import FENCED, PATHS, ROOT, ask, encode
from support.commands import service
from support.proxies import BLOCK, DROP_CONTINUE, NAMES, free_port, until
from support.upstream import SSE, FakeUpstream, stream

CHAT = PATHS["openai-chat"]


@pytest.fixture
async def world(stack, tmp_path, http):
    authority, serving = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(serving)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    upstream, other = [await stack.enter_async_context(FakeUpstream(serving)) for _ in range(2)]

    async def start(settings="", route=""):
        config = tmp_path / "hopdiff.toml"
        config.write_text(
            f'{settings}\n[outbound]\nca_file = "ca.pem"\n'
            f'[[route]]\nupstream = "{upstream.url}"\n{route}'
        )
        arguments = ("intercept", "--config", config, "--listen", "127.0.0.1:0")
        running = await stack.enter_async_context(
            service(*arguments, env=os.environ | {"HOME": str(tmp_path)})
        )
        await until(lambda: running.events("trust"))
        trust = ssl.create_default_context(cafile=running.events("trust")[0]["ca"])
        running.post = lambda body, path=CHAT: http.post(
            upstream.url + path, data=body, proxy=running.url, ssl=trust
        )
        return running

    return SimpleNamespace(start=start, upstream=upstream, other=other, ca=tmp_path / "ca.pem")


async def test_it_scrubs_alerts_refuses_and_tunnels(world, http):
    running = await world.start(BLOCK + NAMES, DROP_CONTINUE)
    reply = await running.post(encode(ask("Hi Zephyrine, see `zephyrine`.")))
    assert reply.headers["X-Hopdiff-Verdict"] == "scrubbed"
    assert await reply.read() == world.upstream.reply.body("openai-chat")
    assert world.upstream.last.body == encode(ask("Hi [NAME], see `zephyrine`."))

    for body, reason in [(encode(ask(FENCED)), "corrupted"), (b"{Zephyrine", "unreadable")]:
        reply = await running.post(body)
        assert (reply.status, reply.headers["X-Hopdiff-Refused"]) == (400, reason)
    assert len(world.upstream.received) == 1
    await until(lambda: running.events("integrity.corrupted"))

    await running.post(b"Zephyrine", "/v1/files")
    assert world.upstream.last.body == b"Zephyrine"

    # Only a tunnel shows the client the other host's own certificate.
    own = ssl.create_default_context(cafile=world.ca)
    await http.post(world.other.url + CHAT, json=ask("Zephyrine"), proxy=running.url, ssl=own)
    assert world.other.last.json == ask("Zephyrine")
    assert (await http.get(running.url + "/_hopdiff/health")).status == 200


async def test_streams_stay_live_and_a_cut_one_never_ends_cleanly(world):
    running, upstream, seen = await world.start(), world.upstream, asyncio.Event()
    first, *rest = upstream.reply.events("openai-chat")

    async def wait_for_the_client(request):
        response = web.StreamResponse(headers=SSE)
        await response.prepare(request)
        await response.write(first)
        await seen.wait()
        await response.write(b"".join(rest))
        return response

    upstream.answer = wait_for_the_client
    reply = await running.post(encode(ask("Hi")))
    assert await reply.content.readexactly(len(first)) == first
    seen.set()
    assert await reply.content.read() == b"".join(rest)

    for abort in (False, True):
        upstream.answer = lambda request, abort=abort: stream(request, [first], abort)
        with pytest.raises(aiohttp.ClientPayloadError):
            await (await running.post(encode(ask("Hi")))).read()
    await until(lambda: len(running.events("stream.cut")) == 2)


async def test_a_bug_fails_closed(tmp_path, monkeypatch):
    (tmp_path / "a.toml").write_text('[[route]]\nupstream = "http://address:22"')
    addon, flow = Addon(load_config(tmp_path / "a.toml")), tflow.tflow()
    flow.request.method, flow.request.path = "POST", CHAT
    monkeypatch.setattr(Pipeline, "prepare", lambda *arguments: 1 / 0)
    addon.requestheaders(flow)
    await addon.request(flow)
    addon.done()
    assert (flow.response.status_code, flow.response.headers["X-Hopdiff-Refused"]) == (
        500,
        "internal-error",
    )


async def test_the_shim_loads_in_mitmdump(upstream, tmp_path, http):
    (tmp_path / "a.toml").write_text(f'{NAMES}[[route]]\nupstream = "{upstream.url}"')
    port = free_port()
    process = await asyncio.create_subprocess_exec(
        Path(sys.executable).with_name("mitmdump"),
        *("-q", "-s", ROOT / "examples" / "mitm_addon.py", "--listen-host", "127.0.0.1"),
        *("-p", str(port), "--set", f"hopdiff_config={tmp_path}/a.toml"),
        *("--set", f"confdir={tmp_path}", "--set", "stream_large_bodies=1"),
    )
    try:
        async with asyncio.timeout(60):
            while not upstream.received:
                await asyncio.sleep(0.1)
                with suppress(aiohttp.ClientError):
                    url = f"http://127.0.0.1:{port}"
                    await http.post(upstream.url + CHAT, json=ask("Hi Zephyrine"), proxy=url)
    finally:
        process.terminate()
        await process.wait()
    assert upstream.received[0].json == ask("Hi [NAME]")
