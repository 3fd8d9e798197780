"""Who broke the prefix, with a gateway between the taps."""

import json
from itertools import count

import pytest
from aiohttp import web

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from support.counted import ANSWER, prose

API = "anthropic-messages"
TOOLS = [{"name": name, "input_schema": {"type": "object"}} for name in ("read", "grep")]
THOUGHT = {"type": "thinking", "thinking": "The gate is the point.", "signature": "c2lnbmVk"}
CONTENT = [THOUGHT, {"type": "text", "text": ANSWER}]


def play_a_provider(upstream):
    """It caches the tools and the system text by their exact value, and checks signatures."""
    cached = set()

    def answer(received):
        if b'"thinking"' in received.body and b"c2lnbmVk" not in received.body:
            refusal = {"message": "Invalid `signature` in `thinking` block"}
            return web.json_response({"type": "error", "error": refusal}, status=400)
        prefix = json.dumps([received.json["tools"], received.json["system"]])
        use = "cache_read_input_tokens" if prefix in cached else "cache_creation_input_tokens"
        cached.add(prefix)
        usage = {"input_tokens": 50, "output_tokens": 20, use: 3_000}
        reply = json.loads(ScriptedReply(ANSWER, model="m").body(API))
        return web.json_response(reply | {"content": CONTENT, "usage": usage})

    upstream.reply = answer


def stamp(body, turn):
    body["system"] = f"Request {turn}. {body['system']}"


def reorder(body, turn):
    body["tools"] = body["tools"][:: (-1) ** turn]


def unstamp(body, turn):
    body["system"] = body["system"].partition(". ")[2]


def unsign(body, turn):
    for message in body["messages"][1::2]:
        message["content"][0]["signature"] = ""


def leave(body, turn):
    pass


@pytest.mark.parametrize(
    ("client", "hop", "expected"),
    [
        (leave, leave, []),
        (stamp, unstamp, []),
        (leave, stamp, [("cache.lost", "gateway", "/system")]),
        (leave, reorder, [("cache.lost", "gateway", "/tools/0")]),
        (stamp, leave, [("cache.lost", "client", "/system")]),
        (stamp, reorder, [("cache.lost", "gateway", "/tools/0")]),
        (leave, unsign, [("history.changed", "gateway", "/messages/1/content/0")]),
        (unsign, leave, [("history.changed", "client", "/messages/1/content/0")]),
    ],
)
async def test_the_hop_that_changes_each_request_is_named(
    bracketed, gateway, upstream, client, hop, expected
):
    def on_request(data):
        hop(body := json.loads(data), next(turns))
        return json.dumps(body).encode()

    watched, turns, messages = await bracketed(), count(), []
    gateway.on_request = on_request
    # This gateway hides a 400 behind an error of its own, so no reply could confirm a guess.
    gateway.forwards.add("x-hopdiff-exchange")
    play_a_provider(upstream)
    for turn in range(2):
        messages.append({"role": "user", "content": f"When does the gate of pier {turn} close?"})
        body = {"model": "m", "max_tokens": 99, "system": prose(2_500), "tools": TOOLS}
        client(body := body | {"messages": messages}, turn)
        await watched.post(body, API)
        messages.append({"role": "assistant", "content": [dict(block) for block in CONTENT]})
    alerts = [*watched.events("cache.lost"), *watched.events("history.changed")]
    assert [(alert["event"], alert["cause"], alert["pointer"]) for alert in alerts] == expected
