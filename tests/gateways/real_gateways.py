"""Real LiteLLM and Portkey between hopdiff's two taps. `make test-gateways` runs this, isolated."""

import asyncio
import json
import random
from collections import Counter
from contextlib import suppress
from types import SimpleNamespace

import aiohttp
import pytest

from benchmarks.rig import peers
from benchmarks.rig.processes import free_port, running
from benchmarks.speed import workloads
from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.writing import OfferedTool, Prompt, ScriptedCall, ToolUse
from support.bodies import FENCED, LOOP
from support.commands import hopdiff
from support.proxies import BLOCK
from support.transcripts import request_for
from support.upstream import stream

CHAT, MESSAGES = "openai-chat", "anthropic-messages"
MODELS = {CHAT: "gpt-4o", MESSAGES: "claude-sonnet-4-5"}
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}, "line": {"type": "integer"}}}
READ = OfferedTool("read", "Read a file.", SCHEMA)


@pytest.fixture(scope="module", params=["litellm", "portkey"])
def peer(request, tmp_path_factory):
    folder, port, far = tmp_path_factory.mktemp("peer"), free_port(), f"127.0.0.1:{free_port()}"
    launch = getattr(peers, request.param)(folder, port, f"http://{far}")
    assert launch, "run `make peers` first"
    with running(launch, port, folder / "log") as server:
        yield SimpleNamespace(name=request.param, url=server.url, far=far, headers=launch.headers)


@pytest.fixture
def around(peer, proxy):
    async def start(settings=""):
        watched = await proxy(
            settings, f'gateway = "{peer.url}"\ngateway_returns_to = "{peer.far}"'
        )

        def send(talk, api=CHAT, streamed=False, model=None, **extra):
            headers = {"Authorization": "Bearer dummy", **peer.headers}
            if api == MESSAGES:
                headers |= {"x-portkey-provider": "anthropic", "x-api-key": "dummy"}
                headers["anthropic-version"] = "2023-06-01"
            body = request_for(talk, api, model or MODELS[api], streamed) | extra
            return watched.post(body, api, headers=headers)

        watched.send = send
        return watched

    return start


def kinds(exchange):
    return {change.kind for hop in exchange.hops.values() for change in hop.changes}


def ordinary(rng):
    texts = [
        FENCED,
        'Ça va? 雪 🍵 <b> & "so"\ton\\',
        json.loads(next(workloads.chat()))["messages"][1]["content"],
    ]
    turns = [f"{rng.choice(texts)} {rng.random()}" for _ in range(rng.choice([1, 3, 7]))]
    uses = [
        ToolUse("read", {"path": "a.js", "line": n}, LOOP) for n in range(rng.choice([0, 0, 2]))
    ]
    system, sampling = rng.choice(["", "Be brief."]), rng.choice([{}, {"temperature": 0.5}])
    return Prompt([*turns, *uses], system, ([READ] if uses else []), settings=sampling)


async def test_200_ordinary_requests_raise_no_corruption(around, upstream):
    watched, rng, slots = await around(), random.Random(1), asyncio.Semaphore(8)
    calls = (
        ScriptedCall("read", {"path": "é.js"}),
        ScriptedCall("read", {"path": "b.js", "line": 2}),
    )
    upstream.reply = lambda r: ScriptedReply(
        f"{FENCED} 雪 {len(r.body)}", calls * (len(r.body) % 2), r.json["model"]
    )

    async def one(number):
        async with slots:
            return (
                await watched.send(ordinary(rng), [CHAT, MESSAGES][number % 2], number % 4 > 1)
            ).status

    assert Counter(await asyncio.gather(*map(one, range(200)))) == {200: 200}
    await watched.ended(200)
    print(
        Counter(e.verdict.value for e in watched.exchanges),
        Counter(k for e in watched.exchanges for k in kinds(e)),
    )
    assert [e.hops for e in watched.exchanges if e.verdict in ("corrupted", "unverified")][:1] == []


async def test_a_rounded_integer_is_blocked_before_it_costs_anything(around, upstream):
    watched = await around(BLOCK)
    use = ToolUse("read", {"line": 98765432109876543211}, "Done.")
    reply = await watched.send(Prompt(["Go on.", use], tools=[READ]), MESSAGES)
    assert (reply.status, upstream.received) == (424, [])
    assert "number rounded" in kinds(watched.exchanges[0])


async def test_a_dropped_field_is_altered(around):
    watched = await around()
    await watched.send(Prompt(["Hello."]), MESSAGES, house_style="terse")
    assert (watched.exchanges[0].verdict, "field dropped" in kinds(watched.exchanges[0])) == (
        "altered",
        True,
    )


async def test_portkey_reorders_a_schema(around, peer):
    watched = await around()
    schema = {"type": "object", "properties": {key: {"type": "string"} for key in ("z", "10", "a")}}
    await watched.send(Prompt(["Hello."], tools=[OfferedTool("f", "F.", schema)]))
    assert ("schema reordered" in kinds(watched.exchanges[0])) == (peer.name == "portkey")


async def test_portkey_ends_a_cut_stream_cleanly(around, peer, upstream):
    watched = await around()

    async def cut(request):
        response = await stream(request, upstream.reply.events(CHAT)[:3])
        await asyncio.sleep(0.2)
        request.transport.close()
        return response

    upstream.answer = cut
    with suppress(aiohttp.ClientPayloadError):
        await watched.send(Prompt(["Hello."]), streamed=True)
    assert ("cut stream ended cleanly" in kinds(await watched.ended())) == (peer.name == "portkey")
    assert watched.events("stream.cut")


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_translation_is_not_corruption(around, peer, upstream, streamed):
    watched = await around()
    upstream.reply = ScriptedReply(FENCED, (ScriptedCall("read", {"path": "a.js"}),))
    talk = Prompt([FENCED, ToolUse("read", {"path": "a.js"}, LOOP)], "Be brief.", [READ])
    body = request_for(talk, CHAT, MODELS[MESSAGES], streamed) | {"max_tokens": 99}
    headers = {"Authorization": "Bearer dummy", **peer.headers, "x-portkey-provider": "anthropic"}
    assert (await watched.post(body, headers=headers)).status == 200
    assert (upstream.last.api, watched.exchanges[0].verdict) == (MESSAGES, "equivalent"), (
        watched.exchanges[0].hops
    )


async def test_the_probe_finds_the_same_faults(peer):
    headers = [
        f"--header={name}: {value}"
        for name, value in ({"Authorization": "Bearer dummy"} | peer.headers).items()
    ]
    target = ("--base-url", f"{peer.url}/v1", "--model", MODELS[CHAT], "--listen", peer.far)
    checks = (await hopdiff("probe", *target, *headers, "--json")).json["checks"]
    corrupted = {check["name"] for check in checks if check["verdict"] == "corrupted"}
    print(
        [
            (c["name"], c["verdict"], c["reason"], c["changes"][:1])
            for c in checks
            if c["verdict"] not in ("identical", "equivalent")
        ]
    )
    portkeys = {"schema property order", "stream: cut"} if peer.name == "portkey" else set()
    assert corrupted == {"big integers in a schema"} | portkeys
