"""Every count leads to exactly the rows that it counts."""

import html
import re
import shutil
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest
from msgspec.structs import replace

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.cli.viewer.pages.query import FILTERS
from hopdiff.cli.viewer.server import Renderer
from hopdiff.cli.views import concerns as concerns_view
from hopdiff.proxy.config.locations import default_store
from support.bodies import ROOT, ask
from support.commands import hopdiff_here
from support.flows import Rig
from support.ledgers import sql, write
from support.mixed_traffic import Traffic, breaking, erring, mixed_traffic


class Site:
    def __init__(self, store):
        self._renderer = Renderer(store, (), "/")

    def page(self, url):
        parts = urlsplit(html.unescape(url))
        status, markup = self._renderer.render(parts.path[1:], dict(parse_qsl(parts.query)))
        assert status == 200, url
        return markup

    def counts(self, url):
        """Each link to the list that has a number in it, as its words, that number and its URL."""
        for target, label in re.findall(r'href="(/exchanges[^"]*)"[^>]*>(.*?)</a>', self.page(url)):
            if number := re.search(r"([\d,]+) exchanges?$", label) or re.match(r"([\d,]+) ", label):
                yield html.unescape(label), int(number[1].replace(",", "")), target

    def rows(self, url):
        markup = self.page(url)
        older = re.search(r'rel="next" href="([^"]*)"', markup)
        ids = re.findall(r'<td><a href="/exchange\?id=(\w+)', markup)
        return ids + (self.rows(older[1]) if older else [])

    def behind(self, words):
        (target,) = {url for label, _, url in self.counts("/") if words in label}
        return self.rows(target)[::-1]

    def headline(self, url="/"):
        return re.search("<h1>(.*?)</h1>", self.page(url), re.DOTALL)[1].strip()

    def check_every_count(self, *starts):
        """It goes on to the counts of each list that it reaches. Returns how many lists it met."""
        waiting, listed = list(starts), {}
        while waiting:
            for label, count, target in self.counts(url := waiting.pop()):
                key = frozenset(parse_qsl(urlsplit(html.unescape(target)).query))
                if key not in listed:
                    listed[key] = self.rows(target)
                    assert self.headline(target).startswith(f"{count:,} exchange"), target
                    waiting += [target] if "conversation=" not in target else []
                assert len(set(listed[key])) == len(listed[key]) == count, (url, label, target)
        return len(listed)


@pytest.mark.parametrize("database", ["SQLite", "PostgreSQL"])
async def test_on_a_mixed_ledger(request, database, proxy, upstream, gateway, http):
    store = default_store() if database == "SQLite" else request.getfixturevalue("store")
    sent = await mixed_traffic(proxy, upstream, gateway, http, f'[ledger]\nstore = "{store}"')
    site = Site(store)
    assert site.check_every_count("/", "/exchanges", "/exchanges?model=gone") > 100
    assert all("since=2" in url for _, _, url in site.counts("/?since=1h") if "route=" in url)

    for words, label in {
        "word removed in code": "gateway",
        "2 more": "trial",
        'of "Keys"': "Keys",
        'of "email"': "email",
        "left out": "omitted",
        "(rule)": "refused",
        "status 429": "429",
        "upstream answered with status 502": "502",
        "upstream answered with status 404": "404",
        "(upstream-unreachable)": "down",
        "(no-route)": "astray",
        "connection broke": "cut",
        "truncated": "short",
        "hung up": "left",
        "side call": "side",
    }.items():
        assert site.behind(words) == sent[label], words
    assert site.rows("/exchanges?rule=keys")[::-1] == sent["keys"]
    assert site.rows("/exchanges?alert=context.lost")[::-1] == sent["lost"]

    summary = hopdiff_here("summary", "--json", "--ledger", store).json
    causes = re.findall(r"</b>\s*<a [^>]*>(.*?)</a>", site.page("/"))
    assert len(causes) == len(summary["concerns"])
    printed = hopdiff_here("summary", "--ledger", store).out
    assert all(html.unescape(words) in printed for words in [site.headline(), *causes])


@pytest.mark.parametrize("folder", ["0.1.0", "ledger-2"])
def test_on_a_ledger_of_an_earlier_format(tmp_path, folder):
    site = Site(str(shutil.copy(ROOT / "tests/release" / folder / "ledger.db", tmp_path)))
    assert site.check_every_count("/", "/exchanges") > 10
    assert site.behind("word removed in code")


