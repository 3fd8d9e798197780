"""Where an exchange stopped, what went out with it, and bodies too large for a page."""

import base64
import random
import shlex
import urllib.request
from contextlib import suppress

import aiohttp
import pytest
from aiohttp import web

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from support.bodies import FENCED, ask, with_tool_result
from support.commands import hopdiff_here
from support.ledgers import records, stored_body
from support.pages import follow, is_in_view, overflows, texts
from support.proxies import BLOCK, DROP_CONTINUE, NAMES, free_port
from support.tool_turns import tool_turn

KEY = "sk-" + "proj-Ab3" * 5
PEM = "\n".join(
    ["-----BEGIN PRIVATE KEY-----", *["MIIEvQIBADANBgkq" * 4] * 4, "-----END PRIVATE KEY-----"]
)
KEYS = '[[rule]]\nname = "keys"\npreset = "secret"\nreplace = "[SECRET]"\n'
CUT = 'faults = [{ kind = "cut-stream" }]\n'


@pytest.fixture
def opened(browser, viewer):
    """It sends one request, and opens a page on it."""

    async def go(running, body, more="", page="exchange", api="openai-chat"):
        with suppress(aiohttp.ClientPayloadError):
            await running.post(body, api)
        await running.stop()
        go.url = viewer()
        browser.get(f"{go.url}{page}?id={records()[-1].id}{more}")

    return go


def way(browser):
    """A line between two stations is a dash."""
    return browser.execute_script(
        "return [...document.querySelectorAll('.path li')].map(li => li.matches('.tap') ? '-' :"
        " li.matches('.gap') ? `(${li.innerText})` :"
        " [...li.querySelectorAll('b, .fate')].map(one => one.innerText).join(': ')).join(' ')"
    )


def labels(browser):
    return browser.execute_script(
        "return [...document.querySelectorAll('mark[class*=key-]')]"
        ".map(mark => JSON.parse(getComputedStyle(mark, '::after').content))"
    )


REFUSED = "client - hopdiff: refused the request (not sent) upstream: not reached"


async def test_a_request_that_a_rule_refused_is_neither_changed_nor_sent(proxy, opened, browser):
    running = await proxy(NAMES + KEYS + 'in_code = "block"')
    await opened(running, ask("Zephyrine asks.", f"```\nKEY={KEY}\n```"))
    assert (way(browser), texts(browser, "h1 .badge, .path .badge")) == (REFUSED, ["refused"])
    assert "nothing was sent" in hopdiff_here("show", records()[0].id).out


async def test_block_mode_at_the_near_tap(proxy, opened, browser):
    await opened(await proxy(BLOCK, DROP_CONTINUE), ask(FENCED, KEY))
    assert (way(browser), labels(browser)) == (REFUSED, ["not sent"])


async def test_block_mode_at_the_far_tap(bracketed, gateway, opened, browser):
    gateway.on_request = lambda body: body.replace(b"continue", b"")
    await opened(await bracketed(BLOCK), ask(FENCED, KEY))
    assert way(browser).endswith(
        "- gateway: its request was refused (not sent) upstream: not reached"
    )
    assert labels(browser) == ["was sent to the gateway"]


async def test_a_blocked_reply_had_reached_the_upstream(
    bracketed, gateway, upstream, opened, browser
):
    upstream.reply = ScriptedReply(FENCED)
    gateway.on_reply = lambda body: body.replace(b"continue", b"")
    await opened(await bracketed(BLOCK), ask("Hi"))
    assert way(browser) == "client - hopdiff: stopped the reply - gateway - upstream: unobserved"


async def test_an_upstream_that_cannot_be_reached(proxy, opened, browser):
    await opened(await proxy(upstream_url=f"http://127.0.0.1:{free_port()}"), ask("Hi"))
    assert (
        way(browser) == "client - hopdiff (no connection, or a lost one) upstream: gave no answer"
    )


async def test_one_behind_a_gateway(proxy, gateway, opened, browser):
    both = f'gateway = "{gateway.url}"\ngateway_returns_to = "127.0.0.1:0"\n'
    running = await proxy(route=both, upstream_url=f"http://127.0.0.1:{free_port()}")
    gateway.target = running.server.far_urls["/"]
    await opened(running, ask("Hi"))
    assert way(browser).endswith("(no connection, or a lost one) upstream: gave no answer")
    assert "client - hopdiff - gateway" in way(browser)


async def test_a_gateway_that_answers_by_itself(bracketed, gateway, opened, browser):
    async def turn_down(request):
        return web.json_response({"error": {"message": "no budget"}}, status=429)

    gateway.answer = turn_down
    await opened(await bracketed(), ask("Hi"))
    assert way(browser).endswith("gateway: answered 429 (no request was seen) upstream: unobserved")


async def test_a_cut_reply(proxy, opened, browser):
    await opened(await proxy(route=CUT), ask("Hi", stream=True))
    assert way(browser) == "client - hopdiff: cut the reply - upstream: unobserved"


