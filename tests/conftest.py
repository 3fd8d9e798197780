import os
import secrets
from contextlib import AsyncExitStack

import aiohttp
import psycopg
import pytest
from hypothesis import HealthCheck, settings

from support.gateway import FakeGateway
from support.postgres import Postgres, find_programs
from support.proxies import start_proxy
from support.upstream import FakeUpstream

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=120,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path, monkeypatch):
    """No test sees the developer's keys, proxies, ledger or collector."""
    for name in list(os.environ):
        if name.startswith(
            ("AWS_", "OLLAMA_", "GOOGLE_", "CLOUD_ML_", "OTEL_")
        ) or name.upper().endswith(
            ("_PROXY", "_API_KEY", "_BASE_URL", "_API_BASE", "_TOKEN", "_LEDGER")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture
def open_umask():
    before = os.umask(0)
    yield
    os.umask(before)


@pytest.fixture
async def stack():
    async with AsyncExitStack() as opened:
        yield opened


@pytest.fixture
async def upstream(stack):
    return await stack.enter_async_context(FakeUpstream())


@pytest.fixture
async def http(stack):
    """A client that adds and decodes nothing."""
    session = aiohttp.ClientSession(
        auto_decompress=False,
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=["Accept", "Accept-Encoding", "User-Agent", "Content-Type"],
        timeout=aiohttp.ClientTimeout(total=300),
    )
    return await stack.enter_async_context(session)


@pytest.fixture
def proxy(stack, upstream, tmp_path, http):
    """Starts a proxy in front of `upstream`, from settings as a user would write them."""

    async def start(settings="", route="", upstream_url=None):
        text = f'{settings}\n[[route]]\nupstream = "{upstream_url or upstream.url}"\n{route}'
        return await start_proxy(stack, tmp_path, text, http)

    return start


@pytest.fixture
async def gateway(stack):
    return await stack.enter_async_context(FakeGateway())


@pytest.fixture
def bracketed(proxy, gateway):
    """The same, with `gateway` between the proxy's two taps."""

    async def start(settings="", route=""):
        both = f'gateway = "{gateway.url}"\ngateway_returns_to = "127.0.0.1:0"\n'
        running = await proxy(settings, both + route)
        gateway.target = running.server.far_urls["/"]
        return running

    return start


@pytest.fixture(scope="module")
def postgres():
    if not (programs := find_programs()):
        pytest.skip("PostgreSQL's server is not installed")
    server = Postgres(programs)
    server.start()
    yield server
    server.stop()
    server.remove()


@pytest.fixture
def store(postgres):
    name = f"test_{secrets.token_hex(4)}"
    with psycopg.connect(postgres.url(), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return postgres.url(name)
