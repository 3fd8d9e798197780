import gzip
import hashlib
import json
import random
import stat
from pathlib import Path

import pytest
from aiohttp import web

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.proxy.config.locations import default_store
from hopdiff.proxy.ledger.reader import open_ledger
from support.bodies import APIS, FENCED, ask, encode
from support.ledgers import everything_stored, records, sql, stored_body, verified
from support.proxies import NAMES

KEY = "sk-" + "proj-Ab3" * 5


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
async def test_an_exchange_is_a_row_and_its_bodies_come_back_exactly(
    bracketed, gateway, upstream, api, stream
):
    running = await bracketed(NAMES)
    gateway.on_request = lambda body: body.replace(b"continue", b"")
    body = json.dumps(ask(*["Hi Zephyrine é.", FENCED * 3] * 20, api=api, stream=stream), indent=2)
    reply = await running.post(f" {body}\n".encode(), api)
    await running.stop()
    (record,) = records()
    assert sql(
        "SELECT id, api, status, verdict, model_asked, model_answered, input_tokens, last_tap"
        " FROM exchanges"
    ) == [
        (reply.headers["X-Hopdiff-Exchange"], api, 200, "corrupted", "m", "scripted", 12, "gateway")
    ]
    assert stored_body(record, "client") == f" {body}\n".replace("Zephyrine", "[NAME]").encode()
    assert stored_body(record, "gateway") == upstream.last.body
    assert (
        record.at("gateway", "request").digests.sha256
        == hashlib.sha256(upstream.last.body).hexdigest()
    )
    assert stored_body(record, "client", "response") == reply.data
    with open_ledger(None) as reader:
        edits = [(mark.rule, mark.places) for mark in reader.edits(record)]
    assert edits == [("clients", [(3, 9)])] * 20
    assert stat.S_IMODE(Path(default_store()).stat().st_mode) == 0o600
    assert verified().ok


async def test_a_long_conversation_costs_about_one_copy(proxy):
    running, rng, turns = await proxy(), random.Random(1), []
    for _ in range(100):
        turns += [rng.randbytes(2_000).hex() for _ in range(2)]
        await running.post(ask(*turns[:-1]))
    await running.stop()
    assert Path(default_store()).stat().st_size < 1.2 * sum(map(len, turns))
    assert stored_body(records()[-1], "hopdiff") == encode(ask(*turns[:-1]))


async def test_no_planted_name_or_key_is_stored_or_logged(bracketed, gateway, upstream):
    running = await bracketed(NAMES + '[[rule]]\nname = "x"\nwords = ["Hush"]\nin_code = "block"')
    gateway.on_request = lambda body: body.replace(b"continue", b"")
    escaped = encode(ask(f"`{KEY}` continue")).replace(b"sk-", b"\\u0073k-")
    mcp = {"type": "mcp", "authorization": "planted-1", "headers": {"X-Any": "planted-2"}}
    await running.post(ask(f"Zephyrine, continue with `{KEY}`.", tools=[mcp], api_key="planted-3"))
    await running.post(escaped)
    await running.post(
        gzip.compress(encode(ask("Zephyrine"))), headers={"Content-Encoding": "gzip"}
    )
    await running.post(b'{"messages": "Zephyrine')
    await running.post(ask("Zephyrine: `Hush`"))
    upstream.reply = ScriptedReply(f"Your key is {KEY}.", chars_per_delta=5)
    await running.post(ask("Hi"))
    await running.post(ask("Hi", stream=True))
    upstream.reply = lambda _: web.json_response({"error": "planted-4 or planted-5?"}, status=401)
    gateway.on_reply = lambda body: body.replace(b"?", b"!")
    await running.post(
        ask("Hi"), path="/v1/chat/completions?key=planted-4", headers={"x-api-key": "planted-5"}
    )
    await running.stop()
    kept = everything_stored() + running.output.getvalue()
    assert len(records()) == 8
    assert [word for word in ("Zephyrine", "Hush", "planted", "j-Ab3") if word in kept] == []
    assert hashlib.sha256(encode(ask("Zephyrine: `Hush`"))).hexdigest() not in kept
    assert verified().ok


async def test_a_schema_with_a_password_property_is_stored_as_it_was(proxy):
    running = await proxy()
    schema = {"properties": {"password": {"type": "string"}, "headers": {"type": "object"}}}
    body = encode(ask("Hi", tools=[{"function": {"name": "f", "parameters": schema}}]))
    await running.post(body)
    await running.stop()
    assert stored_body(records()[0], "client") == body


async def test_without_bodies_no_text_is_kept(proxy):
    running = await proxy(
        "[ledger]\nbodies = false", 'faults = [{ kind = "truncate", max_chars = 50 }]'
    )
    await running.post(ask(FENCED))
    await running.stop()
    assert (records()[0].verdict, records()[0].model_asked) == ("corrupted", "m")
    assert "skip" not in everything_stored()


async def test_odd_text_costs_no_record(proxy):
    running = await proxy(route='faults = [{ kind = "replace", old = "a", new = "b" }]')
    await running.post(ask("a \0 \ud83d", model="\0\ud83d"))
    await running.post(b"\xff\xfe not JSON")
    await running.post(b"", path="/v1/files")
    await running.stop()
    assert (len(records()), verified().ok) == (3, True)
    assert stored_body(records()[1], "client") == b"\xff\xfe not JSON"
