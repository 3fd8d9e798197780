"""Audits, from a spec to a conclusion."""

import json
import time

import pytest
from aiohttp import web

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from support.bodies import ALL_APIS
from support.commands import hopdiff
from support.experiments import CASE, arm
from support.proxies import DROP_CONTINUE, free_port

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
    arms = (arm(api, upstream, DROP_CONTINUE + more, api) for api in ALL_APIS)
    found = await summary("trials = 1", f'{CASE}send = "{send}"', *arms)
    assert [counts.causes for counts in found.arms.values()] == [{"request-path": 1}] * 7
    assert {received.api for received in upstream.received} == set(ALL_APIS)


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
        *spec(
            "trials = 5", CASE, second, *(arm(n, upstream, f"headers.via = '{n}'") for n in "abc")
        )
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


async def test_a_run_of_nothing_but_errors_exits_1(spec, upstream):
    upstream.reply = lambda _: web.Response(status=401)
    arms = arm("a", upstream), arm("b", upstream)
    assert (await hopdiff(*spec("trials = 1", CASE, *arms))).code == 1
