"""Real Claude Code and Codex, through real LiteLLM to each other API, between hopdiff's taps."""

from collections import Counter
from types import SimpleNamespace

import pytest
from gateways.agents import EDITED, ClaudeCode, Codex, play_the_model, run

from benchmarks.rig import peers
from benchmarks.rig.processes import free_port, running
from support.commands import hopdiff_here
from support.proxies import BLOCK

CHAT = {"model": "hosted_vllm/glm-5", "use_chat_completions_api": True}
RESPONSES = {"model": "openai/gpt-5.5"}
MESSAGES = {"model": "anthropic/claude-sonnet-4-5"}
GEMINI = {"model": "gemini/gemini-3-pro-preview"}
ON_BEDROCK = {"aws_region_name": "us-east-1"}
CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"

# Each agent sends more, such as free-form tools, to a model whose name it knows.
MODELS = {
    "claude-opus-5": CHAT,
    "gpt-5.4": CHAT,
    "gpt-5.5": MESSAGES,
    "gpt-5.2": GEMINI,
    "to-chat": CHAT,
    "to-responses": RESPONSES,
    "to-messages": MESSAGES,
    "to-gemini": GEMINI,
    "to-converse": {"model": f"bedrock/converse/{CLAUDE}", **ON_BEDROCK},
    "to-invoke": {"model": f"bedrock/invoke/{CLAUDE}", **ON_BEDROCK},
    "to-ollama": {"model": "ollama_chat/qwen3"},
}
HEALTHY = {"equivalent", "altered"}
RUNS = [
    (ClaudeCode, "claude-opus-5", "openai-chat"),
    (ClaudeCode, "to-chat", "openai-chat"),
    (ClaudeCode, "to-responses", "openai-responses"),
    (ClaudeCode, "to-gemini", "gemini"),
    (Codex, "gpt-5.4", "openai-chat"),
    (Codex, "to-chat", "openai-chat"),
    (Codex, "gpt-5.5", "anthropic-messages"),
    (Codex, "to-messages", "anthropic-messages"),
    (Codex, "gpt-5.2", "gemini"),
    (Codex, "to-gemini", "gemini"),
    (ClaudeCode, "to-invoke", "anthropic-messages"),
    (Codex, "to-converse", "bedrock-converse"),
    (Codex, "to-ollama", "ollama"),
]


@pytest.fixture(scope="module")
def litellm(tmp_path_factory):
    folder, port, far = tmp_path_factory.mktemp("peer"), free_port(), f"127.0.0.1:{free_port()}"
    models = {name: model | {"drop_params": True} for name, model in MODELS.items()}
    launch = peers.litellm(folder, port, f"http://{far}", models)
    assert launch, "run `make peers` first"
    with running(launch, port, folder / "log") as server:
        key = launch.headers["Authorization"].removeprefix("Bearer ")
        yield SimpleNamespace(url=server.url, far=far, key=key)


@pytest.fixture
def do_the_task(litellm, proxy, upstream, tmp_path):
    async def do(kind, model, settings="", gateway_url=litellm.url):
        route = f'gateway = "{gateway_url}"\ngateway_returns_to = "{litellm.far}"'
        watched, agent = await proxy(settings, route), kind(tmp_path / "project")
        play_the_model(upstream, agent)
        printed = await run(agent, watched.url, model, litellm.key)
        await watched.stop()
        assert (agent.folder / "loop.js").read_text() == EDITED, printed
        return watched

    return do


@pytest.mark.parametrize(("kind", "model", "api"), RUNS)
async def test_a_healthy_run_passes_block_mode_and_warns_once_of_each_habit(
    do_the_task, upstream, kind, model, api
):
    watched = await do_the_task(kind, model, BLOCK)
    turns = [e for e in watched.exchanges if e.gateway and "client" in e.requests]
    assert ([received.api for received in upstream.received].count(api), len(turns)) == (4, 4)
    assert watched.events("integrity.corrupted") == []
    assert {exchange.hops["gateway", "response"].verdict for exchange in turns} <= HEALTHY
    # LiteLLM moves Claude Code's system text into a cache of Gemini's, where no tap can follow it.
    expected = {"unverified"} if (kind, api) == (ClaudeCode, "gemini") else HEALTHY
    assert {exchange.hops["gateway", "request"].verdict for exchange in turns} <= expected
    warned = Counter(
        habit
        for alert in watched.events()
        for habit in {(c["kind"], c["pointer"]) for c in alert.get("changes", ())}
    )
    assert max(warned.values()) == 1


async def test_litellm_loses_an_error_flag_that_converse_has_a_place_for(do_the_task):
    (alert,) = (await do_the_task(ClaudeCode, "to-converse")).events("integrity.corrupted")
    kinds = [change["kind"] for change in alert["changes"] if change["verdict"] == "corrupted"]
    assert kinds == ["error flag dropped"]


@pytest.mark.parametrize(("kind", "model", "api"), RUNS)
async def test_a_word_that_is_dropped_on_the_way_is_corrupted_and_alerts_once(
    do_the_task, gateway, litellm, tmp_path, kind, model, api
):
    gateway.target, gateway.forwards = litellm.url, {"content-type", "authorization"}
    gateway.on_request = lambda body: body.replace(b"hidden) continue;", b"hidden) ;")
    watched = await do_the_task(kind, model, gateway_url=gateway.url)
    (alert,) = watched.events("integrity.corrupted")
    (change,) = (change for change in alert["changes"] if change["verdict"] == "corrupted")
    assert change["kind"] == "word removed in code"
    assert change["after"].endswith("if (item.hidden) ;")

    newest = hopdiff_here("log", "--verdict", "corrupted", "--json").json_lines[0]["exchange"]
    assert hopdiff_here("export", newest, "--out", tmp_path / "proof").code == 0
    pair = [tmp_path / "proof" / name for name in ("sent.json", "received.json")]
    assert hopdiff_here("diff", *pair, "--json").json["verdict"] == "corrupted"
    assert [path.stat().st_size for path in pair if path.stat().st_size > 20_000] == []
