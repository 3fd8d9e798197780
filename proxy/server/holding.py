"""In block mode, a gateway's reply waits here for a referee, while its client is kept waiting.

A stream's text and thinking wait only if they follow something held, or share its event. A tool
call waits for its last piece, and for a call at the far tap with the same name and the same JSON
arguments, before stand-ins are restored. A mismatch only makes it wait for the verdict, as the
finish reason and the terminal event always do.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

from aiohttp import web

from ...integrity.dialects.streams import Closing
from ..http.refusals import Refusal
from ..pipeline.flow import Flow
from ..threads import off_loop_if_large
from .upstream import UpstreamReply

STALL_SECONDS = 0.25
"""After this long, text that only waits beside the start of a stand-in goes out without it."""

_KEEP_ALIVE_SECONDS = 1.0

_LINGER_SECONDS = {Closing.TERMINAL: 0.5, Closing.LAST_FINISH: 2.5}
"""A gateway then has this long to end its reply. After a mere finish reason, usage may come."""


class Referee(Protocol):
    """Compares a gateway's reply with what the far tap saw. Each answer comes within seconds."""

    async def has_seen(self, calls: Sequence[str]) -> bool:
        """Say whether the calls with these digests may go out. If not, they wait for `ruling`."""

    async def ruling(self) -> Refusal | None:
        """Return a refusal if the reply is corrupted. The flow must have ended."""


async def relay_held(
    response: web.StreamResponse, flow: Flow, reply: UpstreamReply, referee: Referee
) -> bool:
    """Relay the rest of a reply whose headers have gone. Say whether to break the connection."""
    held = _HeldRelay(response, flow, reply, referee)
    keeping_alive = asyncio.create_task(held.keep_alive())
    try:
        last = await held.until_its_end()
    finally:
        keeping_alive.cancel()
    await response.write(last)
    return flow.must_break


class _HeldRelay:
    def __init__(
        self, response: web.StreamResponse, flow: Flow, reply: UpstreamReply, referee: Referee
    ) -> None:
        assert flow.holding
        self._response, self._flow, self._reply, self._referee = response, flow, reply, referee
        self._holding, self._gate = flow.holding, flow.holding.gate
        self._is_holding = self._has_written = False
        self._deadline: float | None = None

    async def until_its_end(self) -> bytes:
        """Return the last bytes, which are the reply's own or an error."""
        flow = self._flow
        await self._deliver(b"")
        while not flow.has_ended and (chunk := await self._next_chunk()):
            await self._deliver(flow.reply_data(chunk))
        if flow.has_ended:
            return b""
        last = await flow.reply_rest_on(off_loop_if_large)
        await flow.reply_end_on(off_loop_if_large, self._reply.ending)
        refusal = None if self._holding.has_given_up else await self._referee.ruling()
        return flow.break_off(refusal) if refusal else last

    async def keep_alive(self) -> None:
        """A short hold adds nothing, so most streams are delivered byte for byte."""
        with suppress(ConnectionError):
            while True:
                was_holding, self._has_written = self._is_holding, False
                await asyncio.sleep(_KEEP_ALIVE_SECONDS)
                if was_holding and self._is_holding and not self._has_written:
                    await self._response.write(self._gate.keep_alive)

    async def _deliver(self, data: bytes) -> None:
        flow, gate = self._flow, self._gate
        await self._write(data)
        # Once all has come, the ruling is as near as an answer about the calls, and says more.
        if gate.can_release and not (gate.ending or flow.has_ended):
            if await self._referee.has_seen(tuple(gate.calls)):
                await self._write(flow.release_calls())
            else:
                gate.shut()
        if flow.is_holding_back and await self._reply.has_stalled(STALL_SECONDS):
            await self._write(flow.reply_stalled())

    async def _write(self, data: bytes) -> None:
        self._is_holding = self._gate.bytes_held > 0
        if data:
            self._has_written = True
            await self._response.write(data)

    async def _next_chunk(self) -> bytes:
        holding, ending = self._holding, self._gate.ending
        # A compressed stream that lacks its last bytes would be taken for a damaged one.
        if ending and not (holding.is_compressed or holding.has_given_up):
            now = asyncio.get_running_loop().time()
            self._deadline = self._deadline or now + _LINGER_SECONDS[ending]
            if await self._reply.has_stalled(self._deadline - now):
                return b""
        else:
            self._deadline = None
        return await self._reply.next_chunk()