async def test_with_no_rule_a_key_is_said_to_be_sent_everywhere(proxy, opened, browser):
    await opened(await proxy(), ask(f"The docs say [SECRET], and mine is {KEY} here."))
    exchange, url = records()[0], opened.url
    assert (labels(browser), texts(browser, ".keys-note")[0][:41]) == (
        ["was sent"],
        "At /messages/0/content, [SECRET] is a key",
    )
    before = "return document.querySelector('.key-sent').previousSibling.textContent"
    assert browser.execute_script(before).endswith("mine is ")
    follow(browser, ".keys-note a")
    assert (texts(browser, ".hit"), texts(browser, "#hit.key-sent")) == (["[SECRET]"],) * 2
    for page in (
        "",
        f"body?id={exchange.id}",
        "exchanges?text=mine",
        f"conversation?id={exchange.conversation}",
    ):
        browser.get(url + page)
        assert labels(browser) == ["was sent"], page
    for words in (
        [exchange.id],
        [exchange.id, "--tap", "client"],
        ["--conversation", exchange.conversation],
    ):
        assert "is a key that was sent" in "".join(hopdiff_here("show", *words)[1:]), words


async def test_a_key_that_was_kept_back_and_the_mere_word_are_not(proxy, opened, browser):
    await opened(await proxy(KEYS), ask(f"Mine is {KEY} here.", "The docs say [SECRET] too."))
    assert (labels(browser), texts(browser, ".keys-note")) == (["kept back"], [])
    assert "was sent" not in hopdiff_here("show", records()[0].id).out
    assert "a key that a rule kept back" in hopdiff_here("blame", "--quote", "Mine is").out


async def test_a_rule_leads_to_its_line_though_the_lines_before_it_are_gone(proxy, opened, browser):
    lines = "".join(f"line_{n} = {n}\n" for n in range(200))
    body = with_tool_result(f'KEY = """\n{PEM}\n"""\n{lines}call("Zephyrine")\n{lines}')
    body["messages"] += [
        {"role": "assistant", "content": "Go on."},
        {"role": "user", "content": "```\nopen(Zephyrine)\n```"},
    ]
    await opened(await proxy(NAMES), body, "&rule=clients#hit")
    assert (texts(browser, ".hit"), is_in_view(browser, "#hit")) == (["open(Zephyrine)"], True)
    follow(browser, ".sent-on a")
    assert (texts(browser, ".hit"), is_in_view(browser, "#hit")) == (['call("Zephyrine")'], True)


@pytest.mark.parametrize("api", ["openai-chat", "anthropic-messages"])
async def test_and_to_a_line_in_a_calls_arguments(proxy, opened, browser, api):
    body = tool_turn(api, "ok", {"command": 'cd "a"\ngrep Zephyrine .\nls'})
    await opened(await proxy(NAMES), body, "&rule=clients#hit", api=api)
    assert texts(browser, ".said #hit") == ["grep Zephyrine ."]


async def test_and_to_one_outside_the_conversation(proxy, opened, browser):
    await opened(
        await proxy(NAMES), ask("Hi", metadata={"cwd": "/Zephyrine/a"}), "&rule=clients#hit"
    )
    assert texts(browser, "#hit .hit") == ["/Zephyrine/a"]


async def test_without_bodies_it_leads_to_the_list(proxy, opened, browser):
    running = await proxy("[ledger]\nbodies = false\n" + NAMES)
    await opened(running, ask("`Zephyrine`"), "&rule=clients#hit")
    assert "not stored" in texts(browser, "li#hit")[0]


async def test_huge_texts_are_folded_and_the_download_has_every_byte(proxy, opened, browser):
    image = base64.b64encode(random.Random(0).randbytes(1_500_000)).decode()
    log = "".join(f"<b>entry {n}</b> is fine\n" for n in range(60_000))
    body = ask(log, [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{image}"}}])
    await opened(await proxy(), body, "&text=entry+31337%3C#hit")
    assert (is_in_view(browser, "#hit"), len(browser.page_source) < 300_000) == (True, True)
    assert len(texts(browser, ".said .download")) == 1
    follow(browser, "dd a")
    assert (len(browser.page_source) < 300_000, overflows(browser)) == (True, False)
    assert len(texts(browser, ".folded")) == 2
    link = browser.find_element("css selector", ".download").get_attribute("href")
    with urllib.request.urlopen(link) as reply:
        assert reply.read() == stored_body(records()[0], "client")
        assert reply.headers["Content-Type"] == "application/octet-stream"
        assert reply.headers["Content-Disposition"].startswith("attachment; filename=")


async def test_the_printed_command_names_the_ledger(proxy, viewer, browser, tmp_path):
    store = str(tmp_path / "my ledger.db")
    running = await proxy(f'[ledger]\nstore = "{store}"\n')
    await running.post(ask("Hi there"))
    await running.stop()
    browser.get(f"{viewer('--ledger', store)}body?id={running.exchanges[0].id}")
    assert "Hi there" in hopdiff_here(*shlex.split(texts(browser, ".command")[0])[1:]).out
