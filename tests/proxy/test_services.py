import pytest
from multidict import CIMultiDict

from hopdiff.integrity import InputError
from hopdiff.proxy.alerts import Alerts
from hopdiff.proxy.pipeline.pipeline import Pipeline
from hopdiff.proxy.reporting.log import Log
from hopdiff.proxy.reporting.metrics import Metrics
from hopdiff.proxy.services import open_services
from support.bodies import FENCED, ask
from support.flows import CHAT, Rig, give_reply, settings_from
from support.ledgers import records
from support.proxies import DROP_CONTINUE, NAMES


def broken(value):
    raise KeyError("Zephyrine")


def test_a_log_that_fails_does_not_stop_traffic():
    rig = Rig(NAMES, DROP_CONTINUE)
    rig.pipeline = Pipeline(rig.config, rig.rules, b"k" * 32, Alerts(rig.config, [], broken), print)
    assert rig.exchange(ask(FENCED)).status == 200


def test_an_alert_to_ignore_must_exist():
    config = settings_from('[watch]\nignore = ["stream.cutt"]')
    with (
        pytest.raises(InputError, match=r"'stream\.cutt'; try .*stream\.cut"),
        open_services(config),
    ):
        pass


def test_a_running_proxy_logs_the_place_of_the_failure_and_still_keeps_its_books(monkeypatch):
    monkeypatch.setattr(Metrics, "count", lambda self, exchange: broken(exchange))
    events = []
    with open_services(settings_from(""), Log(events.append)) as services:
        flow = services.pipeline.begin(services.routes.all[0], "POST", CHAT, "", CIMultiDict())
        flow.request_body(b"{}")
        give_reply(flow, {})
        flow.finish()
    names = [event["event"] for event in events]
    assert names == ["integrity.identical", "observer.failed", "exchange"]
    assert ("KeyError in broken" in events[1]["message"], "Zephyrine" in repr(events)) == (
        True,
        False,
    )
    assert [record.events for record in records()] == [[events[1]]]
