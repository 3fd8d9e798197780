"""From a one-tap alert to the experiment that settles it."""

import json
import tomllib
from dataclasses import replace

import pytest
from aiohttp import web
from msgspec.structs import replace as with_fields

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.writing import ScriptedCall
from hopdiff.proxy.alerts import Alert
from support.bodies import ask
from support.commands import hopdiff, hopdiff_here
from support.counted import prose
from support.flows import Rig
from support.ledgers import write
from support.upstream import FakeUpstream

HEALTHY = ScriptedReply("At dusk.", model="gpt-4o", input_tokens=3_300)
TOOL = {"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}
REFUSAL = {"error": {"message": "Invalid signature in thinking block"}}
FAULTS = {
    "context.lost": replace(HEALTHY, input_tokens=512),
    "tokens.unexplained": replace(HEALTHY, input_tokens=30_000),
    "model.changed": replace(HEALTHY, model="llama-3-8b"),
    "history.changed": lambda received: web.json_response(REFUSAL, status=400),
    "reply.empty": replace(HEALTHY, text=""),
    "reply.malformed": replace(HEALTHY, text="At dusk.<|im_end|>"),
    "reply.off_spec": replace(HEALTHY, tool_calls=(ScriptedCall("unheard_of", {}),)),
}


@pytest.mark.parametrize("event", FAULTS)
async def test_one_blank_lies_between_a_repeat_and_its_proof(proxy, upstream, tmp_path, event):
    upstream.reply, running, is_a_stream = FAULTS[event], await proxy(), event.startswith("reply")
    for _ in range(2):
        body = ask(prose(3_000), tools=[TOOL], stream=is_a_stream) | {"model": "gpt-4o"}
        await running.post(json.dumps(body).encode(), headers={"X-Hopdiff-Conversation": "talk"})
    await running.stop()
    spec = tmp_path / "experiment.toml"
    assert event in hopdiff_here("ab", "init", spec, "--exchange", running.exchanges[-1].id).out
    async with FakeUpstream() as direct:
        direct.reply = HEALTHY
        spec.write_text(spec.read_text().replace("http://127.0.0.1:9000", direct.url))
        result = await hopdiff("ab", "run", spec, "--out", tmp_path / "out", "--json")
    (decision,) = result.json["decisions"]
    assert (result.code, event in decision["rule"], decision["passed"]) == (1, True, False)
    assert result.json["conclusion"]["blames"] == "path"
    assert upstream.last.wants_stream == direct.last.wants_stream == is_a_stream


@pytest.mark.parametrize(
    ("event", "cause", "command"),
    [
        ("cache.lost", "upstream", "hopdiff probe --check cache --base-url http://127.0.0.1:9/v1"),
        ("cache.lost", "client", "hopdiff show"),
        ("history.changed", "client", "hopdiff show"),
    ],
)
def test_what_single_requests_cannot_test_gets_another_command(tmp_path, event, cause, command):
    exchange, spec = Rig().exchange(ask("Hi")), tmp_path / "experiment.toml"
    alert = Alert(event, "lost", {"cause": cause}, time="2026-01-01T00:00:00.000Z")
    store = write([with_fields(exchange, alerts=[alert])], tmp_path / "ledger.db")
    told = hopdiff_here("ab", "init", spec, "--exchange", exchange.id, "--ledger", store).err
    assert f"cannot test {event}" in told
    assert command in told
    assert "decision" not in tomllib.loads(spec.read_text())
