import asyncio
import json

import pytest
from aiohttp import web

from hopdiff.ab_runs.calls.scripted_replies import ScriptedReply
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


async def test_cite(run, tmp_path):
    (tmp_path / "one.txt").write_text("The bridge opened in 1932.")
    result = await run(
        "cite", "-", "--source", "1=one.txt", "--json", stdin=b"It opened in 1932 [1][2]."
    )
    assert (result.code, [c["supported"] for c in result.json["claims"]]) == (1, [True, False])
    assert "like 1=notes.txt" in (await run("cite", "-", "--source", "one.txt")).complaint()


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


@pytest.fixture
def review(run, upstream):
    model = ("--base-url", f"{upstream.url}/v1", "--model", "m")
    return lambda *arguments, **options: run(
        "review", *arguments, "--root", "src", *model, "--json", **options
    )


async def test_review_drafts_culls_verifies_and_resumes_its_sign_off(review, upstream, tmp_path):
    claims = ["x may be null", "Refuted at once", "The verifier fails on this one"]
    drafts = [INVENTED, *(REAL | {"claim": claim} for claim in claims)]
    active, peak = 0, 0

    async def answer(request):
        nonlocal active, peak
        active, body = active + 1, await request.read()
        await asyncio.sleep(0.05)
        peak, active = max(peak, active), active - 1
        if b"Argue that" not in body:
            return web.Response(body=ScriptedReply(json.dumps(drafts)).body("openai-chat"))
        opinion = {
            "verdict": "drop" if b"Refuted" in body else "keep",
            "refutation": "It is checked.",
        }
        reply = ScriptedReply(json.dumps(opinion)).body("openai-chat")
        return web.Response(status=400 if b"fails on" in body else 200, body=reply)

    upstream.answer = answer
    (tmp_path / "ways.md").write_text("We never check for null.")
    options = ("src", "--verify", "--conventions", "ways.md", "--sign-off")
    first = (await review(*options, stdin=b"a\nq\n")).json
    assert [(f["verification"], f["sign_off"]) for f in first["findings"]] == [
        ("kept", "accepted"),
        ("unverified", "unsigned"),
    ]
    stages = [dropped["stage"] for dropped in first["dropped"]]
    assert [stages.count(stage) for stage in ("gate", "duplicate", "verifier")] == [6, 15, 1]
    assert (len(upstream.received), peak <= 6) == (6 + 3, True)
    assert b"never check for null" in upstream.last.body
    assert not any(b"hidden" in r.body or b"Empty if" in r.body for r in upstream.received)
    assert (
        "## UNSIGNED: The verifier fails"
        in (tmp_path / ".hopdiff-review" / "review.md").read_text()
    )

    second = (await review(*options, stdin=b"r\n")).json
    assert [finding["sign_off"] for finding in second["findings"]] == ["accepted", "rejected"]
    assert len(upstream.received) == 9
    assert (
        len(
            json.loads((tmp_path / ".hopdiff-review" / "review.sarif").read_text())["runs"][0][
                "results"
            ]
        )
        == 1
    )


async def test_review_of_a_diff_keeps_to_what_changed(review, upstream):
    upstream.reply = ScriptedReply(json.dumps([REAL, REAL | {"quote": "for (const x of xs) {"}]))
    diff = b"--- a/a.js\n+++ b/a.js\n@@ -3 +3 @@\n-  old(x);\n+  use(x);\n"
    result = await review("--diff", "-", "--lens", "bugs", stdin=diff)
    assert [finding["finding"]["line"] for finding in result.json["findings"]] == [3]
    assert (result.code, result.json["dropped"][0]["stage"]) == (1, "scope")


async def test_a_review_that_got_no_draft_does_not_pass(review, upstream):
    upstream.reply = ScriptedReply("Looks good!")
    assert "no draft came back" in (await review("src")).complaint()
