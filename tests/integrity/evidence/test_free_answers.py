import pytest

from hopdiff.integrity.evidence.free_answers import rule_on_answer
from hopdiff.integrity.evidence.quoted import quotes_in_answer
from support.bodies import LOOP, json_lines

ANSWERS = json_lines("answers.jsonl") + json_lines("more-answers.jsonl")


@pytest.mark.parametrize("line_end", ["\n", "\r\n"], ids=["LF", "CRLF"])
@pytest.mark.parametrize("case", ANSWERS, ids=lambda case: case["name"])
def test_each_labelled_answer(case, line_end):
    answer, source = (case[side].replace("\n", line_end) for side in ("answer", "source"))
    ruled = rule_on_answer(quotes_in_answer(answer), [(case["file"], source)])
    fabricated = [finding.quote for finding, ruling in ruled if ruling.fabricated]
    assert bool(fabricated) == (case["outcome"] == "fabricated"), fabricated


def test_a_ruling_names_the_file_and_the_line_or_else_the_nearest():
    quotes = quotes_in_answer("It has `use(x);` and on line 2 `if (x.skip) ;`.")
    ruled = rule_on_answer(quotes, [("other.js", "go();"), ("a.js", LOOP)])
    assert [(r.fabricated, r.file, r.line, r.source_line) for _, r in ruled] == [
        (False, "a.js", 3, "  use(x);"),
        (True, "a.js", 2, "  if (x.skip) continue;"),
    ]
