"""Start a worker process. This imports little, so the worker can load while the relay does."""

import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

_PARENTS_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")


class Spawned(NamedTuple):
    process: subprocess.Popen[bytes]
    end: socket.socket


@contextmanager
def first_worker() -> Iterator[Spawned | None]:
    """Windows cannot give a socket to a child, so there the books are kept on a thread."""
    if sys.platform == "win32":
        yield None
        return
    worker = spawn()
    with worker.process, worker.end:
        try:
            yield worker
        finally:
            worker.process.kill()  # It still runs only if the proxy never started.


def spawn() -> Spawned:
    """The worker is told everything through its socket, and ends when that closes."""
    ours, theirs = socket.socketpair()
    # A child inherits the mask, so no signal to the whole service ends it, not even as it starts.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.Signals[n] for n in _PARENTS_SIGNALS])
    try:
        # With -P nothing is imported from the current directory. And the kernel wakes a stopped
        # process group once its parent has gone, so with one of its own it cannot linger.
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.child"],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            process_group=0,
        )
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        theirs.close()
    return Spawned(process, ours)
