"""Root may write anywhere, so there the reader is only told that it may not."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from hopdiff.cli.viewer.server import Renderer
from hopdiff.integrity.errors import InputError
from hopdiff.proxy.ledger.reader import Filters, open_ledger
from support.bodies import ROOT, ask
from support.commands import hopdiff_here
from support.flows import Rig
from support.ledgers import records, write

RELEASED = {1: "tests/release/0.1.0/ledger.db", 2: "tests/release/ledger-2/ledger.db"}


@pytest.fixture
def shelf(tmp_path, monkeypatch):
    (folder := tmp_path / "read only?").mkdir()
    access = os.access
    monkeypatch.setattr(
        os, "access", lambda at, *how, **more: at != folder and access(at, *how, **more)
    )
    yield folder
    folder.chmod(0o700)


def some(count):
    return [Rig().exchange(ask(f"Question {n}")) for n in range(count)]


def answers(store):
    first = records(store)[0]
    commands = ["log --json", "log --text e", "alerts --json", "summary --json", "verify"]
    commands += [f"show {first.id}", f"show --conversation {first.conversation}"]
    ran = [hopdiff_here(*command.split(), "--ledger", store) for command in commands]
    assert {one.code for one in ran} == {0}
    assert Renderer(store, (), "/").render("", {})[0] == 200
    return [one.out for one in ran]


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("beside", [(), ("-wal",), ("-wal", "-shm")])
def test_it_reads_as_a_writable_one_does_and_stays_as_it_is(tmp_path, shelf, version, beside):
    live = str(tmp_path / "ledger.db")
    shutil.copy(ROOT / RELEASED[version], live) if version in RELEASED else write(some(3), live)
    with closing(sqlite3.connect(live, isolation_level=None)) as server:
        server.execute("PRAGMA journal_mode=WAL")
        if beside:  # Only the log has the records.
            server.executescript(
                "CREATE TEMP TABLE kept AS SELECT * FROM exchanges; DELETE FROM exchanges;"
                " PRAGMA wal_checkpoint(TRUNCATE); INSERT INTO exchanges SELECT * FROM kept"
            )
        for end in ("", *beside):
            shutil.copy(live + end, shelf)
    shelf.chmod(0o500)
    before = {path: path.read_bytes() for path in shelf.iterdir() if path.suffix != ".db-shm"}
    assert answers(str(shelf / "ledger.db")) == answers(live)
    assert {path: path.read_bytes() for path in before} == before
    assert len(list(shelf.iterdir())) == 1 + len(beside)


def test_a_server_that_starts_meanwhile_causes_no_wrong_answer(shelf):
    store = write(some(1), shelf / "ledger.db")
    os.utime(store, (0, 0))
    with pytest.raises(InputError, match="try again"), open_ledger(store) as reader:
        write(some(1), store)
        reader.count()


def test_following_sees_what_a_later_server_writes(shelf):
    store = write(some(1), shelf / "ledger.db")
    with open_ledger(store) as reader:
        arriving, new = reader.arrivals(Filters()), some(1)
        write(new, store)
        assert [record.id for record in next(arriving)] == [new[0].id]
