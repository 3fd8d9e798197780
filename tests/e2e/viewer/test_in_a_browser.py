"""The viewer, in real headless Chromium."""

from itertools import pairwise
from urllib.parse import quote

import pytest
from selenium.webdriver.common.keys import Keys

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from support.agent_runs import AgentRun
from support.bodies import FENCED, ask
from support.commands import hopdiff
from support.ledgers import write
from support.pages import follow, is_in_view, overflows, press, texts
from support.proxies import NAMES

HOSTILE = '</pre><img src=x id="planted"><script>document.title="planted"</script>'


@pytest.fixture
async def url(bracketed, gateway, upstream, viewer):
    running = await bracketed(NAMES)
    gateway.on_request = lambda body: body.replace(b"continue", b"")
    upstream.reply = ScriptedReply(HOSTILE, model=HOSTILE)
    for number in range(52):
        await running.post(ask(f"Hello, number {number}.", model="small"))
    for _ in range(2):
        await running.post(ask(f"Zephyrine asks. {FENCED}\n\n{HOSTILE} continue", model=HOSTILE))
    await running.stop()
    return viewer()


def test_from_the_front_page_to_a_blame_and_its_exchange(browser, url):
    browser.get(url)
    assert texts(browser, "h1") == ["The root route needs attention"]
    assert texts(browser, ".key") == ["54 answered", "2 corrupted"]
    assert "word removed in code, in 2 exchanges" in texts(browser, ".concern h3")[0]
    assert texts(browser, ".conversations .badge")[:3] == ["corrupted", "corrupted", "equivalent"]
    follow(browser, "[rel=next]")
    assert len(texts(browser, "tbody tr")) == 54 - 30

    press(browser, *[Keys.TAB] * 5, "if (x.skip) ;", Keys.TAB, Keys.TAB, Keys.ENTER)
    assert texts(browser, "h1") == ["Cause: request-path"]

    press(browser, *[Keys.TAB] * 8, Keys.ENTER)
    assert texts(browser, ".hit") == ["if (x.skip) ;"]
    assert "the request at the tap gateway" in texts(browser, "#hit")[0]
    assert texts(browser, ".hop.changed b, .hop.unobserved b") == ["gateway", "upstream"]
    assert texts(browser, ".differs") == ["continue", "continue"]
    assert texts(browser, ".said .edit") == ["[NAME]"]
    assert "if (x.skip) continue;" in texts(browser, ".said .span")[0]
    assert texts(browser, ".said pre")[-1] == HOSTILE

    follow(browser, "h1 a")
    assert texts(browser, ".turn h2 > .badge") == ["corrupted"]
    browser.back()
    follow(browser, "dd a")
    assert "planted" in texts(browser, "main pre")[0]


def test_after_back_the_filter_agrees_with_the_rows(browser, url):
    browser.get(f"{url}exchanges")
    follow(browser, "[rel=next]")
    assert len(texts(browser, "tbody tr")) == 4

    browser.get(f"{url}?model=small")
    press(browser, *[Keys.TAB] * 11, "eq", *[Keys.TAB] * 3, "NUMBER 51.", Keys.ENTER)
    assert texts(browser, ".snippet") == ["Hello, number 51."]
    assert texts(browser, ".snippet .hit") == ["number 51."]

    browser.back()
    fields = browser.find_elements("css selector", ".filters input, .filters select")
    assert [field.get_property("value") for field in fields] == [*[""] * 5, "small", ""]
    assert len(texts(browser, "tbody tr")) == 50


@pytest.mark.parametrize("width", [360, 768, 1280])
def test_no_page_overflows_and_the_guilty_hop_is_in_view(browser, url, window, width):
    window(width)
    for page in ("", "blame?quote=x.skip", "exchanges?text=skip", "exchanges"):
        browser.get(url + page)
        assert not overflows(browser), page
    follow(browser, "tbody a")
    assert is_in_view(browser, ".hop.changed")
    assert not overflows(browser)
    along, size = ("x", "width") if width > 1000 else ("y", "height")
    boxes = [box.rect for box in browser.find_elements("css selector", ".path li")]
    assert all(a[along] + a[size] <= b[along] + 1 for a, b in pairwise(boxes))
    follow(browser, "h1 a")
    assert not overflows(browser)


def test_a_line_of_hebrew_reads_from_the_right_though_it_opens_with_a_name(
    browser, viewer, tmp_path
):
    run = AgentRun(NAMES)
    run.turn("Zephyrine שלחה את הקובץ\nZephyrine sent the word שלום")
    browser.get(viewer("--ledger", write(run.exchanges, tmp_path / "l.db")) + "conversation?id=run")
    hebrew, english = (mark.rect["x"] for mark in browser.find_elements("css selector", ".edit"))
    assert hebrew > english + 300


def test_a_huge_quote_is_told_what_to_do(browser, url):
    browser.get(f"{url}blame?quote={quote('a = {};' * 7000)}")
    assert "paste only the line or two" in texts(browser, ".lead")[0]


def test_it_follows_the_colour_scheme_and_loads_nothing_from_outside(browser, url):
    colours = set()
    for scheme in ("light", "dark"):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        browser.get(url)
        colours.add(browser.find_element("tag name", "body").value_of_css_property("color"))
    loaded = browser.execute_script(
        "return performance.getEntriesByType('resource').map(r => r.name)"
    )
    assert (len(colours), loaded) == (2, [f"{url}style.css"])


async def test_it_needs_its_token_and_host_and_is_read_only(url, http):
    origin = url.rsplit("/", 2)[0]
    replies = [
        await http.get(f"{origin}/"),
        await http.get(f"{origin}/guess/"),
        await http.get(url, headers={"Host": "rebound.example"}),
        await http.post(url),
        await http.get(f"{url}exchange?id=nonesuch"),
        await http.get(f"{url}?before=x&model=%00%25&verdict=%27"),
    ]
    assert [reply.status for reply in replies] == [403, 403, 403, 405, 404, 200]
    assert "only on loopback" in (await hopdiff("ui", "--listen", "192.0.2.1:0")).complaint()
