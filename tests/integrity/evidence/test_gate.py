import json

import pytest

from hopdiff.ab_runs import Finding, gate
from hopdiff.integrity import InputError
from hopdiff.integrity.evidence.findings import read_findings

SOURCE = "for (const x of xs) {\n  if (x.skip) continue;\n\n  use(x);\n}\n  use(x);\n"
ONE = {"file": "a.js", "line": 4, "quote": "x", "claim": "c"}


@pytest.fixture
def rule(tmp_path):
    (tmp_path / "root").mkdir()
    (tmp_path / "root" / "a.js").write_bytes(
        b"\xef\xbb\xbf" + SOURCE.replace("\n", "\r\n").encode()
    )

    def run(quote, line=None, match="exact", file="a.js", **more):
        return gate([Finding(file, line, quote, **more)], tmp_path / "root", match)[0]

    return run


@pytest.mark.parametrize(
    ("quote", "match"),
    [
        ("for (const x of xs) {", "exact"),
        ("  if (x.skip) continue;\n", "exact"),
        ("  if (x.skip) continue;\r\n\r\n  use(x);", "exact"),
        ("\n  use(x);\n}", "exact"),
        ("if (x.skip) continue; ", "trimmed"),
        ("\n  if (x.skip) continue;", "trimmed"),
        ("2:   if (x.skip) continue;", "trimmed"),
        ("     2\t  if (x.skip) continue;\n     3\t\n     4\t  use(x);", "trimmed"),
        ("2→  if (x.skip) continue;", "trimmed"),
        ("x.skip", "partial"),
        ("if (x.skip) continue", "partial"),
        ("if(x.skip)continue;", "partial"),
        ("if (x.skip) continue;\nuse(x);", "partial"),
        ("if (x.skip) ;", "absent"),
        ("for (const x of xs) {\n  use(x);", "absent"),
        ("  IF (x.skip) continue;", "absent"),
        (" ", "absent"),
    ],
)
def test_how_well_a_quote_fits(rule, quote, match):
    assert (rule(quote).match, rule(quote).accepted) == (match, match == "exact")
    assert rule(quote, match="trimmed").accepted == (match in ("exact", "trimmed"))


def test_the_line_is_a_hint_and_the_true_one_is_reported(rule):
    assert [rule("  use(x);", hint).line for hint in (1, 4, 6, 99, None)] == [4, 4, 6, 6, 4]


@pytest.mark.parametrize(
    ("quote", "line", "accepted"),
    [("}", 5, True), ("5: }", 5, True), ("}", 4, False), ("}", None, False), (";", 2, False)],
)
def test_a_quote_with_no_word_must_be_at_its_line(rule, quote, line, accepted):
    ruling = rule(quote, line, "trimmed")
    assert (ruling.accepted, ruling.fabricated) == (accepted, not accepted)


def test_a_missing_word_that_is_there_refutes_the_finding(rule):
    assert rule("if (x.skip)", missing="continue").fabricated
    assert not rule("  if (x.skip) continue;", missing="continue").accepted
    assert rule("  if (x.skip) continue;", missing="tin").accepted
    assert rule("  use(x);", missing="continue").accepted


@pytest.mark.parametrize(
    ("quote", "match"),
    [
        ("`if (x.skip) continue;`", "trimmed"),
        ("```js\n  if (x.skip) continue;\n```", "trimmed"),
        ("+  if (x.skip) continue;", "trimmed"),
        ("Line 2: if (x.skip) continue;", "trimmed"),
        ("if (x.skip) continue; // <-- here", "trimmed"),
        ("```\n2 | if (x.skip) continue;  # ← this\n```", "trimmed"),
        ("if (x.skip) continue; // BUG", "partial"),
        ("for (const x of xs) {\n  ...\n  use(x);", "partial"),
        ("for (const x of xs) { … }", "partial"),
        ("if (x.skip) ...", "partial"),
        ("for (const x of xs) {\\n  if (x.skip) continue;", "partial"),
        ("   if (x.skip) continue;\n-  old(x);\n+  use(x);", "partial"),
        ("if (x.skip) continue;\n   ^^^^^^ here", "partial"),
        ("`if (x.skip) ;` ", "absent"),
        ("if (x.skip) ; // <-- here", "absent"),
        ("for (const x of xs) {\n  ...\n  drop(x);", "absent"),
        ("// use(x);\n// twice", "absent"),
        ("Line 2: `if (x.skip) continue;`", "partial"),
        ("Line 2: `if (x.skip) ;`", "absent"),
        ("Line 3 - use(x);", "trimmed"),
        ("[3] use(x);", "trimmed"),
        ("use(x); (line 3)", "partial"),
        ("“use(x);”", "partial"),
        ('"if (x.skip) ;"', "absent"),
        ("<code>use(x);</code>", "partial"),
        ("if (x.skip) **continue**;", "partial"),
        ("@@ -2,1 +2,2 @@\n+  use(x);", "partial"),
        ("if (x.skip) continue;\n// <-- here\nuse(x);", "partial"),
    ],
)
def test_an_honest_quote_with_marks_or_gaps_is_no_fabrication(rule, quote, match):
    assert (rule(quote).match, rule(quote).fabricated) == (match, match == "absent")


