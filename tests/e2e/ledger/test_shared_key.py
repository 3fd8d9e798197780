"""Proxies that share a ledger have to share a key."""

import asyncio
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hopdiff.integrity import InputError
from hopdiff.proxy.config.locations import data_folder, kept_key
from hopdiff.proxy.config.settings import load_config
from hopdiff.proxy.ledger.database import connect
from hopdiff.proxy.reporting.log import Log
from hopdiff.proxy.services import open_services
from support.bodies import PATHS, ask
from support.commands import hopdiff, hopdiff_here, service
from support.flows import Rig
from support.ledgers import records, sql, verified, write


@pytest.fixture
def config(tmp_path, upstream):
    """Writes the config of a proxy with the key of this name."""

    def written(key, store=None):
        (tmp_path / f"{key}.key").write_text(key * 64)
        (path := tmp_path / f"{key}.toml").write_text(
            f'[server]\nlisten = "127.0.0.1:0"\nkey_file = "{key}.key"\n'
            + (f'[ledger]\nstore = "{store}"\n' if store else "")
            + f'[[route]]\nupstream = "{upstream.url}"'
        )
        return path

    return written


def starts(path):
    config, events = load_config(path), []
    try:
        with open_services(config, Log(events.append)):
            pass
    except InputError as refusal:
        assert "another key" in str(refusal)
        return False
    assert events == []
    return True


def without_a_fingerprint(store):
    """A ledger of format 2, which had none."""
    engine = connect(write([Rig().exchange(ask("Hi"))], store), writing=True)
    with engine.begin() as connection:
        for column in ("key_fingerprint", "keep_days", "max_bytes"):
            connection.exec_driver_sql(f"ALTER TABLE ledger DROP COLUMN {column}")
        for index in ("alerts", "lessons"):
            connection.exec_driver_sql(f"DROP INDEX exchanges_with_{index}")
        connection.exec_driver_sql("UPDATE ledger SET version = 2")
    engine.dispose()


@pytest.mark.parametrize("is_old", [False, True])
def test_of_those_that_start_together_only_one_key_gets_in(any_store, config, is_old):
    if is_old:
        without_a_fingerprint(any_store)
        assert hopdiff_here("verify", "--ledger", any_store).code == 0
    paths, barrier = [config(key, any_store) for key in "ababab"], threading.Barrier(6)
    with ThreadPoolExecutor(6) as threads:
        started = list(threads.map(lambda path: (barrier.wait(), starts(path))[1], paths))
    assert started in ([True, False] * 3, [False, True] * 3)
    assert (len(records(any_store)), verified(any_store).ok) == (is_old, True)


def test_rekey_lets_the_new_key_in_and_keeps_the_records(any_store, config):
    without_a_fingerprint(any_store)
    old, new = config("a", any_store), config("b", any_store)
    assert (starts(old), starts(new)) == (True, False)
    for command in ("log", "verify", "summary"):
        assert hopdiff_here(command, "--config", new).code == 0
    said = hopdiff_here("rekey", "--config", new).out
    assert "now accepts" in said
    assert "planted" not in said
    assert "already" in hopdiff_here("rekey", "--config", new).out
    assert (starts(old), starts(new)) == (False, True)
    assert (len(records(any_store)), verified(any_store).ok) == (1, True)


def test_a_ledger_is_read_without_its_key(config, tmp_path):
    store = write([Rig().exchange(ask("Hi"))], tmp_path / "a.db")
    assert starts(config("a", store))
    (tmp_path / "a.key").unlink()
    for command in (["verify"], ["log"], ["show", records(store)[0].id]):
        assert hopdiff_here(*command, "--ledger", store).code == 0


def test_rekey_makes_no_ledger_of_a_mistyped_name(config, tmp_path):
    assert "there is none" in hopdiff_here("rekey", "--config", config("a", "b.db")).complaint()
    assert not (tmp_path / "b.db").exists()


@pytest.mark.parametrize("command", ["serve", "intercept", "run"])
async def test_each_way_to_start_is_refused_and_told_how_to_go_on(config, tmp_path, command):
    assert starts(config("a", "a.db"))
    agent = ("--", sys.executable, "-c", "print('ran')") if command == "run" else ()
    result = await hopdiff(command, "--config", config("b", "a.db"), *agent)
    assert all(way in result.complaint() for way in ("key_file", "ledger.store", "hopdiff rekey"))
    assert result.out == ""


async def test_another_data_folder_is_refused_until_it_has_the_key(proxy, tmp_path, monkeypatch):
    await (await proxy(settings := '[ledger]\nstore = "a.db"')).stop()
    key, stored = kept_key(), (tmp_path / "a.db").read_bytes()
    assert key not in stored
    assert key.hex()[:16].encode() not in stored
    shutil.copy(data_folder() / "digest.key", tmp_path / "copy.key")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "elsewhere"))
    with pytest.raises(InputError, match="another key"):
        await proxy(settings)
    await proxy(f'[server]\nkey_file = "copy.key"\n{settings}')


async def test_the_default_key_always_opens_the_default_ledger(proxy, config):
    config("a"), config("b")
    for settings in ("", '[server]\nkey_file = "a.key"', ""):
        await (await proxy(settings)).post(ask("Hi"))
        (data_folder() / "digest.key").unlink(missing_ok=True)
    with pytest.raises(InputError, match="another key"):
        await proxy('[server]\nkey_file = "b.key"')


async def test_a_key_for_one_process_locks_nobody_out(proxy, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "file"))
    await (await proxy('[ledger]\nstore = "a.db"')).stop()
    assert sql("SELECT key_fingerprint FROM ledger", store=tmp_path / "a.db") == [(None,)]


@pytest.mark.parametrize("command", ["serve", "intercept"])
async def test_a_database_that_was_away_refuses_when_it_is_back(
    postgres, store, config, upstream, http, stack, command
):
    assert starts(config("a", store))
    await asyncio.to_thread(postgres.stop)
    try:
        right, wrong = [
            await stack.enter_async_context(service(command, "--config", config(key, store)))
            for key in "ab"
        ]
        base, via = (wrong.url, None) if command == "serve" else (upstream.url, wrong.url)
        reply = await http.post(base + PATHS["openai-chat"], json=ask("Hi"), proxy=via)
        assert (reply.status, bool(await reply.read())) == (200, True)
    finally:
        await asyncio.to_thread(postgres.start)
    assert await asyncio.wait_for(wrong.process.wait(), 300) == 2
    assert (len(wrong.events("ledger.other_key")), right.process.returncode) == (1, None)
    assert (len(records(store)), verified(store).ok) == (1, True)
