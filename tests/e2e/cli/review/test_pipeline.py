import asyncio
import json

import pytest
from aiohttp import web

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from support.reviews import finding, sign_offs


async def test_it_drafts_culls_and_verifies(project, upstream):
    claims = ["x may be null", "Refuted at once", "The verifier fails on this one"]
    project.drafts = {"a.js": [finding("  use(x);", claim, severity="High") for claim in claims]}
    project.drafts["a.js"].append(finding("  if (x.skip) ;", "Empty if"))
    project.refuted, project.unverifiable = claims[1:2], claims[2:]
    project.write(".env", "PASSWORD=hidden")
    project.write(".ways.md", "We never check for null.")
    options = (".", "--verify", "--conventions", ".ways.md")
    first = await project.review(*options, answers="aq", lenses=())
    assert [(f["verification"], f["sign_off"]) for f in first.json["findings"]] == [
        ("kept", "accepted"),
        ("unverified", "unsigned"),
    ]
    stages = [dropped["stage"] for dropped in first.json["dropped"]]
    assert [stages.count(stage) for stage in ("gate", "duplicate", "verifier")] == [6, 15, 1]
    assert (len(project.drafted), len(project.verified)) == (12, 3)
    for shown in ("never check for null", '"category": "bugs"', '"severity": "high"'):
        assert shown in project.verified[0]
    assert not any(b"hidden" in r.body or b"Empty if" in r.body for r in upstream.received)
    assert "## UNSIGNED: The verifier fails" in (project.out / "review.md").read_text()
    (notice,) = project.sarif()["invocations"][0]["toolExecutionNotifications"]
    assert notice["level"] == "warning"

    project.unverifiable = ()
    second = await project.review(*options, answers="r", lenses=())
    assert sign_offs(second) == [(claims[0], "accepted"), (claims[2], "rejected")]
    assert (len(project.drafted), len(project.verified)) == (0, 1)
    assert second.json["dropped"] == first.json["dropped"]
    assert len(project.sarif()["results"]) == 1


async def test_six_calls_are_made_at_a_time(project, upstream):
    active, peak, full = 0, 0, asyncio.Event()

    async def answer(request):
        nonlocal active, peak
        active += 1
        peak = max(peak, active)
        if active == 6:
            full.set()
        await full.wait()
        active -= 1
        return web.Response(body=ScriptedReply("[]").body("openai-chat"))

    upstream.answer = answer
    assert ((await project.review(".", lenses=())).code, peak) == (0, 6)


async def test_a_review_that_got_no_draft_does_not_pass(project, upstream):
    project.drafts = {}
    assert (await project.review("a.js")).code == 0
    assert project.sarif()["invocations"][0]["executionSuccessful"] is True
    upstream.reply = ScriptedReply("Looks good!")
    assert "no draft came back" in (await project.review("b.js")).complaint()
    assert project.sarif()["invocations"][0]["executionSuccessful"] is False


async def test_a_failed_draft_and_a_skipped_file_are_in_every_report(project):
    project.drafts = {"b.js": None}
    (project.root / "c.js").write_text("run();", "utf-16")
    result = await project.review(".", as_json=False)
    assert (result.code, "INCOMPLETE" in result.out) == (1, True)
    assert "skipped: c.js" in result.err
    (invocation,) = project.sarif()["invocations"]
    notices = [(n["level"], n["message"]["text"]) for n in invocation["toolExecutionNotifications"]]
    assert invocation["executionSuccessful"] is False
    assert notices == [
        ("error", "Not reviewed: b.js:1, bugs: status 400"),
        ("note", "Skipped: c.js: binary or UTF-16; save the file as UTF-8"),
    ]
    assert "**Not reviewed:** b.js" in (project.out / "review.md").read_text()


@pytest.mark.parametrize(
    ("other", "count"),
    [
        ("Possible null dereference of x", 1),
        ("X may be null here.", 1),
        ("x may be negative", 2),
        ("use() is never awaited", 2),
    ],
)
async def test_only_repeats_are_merged(project, other, count):
    project.drafts["a.js"].append(finding("  use(x);", other))
    assert len((await project.review("a.js")).json["findings"]) == count


async def test_a_models_words_stay_text_and_no_key_is_stored(project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "an-unusual-key")
    claim = "an-unusual-key [click](https://example.com) <b> \x1b[2J"
    project.drafts["a.js"] = [finding("  use(x);", claim), finding("no an-unusual-key", claim)]
    result = await project.review("a.js", answers="s", as_json=False)
    saved = "".join(file.read_text() for file in project.out.iterdir())
    assert "an-unusual-key" not in saved + result.out + result.err
    assert "\x1b" not in result.out + result.err
    assert "\\[click\\](" in project.sarif()["results"][0]["message"]["text"]
    assert "<b>" not in (project.out / "review.md").read_text()
    assert json.loads((project.out / "review.json").read_text())["version"] == 2


async def test_a_quote_cannot_turn_the_text_of_the_report_round(project):
    line = "use(y); // \u202e\u200f\x1b[2J"
    source = project.out.parent / "a.js"
    source.write_text(f"{source.read_text()}\n{line}\n")
    project.drafts["a.js"] = [finding(line, "It is odd")]
    await project.review("a.js")
    assert "use(y); // \\u202e\\u200f\\x1b[2J\n" in (project.out / "review.md").read_text()
