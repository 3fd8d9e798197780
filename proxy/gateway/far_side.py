"""The far tap's part: pair what a gateway sent on, decide whether it may go on, and tell of it."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from ...integrity.diff.compare import Examination
from ...integrity.verdicts import Verdict
from ..exchange import Exchange
from ..http.headers import AnyHeaders
from ..http.refusals import Refusal, corrupted
from ..pipeline.pipeline import GatewayFlow
from ..threads import off_loop_if_large
from .board import Board
from .flights import Attempt, FarView, Flight, Patience, unverified
from .pairing import Pair
from .sources import opening_in, opening_of

_HOLD_SECONDS = 2
"""In block mode, a guess that looks corrupted waits this long for its flight's true attempt."""

_UNHURRIED_SECONDS, _LINGER_SECONDS = 0.02, 0.1

_OUTAGE_SECONDS = 5
"""An attempt waits this long for the database, to learn whether another replica has recorded it."""

_MOST_OPEN_ATTEMPTS = 16
"""A gateway that hedges makes a few attempts at one request, and a loop makes them without end."""

_MOST_OPEN_GUESSES = 256
"""A loop may change the request on each round, but so many may also be other clients' requests."""

_LOOP = "the request keeps coming back: the route's upstream leads to its own gateway"
PAIRS_WITH_NONE = "the gateway sent a request that pairs with none in flight"


class Paired(NamedTuple):
    twins: Sequence[Flight]  # Those that are not over.
    pair: Pair
    examination: Examination


