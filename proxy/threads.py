"""Keep long work off the event loop, so that one huge body does not stall the streams beside it."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import TypeVar

Result = TypeVar("Result")

INLINE_BYTES = 64 * 1024
"""Below this, the trip to a thread costs more than it saves."""


async def off_loop_if_large(size: int, work: Callable[[], Result]) -> Result:
    return work() if size <= INLINE_BYTES else await asyncio.to_thread(work)


class Background:
    """Work that outlives its request, and that a shutdown waits for."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    def run(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def drain(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)
