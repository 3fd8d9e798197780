"""Real Claude Code in its Bedrock mode, and real Gemini CLI as after a Google login."""

import pytest
from gateways.agents import EDITED, TASK, ClaudeCodeOnBedrock, GeminiCli, play_the_model, run

from support.forms import CLAUDE, KEY
from support.proxies import NAMES
from support.stand_ins import RESTORING


@pytest.mark.parametrize(
    ("kind", "model"), [(ClaudeCodeOnBedrock, CLAUDE), (GeminiCli, "gemini-2.5-pro")]
)
async def test_it_does_its_task_and_no_name_goes_out(proxy, upstream, tmp_path, kind, model):
    hop, agent = await proxy(RESTORING), kind(tmp_path / "project")
    play_the_model(upstream, agent)

    printed = await run(agent, hop.url, model, KEY, f"Zephyrine asks: {TASK}")

    assert (agent.folder / "loop.js").read_text() == EDITED, printed
    await hop.stop()
    # Claude Code first tries out which models it may use, with requests of a few bytes.
    turns = [e for e in hop.exchanges if e.endpoint and len(e.requests["client"].body) > 1_000]
    assert [(e.verdict, e.cut, e.model_asked) for e in turns] == [("scrubbed", None, model)] * 4
    assert len({exchange.conversation for exchange in turns}) == 1
    assert not any(b"Zephyrine" in received.body for received in upstream.received)
    # Those ask for one token, and the scripted model says more.
    alerts = [e for e in hop.events() if e["level"] != "info" and e.get("kind") != "token_limit"]
    assert {alert["event"] for alert in alerts} <= {"rule.not_applied"}


async def test_claude_code_shows_a_refusal_and_does_not_try_again(proxy, upstream, tmp_path):
    hop, agent = await proxy(NAMES + 'in_code = "block"'), ClaudeCodeOnBedrock(tmp_path / "project")
    play_the_model(upstream, agent)

    printed = await run(agent, hop.url, CLAUDE, KEY, "Run `zephyrine.main()`.")

    assert 'hopdiff: rule "clients" matched in code' in printed
    assert len(hop.events("request.refused")) == 1
