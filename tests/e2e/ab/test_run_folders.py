"""A run is saved, resumed and scored again."""

import asyncio
import json
import shutil
import signal
from functools import partial

import click
import pytest
from aiohttp import web

from hopdiff.ab_runs.experiment.planning import load_experiment
from hopdiff.ab_runs.experiment.run_folder import VERSION, RunFolder
from hopdiff.ab_runs.experiment.runner import pending
from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity import InputError
from support.bodies import CASES
from support.commands import HOPDIFF, hopdiff, hopdiff_here
from support.experiments import CASE, arm, ctrl_c_at_save, on_a_read_only
from support.proxies import until

INVENTION = ScriptedReply(json.dumps({"quote": "<b>made | up</b>"}))


async def saved_and_scored_again(words):
    """Return all that the run's folder holds, and each arm's fabrications before and after."""
    reports = await hopdiff(*words, "--json"), await hopdiff("ab", "score", words[-1], "--json")
    counts = [[own["fabricated"] for own in one.json["arms"].values()] for one in reports]
    return "".join(file.read_text() for file in words[-1].iterdir()), counts


def hiding(word):
    return f'[[arm.rules]]\nname = "names"\nwords = ["{word}"]\nreplace = "[NAME]"'


async def test_ctrl_c_and_the_cap_lose_nothing_and_a_changed_spec_is_refused(
    spec, upstream, tmp_path
):
    arms, saved = (CASE, arm("a", upstream), arm("b", upstream)), tmp_path / "out" / "trials.jsonl"
    result = await hopdiff(*spec("trials = 5\nmax_calls = 3", *arms), "--json")
    assert (result.code, result.json["remaining"], len(upstream.received)) == (1, 7, 3)

    hanging, released = asyncio.Event(), asyncio.Event()

    async def hang_on_the_sixth(request):
        if len(upstream.received) == 6:
            hanging.set()
            await released.wait()
        return web.Response(body=INVENTION.body("openai-chat"))

    upstream.answer, command = hang_on_the_sixth, spec("trials = 5\nconcurrency = 1", *arms)
    # A shell starts its background jobs with Ctrl-C ignored, and their children inherit that.
    hears_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    process = await asyncio.create_subprocess_exec(HOPDIFF, *command, preexec_fn=hears_ctrl_c)
    await until(lambda: hanging.is_set() and len(saved.read_text().splitlines()) == 5)
    process.send_signal(signal.SIGINT)
    await until(lambda: process.returncode is not None)
    assert process.returncode == 130
    assert len(saved.read_text().splitlines()) == 5

    saved.write_text(saved.read_text() + '{"version": 1, "ca')
    result = await hopdiff(*command, "--json")
    assert (result.code, len(upstream.received)) == (0, 11)
    (tmp_path / "a.js").write_text("changed")
    assert "have changed" in (await hopdiff(*command)).complaint()


@pytest.mark.parametrize("command", ["report", "score"])
async def test_a_version_1_run_opens_whole(tmp_path, command):
    result = await hopdiff(
        "ab", command, shutil.copytree(CASES / "run-v1", tmp_path / "r"), "--json"
    )
    broken, fixed = result.json["arms"].values()
    assert (result.code, broken["causes"], fixed["clean"]) == (0, {"request-path": 3}, 4)
    assert len(result.json["decisions"]) == 1


def test_an_unfinished_version_1_run_is_resumed_and_extended(tmp_path):
    folder = shutil.copytree(CASES / "run-v1-unfinished", tmp_path / "r")
    spec, run = folder / "spec.toml", RunFolder(folder / "run")
    text = spec.read_text()
    spec.write_text(text.replace("Zephyrine", "Another"))
    with pytest.raises(InputError, match="have changed"):
        pending(load_experiment(spec), run)
    spec.write_text(text.replace("trials = 2", "trials = 4"))
    assert len(pending(load_experiment(spec), run)) == 4 + 3 - 1
    assert (run.plan().version, len(run.trials())) == (VERSION, 1)


