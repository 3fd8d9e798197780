"""What a span says, as the SDK's exporter delivers it."""

import json
from contextlib import suppress

import aiohttp
import pytest
from aiohttp import web
from opentelemetry import trace

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from support.bodies import APIS, FENCED, LOOP, PATHS, ask, with_tool_result
from support.collector import CALLER, CALLER_ID, TRACE_ID
from support.proxies import BLOCK, DROP_CONTINUE, NAMES, PASS, until
from support.quoting import NOUNS, edit, fenced, loop
from support.upstream import stream

GEN_AI_NAMES = {
    "openai-chat": ("openai", "chat"),
    "openai-responses": ("openai", "chat"),
    "anthropic-messages": ("anthropic", "chat"),
    "gemini": ("gcp.gemini", "generate_content"),
}
ONE_CONVERSATION = {"X-Hopdiff-Conversation": "c-1"}


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("api", APIS)
async def test_an_exchange_is_one_child_of_the_callers_span(spans, proxy, upstream, api, streams):
    running, headers = await proxy(NAMES), CALLER | {"tracestate": "a=1, b=2"}
    path = PATHS[api].replace(":g", ":streamG") if streams else PATHS[api]
    reply = await running.post(ask("Hi Zephyrine.", api=api, stream=streams), api, path, headers)
    (span,), (provider, operation) = await spans(1), GEN_AI_NAMES[api]
    assert (span.raw.trace_id.hex(), span.raw.parent_span_id.hex()) == (TRACE_ID, CALLER_ID)
    assert (span.raw.name, span.raw.trace_state) == (f"{operation} m", "a=1,b=2")
    assert span.attributes == span.attributes | {
        "gen_ai.operation.name": operation,
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": "m",
        "gen_ai.response.model": "scripted",
        "gen_ai.response.finish_reasons": ["stop"],
        "gen_ai.usage.input_tokens": 12,
        "hopdiff.exchange": reply.headers["X-Hopdiff-Exchange"],
        "hopdiff.verdict": "scrubbed",
        "hopdiff.verdicts.hopdiff.request": "scrubbed",
        "hopdiff.edits": 1,
        "http.response.status_code": 200,
    }
    assert span.attributes["gen_ai.usage.output_tokens"] > 0
    assert (span.events, span.has_failed, span.resource["service.name"]) == ([], False, "hopdiff")
    assert {name: upstream.last.headers[name] for name in headers} == headers
    assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


@pytest.mark.parametrize("parent", [None, "nonsense", f"00-{'0' * 32}-{CALLER_ID}-01"])
async def test_without_a_sound_parent_it_starts_a_trace(spans, proxy, upstream, parent):
    await (await proxy()).post(ask("Hi."), headers={"traceparent": parent} if parent else {})
    (span,) = await spans(1)
    assert (span.raw.parent_span_id, upstream.last.headers.get("traceparent")) == (b"", parent)


@pytest.mark.parametrize(("sampler", "first"), [("parentbased_always_on", 1), ("always_on", 0)])
async def test_an_unsampled_parent(spans, proxy, monkeypatch, sampler, first):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", sampler)
    running = await proxy()
    for flags in ("00", "01"):
        await running.post(ask("Hi."), headers={"traceparent": CALLER["traceparent"][:-2] + flags})
    assert (await spans(1))[0].attributes["hopdiff.exchange"] == running.exchanges[first].id


async def test_only_a_clients_own_id_is_the_conversations(spans, proxy):
    running = await proxy("[watch]\nquotes = false")
    await running.post(ask("Hi."))
    await running.post(ask("Hi."), headers=ONE_CONVERSATION)
    await running.post({"input": "Hi.", "conversation": "conv_1"}, "openai-responses")
    ids = [span.attributes.get("gen_ai.conversation.id") for span in await spans(3)]
    assert ids == [None, "c-1", "conv_1"]


