"""A reply that is queued at first, and whose answer a later request fetches."""

import json
from contextlib import suppress

import pytest
from aiohttp import ClientPayloadError, web

from hopdiff.cli.viewer.server import Renderer
from hopdiff.proxy.config.locations import default_store
from support.commands import hopdiff_here
from support.ledgers import everything_stored, records, verified
from support.proxies import RESTORED_NAMES
from support.upstream import SSE

RESPONSES, STORED = "/v1/responses", "/v1/responses/resp_1"
ASKED = {"model": "m", "input": "When is high tide at Ellery?", "background": True}
ANSWER = "High tide is at noon, says the almanac."


def response(status, text=None, reply_id="resp_1"):
    message = {"type": "message", "id": "msg_1", "role": "assistant"}
    output = [
        {"type": "reasoning", "id": "rs_1", "summary": []},
        message | {"content": [{"type": "output_text", "text": text}]},
    ]
    usage = {"input_tokens": 30, "output_tokens": 12} if status == "completed" else None
    whole = {"id": reply_id, "object": "response", "model": "m-1", "status": status}
    return whole | {"output": output if text else [], "usage": usage}


def events(*pairs):
    named = ({"type": f"response.{kind}", **fields} for kind, fields in pairs)
    return "".join(f"event: {one['type']}\ndata: {json.dumps(one)}\n\n" for one in named)


QUEUED, DONE = response("queued"), response("completed", ANSWER)


@pytest.fixture
def call(upstream, http):
    async def through(running, reply, method="GET", path=None, body=None, **options):
        async def answer(request):
            is_stream = isinstance(reply, str)
            return web.Response(text=reply, headers=SSE) if is_stream else web.json_response(reply)

        upstream.answer, before = answer, len(running.exchanges)
        method, path = ("POST", path or RESPONSES) if body else (method, path or STORED)
        async with http.request(method, running.url + path, json=body, **options) as got:
            with suppress(ClientPayloadError):
                await got.read()
        return await running.ended(before + 1)

    return through


def conversation_of(record):
    return hopdiff_here("show", "--conversation", record.conversation).out


def blamed(quote):
    return hopdiff_here("blame", "--quote", quote, "--json").json


@pytest.mark.parametrize("rules", ["", RESTORED_NAMES], ids=["plain", "restoring"])
@pytest.mark.parametrize("headers", [{}, {"X-Hopdiff-Conversation": "tides"}], ids=["own", "named"])
async def test_the_answer_is_kept_once_however_often_it_is_polled(
    proxy, call, http, rules, headers
):
    running = await proxy(rules)
    await call(running, QUEUED, body=ASKED, headers=headers)
    for reply in (QUEUED, response("in_progress", "High"), DONE, DONE):
        await call(running, reply)
    metrics = await (await http.get(running.url + "/_hopdiff/metrics")).text()
    await running.stop()

    asked, fetched = records()
    assert (asked.output_tokens, fetched.output_tokens) == (None, 12)
    assert 'hopdiff_tokens_total{kind="output",route="/"} 12.0' in metrics
    assert (fetched.conversation, fetched.model_answered) == (asked.conversation, "m-1")
    shown = conversation_of(asked)
    assert (shown.count(ASKED["input"]), shown.count(ANSWER), shown.count("resp_1")) == (1, 1, 1)
    assert "not stored" not in hopdiff_here("show", fetched.id).out
    assert verified().ok


async def test_a_restart_forgets_neither_the_request_nor_the_answer(proxy, call):
    for reply, body in ((QUEUED, ASKED), (DONE, None), (DONE, None)):
        running = await proxy()
        await call(running, reply, body=body)
        await running.stop()
    asked, fetched = records()
    assert (fetched.conversation, fetched.input_tokens) == (asked.conversation, 30)


async def test_an_answer_that_came_at_once_is_not_counted_again(proxy, call):
    running = await proxy()
    await call(running, DONE, body=ASKED)
    await call(running, DONE)
    await running.stop()
    assert [record.output_tokens for record in records()] == [12]


