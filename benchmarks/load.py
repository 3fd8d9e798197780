"""Hold hopdiff under load and faults, and say what it did. It exits 1 if a bound is passed."""

import argparse
import asyncio
import json
import sqlite3
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from itertools import count
from pathlib import Path

import aiohttp

from .rig import crowded_gateway, peers, raw_faults
from .rig.processes import Running, free_port, running
from .rig.recordings import CHAT
from .rig.upstream import stream_events
from .speed import workloads

failures: list[str] = []


def report(holds: bool, line: str) -> None:
    print(f"{'ok    ' if holds else 'FAILED'} {line}", flush=True)
    failures.extend([] if holds else [line])


@contextmanager
def hopdiff(target: str, settings: str = "", route: str = "") -> Iterator[tuple[Running, Path]]:
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        launch = peers.hopdiff(folder, port, target, settings, route)
        with running(launch, port, folder / "log") as server:
            yield server, folder / "hopdiff" / "ledger.db"


@asynccontextmanager
async def client(server: Running) -> AsyncIterator[aiohttp.ClientSession]:
    async with aiohttp.ClientSession(
        server.url, connector=aiohttp.TCPConnector(limit=0)
    ) as session:
        yield session


async def rows(ledger: Path) -> dict[str, tuple[int | None, dict[str, object]]]:
    await asyncio.sleep(2)
    with closing(sqlite3.connect(ledger)) as database:
        found = database.execute("SELECT id, status, notes FROM exchanges")
        return {id: (status, json.loads(notes)) for id, status, notes in found}


async def many_streams(upstream: str, streams: int = 1_000) -> None:
    open_now = most_open = 0

    async def one(session: aiohttp.ClientSession, number: int) -> bool:
        nonlocal open_now, most_open
        async with session.post(CHAT, data=workloads.stream(100, 100, number)) as reply:
            most_open = max(most_open, open_now := open_now + 1)
            received = await reply.read()
        open_now -= 1
        return received == b"".join(stream_events(number, 100))

    with hopdiff(upstream) as (server, ledger):
        async with client(server) as session:
            exact = sum(await asyncio.gather(*(one(session, n) for n in range(streams))))
        recorded, peak = len(await rows(ledger)), server.megabytes("VmHWM")
    line = f"{most_open:,} streams at once: {exact:,} byte-exact, {recorded:,} recorded"
    report(exact == recorded == most_open == streams and peak < 400, f"{line}, peak {peak:.0f} MB")


async def huge_request(upstream: str) -> None:
    """Send it beside a stream that ticks, and beside another whose client reads nothing."""
    huge = next(workloads.unseen_turn(15_000))
    with hopdiff(upstream) as (server, _):
        async with client(server) as session:
            idle = await session.post(CHAT, data=workloads.stream(20_000, 0, 0))
            ticking = await session.post(CHAT, data=workloads.stream(1_000, 10, 1))
            sending, ticks = asyncio.ensure_future(session.post(CHAT, data=_in_chunks(huge))), []
            async for _ in ticking.content.iter_any():
                ticks.append(time.perf_counter())
            status, pause = (await sending).status, max(map(float.__sub__, ticks[1:], ticks))
            idle.close()
        peak = server.megabytes("VmHWM")
    line = (
        f"a request of {len(huge) / 1e6:.0f} MB held a stream up for at most {pause * 1000:.0f} ms"
    )
    report(status == 200 and pause < 0.5, f"{line}, peak {peak:.0f} MB")


async def _in_chunks(body: bytes) -> AsyncIterator[bytes]:
    for start in range(0, len(body), 2**18):
        yield body[start : start + 2**18]


async def upstream_faults() -> None:
    async with raw_faults.serve() as upstream:
        with hopdiff(upstream, "[limits]\nupstream_silence_seconds = 1") as (server, ledger):
            async with client(server) as session:
                seen = {
                    name: await raw_faults.provoke(session, name) for name in raw_faults.EXPECTED
                }
            recorded = await rows(ledger)
    for name, (exchange, outcome) in seen.items():
        status, notes = recorded.get(exchange, (None, {}))
        in_ledger = "cut" if notes.get("cut") else status
        expected = raw_faults.EXPECTED[name]
        report(
            outcome == in_ledger == expected,
            f"{name}: the client saw {outcome}, the ledger {in_ledger}",
        )


