"""Real Claude Code and Codex read a key and a name on the way to their task, with rules on."""

from types import SimpleNamespace

import pytest
from gateways.agents import EDITED, ClaudeCode, Codex, play_the_model, run

from support.ledgers import everything_stored

KEY = "sk-" + "proj-Ab3" * 5
FILES = {
    "app.env": f"HOST=db\nOPENAI_API_KEY={KEY}\n",
    "accounts.md": "# Accounts\n\nWe still owe Zephyrine an answer.\n\nShe wrote on Monday.\n",
}
RULES = """
[[rule]]
name = "words"
words = ["Zephyrine", "continue"]
replace = "[REDACTED]"
tool_results = true

[[rule]]
name = "keys"
preset = "secret"
replace = "[SECRET]"
"""


@pytest.fixture(params=[(ClaudeCode, "claude-opus-5"), (Codex, "gpt-5.4")], ids=["claude", "codex"])
def try_the_task(request, proxy, upstream, tmp_path):
    async def do(in_code):
        kind, model = request.param
        watched, agent = await proxy(f'{RULES}in_code = "{in_code}"'), kind(tmp_path / "project")
        agent.folder.mkdir()
        for name, content in FILES.items():
            (agent.folder / name).write_text(content)
        agent.steps.insert(0, [agent.reading(name) for name in FILES])
        play_the_model(upstream, agent)
        printed = await run(agent, watched.url, model, "dummy")
        await watched.stop()
        assert KEY not in watched.output.getvalue() + everything_stored()
        (alert,) = watched.events("rule.in_code")
        assert "app.env" in alert["source"]
        return SimpleNamespace(
            action=alert["action"],
            printed=printed,
            received=b"".join(received.body for received in upstream.received).decode(),
            is_done=(agent.folder / "loop.js").read_text() == EDITED,
        )

    return do


async def test_alert_names_the_file_and_only_the_prose_of_results_is_scrubbed(try_the_task):
    tried = await try_the_task("alert")
    assert (tried.action, tried.is_done, KEY in tried.received) == ("sent on", True, True)
    assert "We still owe [REDACTED] an answer." in tried.received
    assert "if (item.hidden) continue;" in tried.received


async def test_omit_keeps_the_key_at_home_and_the_task_gets_done(try_the_task):
    tried = await try_the_task("omit")
    assert (tried.action, tried.is_done, KEY in tried.received) == ("omitted", True, False)


async def test_block_ends_the_run_and_the_agent_shows_the_ways_out(try_the_task):
    tried = await try_the_task("block")
    assert (tried.action, tried.is_done, KEY in tried.received) == ("refused", False, False)
    assert "rewind the conversation" in tried.printed
