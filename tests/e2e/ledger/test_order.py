import pytest
from msgspec.structs import replace

from hopdiff.proxy.diagnosis.summary import summarise
from hopdiff.proxy.ledger.overviews import newest_conversations
from hopdiff.proxy.ledger.reader import Filters, open_ledger
from support.bodies import FENCED, ask
from support.flows import Rig
from support.ledgers import write
from support.proxies import DROP_CONTINUE


@pytest.mark.parametrize("has_own_tally", [False, True])
def test_the_newest_example_goes_by_time_and_not_by_row(any_store, has_own_tally):
    rig = Rig(route=DROP_CONTINUE)
    newer, older = (rig.exchange(ask(FENCED)) for _ in range(2))
    older = replace(older, started=newer.started - 60, echoed=int(has_own_tally))
    with open_ledger(write([newer, older], any_store)) as reader:
        found = summarise(reader, Filters())
    assert [(change.exchange, change.count) for change in found.changes] == [(newer.id, 2)]
    assert [alert.example["exchange"] for alert in found.alerts] == [newer.id]


def test_conversations_are_paged_by_time_and_then_by_row(any_store):
    made = [Rig().exchange(ask(f"Question {n}?")) for n in range(4)]
    ages = zip(made, (0, 60, 30, 30), strict=True)
    exchanges = [replace(one, started=made[0].started - age) for one, age in ages]
    listed, before = [], None
    with open_ledger(write(exchanges, any_store)) as reader:
        while page := newest_conversations(reader, before, 1)[0]:
            listed, before = [*listed, page[0].newest.id], page[0].place
    assert listed == [made[n].id for n in (0, 3, 2, 1)]
