"""What pruning keeps, whoever else is at work, and what it leaves behind."""

import asyncio
import random
import re
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import AsyncExitStack, closing
from pathlib import Path

import pytest
from msgspec.structs import replace

from hopdiff.proxy.config.locations import create_private, default_store
from hopdiff.proxy.config.settings import Config, LedgerSettings
from hopdiff.proxy.ledger import pruning
from hopdiff.proxy.ledger.appender import Appender
from hopdiff.proxy.ledger.database import StoreFile, connect
from hopdiff.proxy.ledger.reader import open_ledger
from support.bodies import ROOT, ask
from support.commands import hopdiff, hopdiff_here, service
from support.flows import Rig
from support.ledgers import everything_stored, records, sql, verified, write
from support.proxies import until

CAP = 600_000


def text(number, size=600):
    return f"only{number}here {random.Random(number).randbytes(size).hex()}"


def history(count, size=600):
    """Each has a text of its own in its row, its request and its stream, and shares others."""
    rig, shared = Rig(), [f"Said on every turn: {n}." * n for n in range(1, 30)]
    return [
        rig.exchange(
            ask(*shared, text(number, size)) | {"model": f"only{number}here"},
            [f'data: {{"choices":[{{"delta":{{"content":"only{number}here"}}}}]}}\n\n'.encode()],
        )
        for number in range(count)
    ]


def numbers_in(stored):
    return {int(number) for number in re.findall(r"only(\d+)here", stored)}


def kept(store):
    return numbers_in(" ".join(record.model_asked or "" for record in records(store)))


def on_disk(store):
    """The file is read by another process, since closing it here would drop SQLite's locks."""
    files = [file for file in (store, f"{store}-wal") if Path(file).exists()]
    return subprocess.run(["cat", *files], capture_output=True, check=True).stdout


def prune_all(store, **settings):
    engine = connect(store, writing=True)
    list(pruning.prune(engine, LedgerSettings(**settings)))
    engine.dispose()


@pytest.fixture
def small_steps(monkeypatch):
    monkeypatch.setattr(pruning, "_ROWS_IN_A_STEP", 40)
    monkeypatch.setattr(pruning, "_PACKS_IN_A_STEP", 2)


@pytest.mark.parametrize("seed", range(3))
def test_pruners_in_any_order_keep_what_one_keeps(any_store, tmp_path, small_steps, seed):
    exchanges, order = history(500), random.Random(seed)
    prune_all(alone := write(exchanges, tmp_path / "alone.db"), max_bytes=CAP)
    engine = connect(write(exchanges, any_store), writing=True)
    pruners = [pruning.prune(engine, LedgerSettings(max_bytes=CAP)) for _ in range(2 + seed)]
    while pruners:
        if next(pruner := order.choice(pruners), "done"):
            pruners.remove(pruner)
    engine.dispose()
    assert 50 < 0.95 * len(kept(alone)) < len(kept(any_store)) < 250
    assert numbers_in(everything_stored(any_store)) == kept(any_store)
    assert verified(any_store).problems == []


async def test_servers_that_start_together_keep_what_one_keeps(any_store, upstream, tmp_path):
    exchanges, cap = history(3_000), 8 * CAP
    prune_all(alone := write(exchanges, tmp_path / "alone.db", 500), max_bytes=cap)
    write(exchanges, any_store, 500)
    (tmp_path / "a.toml").write_text(f'[ledger]\nstore = "{any_store}"\nmax_bytes = {cap}')
    serve = ("serve", "--config", tmp_path / "a.toml", "--upstream", upstream.url, "--listen", ":0")
    async with AsyncExitStack() as stack:
        servers = await asyncio.gather(*(stack.enter_async_context(service(*serve)) for _ in "ab"))
    assert 500 < 0.95 * len(kept(alone)) < len(kept(any_store)) < 2_000
    assert [server.events("ledger.failed") for server in servers] == [[], []]
    assert verified(any_store).problems == []


def test_a_slow_pruner_spares_what_was_written_after_another_emptied_the_ledger(
    any_store, small_steps
):
    exchanges = history(105)
    old = [replace(exchange, started=time.time() - 30 * 86_400) for exchange in exchanges[:100]]
    engine = connect(write(old, any_store), writing=True)
    next(slow := pruning.prune(engine, LedgerSettings()))
    prune_all(any_store)
    write(exchanges[100:], any_store)
    list(slow)
    engine.dispose()
    assert numbers_in(everything_stored(any_store)) == kept(any_store) == set(range(100, 105))
    assert verified(any_store).problems == []


def test_a_writer_may_send_again_what_is_being_pruned(any_store, small_steps):
    exchanges, again = history(300), iter(history(300))
    engine = connect(write(exchanges, any_store), writing=True)
    appender = Appender(engine, Config())
    for _ in pruning.prune(engine, LedgerSettings(max_bytes=CAP)):
        appender.append([next(again)], None)
        assert verified(any_store).problems == []
    engine.dispose()
    assert {0, 299} < kept(any_store) == numbers_in(everything_stored(any_store))


def test_a_search_finds_what_pruned_records_were_first_to_send(any_store):
    prune_all(write(history(900, size=20), any_store), max_bytes=2 * CAP)
    count, log = len(kept(any_store)), ("log", "--json", "--limit", 900, "--ledger", any_store)
    assert 250 < count < 800
    for shared in ("turn: 1.", "turn: 29."):
        assert len(hopdiff_here(*log, "--text", shared).json_lines) == count
    assert len(hopdiff_here(*log, "--text", f"only{900 - count}here ").json_lines) == 1


