import asyncio
import os
import random
import resource
import shutil
import signal
import sqlite3
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import aiohttp
import pytest
from msgspec.structs import replace

from hopdiff.integrity import InputError
from hopdiff.proxy.config.locations import default_store
from hopdiff.proxy.ledger import writer
from hopdiff.proxy.ledger.packer import Packer
from support.bodies import PATHS, ask
from support.commands import service
from support.flows import Rig
from support.ledgers import records, sql, verified, write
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


@pytest.mark.parametrize(("seconds_for_each", "kept"), [(0.5, 8), (60, 0)])
async def test_stopping_waits_for_a_slow_store_and_not_for_a_frozen_one(
    proxy, monkeypatch, seconds_for_each, kept
):
    thawed, note_use = threading.Event(), Packer.note_use

    def slowly(*arguments):
        thawed.wait(seconds_for_each)
        note_use(*arguments)

    monkeypatch.setattr(writer, "_SILENCE_SECONDS", 2.5)
    monkeypatch.setattr(Packer, "note_use", slowly)
    running = await proxy()
    for number in range(8):
        await running.post(ask(f"Turn {number}."))
    await running.stop()
    assert len(records()) == kept
    assert sum(event["lost"] for event in running.events("ledger.failed")) == 8 - kept
    thawed.set()


async def test_an_exchange_that_cannot_be_kept_costs_only_its_own_bodies(proxy, monkeypatch):
    def pack(packer, body, *others, whole=Packer.pack):
        return 1 / 0 if b"Number 10." in body else whole(packer, body, *others)

    monkeypatch.setattr(Packer, "pack", pack)
    running = await proxy()
    await asyncio.gather(*(running.post(ask(f"Number {n}.", stream=True)) for n in range(21)))
    await running.stop()
    (odd,) = (record for record in records() if record.notes.incomplete)
    assert (len(records()), verified().lost, verified().ok) == (21, 0, True)
    assert all(tap.digests.sha256 and not tap.body for tap in odd.taps)
    assert [event["exchange"] for event in running.events("ledger.incomplete")] == [odd.id]
    assert [alert["event"] for alert in odd.alerts] == ["ledger.incomplete"]


async def test_a_row_that_the_database_refuses_fails_alone(proxy):
    running = await proxy()
    sql(
        "CREATE TRIGGER fussy BEFORE INSERT ON exchanges WHEN new.model_asked = 'odd'"
        " OR new.conversation = 'never' BEGIN SELECT RAISE(ABORT, 'refused'); END"
    )
    await asyncio.gather(
        *(running.post(ask("Hi") | {"model": model}) for model in ("a", "odd", "b")),
        running.post(ask("Hi"), headers={"X-Hopdiff-Conversation": "never"}),
    )
    await running.stop()
    kept = {record.model_asked: record.notes.incomplete for record in records()}
    assert kept == {"a": None, "b": None, None: "refused"}
    assert (verified().lost, verified().ok) == (1, True)


def cut_to(share):
    def cut(path):
        sql("PRAGMA wal_checkpoint(TRUNCATE)")
        os.truncate(path, int(path.stat().st_size * share))

    return cut


LOSSES = {
    "deleted": Path.unlink,
    "deleted with its folder": lambda path: shutil.rmtree(path.parent),
    "moved": lambda path: path.rename(path.with_name("old.db")),
    "emptied": lambda path: os.truncate(path, 0),
    "cut in half": cut_to(0.5),
    "its rows deleted": lambda path: [sql(f"DELETE FROM {t}") for t in TABLES],
    "its tables dropped": lambda path: [sql(f"DROP TABLE {t}") for t in TABLES],
}
TABLES = ("ledger", "exchanges", "chains", "packs", "blobs", "gaps")


@pytest.mark.parametrize("loss", LOSSES)
async def test_a_ledger_that_is_lost_while_serving_is_begun_anew(upstream, http, loss):
    async with serving(upstream) as running:
        await http.post(running.url + CHAT, json=ask(noise(0)))
        await until(lambda: sql("SELECT count(*) FROM exchanges") == [(1,)])
        LOSSES[loss](Path(default_store()))
        for number in range(3):
            await http.post(running.url + CHAT, json=ask(noise(0), noise(number)))
        await until(lambda: running.events("ledger.recovered"))
    assert running.events("ledger.failed")[0]["level"] == "error"
    assert (len(records()), verified().ok, verified().gaps, verified().lost) == (3, True, 1, 0)
    assert loss != "moved" or len(records(default_store().replace("ledger.db", "old.db"))) == 1


@pytest.mark.parametrize(
    ("days_ago", "kept"),
    [([-900, 9, 8, 1], [1]), ([9, -900, 1, 0], [-900, 1, 0]), ([2, 1, 9000], [2, 1, 9000])],
)
async def test_a_wrong_clock_neither_stops_pruning_nor_hastens_it(proxy, tmp_path, days_ago, kept):
    rig, now = Rig(), time.time()
    dated = {
        days: replace(rig.exchange(ask(noise(days))), started=now - days * 86_400)
        for days in days_ago
    }
    store = write(list(dated.values()), tmp_path / "dated.db")
    await (await proxy('[ledger]\nstore = "dated.db"')).stop()
    assert {record.id for record in records(store)} == {dated[days].id for days in kept}
    assert verified(store).ok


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
    assert sql("SELECT count(*) FROM packs") == [(0,)]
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
    assert Path(default_store()).stat().st_size < 300_000


@pytest.mark.parametrize(
    ("store", "complaint"),
    [("hopdiff.toml", "not a database"), (".", "a folder"), ("mysql://u:pw@h/x", "postgresql://")],
)
async def test_a_store_that_can_never_work_is_refused_at_the_start(proxy, store, complaint):
    with pytest.raises(InputError, match=complaint) as error:
        await proxy(f'[ledger]\nstore = "{store}"')
    assert "pw" not in str(error.value)
