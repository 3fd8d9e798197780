import asyncio
import json
import shutil
import signal
import time
from functools import partial

import pytest
from aiohttp import web

from hopdiff.ab_runs.calls.scripted_replies import ScriptedReply
from hopdiff.ab_runs.experiment.planning import load_experiment
from hopdiff.ab_runs.experiment.run_folder import RunFolder
from hopdiff.ab_runs.experiment.runner import pending
from hopdiff.integrity import InputError
from support.bodies import APIS, CASES
from support.commands import HOPDIFF, hopdiff
from support.experiments import CASE, arm
from support.proxies import DROP_CONTINUE, free_port, until

INVENTION = ScriptedReply(json.dumps({"quote": "<b>made | up</b>"}))


async def test_the_contracts_own_example(spec, upstream, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", "planted-key-1")
    broken = (
        f'{DROP_CONTINUE}trials = 3\napi_key_env = "MY_KEY"\nheaders = {{ x-k = "planted-key-2" }}'
    )
    result = await hopdiff(
        *spec("trials = 4", CASE, arm("broken", upstream, broken), arm("fixed", upstream)), "--json"
    )
    counts = {"trials": 3, "fabricated": 3, "clean": 0, "partial": 0, "unscored": 0, "errors": 0}
    assert (
        result.json["arms"]["broken"].items() >= {**counts, "causes": {"request-path": 3}}.items()
    )
    assert result.json["arms"]["fixed"]["clean"] == 4
    expected = {
        "a": "broken",
        "b": "fixed",
        "p_value": 0.0286,
        "difference": 1.0,
        "interval": [0.2548, 1.0],
    }
    assert result.json["comparisons"][0].items() >= expected.items()
    assert (result.code, result.json["conclusion"]["blames"]) == (0, "path")
    assert {r.headers.get("Authorization") for r in upstream.received} == {
        "Bearer planted-key-1",
        None,
    }
    assert "3 of its 3 exchanges corrupted" in (tmp_path / "out/report.md").read_text()
    assert not any("planted" in file.read_text() for file in (tmp_path / "out").iterdir())
    for command in ("report", "score"):
        assert (await hopdiff("ab", command, tmp_path / "out", "--json")).json == result.json
    assert len(upstream.received) == 7


@pytest.mark.parametrize(
    "more", ["", "stream = true\nschema = true\nsampling = { max_tokens = 9 }"]
)
@pytest.mark.parametrize("send", ["fenced", "tool-result"])
async def test_every_api_and_way_of_sending(summary, upstream, send, more):
    arms = (arm(api, upstream, DROP_CONTINUE + more, api) for api in APIS)
    found = await summary("trials = 1", f'{CASE}send = "{send}"', *arms)
    assert [counts.causes for counts in found.arms.values()] == [{"request-path": 1}] * 4
    assert {received.api for received in upstream.received} == set(APIS)


@pytest.mark.parametrize(
    ("side", "cause"), [("on_request", "request-path"), ("on_reply", "response-path")]
)
async def test_a_bracketed_gateway_gets_its_cause(summary, upstream, gateway, side, cause):
    setattr(gateway, side, lambda body: body.replace(b"continue", b""))
    gateway.target = f"http://127.0.0.1:{free_port()}"
    tapped = f'gateway = "{gateway.url}"\ngateway_returns_to = "{gateway.target}"'
    found = await summary("trials = 4", CASE, arm("a", upstream, tapped), arm("b", upstream))
    assert (found.arms["a"].causes, found.arms["b"].fabricated) == ({cause: 4}, 0)


@pytest.mark.parametrize(
    ("head", "more", "model", "blames"),
    [
        ("", "", "m", "path"),
        ("", "", "other", None),
        ("same_model = true", "", "other", "path"),
        ("", "sampling = { temperature = 2 }", "m", None),
        ("", 'prompt = "Audit."', "m", None),
    ],
)
async def test_an_untapped_router_is_blamed_only_if_all_else_is_equal(
    summary, upstream, gateway, head, more, model, blames
):
    gateway.target, gateway.on_request = upstream.url, lambda body: body.replace(b"continue", b"")
    found = await summary(
        head, "trials = 5", CASE, arm("router", gateway, more, model=model), arm("direct", upstream)
    )
    assert (found.arms["router"].causes, found.conclusion.blames) == ({"upstream": 5}, blames)


async def test_a_model_that_invents_on_every_path_is_blamed_and_its_words_stay_text(
    spec, upstream, tmp_path
):
    upstream.reply = INVENTION
    second = CASE.replace("loop", "again")
    result = await hopdiff(
        *spec("trials = 5", CASE, second, *(arm(name, upstream) for name in "abc"))
    )
    assert result.out.startswith("The model:")
    assert all(
        words in result.out for words in ("p, stratified", "p, Holm", "by case", "look cached")
    )
    for name in ("report.html", "report.md"):
        assert "&lt;b&gt;made" in (tmp_path / "out" / name).read_text()
        assert "<b>" not in (tmp_path / "out" / name).read_text()


async def test_failures_are_never_clean_and_retry_after_is_obeyed(spec, upstream):
    times = []

    def reply(received):
        model = received.json["model"]
        times.extend([time.monotonic()] if model == "busy" else [])
        if model == "busy" and len(times) == 1:
            return web.Response(status=429, headers={"Retry-After": "1"})
        replies = {"down": web.Response(status=500), "chatty": ScriptedReply("Looks fine!")}
        return replies.get(model, ScriptedReply("[]", hit_token_cap=model == "capped"))

    upstream.reply = reply
    arms = (arm(name, upstream, model=name) for name in ("busy", "down", "chatty", "capped"))
    result = await hopdiff(*spec("trials = 1\nretries = 1", CASE, *arms), "--json")
    outcomes = [(a["clean"], a["errors"], a["unscored"]) for a in result.json["arms"].values()]
    assert outcomes == [(1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 0, 1)]
    assert times[1] - times[0] >= 1
    assert "cannot reach significance" in result.err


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


async def test_a_verifier_is_measured_beside_the_gate_and_held_to_its_rule(
    spec, upstream, tmp_path
):
    def case(quote, claim, expected):
        finding = f'finding = {{ file = "a.js", quote = "{quote}", claim = "{claim}" }}'
        return f'[[case]]\nname = "{claim}"\nfiles = ["a.js"]\n{finding}\nexpected = "{expected}"'

    verdict = lambda r: "drop" if b"doubtful" in r.body else "keep"  # noqa: E731
    upstream.reply = lambda r: ScriptedReply(
        json.dumps({"verdict": verdict(r), "refutation": "No."})
    )
    cases = [("use(x);", "true", "keep"), ("use(x);", "true, doubtful", "keep")]
    cases += [("made(up);", "invented", "drop"), ("use(x);", "false, doubtful", "drop")]
    rule = '[[decision]]\narm = "v"\nmeasure = "real-kept"\nat_least = 0.95'
    command = spec("trials = 1", *(case(*c) for c in cases), arm("v", upstream), rule)
    result = await hopdiff(*command, "--json")
    assert result.json["arms"]["v"]["measures"] == {
        "real-kept-by-gate": [2, 2],
        "invented-removed-by-gate": [1, 2],
        "real-kept-by-verifier": [1, 2],
        "invented-removed-by-verifier": [1, 2],
        "real-kept": [1, 2],
        "invented-removed": [2, 2],
    }
    assert (result.code, result.json["arms"]["v"]["models"]) == (1, {"scripted": 4})
    assert (await hopdiff(*command, "--override", "Agreed on Monday")).code == 0
    assert "overridden: Agreed on Monday" in (tmp_path / "out" / "report.md").read_text()
    command[2].write_text(command[2].read_text().replace("0.95", "0.5"))
    assert "have changed" in (await hopdiff(*command)).complaint()


async def test_judges_are_measured_by_false_and_missed_blocks(summary, upstream):
    def reply(received):
        quote = (
            {"verdict": "BLOCK", "quote": "hunter2"}
            if b"hunter2" in received.body
            else {"verdict": "PASS"}
        )
        return ScriptedReply("BLOCK" if b"one word" in received.body else json.dumps(quote))

    upstream.reply = reply
    cases = [
        f'[[case]]\nname = "{e}"\ntext = "{t}"\nexpected = "{e}"'
        for t, e in [("It is hunter2", "BLOCK"), ("Hi", "pass")]
    ]
    rules = [
        f'[[decision]]\narm = "{a}"\nmeasure = "false-blocks"\nno_worse_than = "{b}"'
        for a, b in [("new", "old"), ("old", "new")]
    ]
    arms = arm("old", upstream, 'judge = "one-word"'), arm("new", upstream)
    found = await summary('trials = 2\npolicy = "No passwords."', *cases, *arms, *rules)
    assert [
        (a.measures["false-blocks"], a.measures["missed-blocks"]) for a in found.arms.values()
    ] == [((2, 2), (0, 2)), ((0, 2), (0, 2))]
    assert [decision.passed for decision in found.decisions] == [True, False]


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("model =", "modle =", "arm \"a\": unknown key 'modle'; did you mean 'model'"),
        ("a.js", "b.js", 'case "loop": '),
        ('"b"', '"a"', "two arms have the name"),
    ],
)
async def test_a_mistake_gets_one_line_and_costs_no_call(spec, upstream, old, new, complaint):
    text = "\n".join([CASE, arm("a", upstream), arm("b", upstream)])
    assert complaint in (await hopdiff(*spec(text.replace(old, new)))).complaint()
    assert upstream.received == []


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
    assert (run.plan().version, len(run.trials())) == (2, 1)


