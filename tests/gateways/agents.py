"""Real coding agents, and a scripted model that leads each through the same small task.

The task has thinking, parallel calls, an image, a command that fails, and an edit.
"""

import asyncio
import base64
import json
import os
import re
from dataclasses import replace
from pathlib import Path

from aiohttp import web

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.framing import UNNAMED, Event
from hopdiff.integrity.dialects.registry import DIALECTS, ENDPOINTS_OF_FORMS
from hopdiff.integrity.dialects.transcript import ToolResult
from hopdiff.integrity.dialects.writing import ScriptedCall
from hopdiff.integrity.jsontext.values import as_text
from support.thinking import thinking_events
from support.upstream import stream

PEERS = Path(os.environ.get("PEERS", "build/peers")).absolute()
MODULES = PEERS / "agents/node_modules"
TASK = "Look at loop.js and swatch.png, and make the loop stop at the first hidden item."
SOURCE = "for (const item of items) {\n  if (item.hidden) continue;\n  draw(item);\n}\n"
EDITED = SOURCE.replace("continue", "break")
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAIAAAABCAIAAAB7QOjdAAAADUlEQVR4nGM4IScHRAAIdwIJkXAbPAAAAABJRU5ErkJggg=="
)


class ClaudeCode:
    api = "anthropic-messages"

    def __init__(self, folder):
        self.folder = folder
        source = {"file_path": str(folder / "loop.js")}
        change = {"old_string": "continue;", "new_string": "break;"}
        self.steps = [
            [("Read", source), ("Read", {"file_path": str(folder / "swatch.png")})],
            [("Bash", {"command": "ls missing"})],
            [("Edit", source | change)],
        ]

    def reading(self, name):
        return "Read", {"file_path": str(self.folder / name)}

    def writing(self, name, content):
        return "Write", {"file_path": str(self.folder / name), "content": content}

    def launch(self, url, model, key, task):
        program = ["node", MODULES / "@anthropic-ai/claude-code/cli-wrapper.cjs"]
        options = ["--model", model, "--allowedTools", "Read,Edit,Write,Bash"]
        settings = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_AUTH_TOKEN": key}
        quiet = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "CLAUDE_CODE_MAX_RETRIES": "0"}
        return [*program, "-p", task, *options], settings | quiet


class ClaudeCodeOnBedrock(ClaudeCode):
    def launch(self, url, model, key, task):
        command, settings = super().launch(url, model, key, task)
        del settings["ANTHROPIC_BASE_URL"], settings["ANTHROPIC_AUTH_TOKEN"]
        return command, settings | {
            "CLAUDE_CODE_USE_BEDROCK": "1",
            "ANTHROPIC_BEDROCK_BASE_URL": url,
            "AWS_BEARER_TOKEN_BEDROCK": key,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }


class Codex:
    api = "openai-responses"

    def __init__(self, folder):
        self.folder = folder
        self.steps = [
            [
                ("exec_command", {"cmd": "cat loop.js"}),
                ("view_image", {"path": str(folder / "swatch.png")}),
            ],
            [("exec_command", {"cmd": "ls missing"})],
            [("exec_command", {"cmd": "sed -i 's/continue;/break;/' loop.js"})],
        ]

    def reading(self, name):
        return "exec_command", {"cmd": f"cat {name}"}

    def writing(self, name, content):
        return "exec_command", {"cmd": f"cat > {name} <<'EOF'\n{content}EOF"}

    def launch(self, url, model, key, task):
        provider = f'name="p", base_url="{url}/v1", env_key="KEY", wire_api="responses"'
        settings = [
            'model_provider="p"',
            f"model_providers.p={{{provider}, request_max_retries=0, stream_max_retries=0}}",
            'model_reasoning_effort="medium"',
        ]
        options = ["--model", model, "--skip-git-repo-check", "--sandbox", "danger-full-access"]
        options += [word for setting in settings for word in ("-c", setting)]
        return [MODULES / ".bin/codex", "exec", *options, task], {"KEY": key}


