"""A conversation's chart, strip and ways to the newest turn, in a browser."""

import pytest
from selenium import webdriver
from selenium.common import WebDriverException
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from support.agent_runs import AgentRun, long_run
from support.bodies import FENCED, ask
from support.counted import ANSWER, prose
from support.ledgers import write
from support.pages import follow, is_in_view, overflows, texts

NAMED = {"X-Hopdiff-Conversation": "run"}
DONE = {"type": "text", "text": ANSWER}


def top_of(browser, selector):
    script = "return document.querySelector(arguments[0]).getBoundingClientRect().top"
    return browser.execute_script(script, selector)


def wait_for(browser, selector):
    waiting = WebDriverWait(browser, 30, 0.1, [WebDriverException])
    waiting.until(lambda _: texts(browser, selector) and texts(browser, "footer"))


@pytest.mark.parametrize("is_bracketed", [False, True])
async def test_a_window_is_a_plateau_and_what_fell_out_of_it_is_marked(
    proxy, bracketed, upstream, viewer, browser, any_store, is_bracketed
):
    running = await (bracketed if is_bracketed else proxy)(f'[ledger]\nstore = "{any_store}"')
    messages = [{"role": "system", "content": "Answer briefly."}]
    for number, tokens in enumerate([660, 1_330, 2_000, 2_000, 2_000]):
        messages.append({"role": "user", "content": prose(600, f"pier{'abcde'[number]}")})
        upstream.reply = ScriptedReply(ANSWER, model="m", input_tokens=tokens)
        body = {"model": "m", "stream": False, "messages": messages}
        await running.post(body, path="/api/chat", headers=NAMED)
        messages.append({"role": "assistant", "content": ANSWER})
    await running.stop()

    browser.get(viewer("--ledger", any_store) + "conversation?id=run")
    assert "the window, probably 2,048" in texts(browser, ".tokens li")
    window = top_of(browser, "line.window")
    assert top_of(browser, "path.least") < window < top_of(browser, "path.counted") < window + 5
    assert len(texts(browser, ".tokens circle")) == 2
    # Every answer is the same, and only those that fell out are marked.
    assert texts(browser, ".unseen h3") == [
        "user probably not seen in turn 4, and again later",
        "assistant probably not seen in turn 5",
        "user probably not seen in turn 5",
    ]


async def test_the_keyboard_stops_at_each_turn_that_needs_a_look(
    bracketed, gateway, viewer, browser
):
    running = await bracketed()
    gateway.on_request = lambda body: body.replace(b"continue", b"")
    for text in ("Hello.", FENCED, "Hello again.", f"Once more. {FENCED}", "Goodbye."):
        await running.post(ask(text), headers=NAMED)
    await running.stop()

    browser.get(viewer() + "conversation?id=run")
    stops = []
    for _ in range(20):
        webdriver.ActionChains(browser).send_keys(Keys.TAB).perform()
        stops.append(browser.switch_to.active_element.accessible_name.partition(",")[0])
    assert [stop for stop in stops if ": " in stop and stop.startswith("Turn ")] == [
        "Turn 2: corrupted",
        "Turn 4: corrupted",
    ]
    assert texts(browser, ".of-turns li") == ["identical or equivalent", "≠\ncorrupted"]


def test_a_search_opens_the_turn_that_first_brought_the_text(browser, viewer, tmp_path):
    run = long_run()
    url = viewer("--ledger", write(run.exchanges, tmp_path / "l.db"))
    browser.get(f"{url}conversation?id=run&at={run.exchanges[55].id}&text=TOTAL250#hit")
    assert (texts(browser, "#hit"), is_in_view(browser, "#hit")) == (["total250"], True)
    assert texts(browser, ".turn:has(#hit) h2 a") == ["Turn 2"]
    follow(browser, ".origin a")
    assert texts(browser, ".turn:target h2 a") == ["Turn 56"]
    follow(browser, ".newest")
    assert (texts(browser, "#newest a"), is_in_view(browser, "#newest")) == (["Turn 62"], True)


def test_following_shows_new_turns_and_leaves_a_reader_in_place(browser, viewer, window, tmp_path):
    run, store = AgentRun(), tmp_path / "l.db"

    def another_turn():
        exchange = run.turn(prose(150, f"pier{len(run.exchanges)}"), DONE)
        write([exchange], store)
        return f'[id="{exchange.id}"]'

    turns = [another_turn() for _ in range(4)]
    window(1000)
    browser.get(viewer("--ledger", store) + "conversation?id=run")
    follow(browser, ".follow")
    wait_for(browser, newest := another_turn())
    assert is_in_view(browser, f"{newest} h2")

    browser.execute_script("document.querySelector(arguments[0]).scrollIntoView()", turns[2])
    browser.execute_script("scrollBy(0, -100)")
    place = top_of(browser, turns[2])
    wait_for(browser, another_turn())
    WebDriverWait(browser, 3).until(lambda _: abs(top_of(browser, turns[2]) - place) < 2)
    assert (is_in_view(browser, ".following a"), texts(browser, ":focus")) == (True, ["Stop"])

    follow(browser, f"{turns[2]} .stop")
    assert texts(browser, ".turn:target h2 a") == ["Turn 3"]
    assert not browser.find_elements("css selector", "meta[http-equiv]")


@pytest.mark.parametrize("width", [360, 1280])
async def test_a_long_name_keeps_to_one_line(proxy, viewer, browser, window, width):
    running, name = await proxy(), "nightly-" * 24
    await running.post(ask("Hello."), headers={"X-Hopdiff-Conversation": name})
    await running.stop()
    window(width)
    browser.get(f"{viewer()}conversation?id={name}")
    assert browser.find_element("tag name", "h1").rect["height"] < 40
    assert (overflows(browser), is_in_view(browser, ".follow")) == (False, True)