async def test_only_settings_that_are_numbers_are_given(spans, proxy):
    settings = {"max_tokens": 50, "temperature": 0.5, "top_p": "a", "seed": 10**30, "stop": ["b"]}
    await (await proxy(NAMES, DROP_CONTINUE)).post(ask("Hi Zephyrine.", **settings))
    (span,) = await spans(1)
    asked = {name: value for name, value in span.attributes.items() if "gen_ai.request" in name}
    assert asked == {
        "gen_ai.request.model": "m",
        "gen_ai.request.max_tokens": 50,
        "gen_ai.request.temperature": 0.5,
    }


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"[1]", b'{"model": "\\ud800", "seed": 1e999999}', b"[" * 5_000 + b"]" * 5_000],
    ids=["empty", "broken", "list", "surrogate", "deep"],
)
async def test_an_odd_body_still_has_its_span(proxy, collector, body):
    running = await proxy()
    await running.post(body)
    await until(lambda: collector.spans or running.events("observer.failed"))
    assert [span.attributes["hopdiff.exchange"] for span in collector.spans] == [
        running.exchanges[0].id
    ]


async def test_side_paths_are_not_chats(spans, proxy):
    running = await proxy()
    for path in ("/v1/embeddings", "/v1/messages/count_tokens", "/v1/files"):
        await running.post({"model": "m"}, path=path)
    assert [span.raw.name for span in await spans(3)] == ["embeddings m", "POST", "POST"]


async def test_cached_tokens_are_input_tokens(spans, proxy, upstream):
    usage = {"input_tokens": 3, "cache_read_input_tokens": 40, "cache_creation_input_tokens": 500}
    body = json.loads(upstream.reply.body("anthropic-messages")) | {"usage": usage}
    upstream.reply = lambda _: web.json_response(body)
    await (await proxy()).post(ask("Hi."), "anthropic-messages")
    (span,) = await spans(1)
    assert span.attributes["gen_ai.usage.input_tokens"] == 543
    assert span.attributes["gen_ai.usage.cache_read.input_tokens"] == 40


async def test_failures_have_a_type_and_a_status(spans, collector, proxy, upstream):
    running, events = await proxy(BLOCK, DROP_CONTINUE), upstream.reply.events("openai-chat")
    error = {"error": {"message": "quokka", "type": "quokka"}}
    await running.post(ask(FENCED))
    upstream.reply = lambda _: web.json_response(error, status=429)
    await running.post(ask("Hi."))
    for chunks in (events[:2], [events[0], f"data: {json.dumps(error)}\n\n".encode()]):
        upstream.answer, ended = lambda request, c=chunks: stream(request, c), running.exchanges[:]
        with suppress(aiohttp.ClientError):
            await running.post(ask("Hi.", stream=True))
        await running.ended(len(ended) + 1)
    found = await spans(4)
    types = [span.attributes["error.type"] for span in found if span.has_failed]
    assert types == ["corrupted", "429", "stream-cut", "error-in-reply"]
    assert dict(found[0].events).keys() == {"integrity.corrupted", "request.refused"}
    assert dict(found[0].events)["request.refused"]["hopdiff.reason"] == "corrupted"
    assert found[2].alerts == [("stream.cut", False)]
    assert b"quokka" not in collector.everything


async def test_a_gateways_damage_is_on_every_span_and_usage_once(
    spans, bracketed, gateway, upstream
):
    gateway.on_request = lambda body: body.replace(b"continue", b"")
    upstream.reply = ScriptedReply(fenced(LOOP.replace("continue", "")))
    running = await bracketed()
    for texts in ([FENCED], [FENCED, "Ok.", "Again?"]):
        await running.post(ask(*texts), headers=ONE_CONVERSATION)
    first, second = await spans(2)
    assert first.alerts == [("integrity.corrupted", False), ("quote.damaged", False)]
    assert second.alerts == [("integrity.corrupted", True), ("quote.damaged", True)]
    assert [len(running.events(name)) for name, _ in first.alerts] == [1, 1]
    for span in (first, second):
        assert span.attributes["gen_ai.usage.input_tokens"] == 12
        assert span.attributes["hopdiff.verdicts.gateway.request"] == "corrupted"
        assert span.events[0][1]["hopdiff.kinds"] == ["word removed in code"]
        assert span.events[0][1]["hopdiff.pointers"] == ["/messages/0/content"]
        times = [event.time_unix_nano for event in span.raw.events]
        assert (
            span.raw.start_time_unix_nano <= min(times) <= max(times) <= span.raw.end_time_unix_nano
        )


