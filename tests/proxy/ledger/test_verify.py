import sqlite3

import msgspec
import pytest

from hopdiff.integrity.content_encoding import compress_quickly, decompress_own
from hopdiff.proxy.ledger.bodies import Index, Use
from hopdiff.proxy.ledger.chain import hash_of
from hopdiff.proxy.ledger.schema import exchanges, gaps
from hopdiff.proxy.ledger.verify import parse_heads
from support.bodies import ask
from support.flows import Rig
from support.ledgers import sql, verified, write


@pytest.fixture
def store(tmp_path):
    rig = Rig('[[rule]]\npreset = "email"\n')
    texts = [f"Message {n} is for person{n}@acme.org, and nobody else." for n in range(60)]
    return write([rig.exchange(ask(*texts[:n])) for n in (1, 2, 59, 60)], tmp_path / "l.db")


def swap_sides(index):
    use = index.uses[0]
    use.requests, use.replies = use.replies, use.requests


DAMAGE = {
    "no uses": lambda index: index.uses.clear(),
    "no requests": lambda index: index.uses[1].requests.clear(),
    "no replies": lambda index: index.uses[1].replies.clear(),
    "no edits": lambda index: index.uses[-1].edits.clear(),
    "another's piece": lambda index: index.uses[0].requests.extend(index.uses[1].requests),
    "a second use": lambda index: index.uses.insert(0, Use(index.uses[0].exchange, [9], [])),
    "swapped sides": swap_sides,
    "no groups": lambda index: index.groups.clear(),
    "a short group": lambda index: index.groups[min(index.groups)].pop(),
    "a text as a group": lambda index: setattr(index, "groups", {0: [], **index.groups}),
    "reordered groups": lambda index: setattr(
        index, "groups", dict(reversed(index.groups.items()))
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_changed_index_fails_with_and_without_a_head(store, damage):
    before = verified(store)
    [(contents,)] = sql("SELECT contents FROM packs", store=store)
    index = msgspec.msgpack.decode(decompress_own(contents), type=Index)
    DAMAGE[damage](index)
    sql(
        "UPDATE packs SET contents = ?",
        compress_quickly(msgspec.msgpack.encode(index)),
        store=store,
    )
    after = verified(store), verified(store, parse_heads(before.head))
    assert [result.ok for result in (before, *after)] == [True, False, False]


@pytest.mark.parametrize("table", [exchanges, gaps], ids=str)
def test_a_hash_covers_every_column_that_a_reader_shows(table):
    row = dict.fromkeys(table.columns.keys(), 1)
    whole = hash_of("", table.name, row)
    left_out = {name for name in row if hash_of("", table.name, row | {name: 2}) == whole}
    assert left_out <= {"hash", "seq", "epoch", "size"}


def test_an_index_of_the_database_that_leaves_out_rows_fails(store):
    connection = sqlite3.connect(store)
    connection.executescript(
        "PRAGMA writable_schema = ON;"
        " UPDATE sqlite_master SET sql = replace(sql, 'NOT NULL', 'NULL')"
        " WHERE name = 'exchanges_with_alerts'"
    )
    connection.close()
    assert "exchanges_with_alerts" in verified(store).problems[0]
