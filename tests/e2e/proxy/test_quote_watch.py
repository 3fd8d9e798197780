"""The quote watch, as the log and the ledger show it."""

import shlex

import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from support.bodies import APIS, FENCED, PATHS, ask, with_tool_result
from support.commands import hopdiff, hopdiff_here
from support.ledgers import everything_stored, records, verified
from support.proxies import DROP_CONTINUE
from support.quoting import NOUNS, edit, fenced, loop

NO_LEDGER = '[ledger]\nstore = "off"\n'


@pytest.fixture
async def behind_a_router(proxy, upstream):
    """The model repeats the last text that reaches it, and an untapped hop drops a word."""

    def repeat(received):
        body = received.json
        last = (body.get("messages") or body.get("input") or body["contents"])[-1]
        return ScriptedReply(last.get("content") or last["parts"][0]["text"])

    upstream.reply, router = repeat, await proxy(NO_LEDGER, DROP_CONTINUE)
    return lambda settings="": proxy(settings, upstream_url=router.url)


async def review(running, nouns, api="openai-chat", **options):
    for noun in nouns:
        await running.post(ask(fenced(loop(noun)), api=api), api, **options)
    await running.stop()
    return running.events("path.suspect")


@pytest.mark.parametrize("api", APIS)
async def test_a_hidden_router_is_named_once_with_its_lines(behind_a_router, api):
    running = await behind_a_router()
    (alert,) = await review(running, NOUNS[:6], api)
    third = running.exchanges[2]
    expected = {"level": "warning", "route": "/", "model": "m", "lost": "continue", "instead": ""}
    assert alert == alert | expected | {"exchange": third.id, "conversation": third.conversation}
    assert [e["quote"] for e in alert["examples"]] == [f"if ({n}.skip) ;" for n in NOUNS[:3]]
    assert "`continue` went missing from 3 lines" in alert["message"]
    assert "suspicion" in alert["message"]
    (listed,) = hopdiff_here("blame", "--json").json["findings"]
    assert listed == alert


async def test_its_command_confirms_it(behind_a_router):
    (alert,) = await review(await behind_a_router(NO_LEDGER), NOUNS[:3])
    result = await hopdiff(*shlex.split(alert["command"])[1:], "--json")
    verdicts = {check["name"]: check["verdict"] for check in result.json["checks"]}
    assert (result.code, verdicts["echo: continue in code"]) == (1, "corrupted")


async def test_the_evidence_and_the_alert_both_outlast_a_restart(behind_a_router):
    turns = NOUNS[:2], NOUNS[2:3], NOUNS[3:]
    assert [len(await review(await behind_a_router(), nouns)) for nouns in turns] == [0, 1, 0]
    assert verified().ok


async def test_a_conversation_outlasts_a_restart(proxy, upstream):
    first = await proxy()
    for answer in ("One.", "Two."):
        upstream.reply = ScriptedReply(answer)
        await first.post(ask("Hi."))
    await first.stop()
    second = await proxy()
    await second.post(ask("Hi.", "Two.", "And?"))
    names = [exchange.conversation for exchange in (*first.exchanges, *second.exchanges)]
    assert names[0] != names[1] == names[2]


async def test_with_no_bodies_the_alert_is_whole_and_no_line_is_stored(behind_a_router):
    (alert,) = await review(await behind_a_router("[ledger]\nbodies = false"), NOUNS[:3])
    assert alert["lost"] == "continue"
    assert not any(word in everything_stored() for word in ("continue", ".skip"))


async def test_with_no_excerpts_no_line_is_logged(behind_a_router):
    running = await behind_a_router("[log]\nexcerpts = false")
    assert len(await review(running, NOUNS[:3])) == 1
    assert not any(word in running.output.getvalue() for word in ("continue", ".skip"))


async def test_it_can_be_turned_off(behind_a_router):
    assert await review(await behind_a_router("[watch]\nquotes = false"), NOUNS) == []


async def test_an_experiments_calls_give_no_evidence_and_no_warning(behind_a_router, proxy):
    marked = {"headers": {"X-Hopdiff-Experiment": "1"}}
    for running in (await behind_a_router(), await proxy(route=DROP_CONTINUE)):
        await review(running, NOUNS[:4], **marked)
        assert {event["level"] for event in running.events()} == {"info"}


@pytest.mark.parametrize("api", APIS)
async def test_a_streamed_edit_of_a_damaged_line_is_joined_to_the_gateway(
    bracketed, gateway, upstream, api
):
    running, upstream.reply = await bracketed(), edit("  if (x.skip) ;")
    gateway.on_request = lambda body: body.replace(b"continue", b"")
    path = PATHS[api].replace(":generate", ":streamGenerate")
    await running.post(ask(FENCED, api=api, stream=True), path=path)
    await running.stop()
    (alert,) = (event for event in running.events() if event["event"].startswith("quote."))
    expected = {"event": "quote.damaged", "level": "error", "hop": "gateway"}
    assert alert == alert | expected | {"quote": "if (x.skip) ;", "sent": "if (x.skip) continue;"}


async def test_a_reply_that_the_gateway_changed_is_no_invention(bracketed, gateway, upstream):
    running, upstream.reply = await bracketed(), edit("if (x.skip) continue;")
    gateway.on_reply = lambda body: body.replace(b"continue", b"")
    await running.post(ask(FENCED))
    await running.stop()
    assert running.events("quote.invented") == [] != running.events("integrity.corrupted")


@pytest.mark.parametrize(("history", "alerts"), [({}, 1), ({"previous_response_id": "gone"}, 0)])
async def test_an_invention_is_claimed_only_with_all_in_sight(proxy, upstream, history, alerts):
    running, api, upstream.reply = await proxy(), "openai-responses", edit("launch(rockets);")
    await running.post(ask(FENCED, api=api, **history), api)
    await running.stop()
    assert len(running.events("quote.invented")) == alerts


KEY_LINE = "MIIEowIBAAKCAQEA7bq98Qx2mV4kPz1LrT0cWn5yHs3JdUe6FgAiXoBvNtKwYl8Z"
PRIVATE_KEY = f"-----BEGIN RSA PRIVATE KEY-----\n{KEY_LINE}\n-----END RSA PRIVATE KEY-----"


@pytest.mark.parametrize(
    ("result", "reply", "alerts"),
    [
        (PRIVATE_KEY, edit(f"{KEY_LINE[:-1]}x"), 1),
        (f'{{"password": "{KEY_LINE[:12]}"}}', edit(f"{KEY_LINE[:11]}x"), 1),
        (PRIVATE_KEY, ScriptedReply(fenced(PRIVATE_KEY.replace(KEY_LINE, "[REDACTED]"))), 0),
    ],
    ids=["a key's line", "a field's value", "a key that the model masked"],
)
async def test_a_secret_that_only_its_place_gives_away_is_not_shown(
    proxy, upstream, result, reply, alerts
):
    running, upstream.reply = await proxy(), reply
    await running.post(with_tool_result(result))
    await running.stop()
    assert len(running.events("quote.invented")) == alerts
    assert KEY_LINE[:11] not in repr([(record.alerts, record.learnt) for record in records()])
    assert KEY_LINE[:11] not in running.output.getvalue()
