"""A key in a tool's result, as each place that people read tells of it."""

import sys

import pytest

from support.bodies import APIS, ask
from support.commands import hopdiff, hopdiff_here
from support.ledgers import everything_stored
from support.proxies import BLOCK, DROP_CONTINUE
from support.tool_turns import tool_turn

KEY = "sk-" + "proj-Ab3" * 5
FILE = f"HOST=a\nOPENAI_KEY={KEY}\n"
KEYS = '[[rule]]\nname = "keys"\npreset = "secret"\nreplace = "[SECRET]"\n'
SOURCE = "the result of read(conf/.env), id c1"


async def recorded(proxy, settings, *bodies, api="openai-chat", route=""):
    running = await proxy(settings, route=route)
    replies = [await running.post(body, api) for body in bodies]
    await running.stop()
    assert KEY not in running.output.getvalue() + everything_stored()
    return running, replies


@pytest.mark.parametrize("api", APIS)
async def test_the_alert_log_and_show_say_that_it_was_sent_on_and_where(proxy, api):
    running, _ = await recorded(proxy, KEYS, ask("Hi.", api=api), tool_turn(api, FILE), api=api)
    (alert,) = running.events("rule.in_code")
    assert (alert["action"], alert["source"], alert["line"]) == ("sent on", SOURCE, 2)
    assert [event["sent_on"] for event in running.events("exchange")] == [{}, {"keys": 1}]

    line, place = hopdiff_here("log", "--sent-on").out.splitlines()
    assert line.endswith('sent on: 1 value of "keys"')
    assert f"at line 2 of {SOURCE}" in place
    shown = hopdiff_here("show", alert["exchange"]).out
    assert f'1 value of "keys", at line 2 of {SOURCE}' in shown
    assert "withheld" not in shown
    body = hopdiff_here("show", alert["exchange"], "--tap", "hopdiff")
    assert ("[SECRET]" in body.out, "sent on" in body.err) == (True, True)
    record = hopdiff_here("show", alert["exchange"], "--json").json
    assert (record["notes"]["withheld"], record["sent_on"][0]["source"]) == ({"keys": 1}, SOURCE)


async def test_the_log_gives_a_place_once_however_often_it_was_sent(proxy):
    first = tool_turn("openai-chat", FILE)
    more = [{"role": "assistant", "content": "Read."}, {"role": "user", "content": "Go on."}]
    await recorded(proxy, KEYS, first, first | {"messages": first["messages"] + more})
    listed = hopdiff_here("log", "--sent-on").out
    assert (listed.count("sent on:"), listed.count(SOURCE)) == (2, 1)


async def test_with_no_bodies_the_pointer_names_the_place(proxy):
    body = tool_turn("openai-chat", FILE)
    running, _ = await recorded(proxy, "[ledger]\nbodies = false\n" + KEYS, body)
    shown = hopdiff_here("show", running.exchanges[0].id).out
    assert "at line 2 of /messages/2/content" in shown


async def test_a_refusal_names_the_call_and_the_ways_out_and_nothing_was_sent_on(proxy):
    body = tool_turn("openai-chat", FILE)
    running, (reply,) = await recorded(proxy, KEYS + 'in_code = "block"', body)
    assert all(word in reply.data.decode() for word in (SOURCE, "rewind", "omit", "alert"))
    assert hopdiff_here("log", "--sent-on").out == ""
    assert "sent on" not in hopdiff_here("show", running.exchanges[0].id).out.lower()


async def test_a_request_that_block_mode_stops_sent_nothing_on(proxy, upstream):
    body = tool_turn("openai-chat", FILE + "continue")
    running, _ = await recorded(proxy, BLOCK + KEYS, body, route=DROP_CONTINUE)
    assert (upstream.received, running.events("rule.in_code")) == ([], [])
    assert hopdiff_here("log", "--sent-on").out == ""


async def test_omit_lets_the_conversation_go_on_without_the_line(proxy, upstream):
    body = tool_turn("openai-chat", FILE)
    running, replies = await recorded(proxy, KEYS + 'in_code = "omit"', body, body)
    assert [reply.headers["X-Hopdiff-Verdict"] for reply in replies] == ["scrubbed"] * 2
    assert upstream.last.json["messages"][2]["content"].startswith(
        "HOST=a\nOPENAI_KEY=[hopdiff left"
    )
    assert [alert["action"] for alert in running.events("rule.in_code")] == ["omitted"]
    assert (hopdiff_here("log", "--sent-on").out, "HOST=a" in everything_stored()) == ("", True)


async def test_block_names_a_key_in_a_calls_arguments(proxy, upstream):
    body = tool_turn("openai-chat", "", {"command": f"login {KEY}"})
    _, (reply,) = await recorded(proxy, KEYS + 'in_code = "block"', body)
    assert (reply.status, upstream.received) == (400, [])
    assert "the call of read(login [SECRET]), id c1. To go on" in reply.data.decode()


async def test_run_ends_with_each_rules_count_and_counts_a_resent_history_once(upstream, tmp_path):
    (tmp_path / "a.toml").write_text(f'{KEYS}[[route]]\nupstream = "{upstream.url}"')
    create = f"openai.OpenAI(api_key='x').chat.completions.create(**{tool_turn(APIS[0], FILE)})"
    script = f"import openai\nfor _ in range(3): {create}"
    ran = await hopdiff("run", "--config", tmp_path / "a.toml", "--", sys.executable, "-c", script)
    assert f'sent on: 1 value of "keys", at line 2 of {SOURCE}' in ran.err
    assert 'hopdiff: sent on: 1 value of "keys". ' in ran.err
