"""A run obeys the rules of `--config` in every arm, and its verdicts stay true."""

import asyncio
import json
import re

import pytest

from hopdiff.ab_runs import run_experiment
from hopdiff.ab_runs.scripted_replies import ScriptedReply
from support.bodies import ALL_APIS, LOOP, ask
from support.commands import hopdiff_here, modes_in
from support.experiments import CASE, arm
from support.proxies import BLOCK, DROP_CONTINUE, NAMES, RESTORED_NAMES, THREE_RULES
from support.reviews import PRIVATE_FILES, quoting_the_private_line

LETTER = "# Notes\n\nPlease ask Zephyrine to continue with the order.\n"
LETTER_CASE = '[[case]]\nname = "letter"\nfiles = ["a.md"]\n'


def line_in(received):
    return re.search(r"Please ask [^.]*\.", received.body.decode())[0]


def quoting(received):
    return ScriptedReply(json.dumps({"quote": line_in(received), "claim": "It is vague."}))


@pytest.fixture
def run(spec, upstream, tmp_path):
    (tmp_path / "a.md").write_text(LETTER)
    upstream.reply = quoting

    async def run(rules, *parts, trials=1, options=()):
        (tmp_path / "rules.toml").write_text(rules or "")
        config = ("--config", tmp_path / "rules.toml") if rules else ()
        words = *spec(f"trials = {trials}", *parts), *config, *options, "--json"
        return await asyncio.to_thread(hopdiff_here, *words)

    return run


def counts(result, key):
    return [own[key] for own in result.json["arms"].values()]


def leaks(upstream, tmp_path):
    saved = (file.read_bytes() for file in (tmp_path / "out").iterdir())
    return [one for one in (*(r.body for r in upstream.received), *saved) if b"Zephyr" in one]


@pytest.mark.parametrize("send", ["fenced", "tool-result"])
@pytest.mark.parametrize("api", ALL_APIS)
async def test_a_stand_in_is_no_fabrication_and_the_broken_arm_is_broken(
    run, upstream, tmp_path, api, send
):
    arms = arm("whole", upstream, "stream = true", api), arm("broken", upstream, DROP_CONTINUE, api)
    parts = f'{LETTER_CASE}send = "{send}"', *arms
    await run(BLOCK + RESTORED_NAMES, *parts)
    resumed = await run(BLOCK + RESTORED_NAMES, *parts, trials=2)
    assert counts(resumed, "clean") == [2, 0]
    assert counts(resumed, "causes") == [{}, {"request-path": 2}]
    assert hopdiff_here("ab", "score", tmp_path / "out", "--json").json == resumed.json
    assert (len(upstream.received), leaks(upstream, tmp_path)) == (4, [])


@pytest.mark.parametrize(
    "fault",
    [
        'kind = "drop-words", words = ["zephyrine"]',
        'kind = "replace", old = "ask Zephyrine to", new = "ask us to"',
    ],
)
async def test_a_fault_that_names_a_listed_word_still_breaks_its_arm(
    run, upstream, tmp_path, fault
):
    arms = arm("whole", upstream), arm("broken", upstream, f"faults = [{{ {fault} }}]")
    result = await run(RESTORED_NAMES, LETTER_CASE, *arms)
    assert counts(result, "causes") == [{}, {"request-path": 1}]
    assert leaks(upstream, tmp_path) == []


@pytest.mark.parametrize("send", ["fenced", "tool-result"])
@pytest.mark.parametrize("name", PRIVATE_FILES)
async def test_each_kind_of_file_under_the_shortest_config(run, upstream, tmp_path, name, send):
    (tmp_path / name).write_text(PRIVATE_FILES[name])
    case = f'[[case]]\nname = "c"\nfiles = ["{name}"]\nsend = "{send}"'
    upstream.reply = quoting_the_private_line
    result = await run(THREE_RULES, case, arm("a", upstream), arm("b", upstream))
    assert (counts(result, "clean"), leaks(upstream, tmp_path)) == ([1, 1], [])
    assert hopdiff_here("ab", "score", tmp_path / "out", "--json").json == result.json


async def test_an_arm_that_the_rules_leave_unbroken_is_never_clean(run, upstream):
    fault = 'faults = [{ kind = "replace", old = "Zeph", new = "" }]'
    result = await run(RESTORED_NAMES, LETTER_CASE, arm("a", upstream), arm("b", upstream, fault))
    assert (counts(result, "clean"), counts(result, "errors")) == ([1, 0], [0, 1])


async def test_a_quote_of_a_plain_replacement_is_unscored(run, upstream, tmp_path):
    result = await run(NAMES, LETTER_CASE, arm("a", upstream), arm("b", upstream))
    assert "ask [NAME] to" in line_in(upstream.last)
    assert (counts(result, "fabricated"), counts(result, "unscored")) == ([0, 0], [1, 1])
    assert hopdiff_here("ab", "score", tmp_path / "out", "--json").json == result.json


