import threading

from hopdiff.proxy.checks import CHECKS, worker
from hopdiff.proxy.checks.seen import Remembered
from hopdiff.proxy.checks.worker import Manners, Worker, checked
from support.bodies import ask
from support.flows import CHAT, Rig


def stuck_worker(most_bytes):
    started, may_go, passed, skipped = threading.Event(), threading.Event(), [], []

    def check(exchange):
        started.set()
        may_go.wait(60)
        return exchange

    stuck = Worker(check, passed.append, lambda: skipped.append(1), most_bytes, Manners())
    return stuck, started, may_go, passed, skipped


def test_when_the_checks_fall_behind_every_exchange_still_goes_on_once_and_in_order():
    exchanges = [Rig().exchange(ask(f"Turn {n}.")) for n in range(12)]
    stuck, started, may_go, passed, skipped = stuck_worker(4 * exchanges[0].size_in_a_queue())
    for exchange in exchanges:
        stuck.add(exchange)
        started.wait(60)
    assert len(passed) == len(skipped) >= 8
    may_go.set()
    stuck.close()
    assert (passed, len(skipped) < 12) == (exchanges, True)


def test_a_check_that_never_returns_loses_no_record_at_the_end(monkeypatch):
    monkeypatch.setattr(worker, "_PATIENCE_SECONDS", 0.01)
    stuck, _, may_go, passed, _ = stuck_worker(10**9)
    stuck.add(exchange := Rig().exchange(ask("Hi.")))
    stuck.close()
    may_go.set()
    assert passed == [exchange]


def test_a_check_that_fails_becomes_an_alert_and_the_others_still_run(monkeypatch):
    def broken(seen):
        raise KeyError("Zephyrine")

    monkeypatch.setattr(worker, "CHECKS", {broken: ["odd"], **CHECKS})
    rig = Rig()
    lost = rig.exchange(ask("Hi."), path="/v1" + CHAT, status=404)
    found = checked(lost, Remembered([], rig.config.limits), rig.alerts).alerts
    assert [alert.event for alert in found] == ["observer.failed", "route.hint"]
    assert ("KeyError in broken" in found[0].message, "Zephyrine" in repr(found)) == (True, False)
