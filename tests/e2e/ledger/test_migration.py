"""A ledger of an earlier format opens whole, and its chain leads through the head noted then."""

import json
import shutil

import pytest
from sqlalchemy import MetaData, create_engine, func, select

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.proxy.ledger import schema
from hopdiff.proxy.ledger.database import connect
from support.bodies import FENCED, ROOT, ask
from support.commands import hopdiff_here
from support.ledgers import records, verified
from support.quoting import edit, fenced, loop
from support.releases import shortfalls

RELEASES = ROOT / "tests/release"
OUTPUTS = json.loads((RELEASES / "ledger-2/outputs.json").read_text())
HEADS = {
    "0.1.0": json.loads((RELEASES / "0.1.0/ledger.json").read_text())["verify"]["head"],
    "ledger-2": OUTPUTS["verify"][0]["head"],
}


@pytest.fixture(params=["sqlite", "postgresql"])
def released(request, tmp_path, folder):
    file = str(shutil.copy(RELEASES / folder / "ledger.db", tmp_path))
    if request.param == "sqlite":
        return file
    url, old = request.getfixturevalue("store"), MetaData()
    source, target = create_engine(f"sqlite:///{file}"), connect(url, writing=True)
    old.reflect(source)
    with source.connect() as reading, target.begin() as writing:
        for table in old.tables.values():
            for column in table.columns:
                column.type = schema.exchanges.metadata.tables[table.name].c[column.name].type
            table.create(writing)
            for row in reading.execute(table.select()).mappings():
                writing.execute(table.insert(), dict(row))
        newest = select(func.max(schema.exchanges.c.seq)).scalar_subquery()
        writing.execute(
            select(func.setval(func.pg_get_serial_sequence("exchanges", "seq"), newest))
        )
    source.dispose()
    target.dispose()
    return url


@pytest.mark.parametrize(("folder", "count"), [("0.1.0", 32), ("ledger-2", 9)])
async def test_it_is_read_written_and_verified(proxy, upstream, released, folder, count):
    ledger, before = ("--ledger", released), records(released)
    assert len(before) == count
    running, upstream.reply = await proxy(f'[ledger]\nstore = "{released}"'), edit("launch(it);")
    await running.post(ask(FENCED), headers={"X-Hopdiff-Conversation": "new"})
    await running.stop()
    assert [record for record in records(released) if record.conversation != "new"] == before
    assert verified(released).ok
    assert hopdiff_here("verify", "--head", HEADS[folder], *ledger).code == 0
    listed = hopdiff_here("alerts", "--json", "--conversation", "new", *ledger).json_lines
    assert listed == running.events("quote.invented") != []
    for conversation in ("new", before[0].conversation[:8]):
        assert hopdiff_here("log", "--conversation", conversation, *ledger).out.count("\n") == 1


@pytest.mark.parametrize("folder", ["ledger-2"])
def test_the_commands_say_of_format_2_what_its_release_said(released):
    today = {
        c: hopdiff_here(*c.split(), "--ledger", released, "--json").json_lines for c in OUTPUTS
    }
    assert list(shortfalls(OUTPUTS, today)) == []
    listed = hopdiff_here("alerts", "--ledger", released, "--json").json_lines
    assert [one["event"] for one in listed] == ["quote.damaged", "quote.invented", "path.suspect"]


@pytest.mark.parametrize("folder", ["ledger-2"])
async def test_the_evidence_in_format_2_still_counts(proxy, upstream, released):
    running, source = await proxy(f'[ledger]\nstore = "{released}"'), fenced(loop("refund"))
    upstream.reply = ScriptedReply(source.replace("continue", ""))
    await running.post(ask(source) | {"model": "n"})
    assert [len(alert["examples"]) for alert in running.events("path.suspect")] == [3]


@pytest.mark.parametrize("folder", HEADS)
def test_its_routes_health_agrees_with_its_records(released):
    routes = hopdiff_here("summary", "--json", "--ledger", released).json["routes"]
    counted = [record for record in records(released) if not record.notes.experiment]
    assert {health["route"] for health in routes} == {record.route for record in counted}
    for health in routes:
        own = [record for record in counted if record.route == health["route"]]
        assert health["exchanges"] == len(own)
        assert health["cut_streams"] == sum(bool(record.notes.cut) for record in own)
        assert health["failures"] + health["refused"] == sum((r.status or 0) >= 400 for r in own)
        assert health["models"].keys() == {record.model_answered for record in own} - {None}
        assert (health["providers"], health["cached_share"]) == ({}, None)