async def test_an_arms_own_rule_of_the_same_name_decides_and_is_blamed(run, upstream, tmp_path):
    own = 'rules = [{ name = "clients", words = ["order"], replace = "[THING]" }]'
    result = await run(RESTORED_NAMES, LETTER_CASE, arm("a", upstream), arm("b", upstream, own))
    assert (counts(result, "causes"), leaks(upstream, tmp_path)) == ([{}, {"rule": 1}], [])


async def test_what_the_proxy_would_refuse_is_not_sent_and_can_be_retried(run, upstream, tmp_path):
    (tmp_path / "a.js").write_text(f"{LOOP}\npay(Zephyrine);")
    parts = CASE, arm("a", upstream), arm("b", upstream)
    result = await run(f'{NAMES}in_code = "block"', *parts)
    assert (result.code, counts(result, "errors"), upstream.received) == (1, [1, 1], [])
    assert 'rule "clients" matched in code or a path; calls that were not sent: 2' in result.err
    assert leaks(upstream, tmp_path) == []

    upstream.reply = ScriptedReply('{"findings": []}')
    result = await run(NAMES, *parts, options=["--retry-errors"])
    assert counts(result, "clean") == [1, 1]
    assert "calls that sent it on: 2" in result.err


async def test_rules_may_be_added_to_a_run_but_not_left_off(run, upstream, tmp_path):
    parts = LETTER_CASE, arm("a", upstream), arm("b", upstream)
    await run(None, *parts)
    upstream.received.clear()
    await run(RESTORED_NAMES, *parts, trials=2)
    assert counts(hopdiff_here("ab", "score", tmp_path / "out", "--json"), "clean") == [2, 2]
    assert "give --config" in (await run(None, *parts, trials=3)).complaint()
    assert (len(upstream.received), leaks(upstream, tmp_path)) == (2, [])


async def test_a_verifiers_run(run, upstream, tmp_path):
    upstream.reply = ScriptedReply('{"verdict": "keep", "refutation": "None."}')
    finding = f'{{ quote = "{LETTER.splitlines()[-1]}", claim = "`Zephyrine` has left." }}'
    case = f'{LETTER_CASE}expected = "keep"\nfinding = {finding}'
    result = await run(
        RESTORED_NAMES, 'conventions = "Be kind to Zephyrine."', case, arm("a", upstream)
    )
    assert (counts(result, "clean"), leaks(upstream, tmp_path)) == ([1], [])


async def test_a_judges_run(run, upstream, tmp_path):
    upstream.reply = lambda r: ScriptedReply(json.dumps({"verdict": "BLOCK", "quote": line_in(r)}))
    case = f'[[case]]\nname = "t"\nexpected = "block"\ntext = {json.dumps(LETTER)}'
    await run(RESTORED_NAMES, 'policy = "Never name Zephyrine."', case, arm("a", upstream))
    trial = json.loads((tmp_path / "out/trials.jsonl").read_text())
    assert (trial["grounded"], leaks(upstream, tmp_path)) == (True, [])


@pytest.mark.parametrize("recorded_with", ["", RESTORED_NAMES])
@pytest.mark.parametrize("has_quote", [False, True])
async def test_a_replay(run, proxy, upstream, tmp_path, recorded_with, has_quote):
    upstream.reply = lambda r: ScriptedReply(f"Line 3 reads:\n```\n{line_in(r)}\n```")
    running = await proxy(recorded_with, DROP_CONTINUE)
    await running.post(ask(LETTER))
    await running.stop()
    upstream.received.clear()
    case = f'[[case]]\nname = "r"\nexchange = "{running.exchanges[0].id}"\n'
    case += 'quote = "Please ask Zephyrine to  with the order."' * has_quote
    arms = arm("a", upstream, api="anthropic-messages"), arm("b", upstream, DROP_CONTINUE)
    result = await run(RESTORED_NAMES, case, *arms)
    assert (counts(result, "clean"), counts(result, "causes")) == (
        [1, 0],
        [{}, {"request-path": 1}],
    )
    assert (len(upstream.received), leaks(upstream, tmp_path)) == (2, [])


def test_init_passes_its_config_on_to_the_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "r.toml").write_text(NAMES)
    told = hopdiff_here("ab", "init", "--config", "r.toml").out
    assert "hopdiff ab run experiment.toml --config r.toml --out" in told


async def test_python_takes_a_config_too(run, spec, upstream, tmp_path):
    (tmp_path / "rules.toml").write_text(RESTORED_NAMES)
    words = spec("trials = 1", LETTER_CASE, arm("a", upstream), arm("b", upstream))
    await asyncio.to_thread(run_experiment, words[2], words[4], config=tmp_path / "rules.toml")
    assert (len(upstream.received), leaks(upstream, tmp_path)) == (2, [])


async def test_the_folder_is_private_and_an_older_one_becomes_so(
    run, upstream, tmp_path, open_umask
):
    parts, out = (LETTER_CASE, arm("a", upstream), arm("b", upstream)), tmp_path / "out"
    await run(None, *parts)
    assert modes_in(out) == {0o700, 0o600}
    for path in (out, *out.iterdir()):
        path.chmod(0o755)
    await run(None, *parts)
    assert modes_in(out) == {0o700, 0o600}
