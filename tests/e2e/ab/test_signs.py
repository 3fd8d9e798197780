"""Arms that differ in something other than their quotes."""

import json

import pytest
from aiohttp import web

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.writing import ScriptedCall
from support.bodies import ask, encode
from support.commands import hopdiff
from support.counted import prose
from support.experiments import CASE, arm

MODEL = "gpt-4o"


@pytest.fixture
def arms(upstream):
    def two(routed, direct, api="openai-chat", more=""):
        upstream.reply = lambda received: routed() if "via" in received.headers else direct
        router = arm("router", upstream, f"headers.via = 'r'\n{more}", api, MODEL)
        return router, arm("direct", upstream, model=MODEL)

    return two


def says(tokens=12_285, text="[]", model=MODEL, **more):
    return ScriptedReply(text, model=model, input_tokens=tokens, **more)


@pytest.mark.parametrize(
    ("routed", "options", "blames", "words"),
    [
        (says(5_963), {}, "path", "6,322 (51%) are lost. "),
        (says(5_963), {"api": "gemini"}, "path", "raises context.lost in 5/5"),
        (says(13_785), {}, "path", "1,500 (11%) are lost or added"),
        (says(12_600), {}, None, "no trial fabricated"),
        (says(15_000), {"api": "gemini"}, None, "no trial fabricated"),
        (says(5_963), {"more": "prompt = 'Audit.'"}, None, "also differ in prompt"),
        (says(model="gpt-4o-mini"), {}, "path", "answered by gpt-4o-mini"),
        (says(model="openai/gpt-4o-2024-08-06"), {}, None, "no trial fabricated"),
        (says(text=""), {}, "path", "raises reply.empty in 5/5"),
    ],
)
async def test_what_a_router_does_steadily(summary, arms, tmp_path, routed, options, blames, words):
    (tmp_path / "a.js").write_text(prose(10_000))
    found = await summary("trials = 5", CASE, *arms(lambda: routed, says(), **options))
    assert (found.conclusion.blames, words in found.conclusion.text) == (blames, True)


@pytest.mark.parametrize("tokens", [5_963, 90_000])
async def test_an_arm_that_gives_no_count_does_not_clear_itself(summary, arms, tmp_path, tokens):
    (tmp_path / "a.js").write_text(prose(10_000))
    rule = '[[decision]]\narm = "direct"\nmeasure = "context.lost"\nat_most = 0\n'
    found = await summary("trials = 5", CASE, *arms(lambda: says(tokens), says(0)), rule)
    assert (found.conclusion.blames, found.passed) == (None, False)


async def test_a_gap_is_reported_and_not_blamed_if_both_arms_invent(summary, arms):
    invention = json.dumps({"quote": "made up"})
    found = await summary(CASE, *arms(lambda: says(5_000, invention), says(300, invention)))
    assert found.conclusion.blames == "model"
    assert "4,700 (94%) are added" in found.conclusion.text


async def test_a_replay_that_ends_in_calls_is_settled_by_its_tokens(spec, arms, proxy, tmp_path):
    running = await proxy()
    await running.post(encode(ask(prose(10_000))))
    await running.stop()
    case = f'[[case]]\nname = "turn"\nexchange = "{running.exchanges[-1].id}"\ncorrect_if = "dusk"'
    cut, whole = (
        says(tokens, "", tool_calls=(ScriptedCall("note", {"at": time}),))
        for tokens, time in [(5_963, "noon"), (12_285, "dusk")]
    )
    rule = '[[decision]]\narm = "{}"\nmeasure = "context.lost"\nat_most = 0\n'
    rules = rule.format("router"), rule.format("direct")
    found = (
        await hopdiff(*spec("trials = 4", case, *arms(lambda: cut, whole), *rules), "--json")
    ).json
    assert [counts["unscored"] for counts in found["arms"].values()] == [4, 4]
    assert found["conclusion"]["blames"] == "path"
    assert "answers wrongly in 4/4" in found["conclusion"]["text"]
    assert [decision["passed"] for decision in found["decisions"]] == [False, True]
    assert (await hopdiff("ab", "score", tmp_path / "out", "--json")).json == found


async def test_a_failed_call_counts_if_it_raised_an_alert(summary, arms):
    both = arms(lambda: web.json_response({"error": {"message": "overloaded"}}), says(300))
    found = await summary("trials = 5", CASE, *both)
    assert (found.arms["router"].errors, found.conclusion.blames) == (5, "path")
    assert "reply.malformed in 5/5" in found.conclusion.text
