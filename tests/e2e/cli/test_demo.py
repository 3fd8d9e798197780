from collections import Counter

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.proxy.config.locations import demo_store
from support.commands import hopdiff
from support.ledgers import records


async def test_it_shows_the_alert_and_then_the_table():
    out = (await hopdiff("demo")).out
    order = [
        "the door code is 4721.",
        "You have not given me a door code.",
        "context.lost",
        "messages 1 to 3",
        "OLLAMA_CONTEXT_LENGTH=4096",
        "not a model",
        "integrity.corrupted",
        "+     if (item.skip) ;",
        "3/3",
        "0/4",
        "+100 points",
        "+25 to +100 points",
        "path.suspect",
        "`continue` went missing from 3 lines",
        "after 3 exchanges",
        " ui --ledger",
    ]
    assert sorted(order, key=out.index) == order
    verdicts = Counter(record.verdict for record in records(demo_store()))
    assert verdicts == {"identical": 10, "corrupted": 3, "scrubbed": 4}


async def test_a_command_that_is_suggested_from_its_ledger_reads_that_ledger():
    await hopdiff("demo")
    lost = next(record for record in records(demo_store()) if "context.lost" in record.tally.alerts)
    for command in (["alerts"], ["show", lost.id], ["show", "--conversation", lost.conversation]):
        out = (await hopdiff(*command, "--ledger", demo_store())).out
        assert f"probe --exchange {lost.id[:8]} --ledger {demo_store()}" in out


async def test_its_json_is_an_experiments_summary():
    summary = (await hopdiff("demo", "--json")).json
    assert [(a["trials"], a["causes"]) for a in summary["arms"].values()] == [
        (3, {"request-path": 3}),
        (4, {}),
    ]
    assert summary["comparisons"][0]["p_value"] == 0.0286
    assert summary["comparisons"][0]["difference"] == 1


async def test_it_runs_on_another_model_and_counts_what_that_says(upstream):
    upstream.reply = ScriptedReply("[]")
    summary = (
        await hopdiff("demo", "--base-url", f"{upstream.url}/v1", "--model", "m", "--json")
    ).json
    assert [arm["clean"] for arm in summary["arms"].values()] == [3, 4]
