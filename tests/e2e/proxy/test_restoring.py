import asyncio

import pytest
from aiohttp import web

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity import content_encoding
from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from hopdiff.integrity.digests import digest
from support import sdks
from support.bodies import APIS, PATHS, ask
from support.commands import hopdiff_here
from support.ledgers import everything_stored
from support.proxies import NAMES, until
from support.stand_ins import RESTORING, acting_on, tokens_in
from support.upstream import SSE, stream

RESPONSES = "openai-responses"
ASKED = "Please add Zephyrine to the table."


def greeting(received):
    return ScriptedReply(f"Hello {tokens_in(received.body)[0]}!", chars_per_delta=3)


def text_of(reply, api="openai-chat"):
    return MAIN_ENDPOINTS[api].read(reply.data, "response").text


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("api", APIS)
async def test_an_sdk_gets_the_value_and_nobody_else_does(proxy, upstream, api, is_streamed):
    running, upstream.reply = await proxy(RESTORING), greeting
    assert await sdks.call(api, running.url, ASKED, is_streamed) == "Hello Zephyrine!"
    exchange = await running.ended()
    await running.stop()
    assert exchange.hops["hopdiff", "response"].verdict == "scrubbed"
    assert exchange.replies["client"].capture.digests.sha256 is None
    assert [event for event in running.events() if event["level"] != "info"] == []
    kept = upstream.last.body.decode() + running.output.getvalue() + everything_stored()
    assert "Zephyrine" not in kept


@pytest.mark.parametrize("api", APIS)
async def test_around_a_gateway_both_hops_are_judged(bracketed, upstream, api):
    running, upstream.reply = await bracketed(RESTORING), greeting
    assert await sdks.call(api, running.url, ASKED, stream=True) == "Hello Zephyrine!"
    hops = (await running.ended()).hops
    assert hops["hopdiff", "response"].verdict == "scrubbed"
    assert not hops["gateway", "response"].verdict.is_finding


def compressing(upstream, coding, is_streamed, reply):
    async def answer(request):
        said = reply(upstream.last)
        plain = b"".join(said.events(APIS[0])) if is_streamed else said.body(APIS[0])
        upstream.sent = body = content_encoding.encode(plain, coding)
        headers = (SSE if is_streamed else {}) | {"Content-Encoding": coding}
        return await stream(request, (bytes([byte]) for byte in body), headers=headers)

    upstream.answer = answer


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("coding", ["gzip", "deflate", "br", "zstd"])
async def test_a_compressed_reply(proxy, upstream, coding, is_streamed):
    running = await proxy(RESTORING)
    compressing(upstream, coding, is_streamed, greeting)
    reply = await running.post(ask(ASKED, stream=is_streamed))
    reply.data = content_encoding.decode(
        reply.data, reply.headers.get("Content-Encoding", ""), 9999
    )
    assert text_of(reply) == "Hello Zephyrine!"
    assert running.exchanges[0].hops["hopdiff", "response"].verdict == "scrubbed"


async def test_a_compressed_reply_with_no_stand_in_keeps_its_bytes(proxy, upstream):
    running = await proxy(RESTORING)
    compressing(upstream, "gzip", False, lambda _: ScriptedReply("NAME"))
    assert (await running.post(ask(ASKED))).data == upstream.sent
    (exchange,) = running.exchanges
    assert exchange.replies["client"].capture.digests == digest(upstream.sent)
    assert ("hopdiff", "response") not in exchange.hops


async def test_a_stalled_stream_holds_back_only_the_start_of_the_stand_in(proxy, upstream, http):
    running, has_the_start = await proxy(RESTORING), asyncio.Event()

    async def answer(request):
        first, *rest = ScriptedReply(
            f"Dear {tokens_in(upstream.last.body)[0]}.", chars_per_delta=11
        ).events(APIS[0])
        response = await stream(request, [first, rest[0]])
        await has_the_start.wait()
        await response.write(b"".join(rest[1:]))
        return response

    upstream.answer = answer
    async with http.post(running.url + PATHS[APIS[0]], json=ask(ASKED, stream=True)) as reply:
        start = await asyncio.wait_for(reply.content.readuntil(b'"Dear "'), 300)
        has_the_start.set()
        reply.data = start + await reply.content.read()
    assert text_of(reply) == "Dear Zephyrine."
    assert (await running.ended()).verdict == "scrubbed"


async def test_a_reply_past_the_limit_is_not_delivered(proxy, upstream):
    running = await proxy("[limits]\nbody_bytes = 150\nreply_copy_bytes = 100\n" + RESTORING)
    upstream.reply = greeting
    assert (await running.post(ask(ASKED))).status == 502
    assert running.events("request.failed")[0]["reason"] == "unrestorable"


async def test_a_restart_keeps_the_stand_in_and_another_key_changes_it(proxy, upstream, tmp_path):
    (tmp_path / "key").write_text("0123456789abcdef" * 4)
    for settings in ("", '[ledger]\nstore = "off"\n', '[server]\nkey_file = "key"\n'):
        await (await proxy(settings + RESTORING)).post(ask(ASKED))
    first, second, third = (received.body for received in upstream.received)
    assert first == second != third


@pytest.mark.parametrize("asked", ["Hi.", "Ask ZEPHYRINE."])
async def test_another_conversation_does_not_get_the_value(proxy, upstream, asked):
    running = await proxy(RESTORING)
    await running.post(ask(ASKED))
    upstream.reply = greeting(upstream.last)
    assert text_of(await running.post(ask(asked))) == upstream.reply.text
    assert [alert["rule"] for alert in running.events("rule.placeholder")] == ["clients"]


