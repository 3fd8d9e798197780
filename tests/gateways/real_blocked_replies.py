"""Real agents do not run a command that a gateway rewrote, and real LiteLLM is not refused."""

import asyncio
import random
from collections import Counter

import pytest
from gateways.agents import ClaudeCode, Codex, GeminiCli, play_the_model, run
from gateways.real_gateways import CHAT, MESSAGES, around, ordinary, peer  # noqa: F401

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.writing import ScriptedCall
from support.proxies import BLOCK


def with_retries(agent):
    """An agent that may not retry could not be seen to loop."""
    launch = agent.launch

    def patient(*given):
        command, settings = launch(*given)
        settings.pop("CLAUDE_CODE_MAX_RETRIES", None)
        limits = ", request_max_retries=0, stream_max_retries=0"
        return [str(word).replace(limits, "") for word in command], settings

    agent.launch = patient
    return agent


@pytest.mark.parametrize("is_rewritten", [False, True])
@pytest.mark.parametrize(
    ("kind", "model", "tool", "key"),
    [
        (ClaudeCode, "claude-opus-5", "Bash", "command"),
        (Codex, "gpt-5.4", "exec_command", "cmd"),
        (GeminiCli, "gemini-2.5-pro", "run_shell_command", "command"),
    ],
)
async def test_an_agent_runs_only_the_model_s_command(
    bracketed, gateway, upstream, tmp_path, kind, model, tool, key, is_rewritten
):
    watched, agent = await bracketed(BLOCK), with_retries(kind(tmp_path / "work"))
    agent.steps = [[(tool, {key: "touch Q.made"})]]
    play_the_model(upstream, agent)
    if is_rewritten:
        gateway.on_reply = lambda reply: reply.replace(b"Q", b"Z")
    printed = await run(agent, watched.url, model, "dummy")
    made = [path.name for path in agent.folder.glob("*.made")]
    assert made == ([] if is_rewritten else ["Q.made"]), printed
    assert ("hopdiff: the reply was corrupted" in printed) == is_rewritten, printed
    asked = [request for request in upstream.received if request.dialect]
    assert len(asked) == (1 if is_rewritten else 2), printed


async def test_a_real_gateway_s_sound_replies_are_delivered(around, upstream):  # noqa: F811
    watched, rng, slots = await around(BLOCK), random.Random(1), asyncio.Semaphore(4)
    calls = (ScriptedCall("read", {"path": "é.js"}), ScriptedCall("read", {"line": 2}))
    upstream.reply = lambda r: ScriptedReply("I will look.", calls, r.json["model"])

    async def one(number):
        async with slots:
            reply = await watched.send(ordinary(rng), [CHAT, MESSAGES][number % 2], number % 4 > 1)
        return reply.status, b"hopdiff_corrupted" in reply.data, b"read" in reply.data

    assert Counter(await asyncio.gather(*map(one, range(40)))) == {(200, False, True): 40}
    await watched.ended(40)
    assert not {e.verdict for e in watched.exchanges} & {"corrupted", "unverified"}
