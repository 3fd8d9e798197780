from multidict import CIMultiDict

from hopdiff.proxy.notices import UnscrubbedNotice
from hopdiff.proxy.pipeline.observers import Observers
from hopdiff.proxy.reporting.log import Log
from hopdiff.proxy.reporting.metrics import Metrics
from hopdiff.proxy.services import open_services
from support.bodies import ask
from support.flows import CHAT, Rig, give_reply, settings_from
from support.ledgers import records
from support.proxies import NAMES


def broken(value):
    raise KeyError("Zephyrine")


def test_an_observer_that_fails_harms_neither_traffic_nor_the_others():
    rig = Rig(NAMES)
    rig.observers.of_notices.insert(0, broken)
    rig.observers.of_exchanges.insert(0, broken)
    exchange = rig.exchange(ask("Hi Zephyrine."))
    assert (rig.verdicts(), rig.exchanges) == (["scrubbed"], [exchange])
    assert [(about, type(bug)) for about, bug in rig.failures] == [(exchange.subject, KeyError)] * 2


def test_nor_does_a_failure_to_report_that():
    seen = []
    Observers([broken, seen.append], [], lambda *bug: broken(bug)).tell(
        notice := UnscrubbedNotice("id", "/", False)
    )
    assert seen == [notice]


def test_a_running_proxy_logs_the_place_of_the_failure_and_still_keeps_its_books(monkeypatch):
    monkeypatch.setattr(Metrics, "count", lambda self, exchange: broken(exchange))
    events = []
    with open_services(settings_from(""), Log(events.append)) as services:
        flow = services.pipeline.begin(services.routes.all[0], "POST", CHAT, "", CIMultiDict())
        flow.request_body(b"{}")
        give_reply(flow, {})
        flow.finish()
    assert [event["event"] for event in events] == [
        "integrity.identical",
        "exchange",
        "observer.failed",
    ]
    assert ("KeyError in broken" in events[-1]["message"], "Zephyrine" in repr(events)) == (
        True,
        False,
    )
    assert [record.id for record in records()] == [flow.id]
