import asyncio
import json

import pytest
from msgspec.structs import replace

from support.bodies import FENCED, ask
from support.commands import HOPDIFF, PIPE, hopdiff_here
from support.flows import CHAT, Rig
from support.ledgers import records, sql, write
from support.proxies import DROP_CONTINUE, until


@pytest.fixture
def ledger(tmp_path):
    """Its exchanges began in the order of their conversations' names, and were written reversed."""
    drill, plain = Rig(route=DROP_CONTINUE), Rig(route='prefix = "/plain"')

    def named(name, **more):
        return {"X-Hopdiff-Conversation": name, **more}

    exchanges = [
        drill.exchange(ask(FENCED), headers=named("a")),
        *(plain.exchange({}, path="/v1" + CHAT, status=404, headers=named(n)) for n in "bcd"),
        drill.exchange(ask(FENCED), headers=named("e", **{"X-Hopdiff-Experiment": "1"})),
    ]
    dated = [replace(plain.checked(e), started=1.7e9 + n * 86_400) for n, e in enumerate(exchanges)]
    return write(dated[::-1], tmp_path / "ledger.db")


@pytest.mark.parametrize(
    ("flags", "conversations"),
    [
        ("", "dcba"),
        ("--route plain", "dcb"),
        ("--event integrity.corrupted --event stream.cut", "a"),
        ("--conversation e", "e"),
        ("--since 2023-11-16T12:00Z", "dc"),
        ("--limit 1", "d"),
    ],
)
def test_they_are_listed_by_time_and_filtered(ledger, flags, conversations):
    listed = hopdiff_here("alerts", "--ledger", ledger, "--json", *flags.split()).json_lines
    assert "".join(alert["conversation"] for alert in listed) == conversations


def test_exchanges_too_are_listed_by_time(ledger):
    assert [record.conversation for record in records(ledger)] == list("abcde")


def test_a_person_is_shown_one_repeat_and_the_proof(ledger):
    shown = hopdiff_here("alerts", "--ledger", ledger).out
    assert (shown.count("again route.hint"), shown.count("route.hint")) == (1, 2)
    assert "+   if (x.skip) ;" in shown


def test_a_misspelled_event_is_refused(ledger):
    assert "route.hint" in hopdiff_here("alerts", "--ledger", ledger, "--event", "hint").complaint()


@pytest.mark.parametrize("damage", ["{", "[{}]", "[1]", '[{"event": 3}]'])
def test_a_damaged_row_is_passed_over_and_reported(ledger, damage):
    sql("UPDATE exchanges SET alerts = ? WHERE conversation = 'c'", damage, store=ledger)
    result = hopdiff_here("alerts", "--ledger", ledger, "--json")
    assert (len(result.json_lines), "damaged" in result.complaint()) == (3, True)
    assert hopdiff_here("verify", "--ledger", ledger).code == 1


async def test_follow_prints_each_new_one(proxy):
    running = await proxy(route=DROP_CONTINUE)
    await running.post(ask(FENCED))
    await until(records)
    process = await asyncio.create_subprocess_exec(HOPDIFF, "alerts", "--json", "-f", stdout=PIPE)
    try:
        for number in range(2):
            line = json.loads(await asyncio.wait_for(process.stdout.readline(), 60))
            assert line == running.events("integrity.corrupted")[number]
            await running.post(ask("Quiet."))
            await running.post(ask(FENCED))
    finally:
        process.terminate()
        await process.wait()