async def pairing(upstream: str) -> None:
    (few, paired_a), (many, paired_b) = [await _in_crowds(upstream, size) for size in (4, 200)]
    report(
        paired_a and paired_b and many <= 3 * few,
        f"pairing by words costs {few * 1000:.1f} ms of CPU a request among 4,"
        f" and {many * 1000:.1f} ms among 200: {many / few:.2f} times as much",
    )


async def _in_crowds(upstream: str, size: int, total: int = 600) -> tuple[float, bool]:
    """Return the CPU seconds for each request, and whether every one was paired and judged."""
    questions, far_tap = workloads.questions_on_one_document(), f"127.0.0.1:{free_port()}"

    async def verdict(session: aiohttp.ClientSession) -> str:
        async with session.post(CHAT, data=next(questions)) as reply:
            await reply.read()
            return reply.headers["X-Hopdiff-Verdict"]

    async with crowded_gateway.serve(size, f"http://{far_tap}") as gateway:
        route = f'gateway = "{gateway}"\ngateway_returns_to = "{far_tap}"'
        with hopdiff(upstream, route=route) as (server, ledger):
            async with client(server) as session:
                before, verdicts = server.cpu_seconds(), set[str]()
                for _ in range(total // size):
                    verdicts.update(await asyncio.gather(*(verdict(session) for _ in range(size))))
            recorded = len(await rows(ledger))
            seconds = (server.cpu_seconds() - before) / total
    return seconds, verdicts == {"corrupted"} and recorded == total


async def soak(upstream: str, seconds: float) -> None:
    chats, turns, numbers = workloads.chat(), workloads.agent_turn(), count()
    samples: list[tuple[float, int]] = []

    async def work(session: aiohttp.ClientSession) -> None:
        while True:
            number = next(numbers)
            kind = number % 10
            body = (
                workloads.stream(20, 1, number) if kind < 2 else next(turns if kind == 2 else chats)
            )
            async with session.post(CHAT, data=body, raise_for_status=True) as reply:
                # Some clients hang up.
                await (reply.content.readany() if kind == 0 else reply.read())
            await asyncio.sleep(0.01)

    with hopdiff(upstream, "[ledger]\nmax_bytes = 50_000_000") as (server, ledger):
        async with client(server) as session:
            workers = asyncio.gather(*(work(session) for _ in range(8)))
            while len(samples) < 60 and not workers.done():
                await asyncio.sleep(seconds / 60)
                samples.append((server.megabytes(), server.descriptors()))
            survived = workers.cancel()
            await asyncio.gather(workers, return_exceptions=True)
        size = ledger.stat().st_size / 1e6
    # The caches fill during the first half.
    (memory_a, files_a), (memory_b, files_b) = (
        map(statistics.median, zip(*part, strict=True))
        for part in (samples[-30:-20], samples[-10:])
    )
    report(
        survived and memory_b < 1.1 * memory_a and files_b <= files_a + 5,
        f"{next(numbers):,} requests in {seconds:.0f} s: from half-way to the end,"
        f" {memory_a:.0f} to {memory_b:.0f} MB and {files_a:.0f} to {files_b:.0f} descriptors;"
        f" ledger {size:.0f} MB",
    )


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--soak-seconds", type=float, default=600)
    seconds, port = parser.parse_args().soak_seconds, free_port()
    with (
        tempfile.TemporaryDirectory() as folder,
        running(peers.upstream(port), port, Path(folder, "log")) as upstream,
    ):
        await upstream_faults()
        await many_streams(upstream.url)
        await huge_request(upstream.url)
        await pairing(upstream.url)
        if seconds:
            await soak(upstream.url, seconds)


if __name__ == "__main__":
    asyncio.run(main())
    sys.exit(bool(failures))
