from prometheus_client.parser import text_string_to_metric_families

from hopdiff.integrity.verdicts import Verdict
from hopdiff.proxy.reporting.metrics import Metrics
from support.bodies import ask
from support.flows import Rig
from support.proxies import NAMES


def samples(metrics):
    families = text_string_to_metric_families(metrics.exposition().decode())
    found = (
        s for family in families for s in family.samples if s.name.endswith(("_total", "_count"))
    )
    return {(s.name.removeprefix("hopdiff_"), *s.labels.values()): s.value for s in found}


def test_what_is_counted():
    rig, metrics = Rig(NAMES), Metrics()
    rig.exchange(ask("Zephyrine and Zephyrine, see `Zephyrine`."), [b": cut\n\n"])
    rig.refused(b"{")
    for exchange in rig.exchanges:
        metrics.count(exchange)
    assert {name: value for name, value in samples(metrics).items() if value} == {
        ("exchanges_total", "/", "scrubbed"): 1,
        ("exchanges_total", "/", "unverified"): 1,
        ("edits_total", "clients"): 2,
        ("withheld_matches_total", "clients"): 1,
        ("refusals_total", "unreadable"): 1,
        ("cut_streams_total",): 1,
        ("added_latency_seconds_count",): 1,
    }


def test_every_verdict_of_a_route_starts_at_zero():
    metrics = Metrics()
    metrics.expect(["/a"], ["stream.cut"])
    assert samples(metrics)["alerts_total", "stream.cut", "/a"] == 0
    assert [samples(metrics)["exchanges_total", "/a", verdict] for verdict in Verdict] == [0] * 6
