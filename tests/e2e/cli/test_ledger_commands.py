import asyncio
import json

import pytest

from support.bodies import FENCED, ask
from support.commands import HOPDIFF, PIPE, hopdiff
from support.ledgers import records, sql
from support.proxies import DROP_CONTINUE, until


@pytest.fixture
async def ids(proxy):
    running = await proxy(route=DROP_CONTINUE)
    await running.post(ask('Say "café" \x1b[2J', model="small"))
    await running.post(ask(FENCED, model="large"))
    await running.stop()
    return [exchange.id for exchange in running.exchanges]


async def test_log_is_newest_first_and_filters(ids):
    async def listed(*options):
        lines = (await hopdiff("log", "--json", *options)).json_lines
        return [ids.index(line["exchange"]) for line in lines]

    expected = {
        (): [1, 0],
        ("--limit", "1"): [1],
        ("--verdict", "identical"): [0],
        ("--model", "LARGE", "--route", "/", "--since", "1h"): [1],
        ("--text", '"café"'): [0],
        ("--since", "2999-01-01"): [],
    }
    assert await asyncio.gather(*(listed(*options) for options in expected)) == [*expected.values()]
    assert "write 'soon' like" in (await hopdiff("log", "--since", "soon")).complaint()


async def test_follow_prints_each_new_exchange(proxy):
    running = await proxy()
    await running.post(ask("One"))
    await until(records)
    process = await asyncio.create_subprocess_exec(
        HOPDIFF, "log", "--json", "--follow", stdout=PIPE
    )
    try:
        for number in range(3):
            line = json.loads(await asyncio.wait_for(process.stdout.readline(), 30))
            assert line["exchange"] == running.exchanges[number].id
            await running.post(ask("More"))
    finally:
        process.terminate()
        await process.wait()


async def test_show_by_prefix_as_a_diff_as_json_and_as_a_body(ids, upstream):
    shown = (await hopdiff("show", ids[1][:7])).out
    assert "+   if (x.skip) ;" in shown
    assert "what lies beyond it is unobserved" in shown
    record = (await hopdiff("show", ids[1], "--json")).json
    assert (record["exchange"], record["changes"][0]["line"]) == (ids[1], 4)
    assert (await hopdiff("show", ids[1], "--tap", "hopdiff")).out.encode() == upstream.last.body
    assert "client, hopdiff" in (await hopdiff("show", ids[1], "--tap", "gateway")).complaint()
    assert "no exchange" in (await hopdiff("show", "%")).complaint()


async def test_verify_exits_1_on_tampering(ids):
    result = await hopdiff("verify", "--json")
    assert (result.code, result.json["ok"], result.json["records"]) == (0, True, 2)
    assert (await hopdiff("verify", "--head", result.json["head"])).code == 0
    sql("UPDATE exchanges SET verdict = 'identical'")
    result = await hopdiff("verify")
    assert (result.code, result.out.splitlines()[0]) == (1, f"exchange {ids[1]} was edited")


async def test_a_missing_ledger_is_not_created(tmp_path):
    assert "there is none" in (await hopdiff("log", "--ledger", tmp_path / "a.db")).complaint()
    assert not (tmp_path / "a.db").exists()