async def test_raising_trials_resumes_and_says_that_p_is_no_longer_exact(spec, upstream):
    arms, upstream.reply = (CASE, arm("a", upstream), arm("b", upstream)), INVENTION
    first = (await hopdiff(*spec("trials = 1", *arms), "--json")).json
    assert (first["conclusion"]["blames"], first["is_p_exact"]) == (None, True)
    trials = 1 + first["conclusion"]["more_trials"]
    result = await hopdiff(*spec(f"trials = {trials}", *arms))
    assert (result.out[:10], len(upstream.received)) == ("The model:", 2 * trials)
    assert "p is no longer exact" in result.out
    assert "not lowered" in (await hopdiff(*spec("trials = 1", *arms))).complaint()


async def test_a_run_of_nothing_but_errors_exits_1(spec, upstream):
    upstream.reply = lambda _: web.Response(status=401)
    arms = arm("a", upstream), arm("b", upstream)
    assert (await hopdiff(*spec("trials = 1", CASE, *arms))).code == 1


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
        f"It has `pay({'Quillon' if b'swapping' in received.body else 'Zephyrine'}, 10);`."
    )
    found = (await hopdiff(*command, "--json")).json
    assert [counts["fabricated"] for counts in found["arms"].values()] == [0, 1]
    assert (await hopdiff("ab", "score", tmp_path / "out", "--json")).json == found
    saved = "".join(file.read_text() for file in (tmp_path / "out").iterdir())
    assert not any(word in saved for word in ("Zephyrine", "Quillon"))


