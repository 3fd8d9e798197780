"""Measure the CPU that each proxy spends on the same work, side by side in one run."""

import argparse
import asyncio
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import aiohttp

from ..rig import peers
from ..rig.processes import Running, free_port, running
from . import workloads

PROXIES = {
    "bare": peers.bare,
    "hopdiff": peers.hopdiff,
    "release": peers.release,
    "restoring": peers.restoring,
    "nginx": peers.nginx,
    "mitmproxy": peers.mitmproxy,
    "Portkey": peers.portkey,
    "Ferro": peers.ferro,
    "LiteLLM": peers.litellm,
}
_HEADERS = {"Content-Type": "application/json", "Authorization": "Bearer dummy-key-0123"}
_SECONDS = 2.5


class Work(NamedTuple):
    bodies: Iterator[bytes]

    most: int
    """One round sends at most this many requests."""

    at_a_time: int = 8
    units: int = 1


WORK = {
    "2 KB chat": Work(workloads.chat(), 2_500),
    "200 KB turn, one new message": Work(workloads.agent_turn(), 800),
    "200 KB turn, never seen": Work(workloads.unseen_turn(), 250),
    "2 MB turn, never seen": Work(workloads.unseen_turn(600), 24),
    "streamed event, paced": Work(workloads.paced_stream(), 4, at_a_time=2, units=500),
    "streamed event, with names": Work(workloads.paced_stream("Okafor"), 4, at_a_time=2, units=500),
    "200 KB of prose, matching everywhere": Work(workloads.matching_prose(), 40),
}


class Peer(NamedTuple):
    server: Running
    headers: Mapping[str, str]


async def send(peer: Peer, bodies: deque[bytes], at_a_time: int) -> list[float]:
    """Return each request's seconds. It stops early when the round's time is up."""
    url, times = f"{peer.server.url}/v1/chat/completions", list[float]()
    deadline = time.monotonic() + _SECONDS

    async def work(session: aiohttp.ClientSession) -> None:
        while bodies and time.monotonic() < deadline:
            started = time.perf_counter()
            async with session.post(url, data=bodies.popleft()) as reply:
                await reply.read()
            times.append(time.perf_counter() - started)

    headers = _HEADERS | dict(peer.headers)
    async with aiohttp.ClientSession(headers=headers, raise_for_status=True) as session:
        await asyncio.gather(*(work(session) for _ in range(at_a_time)))
    return times


def one_round(started: Mapping[str, Peer], work: Work) -> dict[str, float]:
    """Every proxy gets the same requests, one after the other, so that drift meets them alike."""
    bodies = list(islice(work.bodies, work.most))
    return {name: cpu_ms(peer, work, bodies) for name, peer in started.items()}


def cpu_ms(peer: Peer, work: Work, bodies: list[bytes]) -> float:
    before = peer.server.cpu_seconds()
    done = len(asyncio.run(send(peer, deque(bodies), work.at_a_time)))
    spent = before
    # Wait until its books are written.
    while (now := peer.server.cpu_seconds()) - spent > 0.002:
        spent = now
        time.sleep(0.25)
    return (now - before) * 1000 / done / work.units


def latencies_ms(peer: Peer) -> tuple[float, float]:
    times = asyncio.run(send(peer, deque(islice(WORK["2 KB chat"].bodies, 1_500)), 1))
    return statistics.median(times) * 1000, statistics.quantiles(times, n=100)[98] * 1000


def row(label: str, values: Mapping[str, float], digits: int = 3, note: str = "") -> None:
    print(
        f"| {label} | {' | '.join(f'{v:.{digits}g}' for v in values.values())} | {note} |",
        flush=True,
    )


def measure(started: dict[str, Peer], direct: Peer, work: dict[str, Work], rounds: int) -> None:
    bases = [name for name in ("bare", "release") if name in started]
    print(f"| | {' | '.join(started)} | hopdiff ÷ {', ÷ '.join(bases)} |")
    print(f"{'|---' * (len(started) + 2)}|")
    row("Ready, s", {name: peer.server.ready_seconds for name, peer in started.items()}, 2)
    row("At rest, MB", {name: peer.server.megabytes() for name, peer in started.items()})
    for label in work:
        _warming_up, *results = (one_round(started, work[label]) for _ in range(rounds + 1))
        medians = {name: statistics.median(r[name] for r in results) for name in started}
        ratios = (statistics.median(r["hopdiff"] / r[base] for r in results) for base in bases)
        row(f"{label}, CPU ms", medians, note=", ".join(f"{ratio:.2f}" for ratio in ratios))
    base, found = latencies_ms(direct), {name: latencies_ms(peer) for name, peer in started.items()}
    for index, name in enumerate(("p50", "p99")):
        row(
            f"2 KB chat, added ms at {name}",
            {n: ms[index] - base[index] for n, ms in found.items()},
            2,
        )


def help_seconds() -> float:
    started = time.perf_counter()
    subprocess.run(
        [Path(sys.executable).with_name("hopdiff"), "--help"], capture_output=True, check=True
    )
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", choices=list(PROXIES), default=list(PROXIES))
    parser.add_argument("--work", default="", help="only the rows whose name this pattern is in")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--conversations", type=Path, nargs=1, default=[], help="a folder to replay"
    )
    options = parser.parse_args()
    proxy_core, *other_cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, other_cores or [proxy_core])
    with ExitStack() as opened:
        folder, port = Path(opened.enter_context(tempfile.TemporaryDirectory())), free_port()
        upstream = opened.enter_context(
            running(peers.upstream(port, *options.conversations), port, folder / "upstream.log")
        )
        started = {}
        for name in dict.fromkeys(["bare", "hopdiff", *options.peers]):
            port = free_port()
            if launch := PROXIES[name](folder, port, upstream.url):
                server = opened.enter_context(
                    running(launch, port, folder / f"{name}.log", proxy_core)
                )
                started[name] = Peer(server, launch.headers)
            else:
                print(f"{name} is not installed, and was not measured.\n")
        work = dict(WORK)
        for recorded in options.conversations:
            requests = (request for request, _ in workloads.recorded_turns(recorded))
            work["a turn of a recorded conversation"] = Work(
                requests, 4_800 // (options.rounds + 1)
            )
        work = {label: one for label, one in work.items() if re.search(options.work, label)}
        measure(started, Peer(upstream, {}), work, options.rounds)
    print(f"\n`hopdiff --help`: {statistics.median(help_seconds() for _ in range(5)):.2f} s")


if __name__ == "__main__":
    main()
