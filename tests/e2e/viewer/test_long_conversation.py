"""An agent's long conversation, read in a browser, from each kind of ledger."""

import pytest
from selenium.webdriver.common.keys import Keys

from support.agent_runs import long_run
from support.ledgers import write
from support.pages import follow, is_in_view, press, texts
from support.proxies import NAMES


@pytest.fixture(params=["SQLite", "PostgreSQL"])
def url(request, viewer, tmp_path):
    store = tmp_path / "l.db" if request.param == "SQLite" else request.getfixturevalue("store")
    return viewer("--ledger", write(long_run(NAMES).exchanges, store))


def test_it_reads_as_a_chat_and_leads_to_its_misquote(browser, url):
    browser.get(url)
    assert texts(browser, ".alert .differs") == ["isOpen", "isClosed"]
    assert texts(browser, ".topic") == ["[NAME] wants it tidied."]

    follow(browser, ".conversations tbody a")
    assert texts(browser, ".said h3")[:7] == [
        *("system", "user edited by clients"),
        *("assistant thinking signed", "assistant tool call read_file"),
        *("tool result read_file", "assistant thinking signed", "assistant tool call delete_order"),
    ]
    assert "force: true\norder_id: 4711" in texts(browser, ".is-tool-call pre")
    assert "total299" not in texts(browser, ".fold")[0]
    browser.find_element("css selector", ".fold summary").click()
    assert "total299" in texts(browser, ".fold")[0]

    follow(browser, "[rel=next]")
    assert texts(browser, ".turn h2 a")[0] == "Turn 26"
    assert texts(browser, ".said pre")[:2] == ["order 24 is gone", "Order 24 is next."]
    assert not texts(browser, ".history")

    follow(browser, ".turns .alerted")
    assert texts(browser, ".turn:target h2 a") == ["Turn 62"]
    assert texts(browser, ".misquote") == ["const total7 = orders.filter(isClosed).length + 7;"]
    assert is_in_view(browser, ".alert")


def test_a_search_and_a_blame_lead_to_the_hit(browser, url):
    browser.get(f"{url}exchanges?text=TOTAL250")
    assert set(texts(browser, ".snippet .hit")) == {"total250"}
    follow(browser, "tbody a")
    assert (texts(browser, "#hit"), is_in_view(browser, "#hit")) == (["total250"], True)

    browser.get(f"{url}exchanges?text=4740")
    assert set(texts(browser, ".snippet .hit")) == {"4740"}

    press(
        browser,
        *[Keys.TAB] * 5,
        "const  total200=orders.filter(isOpen)",
        *[Keys.TAB] * 2,
        Keys.ENTER,
    )
    assert texts(browser, "h1") == ["Cause: grounded"]
    follow(browser, "main p a")
    assert texts(browser, "#hit") == ["const total200 = orders.filter(isOpen).length + 200;"]
    assert is_in_view(browser, "#hit")
