"""From the front page and the search box to the exchanges, in a browser."""

import shlex

import pytest
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

from support.commands import hopdiff_here
from support.mixed_traffic import LONG_NAME, mixed_traffic
from support.pages import follow, is_in_view, overflows, press, texts


@pytest.fixture
async def sent(proxy, upstream, gateway, http, tmp_path):
    settings = f'[ledger]\nstore = "{tmp_path}/my ledger.db"'
    return await mixed_traffic(proxy, upstream, gateway, http, settings)


@pytest.fixture
def url(sent, viewer, tmp_path):
    return viewer("--ledger", tmp_path / "my ledger.db")


def find(browser, text):
    field = browser.find_element("name", "quote")
    field.clear()
    field.send_keys(text)
    press(browser, Keys.ENTER)


def test_it_tells_faults_apart_and_leads_to_a_rules_line(browser, url, sent):
    browser.get(url)
    rows = zip(texts(browser, ".routes tbody th"), texts(browser, ".routes .ended"), strict=True)
    routes = dict(rows)
    assert routes["/flaky"] == "5 failed, 3 cut"
    assert routes["/rules"] == "3 refused by hopdiff, 6 answered"
    assert routes["/agent"] == "1 left by the client, 2 unserved, 6 answered"
    assert texts(browser, ".concern h3 b")[:2] == ["/short", "/gateway"]
    assert "unverified" not in texts(browser, "main")[0]
    assert "message: Slow down, <b>please</b>." in texts(browser, ".concern code")

    command = browser.find_element("css selector", ".command").get_property("textContent")
    assert hopdiff_here("show", *shlex.split(command)[3:]).code == 0

    follow(browser, ".concern a[href*='rule=keys'][href*='rules']")
    assert texts(browser, "tbody td:nth-child(3)") == ["/rules"]
    follow(browser, "tbody a")
    assert browser.current_url.endswith(f"exchange?id={sent['keys'][0]}&rule=keys#hit")
    assert is_in_view(browser, "#hit")


def test_the_filters_offer_what_the_ledger_has_and_a_cut_list_says_so(browser, url):
    browser.get(f"{url}exchanges")
    assert texts(browser, "[name=rule] option") == ["any", "Keys", "email", "keys"]
    assert " ".join(texts(browser, "[name=status] option")) == "any 200 400 404 429 500 502"
    assert "context.lost" in texts(browser, "[name=alert] option")
    Select(browser.find_element("name", "route")).select_by_value("/short")
    follow(browser, ".filters button")
    follow(browser, ".key.corrupted")
    assert texts(browser, ".shown") == ["These are 1 to 50 of 55. Older →"]
    follow(browser, "[rel=next]")
    assert texts(browser, ".shown") == ["These are 51 to 55 of 55. ← Newest"]


def test_the_search_box_takes_an_id_a_name_or_a_text(browser, url, sent):
    browser.get(url)
    for typed, exchange in ((f" {sent['cut'][0].upper()} ", 0), (sent["cut"][1][:7], 1)):
        find(browser, typed)
        assert browser.current_url.endswith(f"exchange?id={sent['cut'][exchange]}")
    find(browser, LONG_NAME[:20])
    assert browser.current_url.endswith(f"conversation?id={LONG_NAME}")

    find(browser, "n")
    assert len(texts(browser, ".ids a")) == 1
    assert len(texts(browser, "tbody tr")) == 50
    find(browser, "question 1")
    assert texts(browser, ".snippet .hit") == ["Question 1"]
    follow(browser, "tbody a[href*='conversation?']")
    assert browser.current_url.endswith(f"&at={sent['fine'][1]}&text=question+1#hit")
    assert texts(browser, "#hit") == ["Question 1"]


def test_a_long_name_squeezes_no_column(browser, url, window):
    for width in (360, 1280):
        window(width)
        for page in ("", "exchanges"):
            browser.get(url + page)
            assert not overflows(browser)
            about = browser.find_elements("css selector", "td.about")[-1]
            assert about.rect["width"] > width / 5
            assert "nightly-…-cluster" in texts(browser, "tbody code")
