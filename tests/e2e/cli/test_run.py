import asyncio
import signal
import sys

import pytest

from support.bodies import ask
from support.commands import HOPDIFF, PIPE, hopdiff
from support.proxies import NAMES

CALL = """import openai, sys
client = openai.OpenAI(api_key="dummy", max_retries=0)
client.chat.completions.create(model="m", messages=[{"role": "user", "content": "Hi Zephyrine"}])
print("out")
sys.exit(7)"""
SHOW = "import os; print(*(os.environ.get(n, '-').split('/', 3)[-1] for n in {}))".format(
    ["OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"]
)


async def test_an_sdk_goes_through_the_rules_and_the_exit_code_comes_back(upstream, tmp_path):
    (tmp_path / "a.toml").write_text(f'{NAMES}[[route]]\nupstream = "{upstream.url}"')
    result = await hopdiff("run", "--config", tmp_path / "a.toml", "--", sys.executable, "-c", CALL)
    assert (result.code, result.out) == (7, "out\n")
    assert result.err.startswith("hopdiff: 1 exchange: 1 scrubbed. Edits: 1.")
    assert upstream.last.json == ask("Hi [NAME]")


@pytest.mark.parametrize("path", ["/v1", "/v1/", "/api"])
async def test_a_base_url_that_was_set_becomes_the_upstream(upstream, monkeypatch, path):
    monkeypatch.setenv("OPENAI_BASE_URL", upstream.url + path)
    assert (await hopdiff("run", "--", sys.executable, "-c", CALL)).code == 7
    assert upstream.last.target == path.rstrip("/") + "/chat/completions"


async def test_it_warns_when_no_request_arrived():
    result = await hopdiff("run", "--", sys.executable, "-c", SHOW)
    assert result.out == "openai/v1 openai/v1 anthropic gemini\n"
    assert "no request arrived" in result.err
    assert "codex: openai_base_url" in result.err


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
async def test_a_signal_is_passed_on(number):
    process = await asyncio.create_subprocess_exec(
        *(HOPDIFF, "run", "--", "sh", "-c", "echo ready; exec sleep 30"),
        stdout=PIPE,
        stderr=PIPE,
        start_new_session=True,
    )
    await process.stdout.readline()
    process.send_signal(number)
    await process.communicate()
    assert process.returncode == 128 + number


async def test_a_missing_command_gets_one_line():
    assert "cannot run nonesuch" in (await hopdiff("run", "nonesuch")).complaint()


async def test_an_upstream_can_be_named_without_a_config(upstream):
    result = await hopdiff("run", "--upstream", upstream.url, "--", sys.executable, "-c", CALL)
    assert (result.code, upstream.last.json) == (7, ask("Hi Zephyrine"))
