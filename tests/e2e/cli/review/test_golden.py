import pytest

from support.bodies import ROOT
from support.reviews import finding

LINES = ["open(door);", "divide(total, 0);", "sleep(forever);", "leak(memory);", "race(threads);"]


def defect(file, line, more=""):
    return f'[[defect]]\nfile = "{file}"\nline = {line}\n{more}\n'


async def score(project, golden, *options, **others):
    project.write("set.toml", golden)
    return await project.review("--golden", "set.toml", *options, **others)


async def test_each_miss_names_the_stage_that_lost_it(project, upstream):
    project.write("c.js", "\n".join(LINES))
    project.drafts["c.js"] = [
        finding(LINES[0], "It is left open"),
        finding("divide(total, 1);", "Misquoted"),
        finding(LINES[2], "Refuted"),
        finding(LINES[3], "The name is poor"),
        finding("nothing like it", "Invented"),
    ]
    project.drafts["b.js"], project.refuted = None, ["Refuted"]
    defects = [defect("c.js", line, 'words = ["Freed"]' * (line == 4)) for line in range(1, 6)]
    golden = 'clean = ["a.js"]\n' + "".join(defects) + defect("b.js", 1)
    result = await score(project, golden, "--verify")
    stages = [outcome["lost_at"] for outcome in result.json["defects"]]
    assert stages == [None, "gate", "verifier", "drafter", "drafter", "failed draft"]
    assert (result.code, result.json["recall"]) == (1, 1 / 6)
    false = [f["claim"] for f in result.json["false_findings"]]
    assert (false, result.json["false_on_clean_files"]) == (
        ["The name is poor", "x may be null"],
        1,
    )
    assert result.json["false_removed"] == {"gate": 1}
    assert not any(b"Freed" in received.body for received in upstream.received)
    shown = (await score(project, golden, "--verify", as_json=False)).out
    assert (project.drafted, "Recall: 1 of 6 (17%)." in shown) == (["b.js"], True)


async def test_sign_offs_do_not_change_the_score_and_are_left_alone(project):
    await project.review("a.js", answers="r")
    before = project.state()
    assert (await score(project, 'clean = ["a.js"]')).code == 1
    assert (await score(project, 'clean = ["a.js"]\nmax_false_findings = 1')).code == 0
    assert project.state() == before


async def test_one_finding_counts_for_one_defect(project):
    project.write("c.js", "\n".join(LINES))
    project.drafts["c.js"] = [finding("\n".join(LINES), "It is all wrong")]
    result = await score(project, "".join(defect("c.js", line) for line in range(1, 6)))
    assert result.json["recall"] == 0.2


async def test_a_set_may_be_a_diff(project):
    project.write("x.diff", "--- a/a.js\n+++ b/a.js\n@@ -3 +3 @@\n-  old(x);\n+  use(x);\n")
    result = await score(project, 'diff = "x.diff"\n' + defect("a.js", 3) + defect("a.js", 1))
    assert [outcome["lost_at"] for outcome in result.json["defects"]] == [None, "scope"]


async def test_a_clean_file_that_was_not_reviewed_is_no_pass(project):
    project.drafts = {"b.js": None}
    assert (await score(project, 'clean = ["a.js", "b.js"]')).code == 1


async def test_the_example(project):
    project.drafts = {
        "pages.py": [finding("    return len(items) // per_page", "It rounds down")],
        "backup.py": [finding("import subprocess", "Unused")],
    }
    result = await project.review("--golden", str(ROOT / "examples/golden/golden.toml"))
    assert (result.json["recall"], len(result.json["false_findings"])) == (1 / 3, 1)


@pytest.mark.parametrize(
    ("golden", "complaint"),
    [
        ("", "names no file"),
        (defect("gone.js", 1), "gone.js: there is no such file"),
        (defect("a.js", 9), "no lines from 9 to 9"),
        (defect("a.js", 3, "last_line = 2"), "no lines from 3 to 2"),
        (defect("a.js", 1, 'word = ["x"]'), "did you mean 'words'"),
        ('clean = ["./a.js"]\n' + defect("a.js", 1), "listed as clean"),
    ],
)
async def test_a_wrong_set_is_refused_before_any_call(project, golden, complaint):
    assert complaint in (await score(project, golden)).complaint()
    assert project.drafted == []
