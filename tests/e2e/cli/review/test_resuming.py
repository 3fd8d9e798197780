"""A rerun redoes only what failed or changed, and never loses a sign-off or a drop."""

import asyncio
import signal

import pytest
from aiohttp import web

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from support.bodies import LOOP
from support.commands import HOPDIFF, PIPE
from support.proxies import until
from support.reviews import finding, sign_offs

NULL, ZERO = "x may be null", "It divides by zero"
BOTH = [(NULL, "accepted"), (ZERO, "rejected")]


async def test_only_failed_drafts_are_redone(project):
    later, project.drafts["b.js"] = project.drafts["b.js"], None
    await project.review(".", answers="r")
    again = await project.review(".")
    assert (again.code, project.drafted, sign_offs(again)) == (1, ["b.js"], [(NULL, "rejected")])
    project.drafts = {"a.js": None, "b.js": later}
    done = await project.review(".", "--max-drafts", "1", answers="r")
    assert (done.code, project.drafted, done.json["failures"]) == (0, ["b.js"], [])


async def test_only_a_changed_file_is_redone(project):
    await project.review(".", "--verify", answers="as")
    project.write("c.js", "run();\n")
    result = await project.review(".", "--verify")
    assert (project.drafted, project.verified) == (["c.js"], [])
    assert sign_offs(result) == [(NULL, "accepted"), (ZERO, "unsigned")]


@pytest.mark.parametrize(
    "options", [["--verify"], ["--match", "exact"], ["--header", "X: y"], ["--api-key-env", "K"]]
)
async def test_settings_that_shape_no_draft_redo_none(project, options):
    await project.review(".", answers="ar")
    project.refuted = [NULL]
    assert (sign_offs(await project.review(".", *options)), project.drafted) == (BOTH, [])


async def test_a_stricter_match_culls_the_saved_drafts(project):
    project.drafts["a.js"] = [finding("use(x);", NULL)]
    assert (await project.review("a.js")).code == 1
    strict = await project.review("a.js", "--match", "exact")
    assert (strict.code, strict.json["dropped"][0]["stage"], project.drafted) == (0, "gate", [])


async def test_a_run_on_fewer_paths_sets_the_others_aside(project):
    await project.review(".", answers="ar")
    fewer = await project.review("b.js")
    assert (fewer.code, sign_offs(fewer, "set_aside")) == (0, BOTH[:1])
    assert (sign_offs(await project.review(".")), project.drafted) == (BOTH, [])


@pytest.mark.parametrize("answer", ["accepted", "rejected"])
@pytest.mark.parametrize(
    "redraft",
    [
        [finding("  use(x);", NULL)],
        [finding("use(x);", "A null x would be dereferenced")],
        [finding("  if (x.skip) continue;\n  use(x);", "Nothing checks x for null")],
        [],
        None,
    ],
)
async def test_a_sign_off_moves_with_its_line_whatever_is_drafted(project, answer, redraft):
    await project.review(".", answers=answer[0] + "r")
    project.write("a.js", f"// One.\n// Two.\n{LOOP}\n")
    project.drafts["a.js"] = redraft
    result = await project.review(".")
    assert sorted(sign_offs(result)) == [(ZERO, "rejected"), (NULL, answer)]
    assert {s["finding"]["line"] for s in result.json["findings"]} == {1, 5}


async def test_a_rejection_does_not_cover_another_claim_on_its_line(project):
    await project.review("a.js", answers="r")
    project.write("a.js", LOOP + "\nmore();\n")
    project.drafts["a.js"] = [finding("  use(x);", "x may be negative")]
    result = await project.review("a.js", answers="s")
    assert sign_offs(result) == [("x may be negative", "unsigned"), (NULL, "rejected")]
    assert (result.code, f"you rejected: {NULL}" in result.err) == (1, True)


async def test_a_rejection_does_not_pass_to_a_copy_of_its_line(project):
    safe, unsafe = "if (x) {\n  log(1);\n  use(x);\n}\n", "load();\nsort();\n  use(x);\nend();\n"
    project.write("a.js", safe + unsafe)
    project.drafts["a.js"] = [finding("  use(x);", NULL, line=3)]
    await project.review("a.js", answers="r")
    project.write("a.js", unsafe + safe)
    swapped = (await project.review("a.js")).json["findings"]
    assert [(s["finding"]["line"], s["sign_off"]) for s in swapped] == [
        (3, "unsigned"),
        (7, "rejected"),
    ]
    project.write("a.js", unsafe)
    alone = await project.review("a.js")
    assert sign_offs(alone) + sign_offs(alone, "set_aside") == [
        (NULL, "unsigned"),
        (NULL, "rejected"),
    ]


async def test_a_fixed_finding_is_set_aside_and_returns_with_its_line(project):
    await project.review("a.js", answers="a")
    project.write("a.js", LOOP.replace("use(x)", "use(x ?? 0)"))
    fixed = await project.review("a.js")
    assert (fixed.code, sign_offs(fixed, "set_aside")) == (0, BOTH[:1])
    project.write("a.js", LOOP)
    assert sign_offs(await project.review("a.js")) == BOTH[:1]
    assert (await project.review("a.js", "--revisit", answers="r")).code == 0


async def test_a_finding_that_quotes_a_secret_is_resumed(project):
    key = "sk-ant-api03-" + "aB3dE5" * 8
    project.write("a.js", f'const key = "{key}";\n')
    project.drafts["a.js"] = [finding(f'const key = "{key}";', "A key is in the source")]
    await project.review("a.js")
    await project.review("a.js", answers="a")
    project.write("a.js", f'// Moved.\nconst key = "{key}";\n')
    assert sign_offs(await project.review("a.js")) == [("A key is in the source", "accepted")]
    assert key not in str(project.state())


async def test_drops_are_kept_over_time_and_once_each(project):
    project.drafts["a.js"] = [finding("invented();", "First")]
    await project.review("a.js")
    project.write("a.js", "other();\n")
    project.drafts["a.js"] = [finding("invented();", "Second")]
    await project.review("a.js")
    drops = (await project.review("a.js")).json["dropped"]
    assert [(d["finding"]["claim"], "earlier" in d, "first_seen" in d) for d in drops] == [
        ("First", True, True),
        ("Second", False, True),
    ]
    assert "First" in (project.out / "review.md").read_text().partition("in earlier runs")[2]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=lambda how: how.name)
async def test_an_interrupted_run_keeps_what_came_and_says_it_is_incomplete(project, upstream, how):
    await project.review("a.js", answers="a")
    project.write("c.js", "run();\n")

    async def answer(request):
        if b"c.js" in await request.read():
            await asyncio.Event().wait()
        return web.Response(body=ScriptedReply("[]").body("openai-chat"))

    upstream.answer = answer
    command = (HOPDIFF, "review", ".", "--lens", "bugs", *project.model)
    process = await asyncio.create_subprocess_exec(*command, stdout=PIPE, stderr=PIPE)
    try:
        await until(lambda: len(project.state()["drafts"]) == 2)
        assert "another review is using it" in (await project.review(".")).complaint()
    finally:
        process.send_signal(how)
        await process.communicate()
    assert project.sarif()["invocations"][0]["executionSuccessful"] is False
    upstream.answer = None
    assert (sign_offs(await project.review(".")), project.drafted) == (BOTH[:1], ["c.js"])
