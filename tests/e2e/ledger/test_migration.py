"""A ledger of format 1 opens whole, and its chain still leads through the head noted then."""

import json
import shutil

import pytest
from sqlalchemy import MetaData, create_engine, func, select

from hopdiff.proxy.ledger import schema
from hopdiff.proxy.ledger.database import connect
from support.bodies import FENCED, ROOT, ask
from support.commands import hopdiff_here
from support.ledgers import records, verified
from support.quoting import edit

RELEASE = ROOT / "tests/release/0.1.0"
HEAD = json.loads((RELEASE / "ledger.json").read_text())["verify"]["head"]


@pytest.fixture(params=["sqlite", "postgresql"])
def released(request, tmp_path):
    file = str(shutil.copy(RELEASE / "ledger.db", tmp_path))
    if request.param == "sqlite":
        return file
    url, old = request.getfixturevalue("store"), MetaData()
    source, target = create_engine(f"sqlite:///{file}"), connect(url, writing=True)
    old.reflect(source)
    with source.connect() as reading, target.begin() as writing:
        schema.migrate(writing)
        for column in schema.ADDED_IN_VERSION_2:
            writing.exec_driver_sql(f"ALTER TABLE exchanges DROP COLUMN {column.name}")
        schema.packs.drop(writing)
        writing.execute(schema.ledger.delete())
        for table in old.tables.values():
            for row in reading.execute(table.select()).mappings():
                writing.execute(table.insert(), dict(row))
        newest = select(func.max(schema.exchanges.c.seq)).scalar_subquery()
        writing.execute(
            select(func.setval(func.pg_get_serial_sequence("exchanges", "seq"), newest))
        )
    source.dispose()
    target.dispose()
    return url


async def test_it_is_read_written_and_verified(proxy, upstream, released):
    ledger, before = ("--ledger", released), records(released)
    assert len({record.conversation for record in before}) == len(before) == 32
    running, upstream.reply = await proxy(f'[ledger]\nstore = "{released}"'), edit("launch(it);")
    await running.post(ask(FENCED), headers={"X-Hopdiff-Conversation": "new"})
    await running.stop()
    assert records(released)[:-1] == before
    assert verified(released).ok
    assert hopdiff_here("verify", "--head", HEAD, *ledger).code == 0
    assert hopdiff_here("summary", "--json", *ledger).json["quotes"]["invented"] == 1
    for conversation in ("new", before[0].id[:8]):
        assert hopdiff_here("log", "--conversation", conversation, *ledger).out.count("\n") == 1
