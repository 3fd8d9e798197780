"""A check that is only listed shows everywhere, and obeys every setting about alerts."""

import html

import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.cli.viewer.server import Renderer
from hopdiff.proxy.alerts import Alert
from hopdiff.proxy.checks import CHECKS
from hopdiff.proxy.config.locations import default_store
from support.bodies import ask
from support.commands import hopdiff_here
from support.ledgers import everything_stored, verified
from support.proxies import NAMES

KEY = "plain-key-0123456789"


def shouting(seen):
    if (text := seen.reply.text).endswith("!"):
        fields, once_for = {"marks": text.count("!"), "kind": "loud"}, (seen.route, seen.model)
        yield Alert("reply.shouts", "the reply shouts", fields, {"said": text}, once_for=once_for)


@pytest.fixture
def shouted(proxy, upstream, monkeypatch):
    monkeypatch.setitem(CHECKS, shouting, ["reply.shouts"])

    async def twice(settings="", text="No <b>way</b>!!", spans=None):
        running, upstream.reply = await proxy(settings), ScriptedReply(text)
        for question in ("Why?", "Really?"):
            await running.post(ask(question), headers={"x-api-key": KEY})
        if spans:  # The collector shares this event loop, so cannot answer while the proxy stops.
            await spans(2)
        running.metrics = running.server.services.metrics.exposition().decode()
        await running.stop()
        return running

    return twice


async def test_it_shows_in_the_log_metrics_traces_ledger_summary_and_viewer(spans, shouted):
    running = await shouted(spans=spans)
    (logged,), first = running.events("reply.shouts"), running.exchanges[0]
    about = {"exchange": first.id, "conversation": first.conversation, "route": "/", "model": "m"}
    assert logged == logged | about | {"level": "warning", "marks": 2, "said": "No <b>way</b>!!"}
    assert 'hopdiff_alerts_total{event="reply.shouts",route="/"} 2.0' in running.metrics

    traced = {"hopdiff.level": "warning", "hopdiff.marks": 2, "hopdiff.kind": "loud"}
    assert [span.events for span in await spans(2)] == [
        [("reply.shouts", traced | {"hopdiff.repeat": repeat})] for repeat in (False, True)
    ]

    repeat, stored = hopdiff_here("alerts", "--json", "--event", "reply.shouts").json_lines
    assert (stored, repeat["repeat"], verified().records) == (logged, True, 2)
    assert "reply.shouts /: 2 exchanges" in hopdiff_here("summary").out
    for command in (["alerts"], ["show", first.id], ["show", "--conversation", first.conversation]):
        assert "reply.shouts /, m: the reply shouts marks=2" in hopdiff_here(*command).out

    render = Renderer(default_store(), (), "/").render
    for name, id_ in [("", ""), ("exchange", first.id), ("conversation", first.conversation)]:
        _, page = render(name, {"id": id_})
        assert ("the reply shouts" in html.unescape(page), "<b>way" in page) == (True, False)


async def test_what_it_quotes_obeys_the_settings(shouted):
    running = await shouted("[log]\nexcerpts = false\n[ledger]\nbodies = false")
    assert [alert["said"] for alert in running.events("reply.shouts")] == [None]
    assert "way" not in running.output.getvalue() + everything_stored()


async def test_it_shows_no_key_and_no_match_of_a_rule(shouted):
    running = await shouted(NAMES, f"Zephyrine has {KEY}!")
    assert [alert["said"] for alert in running.events("reply.shouts")] == ["[NAME] has [SECRET]!"]


@pytest.mark.parametrize("value", ["Zephyrine", KEY])
async def test_a_long_text_is_cut_only_once_it_is_safe(shouted, value):
    running = await shouted(NAMES, "So, " * 249 + f"{value}, " * 900 + "no!")
    (alert,) = running.events("reply.shouts")
    assert (len(alert["said"]), alert["said"][996]) == (1_000, "[")


async def test_it_can_be_ignored(shouted):
    running = await shouted('[watch]\nignore = ["reply.shouts"]')
    assert (running.events("reply.shouts"), hopdiff_here("alerts", "--json").out) == ([], "")
