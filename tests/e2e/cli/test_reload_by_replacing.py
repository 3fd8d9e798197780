"""One process takes the ports of another, which drains."""

import asyncio
import sys
from collections import Counter
from contextlib import suppress

import pytest

from support.bodies import PATHS, ask
from support.commands import HOPDIFF, PIPE, Service, hopdiff, hopdiff_here, service
from support.proxies import free_port, until
from support.upstream import stream

CHAT = PATHS["openai-chat"]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands sockets over")


@pytest.fixture
def serve(tmp_path, upstream, gateway):
    gateway.target = f"http://127.0.0.1:{free_port()}"
    gateway.forwards.add("x-hopdiff-exchange")
    (tmp_path / "a.toml").write_text(
        f'[server]\nlisten = "127.0.0.1:{free_port()}"\n[[route]]\nupstream = "{upstream.url}"\n'
        f'gateway = "{gateway.url}"\ngateway_returns_to = "{gateway.target}"'
    )
    return "serve", "--config", tmp_path / "a.toml"


@pytest.fixture
def may_end(upstream):
    """Until this is set, the upstream keeps its streams open."""
    ending, events = asyncio.Event(), upstream.reply.events("openai-chat")

    async def answer(request):
        is_long = b"long" in await request.read()
        response = await stream(request, events[:1])
        if is_long:
            await ending.wait()
        await response.write(b"".join(events[1:]))
        return response

    upstream.answer = answer
    return ending


async def reply_to(http, url, text, **options):
    async with http.post(url + CHAT, json=ask(text, stream=True), **options) as reply:
        return reply.status, (await reply.read()).endswith(b"[DONE]\n\n")


async def test_a_second_proxy_gets_neither_port(serve):
    async with service(*serve):
        for result in await asyncio.gather(
            hopdiff(*serve), hopdiff(*serve, "--listen", "127.0.0.1:0")
        ):
            assert "already in use" in result.complaint()


@on_linux
async def test_a_request_inside_a_gateway_gets_out_by_the_replacement(serve, gateway, http):
    is_inside, may_leave = asyncio.Event(), asyncio.Event()

    async def linger():
        is_inside.set()
        await may_leave.wait()

    async with service(*serve) as old:
        gateway.before_sending = linger
        inside = asyncio.create_task(reply_to(http, old.url, "Hi"))
        await is_inside.wait()
        gateway.before_sending = None
        old.process.terminate()
        async with service(*serve) as new:
            reply = await http.post(new.url + CHAT, json=ask("Hello"))
            assert reply.headers["X-Hopdiff-Verdict"] == "equivalent"
            assert "already in use" in (await hopdiff(*serve)).complaint()
            may_leave.set()
            assert await inside == (200, True)
            assert await old.process.wait() == 0


@on_linux
async def test_taking_over_under_load_loses_no_request_and_no_record(
    serve, upstream, http, may_end
):
    replies = Counter()

    async def keep_asking(url):
        while not may_end.is_set():
            replies[await reply_to(http, url, f"Question {replies.total()}")] += 1

    async with service(*serve) as old:
        long = [asyncio.create_task(reply_to(http, old.url, f"long {n}")) for n in range(3)]
        await until(lambda: len(upstream.received) == len(long))
        new = Service(
            await asyncio.create_subprocess_exec(HOPDIFF, *serve, "--take-over", stderr=PIPE)
        )
        reading = asyncio.create_task(new.read())
        try:
            await until(lambda: new.events("waiting") or reading.done())
            load = asyncio.gather(*(keep_asking(old.url) for _ in range(8)))
            await until(lambda: replies.total() > 30 or load.done())
            old.process.terminate()
            await until(lambda: len(new.events("exchange")) > 30 or load.done())
            assert old.process.returncode is None
            may_end.set()
            await load
            replies.update(await asyncio.gather(*long))
        finally:
            with suppress(ProcessLookupError):
                new.process.terminate()
        await reading
    assert (old.process.returncode, await new.process.wait()) == (0, 0)
    assert list(replies) == [(200, True)]
    # What crosses from one process to the other has a second record, of the far tap alone.
    exchanges = [*old.events("exchange"), *new.events("exchange")]
    crossed = sum(event["verdict"] == "unverified" for event in exchanges) // 2
    verified = hopdiff_here("verify", "--json")
    assert (verified.code, verified.json["records"]) == (0, replies.total() + crossed)


async def test_intercept_frees_its_port_while_it_drains(tmp_path, upstream, http, may_end):
    (tmp_path / "a.toml").write_text(f'[[route]]\nupstream = "{upstream.url}"')
    command = "intercept", "--config", tmp_path / "a.toml", "--listen", f"127.0.0.1:{free_port()}"
    async with service(*command) as old:
        long = asyncio.create_task(reply_to(http, upstream.url, "long", proxy=old.url))
        await until(lambda: upstream.received)
        old.process.terminate()
        async with service(*command) as new:
            assert await reply_to(http, upstream.url, "Hi", proxy=new.url) == (200, True)
            may_end.set()
            assert await long == (200, True)
            assert await old.process.wait() == 0
