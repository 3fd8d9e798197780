"""What real Claude Code and aider sent, read in a real browser."""

import pytest
from e2e.viewer.conftest import browser as browser
from e2e.viewer.conftest import viewer as viewer
from e2e.viewer.conftest import window as window
from gateways.agents import Aider, ClaudeCode, play_the_model, run

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from support.pages import follow, is_in_view, overflows, texts
from support.proxies import RESTORED_NAMES


def open_the_conversation(browser, url):
    browser.get(url)
    assert not overflows(browser)
    follow(browser, "tbody a[href*='conversation?']")
    assert not overflows(browser)


@pytest.mark.parametrize("width", [360, 1280])
async def test_claude_code_with_a_subagent(
    proxy, upstream, tmp_path, browser, viewer, window, width
):
    watched, agent = await proxy(RESTORED_NAMES), ClaudeCode(tmp_path / "project")
    errand = {"description": "Look around", "prompt": "Look around the folder."}
    errand |= {"subagent_type": "general-purpose", "run_in_background": False}
    agent.steps.insert(2, [("Agent", errand)])
    play_the_model(upstream, agent, errands={errand["prompt"]: [[agent.reading("loop.js")]]})
    await run(agent, watched.url, "claude-opus-5", "dummy")
    await watched.stop()

    window(width)
    open_the_conversation(browser, viewer())
    assert "(5 of them), claude-opus-5" in texts(browser, ".tokens figcaption")[0]
    assert texts(browser, ".threads summary")[0].startswith("Not drawn: 2 turns")
    assert len(browser.find_elements("css selector", ".tokens svg a")) == 5
    assert all("expected" in size for size in texts(browser, ".size"))
    first, second, of_first, of_second = sorted(texts(browser, ".pairing"))
    assert (first, second) == ("call 1 of 2", "call 2 of 2")
    assert of_first.startswith("for call 1 of 2 (file_path: ")
    assert of_second.startswith("for call 2 of 2 (file_path: ")
    assert "old_string: continue;\nnew_string: break;" in texts(browser, ".is-tool-call pre")[-1]

    follow(browser, ".newest")
    assert is_in_view(browser, "#newest")
    follow(browser, "#newest a")
    assert texts(browser, ".said pre")[-1] == "It now stops."
    assert not overflows(browser)


async def test_aider(proxy, upstream, tmp_path, browser, viewer):
    watched, agent = await proxy(RESTORED_NAMES), Aider(tmp_path / "project")
    agent.folder.mkdir()
    (agent.folder / "totals.py").write_text("total = sum(prices)\n")
    upstream.reply = ScriptedReply("totals.py\n```\ntotal = sum(pri", hit_token_cap=True)
    await run(agent, watched.url, "m", "dummy", "Zephyrine wants the total rounded.")
    await watched.stop()

    url = viewer()
    open_the_conversation(browser, url)
    assert texts(browser, ".size") == ["No count of tokens."]
    assert "limit of tokens" in texts(browser, ".is-stopped-early")[0]
    assert texts(browser, ".edit")
    assert "Zephyrine" not in browser.page_source

    browser.get(f"{browser.current_url.partition('#')[0]}&text=sum(prices)#hit")
    assert (texts(browser, "#hit"), is_in_view(browser, "#hit")) == (["sum(prices)"], True)
    follow(browser, ".turn h2 a")
    assert "limit of tokens" in texts(browser, ".is-stopped-early")[0]
    assert "Zephyrine" not in browser.page_source
