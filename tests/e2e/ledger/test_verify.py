import shutil

import pytest

from hopdiff.integrity import InputError
from hopdiff.proxy.diagnosis.blame_search import blame
from hopdiff.proxy.ledger.reader import open_ledger
from hopdiff.proxy.ledger.verify import parse_heads
from support.bodies import CASES, ask
from support.ledgers import records, sql, verified


@pytest.fixture
async def filled(proxy):
    running = await proxy()
    for number in range(5):
        await running.post(ask(f"Message {number}. " * 20, stream=number == 1))
    await running.stop()


@pytest.mark.parametrize(
    ("statements", "complaint"),
    [
        ("UPDATE exchanges SET verdict = 'equivalent' WHERE seq = 2", "was edited"),
        ("UPDATE exchanges SET id = 'x' WHERE seq = 5", "was edited"),
        ("UPDATE exchanges SET taps = x'ff00' WHERE seq = 5", "was edited"),
        ("UPDATE exchanges SET position = 'x' WHERE seq = 2", "out of order"),
        ("DELETE FROM exchanges WHERE seq = 1", "removed"),
        ("DELETE FROM exchanges WHERE seq = 3", "removed"),
        ("DELETE FROM exchanges WHERE seq = 5", "last records were removed"),
        ("DELETE FROM exchanges", "last records were removed"),
        ("DELETE FROM chains", "no chain"),
        ("UPDATE exchanges SET seq = 9 WHERE seq = 2", "out of order"),
        ("UPDATE exchanges SET tally = '{\"echoed\":1}' WHERE seq = 2", "was edited"),
        ("DELETE FROM packs", "is missing"),
        ("UPDATE packs SET data = substr(data, 1, 20)", "is damaged"),
        ("UPDATE packs SET contents = data", "is damaged"),
        ("UPDATE packs SET first = -1", "is damaged"),
        ("DELETE FROM blobs", "is missing"),
        ("UPDATE blobs SET data = (SELECT data FROM packs)", "is damaged"),
    ],
)
async def test_each_kind_of_tampering_is_found(filled, statements, complaint):
    assert (verified().ok, verified().records) == (True, 5)
    sql(statements)
    assert not verified().ok
    assert complaint in verified().problems[0]


async def test_only_a_kept_head_finds_a_careful_removal(filled, proxy):
    kept = parse_heads(verified().head)
    running = await proxy()
    await running.post(ask("Later."))
    await running.stop()
    assert verified(kept=kept).ok
    sql("DELETE FROM exchanges WHERE seq = 5")
    sql(
        "UPDATE chains SET (head_position, head_hash) = "
        "(SELECT position, hash FROM exchanges WHERE seq = 4) WHERE head_position = 5"
    )
    assert verified().ok
    assert "not in this ledger" in verified(kept=kept).problems[0]


async def test_a_newer_version_is_refused_by_readers_and_writers(filled, proxy):
    sql("UPDATE ledger SET version = 99")
    with pytest.raises(InputError, match="newer hopdiff"):
        records()
    with pytest.raises(InputError, match="newer hopdiff"):
        await proxy()


async def test_a_version_1_ledger_opens_whole_and_can_be_added_to(tmp_path, proxy):
    store = str(shutil.copy(CASES / "ledger-v1.db", tmp_path / "old.db"))
    running = await proxy('[ledger]\nstore = "old.db"\nkeep_days = 100_000')
    await running.post(ask("New."))
    await running.stop()
    result = verified(store)
    assert (result.ok, result.records, result.gaps) == (True, 5, 1)
    assert [r.verdict for r in records(store)] == [
        "scrubbed",
        "corrupted",
        "equivalent",
        "identical",
    ]
    with open_ledger(store) as reader:
        assert blame(reader, "if (x.skip) ;", None, bool).origin.cause == "request-path"