def test_a_version_2_run_whose_arm_has_a_rule_is_resumed(tmp_path):
    folder = shutil.copytree(CASES / "run-v1-unfinished", tmp_path / "r")
    plan = json.loads((folder / "run/run.json").read_text())
    plan |= {"version": 2, "fingerprint": "0e6546806a2beecb"}
    (folder / "run/run.json").write_text(json.dumps(plan))
    assert len(pending(load_experiment(folder / "spec.toml"), RunFolder(folder / "run"))) == 4


@pytest.fixture(params=["run-v1", "run-v1-unfinished/run", "run-v2/run", "run-v2-unfinished/run"])
def released(request, tmp_path):
    """A folder that release e5e0e6e (version 1) or 9ded02c (version 2) wrote."""
    return shutil.copytree(CASES / request.param, tmp_path / "released")


def records(folder):
    lines = (folder / "trials.jsonl").read_text().splitlines()
    return [json.loads((folder / "run.json").read_text()), *map(json.loads, lines)]


def holds(new, old):
    if isinstance(old, dict):
        return all(key == "version" or holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize("interrupted_at", [None, 1, 2])
def test_an_old_run_is_converted_once_and_loses_nothing(released, interrupted_at):
    old = records(released)
    if interrupted_at:
        with ctrl_c_at_save(interrupted_at), pytest.raises(click.Abort):
            hopdiff_here("ab", "report", released)
        assert records(released)[0] == old[0]
    first = hopdiff_here("ab", "report", released, "--json")
    new, saved = records(released), (released / "run.json").stat().st_ino
    assert ({one["version"] for one in new}, holds(new, old)) == ({VERSION}, True)
    assert hopdiff_here("ab", "report", released, "--json") == first
    assert (released / "run.json").stat().st_ino == saved


def test_a_read_only_run_reports_the_same(released):
    result = on_a_read_only(released, "ab", "report", released, "--json")
    assert (result.code, "read-only" in result.err) == (0, True)
    assert result.json == hopdiff_here("ab", "report", released, "--json").json


@pytest.mark.parametrize(("name", "due"), [("run-v1-unfinished", 4), ("run-v2-unfinished", 3)])
def test_a_run_that_a_report_converted_is_resumed(tmp_path, name, due):
    folder = shutil.copytree(CASES / name, tmp_path / "r")
    hopdiff_here("ab", "report", folder / "run")
    assert len(pending(load_experiment(folder / "spec.toml"), RunFolder(folder / "run"))) == due


def test_old_free_form_answers_are_graded_like_the_new_ones_before_those_are_added(tmp_path):
    folder = shutil.copytree(CASES / "run-v2-unfinished", tmp_path / "r")
    run = RunFolder(folder / "run")
    causes = [trial.cause for trial in run.trials()]
    pending(load_experiment(folder / "spec.toml"), run)
    # Each answer also proposes `use(x, 1);`, which the release passed over.
    graded = {(trial.arm, trial.outcome, trial.near_miss) for trial in run.trials()}
    assert graded == {("broken", "fabricated", True), ("fixed", "unsure", True)}
    assert [trial.cause for trial in run.trials()] == causes


def test_a_run_in_progress_can_be_reported_but_not_scored(tmp_path):
    folder = shutil.copytree(CASES / "run-v2/run", tmp_path / "r")
    with RunFolder(folder).locked():
        assert "another run is using it" in hopdiff_here("ab", "score", folder).complaint()
        assert hopdiff_here("ab", "report", folder).code == 0


async def test_raising_trials_resumes_and_says_that_p_is_no_longer_exact(spec, upstream):
    arms, upstream.reply = (
        (CASE, arm("a", upstream), arm("b", upstream, "stream = true")),
        INVENTION,
    )
    first = (await hopdiff(*spec("trials = 1", *arms), "--json")).json
    assert (first["conclusion"]["blames"], first["is_p_exact"]) == (None, True)
    trials = 1 + first["conclusion"]["more_trials"]
    result = await hopdiff(*spec(f"trials = {trials}", *arms))
    assert (result.out[:10], len(upstream.received)) == ("The model:", 2 * trials)
    assert "p is no longer exact" in result.out
    assert "not lowered" in (await hopdiff(*spec("trials = 1", *arms))).complaint()


@pytest.mark.parametrize("send", ["fenced", "tool-result"])
async def test_a_runs_folder_holds_no_match_of_a_rule_and_can_be_scored_again(
    spec, upstream, tmp_path, send
):
    rule = 'rules = [{ name = "clients", words = ["Zephyrine", "Quillon"], restore = true }]'
    command = spec(
        'trials = 1\nanswers = "text"',
        f'{CASE}send = "{send}"',
        arm("honest", upstream, rule),
        arm("swapping", upstream, model="swapping"),
    )
    (tmp_path / "a.js").write_text("pay(Zephyrine, 10);\nbill(Quillon, 20);\n")
    upstream.reply = lambda received: ScriptedReply(
        f"Line 1 reads `pay({'Quillon' if b'swapping' in received.body else 'Zephyrine'}, 10);`."
    )
    found = (await hopdiff(*command, "--json")).json
    assert [counts["fabricated"] for counts in found["arms"].values()] == [0, 1]
    assert (await hopdiff("ab", "score", tmp_path / "out", "--json")).json == found
    saved = "".join(file.read_text() for file in (tmp_path / "out").iterdir())
    assert not any(word in saved for word in ("Zephyrine", "Quillon"))


@pytest.mark.parametrize("word", ["Zephyrine", "Zephyrïne"])
async def test_a_rules_word_is_hidden_however_json_spells_it(spec, upstream, tmp_path, word):
    (tmp_path / "a.js").write_text(source := f"go();\n{word}.stop();", "utf-8")
    upstream.reply = ScriptedReply(json.dumps({"quote": source}))
    case = rf"{CASE}fabricated_if = '\b{word} is gone'"
    words = spec("trials = 1", case, arm("a", upstream), arm("b", upstream, hiding(word)))
    saved, counts = await saved_and_scored_again(words)
    assert ("Zephyr" in saved, counts) == (False, [[0, 0], [0, 0]])


async def test_scoring_again_keeps_a_grade_that_turned_on_a_hidden_word(spec, upstream):
    claim = {"quote": "if (x.skip) continue;", "claim": "The continue is missing."}
    upstream.reply = ScriptedReply(json.dumps(claim))
    words = spec("trials = 1", CASE, arm("a", upstream), arm("b", upstream, hiding("continue")))
    assert (await saved_and_scored_again(words))[1] == [[1, 1], [1, 1]]


async def test_added_trials_are_matched_as_the_run_was_last_scored(spec, summary, upstream):
    arms = arm("a", upstream), arm("b", upstream)
    await summary("trials = 1", CASE, *arms)
    await hopdiff("ab", "score", spec()[-1], "--match", "exact")
    assert (await summary("trials = 2", CASE, *arms)).arms["a"].partial == 2


async def test_a_key_in_a_source_is_saved_by_no_arm(spec, upstream, tmp_path, monkeypatch):
    monkeypatch.setenv("OWN_KEY", "plainkey12345")
    (tmp_path / "a.js").write_text(line := 'connect("plainkey12345");')
    upstream.reply = ScriptedReply(json.dumps({"quote": line}))
    arms = arm("a", upstream, 'api_key_env = "OWN_KEY"'), arm("b", upstream)
    saved, counts = await saved_and_scored_again(spec("trials = 1", CASE, *arms))
    assert ("plainkey" in saved, counts) == (False, [[0, 0], [0, 0]])