class FarSide:
    """The tap calls `admit`, `answered` if the upstream does, and `finish`."""

    def __init__(self, flow: GatewayFlow, paired: Paired, board: Board) -> None:
        self.flow, self._board, self._examination = flow, board, paired.examination
        far, found = flow.exchange, paired.examination
        assert far.route
        attempt = Attempt(
            id=far.id,
            started=far.started,
            route=far.route.name,
            upstream=far.label(str(far.route.upstream)),
            path=far.label(far.path),
            model=far.model_asked,
            digest=flow.received.digests.sha256 or "",
            flights=(),
            paired_by=paired.pair.by,
            distance=paired.pair.distance,
            verdict=found.verdict,
            changes=found.size,
        )
        self._twins = sorted(paired.twins, key=partial(_how_well_served, attempt))
        self._flight, self.attempt = self._twins[0], attempt
        self._lingering: asyncio.Task[None] | None = None
        # Both go to the database in one round trip, while the upstream is at work.
        self._showing: asyncio.Task[None] | None = None
        if any(twin.is_remote for twin in self._twins):
            self._showing = asyncio.create_task(
                board.show(attempt, self._flight, self._view_of(far))
            )
        self._tell(flights=tuple(twin.id for twin in self._twins))
        if self._flight.blocks:
            flow.watch_calls(self)

    async def admit(self, pair_again: Callable[[], Awaitable[Paired | None]]) -> None:
        """Raises `Refusal` if the attempt must not go on to the upstream."""
        refusal = Refusal("loop", _LOOP) if self._is_a_loop() else None
        is_blocked = self._flight.blocks and self.attempt.verdict is Verdict.CORRUPTED
        if (
            is_blocked
            and not refusal
            and (self.attempt.is_certain or await self._stands(pair_again))
        ):
            describe = partial(self._examination.comparison, self.flow.exchange.keys)
            found = await off_loop_if_large(len(self._flight.request.body), describe)
            refusal = corrupted(self._flight.id, "gateway", found)
        if refusal:
            self._tell(refused=(refusal.reason, self.flow.exchange.label(refusal.message)))
            await self._all_told()
            raise refusal

    async def answered(
        self, status: int, headers: AnyHeaders, first_bytes: Callable[[], Awaitable[bytes]]
    ) -> None:
        """The near tap must know of the attempt by the time that the gateway passes this on."""
        assert self.flow.endpoint
        if self.attempt.is_plain:
            await self._all_told()
            self._tell(status=status)
        else:
            opening = opening_in(await first_bytes(), headers, self.flow.endpoint)
            self._tell(status=status, opening=opening)
            await self._all_told()

    def call_completed(self, digest: str) -> None:
        self._tell(calls=(*self.attempt.calls, digest))

    def reply_completed(self) -> None:
        """An upstream that keeps its connection open must not keep the reply from being judged."""

        async def tell_unless_it_ends() -> None:
            await asyncio.sleep(_LINGER_SECONDS)
            await self._tell_of_the_reply(await self.flow.with_reply_so_far(off_loop_if_large))

        self._lingering = asyncio.create_task(tell_unless_it_ends())

    async def finish(self, is_stopping: Callable[[], bool]) -> None:
        """Its flow has ended. If no flight takes it, it becomes an exchange of its own."""
        flow = self.flow
        try:
            if self._lingering:
                self._lingering.cancel()
            await flow.read_reply(off_loop_if_large)
            await self._tell_of_the_reply(flow.exchange)
            is_taken = await self._is_taken(is_stopping)
        finally:
            self._board.forget(flow.id)
        if not is_taken:
            unverified(flow, PAIRS_WITH_NONE)
            await flow.finish_on(off_loop_if_large)

    async def _tell_of_the_reply(self, far: Exchange) -> None:
        news = {"status": far.status, "is_cut": far.ending.is_cut, "has_ended": True}
        if self._showing:
            await asyncio.shield(self._showing)
            await self._board.show(replace(self.attempt, **news), self._flight, self._view_of(far))
        self._tell(far, opening=opening_of(far.given, far.endpoint), **news)

    def _view_of(self, far: Exchange) -> FarView:
        return FarView(far, self.flow.headers, self.flow.was_broken_off, self._examination)

    def _tell(self, far: Exchange | None = None, **news: Any) -> None:
        news |= {"revision": self.attempt.revision + 1, "altered_headers": self.flow.altered}
        attempt = self.attempt = replace(self.attempt, **news)
        view = self._view_of(far or self.flow.exchange)
        for twin in self._twins:
            twin.note(attempt)
            if not (twin.is_remote or twin.taken is not None):
                twin.views[attempt.id] = view
        self._board.tell_of(attempt, self._flight)

    async def _all_told(self) -> None:
        if self._showing:
            await asyncio.shield(self._showing)
            await self._board.all_told()

    async def _stands(self, pair_again: Callable[[], Awaitable[Paired | None]]) -> bool:
        """Say whether a guess is still the best that its flight has, once it has been held."""
        was_held = any(earlier.refused for earlier in self._flight.given.values())
        patience = Patience(0 if was_held else _HOLD_SECONDS, _UNHURRIED_SECONDS)
        while await self._board.refresh(self._twins) and not self._is_outranked():
            if not await patience.waits_for(self._flight):
                # After an outage, its true flight may have come into view only now.
                again = await pair_again()
                return again is not None and any(t.id in self.attempt.flights for t in again.twins)
        return False

    def _is_outranked(self) -> bool:
        """Two replicas may give two attempts to the same twin, so they are only counted."""
        waiting = [twin for twin in self._twins if not twin.is_over]
        better = [a for twin in waiting for a in twin.given.values() if a.outranks(self.attempt)]
        return len(better) >= len(waiting)

    def _is_a_loop(self) -> bool:
        still_open = [a for a in self._flight.given.values() if not a.has_ended]
        copies = [a for a in still_open if a.is_certain or a.digest == self.attempt.digest]
        return len(copies) > _MOST_OPEN_ATTEMPTS or len(still_open) > _MOST_OPEN_GUESSES

    async def _is_taken(self, is_stopping: Callable[[], bool]) -> bool:
        """Any of the twins may yet need it, so this waits for them all."""
        patience, outage = Patience(float("inf"), _UNHURRIED_SECONDS), None
        while waiting := [twin for twin in self._twins if twin.taken is None]:
            if outage and not await outage.waits_for(waiting[0]):
                break
            if not outage:
                await patience.waits_for(waiting[0])
            is_remote = any(twin.is_remote for twin in waiting)
            is_in_view = not is_remote or await self._board.refresh(waiting)
            outage = (
                None
                if is_in_view and not is_stopping()
                else outage or Patience(_OUTAGE_SECONDS, _UNHURRIED_SECONDS)
            )
        return any(self.attempt.id in (twin.taken or ()) for twin in self._twins)


def _how_well_served(arrival: Attempt, flight: Flight) -> tuple[int, int]:
    """Of twins, the one that needs an attempt most is given it."""
    given = flight.given.values()
    return sum(a.is_certain or a.misfit <= arrival.misfit for a in given), len(given)
