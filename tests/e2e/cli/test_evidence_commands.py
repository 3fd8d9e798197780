import json

import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from support.bodies import LOOP
from support.commands import hopdiff

REAL = {
    "file": "a.js",
    "line": 9,
    "quote": "  use(x);",
    "claim": "x may be null",
    "severity": "High",
}
INVENTED = {"file": "a.js", "line": 2, "quote": "  if (x.skip) ;", "claim": "Empty if"}
TEXT = "Mail ann@example.com.\nThe password   is “Hunter2”."


@pytest.fixture
def run(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "a.js").write_text(LOOP)
    (tmp_path / "src" / ".env").write_text("PASSWORD=hidden")
    return lambda *arguments, **options: hopdiff(*arguments, cwd=tmp_path, **options)


async def test_gate_rules_in_order_and_writes_the_survivors_as_sarif(run, tmp_path):
    findings = json.dumps([INVENTED, REAL]).encode()
    options = ("--root", "src", "--sarif", "out.sarif", "--sweep", r"\) ;$", "--sweep", "x")
    result = await run("gate", "-", *options, "--json", stdin=findings)
    assert result.code == 1
    assert [(f["accepted"], f["match"]) for f in result.json["findings"]] == [
        (False, "absent"),
        (True, "exact"),
    ]
    assert [(s["matches"], s["files_searched"]) for s in result.json["sweeps"]] == [(0, 2), (4, 2)]
    (only,) = json.loads((tmp_path / "out.sarif").read_text())["runs"][0]["results"]
    assert only["locations"][0]["physicalLocation"]["region"]["startLine"] == 3
    shown = (await run("gate", "-", "--root", "src", stdin=findings)).out
    assert "if (x.skip) continue;" in shown
    assert "does not make a claim true" in shown


def block(quote):
    return json.dumps({"verdict": "BLOCK", "quote": quote})


PASS = '```json\n{"verdict": "pass"}\n```'


@pytest.mark.parametrize(
    ("options", "answers", "verdict", "grounded"),
    [
        ([], [PASS], "PASS", True),
        ([], [block('password is "hunter2"')], "BLOCK", True),
        ([], [block("not in the text"), PASS], "PASS", True),
        ([], ["BLOCK", block("Hunter2")], "BLOCK", True),
        ([], [block("ass"), block("password")], "BLOCK", True),
        ([], [block(" "), block(".")], "BLOCK", False),
        ([], [PASS + block("Hunter2"), "PASS"], "BLOCK", False),
        (["--first-model", "quick"], ["Pass."], "PASS", True),
        (["--first-model", "quick"], ["BLOCK"], "BLOCK", False),
        (["--first-model", "quick"], ["I would not block or pass it", PASS], "PASS", True),
        ([], [block("ann@example.com")], "BLOCK", True),
        (["--discount-reserved"], [block("ann@example.com"), block("Hunter2")], "BLOCK", True),
        (["--discount", r"Hunter\d"], [block("Hunter2"), PASS], "PASS", True),
    ],
)
async def test_judge(run, upstream, tmp_path, options, answers, verdict, grounded):
    (tmp_path / "policy.txt").write_text("No passwords.")
    upstream.reply = lambda received: ScriptedReply(answers[len(upstream.received) - 1])
    model = ("--base-url", f"{upstream.url}/v1", "--model", "m")
    result = await run(
        "judge", "-", "--policy", "policy.txt", *model, *options, "--json", stdin=TEXT.encode()
    )
    assert (result.json["verdict"], result.json["grounded"]) == (verdict, grounded)
    assert (result.code, len(upstream.received)) == (verdict == "BLOCK", len(answers))
    assert result.json["answer"] == (None if grounded or len(answers) == 1 else answers[-1])
    assert upstream.received[0].json["model"] == ("quick" if "quick" in options else "m")
    assert "Authorization" not in upstream.last.headers
