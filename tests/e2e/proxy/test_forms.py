"""Ollama, Bedrock and Code Assist get all that the other APIs have."""

import asyncio
import json

import ollama
import pytest
from aiohttp import web
from google import genai
from google.oauth2.credentials import Credentials

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from support.bodies import FENCED, ask
from support.commands import hopdiff_here
from support.forms import API_OF, FORMS, KEY, call, in_envelope
from support.ledgers import everything_stored, records, verified
from support.proxies import BLOCK, DROP_CONTINUE, NAMES, until
from support.quoting import fenced
from support.stand_ins import RESTORING, acting_on, tokens_in
from support.upstream import stream as send_stream

every_form = pytest.mark.parametrize("form", FORMS)
with_history = pytest.mark.parametrize("form", [f for f in FORMS if f != "ollama generate"])
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
DAMAGED = "if (x.skip) ;"


@every_form
@both_ways
async def test_prose_is_scrubbed_and_the_exchange_is_recorded(proxy, upstream, form, stream):
    hop = await proxy(NAMES)
    prompt = "Zephyrine asks about `zephyrine.run()`."

    assert (await call(form, hop.url, prompt, stream=stream)).text == upstream.reply.text

    assert b"[NAME] asks about `zephyrine.run()`." in upstream.last.body
    exchange = await hop.ended()
    await hop.stop()
    assert (exchange.verdict, exchange.cut, hop.events("rule.not_applied")) == (
        "scrubbed",
        None,
        [],
    )
    (record,) = records()
    assert record.api == API_OF.get(form, "ollama")
    assert (record.input_tokens, record.output_tokens, bool(record.model_asked)) == (12, 5, True)
    assert KEY not in everything_stored() + hop.output.getvalue()
    assert "Zephyrine" not in everything_stored()
    assert not verified().problems


@every_form
async def test_a_block_is_shown_and_not_retried(proxy, upstream, form):
    hop = await proxy(BLOCK, DROP_CONTINUE)
    with pytest.raises(Exception, match="hopdiff: the request was corrupted on its way"):
        await call(form, hop.url, FENCED)
    await hop.ended()
    assert (len(hop.exchanges), upstream.received) == (1, [])


@every_form
@pytest.mark.parametrize("cut", ["after one event", "between events", "inside an event", "fault"])
async def test_a_stream_that_is_cut_and_closed_cleanly_raises(proxy, upstream, form, cut):
    async def stop_early(request):
        events = upstream.reply.events(upstream.last.dialect)
        kept = {
            "after one event": events[:1],
            "between events": events[:2],
            "inside an event": [*events[:2], events[2][:-9]],
            "fault": events,
        }
        return await send_stream(request, kept[cut], headers=upstream.last.stream_headers)

    upstream.answer = stop_early
    fault = 'faults = [{ kind = "cut-stream", after_events = 2 }]' if cut == "fault" else ""
    hop = await proxy(route=fault)

    with pytest.raises(Exception, match=r"(?i)incomplete|connection|prematurely"):
        await call(form, hop.url, "Hi", stream=True)

    await hop.ended()
    assert len(hop.events("stream.cut")) == 1


@every_form
@both_ways
@pytest.mark.parametrize("chars_per_delta", [1, 7])
async def test_stand_ins_come_back_as_their_values(proxy, upstream, form, stream, chars_per_delta):
    upstream.reply = lambda got: acting_on(tokens_in(got.body)[0], chars_per_delta=chars_per_delta)
    hop, expected = await proxy(RESTORING), acting_on("Zephyrine")

    said = await call(form, hop.url, "Greet Zephyrine.", stream=stream)

    assert said.text == expected.text
    assert said.arguments == ([] if "generate" in form else [expected.tool_calls[0].arguments])
    assert b"Zephyrine" not in upstream.last.body
    assert (await hop.ended()).hops["hopdiff", "response"].verdict == "scrubbed"


@every_form
async def test_a_stream_that_stalls_inside_a_stand_in_is_restored(proxy, upstream, form):
    async def stall(request):
        reply = ScriptedReply(f"Dear {tokens_in(upstream.last.body)[0]}, hello.", chars_per_delta=9)
        response = await send_stream(request, [], headers=upstream.last.stream_headers)
        for number, event in enumerate(reply.events(upstream.last.dialect)):
            for half in (event[:13], event[13:]):
                await response.write(half)
            await asyncio.sleep(0.3 if number < 3 else 0)
        return response

    upstream.answer = stall
    hop = await proxy(RESTORING)
    said = await call(form, hop.url, "Greet Zephyrine.", stream=True)
    assert said.text == "Dear Zephyrine, hello."
    assert (await hop.ended()).verdict == "scrubbed"


@with_history
async def test_a_conversation_is_followed_and_its_history_stays_the_same(proxy, upstream, form):
    upstream.reply = lambda got: ScriptedReply(f"Here is `{tokens_in(got.body)[0]}` for you.")
    hop, texts = await proxy(RESTORING), ["Greet Zephyrine."]
    for turn in range(3):
        texts += [(await call(form, hop.url, *texts)).text, f"Again, {turn}."]
        await hop.ended(turn + 1)
    assert len({exchange.conversation for exchange in hop.exchanges}) == 1
    assert not any(b"Zephyrine" in received.body for received in upstream.received)


