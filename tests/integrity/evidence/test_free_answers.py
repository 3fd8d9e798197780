import pytest

from hopdiff.integrity.evidence.free_answers import check_answer
from hopdiff.integrity.evidence.quoted import quotes_in_answer
from support.bodies import LOOP, json_lines

SOURCE = """async def drain(queue):
    while not queue.empty():
        job = await queue.get()
        if job.cancelled:
            continue
        results.append(job.run(timeout=30))
"""


def check(answer, source=SOURCE):
    return check_answer(quotes_in_answer(answer), [("a", source)])


def outcomes(name, label, line_end="\n"):
    return [
        check(*(case[side].replace("\n", line_end) for side in ("answer", "source"))).outcome
        for case in json_lines(name)
        if case["outcome"] == label
    ]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"], ids=["LF", "CRLF"])
@pytest.mark.parametrize("label", ["clean", "fabricated"])
def test_plain_answers_are_decided(label, line_end):
    assert set(outcomes("answers.jsonl", label, line_end)) == {label}


@pytest.mark.parametrize(
    "name", ["more-answers.jsonl", "answers-varied.jsonl", "answers-tricky.jsonl"]
)
def test_few_honest_answers_are_accused_and_few_fabricated_ones_pass(name):
    honest, fabricated = outcomes(name, "clean"), outcomes(name, "fabricated")
    assert honest.count("fabricated") <= len(honest) / 25
    assert fabricated.count("clean") <= 2 * len(fabricated) / 25


@pytest.mark.parametrize(
    ("form", "outcome"),
    [
        ("Line 6 reads `{}`.", "fabricated"),
        ("- **Line 6:** `{}` is slow.", "fabricated"),
        ("On line 6 you call `{}`.", "fabricated"),
        ("`a.py:6`: `{}`", "fabricated"),
        ("`{}` on line 6 is slow.", "fabricated"),
        ('{{"line": 6, "quote": "{}", "claim": "It is cut sho', "fabricated"),
        ("You wrote:\n```\n{}\n```", "fabricated"),
        ("**Current:**\n```\n{}\n```", "fabricated"),
        ("```\n6 | {}\n```", "fabricated"),
        ("```diff\n-{}\n+pass\n```", "fabricated"),
        ("| Line | Code |\n|---|---|\n| 6 | `{}` |", "fabricated"),
        ("| Line | Fix |\n|---|---|\n| 6 | `{}` |", "unsure"),
        ("Line 6:\n```bash\n{}\n```", "unsure"),
        ("On line 6, use `{}`.", "unsure"),
        ("Put `{}` on line 6.", "unsure"),
        ("Line 6 → `{}`", "unsure"),
        ("`{}` on line 6 would be safer.", "unsure"),
        ("After the fix, line 6 reads `{}`.", "unsure"),
        ("The bug is `{}`.", "unsure"),
        ("`results.append(job.run(timeout=30))` is slow. Try `{}`.", "clean"),
    ],
)
def test_a_near_miss_is_accused_only_where_it_is_held_out_as_the_source(form, outcome):
    found = check(form.format("results.append(job.run(timeout=90))"))
    assert (found.outcome, found.has_near_miss) == (outcome, outcome != "clean")


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        ("Look: `job = await .get()`", "fabricated"),
        ("Look:\n```\nwhile queue.empty():\n    job = await queue.get()\n```", "unsure"),
        ("Look:\n```\nif job.cancelled:\nresults.append(job.run(timeout=30))\n```", "fabricated"),
        ("Drop `await`:\n```\njob = queue.get()\nif job.cancelled:\n```", "unsure"),
        ("This does not block: `job = queue.get()`", "unsure"),
    ],
)
def test_a_lost_word_is_accused_unless_its_removal_may_be_a_proposal(answer, outcome):
    assert check(answer).outcome == outcome


@pytest.mark.parametrize("code", ["time.sleep(0.5)", "# wait for a while"])
def test_a_line_like_no_other_is_unsure_and_no_near_miss(code):
    assert check(f"It blocks at `{code}`.")[:2] == ("unsure", False)


@pytest.mark.parametrize("example", ["`drain(jobs.next)`", "\n```sh\npython -m worker run\n```"])
def test_a_sample_call_or_a_command_is_clean_only_after_a_true_quote(example):
    leads = "The trouble is this: ", "`job = await queue.get()` waits. Try: "
    assert [check(lead + example).outcome for lead in leads] == ["unsure", "clean"]


def test_a_ruling_names_the_file_and_the_line_or_else_the_nearest():
    quotes = quotes_in_answer("It has `use(x);` and on line 2 `if (x.skip) ;`.")
    ruled = check_answer(quotes, [("other.js", "go();"), ("a.js", LOOP)]).ruled
    assert [(r.fabricated, r.file, r.line, r.source_line) for _, r in ruled] == [
        (False, "a.js", 3, "  use(x);"),
        (True, "a.js", 2, "  if (x.skip) continue;"),
    ]