@pytest.mark.parametrize(
    "mangle",
    [
        str.lower,
        lambda token: token[:-2],
        lambda token: token[4:],
        lambda token: f"NAME_{token[4:]}",
        lambda token: f"{token[:8]}A{token[9:]}",
    ],
)
async def test_a_mangled_stand_in_alerts(proxy, upstream, mangle):
    running = await proxy(RESTORING)
    upstream.reply = lambda received: acting_on(mangle(tokens_in(received.body)[0]))
    await running.post(ask(ASKED))
    assert len(running.events("rule.placeholder")) == 1


@pytest.mark.parametrize(("asked", "alerts"), [("Fix `[NAME]`.", 0), (f"`[NAME]` {ASKED}", 1)])
async def test_a_replacement_that_the_client_wrote_itself_does_not_alert(
    proxy, upstream, asked, alerts
):
    running, upstream.reply = await proxy(NAMES), acting_on("[NAME]")
    await running.post(ask(asked))
    assert len(running.events("rule.placeholder")) == alerts


@pytest.mark.parametrize("is_streamed", [False, True])
async def test_a_stored_history_carries_values_over_for_its_own_key(proxy, upstream, is_streamed):
    running = await proxy('[[rule]]\npattern = "Zephyrine"')
    mine = {"Authorization": "Bearer my-key-0123456789"}
    upstream.reply = ScriptedReply("Noted.", id="1")
    await running.post(ask(ASKED, api=RESPONSES, stream=is_streamed), RESPONSES, headers=mine)
    (token,) = tokens_in(upstream.last.body)

    async def continuing(previous, headers):
        upstream.reply = ScriptedReply(token, id=str(previous + 1))
        body = {"input": "Who?", "previous_response_id": f"resp_{previous}", "stream": is_streamed}
        return text_of(await running.post(body, RESPONSES, headers=headers), RESPONSES)

    assert [await continuing(1, mine), await continuing(2, mine)] == ["Zephyrine"] * 2
    theirs = {"Authorization": "Bearer their-key-0123456789"}
    assert await continuing(1, theirs) == token


async def test_a_stored_conversation_gathers_its_values(proxy, upstream):
    running = await proxy(RESTORING)
    for asked in (ASKED, "And ZEPHYRINE too."):
        await running.post({"input": asked, "conversation": "conv_1"}, RESPONSES)
    upstream.reply = ScriptedReply(" ".join(tokens_in(r.body)[0] for r in upstream.received))
    reply = await running.post({"input": "Who?", "conversation": {"id": "conv_1"}}, RESPONSES)
    assert text_of(reply, RESPONSES) == "Zephyrine ZEPHYRINE"


async def test_a_reply_that_is_fetched_by_its_id_is_restored(proxy, upstream, http):
    running = await proxy(RESTORING)
    await running.post({"input": ASKED, "background": True}, RESPONSES)
    finished = greeting(upstream.last).body(RESPONSES)

    async def answer(request):
        return web.Response(body=finished, content_type="application/json")

    upstream.answer = answer
    assert (
        b"Hello Zephyrine!" in await (await http.get(running.url + "/v1/responses/resp_1")).read()
    )


async def test_a_splice_that_goes_wrong_is_never_delivered(proxy, upstream, monkeypatch):
    monkeypatch.setattr("hopdiff.integrity.restoring.splicing.splice", lambda body, _: body + b" ")
    running, upstream.reply = await proxy(RESTORING), greeting
    with pytest.raises(Exception, match="payload"):
        await running.post(ask(ASKED, stream=True))
    assert (await running.ended()).verdict == "corrupted"
    assert (await running.post(ask(ASKED))).headers["X-Hopdiff-Refused"] == "corrupted"


async def test_with_the_config_blame_and_log_find_a_value(proxy, upstream, tmp_path):
    running = await proxy('[ledger]\nstore = "own.db"\n' + RESTORING)
    upstream.reply = lambda received: acting_on(tokens_in(received.body)[0])
    await running.post(ask(ASKED, stream=True))
    await running.stop()
    config = ("--config", tmp_path / "hopdiff.toml")

    def cause(quote, *flags):
        return hopdiff_here("blame", "--quote", quote, "--json", *flags).json["cause"]

    assert cause("add Zephyrine to the table", *config) == "grounded"
    assert cause("NAME: Zephyrine.", *config) == "upstream"
    assert cause("NAME: Zephyrine.", "--ledger", tmp_path / "own.db") == "not-found"
    assert cause(f"add {tokens_in(upstream.last.body)[0]} to", *config) == "rule"
    assert len(hopdiff_here("log", "--text", "add Zephyrine", *config, "--json").json_lines) == 1


async def test_a_whole_reply_has_its_restored_length(proxy, upstream):
    running, upstream.reply = await proxy(RESTORING), greeting
    reply = await running.post(ask(ASKED))
    assert (b"Hello Zephyrine!" in reply.data, reply.content_length) == (True, len(reply.data))


async def test_a_requests_verdict_is_logged_while_the_upstream_is_at_work(proxy, upstream):
    running = await proxy(RESTORING)

    async def answer_once_it_is_logged(request):
        await until(lambda: running.events("integrity.scrubbed"))
        return web.json_response({})

    upstream.answer = answer_once_it_is_logged
    assert (await running.post(ask(ASKED))).headers["X-Hopdiff-Verdict"] == "scrubbed"
