import asyncio
import json
from itertools import count

import aiohttp
import pytest
from aiohttp import web

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.proxy.gateway.bracket import Bracket
from support import sdks
from support.bodies import APIS, FENCED, PATHS, ask, encode
from support.proxies import BLOCK, NAMES, until
from support.upstream import stream


def drop_continue(body):
    return body.replace(b"continue", b"")


def alerts(running):
    return [
        e for e in running.events() if e["event"].startswith("integrity.") and e["level"] != "info"
    ]


def all_inside_at_once(gateway, requests):
    gateway.before_sending = asyncio.Barrier(requests).wait


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("api", APIS)
async def test_a_harmless_gateway_raises_nothing(bracketed, upstream, api, streamed):
    running = await bracketed(NAMES)
    assert await sdks.call(api, running.url, "Hi Zephyrine.", streamed) == upstream.reply.text
    exchange = await running.ended()
    assert {hop: found.verdict for hop, found in exchange.hops.items() if hop[1] == "request"} == {
        ("hopdiff", "request"): "scrubbed",
        ("gateway", "request"): "altered" if api == "anthropic-messages" else "equivalent",
    }
    assert exchange.hops["gateway", "response"].verdict == "identical"
    assert (exchange.gateway.paired_by, exchange.last_tap) == ("segments", "gateway")


async def test_its_own_header_pairs_and_goes_no_further(bracketed, gateway, upstream):
    running = await bracketed()
    gateway.forwards.add("x-hopdiff-exchange")
    gateway.on_request = lambda body: encode(ask("Nothing like it."))
    reply = await running.post(ask("Hello"))
    assert (reply.headers["X-Hopdiff-Verdict"], running.exchanges[0].gateway.paired_by) == (
        "corrupted",
        "header",
    )
    assert "X-Hopdiff-Exchange" not in upstream.last.headers


async def test_a_resent_change_alerts_once_and_a_new_message_alerts_again(bracketed, gateway):
    running = await bracketed()
    gateway.on_request = drop_continue
    turns = [FENCED, "Fine.", "Sure?", "Yes.", FENCED]
    for length in (1, 3, 5):
        reply = await running.post(ask(*turns[:length]))
        assert reply.headers["X-Hopdiff-Verdict"] == "corrupted"
    assert [(e["hop"], [c["pointer"] for c in e["changes"]]) for e in alerts(running)] == [
        ("gateway", ["/messages/0/content"]),
        ("gateway", ["/messages/4/content"]),
    ]
    assert [event["repeats"] for event in running.events("exchange")] == [0, 1, 1]


async def test_the_entry_in_an_alert_silences_a_preamble_and_nothing_else(bracketed, gateway):
    gateway.on_request = lambda body: body.replace(b"Please", b"Routed by gate 7.\\n\\nPlease")
    await (first := await bracketed()).post(ask(FENCED))
    ((change,),) = (alert["changes"] for alert in alerts(first))
    running = await bracketed(route=f"allow = [{change['allow']}]")
    gateway.on_request = lambda body: drop_continue(body.replace(b"Pl", b"Routed by gate 12.\\nPl"))
    assert (await running.post(ask("Please go on."))).headers["X-Hopdiff-Verdict"] == "equivalent"
    await running.post(ask(FENCED))
    ((change,),) = (alert["changes"] for alert in alerts(running))
    assert change["after"] == "  if (x.skip) ;"


async def test_an_altered_setting_warns_once_and_allow_silences_it(bracketed, gateway):
    gateway.on_request = lambda body: body.replace(b'"m"', b'"other"')
    running = await bracketed()
    for text in ("One", "Two"):
        assert (await running.post(ask(text))).headers["X-Hopdiff-Verdict"] == "altered"
    assert len(alerts(running)) == 1
    running = await bracketed(route='allow = ["request:/model"]')
    assert (await running.post(ask("One"))).headers["X-Hopdiff-Verdict"] == "equivalent"


async def test_a_dropped_beta_header_is_altered(bracketed):
    running = await bracketed()
    await running.post(ask("Hi"), "anthropic-messages", headers={"anthropic-beta": "a,b"})
    assert [c["kind"] for c in alerts(running)[0]["changes"]] == ["header anthropic-beta dropped"]


@pytest.mark.parametrize(("api", "status"), [("openai-chat", 400), ("anthropic-messages", 424)])
async def test_block_mode_stops_it_at_the_far_tap_and_tells_the_client(
    bracketed, gateway, upstream, api, status
):
    running = await bracketed(BLOCK)
    gateway.on_request, gateway.retries = drop_continue, 2
    for _ in range(2):
        reply = await running.post(ask(FENCED), api)
        assert (reply.status, reply.headers["X-Hopdiff-Refused"]) == (status, "corrupted")
        assert reply.headers["X-Hopdiff-Verdict"] == "corrupted"
    assert upstream.received == []


