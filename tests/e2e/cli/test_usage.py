"""The tokens that a reply reports, wherever hopdiff shows them."""

import json

import pytest
from aiohttp import web
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from hopdiff.integrity.dialects.transcript import Usage
from hopdiff.proxy.ledger.appender import bare_record_of
from hopdiff.proxy.reporting.tracing.spans import attributes_of
from support.bodies import ask
from support.commands import hopdiff_here
from support.flows import Rig
from support.ledgers import records, verified, write
from support.upstream import SSE

COUNTS = {
    "input_tokens": 9_000,
    "output_tokens": 50,
    "prompt_tokens": 4_000,
    "cached_tokens": 800,
    "cache_write_tokens": 70,
    "reasoning_tokens": 20,
}


def completion(model="m"):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": "Hi"},
        "finish_reason": "stop",
    }
    usage = {"prompt_tokens": 30, "completion_tokens": 12}
    return {"object": "chat.completion", "model": model, "choices": [choice], "usage": usage}


def with_every_count():
    exchange = Rig().exchange(ask("Hi"), completion())
    said = replace(exchange.given.transcript, usage=Usage(**COUNTS))
    return replace(exchange, replies={"client": replace(exchange.given, transcript=said)})


async def tokens_counted(running, http):
    text = await (await http.get(running.url + "/_hopdiff/metrics")).text()
    (family,) = (f for f in text_string_to_metric_families(text) if f.name == "hopdiff_tokens")
    return {s.labels["kind"]: s.value for s in family.samples if s.value}


def test_every_count_is_stored_and_shown(any_store):
    ledger = "--ledger", write([exchange := with_every_count()], any_store)
    assert hopdiff_here("log", *ledger, "--json").json.items() >= COUNTS.items()
    assert hopdiff_here("show", exchange.id, *ledger, "--json").json.items() >= COUNTS.items()
    assert (
        "9,000 in (4,000 in the prompt, 800 cached, 70 written to the cache), 50 out (20 reasoning)"
        in " ".join(hopdiff_here("show", exchange.id, *ledger).out.split())
    )
    assert verified(any_store).ok


def test_every_count_is_on_the_span():
    attributes = attributes_of(with_every_count(), [])
    assert sorted(v for k, v in attributes.items() if "_tokens" in k) == sorted(COUNTS.values())


def test_a_record_that_keeps_only_its_digests_keeps_its_counts():
    assert bare_record_of(with_every_count(), "no room").cached_tokens == 800


@pytest.mark.parametrize("setting", ["bodies = false", 'store = "off"'])
async def test_the_metrics_need_no_stored_body(proxy, upstream, http, setting):
    running, upstream.reply = await proxy(f"[ledger]\n{setting}"), web.json_response(completion())
    await running.post(ask("Hi"))
    assert await tokens_counted(running, http) == {"input": 30, "prompt": 30, "output": 12}


@pytest.mark.parametrize("end", ["", 'data: {"error": {"message": "overloaded"}}\n\n'])
def test_a_stream_that_is_cut_or_fails_keeps_its_usage(end):
    chunk = completion() | {"object": "chat.completion.chunk", "choices": [{"delta": {}}]}
    stream = [f"data: {json.dumps(chunk)}\n\n{end}".encode()]
    assert Rig().exchange(ask("Hi"), stream, reply_headers=SSE).usage.output_tokens == 12


@pytest.mark.parametrize("told", [None, {"prompt_tokens": 99, "completion_tokens": 99}])
async def test_behind_a_gateway_it_is_the_upstreams_count(bracketed, gateway, upstream, http, told):
    running, upstream.reply = await bracketed(), web.json_response(completion())
    gateway.on_reply = lambda data: json.dumps(json.loads(data) | {"usage": told}).encode()
    await running.post(ask("Hi"))
    assert (await tokens_counted(running, http))["output"] == 12
    await running.stop()
    assert [(one.input_tokens, one.output_tokens) for one in records()] == [(30, 12)]


@pytest.mark.parametrize(("answered", "shown"), [("big", "chat big  "), ("tiny", "big → tiny  ")])
def test_log_names_the_model_that_answered_if_it_is_another(tmp_path, answered, shown):
    exchange = Rig().exchange(ask("Hi") | {"model": "big"}, completion(answered))
    assert shown in hopdiff_here("log", "--ledger", write([exchange], tmp_path / "l.db")).out
