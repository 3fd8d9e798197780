import subprocess

import pytest

from support.reviews import finding, sign_offs

BEFORE = "function save(user) {\n  requireAdmin(user);\n  write(user);\n}\n"
AFTER = BEFORE.replace("  requireAdmin(user);\n", "")


def git(*arguments):
    who = ("-c", "user.name=A", "-c", "user.email=a@example.com")
    return subprocess.run(
        ["git", *who, *arguments], check=True, capture_output=True
    ).stdout.decode()


@pytest.fixture
def change(project):
    def commit_then_edit(name, before, after):
        project.write(name, before)
        git("init", "--quiet")
        git("add", name)
        git("commit", "--quiet", "--message", "Before")
        project.write(name, after) if after is not None else (project.root / name).unlink()

    return commit_then_edit


async def review(project, diff, *options, **others):
    project.write("change.diff", diff)
    return await project.review("--diff", "change.diff", *options, **others)


async def test_it_keeps_to_what_changed(project):
    project.drafts["a.js"].append(finding("for (const x of xs) {", "Elsewhere"))
    result = await review(project, "--- a/a.js\n+++ b/a.js\n@@ -3 +3 @@\n-  old(x);\n+  use(x);\n")
    assert [s["finding"]["line"] for s in result.json["findings"]] == [3]
    assert (result.code, result.json["dropped"][0]["stage"]) == (1, "scope")


@pytest.mark.parametrize(
    "how",
    ["diff", "diff -U0", "diff --color", "diff --no-prefix", "-c diff.mnemonicPrefix=true diff"],
)
@pytest.mark.parametrize("quote", ["  requireAdmin(user);", "  write(user);"])
async def test_both_models_see_a_deleted_line(project, upstream, change, how, quote):
    change("café.js", BEFORE, AFTER)
    project.drafts = {"café.js": [finding(quote, "Anyone can save")]}
    result = await review(project, git(*how.split()), "--verify", answers="a")
    assert [b"-  requireAdmin(user);" in r.body for r in upstream.received] == [True, True]
    assert (sign_offs(result), result.json["failures"]) == ([("Anyone can save", "accepted")], [])
    (only,) = project.sarif()["results"]
    assert only["locations"][0]["physicalLocation"]["region"]["startLine"] == 2
    assert ("quote" in only["properties"]) == ("Admin" in quote)


async def test_a_finding_on_a_deleted_line_ends_when_the_line_is_back(project, change):
    change("a.js", BEFORE, AFTER)
    project.drafts["a.js"] = [finding("  requireAdmin(user);", "Anyone can save")]
    await review(project, git("diff"), answers="a")
    project.write("a.js", BEFORE + "more();\n")
    project.drafts["a.js"] = []
    assert (await review(project, git("diff"))).code == 0


async def test_one_line_deleted_in_two_hunks_is_two_findings(project, change):
    between = "".join(f"step{n}();\n" for n in range(60))
    change("a.js", BEFORE + between + BEFORE, AFTER + between + AFTER)
    project.drafts["a.js"] = [finding("  requireAdmin(user);", "Anyone can save")]
    result = await review(project, git("diff"))
    assert [s["finding"]["line"] for s in result.json["findings"]] == [2, 65]


@pytest.mark.parametrize("after", [None, ""])
async def test_a_file_that_is_deleted_or_emptied_is_reviewed(project, change, after):
    change("a.js", BEFORE, after)
    project.drafts["a.js"] = [finding("  write(user);", "Nothing saves"), finding("no();", "False")]
    result = await review(project, git("diff"), "--verify")
    assert (sign_offs(result), result.json["failures"]) == ([("Nothing saves", "unsigned")], [])


async def test_rows_that_look_like_headers_and_a_mailed_patch(project, upstream, change):
    change("q.sql", "-- a note\nselect 1;\n\nselect 2;", "++ b\nselect 1;\n\nselect 3;")
    git("commit", "--quiet", "--all", "--message", "After")
    result = await review(project, git("format-patch", "-1", "--stdout"))
    shown = upstream.last.json["messages"][-1]["content"]
    assert (result.code, shown.endswith("-select 2;\n+select 3;\n```")) == (0, True)
    assert "--- a note\n+++ b\n" in shown


async def test_every_row_of_a_long_hunk_is_shown_once(project, upstream, change):
    old, new = ("".join(f"{word}{n}();\n" for n in range(1_000)) for word in ("old", "new"))
    change("long.js", old, new)
    await review(project, git("diff"))
    shown = "".join(r.json["messages"][-1]["content"] for r in upstream.received)
    assert (shown.count("\n-old"), shown.count("\n+new")) == (1_000, 1_000)


async def test_a_diff_that_the_files_do_not_match_cannot_pass(project):
    project.drafts = {}
    result = await review(project, "--- a/a.js\n+++ b/a.js\n@@ -3 +3 @@\n-  use(x);\n+  eval(x);\n")
    assert result.code == 1
    assert result.json["failures"] == ["a.js:3: the file is not as the diff leaves it"]


@pytest.mark.parametrize(
    "diff", ["3c3\n< a\n---\n> b\n", "@@ -1 +1 @@\n-a\n+b\n", "diff --cc a.js\n@@@ -1 -1 +1 @@@\n"]
)
async def test_a_diff_that_cannot_be_read_is_refused(project, diff):
    assert "--diff: " in (await review(project, diff, "a.js")).complaint()
