"""Agents' settings, with no agent. tests/gateways/real_run.py shows that the agents agree."""

import json
import shlex
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from hopdiff.integrity import InputError
from hopdiff.proxy.launch.clients import claude_code, client_for, codex
from hopdiff.proxy.launch.destinations import leg_to
from hopdiff.proxy.routes import Routes

USER, PROJECT = ".claude/settings.json", "work/.claude/settings.json"
LOCAL, MANAGED = "work/.claude/settings.local.json", "managed/managed-settings.json"
CODEX, GEMINI = ".codex/config.toml", ".gemini/settings.json"
PROVIDER = 'model_provider = "gw"\n[model_providers.gw]\nname = "g"\nbase_url = "http://gw/v1"\n'
API_KEY = '{"security": {"auth": {"selectedType": "gemini-api-key"}}}'
CHATGPT = {".codex/auth.json": '{"auth_mode": "chatgpt", "tokens": {}}'}


def env(**variables):
    return json.dumps({"env": variables})


def to(host):
    return env(ANTHROPIC_BASE_URL=f"http://{host}")


@pytest.fixture
def launch(tmp_path, monkeypatch):
    """The home folder is `tmp_path`, and the command runs in its folder `work`."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setattr(claude_code, "MANAGED_FOLDER", tmp_path / "managed")
    monkeypatch.setattr(codex, "SYSTEM_FOLDER", tmp_path / "managed")

    def launch(line, files=(), **environment):
        for name, text in dict(files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        client = client_for(shlex.split(line), environment)
        legs = [leg_to(each, Routes([])) for each in client.destinations()]
        command, variables = client.pointed_at("B", legs, opened)
        urls = [leg.destination.url for leg in legs if leg.destination.in_use]
        return SimpleNamespace(command=command, variables=variables, urls=urls)

    with ExitStack() as opened:
        yield launch


def settings_file(launched):
    assert launched.command.count("--settings") == 1
    return Path(launched.command[launched.command.index("--settings") + 1])


@pytest.mark.parametrize(
    ("options", "files", "host"),
    [
        ("", {}, "shell"),
        ("", {".claude.json": to("global")}, "global"),
        ("", {".claude.json": to("global"), USER: to("user")}, "user"),
        ("", {USER: to("user"), PROJECT: to("project")}, "project"),
        ("", {PROJECT: to("project"), LOCAL: to("local")}, "local"),
        ("", {".git/HEAD": "", ".claude/settings.local.json": to("top")}, "top"),
        ("", {USER: to("user"), PROJECT: " \n"}, "user"),
        ("", {PROJECT: "\ufeff" + to("project").replace(" ", "\r\n") + "\r\n"}, "project"),
        ("--setting-sources user", {USER: to("user"), PROJECT: to("project")}, "user"),
        ("--setting-sources=", {USER: to("user")}, "shell"),
        ("--settings ../s.json", {"s.json": to("file"), LOCAL: to("local")}, "file"),
        (f"--settings='{to('first')}' --settings '{to('last')}'", {}, "last"),
    ],
)
def test_claude_codes_settings_choose_the_destination(launch, options, files, host):
    launched = launch(f"claude {options} -p hi", files, ANTHROPIC_BASE_URL="http://shell")
    assert launched.urls == [f"http://{host}"]
    settings = json.loads(settings_file(launched).read_text())
    assert settings["env"]["ANTHROPIC_BASE_URL"] == "B/anthropic"
    assert launched.command[-2:] == ["-p", "hi"]


def test_claude_codes_config_folder_can_move(launch, tmp_path):
    files = {USER: to("user"), "moved/settings.json": to("moved")}
    assert launch("claude", files, CLAUDE_CONFIG_DIR=str(tmp_path / "moved")).urls == [
        "http://moved"
    ]


def test_the_users_own_settings_argument_is_kept_private_and_in_its_folder(launch, tmp_path):
    own = {"env": {"ANTHROPIC_AUTH_TOKEN": "t"}, "permissions": {"deny": ["Read(/private/**)"]}}
    file = settings_file(launch("claude --settings ../s.json", {"s.json": json.dumps(own)}))
    copy = json.loads(file.read_text())
    assert (copy["permissions"], copy["env"]["ANTHROPIC_AUTH_TOKEN"]) == (own["permissions"], "t")
    assert (file.parent.resolve(), file.stat().st_mode & 0o777) == (tmp_path, 0o600)


@pytest.mark.parametrize(
    ("settings", "url"),
    [
        (env(CLAUDE_CODE_USE_BEDROCK=1, AWS_REGION="eu-west-1"), "bedrock-runtime.eu-west-1."),
        (env(CLAUDE_CODE_USE_VERTEX="1"), "us-east5-aiplatform."),
        (env(CLAUDE_CODE_USE_FOUNDRY="true", ANTHROPIC_FOUNDRY_RESOURCE="r"), "r.services.ai."),
        (env(CLAUDE_CODE_USE_BEDROCK="0", ANTHROPIC_BASE_URL=""), "api.anthropic.com"),
    ],
)
def test_claude_code_on_a_cloud(launch, settings, url):
    (found,) = launch("claude", {USER: settings}, ANTHROPIC_BASE_URL="http://shell").urls
    assert found.startswith(f"https://{url}")


@pytest.mark.parametrize(
    ("options", "files", "url", "override"),
    [
        ("", {}, "https://api.openai.com/v1", 'openai_base_url="B/openai/codex/v1"'),
        ("", CHATGPT, "https://chatgpt.com/backend-api/codex", 'openai_base_url="B/chatgpt"'),
        (
            "",
            CHATGPT | {CODEX: '\ufeffopenai_base_url = "http://own"\r\n'},
            "http://own",
            'openai_base_url="B/openai/codex"',
        ),
        ("", {CODEX: PROVIDER}, "http://gw/v1", 'model_providers.gw.base_url="B/codex/gw/v1"'),
        (
            "exec -p work",
            {".codex/work.config.toml": PROVIDER},
            "http://gw/v1",
            'model_providers.gw.base_url="B/codex/gw/v1"',
        ),
        (
            "exec -cmodel_provider=openai",
            {CODEX: PROVIDER},
            "https://api.openai.com/v1",
            'model_providers.gw.base_url="B/codex/gw/v1"',
        ),
        (
            "exec hi --config 'model_providers.gw={base_url=\"http://other\"}'",
            {CODEX: PROVIDER},
            "http://other",
            'model_providers.gw.base_url="B/codex/gw"',
        ),
    ],
)
def test_codexs_config_chooses_the_destination(launch, options, files, url, override):
    launched = launch(f"codex {options}", files)
    assert launched.urls == [url]
    assert override in launched.command[1 + len(shlex.split(options)) * ("-c" in options) :]


def test_codex_on_a_local_server(launch):
    launched = launch("codex --oss --local-provider lmstudio")
    assert launched.urls == ["http://localhost:1234/v1"]
    assert launched.variables["CODEX_OSS_BASE_URL"] == "B/codex/lmstudio/v1"


def test_codex_is_asked_about_a_login_in_the_keyring(launch, tmp_path):
    (tmp_path / "codex").write_text(
        '#!/bin/sh\n[ "$*" = "login status" ] && echo using ChatGPT >&2'
    )
    (tmp_path / "codex").chmod(0o700)
    launched = launch(f"{tmp_path}/codex", {CODEX: 'cli_auth_credentials_store = "keyring"'})
    assert launched.urls == ["https://chatgpt.com/backend-api/codex"]


@pytest.mark.parametrize(
    ("program", "added"),
    [
        ("/opt/bin/claude", "--settings"),
        ("npx -y @anthropic-ai/claude-code@latest", "--settings"),
        ("node node_modules/@anthropic-ai/claude-code/cli.js", "--settings"),
        ("npx @openai/codex", "-c"),
        ("npx -p @openai/codex codex", "-c"),
        ("npm exec -- codex", "-c"),
        ("timeout 10m pnpm dlx @openai/codex@0.1", "-c"),
        ("./codex-x86_64-unknown-linux-musl", "-c"),
        ("aider --model gemini", "hi"),
        ("npx evals --agent codex", "hi"),
        ("sh -c 'echo codex'", "hi"),
        ("sh -c claude", "hi"),
    ],
)
def test_an_agent_is_known_however_it_is_started(launch, program, added):
    words = shlex.split(program)
    assert launch(f"{program} hi").command[: len(words) + 1] == [*words, added]


def test_an_agent_is_known_through_a_link(launch, tmp_path):
    (tmp_path / "codex").touch(0o700)
    (tmp_path / "cx").symlink_to("codex")
    assert launch("cx", PATH=str(tmp_path)).command[1] == "-c"


def test_a_url_given_to_env_is_the_destination(launch):
    launched = launch("env -u A OPENAI_BASE_URL=http://own/v1 python", A="a")
    assert (launched.command, launched.urls) == (["python"], ["http://own/v1"])
    assert (launched.variables["OPENAI_BASE_URL"], "A" in launched.variables) == (
        "B/openai/v1",
        False,
    )


def test_a_dotenv_file_is_no_obstacle_unless_it_would_change_a_destination(launch):
    files = {"work/.env": "OPENAI_API_KEY=k\nAWS_REGION=eu-west-1\nANTHROPIC_BASE_URL=http://own"}
    launched = launch("python", files, ANTHROPIC_BASE_URL="http://shell")
    assert launched.urls == ["https://api.openai.com/v1", "http://shell"]


def test_an_agents_tools_keep_the_url_in_their_dotenv_file(launch):
    launched = launch("claude", {"work/.env": "OPENAI_BASE_URL=http://own"})
    assert "OPENAI_BASE_URL" not in launched.variables


def test_gemini_clis_own_dotenv_file_chooses_the_destination(launch):
    files = {
        GEMINI: API_KEY,
        ".gemini/.env": '\ufeffexport GOOGLE_GEMINI_BASE_URL="http://own"\r\n',
    }
    launched = launch("gemini", files)
    assert launched.urls == ["http://own"]
    assert launched.variables["GOOGLE_GEMINI_BASE_URL"] == "B/gemini"


@pytest.mark.parametrize(
    ("line", "files", "message"),
    [
        ("claude", {MANAGED: to("m")}, "managed-settings.json is a managed setting.*intercept"),
        ("claude", {"managed/managed-settings.d/a.json": to("m")}, "a.json is a managed"),
        ("claude", {MANAGED: env(HTTPS_PROXY="p", NO_PROXY="a")}, "add 127.0.0.1"),
        ("claude", {PROJECT: "{\n// ours\n}"}, "settings.json: line 2: not valid JSON"),
        ("claude", {PROJECT: to("p").encode("utf-16")}, "settings.json.*save the file as UTF-8"),
        ("claude", {PROJECT: '{"env": []}'}, "expected an object"),
        ("claude", {PROJECT: env(ANTHROPIC_BASE_URL="gw")}, "settings.json: expected a URL"),
        ("claude", {USER: env(CLAUDE_CODE_USE_MANTLE="1")}, "CLAUDE_CODE_USE_MANTLE in"),
        ("claude", {USER: env(CLAUDE_CODE_USE_FOUNDRY="1")}, "set ANTHROPIC_FOUNDRY_BASE_URL"),
        ("claude --settings none.json", {}, "none.json: No such file"),
        ("claude --bg hi", {}, "with --bg, the session runs outside"),
        ("sh -c 'cd . && claude -p \"a; b\"'", {PROJECT: to("p")}, "directly before claude"),
        ("op run -- codex", {}, "op is in the way"),
        ("npm exec codex", {}, "npm is in the way"),
        ("codex exec --cloud", {}, "with --cloud"),
        ("codex --oss", {}, "--local-provider"),
        ("codex -c model_provider=amazon-bedrock", {}, "'amazon-bedrock'"),
        ("codex", {CODEX: "model = “m”"}, "config.toml: not valid TOML"),
        ("codex", {CODEX: "openai_base_url = 1"}, "openai_base_url: expected a string"),
        ("codex", {CODEX: PROVIDER.replace(".gw]", '."g.w"]')}, "rename it"),
        ("codex", {"managed/managed_config.toml": PROVIDER}, "managed_config.toml sets a base"),
        ("codex", {".codex/.env": "HTTP_PROXY=p\nNO_PROXY=a"}, "add 127.0.0.1"),
        ("env OPENAI_BASE_URL=http://own codex", {}, "-c openai_base_url="),
        ("gemini", {}, "selectedType"),
        ("gemini -s", {GEMINI: API_KEY}, "GEMINI_SANDBOX=false"),
        ("opencode", {}, "hopdiff serve"),
        ("python", {".env": "OPENAI_BASE_URL=http://own"}, r"\.env sets OPENAI_BASE_URL.*export"),
        ("python", {".env": "OPENAI_API_KEY=k\nHTTPS_PROXY=http://p"}, "sets a proxy"),
    ],
)
def test_what_would_pass_hopdiff_by_is_refused(launch, line, files, message):
    with pytest.raises(InputError, match=message):
        launch(line, files)
