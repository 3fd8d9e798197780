from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.proxy.config.locations import demo_store
from support.commands import hopdiff
from support.ledgers import records


async def test_it_shows_the_alert_and_then_the_table():
    out = (await hopdiff("demo")).out
    order = [
        "The door code is 4721.",
        "You have not given me a door code.",
        "context.lost",
        "messages 1 to 11",
        "OLLAMA_CONTEXT_LENGTH=8192",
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
    assert sorted(r.verdict for r in records(demo_store())) == ["corrupted"] * 3 + ["scrubbed"] * 4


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
