"""Keep long work off the event loop, so that one huge body does not stall the streams beside it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from .pipeline.flow import Result
from .pipeline.request_check import HUGE_BYTES, QUICK_BYTES

_for_huge_bodies = ThreadPoolExecutor(2, "huge bodies")
"""They take turns, so that they neither hold up smaller ones nor all take memory at once."""


async def off_loop_if_large(size: int, work: Callable[[], Result]) -> Result:
    if size <= QUICK_BYTES:
        return work()
    pool = _for_huge_bodies if size > HUGE_BYTES else None
    return await asyncio.get_running_loop().run_in_executor(pool, work)
