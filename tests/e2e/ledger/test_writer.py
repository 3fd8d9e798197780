import asyncio
import random
import resource
import signal
import sqlite3
import sys
from contextlib import closing, suppress
from pathlib import Path

import aiohttp
import pytest

from hopdiff.integrity import InputError
from hopdiff.proxy.config.locations import default_store
from hopdiff.proxy.ledger import appender
from support.bodies import PATHS, ask
from support.commands import service
from support.ledgers import records, sql, verified
from support.proxies import until

CHAT = PATHS["openai-chat"]


def noise(seed, size=5_000):
    return random.Random(seed).randbytes(size).hex()


def serving(upstream, *more):
    return service("serve", "--upstream", upstream.url, "--listen", "127.0.0.1:0", *more)


async def load(http, url, answered):
    with suppress(aiohttp.ClientError):
        for number in range(2_000):
            async with http.post(url + CHAT, json=ask(noise(number, 200))) as reply:
                await reply.read()
                answered.append(reply.headers["X-Hopdiff-Exchange"])


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
async def test_a_server_that_is_ended_under_load_leaves_a_ledger_that_verifies(upstream, http, how):
    async with serving(upstream) as running:
        answered = []
        clients = asyncio.gather(*(load(http, running.url, answered) for _ in range(4)))
        await until(lambda: sql("SELECT count(*) FROM exchanges")[0][0] > 50)
        running.process.send_signal(how)
        await clients
    assert verified().ok
    assert how == signal.SIGKILL or set(answered) <= {record.id for record in records()}


@pytest.mark.skipif(sys.platform != "linux", reason="it limits another process's file size")
async def test_on_a_full_disk_traffic_flows_and_the_gap_is_recorded(upstream, http, tmp_path):
    (tmp_path / "a.toml").write_text("[ledger]\nqueue_bytes = 100_000")
    async with serving(upstream, "--config", tmp_path / "a.toml") as running:
        unlimited = resource.RLIM_INFINITY
        resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE, (1_000, unlimited))
        for number in range(30):
            assert (await http.post(running.url + CHAT, json=ask(noise(number)))).status == 200
        await until(lambda: running.events("ledger.failed"))
        resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        await until(lambda: running.events("ledger.recovered"))
    result = verified()
    assert result.ok
    assert 0 < result.lost == 30 - len(records())


async def test_while_it_is_locked_records_wait(proxy):
    running = await proxy()
    with closing(sqlite3.connect(default_store(), timeout=10)) as intruder:
        intruder.execute("BEGIN EXCLUSIVE")
        assert (await running.post(ask("Hi"))).status == 200
        await until(lambda: running.events("ledger.failed"))
    await running.stop()
    assert (len(records()), verified().gaps, verified().lost, verified().ok) == (1, 1, 0, True)


async def test_a_bug_in_recording_costs_its_batch_and_no_more(proxy, monkeypatch):
    running = await proxy()
    with monkeypatch.context() as patch:
        patch.setattr(appender, "record_of", lambda *arguments: 1 / 0)
        await running.post(ask("One"))
        await until(lambda: running.events("ledger.failed"))
    await running.post(ask("Two"))
    await running.stop()
    assert (len(records()), verified().lost, verified().ok) == (1, 1, True)


async def test_two_servers_and_a_reader_share_a_file(proxy):
    servers = [await proxy(), await proxy()]
    for number in range(20):
        await servers[number % 2].post(ask(noise(0), noise(number)))
        assert verified().ok
    for server in servers:
        await server.stop()
    assert (len(records()), verified().head.count(",")) == (20, 1)


async def test_old_records_and_their_bodies_are_pruned(proxy):
    running = await proxy()
    await running.post(ask(noise(1), noise(2)))
    await running.stop()
    running = await proxy("[ledger]\nkeep_days = 1e-9")
    await running.stop()
    assert sql("SELECT count(*) FROM blobs") == [(0,)]
    assert (records(), verified().pruned, verified().ok) == ([], 1, True)


async def test_the_size_cap_prunes_the_oldest_and_keeps_what_the_rest_share(proxy):
    running = await proxy("[ledger]\nmax_bytes = 300_000")
    for number in range(12):
        await asyncio.gather(
            *(running.post(ask(noise(0), noise(f"{number} {n}"))) for n in range(10))
        )
        await until(lambda: sql("SELECT head_position FROM chains") == [(10 * number + 10,)])  # noqa: B023
    await running.stop()
    assert (verified().ok, records()[-1].id) == (True, running.exchanges[-1].id)
    assert 10 < len(records()) < 60
    assert Path(default_store()).stat().st_size < 550_000


@pytest.mark.parametrize(
    ("store", "complaint"),
    [("hopdiff.toml", "not a database"), (".", "a folder"), ("mysql://u:pw@h/x", "postgresql://")],
)
async def test_a_store_that_can_never_work_is_refused_at_the_start(proxy, store, complaint):
    with pytest.raises(InputError, match=complaint) as error:
        await proxy(f'[ledger]\nstore = "{store}"')
    assert "pw" not in str(error.value)
