"""Real agents leave the same files behind with a rule that restores as with no proxy at all.

The scripted model knows only what it is sent, so it writes whatever stands for a name there.
"""

import re

import pytest
from gateways.agents import Aider, ClaudeCode, Codex, run

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from hopdiff.integrity.dialects.transcript import ToolResult
from hopdiff.integrity.dialects.writing import ScriptedCall
from support.thinking import framed, thinking_events
from support.upstream import stream

RULES = """
[[rule]]
name = "clients"
words = ["Zephyrine Ltd", "Ann O'Neil", "Zoë Quillon", "Blue Heron", "Harbour Lights"]

[[rule]]
preset = "email"
"""
FILES = {
    "customers.py": 'CUSTOMERS = [\n    "Acme",\n]\n',
    "accounts.md": """# Accounts

Ann O'Neil owes Zoë Quillon for the spring order, and Blue Heron is still overdue.

We wrote to ann@corp.example and to zoe@corp.example about it. Harbour Lights paid Zephyrine Ltd
in full, and the receipt went to books@heron.example last week.
""",
}
ADD = "Please add Zephyrine Ltd to the customers table and email bob@corp.com the summary"
REWORD = 'In the accounts, change the word "overdue" to "late"'


def added(seen):
    name, address = re.search(r"add (.+) to the customers table and email (\S+) the", seen).groups()
    return f'CUSTOMERS = [\n    "Acme",\n    "{name}",\n]\nSEND_TO = "{address}"\n'


def reworded(seen):
    unnumbered = re.sub(r"(?m)^\d+\t", "", seen)
    return re.search(r"(?s)# Accounts.*last week.\n", unnumbered)[0].replace("overdue", "late")


def play_the_model(upstream, agent, name, rewrite):
    async def answer(request):
        api = upstream.last.api
        parts = [p for _, p in MAIN_ENDPOINTS[api].read(upstream.last.body, "request").parts()]
        seen = "\n".join(string.text for part in parts for string in part.said())
        step, text, calls = sum(isinstance(part, ToolResult) for part in parts), "Done.", []
        if isinstance(agent, Aider):
            text = f"{name}\n```\n{rewrite(seen)}```\n"
        elif step < 2:
            calls = [agent.writing(name, rewrite(seen)) if step else agent.reading(name)]
        reply = ScriptedReply(text, tuple(ScriptedCall(*call) for call in calls), id=str(step))
        events = framed(thinking_events(api, reply, f"This is step {step}."))
        return await stream(request, (event.replace(b'_0"', b'_%d"' % step) for event in events))

    upstream.answer = answer


@pytest.mark.parametrize(
    ("task", "name", "rewrite"), [(ADD, "customers.py", added), (REWORD, "accounts.md", reworded)]
)
@pytest.mark.parametrize(
    ("kind", "model"), [(ClaudeCode, "claude-opus-5"), (Codex, "gpt-5.4"), (Aider, "m")]
)
async def test_the_files_come_out_as_with_no_proxy(
    proxy, upstream, tmp_path, kind, model, task, name, rewrite
):
    watched, results = await proxy(RULES), []
    for folder, url in (("direct", upstream.url), ("proxied", watched.url)):
        agent = kind(tmp_path / folder)
        agent.folder.mkdir()
        (agent.folder / name).write_text(FILES[name])
        upstream.received.clear()
        play_the_model(upstream, agent, name, rewrite)
        printed = await run(agent, url, model, "dummy", task)
        results.append((agent.folder / name).read_text())
    await watched.stop()
    assert results[0] == results[1] == rewrite(task + FILES[name]), printed
    # aider fences every file, so its Markdown is code, and is sent on.
    warnings = {event["event"] for event in watched.events() if event["level"] != "info"}
    assert warnings == ({"rule.in_code"} if (kind, task) == (Aider, REWORD) else set())
    if not warnings:
        received = b"".join(request.body for request in upstream.received).decode()
        assert re.findall("Zephyrine|Neil|Quillon|Heron|@corp", received) == []
