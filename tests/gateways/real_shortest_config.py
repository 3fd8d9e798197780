"""Real agents work on a client's files under the shortest config, as they would with no proxy.

The scripted model knows only what it is sent, so it copies whatever stands for a value there.
"""

import re
import subprocess

import pytest
from gateways.agents import ClaudeCode, Codex, GeminiCli, run
from gateways.agents import play_the_model as play_the_usual_task

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from hopdiff.integrity.dialects.transcript import Text, ToolCall, ToolResult
from hopdiff.integrity.dialects.writing import ScriptedCall
from support.client_files import DATA, KEY, THREE_RULES, leaks_in
from support.ledgers import everything_stored
from support.thinking import framed, thinking_events
from support.upstream import stream

AGENTS = pytest.mark.parametrize(
    ("kind", "model"), [(ClaudeCode, "claude-opus-5"), (Codex, "gpt-5.4")]
)
NOTES = (
    "# Notes\n\n- Client: Globex (Ann Lee)\n- Pat O'Neil signs, at pat@example.org\n\nBe brief.\n"
)
SYNC = f'def sync():\n    token = "{KEY}"  # for the nightly job\n    return fetch(token, 3)\n'
TASK = "Add Zoë with the address zoe@example.net to the customers. Start from @account.json"


def prepare(folder, instructions):
    folder.mkdir(parents=True)
    for name, content in (DATA | {instructions: NOTES, "sync.py": SYNC}).items():
        (folder / name).write_text(content)
    for command in (
        ["init", "-q"],
        ["config", "user.name", "Ann Lee"],
        ["config", "user.email", "ann@example.com"],
        ["add", "."],
        ["commit", "-qm", "Import the Globex accounts"],
    ):
        subprocess.run(["git", *command], cwd=folder, check=True)


def content_of(result):
    printed = "".join(string.text for string in result.said()).rpartition("Output:\n")[2]
    return re.sub(r"(?m)^\d+\t", "", printed)


def next_call(agent, instructions, parts):
    """It finds its folder in the request, reads each file, and then writes each of them anew."""
    prose = "\n".join(part.node.text for part in parts if isinstance(part, Text))
    agent.folder = type(agent.folder)(
        re.search(r"(?:working directory: |<cwd>)([^\s<]+)", prose)[1]
    )
    names, results = (
        [*DATA, instructions, "sync.py"],
        [p for p in parts if isinstance(p, ToolResult)],
    )
    shell = ("Bash", "command") if isinstance(agent, ClaudeCode) else ("exec_command", "cmd")
    commands = [
        f"cd {agent.folder} && git log -p -- '*.csv' .env",
        "grep -rn @ . --exclude-dir=.git",
    ]
    steps = [*map(agent.reading, names), *((shell[0], {shell[1]: c}) for c in commands)]
    if len(results) >= len(steps):
        seen = dict(zip(names, map(content_of, results), strict=False))
        customer = ",".join(re.search(r"Add (\S+) with the address (\S+) to", prose).groups())
        seen["customers.csv"] += f"{customer},\n"
        seen[instructions] = seen[instructions].replace("brief", "exact")
        seen["sync.py"] = seen["sync.py"].replace(", 3)", ", 5)")
        steps += [agent.writing(name, content) for name, content in seen.items()]
    return steps[len(results) : len(results) + 1]


def play_the_model(upstream, agent, instructions):
    """Return the calls that it wrote, and those that came back in the last request."""
    written, resent = [], []

    async def answer(request):
        api = upstream.last.api
        parts = [p for _, p in MAIN_ENDPOINTS[api].read(upstream.last.body, "request").parts()]
        resent[:] = [part for part in parts if isinstance(part, ToolCall)]
        calls, step = next_call(agent, instructions, parts), len(resent)
        written.extend(calls)
        reply = ScriptedReply("Done.", tuple(ScriptedCall(*call) for call in calls), id=str(step))
        events = framed(thinking_events(api, reply, f"This is step {step}."))
        return await stream(request, (event.replace(b'_0"', b'_%d"' % step) for event in events))

    upstream.answer = answer
    return written, resent


@pytest.mark.parametrize("omits", [False, True])
@AGENTS
async def test_nothing_leaks_and_the_files_come_out_as_with_no_proxy(
    proxy, upstream, tmp_path, kind, model, omits
):
    rules = THREE_RULES.replace("words =", 'in_code = "omit"\nwords =') if omits else THREE_RULES
    watched, results = await proxy(rules), []
    instructions = "CLAUDE.md" if kind is ClaudeCode else "AGENTS.md"
    for way, url in (("direct", upstream.url), ("proxied", watched.url)):
        prepare(folder := tmp_path / way / "clients/globex/app", instructions)
        upstream.received.clear()
        play_the_model(upstream, kind(folder), instructions)
        printed = await run(kind(folder), url, model, "dummy", TASK)
        results.append(
            {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
        )
    await watched.stop()
    assert results[0] == results[1], printed
    assert results[1]["customers.csv"].decode().endswith("Zoë,zoe@example.net,\n")
    assert results[1]["sync.py"].decode() == SYNC.replace(", 3)", ", 5)")
    assert results[1][instructions].decode() == NOTES.replace("brief", "exact")

    received = b"".join(request.body for request in upstream.received).decode()
    assert leaks_in(received + watched.output.getvalue() + everything_stored()) == []
    assert ("globex" in received) is not omits
    assert ("globex" in str([dict(r.headers) for r in upstream.received])) <= (not omits)
    assert {event["event"] for event in watched.events() if event["level"] != "info"} == {
        "rule.in_code"
    }


@pytest.mark.parametrize(
    ("kind", "model"),
    [(ClaudeCode, "claude-opus-5"), (Codex, "gpt-5.4"), (GeminiCli, "gemini-2.5-pro")],
)
async def test_an_unknown_stand_in_ends_the_turn_once(proxy, upstream, tmp_path, kind, model):
    watched, agent = await proxy(THREE_RULES), kind(tmp_path / "project")
    tool, arguments = agent.steps[1][0]
    agent.steps = [[(tool, dict.fromkeys(arguments, "touch EMAIL7KQ2X9MTB4"))]]
    play_the_usual_task(upstream, agent)
    printed = await run(agent, watched.url, model, "dummy")
    assert list(agent.folder.glob("EMAIL*")) == []
    assert sum(bool(request.api) for request in upstream.received) == 1, printed
    assert "To go on" in printed
