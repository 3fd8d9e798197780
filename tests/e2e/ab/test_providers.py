"""Calls suit what real providers take and give."""

import gzip
import json
import re
import time
from itertools import count

import pytest
from aiohttp import web

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from support.bodies import APIS
from support.commands import hopdiff
from support.experiments import CASE, arm

NOTHING = ScriptedReply("[]")


def chat(finish="stop", **message):
    choice = {"message": {"role": "assistant", "content": "[]"} | message, "finish_reason": finish}
    return web.json_response({"choices": [choice]})


@pytest.fixture
def outcomes(summary, upstream):
    async def run(reply, more="", api="openai-chat", trials=1):
        upstream.reply = reply
        arms = (arm(name, upstream, more, api, model=name) for name in "ab")
        return (await summary(f"trials = {trials}", CASE, *arms)).arms["a"]

    return run


async def test_each_api_gets_its_usual_key_its_signature_and_its_kind_of_schema(
    summary, upstream, monkeypatch
):
    for provider in ("OPENAI", "ANTHROPIC", "GEMINI"):
        monkeypatch.setenv(f"{provider}_API_KEY", f"dummy-{provider}")
    arms = [arm(api, upstream, "schema = true", api) for api in APIS]
    keyless = arm("keyless", upstream, 'api_key_env = ""', model="keyless")
    await summary("trials = 1", f'{CASE}send = "tool-result"', *arms, keyless)
    (bare,) = (r for r in upstream.received if r.json.get("model") == "keyless")
    by_api = {r.api: r for r in upstream.received if r is not bare}
    chat_call, responses, messages, gemini = (by_api[api] for api in APIS)
    assert "Authorization" not in bare.headers
    assert chat_call.headers["Authorization"] == "Bearer dummy-OPENAI"
    assert messages.headers["x-api-key"] == "dummy-ANTHROPIC"
    assert gemini.headers["x-goog-api-key"] == "dummy-GEMINI"
    assert re.fullmatch("[A-Za-z0-9]{9}", chat_call.json["messages"][-1]["tool_call_id"])
    assert gemini.json["contents"][1]["parts"][0]["thoughtSignature"]
    assert chat_call.json["response_format"]["json_schema"]["strict"] is True
    assert responses.json["text"]["format"]["strict"] is True
    assert b"maxLength" not in messages.body


async def test_a_gzip_reply_is_read_and_its_tokens_and_time_are_kept(outcomes):
    body, headers = gzip.compress(NOTHING.body("openai-chat")), {"Content-Encoding": "gzip"}
    counts = await outcomes(lambda _: web.Response(body=body, headers=headers))
    assert (counts.clean, counts.input_tokens, counts.output_tokens) == (1, 12, 5)
    assert counts.median_latency_ms > 0


async def test_geminis_retry_delay_is_obeyed(outcomes):
    times = []

    def reply(received):
        times.extend([time.monotonic()] if "/a:" in received.target else [])
        error = {"code": 429, "details": [{"retryDelay": "1.2s"}]}
        is_first = len(times) == 1 and "/a:" in received.target
        return web.json_response({"error": error}, status=429) if is_first else NOTHING

    assert (await outcomes(reply, api="gemini")).clean == 1
    assert times[1] - times[0] >= 1.2


async def test_a_token_cap_is_sent_again_under_the_name_that_the_model_asks_for(outcomes, upstream):
    error = {"message": "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."}
    refusal = lambda: web.json_response({"error": error}, status=400)  # noqa: E731
    reply = lambda received: refusal() if "max_tokens" in received.json else NOTHING  # noqa: E731
    assert (await outcomes(reply, "sampling = { max_tokens = 9 }")).clean == 1
    assert 9 in [received.json.get("max_completion_tokens") for received in upstream.received]


@pytest.mark.parametrize(
    "reply",
    [
        lambda _: chat(refusal="I cannot."),
        lambda _: chat("content_filter"),
        lambda _: chat("abort"),
        lambda _: web.Response(body=NOTHING.body("openai-chat"), headers={"X-Cache": "HIT"}),
    ],
    ids=["refused", "filtered", "aborted", "cached"],
)
async def test_these_are_no_clean_trials(outcomes, reply):
    assert (await outcomes(reply)).unscored == 1


async def test_a_reply_that_comes_again_with_its_id_counts_once(outcomes):
    ids = count(2)
    reply = lambda r: NOTHING if r.json["model"] == "a" else ScriptedReply("[]", id=str(next(ids)))  # noqa: E731
    counts = await outcomes(reply, trials=3)
    assert (counts.clean, counts.unscored, counts.cached) == (1, 2, 2)


@pytest.mark.parametrize("command", ["judge", "review", "probe"])
async def test_sampling_flags_reach_the_model(upstream, tmp_path, command):
    (tmp_path / "a.txt").write_text("Hello.")
    upstream.reply = ScriptedReply(json.dumps({"verdict": "PASS", "findings": []}))
    own = {"judge": "a.txt --policy a.txt", "review": "a.txt", "probe": "--word hi"}[command]
    flags = "--model m --temperature 0 --max-tokens 50 --sampling seed=7 --base-url"
    await hopdiff(command, *own.split(), *flags.split(), f"{upstream.url}/v1", cwd=tmp_path)
    assert upstream.last.json.items() >= {"temperature": 0, "max_tokens": 50, "seed": 7}.items()
