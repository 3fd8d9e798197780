"""Hold tasks that nobody awaits, since the event loop alone does not keep them alive."""

import asyncio
from collections.abc import Coroutine


class Chores(set[asyncio.Task[object]]):
    def start(self, work: Coroutine[None, None, object]) -> asyncio.Task[object]:
        self.add(task := asyncio.create_task(work))
        task.add_done_callback(self.discard)
        return task

    async def drain(self) -> None:
        while self:
            await asyncio.wait(self)
