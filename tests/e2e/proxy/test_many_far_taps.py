"""A request pairs at whichever route's far tap, and at whichever replica, it comes out of."""

import asyncio
import json
from itertools import count

import psycopg
import pytest
from aiohttp import web

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from support.bodies import FENCED, PATHS, ask
from support.proxies import BLOCK, RESTORED_NAMES, start_proxy, until
from support.upstream import SSE, FakeUpstream

CHAT = PATHS["openai-chat"]
HEADER = "x-hopdiff-exchange"
NO_BODIES = "bodies = false\n"


@pytest.fixture(autouse=True)
def _no_hurry(monkeypatch):
    """A busy machine must not look like a slow database."""
    monkeypatch.setattr("hopdiff.proxy.gateway.table._PATIENCE_SECONDS", 60)


def drop_continue(body):
    return body.replace(b"continue", b"")


def route(prefix, upstream, gateway):
    return (
        f'[[route]]\nprefix = "{prefix}"\nupstream = "{upstream}"\ngateway = "{gateway}"\n'
        'gateway_returns_to = "127.0.0.1:0"\n'
    )


def with_ids_of_their_own(upstream):
    numbers = count()

    async def answer(request):
        body = ScriptedReply(f"Reply {(n := next(numbers))}.").body("openai-chat")
        body = body.replace(b"chatcmpl-1", b"chatcmpl-%d" % n)
        return web.Response(body=body, content_type="application/json")

    upstream.answer = answer


@pytest.fixture
def replicas(stack, tmp_path, http, gateway, upstream, store):
    """Two replicas. The gateway sends everything to the second."""

    async def start(settings="", ledger="", url=store):
        text = f'{settings}\n[ledger]\nstore = "{url}"\n{ledger}'
        text += route("/", upstream.url, gateway.url)
        both = [await start_proxy(stack, tmp_path, text, http) for _ in range(2)]
        gateway.target = both[1].server.far_urls["/"]
        return both

    return start


async def post(http, proxy, body):
    async with http.post(proxy.url + CHAT, json=body) as reply:
        await reply.read()
    return reply


def rows_of(store):
    with psycopg.connect(store) as connection:
        return connection.execute(
            "SELECT * FROM pairing WHERE topic IS DISTINCT FROM 'pulse'"
        ).fetchall()


@pytest.mark.parametrize("has_header", [False, True])
@pytest.mark.parametrize("is_damaged", [False, True])
async def test_a_fallback_to_another_route_is_in_the_one_record(
    stack, tmp_path, http, gateway, upstream, has_header, is_damaged
):
    second = await stack.enter_async_context(FakeUpstream())
    routes = route("/", upstream.url, gateway.url) + route("/b", second.url, f"{gateway.url}/b")
    running = await start_proxy(stack, tmp_path, BLOCK + routes, http)
    upstream.reply = web.json_response({"error": {"message": "busy"}}, status=503)

    async def fall_back(request):
        body, passed = await request.read(), {HEADER: request.headers[HEADER]} if has_header else {}
        for name, damage in [("/", bytes), ("/b", drop_continue if is_damaged else bytes)]:
            url = running.server.far_urls[name] + CHAT
            async with http.post(url, data=damage(body), headers=passed) as reply:
                data = await reply.read()
        return web.Response(status=reply.status, body=data, content_type="application/json")

    gateway.answer = fall_back
    reply = await running.post(ask(FENCED))
    await running.stop()
    (exchange,) = running.exchanges
    assert [
        (t.route, t.upstream, t.status, t.refused, t.answered) for t in exchange.gateway.tried
    ] == [
        ("/", upstream.url, 503, False, False),
        ("/b", second.url, 400 if is_damaged else 200, is_damaged, not is_damaged),
    ]
    assert exchange.verdict == ("corrupted" if is_damaged else "identical")
    assert (reply.status, len(second.received)) == ((400, 0) if is_damaged else (200, 1))


async def test_routes_of_two_gateways_do_not_pair(stack, tmp_path, http, gateway, upstream):
    routes = route("/", upstream.url, gateway.url) + route("/b", upstream.url, "http://127.0.0.1:9")
    running = await start_proxy(stack, tmp_path, routes, http)
    gateway.target = running.server.far_urls["/b"]
    await running.post(ask("Hi"))
    await running.stop()
    assert [exchange.verdict for exchange in running.exchanges] == ["unverified"] * 2