@pytest.mark.parametrize(
    ("claim", "is_refuted"),
    [
        ("`continue` is missing, so nothing is skipped.", True),
        ("Missing continue statement.", True),
        ("The if statement has no continue.", True),
        ("The if lacks a `continue;` after the condition.", True),
        ("The continue keyword was dropped", True),
        ("It doesn't have a continue here.", True),
        ("Missing `continue` makes the check useless.", True),
        ("The missing continue leads to wrong totals.", True),
        ("Missing continue statement results in double counting.", True),
        ("The `continue` is missing because of a typo.", True),
        ("The author forgot to write continue.", True),
        ("Should add continue after the condition.", True),
        ("There is no `skip` in the Item type.", False),
        ("`skip` is not present in older items.", False),
        ("`break` is missing.", False),
        ("It throws when `x` is missing.", False),
        ("A missing `skip` counts as false.", False),
        ("There is no null check before continue.", False),
        ("Missing braces around continue.", False),
    ],
)
def test_so_does_a_claim_that_says_so_in_words(rule, claim, is_refuted):
    assert rule("  if (x.skip) continue;", claim=claim).fabricated == is_refuted


def test_a_rejection_shows_the_nearest_real_line(rule):
    assert (rule("if (x.skip) ;").line, rule("if (x.skip) ;").source_line) == (
        2,
        "  if (x.skip) continue;",
    )


def test_no_file_outside_the_root_is_read(rule, tmp_path):
    (tmp_path / "a.js").write_text("  use(x);\n  secret(x);")
    (tmp_path / "root" / "link.js").symlink_to(tmp_path / "a.js")
    for name in ("../a.js", "..\\a.js", str(tmp_path / "a.js"), "link.js"):
        ruling = rule("  use(x);", file=name)
        assert (ruling.reason, ruling.source_line) == ("the file is outside the root", None)
    for name in ("", ".", "b.js", "a\0.js", "x" * 5_000):
        assert not rule("  use(x);", file=name).accepted
    for name in ("./a.js", "/a.js", "/path/to/a.js", "a.js:4", str(tmp_path / "root" / "a.js")):
        assert rule("  use(x);", file=name).accepted


@pytest.mark.parametrize(
    "text",
    [
        json.dumps([ONE, ONE]),
        json.dumps({"findings": [ONE, ONE]}, indent=2).replace("\n", "\r\n"),
        f"\ufeff{json.dumps(ONE)}\n\n{json.dumps(ONE | {'line': '4'})}\n",
        f"Look at rows[1] and a = [] in {{this}}:\n```json\n{json.dumps([ONE, ONE])}\n```\nDone.",
        f'Try {{"a": 1, b}}, [{{"a": 2}}]. As {{"findings": [...]}}: {json.dumps([ONE] * 2)}',
        f'{{"quote": "draft"}}\nWait, I misread. Here it is again:\n{json.dumps([ONE, ONE])}',
        f'Draft: [{{"quote": "no"}}]\nFinal answer: {json.dumps([ONE, ONE])}',
        f'{{"quote": "no"}}\n</think>\nFirst: {json.dumps(ONE)} Second: {json.dumps(ONE)}',
        f"{json.dumps(ONE)}\nSorry, one more:\n```json\n{json.dumps(ONE)}\n```",
        f"{json.dumps(ONE)}\nActually, there is a second problem:\n{json.dumps(ONE)}",
        f"{json.dumps([ONE, ONE])}\nThe fix is actually to return this:\n[]",
        f'Draft:\n{{"quote": "no"}}\nAnswer:\n{json.dumps([ONE, ONE])}',
        f'<think>{{"quote": "no"</think>{json.dumps([ONE, ONE | {"line": "4-6"}])}',
    ],
)
def test_findings_as_people_and_models_write_them(text):
    assert read_findings(text) == [Finding(**ONE)] * 2


@pytest.mark.parametrize("text", ["[]", '{"findings": []}', "```json\n[ ]\n```"])
def test_an_empty_list_is_an_answer(text):
    assert read_findings(text) == []


@pytest.mark.parametrize(
    "text",
    [
        "",
        "All fine, a = [].",
        "{}",
        '{"ok": 1}',
        json.dumps([ONE, ONE])[:-20],
        json.dumps([ONE])[:-1],
        f"{json.dumps(ONE)}\nI retract that: the line is fine.",
    ],
)
def test_what_is_cut_short_or_not_findings_is_unreadable(text):
    with pytest.raises(InputError):
        read_findings(text)
