"""The viewer, in real headless Chromium."""

import asyncio
import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

from hopdiff.ab_runs.calls.scripted_replies import ScriptedReply
from support.bodies import FENCED, ask
from support.commands import HOPDIFF, PIPE, hopdiff
from support.proxies import NAMES

HOSTILE = '</pre><img src=x id="planted"><script>document.title="planted"</script>'


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("chromium and chromedriver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    quiet = "headless disable-gpu disable-quic no-first-run no-proxy-server disable-sync"
    quiet += " disable-background-networking disable-component-update disable-dev-shm-usage"
    for flag in [*quiet.split(), *(["no-sandbox"] if os.geteuid() == 0 else [])]:
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        opened.implicitly_wait(0)
        yield opened


@pytest.fixture
async def url(bracketed, gateway, upstream):
    running = await bracketed(NAMES)
    gateway.on_request = lambda body: body.replace(b"continue", b"")
    upstream.reply = ScriptedReply(HOSTILE, model=HOSTILE)
    for number in range(52):
        await running.post(ask(f"Hello, number {number}.", model="small"))
    for _ in range(2):
        await running.post(ask(f"Zephyrine asks. {FENCED}\n\n{HOSTILE} continue", model=HOSTILE))
    await running.stop()
    process = await asyncio.create_subprocess_exec(HOPDIFF, "ui", stdout=PIPE)
    try:
        yield (await asyncio.wait_for(process.stdout.readline(), 30)).decode().split()[-1]
    finally:
        process.terminate()
        await process.wait()


def texts(browser, selector):
    return [element.text for element in browser.find_elements("css selector", selector)]


def press(browser, *keys):
    """With the keyboard alone, until another page has loaded."""
    before = browser.current_url
    webdriver.ActionChains(browser).send_keys(*keys).perform()
    WebDriverWait(browser, 10).until(lambda b: b.current_url != before and texts(b, "footer"))
    assert (texts(browser, "#planted, script"), "planted" in browser.title) == ([], False)


def test_from_the_list_to_a_blame_and_its_exchange(browser, url):
    browser.get(url)
    assert texts(browser, "tbody .badge")[:3] == ["corrupted", "corrupted", "equivalent"]
    assert texts(browser, ".key") == ["52 equivalent", "2 corrupted"]
    assert "word removed in code in 2 exchanges" in texts(browser, ".change p")[0]
    browser.find_element("css selector", "[rel=next]").click()
    assert len(texts(browser, "tbody tr")) == 4

    browser.get(url)
    press(browser, *[Keys.TAB] * 9, "NUMBER 51.", Keys.ENTER)
    assert len(texts(browser, "tbody tr")) == 1

    press(browser, *[Keys.TAB] * 3, "if (x.skip) ;", Keys.TAB, Keys.ENTER)
    assert texts(browser, "h1") == ["Cause: request-path"]

    press(browser, *[Keys.TAB] * 5, Keys.ENTER)
    assert texts(browser, ".hop.changed b, .hop.unobserved b") == ["gateway", "upstream"]
    assert texts(browser, "del") == ["continue", "continue"]
    assert texts(browser, ".said .edit") == ["[NAME]"]
    assert "if (x.skip) continue;" in texts(browser, ".said .span")[0]
    assert texts(browser, ".said pre")[-1] == HOSTILE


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
