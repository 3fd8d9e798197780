"""One run from end to end for each cause."""

import json

import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from support.bodies import FENCED, LOOP, ask, with_tool_result
from support.commands import hopdiff
from support.proxies import DROP_CONTINUE, NAMES

DAMAGED = "if (x.skip) ;"
NUMBERED = "\r\n".join(f"{n:6}\t{line}" for n, line in enumerate(LOOP.split("\n"), start=1))


@pytest.fixture
def blame(tmp_path):
    async def run(running, quote, source=LOOP, *options):
        await running.stop()
        (tmp_path / "a.js").write_text(source)
        result = await hopdiff("blame", "--quote", quote, "--file", tmp_path / "a.js", *options)
        assert result.code == 0, result
        return result

    return run


@pytest.fixture
def cause(blame):
    async def run(running, quote, source=LOOP):
        found = (await blame(running, quote, source, "--json")).json
        ids = [exchange.id for exchange in running.exchanges]
        return found["cause"], found["exchange"] and ids.index(found["exchange"])

    return run


@pytest.mark.parametrize(
    "body",
    [ask(FENCED), with_tool_result(NUMBERED), with_tool_result(json.dumps({"output": NUMBERED}))],
    ids=["fenced", "numbered", "escaped twice"],
)
async def test_request_path(bracketed, gateway, cause, body):
    running = await bracketed()
    gateway.on_request = lambda body: body.replace(b"continue", b"")
    await running.post(body)
    await running.post(ask("Something else."))
    assert await cause(running, f"2: {DAMAGED}\r\n3: use(x);") == ("request-path", 0)


async def test_the_line_is_shown_at_each_stop(proxy, upstream, blame):
    running = await proxy(route=DROP_CONTINUE)
    upstream.reply = ScriptedReply(f"The bug is `{DAMAGED}` here.")
    await running.post(ask(FENCED, stream=True))
    lines = [" ".join(line.split()) for line in (await blame(running, DAMAGED)).out.splitlines()]
    assert lines[2:6] == [
        "on disk if (x.skip) continue; line 2",
        "client sent if (x.skip) continue; /messages/0/content, line 4",
        "left hopdiff ▶ if (x.skip) ; /messages/0/content, line 4",
        "reply delivered ▶ if (x.skip) ; /choices/0/message/content",
    ]
    assert lines[-1].startswith("request-path: The client did not send that text")


async def test_a_bare_semicolon_is_not_found_in_every_line(proxy, cause):
    running = await proxy(route=DROP_CONTINUE)
    await running.post(ask("if (x)\n  continue;\ngo();"))
    await running.post(ask("go();"))
    assert await cause(running, ";") == ("request-path", 0)


async def test_a_line_that_was_cut_short_is_not_grounded(proxy, cause):
    running = await proxy(route='faults = [{ kind = "replace", old = " + tax" }]')
    await running.post(ask("return total + tax"))
    assert await cause(running, "return total") == ("request-path", 0)


@pytest.mark.parametrize(
    ("replacement", "quote"), [("[NAME]", "by [NAME] today"), ("", "by today")]
)
async def test_rule(proxy, cause, replacement, quote):
    running = await proxy(NAMES.replace("[NAME]", replacement))
    await running.post(ask("It was sent by Zephyrine today. Please look at it."))
    assert await cause(running, quote) == ("rule", 0)
    assert await cause(running, "Please look at it.", "Please look at it.") == ("grounded", 0)


async def test_grounded_and_client_and_not_found(proxy, cause):
    running = await proxy()
    await running.post(ask(FENCED))
    assert await cause(running, "use(x);") == ("grounded", 0)
    assert await cause(running, "use(x);", source="other();") == ("client", 0)
    assert await cause(running, "se(x);") == ("not-found", None)


async def test_response_path(bracketed, gateway, upstream, cause):
    running = await bracketed()
    upstream.reply, gateway.on_reply = ScriptedReply(FENCED), lambda b: b.replace(b"continue", b"")
    await running.post(ask(FENCED))
    await running.post(ask(FENCED, FENCED.replace("continue", ""), "Sure?"))
    assert await cause(running, DAMAGED) == ("response-path", 0)


async def test_an_invention_that_is_resent_as_history_is_not_grounded(proxy, upstream, cause):
    running, invention = await proxy(), f"You wrote `{DAMAGED}` there."
    upstream.reply = ScriptedReply(invention)
    await running.post(ask(FENCED))
    upstream.reply = ScriptedReply(f"Another talk, about {DAMAGED}")
    await running.post(ask(f"Unrelated: {DAMAGED}"))
    await running.post(ask(FENCED, invention, f"I see no {DAMAGED} in it."))
    await running.post(
        ask(FENCED, invention, f"I see no {DAMAGED} in it.", upstream.reply.text, "So?")
    )
    assert await cause(running, DAMAGED) == ("upstream", 0)


async def test_history_that_the_server_keeps_is_followed_too(proxy, upstream, cause):
    running, api = await proxy(route=DROP_CONTINUE), "openai-responses"
    await running.post(ask(FENCED, api=api), api)
    upstream.reply = ScriptedReply(DAMAGED)
    await running.post(ask("Any bugs?", api=api, previous_response_id="resp_1"), api)
    assert await cause(running, DAMAGED) == ("request-path", 0)


@pytest.mark.parametrize("link", [{"previous_response_id": "resp_1"}, {"conversation": "conv_1"}])
async def test_a_user_who_repeats_an_invention_does_not_ground_it(proxy, upstream, cause, link):
    running, api = await proxy(), "openai-responses"
    upstream.reply = ScriptedReply(f"See {DAMAGED}")
    await running.post(ask("Review it.", api=api, conversation="conv_1"), api)
    upstream.reply = ScriptedReply("Sorry.")
    await running.post(ask(f"You said {DAMAGED} but why?", api=api, **link), api)
    assert await cause(running, DAMAGED) == ("upstream", 0)


async def test_it_says_when_that_part_was_never_sent_and_suggests_a_replay(proxy, upstream, blame):
    running = await proxy()
    upstream.reply = ScriptedReply(DAMAGED)
    await running.post(ask(LOOP.split("\n")[0]))
    out = (await blame(running, DAMAGED)).out
    assert "never sent that part of the file (line 2)" in out
    assert f"hopdiff ab init --exchange {running.exchanges[0].id} --quote '{DAMAGED}'" in out


async def test_a_sentence_about_a_damaged_line_names_the_damage(
    bracketed, gateway, upstream, blame
):
    running = await bracketed()
    gateway.on_request = lambda body: body.replace(b"continue", b"")
    upstream.reply = ScriptedReply(f"Your loop has `{DAMAGED}` in it.")
    await running.post(ask(FENCED))
    found = (await blame(running, upstream.reply.text, LOOP, "--json")).json
    assert found["cause"] == "upstream"
    assert f"`if (x.skip) continue;` became `{DAMAGED}`" in found["note"]


@pytest.mark.parametrize("margin", ["{} ", "{}: ", "{:>4}→", "{} | "])
async def test_a_quote_of_two_lines_is_found_behind_line_numbers(proxy, cause, margin):
    lines, running = LOOP.split("\n"), await proxy()
    numbered = (margin.format(number) + line for number, line in enumerate(lines, start=9))
    await running.post(with_tool_result("\n".join(numbered)))
    assert await cause(running, "\n".join(lines[:2])) == ("grounded", 0)
