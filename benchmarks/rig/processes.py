"""Run servers as processes of their own, and measure what they use. This needs Linux."""

import os
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple


class Launch(NamedTuple):
    command: Sequence[object]
    environment: Mapping[str, str] = {}

    headers: Mapping[str, str] = {}
    """The server needs these in each request."""


class Running(NamedTuple):
    process: subprocess.Popen[bytes]
    url: str
    ready_seconds: float

    def family(self) -> list[int]:
        """Return the ids of the process and of all that it has started."""
        found = [self.process.pid]
        for pid in found:
            for thread in Path(f"/proc/{pid}/task").glob("*/children"):
                with suppress(OSError):
                    found += map(int, thread.read_text().split())
        return found

    def cpu_seconds(self) -> float:
        """This covers all their threads. It is the clock that `clock_getcpuclockid` gives."""
        return sum(time.clock_gettime(~pid << 3 | 2) for pid in self.family())

    def megabytes(self, field: str = "VmRSS") -> float:
        statuses = (Path(f"/proc/{pid}/status").read_text() for pid in self.family())
        return sum(int(status.partition(f"{field}:")[2].split()[0]) for status in statuses) / 1024

    def descriptors(self) -> int:
        return len(list(Path(f"/proc/{self.process.pid}/fd").iterdir()))


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running(launch: Launch, port: int, log: Path, core: int | None = None) -> Iterator[Running]:
    pinned = [] if core is None else ["taskset", "-c", str(core)]
    started = time.monotonic()
    with log.open("wb") as output:
        command, environment = (
            [*pinned, *map(str, launch.command)],
            os.environ | dict(launch.environment),
        )
        process = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
    try:
        while not _is_open(port):
            if process.poll() is not None or time.monotonic() > started + 180:
                raise RuntimeError(f"{launch.command[0]} did not start: {log.read_text()[-500:]}")
            time.sleep(0.01)
        yield Running(process, f"http://127.0.0.1:{port}", time.monotonic() - started)
    finally:
        process.terminate()
        try:
            process.wait(15)
        except subprocess.TimeoutExpired:
            process.kill()


def _is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
