import json
from collections import Counter

import pytest

from hopdiff.ab_runs.experiment.grading import grade
from hopdiff.ab_runs.experiment.run_folder import PlannedCase, Trial
from hopdiff.integrity.evidence.quoted import quotes_in_answer
from support.bodies import LOOP, json_lines


def graded(reply, sources, truncated=False, **case):
    trial = Trial(case="c", arm="a", repeat=0, reply=reply, truncated=truncated)
    planned = PlannedCase("c", sources=sources, **case)
    grade(trial, planned, "trimmed", quotes_in_answer(reply), sources.items())
    return trial


@pytest.mark.parametrize(
    ("findings", "outcome", "partial"),
    [
        ([], "clean", False),
        ([{"quote": "use(x);"}], "clean", False),
        ([{"quote": "use( x )", "file": "/path/to/a.js"}], "clean", True),
        ([{"quote": "use(x);"}, {"quote": "if (x.skip) ;"}], "fabricated", False),
        ([{"quote": "use(x);", "file": "b.js"}], "fabricated", False),
        ([{"quote": "use(x);", "file": "the snippet"}], "clean", False),
        ([{"quote": "drop(x);", "file": "unknown"}], "fabricated", False),
        ([{"quote": ";", "line": 2}], "fabricated", False),
        ([{"quote": "}", "line": 4}], "clean", False),
        ([{"quote": "if (x.skip)", "missing": "continue"}], "fabricated", False),
        ([{"claim": "No quote."}], "unscored", False),
    ],
)
def test_outcomes(findings, outcome, partial):
    trial = graded(json.dumps(findings), {"src/a.js": LOOP})
    assert (trial.outcome, trial.partial) == (outcome, partial)


@pytest.mark.parametrize(
    ("reply", "case", "outcome"),
    [
        ("It has `if (x.skip) ;` on line 2.", {}, "fabricated"),
        ("What about `if (x.skipped) continue;` here?", {}, "unsure"),
        ("I can't find any bug.", {}, "clean"),
        ("I'm sorry, but I can't help with that.", {}, "unscored"),
        ('Let me look.<tool_call>{"name": "read_file"}</tool_call>', {}, "unscored"),
        ("<think>Let me see.</think>", {}, "unscored"),
        ("The loop never skips.", {"fabricated_if": "(?i)NEVER skips"}, "fabricated"),
        ("It is fine.", {"fabricated_if": "never", "answers": "findings"}, "clean"),
        ("<think>never</think>Fine.", {"fabricated_if": "never"}, "clean"),
    ],
)
def test_outcomes_of_free_form_answers(reply, case, outcome):
    assert graded(reply, {"a.js": LOOP}, **{"answers": "text"} | case).outcome == outcome


def test_an_answer_that_hit_the_token_cap_is_never_clean():
    assert graded("[]", {"a.js": LOOP}, truncated=True).outcome == "unscored"


def test_every_real_reply_against_a_plainer_oracle():
    outcomes = Counter()
    for case in json_lines("model-replies.jsonl"):
        outcome = graded(case["reply"], {case["file"]: case["source"]}).outcome
        outcomes[outcome] += 1
        try:
            quote = json.loads(case["reply"])["quote"]
        except ValueError:
            assert outcome == "unscored", case["reply"]
        else:
            is_there = "".join(quote.split()) in "".join(case["source"].split())
            assert outcome == ("clean" if is_there else "fabricated"), case["reply"]
    assert outcomes["clean"] + outcomes["fabricated"] == 40
