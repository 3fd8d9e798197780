"""A review obeys the rules of `--config`, and loses no finding by that."""

import difflib
import json
import re

import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from support.commands import modes_in
from support.proxies import NAMES, RESTORED_NAMES, THREE_RULES
from support.reviews import PRIVATE_FILES, finding, quoting_the_private_line, sign_offs

LINE = "Please ask Zephyrine to send the order."
RULED = "--config", "rules.toml"


@pytest.fixture
def letter(project, upstream):
    """The model quotes the line as it arrived, and names the client in its claim."""

    def reply(received):
        if b"Argue that" in received.body:
            return ScriptedReply('{"verdict": "keep", "refutation": "None."}')
        line = re.search(r"Please ask (.*?) to send the order\.", received.body.decode())
        return ScriptedReply(json.dumps([finding(line[0], f"`{line[1]}` has left")]))

    project.write("a.md", f"# Notes\n\n{LINE}\n")
    project.write("rules.toml", RESTORED_NAMES)
    upstream.reply = reply
    return project


def leaks(project):
    saved = (file.read_bytes() for file in project.out.iterdir())
    sent = (received.body for received in project.upstream.received)
    return [one for one in (*sent, *saved) if b"Zephyr" in one]


@pytest.mark.parametrize("rules", [RESTORED_NAMES, NAMES])
async def test_no_value_is_sent_or_saved_and_the_finding_stands(letter, upstream, rules):
    letter.write("rules.toml", rules)
    letter.write("style.txt", "Be kind to Zephyrine, always.")
    words = "a.md", *RULED, "--verify", "--conventions", "style.txt"
    first = await letter.review(*words)
    (found,) = first.json["findings"]
    assert (found["finding"]["quote"], found["verification"]) == (LINE, "kept")
    assert (await letter.review(*words, "--match", "exact")).json["findings"] == [found]
    await letter.review(*words, answers="r")
    assert ((await letter.review(*words)).code, len(upstream.received)) == (0, 2)
    assert leaks(letter) == []


async def test_an_excerpt_that_begins_inside_a_fence(letter, upstream):
    code = "run();\n" * 330
    letter.write("a.md", f"{LINE}\n\n```js\n{code}```\n\n{LINE}\n")
    await letter.review("a.md", *RULED, "--verify")
    assert (len(upstream.received) > 2, leaks(letter)) == (True, [])


async def test_a_password_that_a_claim_repeats_without_its_name(project, upstream):
    def reply(received):
        if b"Argue that" in received.body:
            return ScriptedReply('{"verdict": "keep", "refutation": "None."}')
        line = re.search(r"Log in with the (password: )(\S+) today\.", received.body.decode())
        return ScriptedReply(json.dumps([finding(line[0], f"{line[2]} is weak")]))

    project.write("rules.toml", '[[rule]]\npreset = "secret"\nrestore = true')
    project.write("a.md", "Log in with the password: Zephyr9fK2mQ7xL4 today.\n")
    upstream.reply = reply
    result = await project.review("a.md", *RULED, "--verify")
    assert ([s["verification"] for s in result.json["findings"]], leaks(project)) == (["kept"], [])


@pytest.mark.parametrize("is_a_diff", [False, True])
@pytest.mark.parametrize("name", PRIVATE_FILES)
async def test_each_kind_of_file_under_the_shortest_config(project, upstream, name, is_a_diff):
    text, upstream.reply = PRIVATE_FILES[name], quoting_the_private_line
    project.write("rules.toml", THREE_RULES)
    project.write(name, text)
    before = text.replace("marked", "other").replace("TOKEN", "OLD_TOKEN")
    rows = difflib.unified_diff(before.splitlines(True), text.splitlines(True), name, name)
    project.write("change.diff", "".join(rows))
    words = *(["--diff", "change.diff"] if is_a_diff else [name]), *RULED, "--verify"
    result = await project.review(*words)
    assert [found["verification"] for found in result.json["findings"]] == ["kept"]
    assert (await project.review(*words)).json == result.json
    assert (len(upstream.received), leaks(project)) == (2, [])


async def test_a_sign_off_outlasts_a_run_on_other_files(letter, upstream):
    await letter.review("a.md", *RULED, answers="a")
    upstream.reply = ScriptedReply("[]")
    await letter.review("b.js", *RULED)
    assert sign_offs(await letter.review("a.md", *RULED)) == [("`Zephyrine` has left", "accepted")]
    assert leaks(letter) == []


async def test_the_rules_may_not_be_left_off(letter, upstream):
    await letter.review("a.md", *RULED)
    assert "give --config" in (await letter.review("a.md")).complaint()
    assert len(upstream.received) == 1


async def test_source_is_sent_and_reported_as_it_is(project, upstream):
    project.write("rules.toml", RESTORED_NAMES)
    project.write("a.js", "pay(Zephyrine);\n")
    project.drafts = {"a.js": [finding("pay(Zephyrine);", "It pays twice")]}
    result = await project.review("a.js", *RULED)
    assert upstream.last.json["messages"][-1]["content"] == "a.js\n```\npay(Zephyrine);\n```"
    assert "calls that sent it on: 1" in result.err
    assert "pay(Zephyrine);" in (project.out / "review.md").read_text()


async def test_a_file_that_a_rule_refuses_is_not_reviewed(project):
    project.write("rules.toml", f'{NAMES}in_code = "block"')
    project.write("a.js", "pay(Zephyrine);\n")
    project.drafts = {}
    result = await project.review("a.js", "b.js", *RULED)
    assert (result.code, project.drafted, leaks(project)) == (1, ["b.js"], [])
    assert result.json["failures"][0].startswith('a.js:1, bugs: not sent: rule "clients"')


async def test_the_folder_is_private(project, open_umask):
    await project.review("a.js", "--out", "made/here")
    assert modes_in(project.root / "made") == {0o700, 0o600}


async def test_a_folder_that_has_other_uses_keeps_its_mode(project):
    project.root.chmod(0o755)
    for _ in range(2):
        await project.review("a.js", "--out", ".")
    assert project.root.stat().st_mode & 0o777 == 0o755
