"""Measure the CPU that each proxy spends on the same work, side by side in one run."""

import argparse
import asyncio
import math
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
from ..rig.recordings import CHAT
from . import workloads
from .workloads import MESSAGES

PROXIES = {
    "bare": peers.bare,
    "hopdiff": peers.hopdiff,
    "nginx": peers.nginx,
    "mitmproxy": peers.mitmproxy,
    "Portkey": peers.portkey,
    "Ferro": peers.ferro,
    "LiteLLM": peers.litellm,
}
_RUST = "LiteLLM's Rust gateway"
OF_MESSAGES = {"bare": peers.bare, "hopdiff": peers.hopdiff, _RUST: peers.litellm_rust}
_HEADERS = {
    "Content-Type": "application/json",
    "Authorization": "Bearer dummy-key-0123",
    "anthropic-version": "2023-06-01",
}
_SECONDS = 2.5
_RECORDED = "a turn of a recorded conversation"
_LATENCIES = [
    ("2 KB chat", "back to back", 0),
    (_RECORDED, "back to back", 0),
    (_RECORDED, "10 ms apart", 0.01),
]
"""Back to back, a request also waits for what a proxy's one core still does about the last one."""


Figures = Mapping[str, float]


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
    path: str


async def send(
    peer: Peer, bodies: deque[bytes], at_a_time: int, seconds: float = _SECONDS, pause: float = 0
) -> list[float]:
    """Return each request's seconds. It stops early when the round's time is up."""
    url, times = f"{peer.server.url}{peer.path}", list[float]()
    deadline = time.monotonic() + seconds

    async def work(session: aiohttp.ClientSession) -> None:
        while bodies and time.monotonic() < deadline:
            started = time.perf_counter()
            async with session.post(url, data=bodies.popleft()) as reply:
                await reply.read()
            if peer.path == MESSAGES and "x-litellm-call-id" in reply.headers:
                assert reply.headers.get("x-litellm-gateway") == "rust", "Python answered"
            times.append(time.perf_counter() - started)
            if pause:
                await asyncio.sleep(pause)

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
    return (cpu_once_idle(peer) - before) * 1000 / done / work.units


def cpu_once_idle(peer: Peer) -> float:
    """Wait until its books are written."""
    spent = 0.0
    while (now := peer.server.cpu_seconds()) - spent > 0.002:
        spent = now
        time.sleep(0.25)
    return now


def added_ms(
    started: Mapping[str, Peer], direct: Peer, work: Work, rounds: int, pause: float
) -> list[Figures]:
    """Return the latency that each adds at p50 and at p99, with one request at a time."""
    times: dict[str, list[float]] = {name: [] for name in ["", *started]}
    for _ in range(rounds):
        bodies = list(islice(work.bodies, min(work.most, 400)))
        for name, peer in {"": direct, **started}.items():
            times[name] += asyncio.run(send(peer, deque(bodies), 1, math.inf, pause))
            cpu_once_idle(peer)
    base, *found = (statistics.quantiles(seconds, n=100) for seconds in times.values())
    return [
        {name: (cuts[at] - base[at]) * 1000 for name, cuts in zip(started, found, strict=True)}
        for at in (49, 98)
    ]


def row(label: str, values: Figures, digits: int = 3, share: float | None = None) -> None:
    cells = [label, *(f"{value:.{digits}g}" for value in values.values())]
    print(f"| {' | '.join(cells)} | {f'{share:.2f}' if share else ''} |", flush=True)


def measure(started: dict[str, Peer], direct: Peer, work: dict[str, Work], rounds: int) -> None:
    base = next(name for name in ("Ferro", _RUST, "bare") if name in started)
    print(f"| | {' | '.join(started)} | hopdiff ÷ {base} |")
    print(f"{'|---' * (len(started) + 2)}|")
    row("Ready, s", {name: peer.server.ready_seconds for name, peer in started.items()}, 2)
    row("At rest, MB", {name: peer.server.megabytes() for name, peer in started.items()})
    for label in work:
        _warming_up, *results = (one_round(started, work[label]) for _ in range(rounds + 1))
        medians = {name: statistics.median(r[name] for r in results) for name in started}
        share = statistics.median(result["hopdiff"] / result[base] for result in results)
        row(f"{label}, CPU ms", medians, share=share)
    for label, pace, pause in [one for one in _LATENCIES if one[0] in work]:
        found = added_ms(started, direct, work[label], rounds, pause)
        for name, added in zip(("p50", "p99"), found, strict=True):
            row(f"{label}, {pace}, added ms at {name}", added, 2, added["hopdiff"] / added[base])


def help_seconds() -> float:
    started = time.perf_counter()
    subprocess.run(
        [Path(sys.executable).with_name("hopdiff"), "--help"], capture_output=True, check=True
    )
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", choices=list(PROXIES), default=list(PROXIES))
    parser.add_argument("--messages", action="store_true", help=f"measure Messages, beside {_RUST}")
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
        chosen = {name: PROXIES[name] for name in ["bare", "hopdiff", *options.peers]}
        path, chosen = (MESSAGES, OF_MESSAGES) if options.messages else (CHAT, chosen)
        for name, start in chosen.items():
            port = free_port()
            if launch := start(folder, port, upstream.url):
                server = opened.enter_context(
                    running(launch, port, folder / f"{name}.log", proxy_core)
                )
                started[name] = Peer(server, launch.headers, path)
            else:
                print(f"{name} is not installed, and was not measured.\n")
        work = {} if options.messages else dict(WORK)
        for recorded in options.conversations:
            requests = (request for request, _ in workloads.RECORDED[path](recorded))
            work[_RECORDED] = Work(requests, 4_800 // (3 * options.rounds + 1))
        work = {label: one for label, one in work.items() if re.search(options.work, label)}
        measure(started, Peer(upstream, {}, path), work, options.rounds)
    print(f"\n`hopdiff --help`: {statistics.median(help_seconds() for _ in range(5)):.2f} s")


if __name__ == "__main__":
    main()