def test_a_ledger_of_format_1_loses_only_the_blobs_of_pruned_records(tmp_path):
    store = shutil.copy(ROOT / "tests/release/0.1.0/ledger.db", tmp_path)
    before = records(store)
    (blobs,), (total,) = sql(
        "SELECT count(*) FROM blobs UNION ALL SELECT sum(size) FROM exchanges", store=store
    )
    prune_all(store, max_bytes=total // 2, keep_days=1e6)
    assert 0 < len(after := records(store)) < len(before)
    assert after == before[-len(after) :]
    assert sql("SELECT count(*) FROM blobs", store=store) < [(blobs,)]
    assert verified(store).problems == []


def test_a_damaged_pack_costs_no_other_record_its_body(tmp_path):
    store = write(history(400), tmp_path / "a.db")
    sql(
        "UPDATE packs SET contents = x'00' WHERE first = (SELECT max(first) FROM packs)",
        store=store,
    )
    prune_all(store, max_bytes=2 * CAP)
    with open_ledger(store) as reader:
        assert b"turn: 29." in reader.body_at(records(store)[0], "client", "request")


@pytest.mark.parametrize("size", [20, 600, 9_000])
@pytest.mark.parametrize("reason", ["size", "age"])
async def test_pruned_text_leaves_a_file_that_others_have_open(proxy, tmp_path, size, reason):
    exchanges, long_ago = history(600, size), time.time() - 30 * 86_400
    if reason == "age":
        exchanges[:333] = [replace(exchange, started=long_ago) for exchange in exchanges[:333]]
    store = write(exchanges, tmp_path / "a.db", batch=7)
    before = Path(store).stat().st_size
    cap = before // 2 if reason == "size" else 2 * before
    with closing(sqlite3.connect(store)) as other:
        other.execute("SELECT count(*) FROM exchanges").fetchall()
        await (await proxy(f'[ledger]\nstore = "a.db"\nmax_bytes = {cap}')).stop()
        left = on_disk(store)
    assert before / 4 < len(left) < before / 2 + (CAP / 4 if reason == "age" else 0)
    assert numbers_in(left.decode("latin-1")) == numbers_in(everything_stored(store)) == kept(store)
    assert verified(store).problems == []


async def test_a_long_read_delays_the_erasing_and_nothing_else(proxy, tmp_path):
    store = write(history(500), tmp_path / "a.db")
    with closing(sqlite3.connect(store)) as other:
        other.executescript("BEGIN; SELECT count(*) FROM exchanges")
        running = await proxy(f'[ledger]\nstore = "a.db"\nmax_bytes = {CAP}')
        await until(lambda: verified(store).pruned)
        await running.post(ask("Meanwhile."))
        await until(lambda: records(store)[-1].id == running.exchanges[0].id)
        assert b"only0here" in on_disk(store)
        other.rollback()
        await until(lambda: len(on_disk(store)) < CAP and b"only0here" not in on_disk(store))
    assert running.events("ledger.failed") == []


def test_records_that_fill_their_pages_badly_are_not_all_pruned(tmp_path):
    store = write(history(300, size=20), tmp_path / "a.db")
    sql("UPDATE exchanges SET size = size / 4", store=store)
    prune_all(store, max_bytes=(cap := Path(store).stat().st_size * 2 // 3))
    assert 0.7 * cap < Path(store).stat().st_size < 0.9 * cap


def test_a_file_that_was_restored_from_a_dump_shrinks_too(tmp_path):
    store = write(history(500), tmp_path / "a.db")
    with closing(sqlite3.connect(store)) as connection:
        connection.executescript("PRAGMA auto_vacuum=NONE; VACUUM")
    prune_all(store, max_bytes=CAP)
    assert CAP / 2 < Path(store).stat().st_size < CAP
    assert verified(store).problems == []


async def test_the_remains_of_a_damaged_file_expire_with_their_records(proxy, tmp_path):
    times = [int(time.time()) - days * 86_400 for days in (8, 6)]
    files = [tmp_path / f"a[1].db.damaged-{when}" for when in (*times, "mine")]
    for file in files:
        file.touch()
    await (await proxy('[ledger]\nstore = "a[1].db"')).stop()
    assert [file.exists() for file in files] == [False, True, True]


def test_no_copy_that_sqlite_made_of_a_row_outlasts_the_row(tmp_path):
    sizes, rig = random.Random(0), Rig()
    exchanges = [
        replace(rig.exchange(ask("Hi")), path=f"/only{number}here" * sizes.randint(1, 200))
        for number in range(300)
    ]
    engine = connect(store := write(exchanges, tmp_path / "a.db"), writing=True)
    for last in range(2, 300, 2):
        sql("UPDATE exchanges SET time = '2000' WHERE seq <= ?", last, store=store)
        pruning.Pruner(engine, LedgerSettings(), StoreFile(Path(store), engine)).finish()
        assert min(numbers_in(on_disk(store).decode("latin-1"))) == last
    engine.dispose()


async def test_a_proxy_with_no_settings_keeps_what_a_config_asked_to_keep(proxy):
    create_private(Path(store := default_store()))
    write([replace(one, started=time.time() - 30 * 86_400) for one in history(3)], store)
    await (await proxy("[ledger]\nkeep_days = 90")).stop()
    await (await proxy()).stop()
    assert (await hopdiff("run", "--", sys.executable, "-c", "")).code == 0
    assert kept(store) == {0, 1, 2}
    await (await proxy("[ledger]\nkeep_days = 7")).stop()
    assert kept(store) == set()
