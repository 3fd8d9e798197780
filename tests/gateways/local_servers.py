"""Real Ollama and llama.cpp, with a small real model, behind a proxy that has one base URL."""

import json
import os
import re
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from gateways.agents import PEERS, Aider, ClaudeCode, Codex, run

from benchmarks.rig.processes import Launch, free_port, running
from benchmarks.rig.recordings import Call, send
from hopdiff.ab_runs.client import Target
from hopdiff.ab_runs.probe.hosted import plan_probe, probe_hosted
from hopdiff.integrity.dialects.registry import DIALECTS
from hopdiff.integrity.dialects.writing import Prompt
from hopdiff.proxy import start_proxy
from support.counted import prose

MODEL = Path("build/SmolLM2-135M-Instruct.gguf").absolute()
# Ollama refuses tools unless the template shows them, and the model's own does not.
TEMPLATE = """{{ if .Tools }}<|im_start|>system\n{{ .Tools }}<|im_end|>\n{{ end }}\
{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}\
<|im_start|>assistant\n"""
OLLAMA_PORT = 11434
OPEN_APIS = ["openai-chat", "anthropic-messages", "openai-responses"]


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    folder, program = tmp_path_factory.mktemp("ollama"), PEERS / "ollama/bin/ollama"
    limits = "PARAMETER num_predict 4\nPARAMETER num_thread 1\nPARAMETER temperature 0"
    (folder / "Modelfile").write_text(f'FROM {MODEL}\nTEMPLATE """{TEMPLATE}"""\n{limits}\n')

    @contextmanager
    def serving(window):
        settings = {"HOME": str(folder), "OLLAMA_CONTEXT_LENGTH": str(window)}
        with running(Launch([program, "serve"], settings), OLLAMA_PORT, folder / "log") as server:
            yield server.url

    with serving(512):
        variables = os.environ | {"HOME": str(folder)}
        subprocess.run([program, "create", "smol"], cwd=folder, env=variables, check=True)
    return serving


@contextmanager
def serving_llama(folder, window):
    port, program = free_port(), PEERS / "llama/bin/llama-server"
    options = f"--alias smol --host 127.0.0.1 --port {port} -c {window} -n 4 -t 1 -np 1".split()
    with running(Launch([program, "-m", MODEL, *options]), port, folder / "log") as server:
        # It listens before it has loaded the model.
        while send(server.url, Call("", "/health", b"", b"", "GET")).status == 503:
            time.sleep(0.1)
        yield server.url


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    with serving_llama(tmp_path_factory.mktemp("llama"), 512) as url:
        yield url


def ask(url, api, turns, stream=False, **more):
    writer = DIALECTS[api].writer
    request = writer.request(Prompt(turns, "Answer briefly."))
    body = writer.with_settings(request, "smol", {"max_tokens": 4}, stream) | more
    path = ("/v1" if api.startswith("openai") else "") + writer.path("smol", stream)
    return send(url, Call("", path, json.dumps(body).encode(), b""))


def history(length, words):
    """Each message has a word of its own, which has its number. The system text is number 1."""
    return [f"Pier{number}x\n{prose(words)}" for number in range(2, length + 2)]


def events(proxy):
    return [alert["event"] for alert in proxy.alerts]


class UnstreamedAider(Aider):
    """It does not ask for a stream's usage, so Ollama would report no count."""

    def launch(self, *arguments):
        command, settings = super().launch(*arguments)
        return [*command, "--no-stream"], settings


class UnthinkingCodex(Codex):
    def launch(self, *arguments):
        (*command, task), settings = super().launch(*arguments)
        return [*command, "-c", 'model_reasoning_effort="none"', task], settings


async def test_an_agent_that_overflows_is_named_at_once_and_the_advice_mends_it(ollama, tmp_path):
    agent = UnstreamedAider(tmp_path / "project")
    agent.folder.mkdir()

    async def alerts_with(window):
        (agent.folder / "notes.md").write_text(prose(500))
        with ollama(window) as url, start_proxy(url) as proxy:
            printed = await run(agent, proxy.url, "smol", "dummy", "When does the gate close?")
        assert [e["status"] for e in proxy.events if e["event"] == "exchange"] == [200], printed
        return proxy.alerts

    (alert,) = await alerts_with(512)
    print(alert["message"])
    assert alert["event"] == "context.lost"
    advised = alert["message"].partition("OLLAMA_CONTEXT_LENGTH=")[2].split()[0]
    assert not await alerts_with(int(advised.strip(".,")))


