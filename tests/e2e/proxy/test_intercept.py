"""Real mitmproxy, over TLS."""

import asyncio
import os
import ssl
import sys
from pathlib import Path
from types import SimpleNamespace

import certifi
import httpx
import pytest
import trustme
from mitmproxy.test import tflow

from hopdiff.proxy.addon import Addon
from hopdiff.proxy.config.settings import load_config
from hopdiff.proxy.pipeline.request_check import RequestChecker
from support.bodies import FENCED, PATHS, ROOT, ask, encode
from support.commands import service
from support.proxies import BLOCK, DROP_CONTINUE, NAMES, until
from support.stand_ins import RESTORING, acting_on, tokens_in
from support.upstream import FakeUpstream, stream

CHAT = PATHS["openai-chat"]


@pytest.fixture
async def world(stack, tmp_path, http):
    authority, serving = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(serving)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    upstream, other = [await stack.enter_async_context(FakeUpstream(serving)) for _ in range(2)]

    async def start(settings="", route="", **variables):
        config = tmp_path / "hopdiff.toml"
        config.write_text(
            f'{settings}\n[outbound]\nca_file = "ca.pem"\n'
            f'[[route]]\nupstream = "{upstream.url}"\n{route}'
        )
        arguments = ("intercept", "--config", config, "--listen", "127.0.0.1:0")
        running = await stack.enter_async_context(
            service(*arguments, env=os.environ | {"HOME": str(tmp_path)} | variables)
        )
        await until(lambda: running.events("trust"))
        trust = ssl.create_default_context(cafile=running.events("trust")[0]["ca"])
        running.post = lambda body, path=CHAT: http.post(
            upstream.url + path, data=body, proxy=running.url, ssl=trust
        )
        return running

    return SimpleNamespace(start=start, upstream=upstream, other=other, ca=tmp_path / "ca.pem")


async def test_a_whole_reply_is_restored_or_else_refused(world):
    running = await world.start(RESTORING)
    world.upstream.reply = lambda received: acting_on(tokens_in(received.body)[0])
    assert b"get_Zephyrines" in await (await running.post(encode(ask("Hi Zephyrine.")))).read()
    reply = await running.post(encode(ask("Hi NAME7KQ2X9MTB4.")))
    assert (reply.status, reply.headers["X-Hopdiff-Refused"]) == (400, "unknown-stand-in")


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

    reply = await running.post(b"Zephyrine", "/v1/files")
    assert reply.headers["X-Hopdiff-Refused"] == "unknown-path"

    # Only a tunnel shows the client the other host's own certificate.
    own = ssl.create_default_context(cafile=world.ca)
    await http.post(world.other.url + CHAT, json=ask("Zephyrine"), proxy=running.url, ssl=own)
    assert world.other.last.json == ask("Zephyrine")
    assert (await http.get(running.url + "/_hopdiff/health")).status == 200


async def test_a_tool_that_takes_the_printed_settings_still_trusts_other_hosts(world, tmp_path):
    """The tool's own authority signed `other`, and hopdiff's settings do not name it."""
    theirs, serving = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    theirs.issue_cert("127.0.0.1").configure_cert(serving)
    (tmp_path / "theirs.pem").write_bytes(theirs.cert_pem.bytes() + theirs.private_key_pem.bytes())
    running = await world.start(NAMES, SSL_CERT_FILE=str(tmp_path / "theirs.pem"))
    settings = dict(line.split("=", 1) for line in running.events("trust")[0]["settings"])
    tool = "import sys, urllib.request as r\nfor url in sys.argv[1:]: r.urlopen(url, b'{}')"
    async with FakeUpstream(serving) as other:
        urls = [server.url + CHAT for server in (world.upstream, world.other, other)]
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-c", tool, *urls, env=settings
        )
        assert await process.wait() == 0
    assert [len(server.received) for server in (world.upstream, world.other, other)] == [1, 1, 1]

    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"):
        trusted = ssl.create_default_context(cafile=settings[name]).get_ca_certs(binary_form=True)
        public = ssl.create_default_context(cafile=certifi.where()).get_ca_certs(binary_form=True)
        assert set(public) < set(trusted)
        assert "PRIVATE" not in Path(settings[name]).read_text()


async def test_the_token_goes_to_no_other_host_either(world, upstream, http):
    running = await world.start()
    await http.get(upstream.url, proxy=running.url, headers={"X-Hopdiff-Token": "t", "X-Kept": "k"})
    assert ("X-Hopdiff-Token" in upstream.last.headers, upstream.last.headers["X-Kept"]) == (
        False,
        "k",
    )


async def test_an_http_2_client_sees_a_cut_too(world):
    running, events = await world.start(), world.upstream.reply.events("openai-chat")
    trust = ssl.create_default_context(cafile=running.events("trust")[0]["ca"])
    trust.set_alpn_protocols(["h2"])
    trust.set_alpn_protocols = lambda offered: None  # httpx would put HTTP/1.1 first.
    async with httpx.AsyncClient(
        http2=True, proxy=running.url, verify=trust, timeout=120
    ) as client:
        reply = await client.post(world.upstream.url + CHAT, json=ask("Hi", stream=True))
        assert (reply.http_version, reply.content) == ("HTTP/2", b"".join(events))
        world.upstream.answer = lambda request: stream(request, events[:2])
        with pytest.raises(httpx.RemoteProtocolError):
            await client.post(world.upstream.url + CHAT, json=ask("Hi", stream=True))


async def test_a_gateway_in_a_base_url_variable_is_inspected(world, http):
    running = await world.start(NAMES, OPENAI_BASE_URL=f"{world.other.url}/v1")
    trust = ssl.create_default_context(cafile=running.events("trust")[0]["ca"])
    await http.post(world.other.url + CHAT, json=ask("Hi Zephyrine"), proxy=running.url, ssl=trust)
    assert (world.other.last.target, world.other.last.json) == (CHAT, ask("Hi [NAME]"))


async def test_an_outbound_proxy_gets_its_login(stack, upstream, tmp_path, http):
    """`upstream` plays the outbound proxy, and so is asked for the whole URL."""
    outbound = upstream.url.replace("//", "//user:pass@")
    (tmp_path / "c.toml").write_text(
        f'[outbound]\nproxy = "{outbound}"\n[[route]]\nupstream = "http://127.0.0.1:9"'
    )
    arguments = ("intercept", "--config", tmp_path / "c.toml", "--listen", "127.0.0.1:0")
    running = await stack.enter_async_context(service(*arguments))
    await http.post("http://127.0.0.1:9" + CHAT, json=ask("Hi"), proxy=running.url)
    assert upstream.last.target == "http://127.0.0.1:9" + CHAT
    assert upstream.last.headers["Proxy-Authorization"] == "Basic dXNlcjpwYXNz"


async def test_a_bug_fails_closed(tmp_path, monkeypatch):
    (tmp_path / "a.toml").write_text('[[route]]\nupstream = "http://address:22"')
    addon, flow = Addon(load_config(tmp_path / "a.toml")), tflow.tflow()
    flow.request.method, flow.request.path = "POST", CHAT
    monkeypatch.setattr(RequestChecker, "check", lambda *arguments: 1 / 0)
    addon.requestheaders(flow)
    await addon.request(flow)
    addon.done()
    assert (flow.response.status_code, flow.response.headers["X-Hopdiff-Refused"]) == (
        500,
        "internal-error",
    )


def test_the_example_shim_is_the_one_that_the_release_tests_load():
    released = ROOT / "tests" / "release" / "0.1.0" / "mitm_addon.py"
    assert (ROOT / "examples" / "mitm_addon.py").read_text() == released.read_text()
