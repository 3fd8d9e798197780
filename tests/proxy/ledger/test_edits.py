import json

import pytest

from hopdiff.integrity.edits import marks_of
from hopdiff.proxy.config.settings import LedgerSettings
from hopdiff.proxy.ledger.database import connect
from hopdiff.proxy.ledger.pruning import prune
from hopdiff.proxy.ledger.reader import open_ledger
from support.bodies import ask
from support.commands import hopdiff_here
from support.flows import Rig
from support.ledgers import records, sql, verified, write

EMAILS = '[[rule]]\npreset = "email"\n'


def turns(count, window=None, lead=""):
    rig, texts = Rig(EMAILS), [f"{lead}Write to person{n}@acme.org." for n in range(count)]
    return [rig.exchange(ask(*texts[: n + 1][-(window or count) :])) for n in range(count)]


def edits_in(store):
    with open_ledger(store) as reader:
        return {record.id: reader.edits(record) for record in records(store)}


@pytest.mark.parametrize("bodies", [True, False])
@pytest.mark.parametrize("window", [None, 20])
def test_every_record_gives_its_whole_edits_before_and_after_pruning(tmp_path, bodies, window):
    exchanges = turns(80, window)
    store = write(exchanges, tmp_path / "l.db", batch=7, ledger=LedgerSettings(bodies=bodies))
    made = {exchange.id: marks_of(exchange.edited) for exchange in exchanges}
    assert (edits_in(store), verified(store).problems) == (made, [])

    engine, [(size,)] = (
        connect(store, writing=True),
        sql("SELECT sum(size) FROM exchanges", store=store),
    )
    list(prune(engine, LedgerSettings(max_bytes=size // 2)))
    engine.dispose()
    left = edits_in(store)
    assert 0 < len(left) < 80
    assert (left, verified(store).problems) == ({name: made[name] for name in left}, [])


def test_show_gives_every_edit(tmp_path):
    store = write(exchanges := turns(30), tmp_path / "l.db")
    shown = json.loads(hopdiff_here("show", exchanges[-1].id, "--json", "--ledger", store).out)
    assert [mark["pointer"] for mark in shown["edits"]] == [
        f"/messages/{n}/content" for n in range(30)
    ]


def test_a_late_turn_takes_about_as_much_room_as_an_early_one(tmp_path):
    store = write(turns(400), tmp_path / "l.db")
    sizes = [size for (size,) in sql("SELECT size FROM exchanges ORDER BY seq", store=store)]
    assert sum(sizes[-50:]) < 1.5 * sum(sizes[50:100])


def test_edits_stand_where_they_are_once_a_key_is_taken_out(tmp_path):
    store = write(
        turns(40, 30, "Use https://me:hunter2hunter2hunter2@db/ now. "), tmp_path / "l.db"
    )
    with open_ledger(store) as reader:
        for record in records(store):
            messages = json.loads(reader.body_at(record, "client", "request"))["messages"]
            for mark, message in zip(reader.edits(record), messages, strict=True):
                text = message["content"]
                assert "hunter2" not in text
                assert mark.places == [(text.index("Write to ") + 9, len(text) - 1)]
