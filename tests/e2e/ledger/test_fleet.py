"""Replicas that share a real PostgreSQL."""

import asyncio
import secrets
from collections import Counter
from contextlib import suppress

import aiohttp
import psycopg
import pytest

from benchmarks.rig import peers
from benchmarks.rig.processes import running
from support.bodies import FENCED, PATHS, ask
from support.commands import hopdiff, hopdiff_here, service
from support.ledgers import records, verified
from support.proxies import DROP_CONTINUE, free_port, until


async def test_the_same_commands_work(proxy, store):
    replicas = [await proxy(f'[ledger]\nstore = "{store}"', DROP_CONTINUE) for _ in range(2)]
    for replica in replicas:
        await replica.post(ask(FENCED, "\0", model="m\0"))
        await replica.stop()
    first, last = (replica.exchanges[0].id for replica in replicas)
    ledger = ("--ledger", store, "--json")
    log, show, verify, blame = await asyncio.gather(
        hopdiff("log", "--text", "x.skip", "--model", "M", "--since", "1h", *ledger),
        hopdiff("show", last[:8], *ledger),
        hopdiff("verify", *ledger),
        hopdiff("blame", "--quote", "if (x.skip) ;", *ledger),
    )
    assert (len(log.json_lines), show.json["exchange"]) == (2, last)
    assert (verify.json["ok"], verify.json["head"].count(",")) == (True, 1)
    assert (blame.json["cause"], blame.json["exchange"]) == ("request-path", first)
    with psycopg.connect(store) as connection:
        connection.execute("UPDATE exchanges SET status = 500")
    assert not verified(store).ok


async def test_while_the_database_is_away_records_wait(proxy, postgres, store):
    settings = f'[ledger]\nstore = "{store}"'
    early = await proxy(settings)
    await early.post(ask(FENCED))
    await asyncio.to_thread(postgres.stop)
    try:
        late = await proxy(settings)
        for replica in (early, late):
            assert (await replica.post(ask(FENCED, "More."))).status == 200
        await until(lambda: early.events("ledger.failed") and late.events("ledger.failed"))
        assert "planted" not in (await hopdiff("log", "--ledger", store)).complaint()
    finally:
        await asyncio.to_thread(postgres.start)
    await until(lambda: early.events("ledger.recovered") and late.events("ledger.recovered"))
    assert (len(records(store)), verified(store).ok, verified(store).lost) == (3, True, 0)
    assert "planted" not in early.output.getvalue() + late.output.getvalue()


async def test_replicas_prune_while_they_write(proxy, store):
    replicas = [await proxy(f'[ledger]\nstore = "{store}"\nmax_bytes = 60_000') for _ in range(2)]
    for number in range(120):
        await replicas[number % 2].post(ask(FENCED * 9, secrets.token_hex(1_000)))
        await asyncio.sleep(0.005)
    for replica in replicas:
        await replica.stop()
    assert (verified(store).problems, verified(store).pruned > 50, verified(store).lost) == (
        [],
        True,
        0,
    )


async def test_two_replicas_behind_nginx_and_one_is_killed(store, upstream, stack, http, tmp_path):
    (tmp_path / "a.toml").write_text(f'[ledger]\nstore = "{store}"')
    serve = ("serve", "--config", tmp_path / "a.toml", "--upstream", upstream.url, "--listen", ":0")
    doomed, survivor = [await stack.enter_async_context(service(*serve)) for _ in range(2)]
    port, statuses = free_port(), Counter()
    if not (launch := peers.nginx(tmp_path, port, doomed.url, survivor.url)):
        pytest.skip("nginx is not installed")
    balancer = stack.enter_context(running(launch, port, tmp_path / "nginx.log"))

    async def client():
        for number in range(100):
            with suppress(aiohttp.ClientError):
                reply = await http.post(balancer.url + PATHS["openai-chat"], json=ask(str(number)))
                await reply.read()
                statuses[reply.status] += 1
            await asyncio.sleep(0.02)

    clients = asyncio.gather(*(client() for _ in range(4)))
    await until(lambda: verified(store).head.count(",") == 1)
    doomed.process.kill()
    await clients
    survivor.process.terminate()
    await survivor.process.wait()
    assert statuses[200] >= 400 - 4, statuses  # Only what was inside it then may fail.
    assert {e["exchange"] for e in survivor.events("exchange")} < {r.id for r in records(store)}
    assert verified(store).ok


async def served_and_read(proxy, store, text="Grüße 雪"):
    running = await proxy(f'[ledger]\nstore = "{store}"', DROP_CONTINUE)
    for number in range(12):  # psycopg prepares a statement once it has run five times.
        await running.post(ask(f"{text} {number}: {FENCED}") | {"model": text})
        await until(lambda: len(records(store)) > number)  # noqa: B023
    await running.stop()
    assert (running.events("ledger.failed"), verified(store).problems) == ([], [])
    assert hopdiff_here("summary", "--json", "--ledger", store).json["exchanges"] == 12
    return hopdiff_here("log", "--text", text.upper(), "--json", "--ledger", store).json_lines


async def test_behind_pgbouncer(proxy, pooled_store):
    assert len(await served_and_read(proxy, pooled_store)) == 12


@pytest.mark.parametrize(("encoding", "found"), [("SQL_ASCII", 12), ("LATIN1", 0)])
async def test_a_database_that_is_not_in_utf8(proxy, postgres, encoding, found):
    name = f"in_{encoding.lower()}"
    with psycopg.connect(postgres.url(), autocommit=True) as connection:
        connection.execute(
            f"CREATE DATABASE {name} ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0"
        )
    assert len(await served_and_read(proxy, postgres.url(name))) == found


async def test_tables_that_are_emptied_while_serving(proxy, store):
    running = await proxy(f'[ledger]\nstore = "{store}"')
    await running.post(ask(FENCED))
    await until(lambda: records(store))
    with psycopg.connect(store) as connection:
        connection.execute("TRUNCATE ledger, exchanges, chains, packs, blobs, gaps")
    await running.post(ask(FENCED, "More."))
    await running.stop()
    assert running.events("ledger.failed")
    assert (len(records(store)), verified(store).problems, verified(store).lost) == (1, [], 0)