class GeminiCli:
    """It acts as after a Google login, and so speaks Code Assist."""

    def __init__(self, folder):
        self.folder = folder
        source = {"file_path": str(folder / "loop.js")}
        change = {"old_string": "continue;", "new_string": "break;", "instruction": "Stop early."}
        self.steps = [
            [("read_file", source), ("read_file", {"file_path": str(folder / "swatch.png")})],
            [("run_shell_command", {"command": "ls missing"})],
            [("replace", source | change)],
        ]

    def launch(self, url, model, key, task):
        settings = {
            "CODE_ASSIST_ENDPOINT": url,
            "GOOGLE_GENAI_USE_GCA": "true",
            "GOOGLE_CLOUD_ACCESS_TOKEN": key,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        }
        return [MODULES / ".bin/gemini", "--yolo", "--model", model, "--prompt", task], settings


class Aider:
    """It calls no tool. It sends the files that it is given, and applies the reply's blocks."""

    def __init__(self, folder):
        self.folder = folder

    def launch(self, url, model, key, task):
        options = "--yes-always --no-git --no-check-update --no-analytics --no-auto-lint"
        options += f" --no-show-model-warnings --edit-format whole --model openai/{model}"
        files = sorted(path.name for path in self.folder.iterdir() if path.suffix in (".md", ".py"))
        settings = {"OPENAI_API_BASE": f"{url}/v1", "OPENAI_API_KEY": key}
        command = [PEERS / "aider/bin/aider", *options.split(), "--message", task, *files]
        return command, settings | {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}


async def run(agent, url, model, key, task=TASK):
    """What the agent printed."""
    agent.folder.mkdir(exist_ok=True)
    (agent.folder / "loop.js").write_text(SOURCE)
    (agent.folder / "swatch.png").write_bytes(PNG)
    command, settings = agent.launch(url, model, key, task)
    process = await asyncio.create_subprocess_exec(
        *command,
        cwd=agent.folder,
        env={"PATH": os.environ["PATH"], "HOME": os.environ["HOME"], **settings},
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    try:
        return (await asyncio.wait_for(process.communicate(), 180))[0].decode()
    finally:
        if process.returncode is None:
            process.terminate()


def play_the_model(upstream, agent, errands=None):
    """The number of results in a request says which step comes next.

    `errands` has the steps of each subagent, by its prompt. With them, replies count their input.
    """

    async def answer(request):
        received = upstream.last
        if "cachedContents" in received.target:
            # LiteLLM moves what `cache_control` marks into one of Gemini's caches.
            name = f"cachedContents/{_results_in(received.body, DIALECTS['gemini'])}"
            return web.json_response({"name": name, "model": "m"} if received.body else {})
        if not received.dialect:  # Some clients first ask about their account, or for the models.
            tier = {"currentTier": {"id": "standard-tier"}, "cloudaicompanionProject": "p"}
            return web.json_response(tier)
        cached = int(received.json.get("cachedContent", "/0").partition("/")[2])
        answered, steps = cached + _results_in(received.body, received.dialect), list(agent.steps)
        opening = json.dumps(received.json["messages"][0]) if errands else ""
        steps = next(
            (list(errands[prompt]) for prompt in errands or () if prompt in opening), steps
        )
        while steps and answered > 0:
            answered -= len(steps.pop(0))
        calls = tuple(ScriptedCall(*call) for call in steps[0]) if steps else ()
        text = "I will look first." if len(calls) > 1 else "" if calls else "It now stops."
        reply = ScriptedReply(text, calls, received.json.get("model", "m"), id=str(len(steps)))
        reply = replace(reply, input_tokens=len(received.body) // 4) if errands else reply
        events = thinking_events(received.api, reply, f"There are {len(steps)} steps to go.")
        # A real model never gives two calls the same id.
        if received.dialect.request.envelope:
            events = [(name, {"response": data}) for name, data in events]
        spelled = ((name or UNNAMED, as_text(data)) for name, data in events)
        numbered = (Event(n, re.sub(r'_(\d")', rf"_{len(steps)}\1", d)) for n, d in spelled)
        frames = map(received.dialect.framings[0].frame, numbered)
        return await stream(request, frames, headers=received.stream_headers)

    upstream.answer = answer


def _results_in(body, form):
    parts = ENDPOINTS_OF_FORMS[form].read(body or b"{}", "request").parts()
    return sum(isinstance(part, ToolResult) for _, part in parts)