async def test_a_resumed_stream_is_kept_whole(proxy, call):
    running, place = await proxy(), {"output_index": 1, "content_index": 0, "item_id": "msg_1"}
    await call(running, events(("created", {"response": QUEUED})), body=ASKED | {"stream": True})
    rest = ("output_text.delta", place | {"delta": "the almanac."})
    await call(running, events(rest, ("completed", {"response": DONE})))
    await running.stop()
    asked, fetched = records()
    assert ANSWER in conversation_of(asked)
    assert (fetched.output_tokens, fetched.alerts) == (12, [])


@pytest.mark.parametrize("is_resent", [False, True])
async def test_the_next_turn_goes_on_from_the_fetched_answer(proxy, call, is_resent):
    running, question = await proxy(), {"role": "user", "content": "And low tide?"}
    history = [{"role": "user", "content": ASKED["input"]}, *DONE["output"], question]
    by_id = {"previous_response_id": "resp_1", "input": [question]}
    await call(running, QUEUED, body=ASKED)
    await call(running, DONE)
    body = ASKED | ({"input": history} if is_resent else by_id)
    await call(running, response("completed", "At six.", "resp_2"), body=body)
    await running.stop()
    shown = conversation_of(records()[0])
    assert [shown.count(text) for text in (ANSWER, "At six.", "history changed")] == [1, 1, 0]


async def test_blame_reads_the_answer_beside_its_request_even_from_another_replica(proxy, call):
    first = await proxy(route='faults = [{ kind = "drop-words", words = ["high"] }]')
    second = await proxy()
    await call(first, QUEUED, body=ASKED)
    await call(second, response("completed", f"You asked:\nWhen is  tide at Ellery?\n{ANSWER}"))
    await first.stop()
    await second.stop()
    assert blamed("When is  tide at Ellery?")["cause"] == "request-path"
    found = blamed(ANSWER)
    assert (found["cause"], found["exchange"]) == ("upstream", records()[1].id)
    assert "the ledger lacks" not in hopdiff_here("blame", "--quote", ANSWER).out


async def test_blame_has_doubts_about_an_answer_whose_request_it_never_saw(proxy, call):
    running = await proxy()
    await call(running, DONE)
    await running.stop()
    assert "the ledger lacks" in hopdiff_here("blame", "--quote", ANSWER).out


async def test_an_interaction_is_fetched_in_the_same_way_and_the_viewer_shows_it(proxy, call):
    running, path = await proxy(), "/v1beta/interactions"
    pending = {"id": "v1_a", "status": "in_progress", "model": "m"}
    steps = [{"type": "model_output", "content": [{"type": "text", "text": ANSWER}]}]
    usage = {"total_input_tokens": 1_030, "total_output_tokens": 12}
    done = pending | {"status": "completed", "steps": steps, "usage": usage}
    await call(running, pending, path=path, body=ASKED)
    for reply in (pending, done, done):
        await call(running, reply, path=f"{path}/v1_a")
    await running.stop()
    asked, fetched = records()
    render = Renderer(default_store(), (), "/").render
    assert render("conversation", {"id": asked.conversation})[1].count(ANSWER) == 1
    page = render("exchange", {"id": fetched.id})[1]
    assert (ANSWER in page, "1,030 in, 12 out" in page) == (True, True)


async def test_what_else_is_fetched_is_recorded_without_its_body(proxy, call):
    running = await proxy()
    items = {"object": "list", "data": [{"role": "user", "content": "Zephyrine"}]}
    await call(running, items, path=f"{STORED}/input_items")
    await call(running, {"id": "resp_1", "deleted": True}, "DELETE")
    await call(running, response("in_progress", "Zephyrine"), "POST", f"{STORED}/cancel")
    await running.stop()
    assert [record.api for record in records()] == [None] * 3
    assert "Zephyrine" not in everything_stored()
