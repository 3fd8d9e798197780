"""Real agents under `hopdiff run`, with rules and no route, and a gateway in their own settings.

Each case runs twice, to show that hopdiff sends the calls where the agent alone sends them.
"""

import asyncio
import base64
import json
import os
import re
import shlex
import ssl
from contextlib import closing, suppress
from datetime import UTC, datetime

import pytest
import trustme
from aiohttp import web
from gateways.agents import EDITED, MODULES, TASK, ClaudeCode, Codex, play_the_model, run

from support.commands import HOPDIFF, hopdiff_here
from support.proxies import NAMES
from support.upstream import FakeUpstream, stream

CLAUDE = f"node {MODULES}/@anthropic-ai/claude-code/cli-wrapper.cjs --model m -p 'Hi Zephyrine'"
EXEC = "exec --skip-git-repo-check --model m 'Hi Zephyrine'"
CODEX = f"{MODULES}/.bin/codex {EXEC}"
GEMINI = f"{MODULES}/.bin/gemini --model gemini-2.5-pro --prompt 'Hi Zephyrine'"
ENVIRONMENT = {
    "ANTHROPIC_AUTH_TOKEN": "dummy",
    "ANTHROPIC_BASE_URL": "URL/wrong",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "AWS_EC2_METADATA_DISABLED": "true",
    "GEMINI_API_KEY": "dummy",
    "GEMINI_CLI_TRUST_WORKSPACE": "true",
}


def env(**variables):
    return json.dumps({"env": variables})


def chatgpt_login():
    claims = {"exp": 4102444800, "https://api.openai.com/auth": {"chatgpt_account_id": "a"}}
    token = f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.x"
    tokens = {"id_token": token, "access_token": token, "refresh_token": "r", "account_id": "a"}
    now = datetime.now(UTC).isoformat()
    return json.dumps({"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": now})


RIGHT, WRONG = env(ANTHROPIC_BASE_URL="URL/right"), env(ANTHROPIC_BASE_URL="URL/wrong")
USER, PROJECT = ".claude/settings.json", "work/.claude/settings.json"
LOCAL, CONFIG = "work/.claude/settings.local.json", ".codex/config.toml"
PROVIDER = 'model_provider = "gw"\n[model_providers.gw]\nname = "g"\nbase_url = "URL/right/v1"\n'
OTHER_PROVIDER = PROVIDER.replace("right", "wrong")
GEMINI_LOGIN = {".gemini/settings.json": '{"security":{"auth":{"selectedType":"gemini-api-key"}}}'}
CASES = {
    "claude-user": (CLAUDE, {USER: RIGHT, ".claude.json": WRONG}),
    "claude-project": (CLAUDE, {USER: WRONG, PROJECT: f"\ufeff{RIGHT}\r\n"}),
    "claude-local": (CLAUDE, {PROJECT: WRONG, LOCAL: RIGHT}),
    "claude-sources": (f"{CLAUDE} --setting-sources user", {USER: RIGHT, PROJECT: WRONG}),
    "claude-folder": (f"env CLAUDE_CONFIG_DIR=HOME/c {CLAUDE}", {"c/settings.json": RIGHT}),
    "claude-inline": (f"{CLAUDE} --settings '{RIGHT}'", {LOCAL: WRONG}),
    "claude-file": (f"{CLAUDE} --settings ../s.json", {LOCAL: WRONG, "s.json": RIGHT}),
    "claude-bedrock": (
        CLAUDE.replace("--model m", "--model us.anthropic.claude-sonnet-4-5-20250929-v1:0"),
        {
            USER: env(
                CLAUDE_CODE_USE_BEDROCK="1",
                ANTHROPIC_BEDROCK_BASE_URL="URL/right",
                AWS_BEARER_TOKEN_BEDROCK="dummy",
                AWS_REGION="eu-west-1",
            )
        },
    ),
    "claude-vertex": (
        CLAUDE,
        {
            USER: env(
                CLAUDE_CODE_USE_VERTEX="1",
                CLAUDE_CODE_SKIP_VERTEX_AUTH="1",
                ANTHROPIC_VERTEX_PROJECT_ID="p",
                ANTHROPIC_VERTEX_BASE_URL="URL/right/v1",
            )
        },
    ),
    "claude-foundry": (
        CLAUDE,
        {
            USER: env(
                CLAUDE_CODE_USE_FOUNDRY="1",
                ANTHROPIC_FOUNDRY_API_KEY="dummy",
                ANTHROPIC_FOUNDRY_BASE_URL="URL/right",
            )
        },
    ),
    "claude-proxy": (
        CLAUDE,
        {
            USER: env(
                ANTHROPIC_BASE_URL="http://gateway.test/right", HTTPS_PROXY="URL", NO_PROXY="a"
            )
        },
    ),
    "codex-provider": (CODEX, {CONFIG: "\ufeff" + PROVIDER.replace("\n", "\r\n")}),
    "codex-npx": (f"npx --offline @openai/codex {EXEC}", {CONFIG: PROVIDER}),
    "codex-profile": (f"{CODEX} -p w", {CONFIG: OTHER_PROVIDER, ".codex/w.config.toml": PROVIDER}),
    "codex-override": (
        f"{CODEX} -c model_providers.gw.base_url=URL/right",
        {CONFIG: OTHER_PROVIDER},
    ),
    "codex-project": (CODEX, {CONFIG: PROVIDER, f"work/{CONFIG}": OTHER_PROVIDER}),
    "codex-websocket": (f"env CODEX_API_KEY=k {CODEX}", {CONFIG: 'openai_base_url = "URL/right"'}),
    "codex-proxy": (
        CODEX,
        {CONFIG: PROVIDER.replace("URL", "http://gateway.test"), ".codex/.env": "HTTP_PROXY=URL"},
    ),
    "gemini-proxy": (
        f"env HTTPS_PROXY=URL NO_PROXY=127.0.0.1 GOOGLE_GEMINI_BASE_URL=URL/right {GEMINI}",
        GEMINI_LOGIN,
    ),
    "gemini": (GEMINI, GEMINI_LOGIN | {".gemini/.env": "GOOGLE_GEMINI_BASE_URL=URL/right"}),
}


