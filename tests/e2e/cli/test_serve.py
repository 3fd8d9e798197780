import asyncio
import os
import re
import signal

import pytest
from yarl import URL

from support.bodies import PATHS, ask
from support.commands import HOPDIFF, hopdiff, service
from support.proxies import DROP_CONTINUE, free_port, until
from support.upstream import stream

ANY_PORT = ("--listen", "127.0.0.1:0")


async def test_start_up_prints_the_setting_for_each_route():
    async with service("serve", *ANY_PORT) as hop:
        await until(lambda: len(hop.events("route")) >= 6)
    assert [route["settings"] for route in hop.events("route")] == [
        [f"OPENAI_BASE_URL={hop.url}/openai/v1"],
        [f"ANTHROPIC_BASE_URL={hop.url}/anthropic"],
        [f"GOOGLE_GEMINI_BASE_URL={hop.url}/gemini"],
        [f"OLLAMA_HOST={hop.url}/ollama"],
        [
            f"{name}={hop.url}/bedrock"
            for name in ("ANTHROPIC_BEDROCK_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME")
        ],
        [f"CODE_ASSIST_ENDPOINT={hop.url}/code-assist"],
    ]


async def test_start_up_warns_of_a_fault(tmp_path, upstream):
    (tmp_path / "c.toml").write_text(f'[[route]]\nupstream = "{upstream.url}/v1"\n{DROP_CONTINUE}')
    async with service("serve", "--config", tmp_path / "c.toml", *ANY_PORT) as hop:
        pass
    assert hop.events("route")[0]["settings"] == [f"OPENAI_BASE_URL={hop.url}"]
    assert "drop-words" in hop.events("route.faults")[0]["message"]


async def test_sigterm_lets_a_stream_and_a_half_sent_request_finish(upstream, http):
    events, stopping = upstream.reply.events("openai-chat"), asyncio.Event()

    async def slow(request):
        response = await stream(request, events[:1])
        await stopping.wait()
        await response.write(b"".join(events[1:]))
        return response

    async def slow_body():
        yield b'{"messages":'
        await stopping.wait()
        yield b"[]}"

    upstream.answer = slow
    async with service("serve", "--upstream", upstream.url, *ANY_PORT) as hop:
        url = hop.url + PATHS["openai-chat"]
        half_sent = asyncio.ensure_future(http.post(url, data=slow_body()))
        streaming = await http.post(url, json=ask("Hi"))
        await asyncio.sleep(0.1)
        hop.process.send_signal(signal.SIGTERM)
        await until(lambda: hop.events("stopping"))
        stopping.set()
        assert await streaming.read() == await (await half_sent).read() == b"".join(events)
        assert await hop.process.wait() == 0


async def test_a_taken_port_gets_one_line(upstream):
    result = await hopdiff("serve", "--listen", URL(upstream.url).raw_authority)
    assert "already in use" in result.complaint()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["serve", "--config", "absent.toml"], "absent.toml: No such file"),
        (["serve", "--upstream", "nowhere"], "starts with http://"),
        (["serve", "--listen", "nowhere"], "HOST:PORT"),
        (["serve", "--confg"], "--config"),
        (["surf"], "No such command"),
    ],
)
async def test_wrong_usage_gets_one_line(arguments, message):
    assert message in (await hopdiff(*arguments)).complaint()


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
async def test_an_upstream_that_is_the_proxy_itself_is_refused(host):
    port = free_port()
    result = await hopdiff(
        "serve", "--listen", f"127.0.0.1:{port}", "--upstream", f"http://{host}:{port}/v1"
    )
    assert "leads back to this proxy" in result.complaint()


@pytest.mark.parametrize("format_", ["json", "console"])
async def test_a_log_that_nobody_reads_holds_up_nothing(upstream, http, tmp_path, format_):
    (tmp_path / "a.toml").write_text(f'[log]\nformat = "{format_}"')
    url, (unread, log) = f"http://127.0.0.1:{free_port()}", os.pipe()
    options = "--upstream", upstream.url, "--listen", url[7:], "--config", tmp_path / "a.toml"
    process = await asyncio.create_subprocess_exec(HOPDIFF, "serve", *options, stderr=log)
    try:
        await asyncio.to_thread(os.read, unread, 1)
        metrics = ""
        async with asyncio.timeout(300):
            while not re.search(r"log_dropped_total [1-9]", metrics):
                replies = await asyncio.gather(*(http.get(f"{url}/v1/x") for _ in range(50)))
                assert {await reply.read() for reply in replies} == {b'{"ok": true}'}
                metrics = await (await http.get(f"{url}/_hopdiff/metrics")).text()
            assert (await http.get(f"{url}/_hopdiff/health")).status == 200
            process.terminate()
            assert await process.wait() == 0
    finally:
        if process.returncode is None:
            process.kill()
        os.close(unread)
        os.close(log)