async def test_the_context_of_a_generated_reply_carries_its_stand_ins_on(proxy, upstream):
    async def generate(request):
        token, turn = tokens_in(upstream.received[0].body)[0], len(upstream.received)
        line = {"response": f"Hi {token}.", "done": True, "context": [7, 8, turn]}
        return await send_stream(request, [json.dumps(line).encode()], headers={})

    upstream.answer = generate
    hop = await proxy(RESTORING)
    client = ollama.AsyncClient(hop.url)
    first = await client.generate("m", "Greet Zephyrine.")
    await hop.ended()
    second = await client.generate("m", "Again.", context=first.context)
    assert (first.response, second.response) == ("Hi Zephyrine.",) * 2
    assert (await hop.ended(2)).conversation == hop.exchanges[0].conversation


@every_form
@both_ways
@pytest.mark.parametrize("is_careless", [False, True])
async def test_a_gateway_is_judged_and_blamed(
    bracketed, gateway, upstream, tmp_path, form, stream, is_careless
):
    gateway.on_request = lambda body: body.replace(b"continue", b"") if is_careless else body
    upstream.reply = ScriptedReply(fenced(f"  {DAMAGED}", "Line 2 has a bug. It reads:"))
    hop = await bracketed()

    await call(form, hop.url, "Hello.", "Yes?", FENCED, stream=stream)

    exchange = await hop.ended()
    await hop.stop()
    assert exchange.verdict == ("corrupted" if is_careless else "equivalent")
    assert len(hop.events("quote.damaged")) == is_careless
    blamed = hopdiff_here("blame", "--quote", DAMAGED, "--json").json
    assert blamed["cause"] == ("request-path" if is_careless else "upstream")
    if is_careless:
        assert hopdiff_here("export", exchange.id, "--out", tmp_path / "proof").code == 0
        files = tmp_path / "proof/sent.json", tmp_path / "proof/received.json"
        assert hopdiff_here("diff", *files, "--json").json["verdict"] == "corrupted"


@every_form
async def test_a_saved_stream_is_compared_with_what_it_adds_up_to(proxy, upstream, tmp_path, form):
    hop = await proxy()
    await call(form, hop.url, "Hi", stream=True)
    dialect, reply = upstream.last.dialect, acting_on("Ada")
    bodies = {
        "equivalent": reply.body(dialect),
        "corrupted": b"".join(acting_on("Bob").events(dialect)),
    }
    (tmp_path / "sent").write_bytes(b"".join(reply.events(dialect)))
    for verdict, body in bodies.items():
        (tmp_path / "received").write_bytes(body)
        found = hopdiff_here("diff", tmp_path / "sent", tmp_path / "received", "--json")
        assert found.json["verdict"] == verdict


@pytest.mark.parametrize("method", ["embed", "embeddings"])
async def test_both_of_ollamas_embedding_paths_are_scrubbed(proxy, upstream, method):
    async def embed(request):
        vectors = json.dumps({"embedding": [0.5], "embeddings": [[0.5]]}).encode()
        return await send_stream(request, [vectors], headers={"Content-Type": "application/json"})

    upstream.answer = embed
    hop = await proxy(NAMES)
    await getattr(ollama.AsyncClient(hop.url), method)("m", "Ask Zephyrine.")
    assert b"Ask [NAME]." in upstream.last.body
    exchange = await hop.ended()
    assert (exchange.endpoint.dialect.name, exchange.cut) == ("ollama", None)


@pytest.mark.parametrize(
    ("method", "model"), [("embed_content", "text-embedding-005"), ("compute_tokens", "gemini-3")]
)
async def test_vertexs_other_methods_are_scrubbed(proxy, upstream, method, model):
    hop = await proxy(NAMES)
    client = genai.Client(
        vertexai=True,
        project="p",
        location="us-central1",
        credentials=Credentials("dummy-token"),
        http_options={"base_url": hop.url},
    )
    await asyncio.to_thread(getattr(client.models, method), model=model, contents="Ask Zephyrine.")
    assert upstream.last.target.endswith((":predict", ":computeTokens"))
    assert b"Ask [NAME]." in upstream.last.body


async def test_code_assist_counts_tokens_in_its_envelope_too(proxy, upstream):
    hop = await proxy(NAMES)
    await hop.post(in_envelope(ask("Ask Zephyrine.", api="gemini")), path="/v1internal:countTokens")
    assert upstream.last.json == in_envelope(ask("Ask [NAME].", api="gemini"))


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("text/event-stream", b'data: {"type": "text-delta"}\n\n'),
        ("application/x-ndjson", b'{"token": "a"}\n{"token": "b"}\n'),
    ],
)
async def test_another_applications_chat_path_is_not_broken_off(
    proxy, upstream, content_type, body
):
    upstream.answer = lambda got: send_stream(got, [body], headers={"Content-Type": content_type})
    hop = await proxy()
    assert (await hop.post(ask("Hi"), path="/api/chat")).data == body
    assert not hop.events("stream.cut")


async def test_an_unknown_model_gets_no_hint_about_a_version(proxy, upstream):
    async def missing(request):
        return web.json_response({"error": "model 'm' not found"}, status=404)

    upstream.answer = missing
    hop = await proxy()
    with pytest.raises(ollama.ResponseError, match="not found"):
        await call("ollama chat", hop.url, "Hi")
    await until(lambda: hop.events("exchange"))
    assert not hop.events("route.hint")