@pytest.mark.parametrize("has_header", [False, True])
async def test_near_twins_pair_across_replicas(replicas, http, gateway, upstream, has_header):
    both, turn = await replicas(BLOCK), count()
    gateway.forwards |= {HEADER} if has_header else set()
    with_ids_of_their_own(upstream)
    all_inside = asyncio.Barrier(40)

    async def take_turns():
        await all_inside.wait()
        gateway.target = both[next(turn) % 3 % 2].server.far_urls["/"]

    gateway.before_sending, gateway.on_request = take_turns, drop_continue
    texts = [f"Say where order {n // 2} is." + " Then continue." * (n >= 30) for n in range(40)]
    replies = await asyncio.gather(*(post(http, both[n % 2], ask(t)) for n, t in enumerate(texts)))
    await until(lambda: sum(len(replica.exchanges) for replica in both) >= 40)
    for replica in both:
        await replica.stop()
    verdicts = {e.id: e.verdict for replica in both for e in replica.exchanges}
    assert [(r.status, verdicts.pop(r.headers["X-Hopdiff-Exchange"])) for r in replies] == [
        *[(200, "equivalent")] * 30,
        *[(400, "corrupted")] * 10,
    ]
    assert (len(upstream.received), verdicts) == (30, {})


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_reply_is_compared_with_what_another_replica_saw(
    replicas, gateway, upstream, streamed
):
    near, far = await replicas()
    upstream.reply, gateway.on_reply = ScriptedReply(FENCED), lambda body: body.replace(b";", b"")
    await near.post(ask("Hi", stream=streamed))
    await far.stop()
    change, *_ = near.exchanges[0].hops["gateway", "response"].changes
    assert (change.after, far.exchanges) == ("  if (x.skip) continue", [])


async def test_it_works_through_pgbouncer(replicas, gateway, pooled_store):
    near, _ = await replicas(url=pooled_store)
    gateway.on_request = drop_continue
    verdicts = [
        (await near.post(ask(text))).headers["X-Hopdiff-Verdict"] for text in ("Hi", FENCED)
    ]
    assert verdicts == ["equivalent", "corrupted"]


@pytest.mark.parametrize(
    ("has_header", "damage", "verdict"),
    [
        (False, bytes, "equivalent"),
        (True, drop_continue, "corrupted"),
        (False, drop_continue, "unverified"),
    ],
)
async def test_without_bodies_only_a_changed_request_with_no_header_is_unverified(
    replicas, gateway, has_header, damage, verdict
):
    near, _ = await replicas(BLOCK, NO_BODIES)
    gateway.forwards |= {HEADER} if has_header else set()
    gateway.on_request = damage
    reply = await near.post(ask(FENCED))
    assert (near.exchanges[0].verdict, reply.status) == (
        verdict,
        200 + 200 * (verdict == "corrupted"),
    )


async def test_without_bodies_a_damaged_request_is_not_blamed_on_a_local_near_twin(
    replicas, http, gateway, upstream
):
    near, far = await replicas(BLOCK, NO_BODIES)
    with_ids_of_their_own(upstream)
    gateway.on_request, inside = drop_continue, []

    async def let_the_second_out_first():
        inside.append(True)
        await until((lambda: upstream.received) if len(inside) == 1 else lambda: True)

    gateway.before_sending = let_the_second_out_first
    waiting = asyncio.create_task(post(http, far, ask("Say where order 1 is now.")))
    await until(lambda: inside)
    damaged = await post(http, near, ask("Say where order 2 is now. continue"))
    assert [reply.headers["X-Hopdiff-Verdict"] for reply in (damaged, await waiting)] == [
        "unverified",
        "equivalent",
    ]


async def test_the_database_gets_nothing_readable_and_keeps_nothing(replicas, gateway, store):
    both, seen = await replicas(RESTORED_NAMES), []
    gateway.before_sending = lambda: asyncio.to_thread(lambda: seen.extend(rows_of(store)))
    await both[0].post(ask("Greet Zephyrine warmly."))
    assert len(seen) == 2
    assert not any(word in repr(seen) for word in ("Zephyrine", "warmly", "messages"))
    for replica in both:
        await replica.stop()
    assert rows_of(store) == []


