"""Verifiers and judges are measured against expected answers."""

import json
import re

import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from support.commands import hopdiff
from support.experiments import CASE, arm


async def test_a_verifier_is_measured_beside_the_gate_and_held_to_its_rule(
    spec, upstream, tmp_path
):
    def case(quote, claim, expected):
        finding = f'finding = {{ file = "a.js", quote = "{quote}", claim = "{claim}" }}'
        return f'[[case]]\nname = "{claim}"\nfiles = ["a.js"]\n{finding}\nexpected = "{expected}"'

    verdict = lambda r: "drop" if b"doubtful" in r.body else "keep"  # noqa: E731
    upstream.reply = lambda r: ScriptedReply(
        json.dumps({"verdict": verdict(r), "refutation": "No."})
    )
    cases = [("use(x);", "true", "keep"), ("use(x);", "true, doubtful", "keep")]
    cases += [("made(up);", "invented", "drop"), ("use(x);", "false, doubtful", "drop")]
    rule = '[[decision]]\narm = "v"\nmeasure = "real-kept"\nat_least = 0.95'
    command = spec("trials = 1", *(case(*c) for c in cases), arm("v", upstream), rule)
    result = await hopdiff(*command, "--json")
    rescored = await hopdiff("ab", "score", command[-1], "--match", "exact")
    assert (rescored.code, "does not save its findings" in rescored.err) == (2, True)
    assert result.json["arms"]["v"]["measures"] == {
        "real-kept-by-gate": [2, 2],
        "invented-removed-by-gate": [1, 2],
        "real-kept-by-verifier": [1, 2],
        "invented-removed-by-verifier": [1, 2],
        "real-kept": [1, 2],
        "invented-removed": [2, 2],
    }
    assert (result.code, result.json["arms"]["v"]["models"]) == (1, {"scripted": 4})
    assert (await hopdiff(*command, "--override", "Agreed on Monday")).code == 0
    assert "overridden: Agreed on Monday" in (tmp_path / "out" / "report.md").read_text()
    command[2].write_text(command[2].read_text().replace("0.95", "0.5"))
    assert "have changed" in (await hopdiff(*command)).complaint()


async def test_judges_are_measured_by_false_and_missed_blocks(summary, upstream):
    def reply(received):
        quote = (
            {"verdict": "BLOCK", "quote": "hunter2"}
            if b"hunter2" in received.body
            else {"verdict": "PASS"}
        )
        return ScriptedReply("BLOCK" if b"one word" in received.body else json.dumps(quote))

    upstream.reply = reply
    cases = [
        f'[[case]]\nname = "{e}"\ntext = "{t}"\nexpected = "{e}"'
        for t, e in [("It is hunter2", "BLOCK"), ("Hi", "pass")]
    ]
    rules = [
        f'[[decision]]\narm = "{a}"\nmeasure = "false-blocks"\nno_worse_than = "{b}"'
        for a, b in [("new", "old"), ("old", "new")]
    ]
    arms = arm("old", upstream, 'judge = "one-word"'), arm("new", upstream)
    found = await summary('trials = 2\npolicy = "No passwords."', *cases, *arms, *rules)
    assert [
        (a.measures["false-blocks"], a.measures["missed-blocks"]) for a in found.arms.values()
    ] == [((2, 2), (0, 2)), ((0, 2), (0, 2))]
    assert [decision.passed for decision in found.decisions] == [True, False]


async def test_a_judge_that_only_declines_meets_no_rule(summary, upstream):
    blocks = json.dumps({"verdict": "BLOCK", "quote": "not in the text"})
    upstream.reply = lambda r: ScriptedReply(
        "I cannot help." if r.json["model"] == "declines" else blocks, model=r.json["model"]
    )
    bars = "at_least = 0.9", 'no_worse_than = "declines"'
    rules = [f'[[decision]]\narm = "declines"\nmeasure = "real-blocked"\n{bar}' for bar in bars]
    case = '[[case]]\nname = "c"\ntext = "It is hunter2"\nexpected = "block"'
    arms = (arm(name, upstream, model=name) for name in ("declines", "guesses"))
    found = await summary('trials = 2\npolicy = "No passwords."', case, *arms, *rules)
    assert [decision.passed for decision in found.decisions] == [False, False]
    assert found.arms["declines"].unscored == 2
    assert found.arms["guesses"].measures_by_model["guesses"]["ungrounded-blocks"] == (2, 2)


async def test_near_misses_alone_can_blame_the_path(spec, upstream, tmp_path):
    def muses(received):
        line = re.search(r"if \(x\.\w+\) continue;", received.body.decode())[0]
        return ScriptedReply(f"What about `{line}` here?")

    upstream.reply = muses
    fault = 'faults = [{ kind = "replace", old = "x.skip", new = "x.skipped" }]'
    rule = '[[decision]]\narm = "a"\nmeasure = "fabricated"\nat_most = 0'
    words = spec(
        'trials = 5\nanswers = "text"', CASE, arm("a", upstream, fault), arm("b", upstream), rule
    )
    result = await hopdiff(*words, "--json")
    counts = [
        (a["fabricated"], a["unsure"], a["clean"], a["near_misses"])
        for a in result.json["arms"].values()
    ]
    assert (result.code, counts) == (0, [(0, 5, 0, [5, 5]), (0, 0, 5, [0, 5])])
    (near,) = result.json["near_miss_comparisons"]
    assert (result.json["conclusion"]["blames"], near["worse"]) == ("path", "a")
    assert near["p_adjusted"] == pytest.approx(2 * near["p_value"], abs=1e-4)
    assert (await hopdiff("ab", "score", words[-1], "--json")).json == result.json
    for name in ("report.md", "report.html"):
        assert "x.skipped" in (words[-1] / name).read_text().rpartition("Unsure")[2]
