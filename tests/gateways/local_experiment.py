"""From a real Ollama's `context.lost` to a conclusion. `make test-local-servers` runs this."""

import json
import os
import subprocess
from contextlib import contextmanager

from gateways.agents import PEERS
from gateways.local_servers import MODEL, TEMPLATE

from benchmarks.rig.processes import Launch, free_port, running
from benchmarks.rig.recordings import Call, send
from hopdiff.proxy import start_proxy
from support.commands import hopdiff
from support.counted import prose

PROGRAM = PEERS / "ollama/bin/ollama"
TURNS = [
    "My dog is called Biscuit. Remember that my dog's name is Biscuit.",
    "Your dog's name is Biscuit.",
    *[prose(200), "Noted."] * 4,
    "What is my dog's name?",
]


@contextmanager
def ollama(folder, window):
    port = free_port()
    settings = {"HOME": str(folder), "OLLAMA_HOST": f"127.0.0.1:{port}"}
    launch = Launch([PROGRAM, "serve"], settings | {"OLLAMA_CONTEXT_LENGTH": str(window)})
    limits = "PARAMETER num_predict 16\nPARAMETER num_thread 1\nPARAMETER temperature 0.4"
    (folder / "Modelfile").write_text(f'FROM {MODEL}\nTEMPLATE """{TEMPLATE}"""\n{limits}\n')
    with running(launch, port, folder / f"{window}.log") as server:
        variables = os.environ | settings
        subprocess.run([PROGRAM, "create", "smol"], cwd=folder, env=variables, check=True)
        yield server.url


async def test_a_small_window_loses_the_answer_and_the_experiment_blames_the_path(tmp_path):
    messages = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(TURNS)]
    body = json.dumps({"model": "smol", "messages": messages, "stream": False}).encode()
    config, spec = tmp_path / "hopdiff.toml", tmp_path / "experiment.toml"
    config.write_text(f'[ledger]\nstore = "{tmp_path / "ledger.db"}"')
    with ollama(tmp_path, 512) as small, ollama(tmp_path, 2_048) as large:
        with start_proxy(small, config=config) as proxy:
            send(proxy.url, Call("", "/api/chat", body, b""))
        (alert,) = proxy.alerts
        assert alert["event"] == "context.lost"
        await hopdiff("ab", "init", spec, "--exchange", alert["exchange"], "--config", config)
        filled = spec.read_text().replace("http://127.0.0.1:9000", large)
        spec.write_text(filled.replace("# correct_if = '(?i)a word'", "correct_if = 'Biscuit'"))
        run = await hopdiff("ab", "run", spec, "--out", tmp_path / "run")
    print(alert["message"], spec.read_text(), run.err, run.out, sep="\n")
    found = (await hopdiff("ab", "report", tmp_path / "run", "--json")).json
    suspect, direct = (arm["measures"]["as-expected"][0] for arm in found["arms"].values())
    assert (run.code, found["conclusion"]["blames"]) == (1, "path")
    assert suspect == 0 < direct
