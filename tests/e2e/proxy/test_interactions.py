"""What is special to Interactions. `test_forms.py` has what it shares with other APIs."""

import asyncio

import pytest
from aiohttp import web
from google import genai
from google.oauth2.credentials import Credentials

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.writing import ScriptedCall
from support.bodies import FENCED
from support.commands import hopdiff_here
from support.forms import KEY, interactions_client
from support.ledgers import records
from support.proxies import DROP_CONTINUE, NAMES
from support.stand_ins import RESTORING, tokens_in
from support.upstream import stream

API = "gemini-interactions"


async def asked(url, method="create", **request):
    def ask():
        with interactions_client(url) as client:
            reply = getattr(client.interactions, method)(**request)
            return list(reply) if request.get("stream") else reply

    return await asyncio.to_thread(ask)


async def test_history_that_the_server_keeps_is_one_conversation_and_is_restored(proxy, upstream):
    upstream.reply = lambda _: ScriptedReply(f"Hi {tokens_in(upstream.received[0].body)[0]}.")
    hop = await proxy(RESTORING)
    first = await asked(hop.url, model="m", input="Greet Zephyrine.")
    await hop.ended()
    second = await asked(hop.url, model="m", input="Again.", previous_interaction_id=first.id)
    await hop.ended(2)
    assert first.output_text == second.output_text == "Hi Zephyrine."
    assert len({exchange.conversation for exchange in hop.exchanges}) == 1


async def test_blame_follows_that_history(proxy, upstream):
    hop, damaged = await proxy(route=DROP_CONTINUE), "if (x.skip) ;"
    first = await asked(hop.url, model="m", input=FENCED)
    upstream.reply = ScriptedReply(damaged, id="2")
    await asked(hop.url, model="m", input="Any bugs?", previous_interaction_id=first.id)
    await hop.stop()
    found = hopdiff_here("blame", "--quote", damaged, "--json").json
    assert (found["cause"], found["exchange"]) == ("request-path", records()[0].id)


@pytest.mark.parametrize("is_streamed", [False, True])
async def test_a_background_interaction_is_restored_and_recorded(proxy, upstream, is_streamed):
    async def answer(request):
        if request.method == "POST":
            return web.json_response({"id": "v1_1", "status": "in_progress"})
        reply = ScriptedReply(f"Hi {tokens_in(upstream.received[0].body)[0]}.", chars_per_delta=3)
        if is_streamed:
            return await stream(request, reply.events(API))
        return web.Response(body=reply.body(API), content_type="application/json")

    hop, upstream.answer = await proxy(RESTORING), answer
    begun = await asked(hop.url, model="m", input="Greet Zephyrine.", background=True)
    await hop.ended()
    got = await asked(hop.url, "get", id=begun.id, stream=is_streamed)
    if is_streamed:
        assert "".join(e.delta.text for e in got if e.event_type == "step.delta") == "Hi Zephyrine."
    else:
        assert got.output_text == "Hi Zephyrine."
    await hop.stop()
    assert [event for event in hop.events() if event["level"] != "info"] == []
    begin, fetch = records()
    assert (fetch.conversation, fetch.output_tokens) == (begin.conversation, 5)


async def test_a_stream_ends_in_an_error_before_a_call_that_cannot_be_restored(proxy, upstream):
    upstream.reply = ScriptedReply("", (ScriptedCall("write", {"to": "NAME5MSV3RJM6K"}),))
    hop = await proxy(RESTORING)
    *earlier, last = await asked(hop.url, model="m", input="Greet Zephyrine.", stream=True)
    assert last.event_type == "error" and last.error.message.startswith("hopdiff: ")
    assert "step.stop" not in [event.event_type for event in earlier]
    assert len(upstream.received) == 1


async def test_on_vertex(proxy, upstream):
    hop = await proxy(NAMES)
    place = {"project": "p", "location": "global", "credentials": Credentials(KEY)}
    with genai.Client(vertexai=True, http_options={"base_url": hop.url}, **place) as client:
        await asyncio.to_thread(client.interactions.create, model="m", input="Greet Zephyrine.")
    assert upstream.last.target.endswith("/projects/p/locations/global/interactions")
    assert upstream.last.json["input"] == "Greet [NAME]."
