"""Tracing in real processes: each way to start one, each way to stop, and bad collectors."""

import asyncio
import socket
import sys
from pathlib import Path

import pytest

from hopdiff.proxy import start_proxy
from support.bodies import PATHS, ROOT, ask
from support.collector import CALLER, CALLER_ID
from support.commands import hopdiff, service
from support.proxies import free_port, until

CHAT = PATHS["openai-chat"]
KEY = "quokka-0123456789"
ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"
AN_HOUR = "3600000"


@pytest.fixture
def config(tmp_path, upstream):
    path = tmp_path / "hopdiff.toml"
    path.write_text(f'[ledger]\nstore = "off"\n[[route]]\nupstream = "{upstream.url}"\n')
    return path


@pytest.fixture
def serve(config):
    return lambda command="serve": service(command, "--config", config, "--listen", "127.0.0.1:0")


@pytest.fixture
def chat(http):
    async def post(url, **options):
        headers = CALLER | {"Connection": "close"}
        async with http.post(url + CHAT, json=ask("Hi."), headers=headers, **options) as reply:
            assert (reply.status, b"Hello" in await reply.read()) == (200, True)

    return post


def about_tracing(log):
    """A line that is not JSON has no level, and fails this."""
    return [event["event"] for event in log if event["level"] and "tracing" in event["event"]]


def parents(collector):
    return [span.raw.parent_span_id.hex() for span in collector.spans]


@pytest.mark.parametrize("command", ["serve", "intercept"])
async def test_sigterm_flushes(collector, serve, chat, upstream, monkeypatch, command):
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", AN_HOUR)
    async with serve(command) as running:
        await (chat(running.url) if command == "serve" else chat(upstream.url, proxy=running.url))
        assert collector.spans == []
    assert (running.process.returncode, parents(collector)) == (0, [CALLER_ID])
    assert about_tracing(running.log) == ["tracing"]


async def test_the_addon_in_mitmdump(collector, config, chat, upstream, monkeypatch):
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", AN_HOUR)
    port = free_port()
    process = await asyncio.create_subprocess_exec(
        Path(sys.executable).with_name("mitmdump"),
        *("-q", "--mode", f"regular@127.0.0.1:{port}", "-s", ROOT / "examples/mitm_addon.py"),
        *("--set", f"hopdiff_config={config}"),
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        assert b"Spans go to" in await asyncio.wait_for(process.stderr.readline(), 300)
        await chat(upstream.url, proxy=f"http://127.0.0.1:{port}")
    finally:
        process.terminate()
        await asyncio.wait_for(process.communicate(), 300)
    assert parents(collector) == [CALLER_ID]


async def test_run_flushes_when_its_command_ends(collector, config, monkeypatch):
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", AN_HOUR)
    tool = "import os, urllib.request as r; r.urlopen(os.environ['OPENAI_BASE_URL'] + '/models')"
    result = await hopdiff("run", "--config", config, "--", sys.executable, "-c", tool)
    assert (result.code, [span.raw.name for span in collector.spans]) == (0, ["GET"])


async def test_the_standard_variables(collector, serve, chat, monkeypatch):
    monkeypatch.delenv(ENDPOINT)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"{collector.url}/{KEY}")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/protobuf")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", f"x-key={KEY},malformed {KEY}")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "edge")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "team=tools")
    async with serve() as running:
        await chat(running.url)
    (received,), (span,) = collector.received, collector.spans
    assert (received.target, received.headers["x-key"]) == (f"/{KEY}", KEY)
    assert (span.resource["service.name"], span.resource["team"]) == ("edge", "tools")
    assert about_tracing(running.log) == ["tracing.warning", "tracing"]
    assert KEY not in repr(running.log)


async def test_a_collector_that_hangs_holds_up_neither_traffic_nor_the_end(
    collector, serve, chat, monkeypatch
):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", AN_HOUR)
    monkeypatch.setenv("OTEL_BSP_MAX_QUEUE_SIZE", "2")
    monkeypatch.setenv("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "1")
    collector.answering.clear()
    async with serve() as running:
        await chat(running.url)
        await until(lambda: collector.received)
        for _ in range(20):
            await chat(running.url)
    assert (running.process.returncode, collector.spans) == (0, [])
    assert about_tracing(running.log) == ["tracing", "tracing.warning", "tracing.failed"]


async def test_an_absent_collector_warns_once(serve, chat, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv(ENDPOINT, f"http://user:{KEY}@127.0.0.1:{deaf.getsockname()[1]}/{KEY}")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.1")
        monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "5")
        async with serve() as running:
            for _ in range(5):
                await chat(running.url)
                await until(lambda: running.events("tracing.failed"))
    assert about_tracing(running.log) == ["tracing", "tracing.failed"]
    assert (KEY in repr(running.log), running.events("http.error")) == (False, [])


async def test_a_collector_that_refuses_and_then_recovers(collector, serve, chat):
    collector.status = 401
    async with serve() as running:
        await chat(running.url)
        await until(lambda: running.events("tracing.failed"))
        collector.status = 200
        await chat(running.url)
    assert "401" in running.events("tracing.failed")[0]["message"]
    assert (running.events("tracing.recovered")[0]["lost"], len(collector.spans)) == (1, 1)


@pytest.mark.parametrize(
    ("variable", "value"),
    [(ENDPOINT, ""), ("OTEL_SDK_DISABLED", "TRUE"), ("OTEL_TRACES_EXPORTER", "none")],
)
async def test_when_it_is_off_nothing_is_imported(
    collector, serve, chat, monkeypatch, variable, value
):
    monkeypatch.setenv(variable, value)
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    async with serve() as running:
        await chat(running.url)
    output = repr(running.log)
    assert ("aiohttp.web" in output, "opentelemetry" in output) == (True, False)
    assert (running.events("tracing.off"), collector.received) == ([], [])


@pytest.mark.parametrize(
    ("variable", "value", "advice"),
    [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "http/protobuf"),
        ("OTEL_TRACES_EXPORTER", "zipkin", "otlp"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "-1", "did not start"),
        (ENDPOINT, "nonsense", "not an http"),
        ("PYTHONPATH", "without-the-extra", "pip install '.[otel]'"),
    ],
)
async def test_what_cannot_work_warns_once_and_serves(
    collector, serve, chat, monkeypatch, tmp_path, variable, value, advice
):
    (hiding := tmp_path / "without-the-extra").mkdir()
    (hiding / "sitecustomize.py").write_text("import sys\nsys.modules['opentelemetry'] = None\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(variable, value)
    async with serve() as running:
        await chat(running.url)
    assert (about_tracing(running.log), collector.received) == (["tracing.off"], [])
    assert advice in running.events("tracing.off")[0]["message"]


async def test_a_warning_about_tracing_fails_nobodys_test(upstream, chat, monkeypatch):
    monkeypatch.setenv(ENDPOINT, "nonsense")
    with start_proxy(upstream.url) as running:
        await chat(running.url)
    assert (about_tracing(running.events), running.alerts) == (["tracing.off"], [])


async def test_the_demos_made_up_traffic_is_not_traced(collector):
    assert ((await hopdiff("demo")).code, collector.received) == (0, [])