@pytest.mark.parametrize("kind", [ClaudeCode, UnthinkingCodex])
async def test_an_agents_own_instructions_overflow_a_small_window(ollama, tmp_path, kind):
    with ollama(512) as url, start_proxy(url) as proxy:
        printed = await run(kind(tmp_path / "project"), proxy.url, "smol", "dummy", "Hi")
    print(proxy.alerts)
    answered = (e for e in proxy.events if e["event"] == "exchange" and e["status"] == 200)
    assert events(proxy) == ["context.lost"], printed
    assert (
        proxy.alerts[0]["exchange"]
        == next(e for e in answered if e["method"] == "POST")["exchange"]
    )


@pytest.mark.parametrize("api", ["ollama", *OPEN_APIS])
@pytest.mark.parametrize(("length", "words"), [(9, 120), (21, 40)])
def test_the_messages_that_are_named_are_missing_from_ollamas_prompt(ollama, api, length, words):
    turns = history(length, words)
    with ollama(512) as url, start_proxy(url) as proxy:
        # Only the native API renders. Equal counts show that another API got the same prompt.
        rendered = ask(url, "ollama", turns, _debug_render_only=True).body.decode()
        native = json.loads(ask(url, "ollama", turns).body)["prompt_eval_count"]
        ask(proxy.url, api, turns)
    (alert,) = proxy.alerts
    dropped = sum(turn.split()[0] not in rendered for turn in turns)
    first, last = (int(alert["lost"][end].split("/")[2]) for end in ("first", "last"))
    print(api, dropped, alert["message"])
    assert alert["reported"] == native
    assert first == (api in ("ollama", "openai-chat"))  # Their system text is a message, and stays.
    assert 0.75 * dropped <= last - first + 1 <= dropped


def talk_within_the_window(url, api):
    with start_proxy(url) as proxy:
        for length, stream in [(1, False), (3, True), (5, False)]:
            assert ask(proxy.url, api, history(length, 30), stream).status == 200
    return proxy


@pytest.mark.parametrize("api", ["ollama", *OPEN_APIS])
def test_a_healthy_ollama_raises_nothing(ollama, api):
    with ollama(512) as url:
        assert not talk_within_the_window(url, api).alerts


def test_a_chat_stream_shows_the_loss_only_if_it_asks_for_its_usage(ollama):
    for is_asked, said in [(False, []), (True, ["context.lost"])]:
        options = {"include_usage": is_asked}
        with ollama(512) as url, start_proxy(url) as proxy:
            ask(proxy.url, "openai-chat", history(9, 120), True, stream_options=options)
        assert events(proxy) == said


def test_ollama_keeps_to_the_models_own_limit_whatever_the_setting(ollama):
    with ollama(16_384) as url:
        ask(url, "ollama", ["Hi"])
        (loaded,) = json.loads(send(url, Call("", "/api/ps", b"", b"", "GET")).body)["models"]
    assert loaded["context_length"] == 8_192


@pytest.mark.parametrize("api", OPEN_APIS)
def test_a_healthy_llama_cpp_raises_nothing(llama, api):
    assert not talk_within_the_window(llama, api).alerts


@pytest.mark.parametrize("api", OPEN_APIS)
def test_llama_cpp_refuses_what_does_not_fit_so_nothing_is_lost(llama, api):
    with start_proxy(llama) as proxy:
        refusal = ask(proxy.url, api, history(9, 120))
    assert (refusal.status, events(proxy)) == (400, [])
    assert b"exceeds the available context size" in refusal.body


async def probed(url, api="openai-chat", names=()):
    """Return the reasons of the checks that convict. A long prompt is slow, so it is modest."""
    target = Target(url + "/v1" * api.startswith("openai"), "smol", api, sampling={"max_tokens": 4})
    card = await probe_hosted(target, plan_probe(target, (), names, 900), lambda steps: None)
    print(*(f"{check.verdict} {check.name}: {check.reason}" for check in card.checks), sep="\n")
    return {c.name: c.reason for c in card.checks if c.verdict in ("altered", "corrupted")}


async def test_the_probe_does_not_convict_ollama(ollama):
    with ollama(2_048) as url:
        assert not await probed(url)
        for api in ["ollama", *OPEN_APIS[1:]]:
            assert not await probed(url, api, ["tools", "images", "overhead", "effort"])


async def test_the_probe_does_not_convict_llama_cpp(tmp_path):
    with serving_llama(tmp_path, 2_048) as url:
        assert not await probed(url)
        for api in OPEN_APIS[1:]:
            assert not await probed(url, api, ["tools", "images", "overhead", "effort"])


async def test_the_probe_finds_ollamas_small_window(ollama):
    with ollama(512) as url:
        reason = (await probed(url, "ollama", ["context"]))["context"]
    assert "the start is lost" in reason
    assert 400 < int(re.search(r"\d+", reason)[0]) <= 512
