"""Real agents do not run a command that a gateway rewrote, and real LiteLLM is not refused."""

import asyncio
from collections import Counter

import aiohttp
import pytest
from gateways.agents import ClaudeCode, Codex, GeminiCli, play_the_model, run
from gateways.real_gateways import CHAT, MESSAGES, MODELS, READ, around, peer  # noqa: F401

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.writing import Prompt, ScriptedCall
from support.proxies import BLOCK
from support.upstream import stream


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


def pass_on_slowly(gateway, letter):
    """So the first call is released before the second has come."""

    async def forward(request):
        url, body = gateway.target + request.raw_path, await request.read()
        async with aiohttp.ClientSession() as session, session.post(url, data=body) as reply:
            response = await stream(request, [], headers={"Content-Type": reply.content_type})
            async for line in reply.content:
                await response.write(line.replace(b"Q", letter))
                await asyncio.sleep(0.02)
        return response

    gateway.answer = forward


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
    sound, target = (tool, {key: "ls"}), (tool, {key: "touch Q.made"})
    # Some agents run the call that they did get, and ask again. The model then repeats the other.
    agent.steps = [[sound, target], [target]]
    play_the_model(upstream, agent)
    pass_on_slowly(gateway, b"Z" if is_rewritten else b"Q")
    printed = await run(agent, watched.url, model, "dummy")
    made = [path.name for path in agent.folder.glob("*.made")]
    assert made == ([] if is_rewritten else ["Q.made"]), printed
    assert ("hopdiff: the reply was corrupted" in printed) == is_rewritten, printed
    asked = [request for request in upstream.received if request.dialect]
    assert len(asked) in ((1, 2) if is_rewritten else (3,)), printed


async def test_a_real_gateway_s_sound_replies_are_delivered(peer, around, upstream):  # noqa: F811
    watched, slots = await around(BLOCK), asyncio.Semaphore(4)
    calls = (ScriptedCall("read", {"path": "é.js"}), ScriptedCall("read", {"line": 2}))
    upstream.reply = lambda r: ScriptedReply("I will look.", calls, r.json["model"])

    async def one(number):
        async with slots:
            api = [CHAT, MESSAGES][number % 2]
            is_translated = peer.name == "litellm" and number % 8 > 3
            model = MODELS[[CHAT, MESSAGES][(number + is_translated) % 2]]
            talk = Prompt([f"Read file {number}."], tools=[READ])
            reply = await watched.send(talk, api, number % 4 > 1, model)
        return reply.status, b"hopdiff_corrupted" in reply.data, b"read" in reply.data

    assert Counter(await asyncio.gather(*map(one, range(40)))) == {(200, False, True): 40}
    await watched.ended(40)
    assert not {e.verdict for e in watched.exchanges} & {"corrupted", "unverified"}