async def test_a_gateways_unpaired_call_has_no_usage(spans, bracketed, gateway, http):
    await bracketed()
    await http.post(gateway.url + PATHS["openai-chat"], json=ask("Hi."))
    (span,) = await spans(1)
    assert span.alerts == [("integrity.unverified", False)]
    assert "gen_ai.usage.input_tokens" not in span.attributes


async def test_an_invented_anchor(spans, collector, proxy, upstream):
    upstream.reply, running = edit("const quokka = launch(rocket, 42);"), await proxy()
    for _ in range(2):
        await running.post(with_tool_result(LOOP), headers=ONE_CONVERSATION)
    alerts = [span.alerts for span in await spans(2)]
    assert alerts == [[("quote.invented", False)], [("quote.invented", True)]]
    assert b"quokka" not in collector.everything


async def test_a_suspect_path_names_its_exchanges_and_no_word(spans, collector, proxy, upstream):
    upstream.reply = lambda got: ScriptedReply(
        got.json["messages"][0]["content"].replace("continue", "")
    )
    running = await proxy()
    for noun in NOUNS[:3]:
        await running.post(ask(fenced(loop(noun))))
    ((name, fields),) = (await spans(3))[2].events
    assert (name, fields["hopdiff.examples"]) == ("path.suspect", [e.id for e in running.exchanges])
    assert not any(word in collector.everything for word in (b"continue", b"skip"))


async def test_warnings_that_the_log_gives_once(spans, proxy):
    running = await proxy(NAMES + 'in_code = "alert"', PASS)
    for path in [None, None, "/other", "/other"]:
        await running.post(ask("See `Zephyrine`."), path=path)
    assert [span.alerts for span in await spans(4)] == [
        [(name, is_repeat)]
        for name in ("rule.in_code", "rule.not_applied")
        for is_repeat in (False, True)
    ]


async def test_many_warnings_do_not_crowd_out_an_error(spans, proxy):
    running = await proxy(NAMES + 'in_code = "alert"', DROP_CONTINUE)
    await running.post(ask(FENCED, *(f"See `Zephyrine{'.x' * n}`." for n in range(200))))
    (span,) = await spans(1)
    assert (span.alerts[-1], span.raw.dropped_events_count) == (("integrity.corrupted", False), 73)


async def test_no_word_of_a_payload_is_sent(spans, collector, bracketed, gateway, upstream):
    gateway.on_request = lambda body: body.replace(b"wombat", b"numbat")
    upstream.reply = ScriptedReply("Quokka `[NAME]`.", edit("quokka [NAME]").tool_calls)
    running, key = await bracketed(NAMES + 'in_code = "alert"'), "quokka-0123456789"
    schema = {"type": "object", "properties": {"quokka": {"description": "wombat Zephyrine"}}}
    body = with_tool_result("Zephyrine, wombat", '{"path": "quokka.js", "quokka": "wombat"}') | {
        "model": "tuned-for-Zephyrine",
        "metadata": {"quokka": "wombat"},
        "quokka": "wombat",
        "tools": [{"type": "function", "function": {"name": "quokka", "parameters": schema}}],
    }
    body["messages"].append({"role": "user", "content": "Zephyrine has a quokka."})
    headers = {"Authorization": f"Bearer {key}", "X-Hopdiff-Conversation": "Zephyrine-1"}
    for path in (f"/quokka{PATHS['openai-chat']}?quokka=1", "/quokka/Zephyrine"):
        await running.post(body, path=path, headers=headers | {"baggage": "user=quokka"})
    events = dict((await spans(2))[0].events)
    assert events.keys() >= {"integrity.corrupted", "rule.in_code", "rule.placeholder"}
    assert "/messages/2/content" in events["integrity.corrupted"]["hopdiff.pointers"]
    words = (b"quokka", b"wombat", b"numbat", b"zephyrine", b"[name]")
    assert [word for word in words if word in collector.everything.lower()] == []
