"""Keep long work off the event loop, so that one huge body does not stall the streams beside it."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor

from .pipeline.flow import Flow, Result
from .pipeline.request_check import HUGE_BYTES, QUICK_BYTES

_for_huge_bodies = ThreadPoolExecutor(2, "huge bodies")
"""These take turns, so that they neither hold up smaller ones nor all take memory at once."""


async def off_loop_if_large(size: int, work: Callable[[], Result]) -> Result:
    if size <= QUICK_BYTES:
        return work()
    pool = _for_huge_bodies if size > HUGE_BYTES else None
    return await asyncio.get_running_loop().run_in_executor(pool, work)


class Finisher:
    """It finishes flows, in the background if that takes a while. A shutdown waits for it."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[object]] = set()

    def finish(self, flow: Flow) -> None:
        """It never awaits, because a cancelled handler comes here too."""
        if flow.size_to_finish <= QUICK_BYTES:
            flow.finish()
        else:
            self.start(flow.finish_on(off_loop_if_large))

    def start(self, work: Coroutine[None, None, object]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def drain(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)
