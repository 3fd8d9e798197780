"""Real Claude Code, and a model that caches by exact prefix as Anthropic's does."""

import json
from itertools import accumulate, count

import pytest
from gateways.agents import EDITED, ClaudeCode, run

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.framing import Event
from hopdiff.integrity.dialects.registry import DIALECTS
from hopdiff.integrity.dialects.writing import ScriptedCall
from support.thinking import thinking_events
from support.upstream import stream

API = "anthropic-messages"
ERRAND = "Report what the first line of loop.js says."


def blocks_of(body):
    yield from body.get("tools", [])
    for said in [body["system"], *(message["content"] for message in body["messages"])]:
        yield from [{"type": "text", "text": said}] if isinstance(said, str) else said


def usage_of(body, cache, skips_billing):
    blocks = [b for b in blocks_of(body) if not (skips_billing and "x-anthropic-billing" in str(b))]
    bare = (json.dumps({k: v for k, v in b.items() if k != "cache_control"}) for b in blocks)
    prefixes = list(accumulate(bare))
    marked = [p for p, block in zip(prefixes, blocks, strict=True) if "cache_control" in block]
    read = max((len(p) // 4 for p in prefixes if p in cache), default=0)
    held = max([read, *(len(p) // 4 for p in marked)])
    cache.update(marked)
    return {
        "input_tokens": len(prefixes[-1]) // 4 - held + 3,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": held - read,
    }


def play_a_caching_model(upstream, agent, skips_billing):
    """Return the list to which each turn's usage is added."""
    cache, usages, numbers = set(), [], count()
    errand = {"description": "Look", "prompt": ERRAND, "subagent_type": "general-purpose"}
    own = [agent.steps[0], [("Agent", errand | {"run_in_background": False})], *agent.steps[1:]]
    subagents = [[agent.reading("loop.js")], [("Bash", {"command": "ls"})]]

    async def answer(request):
        body, number = upstream.last.json, next(numbers)
        steps = subagents if ERRAND in json.dumps(body["messages"][0]) else own
        calls = tuple(ScriptedCall(*call) for call in steps.pop(0)) if steps else ()
        reply = ScriptedReply("" if calls else "That is all done.", calls, body["model"])
        events = thinking_events(API, reply, f"This is step {number}.")
        usages.append(usage_of(body, cache, skips_billing))
        for _, data in events:
            data.get("message", data).get("usage", {}).update(usages[-1])
            if "id" in (block := data.get("content_block", {})):
                block["id"] += f"_{number}"
        frame = DIALECTS[API].framings[0].frame
        return await stream(request, (frame(Event(name, json.dumps(d))) for name, d in events))

    upstream.answer = answer
    return usages


@pytest.mark.parametrize("skips_billing", [True, False])
async def test_a_healthy_run_with_a_subagent_loses_no_cache(
    proxy, upstream, tmp_path, skips_billing
):
    watched, agent = await proxy(), ClaudeCode(tmp_path / "project")
    usages = play_a_caching_model(upstream, agent, skips_billing)
    printed = await run(agent, watched.url, "claude-opus-5", "dummy")
    await watched.stop()
    assert (agent.folder / "loop.js").read_text() == EDITED, printed
    assert sum(bool(usage["cache_read_input_tokens"]) for usage in usages) >= 6
    assert watched.events("cache.lost") == watched.events("history.changed") == []


async def test_a_gateway_that_stamps_the_system_text_is_named(
    bracketed, gateway, upstream, tmp_path
):
    def stamped(data):
        body = json.loads(data)
        body["system"][1]["text"] += f" Request {next(numbers)}."
        return json.dumps(body).encode()

    watched, agent, numbers = await bracketed(), ClaudeCode(tmp_path / "project"), count()
    gateway.on_request = stamped
    play_a_caching_model(upstream, agent, skips_billing=True)
    await run(agent, watched.url, "claude-opus-5", "dummy")
    await watched.stop()
    (alert,) = watched.events("cache.lost")
    assert (alert["cause"], alert["pointer"]) == ("gateway", "/system/1/text")