async def test_an_agents_harmless_calls_need_no_attention(proxy, upstream, http):
    traffic = Traffic(await proxy(route='prefix = "/a"'), upstream, http)
    await traffic.of_a_healthy_agent("/a")
    await traffic.call("astray", "GET", "/favicon.ico")
    await traffic.running.stop()
    site = Site(default_store())
    assert site.headline() == "Nothing needs attention"
    assert site.behind("2 unserved") == traffic.sent["side"]


@pytest.mark.parametrize("answer", [erring(500, "oops"), erring(404, "no such model"), breaking])
@pytest.mark.parametrize(("answered_since", "level"), [(0, "error"), (12, "warning")])
async def test_a_fault_is_graver_while_it_stands(
    proxy, upstream, http, answer, answered_since, level
):
    traffic = Traffic(await proxy(route='prefix = "/a"'), upstream, http)
    for number in range(13):
        is_bad = number == 12 - answered_since
        await traffic.post("any", "/a", f"Question {number}?", is_bad and answer, stream=True)
    await traffic.running.stop()
    site = Site(default_store())
    assert site.headline() == "/a needs attention"
    assert re.findall(r'class="concern (\w+)', site.page("/")) == [level]


@pytest.mark.parametrize(
    ("status", "minutes_ago", "is_calm"), [(529, 30, True), (529, 1, False), (401, 30, False)]
)
def test_a_rare_overload_that_is_over_needs_no_attention(tmp_path, status, minutes_ago, is_calm):
    rig, reply = Rig(), ScriptedReply("Yes.").body("openai-chat")
    failed = rig.exchange(ask("Now?"), {"error": {"message": "no"}}, status=status)
    exchanges = [rig.exchange(ask(f"Question {number}?"), reply) for number in range(101)]
    exchanges.append(replace(failed, started=failed.started - 60 * minutes_ago))
    site = Site(write(exchanges, tmp_path / "a.db"))
    assert (site.headline() == "Nothing needs attention") is is_calm
    assert site.behind(f"status {status}") == [failed.id]


def test_exchanges_that_were_not_recorded_are_not_passed_over(tmp_path):
    store = write([Rig().exchange(ask("Hi"))], tmp_path / "a.db")
    sql("INSERT INTO gaps VALUES ('2020-01-01T00:00:00.000Z', 7, 'full', 'w', 1, '')", store=store)
    assert "failed to record 7 exchanges" in Site(store).page("/")
    assert "failed to record" not in Site(store).page("/?since=1h")


@pytest.mark.parametrize("typed", ['"><b id=x>%_/\\', "é٣\u202e", " ", "9" * 30])
def test_whatever_is_typed_into_a_filter_stays_text_and_matches_nothing(tmp_path, typed):
    render = Renderer(write([Rig().exchange(ask("Hi"))], tmp_path / "a.db"), (), "/").render
    for page, name in [("find", "quote"), *(("exchanges", name) for name in FILTERS)]:
        status, markup = render(page, {name: typed})
        is_ignored = typed.isspace() or name == "calls"
        assert "<b id=x>" not in markup
        assert status == (404 if name == "since" and not is_ignored else 200)
        assert ("<td>" in markup) == is_ignored, name


async def test_an_error_under_a_200_is_a_failure(proxy, upstream, http):
    traffic = Traffic(await proxy(), upstream, http)
    for number in range(3):
        await traffic.post("bad", "", f"Question {number}?", erring(200, "Overloaded"))
    await traffic.running.stop()
    site = Site(default_store())
    assert site.behind("an error, under status 200") == traffic.sent["bad"]
    assert not site.rows("/exchanges?outcome=answered")


async def test_a_gateways_error_is_not_put_down_to_the_upstream(bracketed, upstream):
    running, upstream.answer = await bracketed(), erring(502, "Bad gateway")
    await running.post(ask("Hello?"))
    await running.stop()
    assert Site(default_store()).behind("the gateway answered with status 502")


@pytest.mark.parametrize(
    ("routes", "headline"),
    [
        (["/", "/ollama"], "The root route and /ollama need attention"),
        ([f"/provider-{n}" for n in range(4)], "4 of 4 routes need attention"),
        ([], "Requests that match no route need attention"),
    ],
)
def test_the_headline_is_a_sentence(routes, headline):
    concerns = [SimpleNamespace(route=route, level="error") for route in routes or [None]]
    assert concerns_view.headline(SimpleNamespace(concerns=concerns, routes=concerns)) == headline