@pytest.fixture
def start(tmp_path):
    (tmp_path / "rules.toml").write_text(NAMES)
    (tmp_path / "work").mkdir()
    (tmp_path / "work/node_modules").symlink_to(MODULES)

    async def start(line, files, url):
        """What the command printed."""

        def filled(text):
            return re.sub(r"\bURL\b", url, text).replace("HOME/", f"{tmp_path}/")

        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(filled(text))
        variables = {name: filled(value) for name, value in ENVIRONMENT.items()}
        process = await asyncio.create_subprocess_exec(
            *("timeout", "90", *shlex.split(filled(line))),
            cwd=tmp_path / "work",
            env={"PATH": os.environ["PATH"], "HOME": str(tmp_path), **variables},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        return (await process.communicate())[0].decode()

    return start


def wrapped(line):
    return f"{HOPDIFF} run --config ../rules.toml -- {line}"


def prompts(upstream):
    return [received for received in upstream.received if received.api and received.body]


@pytest.mark.parametrize("case", CASES)
async def test_calls_pass_the_rules_and_go_where_they_went(start, upstream, case):
    line, files = CASES[case]
    printed = await start(line, files, upstream.url)
    alone = {
        (r.headers["Host"], r.target, r.headers.get("Authorization")) for r in prompts(upstream)
    }
    assert alone and all("/right/" in target for _, target, _ in alone), printed
    upstream.received.clear()
    printed = await start(wrapped(line), files, upstream.url)
    assert "Hello there" in printed, printed
    sent = prompts(upstream)
    assert {(r.headers["Host"], r.target, r.headers.get("Authorization")) for r in sent} == alone
    assert any(b"Hi [NAME]" in received.body for received in sent)
    assert not any(b"Zephyrine" in received.body for received in upstream.received)


async def test_codex_with_a_chatgpt_login_reaches_chatgpt(start, stack, tmp_path):
    """The user's proxy is a tunnel that leads every host to a mock with chatgpt.com's name."""
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("chatgpt.com").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    upstream = await stack.enter_async_context(FakeUpstream(tls))

    async def copy(reader, writer):
        with closing(writer), suppress(OSError):
            while data := await reader.read(2**16):
                writer.write(data)

    async def tunnel(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        far = await asyncio.open_connection("127.0.0.1", upstream.url.rpartition(":")[2])
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(copy(reader, far[1]), copy(far[0], writer))

    async def answer(request):
        if not (upstream.last.api and upstream.last.body):
            return web.Response(status=404)
        return await stream(request, upstream.reply.events(upstream.last.dialect))

    upstream.answer = answer
    proxy = await stack.enter_async_context(await asyncio.start_server(tunnel, "127.0.0.1"))
    url = f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
    line = wrapped(f"env HTTPS_PROXY=URL CODEX_CA_CERTIFICATE=HOME/ca.pem {CODEX}")
    printed = await start(line, {".codex/auth.json": chatgpt_login()}, url)
    assert "Hello there" in printed, printed
    (sent,) = prompts(upstream)
    assert (sent.headers["Host"], sent.target) == ("chatgpt.com", "/backend-api/codex/responses")
    assert "1 scrubbed" in printed


def under_run(kind, tmp_path, rules):
    class Wrapped(kind):
        def launch(self, *arguments):
            command, variables = super().launch(*arguments)
            variables |= {"XDG_DATA_HOME": os.environ["XDG_DATA_HOME"]}
            return [HOPDIFF, "run", "--config", tmp_path / "rules.toml", *command], variables

    (tmp_path / "rules.toml").write_text(rules)
    return Wrapped(tmp_path / "work")


@pytest.mark.parametrize("kind", [ClaudeCode, Codex])
async def test_a_whole_task(upstream, tmp_path, kind):
    agent = under_run(kind, tmp_path, NAMES)
    play_the_model(upstream, agent)
    printed = await run(agent, upstream.url, "m", "dummy", f"{TASK} Ask Zephyrine.")
    assert (agent.folder / "loop.js").read_text() == EDITED, printed
    assert all(b"Ask [NAME]." in received.body for received in prompts(upstream))


async def test_a_leak_has_one_count_however_often_it_is_read(upstream, tmp_path):
    agent = under_run(ClaudeCode, tmp_path, '[[rule]]\nname = "email"\npreset = "email"\n')
    agent.folder.mkdir()
    (agent.folder / "a.py").write_text("".join(f'send("u{n % 32}@corp.io")\n' for n in range(40)))
    agent.steps[:0] = [[agent.reading("a.py")], [("Bash", {"command": "grep -n u1 a.py"})]]
    errand = {"description": "Look", "prompt": "Look at a.py.", "subagent_type": "general-purpose"}
    agent.steps.insert(2, [("Agent", errand | {"run_in_background": False})])
    play_the_model(upstream, agent, errands={errand["prompt"]: [[agent.reading("a.py")]]})
    printed = await run(agent, upstream.url, "m", "dummy")
    assert 'hopdiff: sent on: 32 values of "email"' in printed
    for command in (["log", "--limit", "1"], ["summary"]):
        assert '32 values of "email"' in hopdiff_here(*command).out
