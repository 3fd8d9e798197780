"""Keep long work off the event loop, so that one huge body does not stall the streams beside it."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from ..integrity import content_encoding
from ..integrity.scrubbing.body import OverBudget
from .http.headers import encoding_of
from .pipeline.flow import Flow
from .pipeline.request_check import QUICK_BYTES

Result = TypeVar("Result")

_HUGE_BYTES = 1024 * 1024
_for_huge_bodies = ThreadPoolExecutor(2, "huge bodies")
"""These take turns, so that they neither hold up smaller ones nor all take memory at once."""


async def off_loop_if_large(size: int, work: Callable[[], Result]) -> Result:
    return work() if size <= QUICK_BYTES else await _off_loop(size, work)


def _off_loop(size: int, work: Callable[[], Result]) -> Awaitable[Result]:
    pool = _for_huge_bodies if size > _HUGE_BYTES else None
    return asyncio.get_running_loop().run_in_executor(pool, work)


async def pass_request_body(flow: Flow, body: bytes) -> bytes:
    """A long conversation is little work if only its last message is new, so it is tried here."""
    try:
        return flow.request_body(body, must_be_quick=True)
    except OverBudget:
        pass
    size = content_encoding.decoded_size(body, encoding_of(flow.headers), _HUGE_BYTES)
    return await _off_loop(size, lambda: flow.request_body(body))


class Finisher:
    """It finishes flows, in the background if that takes a while. A shutdown waits for it."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    def finish(self, flow: Flow, first: Awaitable[None] | None = None) -> None:
        """It never awaits, because a cancelled handler comes here too."""
        if first is None and flow.reply_size <= QUICK_BYTES:
            flow.finish()
        else:
            self._start(self._finish_later(flow, first))

    def finish_if(self, flow: Flow, is_wanted: Awaitable[bool]) -> None:
        async def decide() -> None:
            if await is_wanted:
                self.finish(flow)

        self._start(decide())

    async def drain(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    def _start(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _finish_later(self, flow: Flow, first: Awaitable[None] | None) -> None:
        try:
            if first:
                await first
        finally:
            await off_loop_if_large(flow.reply_size, flow.finish)