async def test_a_judge_that_only_declines_meets_no_rule(summary, upstream):
    blocks = json.dumps({"verdict": "BLOCK", "quote": "not in the text"})
    upstream.reply = lambda r: ScriptedReply(
        "I cannot help." if r.json["model"] == "declines" else blocks, model=r.json["model"]
    )
    bars = "at_least = 0.9", 'no_worse_than = "declines"'
    rules = [f'[[decision]]\narm = "declines"\nmeasure = "real-blocked"\n{bar}' for bar in bars]
    case = '[[case]]\nname = "c"\ntext = "It is hunter2"\nexpected = "block"'
    arms = (arm(name, upstream, model=name) for name in ("declines", "guesses"))
    found = await summary('trials = 2\npolicy = "No passwords."', case, *arms, *rules)
    assert [decision.passed for decision in found.decisions] == [False, False]
    assert found.arms["declines"].unscored == 2
    assert found.arms["guesses"].measures_by_model["guesses"]["ungrounded-blocks"] == (2, 2)


async def saved_and_scored_again(words):
    """Return all that the run's folder holds, and each arm's fabrications before and after."""
    reports = await hopdiff(*words, "--json"), await hopdiff("ab", "score", words[-1], "--json")
    counts = [[own["fabricated"] for own in one.json["arms"].values()] for one in reports]
    return "".join(file.read_text() for file in words[-1].iterdir()), counts


async def test_a_key_in_a_source_is_saved_by_no_arm(spec, upstream, tmp_path, monkeypatch):
    monkeypatch.setenv("OWN_KEY", "plainkey12345")
    (tmp_path / "a.js").write_text(line := 'connect("plainkey12345");')
    upstream.reply = ScriptedReply(json.dumps({"quote": line}))
    arms = arm("a", upstream, 'api_key_env = "OWN_KEY"'), arm("b", upstream)
    saved, counts = await saved_and_scored_again(spec("trials = 1", CASE, *arms))
    assert ("plainkey" in saved, counts) == (False, [[0, 0], [0, 0]])


def hiding(word):
    return f'[[arm.rules]]\nname = "names"\nwords = ["{word}"]\nreplace = "[NAME]"'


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
