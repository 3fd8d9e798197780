import json

import pytest

from hopdiff.ab_runs.probe import CheckResult, Scorecard
from hopdiff.ab_runs.probe.baseline import held_against
from hopdiff.integrity import Verdict
from support.commands import hopdiff
from support.proxies import free_port

BIG = b"98765432109876543211"


@pytest.fixture
def probe(gateway):
    """It probes a gateway that is healthy, but for rounding a huge integer."""
    gateway.target = f"http://127.0.0.1:{free_port()}"
    gateway.on_request = gateway.on_reply = lambda body: body.replace(BIG, BIG[:-3] + b"000")
    target = "--base-url", f"{gateway.url}/v1", "--model", "m", "--listen", gateway.target
    return lambda *options: hopdiff("probe", *target, *options)


@pytest.fixture
async def baseline(probe, tmp_path):
    first = await probe("--json")
    assert first.code == 1
    (path := tmp_path / "baseline.json").write_text(first.out, "utf-8-sig", newline="\r\n")
    return path


async def test_a_known_fault_fails_nothing(probe, baseline):
    result = await probe("--baseline", baseline)
    assert (result.code, result.out.splitlines()[0]) == (0, "Nothing got worse since the baseline.")
    assert (
        "| big integers in a schema | loses | corrupted (known) | number rounded at " in result.out
    )
    assert "| Unicode | keeps | equivalent |  |" in result.out


async def test_what_got_worse_fails_and_leads(probe, baseline, gateway, tmp_path):
    gateway.on_request = lambda body: body.replace(b"continue", b"")
    result = await probe("--baseline", baseline, "--json", "--markdown", tmp_path / "table.md")
    since = result.json["baseline"]
    assert (result.code, since["worse"]["keywords in fenced code"]) == (1, "equivalent")
    assert since["better"]["big integers in a schema"] == "corrupted"
    assert [check["name"] for check in result.json["checks"]][:5] == list(since["worse"])
    heading, _, _, _, first, *_ = (tmp_path / "table.md").read_text("utf-8").splitlines()
    assert heading.startswith("5 checks got worse since the baseline: keywords in fenced code;")
    assert "| loses | corrupted (worse: was equivalent) | word removed in code at" in first


async def test_a_known_fault_hides_no_new_one_in_the_same_check(probe, baseline, gateway):
    gateway.on_reply = lambda body: body.replace(b"below_2_64", b"below")
    worse = (await probe("--baseline", baseline, "--json")).json["baseline"]["worse"]
    assert worse["reply: big integers in a tool call"] == "corrupted"


async def test_other_bytes_for_the_same_value_and_a_new_check_are_no_worse(
    probe, baseline, gateway
):
    earlier, rounding = json.loads(baseline.read_text("utf-8-sig")), gateway.on_request
    earlier["checks"] = [one for one in earlier["checks"] if one["verdict"] != "corrupted"]
    baseline.write_text(json.dumps(earlier))
    gateway.on_request = lambda body: rounding(body) + b" "
    result = await probe("--baseline", baseline, "--json")
    assert (result.code, "big integers in a schema" in result.json["baseline"]["new"]) == (0, True)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not the output of"),
        (b'{"checks": 1}', "not the output of"),
        ("{}".encode("utf-16"), "UTF-8"),
        (b'{"evidence": "statistical", "checks": []}', "without --listen"),
    ],
)
async def test_a_wrong_baseline_is_refused_before_any_call(
    probe, gateway, tmp_path, content, cause
):
    (tmp_path / "wrong.json").write_bytes(content)
    gateway.on_request = (arrived := []).append
    assert cause in (await probe("--baseline", tmp_path / "wrong.json")).complaint()
    assert not arrived


@pytest.mark.parametrize(
    ("was", "now", "trend"),
    [
        ("unverified", "altered", "worse"),
        ("altered", "unverified", "worse"),
        ("corrupted", "unverified", None),
        ("corrupted", "altered", "better"),
        ("unverified", "equivalent", "better"),
    ],
)
def test_missing_evidence_is_never_progress(was, now, trend):
    card = Scorecard("statistical", [CheckResult("effort", Verdict(now))])
    since = held_against({"effort": CheckResult("effort", Verdict(was))}, card).baseline
    assert (bool(since.worse), bool(since.better)) == (trend == "worse", trend == "better")
