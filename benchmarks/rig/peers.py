"""Say how each proxy starts. A function for a peer that is not installed returns None."""

import json
import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from .processes import Launch

_BIN = Path(sys.executable).parent
PEERS = Path(os.environ.get("PEERS", "build/peers"))
_LITELLM = PEERS / "litellm/bin/litellm"
MASTER_KEY = "sk-dummy-0123456789abcdef0123456789abcdef"
_MODELS = {
    "gpt-4o": {"model": "openai/gpt-4o"},
    "claude-sonnet-4-5": {"model": "anthropic/claude-sonnet-4-5"},
}
_RULES = """
[[rule]]
words = ["Zephyrine", "Globex", "Initech", "Okafor", "Lindqvist", "Umbrella Holdings"]

[[rule]]
preset = "email"

[[rule]]
preset = "secret"
"""


def upstream(port: int, *conversations: Path) -> Launch:
    return Launch([sys.executable, "-m", "benchmarks.rig.upstream", port, *conversations])


def bare(folder: Path, port: int, target: str) -> Launch:
    return Launch([sys.executable, "-m", "benchmarks.rig.forwarder", port, target])


def hopdiff(folder: Path, port: int, target: str, settings: str = "", route: str = "") -> Launch:
    config = folder / f"hopdiff-{port}.toml"
    config.write_text(f'{settings}\n[[route]]\nupstream = "{target}"\n{route}\n{_RULES}')
    command = [_BIN / "hopdiff", "serve", "--config", config, "--listen", f"127.0.0.1:{port}"]
    return Launch(command, {"XDG_DATA_HOME": str(folder)})


def nginx(folder: Path, port: int, *targets: str) -> Launch | None:
    servers = " ".join(f"server {target.removeprefix('http://')};" for target in targets)
    settings = f"""
        client_max_body_size 64m; client_body_buffer_size 4m; keepalive_requests 1000000;
        upstream next {{ {servers} keepalive 32; keepalive_requests 1000000; }}
        server {{
            listen 127.0.0.1:{port};
            location / {{
                proxy_pass http://next; proxy_http_version 1.1;
                proxy_set_header Connection ""; proxy_buffering off;
            }}
        }}"""
    return nginx_with(folder, settings)


def nginx_with(folder: Path, settings: str) -> Launch | None:
    """The settings are those of the `http` block."""
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; events {{ worker_connections 1024; }}
        http {{
            access_log off; {" ".join(f"{kind}_temp_path .;" for kind in kinds)}
            {settings}
        }}""")
    return Launch([program, "-p", folder, "-e", "stderr", "-c", "nginx.conf"]) if program else None


def mitmproxy(folder: Path, port: int, target: str) -> Launch | None:
    addon = folder / "stream.py"
    addon.write_text(
        "def responseheaders(flow):\n"
        "    flow.response.stream = 'event-stream' in flow.response.headers.get('content-type', '')"
    )
    listen = ["--listen-host", "127.0.0.1", "-p", port, "--set", f"confdir={folder}"]
    command = [_BIN / "mitmdump", "-q", "--mode", f"reverse:{target}", *listen, "-s", addon]
    return Launch(command) if (_BIN / "mitmdump").exists() else None


def portkey(folder: Path, port: int, target: str) -> Launch | None:
    script = PEERS / "portkey/node_modules/@portkey-ai/gateway/build/start-server.js"
    headers = {"x-portkey-provider": "openai", "x-portkey-custom-host": f"{target}/v1"}
    command = ["node", script, f"--port={port}", "--headless"]
    return Launch(command, {"NODE_ENV": "production"}, headers) if script.exists() else None


def ferro(folder: Path, port: int, target: str) -> Launch | None:
    program = PEERS / "ferro/bin/ferrogw"
    environment = {
        "PORT": str(port),
        "OPENAI_BASE_URL": f"{target}/v1",
        "OPENAI_API_KEY": "x",
        "MASTER_KEY": MASTER_KEY,
        "RATE_LIMIT_RPS": "0",
        "LOG_LEVEL": "error",
    }
    headers = {"Authorization": f"Bearer {MASTER_KEY}"}
    return Launch([program, "serve"], environment, headers) if program.exists() else None


def litellm(
    folder: Path,
    port: int,
    target: str,
    models: Mapping[str, Mapping[str, object]] = _MODELS,
    program: Path = _LITELLM,
    **more_settings: object,
) -> Launch | None:
    """`models` has LiteLLM's parameters for each name that a client may ask for."""
    served = [
        {"model_name": name, "litellm_params": _litellm_params(model, target)}
        for name, model in models.items()
    ]
    settings = {"general_settings": {"master_key": MASTER_KEY}, "model_list": served}
    return litellm_with(folder, port, settings | more_settings, program)


def litellm_rust(folder: Path, port: int, target: str) -> Launch | None:
    """Its Rust server is a child process, and serves only Messages."""
    (folder := folder / "rust").mkdir()
    launch = litellm(folder, port, target, program=PEERS / "litellm-rust/bin/litellm")
    rust_first = {"LITELLM_RUST_FIRST": "true"}
    return launch and launch._replace(environment={**launch.environment, **rust_first})


def litellm_with(
    folder: Path, port: int, settings: Mapping[str, object], program: Path = _LITELLM
) -> Launch | None:
    config = folder / "litellm.yaml"
    config.write_text(json.dumps(settings))
    local = "MODEL_COST_MAP ANTHROPIC_BETA_HEADERS AUTOROUTER_PRESETS BLOG_POSTS POLICY_TEMPLATES"
    environment = {f"LITELLM_LOCAL_{name}": "True" for name in local.split()}
    environment |= {"LITELLM_MODE": "PRODUCTION", "LITELLM_LOG": "ERROR", "HF_HUB_OFFLINE": "1"}
    command = [program, "--config", config, "--host", "127.0.0.1", "--port", port]
    headers = {"Authorization": f"Bearer {MASTER_KEY}"}
    return Launch(command, environment, headers) if program.exists() else None


def _litellm_params(model: Mapping[str, object], target: str) -> dict[str, object]:
    provider = str(model["model"]).partition("/")[0]
    bare = dict.fromkeys(["anthropic", "bedrock", "ollama", "ollama_chat"], "")
    version = {**bare, "gemini": "/v1beta"}.get(provider, "/v1")
    return {**model, "api_base": target + version, "api_key": "x"}
