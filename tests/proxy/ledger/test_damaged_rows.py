"""SQLite lets any column hold anything, and no command may end in a traceback for that."""

import pytest

from hopdiff.cli.viewer.server import Renderer
from hopdiff.proxy.ledger.schema import chains, exchanges, ledger, packs
from support.bodies import FENCED, ask
from support.commands import hopdiff_here
from support.flows import Rig
from support.ledgers import sql, write
from support.proxies import DROP_CONTINUE, NAMES

TAP = '[{"tap":"client","direction":"request","body":["%s"]}]'
JUNK = [
    b"\xff\0",
    "x",
    "",
    -1.5,
    "[]",
    "{}",
    "9999-12-31T23:59:59.000Z",
    TAP % "",
    TAP % "@x",
    TAP % "%a:1:b",
]
COLUMNS = [column for table in (exchanges, packs, chains, ledger) for column in table.columns]


@pytest.fixture(scope="module")
def made():
    rig = Rig(NAMES, DROP_CONTINUE)
    return [rig.exchange(ask(f"Zephyrine, {number}: {FENCED}")) for number in range(2)]


@pytest.mark.parametrize("column", [c for c in COLUMNS if c.name != "seq"], ids=str)
def test_every_command_survives(made, tmp_path, column):
    store, first = write(made, tmp_path / "ledger.db"), made[0].id
    commands = [
        "log",
        "log --text skip",
        f"show {first}",
        "verify",
        "summary",
        "blame --quote x.skip",
    ]
    pages = [
        ("", {}),
        ("exchanges", {"text": "skip"}),
        ("exchange", {"id": first}),
        ("conversation", {"id": made[0].conversation}),
    ]
    for junk in JUNK if column.name in ("taps", "time") else JUNK[:5]:
        sql(f"UPDATE {column.table} SET {column.name} = ? WHERE rowid = 1", junk, store=store)
        for command in commands:
            assert hopdiff_here(*command.split(), "--ledger", store).code in (0, 1, 2)
        for page, query in pages:
            assert Renderer(store, (), "/").render(page, query)[0] in (200, 404)


def test_log_lists_the_other_rows_and_names_the_damaged_one(made, tmp_path):
    store = write(made, tmp_path / "ledger.db")
    sql("UPDATE exchanges SET time = 'noon' WHERE seq = 2", store=store)
    listed = hopdiff_here("log", "--ledger", store)
    assert made[0].id[:8] in listed.out
    assert f"exchange {made[1].id} is damaged" in listed.complaint()