async def test_a_refusal_wins_over_a_gateway_that_sent_its_headers_first(bracketed, gateway, http):
    running = await bracketed(BLOCK)

    async def eager(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await asyncio.sleep(0.05)
        await http.post(gateway.target + request.path, data=drop_continue(await request.read()))
        await response.write(b"data: [DONE]\n\n")
        return response

    gateway.answer = eager
    assert (await running.post(ask(FENCED))).headers["X-Hopdiff-Refused"] == "corrupted"


async def test_in_alert_mode_a_corrupted_reply_alerts_and_is_still_delivered(
    bracketed, gateway, upstream
):
    running = await bracketed()
    upstream.reply, gateway.on_reply = ScriptedReply(FENCED), drop_continue
    reply = await running.post(ask("Hi"))
    assert (reply.status, reply.headers["X-Hopdiff-Verdict"]) == (200, "equivalent")
    (alert,) = alerts(running)
    assert (alert["direction"], alert["changes"][0]["after"]) == ("response", "  if (x.skip) ;")


async def test_a_cut_that_the_gateway_hides_is_its_corruption(bracketed, upstream):
    running = await bracketed()
    upstream.answer = lambda request: stream(
        request, upstream.reply.events("openai-chat")[:2], abort=True
    )
    with pytest.raises(aiohttp.ClientPayloadError):
        await running.post(ask("Hi", stream=True))
    await running.ended()
    assert [c["kind"] for c in alerts(running)[0]["changes"]] == ["cut stream ended cleanly"]
    assert len(running.events("stream.cut")) == 1


async def test_a_retry_pairs_with_the_same_request(bracketed, gateway, upstream):
    running = await bracketed()
    replies = [ScriptedReply("At last."), web.json_response({"error": {}}, status=429)]
    gateway.retries, upstream.reply = 1, lambda received: replies.pop()
    await running.post(ask("Hi"))
    assert [(len(e.gateway.tried), e.verdict) for e in running.exchanges] == [(2, "equivalent")]


async def test_a_cache_hit_is_unverified_and_not_blocked(bracketed, gateway):
    running = await bracketed(BLOCK)

    async def cached(request):
        return web.Response(body=ScriptedReply("Cached.").body("openai-chat"))

    gateway.answer = cached
    reply = await running.post(ask("Hi"))
    assert (reply.status, reply.headers["X-Hopdiff-Verdict"]) == (200, "unverified")
    assert running.exchanges[0].last_tap == "hopdiff"


async def test_a_turn_that_was_answered_is_not_taken_for_the_next(bracketed, gateway, upstream):
    """The next turn's words are among those that the gateway drops, so the last looks closer."""
    running, rules = await bracketed(), "Always check the tide tables before you open the gate."
    gateway.on_request = lambda body: body.replace(rules.encode(), b"")
    said = "Always check the tide tables"
    # With no id and a changed word, its start does not show whose reply it is.
    gateway.on_reply = lambda data: data.replace(b"tables", b"charts")
    chunk = {"choices": [{"index": 0, "delta": {"content": said}, "finish_reason": "stop"}]}
    events = b"data: %b\n\ndata: [DONE]\n\n" % encode(chunk)
    upstream.reply = lambda _: web.Response(body=events, content_type="text/event-stream")
    turns = [f"{rules} When does the ferry leave from the north pier on Monday?"]
    for _ in range(2):
        await running.post(ask(*turns, stream=True))
        turns += [said, "before you open the gate."]
    verdicts = [exchange.hops["gateway", "request"].verdict for exchange in running.exchanges]
    assert verdicts == ["corrupted"] * 2


async def test_somebody_elses_request_is_never_paired_or_blocked(bracketed, gateway, http):
    running = await bracketed(BLOCK)
    statuses = []

    async def other_client():
        body = ask(FENCED * 20, "Fine.", "What is the weather in Rome?")
        statuses.append((await http.post(gateway.target + PATHS["openai-chat"], json=body)).status)

    gateway.before_sending = other_client
    await running.post(ask(FENCED * 20, "Fine.", "What is the capital of France?"))
    await running.ended(2)
    assert statuses == [200]
    assert [exchange.verdict for exchange in running.exchanges] == ["unverified", "equivalent"]


A, B = (ask(f"Please look up order {n} and say where it is.") for n in (4711, 4712))


@pytest.mark.parametrize("settings", ["", BLOCK], ids=["alert", "block"])
@pytest.mark.parametrize("forwards_header", [False, True])
@pytest.mark.parametrize("sender", ["a client that gave up", "a stranger"])
async def test_a_near_twin_that_comes_out_first_is_not_held_against_the_gateway(
    bracketed, gateway, upstream, http, monkeypatch, settings, forwards_header, sender
):
    monkeypatch.setattr("hopdiff.proxy.gateway.far_side._HOLD_SECONDS", 300)
    running, inside, arrived = await bracketed(settings), [], []
    gateway.forwards |= {"x-hopdiff-exchange"} if forwards_header else set()
    pair_attempt = Bracket.pair_attempt

    async def note_arrival(bracket, far):
        arrived.append(attempt := await pair_attempt(bracket, far))
        return attempt

    async def let_a_out_first():
        inside.append(True)
        await until((lambda: len(inside) == 2) if len(inside) == 1 else lambda: arrived)

    monkeypatch.setattr(Bracket, "pair_attempt", note_arrival)
    gateway.before_sending, gateway.outlives_its_client = let_a_out_first, True
    first_stop = gateway.url if sender == "a stranger" else running.url
    sending_a = asyncio.ensure_future(http.post(first_stop + PATHS["openai-chat"], json=A))
    await until(lambda: inside)
    if sender == "a client that gave up":
        sending_a.cancel()
        await running.ended()
    reply = await running.post(B)
    await until(lambda: len(upstream.received) == 2)
    await asyncio.gather(sending_a, return_exceptions=True)
    await running.stop()

    assert (reply.status, reply.headers["X-Hopdiff-Verdict"]) == (200, "equivalent")
    assert running.events("integrity.corrupted") == []
    assert "corrupted" not in {exchange.verdict for exchange in running.exchanges}


@pytest.mark.parametrize("history_changed", [False, True])
async def test_sixteen_near_twins_are_each_paired_right(
    bracketed, gateway, upstream, history_changed
):
    running = await bracketed()
    lines = "\n".join(f"line {n} of the file" for n in range(2_000))
    history = f"{lines} continue" if history_changed else lines
    all_inside_at_once(gateway, 16)
    gateway.on_request = drop_continue
    upstream.reply = lambda received: ScriptedReply(received.json["messages"][-1]["content"])
    lasts = [f"Please continue with task {n} now." for n in range(16)]
    await asyncio.gather(*(running.post(ask(history, "Read.", last)) for last in lasts))
    await running.ended(16)
    changes = [e.hops["gateway", "request"].changes[-1] for e in running.exchanges]
    assert {(c.before, c.after) for c in changes} == {(t, t.replace("continue", "")) for t in lasts}
    assert {e.hops["gateway", "response"].verdict for e in running.exchanges} == {"identical"}


async def test_requests_that_the_gateway_made_alike_are_not_guessed_at(bracketed, gateway):
    running = await bracketed(BLOCK)
    all_inside_at_once(gateway, 2)
    gateway.on_request = lambda body: body.replace(b"Ann", b"").replace(b"Bob", b"")
    replies = await asyncio.gather(
        *(running.post(ask(f"Say hi to {n} now")) for n in ("Ann", "Bob"))
    )
    assert {(r.status, r.headers["X-Hopdiff-Verdict"]) for r in replies} == {(200, "unverified")}


@pytest.mark.parametrize("seeds", [[1] * 8, range(8)])
async def test_requests_with_the_same_text_and_different_replies(
    bracketed, gateway, upstream, seeds
):
    running, numbers = await bracketed(), count()
    all_inside_at_once(gateway, 8)
    upstream.reply = lambda received: ScriptedReply(f"Reply {next(numbers)}")
    await asyncio.gather(*(running.post(ask("Hi", seed=seed)) for seed in seeds))
    await running.ended(8)
    assert [exchange.verdict for exchange in running.exchanges] == ["equivalent"] * 8


async def test_a_body_that_the_gateway_broke_is_corrupted(bracketed, gateway, upstream):
    running = await bracketed(BLOCK)
    gateway.on_request = lambda body: body[:-20]
    assert (await running.post(ask(FENCED))).headers["X-Hopdiff-Refused"] == "corrupted"


@pytest.mark.parametrize(
    ("damage", "verdict"), [(bytes, "equivalent"), (drop_continue, "corrupted")]
)
async def test_a_translating_gateway_is_compared_on_content(
    bracketed, gateway, upstream, damage, verdict
):
    running = await bracketed()

    def to_chat(body):
        system = {"role": "system", "content": json.loads(body)["system"]}
        return damage(encode({"model": "x", "messages": [system, *json.loads(body)["messages"]]}))

    gateway.path, gateway.on_request = PATHS["openai-chat"], to_chat
    gateway.on_reply = lambda body: upstream.reply.body("anthropic-messages")
    await running.post(ask(FENCED, system="Be brief."), "anthropic-messages")
    assert running.exchanges[0].verdict == verdict


async def test_past_the_limit_of_requests_in_flight_the_refusal_is_quick(bracketed, gateway):
    running, inner = await bracketed("[limits]\nawaiting_pairing = 1"), []

    async def second_request():
        inner.append(await running.post(ask("Two")))

    gateway.before_sending = second_request
    assert (await running.post(ask("One"))).status == 200
    assert (inner[0].status, inner[0].headers["X-Hopdiff-Refused"]) == (503, "too-many")


async def test_an_upstream_that_leads_back_to_the_gateway_is_refused(proxy, gateway):
    route = f'gateway = "{gateway.url}"\ngateway_returns_to = "127.0.0.1:0"'
    running = await proxy(route=route, upstream_url=gateway.url)
    gateway.target = running.server.far_urls["/"]
    reply = await running.post(ask("Round and round."))
    assert (reply.status, reply.headers["X-Hopdiff-Refused"]) == (400, "loop")