async def test_traffic_flows_while_the_database_is_down_and_pairs_again_after(
    replicas, gateway, postgres
):
    near, far = await replicas(BLOCK)
    await near.post(ask("Hi"))
    gateway.on_request = drop_continue
    await asyncio.to_thread(postgres.stop)
    try:
        reply = await near.post(ask(FENCED))
    finally:
        await asyncio.to_thread(postgres.start)
    assert (reply.status, near.exchanges[1].verdict) == (200, "unverified")
    await until(lambda: near.events("pairing.recovered") and far.events("pairing.recovered"))
    assert (await near.post(ask(FENCED, "Yes.", "Go on."))).headers[
        "X-Hopdiff-Refused"
    ] == "corrupted"
    assert len(near.events("pairing.failed")) == 1
    assert "planted-password" not in json.dumps(near.events())


async def test_traffic_flows_while_the_database_is_stuck(replicas, gateway, store, monkeypatch):
    near, _ = await replicas(BLOCK)
    await near.post(ask("Hi"))
    gateway.on_request = drop_continue
    monkeypatch.setattr("hopdiff.proxy.gateway.table._PATIENCE_SECONDS", 0.05)
    async with await psycopg.AsyncConnection.connect(store) as connection:
        await connection.execute("LOCK TABLE pairing")
        reply = await near.post(ask(FENCED))
    assert (reply.status, reply.headers["X-Hopdiff-Verdict"]) == (200, "unverified")
    assert "the database" in near.exchanges[1].hops["gateway", "request"].reason


@pytest.mark.parametrize("header", ["0123456789abcdef", "x'; --", "a" * 5000 + ".b"])
async def test_a_header_that_names_no_flight_is_unverified(replicas, http, header):
    _, far = await replicas(BLOCK)
    url = far.server.far_urls["/"] + CHAT
    async with http.post(url, json=ask("Hi"), headers={HEADER: header}) as reply:
        assert reply.status == 200
    assert ((await far.ended()).verdict, far.events("pairing.failed")) == ("unverified", [])


async def test_a_replica_that_stops_leaves_no_attempt_to_be_recorded_twice(
    replicas, gateway, upstream
):
    near, far = await replicas()
    replies, pauses = [ScriptedReply("At last."), web.json_response({}, status=429)], [1.5, 0]

    async def answer_slowly(request):
        await asyncio.sleep(pauses.pop())
        reply = replies.pop()
        is_scripted = isinstance(reply, ScriptedReply)
        return web.json_response(body=reply.body("openai-chat")) if is_scripted else reply

    gateway.retries, upstream.answer = 1, answer_slowly
    await near.post(ask("Hi"))
    await near.stop()
    await far.stop()
    assert (len(near.exchanges[0].gateway.tried), far.exchanges) == (2, [])


@pytest.mark.parametrize(("had_an_outage", "verdict"), [(False, "corrupted"), (True, "unverified")])
async def test_just_after_an_outage_a_similar_reply_may_be_an_unseen_twins(
    replicas, gateway, upstream, postgres, monkeypatch, had_an_outage, verdict
):
    monkeypatch.setattr("hopdiff.proxy.gateway.shared_board._SILENT_SECONDS", 300)
    near, far = await replicas()
    upstream.reply = ScriptedReply("This is answer 461, and no other.")
    gateway.on_reply = lambda body: body.replace(b"461", b"465").replace(b"chatcmpl-1", b"own")
    await near.post(ask("Hi"))
    if had_an_outage:
        await asyncio.to_thread(lambda: (postgres.stop(), postgres.start()))
        await until(lambda: near.events("pairing.recovered") and far.events("pairing.recovered"))
    await near.post(ask("Hi again"))
    assert near.exchanges[1].hops["gateway", "response"].verdict == verdict


@pytest.mark.parametrize("far_tap", [0, 1], ids=["its own far tap", "another replica's"])
async def test_a_reply_is_judged_though_its_upstream_keeps_the_connection_open(
    replicas, http, gateway, upstream, far_tap
):
    both, is_judged = await replicas(BLOCK), asyncio.Event()

    async def linger(request):
        response = web.StreamResponse(headers=SSE)
        await response.prepare(request)
        await response.write(b"".join(ScriptedReply("Yes.").events("openai-chat")))
        await is_judged.wait()
        return response

    async def rewrite(request):
        response, url = web.StreamResponse(headers=SSE), both[far_tap].server.far_urls["/"] + CHAT
        async with http.post(url, data=await request.read()) as reply:
            await response.prepare(request)
            async for chunk in reply.content.iter_any():
                await response.write(chunk.replace(b"Yes", b"No"))
        return response

    upstream.answer, gateway.answer = linger, rewrite
    reply = await both[0].post(ask("Well?", stream=True))
    is_judged.set()
    assert (b"hopdiff_corrupted" in reply.data, b"[DONE]" in reply.data) == (True, False)
