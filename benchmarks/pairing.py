"""Measure the latency that pairing through PostgreSQL adds to a bracketed request.

The base is the same path through one replica with SQLite, which pairs in its own memory. Requests
go one at a time, and the paths take turns, so that drift meets them alike.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, contextmanager
from itertools import product
from pathlib import Path
from typing import NamedTuple

import aiohttp
import uvloop
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from hopdiff.proxy.http.headers import EXCHANGE
from tests.support.ledgers import records
from tests.support.postgres import Postgres, find_programs

from .rig import peers
from .rig.processes import free_port, running
from .speed import workloads

WORK = {"2 KB chat": workloads.chat(), "200 KB turn": workloads.agent_turn()}
_JSON = {"Content-Type": "application/json"}
_RETURN_TO, _KEEP_HEADER = "X-Return-To", "X-Keep-Header"
_WARMING_UP = 5


class Replica(NamedTuple):
    url: str
    far_url: str


class Timing(NamedTuple):
    exchange: str
    ms: float


@asynccontextmanager
async def forwarder(session: aiohttp.ClientSession) -> AsyncIterator[str]:
    """Each request tells this gateway its far tap. Like a real one, it changes the bytes."""

    async def forward(request: web.BaseRequest) -> web.Response:
        kept = {EXCHANGE: request.headers[EXCHANGE]} if _KEEP_HEADER in request.headers else {}
        url, body = request.headers[_RETURN_TO] + request.path, await request.content.read() + b" "
        async with session.post(url, data=body, headers=_JSON | kept) as reply:
            return web.Response(body=await reply.read() + b" ", headers=_JSON)

    async with RawTestServer(forward, host="127.0.0.1") as server:
        yield f"http://127.0.0.1:{server.port}"


@contextmanager
def replica(folder: Path, upstream: str, gateway: str, mode: str, store: str) -> Iterator[Replica]:
    port, far = free_port(), f"127.0.0.1:{free_port()}"
    settings = f'[server]\nmode = "{mode}"\n[ledger]\nstore = "{store}"'
    route = f'gateway = "{gateway}"\ngateway_returns_to = "{far}"'
    launch = peers.hopdiff(folder, port, upstream, settings, route)
    with running(launch, port, folder / f"{port}.log") as server:
        yield Replica(server.url, f"http://{far}")


async def take_turns(
    session: aiohttp.ClientSession,
    paths: Mapping[str, tuple[Replica, Replica]],
    bodies: Iterator[bytes],
    header: str,
    seconds: float,
) -> dict[str, list[Timing]]:
    """Each path has the replica that a request enters by, and the one that it comes out of."""
    timings = {name: list[Timing]() for name in paths}
    keep, deadline = {_KEEP_HEADER: "1"} if header == "kept" else {}, time.monotonic() + seconds
    while time.monotonic() < deadline or min(map(len, timings.values())) < 2 * _WARMING_UP:
        for name, (near, far) in paths.items():
            url, body = f"{near.url}/v1/chat/completions", next(bodies)
            headers, started = _JSON | keep | {_RETURN_TO: far.far_url}, time.perf_counter()
            async with session.post(url, data=body, headers=headers) as reply:
                await reply.read()
            ms = (time.perf_counter() - started) * 1000
            timings[name].append(Timing(reply.headers[EXCHANGE], ms))
    return {name: found[_WARMING_UP:] for name, found in timings.items()}


def median_and_p99(timings: list[Timing]) -> tuple[float, float]:
    percentiles = statistics.quantiles((one.ms for one in timings), n=100, method="inclusive")
    return percentiles[49], percentiles[98]


def report(case: tuple[str, ...], timings: dict[str, list[Timing]], paired: set[str]) -> None:
    """A request that did not pair may have been quick for that reason, so they are counted."""
    base = median_and_p99(timings.pop("SQLite"))
    for name, found in timings.items():
        added = [
            f"{before:.1f} | {ms - before:+.1f} | {ms / before:.2f}"
            for before, ms in zip(base, median_and_p99(found), strict=True)
        ]
        count = f"{sum(one.exchange in paired for one in found)} of {len(found)}"
        print(f"| {' | '.join([*case, name, *added, count])} |")


async def measure(folder: Path, upstream: str, shared: str, seconds: float) -> None:
    own, results = str(folder / "own.db"), {}
    async with aiohttp.ClientSession(raise_for_status=True) as session, forwarder(session) as url:
        for mode in ("alert", "block"):
            with ExitStack() as opened:
                alone, first, second = (
                    opened.enter_context(replica(folder, upstream, url, mode, store))
                    for store in (own, shared, shared)
                )
                paths = {"SQLite": (alone, alone), "same": (first, first), "other": (first, second)}
                for work, header in product(WORK, ("kept", "dropped")):
                    timings = await take_turns(session, paths, WORK[work], header, seconds)
                    results[work, mode, header] = timings
    figures = [f"{at}, SQLite ms | added | ratio" for at in ("p50", "p99")]
    print(f"| Request | Mode | Header | Far tap's replica | {' | '.join(figures)} | Paired |")
    print(f"{'|---' * 11}|")
    paired = {record.id for record in records(shared) if record.paired_by}
    for case in sorted(results):
        report(case, results[case], paired)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=4.5, help="for each of the eight cases")
    options = parser.parse_args()
    if not (programs := find_programs()):
        parser.error("PostgreSQL's server is not installed")
    with ExitStack() as opened:
        folder, port = Path(opened.enter_context(tempfile.TemporaryDirectory())), free_port()
        upstream = opened.enter_context(running(peers.upstream(port), port, folder / "upstream"))
        database = Postgres(programs)
        opened.callback(database.remove)
        database.start(fsync=True)
        opened.callback(database.stop)
        uvloop.run(measure(folder, upstream.url, database.url(), options.seconds))


if __name__ == "__main__":
    main()
