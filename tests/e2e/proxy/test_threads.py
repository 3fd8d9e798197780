"""Anthropic's threads and compaction, where a request does not hold the whole history."""

import inspect
import json

import anthropic
import pytest
from aiohttp import web

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from support.bodies import FENCED, ask
from support.commands import hopdiff_here
from support.quoting import edit
from support.stand_ins import RESTORING, tokens_in

API = "anthropic-messages"
CREATE = {"type": "create"}
MADE_UP = "launch(rockets, now);"


def after(reply_id):
    return {"type": "continue", "previous_message_id": reply_id}


async def say(running, text, thread, is_streamed=False):
    """Return the reply, once the proxy has finished with it."""
    count = len(running.exchanges)
    async with anthropic.AsyncAnthropic(api_key="dummy-key", base_url=running.url) as client:
        messages = client.beta.messages
        knows_threads = "thread" in inspect.signature(messages.create).parameters
        request = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": text}]}
        request |= {"thread": thread} if knows_threads else {"extra_body": {"thread": thread}}
        if is_streamed:
            async with messages.stream(**request) as events:
                reply = await events.get_final_message()
        else:
            reply = await messages.create(**request)
    await running.ended(count + 1)
    return reply


@pytest.mark.parametrize("is_streamed", [False, True])
async def test_a_thread_is_one_conversation_and_keeps_its_values(proxy, upstream, is_streamed):
    running, upstream.reply = await proxy(RESTORING), ScriptedReply("Noted.", id="1")
    first = await say(running, "Please add Zephyrine.", CREATE, is_streamed)
    (token,) = tokens_in(upstream.last.body)
    upstream.reply = ScriptedReply(f"It was {token}.", id="2", chars_per_delta=3)
    second = await say(running, "Who was it?", after(first.id), is_streamed)
    assert second.content[0].text == "It was Zephyrine."
    await say(running, "Something else.", CREATE, is_streamed)
    one, two, other = (exchange.conversation for exchange in running.exchanges)
    assert one == two != other


@pytest.mark.parametrize(("thread", "alerts"), [(CREATE, 1), (after("msg_unseen"), 0)])
async def test_an_invention_is_claimed_only_with_all_in_sight(proxy, upstream, thread, alerts):
    running, upstream.reply = await proxy(), edit(MADE_UP)
    await say(running, FENCED, thread)
    await running.stop()
    assert len(running.events("quote.invented")) == alerts


async def test_blame_finds_a_line_in_an_earlier_turn_of_the_thread(proxy, upstream):
    running, upstream.reply = await proxy(), ScriptedReply("Noted.", id="1")
    first = await say(running, f"```js\n{MADE_UP}\n```", CREATE)
    upstream.reply = ScriptedReply(f"It calls `{MADE_UP}`.", id="2")
    await say(running, "What does it call?", after(first.id))
    await running.stop()
    options = "--quote", MADE_UP, "--exchange", running.exchanges[1].id, "--json"
    assert hopdiff_here("blame", *options).json["cause"] == "grounded"


async def test_a_summary_carries_on_the_conversation_that_it_replaces(proxy, upstream):
    running, upstream.reply = await proxy(RESTORING), ScriptedReply("Noted.")
    await running.post(ask("Please add Zephyrine.", api=API), API)
    (token,) = tokens_in(upstream.last.body)
    words = f"The user asked to add {token} to the table, and that was noted."
    summary = {"type": "compaction", "content": words, "signature": "c2ln"}

    async def summarise(request):
        whole = json.loads(ScriptedReply("").body(API))
        return web.json_response(whole | {"content": [summary], "stop_reason": "compaction"})

    upstream.answer = summarise
    history = ask("Please add Zephyrine.", "Noted.", "Thanks.", api=API)
    compaction = {"type": "summarize", "instructions": "Keep all about Zephyrine."}
    reply = await running.post(history | {"compaction": compaction}, API)
    assert b"Zephyrine" not in upstream.last.body
    assert json.loads(reply.data)["content"] == [summary]

    upstream.answer, upstream.reply = None, ScriptedReply(token)
    messages = [{"role": "assistant", "content": [summary]}, {"role": "user", "content": "Who?"}]
    reply = await running.post(history | {"messages": messages}, API)
    assert upstream.last.json["messages"] == messages
    assert json.loads(reply.data)["content"][0]["text"] == "Zephyrine"
    assert len({exchange.conversation for exchange in running.exchanges}) == 1
