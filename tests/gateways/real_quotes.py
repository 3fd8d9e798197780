"""Real agents, whose turns must make one conversation and whose edits the quote watch must read."""

import pytest
from gateways.agents import ClaudeCode, Codex, play_the_model, run

from support.commands import hopdiff_here
from support.proxies import DROP_CONTINUE


def editing(agent, line):
    if isinstance(agent, ClaudeCode):
        change = {"old_string": line, "new_string": "  stop();"}
        return "Edit", {"file_path": str(agent.folder / "loop.js")} | change
    patch = f"*** Begin Patch\n*** Update File: loop.js\n@@\n-{line}\n+  stop();\n*** End Patch"
    return "exec_command", {"cmd": f"apply_patch <<'EOF'\n{patch}\nEOF"}


@pytest.mark.parametrize("kind", [ClaudeCode, Codex])
@pytest.mark.parametrize(
    ("route", "line", "events", "cause"),
    [
        ("", "  if (item.hidden) continue;", [], "grounded"),
        ("", "  if (item.isHidden) return;", ["quote.invented"], "upstream"),
        (DROP_CONTINUE, "  if (item.hidden) ;", ["quote.damaged"], "request-path"),
    ],
    ids=["honest", "invented", "damaged"],
)
async def test_an_edit_is_judged_and_blamed(
    proxy, upstream, tmp_path, kind, route, line, events, cause
):
    watched, agent = await proxy(route=route), kind(tmp_path / "project")
    agent.steps = [[agent.reading("loop.js")], [editing(agent, line)]]
    play_the_model(upstream, agent)
    await run(agent, watched.url, "m", "dummy-key")
    await watched.stop()
    turns = [exchange for exchange in watched.exchanges if exchange.endpoint]
    (conversation,) = {exchange.conversation for exchange in turns}
    assert [e["event"] for e in hopdiff_here("blame", "--json").json["findings"]] == events
    found = hopdiff_here("blame", "--quote", line, "--json").json
    assert (found["cause"], found["exchange"], found["others"]) == (cause, turns[1].id, [])
    printed = hopdiff_here("show", "--conversation", conversation).out
    assert (printed.count("make the loop stop"), printed.count("It now stops.")) == (1, 1)
