"""One leak has one count, wherever it is shown and however often it is resent."""

import shutil
import sys
from pathlib import Path

from hopdiff.proxy.config.locations import default_store
from hopdiff.proxy.config.settings import LedgerSettings
from hopdiff.proxy.ledger.database import connect
from hopdiff.proxy.ledger.pruning import prune
from support.bodies import ask
from support.commands import hopdiff, hopdiff_here
from support.flows import Rig
from support.ledgers import records, sql, verified, write

EMAILS = '[[rule]]\nname = "email"\npreset = "email"\n'


def listing(numbers, note=""):
    return f"{note}\n```py\n" + "".join(f'send("user{n}@corp.io")\n' for n in numbers) + "```"


def history(*texts):
    return {"model": "m", "messages": [{"role": "user", "content": text} for text in texts]}


def summed(*options):
    return hopdiff_here("summary", "--json", *options).json["sent_on"]


async def test_run_log_summary_and_show_agree(upstream, tmp_path):
    (tmp_path / "a.toml").write_text(f'{EMAILS}[[route]]\nupstream = "{upstream.url}"')
    twice = listing([*range(32), 0])
    bodies = [
        history(twice),
        history(twice, twice.replace("user", "USER")),
        ask(listing([3], "Hi")),
    ]
    create = "openai.OpenAI(api_key='x').chat.completions.create(**body)"
    script = f"import openai\nfor body in {bodies}: {create}"
    ran = await hopdiff("run", "--config", tmp_path / "a.toml", "--", sys.executable, "-c", script)
    counted = '32 values of "email"'
    assert f"hopdiff: sent on: {counted}. A value counts once" in ran.err
    assert f"sent on: one of {counted}, first at line 3" in ran.err
    assert [line.endswith(counted) for line in hopdiff_here("log").out.splitlines()] == [0, 1, 1]
    assert f"{counted}, in 3 exchanges" in hopdiff_here("summary").out
    assert f"Sent on: {counted}" in hopdiff_here("show", records()[1].id).out
    listed = hopdiff_here("log", "--json").json_lines[1]
    assert (listed["values_sent_on"], listed["sent_on"]) == ({"email": 32}, {"email": 66})


async def test_a_restart_a_new_conversation_and_pruning_change_no_count(proxy):
    for bodies in (
        [ask(listing(range(3_000))), ask(listing(range(3_001)))],
        [ask(listing(range(2_990, 3_005), "The summary so far:"))],
    ):
        running = await proxy(EMAILS)
        for body in bodies:
            await running.post(body)
        await running.stop()
    assert running.events("exchange")[0]["values_sent_on"] == {"email": 15}
    assert summed() == [{"rule": "email", "count": 3_005, "exchanges": 3}]
    assert verified().ok
    sql("UPDATE exchanges SET time = '2001-01-01T00:00:00.000Z' WHERE seq = 1")
    list(prune(connect(default_store(), writing=True), LedgerSettings()))
    assert summed() == [{"rule": "email", "count": 3_005, "exchanges": 2}]


async def test_what_is_stored_of_a_value_depends_on_the_key(proxy, tmp_path):
    for key in "aab":
        (tmp_path / "key").write_text(key * 32)
        store = tmp_path / f"{key}.db"
        own = (
            f'[server]\nkey_file = "{tmp_path}/key"\n[ledger]\nstore = "{store}"\nbodies = false\n'
        )
        running = await proxy(own + EMAILS)
        await running.post(ask(listing([1])))
        await running.stop()
    first, again, other = (r.notes.values for k in "ab" for r in records(f"{tmp_path}/{k}.db"))
    assert first == again != other


def test_it_is_counted_in_any_store(any_store):
    rig = Rig(EMAILS)
    write([rig.exchange(ask(listing(range(n, n + 200)))) for n in (0, 0, 50)], any_store)
    assert summed("--ledger", any_store) == [{"rule": "email", "count": 250, "exchanges": 3}]


def test_older_records_are_not_passed_off_as_values(tmp_path):
    store = shutil.copy(Path(__file__).parents[2] / "release/ledger-2/ledger.db", tmp_path)
    assert 'up to 1 match of "clients" a request' in hopdiff_here("summary", "--ledger", store).out
    assert '1 match of "clients"' in hopdiff_here("log", "--sent-on", "--ledger", store).out
    rig = Rig(EMAILS.replace('name = "email"', 'name = "clients"'))
    write([rig.exchange(ask(listing(range(2))))], store)
    assert 'at least 2 values of "clients", in 2' in hopdiff_here("summary", "--ledger", store).out


async def test_a_request_for_which_a_gateway_had_no_room_sent_nothing_on(bracketed, gateway):
    running = await bracketed(f"{EMAILS}[limits]\nawaiting_pairing = 1")
    gateway.before_sending = lambda: running.post(ask(listing([1])))
    await running.post(ask("One"))
    await running.stop()
    (refused,) = (record for record in records() if record.notes.refused == "too-many")
    shown = hopdiff_here("show", refused.id, "--json").json
    assert (summed(), shown["sent_on"], shown["values_sent_on"]) == ([], [], {})
    assert refused.id[:8] not in hopdiff_here("log", "--sent-on").out
