"""`serve` keeps its books in a worker process, which may die, stall or be left alone."""

import asyncio
import os
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from support.bodies import PATHS, ask
from support.commands import service
from support.ledgers import everything_stored, records, sql, verified
from support.proxies import until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it finds the worker in /proc")

ENDLESS_CHECK = """
import re, sys
if "hopdiff.proxy.books.child" in sys.orig_argv:
    from hopdiff.proxy.books import crossing
    from hopdiff.proxy.checks import CHECKS

    def endless(seen):
        if b"for ever" in seen.exchange.requests["client"].body:
            re.match("(a+)+b", "a" * 99)
        yield from ()

    CHECKS[endless], crossing.STALL_SECONDS = ["odd"], 4
"""


@pytest.fixture
def serve(stack, tmp_path, upstream, http):
    async def start(settings="", **options):
        (config := tmp_path / "hopdiff.toml").write_text(settings)
        arguments = "--config", config, "--listen", "127.0.0.1:0", "--upstream", upstream.url
        running = await stack.enter_async_context(service("serve", *arguments, **options))

        async def post(text="Hello.", headers=None):
            url = running.url + PATHS["openai-chat"]
            async with http.post(url, json=ask(text), headers=headers) as reply:
                assert (reply.status, bool(await reply.read())) == (200, True)
                return reply.headers["X-Hopdiff-Exchange"]

        async def metric(name):
            async with http.get(running.url + "/_hopdiff/metrics") as reply:
                found = re.findall(rf"^hopdiff_{name}.* (\S+)$", await reply.text(), re.MULTILINE)
            return sum(map(float, found))

        async def settled():
            while await metric("ledger_backlog"):
                await asyncio.sleep(0.02)

        running.post, running.metric, running.settled = post, metric, settled
        return running

    return start


def worker_of(running):
    children = []
    for task in Path(f"/proc/{running.process.pid}/task").iterdir():
        with suppress(OSError):
            children += map(int, (task / "children").read_text().split())
    [worker] = children
    return worker


def is_alive(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


async def stopped(running):
    running.process.terminate()
    await until(running.process.stderr.at_eof)
    return await running.process.wait()


def recorded():
    return [record.id for record in records()]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
async def test_a_signal_to_both_processes_loses_no_record(serve, upstream, number):
    upstream.reply = ScriptedReply(" ", input_tokens=7)
    running = await serve()
    sent, worker = [await running.post(f"Turn {n}.") for n in range(5)], worker_of(running)
    os.kill(worker, signal.SIGHUP)
    await running.settled()
    assert await running.metric(r'tokens_total{kind="input"') == 35
    assert await running.metric(r'alerts_total{event="reply.empty"') == 5
    sent += [await running.post(f"Turn {n}.") for n in range(20)]
    os.kill(worker, number)
    running.process.send_signal(number)
    await until(running.process.stderr.at_eof)
    assert (await running.process.wait(), is_alive(worker)) == (0, False)
    assert [event["exchange"] for event in running.events("exchange")] == recorded() == sent
    assert (len(running.events("reply.empty")), running.events("worker.failed")) == (1, [])


async def test_a_killed_worker_is_replaced_and_what_it_held_is_a_gap(serve):
    running = await serve()
    before = await running.post()
    await running.settled()
    os.kill(worker := worker_of(running), signal.SIGSTOP)
    held = [await running.post() for _ in range(3)]
    await asyncio.sleep(0.3)
    os.kill(worker, signal.SIGKILL)
    await until(lambda: running.events("worker.failed"))
    after, lost = await running.post(), running.events("worker.failed")[0]["lost"]
    assert await running.metric("ledger_lost_total") == lost > 0
    assert await running.metric("worker_failures_total") == 1
    assert await stopped(running) == 0
    assert recorded() == [before, *held[lost:], after]
    assert [tuple(gap) for gap in sql("SELECT lost, cause FROM gaps")] == [
        (lost, "the worker process ended by signal 9")
    ]
    assert not verified().problems


async def test_a_stopped_worker_costs_bounded_memory_and_every_loss_is_counted(serve):
    running = await serve("[ledger]\nqueue_bytes = 5_000_000")
    os.kill(worker := worker_of(running), signal.SIGSTOP)
    for n in range(30):
        await running.post(f"{n} " + "word " * 100_000)
    assert await running.metric("ledger_backlog") < 20
    await until(lambda: not is_alive(worker))
    await running.settled()
    lost = await running.metric("ledger_lost_total")
    assert await stopped(running) == 0
    assert sum(gap[0] for gap in sql("SELECT lost FROM gaps")) == lost == 30 - len(records())
    assert records()


@pytest.mark.parametrize("is_stopped", [False, True])
async def test_the_worker_writes_what_it_has_and_ends_when_its_parent_is_killed(serve, is_stopped):
    running = await serve(start_new_session=True)
    sent, worker = await running.post(), worker_of(running)
    await until(lambda: running.events("exchange"))
    if is_stopped:
        os.kill(worker, signal.SIGSTOP)
        await until(lambda: ") T " in Path(f"/proc/{worker}/stat").read_text())
    running.process.kill()
    await until(lambda: not is_alive(worker))
    assert recorded() == [sent]


async def test_an_endless_check_holds_up_no_record_and_its_worker_is_replaced(serve, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(ENDLESS_CHECK)
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    running = await serve(env=os.environ | {"PYTHONPATH": path})
    sent = [await running.post("Go on for ever."), await running.post()]
    await until(lambda: running.events("worker.failed"))
    assert (recorded(), running.events("worker.failed")[0]["lost"]) == (sent, 0)
    sent.append(await running.post())
    await running.settled()
    assert await running.metric("unwatched_exchanges_total") == 2
    sent.append(await running.post("Go on for ever."))
    assert (await stopped(running), recorded()) == (0, sent)


async def test_a_later_worker_has_the_config_in_force_and_not_the_files(serve, tmp_path):
    (words := tmp_path / "words.txt").write_text("Quillon")
    (tmp_path / "msgspec.py").write_text("raise SystemExit(3)")
    running = await serve('[[rule]]\nwords_file = "words.txt"', cwd=tmp_path)
    words.write_text("Zephyrine")
    running.process.send_signal(signal.SIGHUP)
    await until(lambda: running.events("config.reloaded"))
    words.unlink()
    os.kill(worker_of(running), signal.SIGKILL)
    await until(lambda: running.events("worker.failed"))
    await running.post("Ask Zephyrine.", {"X-Hopdiff-Conversation": "Zephyrine and Quillon"})
    await until(lambda: running.events("exchange"))
    for name in ("cmdline", "environ"):
        assert b"Zephyrine" not in Path(f"/proc/{worker_of(running)}/{name}").read_bytes()
    assert await stopped(running) == 0
    name = running.events("exchange")[0]["conversation"]
    assert ("Zephyrine" in name, "Quillon" in name) == (False, True)
    assert "Ask Zephyrine" not in everything_stored()
