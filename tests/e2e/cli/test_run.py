import asyncio
import signal
import ssl
import sys

import pytest
import trustme

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from support.bodies import ask
from support.commands import HOPDIFF, PIPE, hopdiff
from support.proxies import NAMES
from support.quoting import edit
from support.upstream import FakeUpstream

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
    assert result.err.splitlines()[:2] == [
        f"hopdiff: calls → {upstream.url} (route /)",
        "hopdiff: 1 exchange: 1 scrubbed. Edits: 1.",
    ]
    assert upstream.last.json == ask("Hi [NAME]")


@pytest.mark.parametrize("path", ["/v1", "/v1/", "/api"])
async def test_a_base_url_that_was_set_becomes_the_upstream(upstream, monkeypatch, path):
    monkeypatch.setenv("OPENAI_BASE_URL", upstream.url + path)
    assert (await hopdiff("run", "--", sys.executable, "-c", CALL)).code == 7
    assert upstream.last.target == path.rstrip("/") + "/chat/completions"


@pytest.fixture
def run_with_rules(tmp_path):
    async def run(more=""):
        (tmp_path / "a.toml").write_text(NAMES + more)
        return await hopdiff("run", "--config", "a.toml", sys.executable, "-c", CALL, cwd=tmp_path)

    return run


@pytest.mark.parametrize("more", ["", '[[route]]\nprefix = "/gemini"\nupstream = "http://g.test"'])
async def test_rules_do_not_change_the_destination(upstream, monkeypatch, run_with_rules, more):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{upstream.url}/team/v1")
    result = await run_with_rules(more)
    assert result.err.startswith(f"hopdiff: openai → {upstream.url}/team (from OPENAI_BASE_URL)\n")
    assert upstream.last.target == "/team/v1/chat/completions"
    assert upstream.last.json == ask("Hi [NAME]")


@pytest.mark.parametrize("name", ["HTTP_PROXY", "http_proxy", "ALL_PROXY"])
async def test_rules_do_not_change_the_proxy(upstream, monkeypatch, run_with_rules, name):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://gateway.test/v1")
    monkeypatch.setenv(name, upstream.url.replace("//", "//me:hunter2@"))
    result = await run_with_rules()
    assert f"by the proxy {upstream.url}\n" in result.err
    assert "hunter2" not in result.err
    (received,) = upstream.received
    assert (received.headers["Host"], received.json) == ("gateway.test", ask("Hi [NAME]"))
    assert "Proxy-Authorization" in received.headers


@pytest.mark.parametrize("name", ["NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"])
async def test_the_commands_authorities_are_trusted(
    stack, tmp_path, monkeypatch, run_with_rules, name
):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    upstream = await stack.enter_async_context(FakeUpstream(tls))
    monkeypatch.setenv("OPENAI_BASE_URL", f"{upstream.url}/v1")
    monkeypatch.setenv(name, str(tmp_path / "ca.pem"))
    assert (await run_with_rules()).code == 7


async def test_a_refused_command_does_not_start(tmp_path):
    (tmp_path / ".env").write_text("OPENAI_BASE_URL=http://gateway.test")
    result = await hopdiff("run", "touch", "started", cwd=tmp_path)
    assert ".env sets OPENAI_BASE_URL" in result.complaint()
    assert not (tmp_path / "started").exists()


async def test_it_warns_when_no_request_arrived():
    result = await hopdiff("run", "--", sys.executable, "-c", SHOW)
    assert result.out == "openai/v1 openai/v1 anthropic gemini\n"
    assert "no request arrived" in result.err
    assert "hopdiff: anthropic → https://api.anthropic.com\n" in result.err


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


@pytest.mark.parametrize("name", ["HUP", "INT"])
async def test_a_signal_that_was_ignored_stays_ignored(name):
    """`nohup` ignores the first, and a script does the second for what it starts with `&`."""
    process = await asyncio.create_subprocess_exec(
        *("sh", "-c", f'trap "" {name}; exec "$@"', "sh", HOPDIFF, "run", "--"),
        *("sh", "-c", f"kill -{name} $PPID $$; exit 7"),
        stderr=PIPE,
        start_new_session=True,
    )
    await process.communicate()
    assert process.returncode == 7


async def test_a_missing_command_gets_one_line():
    assert "cannot run nonesuch" in (await hopdiff("run", "nonesuch")).complaint()


async def test_an_upstream_can_be_named_without_a_config(upstream):
    result = await hopdiff("run", "--upstream", upstream.url, "--", sys.executable, "-c", CALL)
    assert (result.code, upstream.last.json) == (7, ask("Hi Zephyrine"))


MANY_CALLS = """import openai
client = openai.OpenAI(api_key="dummy", max_retries=0)
for n in range(8):
    text = f"Gate {n} closes at dusk and opens at dawn. " * (900 if n < 7 else 1)
    client.chat.completions.create(model="m", messages=[{"role": "user", "content": text}])"""


async def test_every_kind_of_alert_is_listed_at_the_end_the_last_exchanges_too(
    upstream, monkeypatch
):
    def reply(received):
        is_last = "Gate 7" in received.json["messages"][0]["content"]
        return edit("launch(rockets);") if is_last else ScriptedReply("Yes.", input_tokens=2_048)

    upstream.reply = reply
    monkeypatch.setenv("OPENAI_BASE_URL", f"{upstream.url}/v1")
    err = (await hopdiff("run", "--", sys.executable, "-c", MANY_CALLS)).err
    assert "and 4 more of context.lost" in err and "launch(rockets);" in err
    first, second, *_, last = err[err.index("context.lost") :].splitlines()[:5]
    assert first.endswith("and the server counted 2,048.")
    assert second == "  The model probably did not see part of it."
    assert last.startswith("  To check: hopdiff probe --exchange ")
