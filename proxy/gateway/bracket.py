"""A bracket holds the requests in flight through one gateway, and judges that gateway's hop.

For each request the near tap calls `track`, `settle_request` and `settle_reply`, in that order. The
far tap calls `pair_attempt` and `admit` for whatever the gateway sends on, which may be never or
many times.

A guess is not judged until the gateway answers the client. By then the request's own attempt must
have come, and if that fits better it has taken the guess's place.
"""

import asyncio
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from ...integrity.cache import Cache
from ...integrity.diff.compare import Examination
from ...integrity.verdicts import Verdict
from ..config.settings import Config, Limits
from ..exchange import Ending, Exchange, PairedBy
from ..http.headers import EXCHANGE
from ..http.refusals import Refusal, corrupted
from ..pipeline.flow import Flow
from ..pipeline.pipeline import ClientFlow, GatewayFlow
from ..reporting.log import Log
from ..routes import Route
from ..threads import off_loop_if_large
from .comparing import examine_reply, examine_request
from .pairing import GatewayRequest, Pair, pair

_ABANDONED_SECONDS = 900
_MOST_ABANDONED = 1_000
_MOST_ABANDONED_BYTES = 64 * 1024 * 1024

_LAST_BYTES_SECONDS = 5
"""An attempt gets this long to end, because a gateway may answer while its own call is open."""

_HOLD_SECONDS = 1
"""In block mode, a guess that looks corrupted waits this long for a better arrival."""

_MOST_OPEN_ATTEMPTS = 16
"""A gateway that hedges makes a few attempts at one request, and a loop makes them without end."""

_MOST_OPEN_GUESSES = 256
"""A loop may change the request on each round, but so many may also be other clients' requests."""

_NOT_THE_GATEWAYS_DOING = (Ending.CLIENT_LEFT, Ending.CUT_BY_FAULT, Ending.SHUTDOWN)

_LOOP = "the request keeps coming back: the route's upstream leads to its own gateway"
_NEVER_SENT_ON = (
    "no request from the gateway paired with it: a cache hit, a refusal, or a gateway that does not"
    " send to gateway_returns_to"
)
_UNCONFIRMED = "it ended before any request from the gateway could be confirmed as its own"
_PAIRS_WITH_NONE = "the gateway sent a request that pairs with none in flight"
_CLIENT_HAS_GONE = "the gateway sent on a request whose exchange had already ended"


@dataclass(eq=False)
class Attempt:
    """One request that a gateway sent on, and what became of it.

    If it differs from its request, and no header vouches for the pairing, it is a guess until it is
    settled. It is then either confirmed, or disowned as somebody else's request.
    """

    flow: GatewayFlow
    flights: Sequence["Flight"]  # The one that it was paired with, and then that one's twins.
    paired_by: PairedBy
    distance: int
    examination: Examination
    refusal: Refusal | None = None
    is_disowned: bool = False
    settled: asyncio.Event = field(default_factory=asyncio.Event)
    ended: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def client_flow(self) -> ClientFlow:
        return self.flights[0].flow

    @property
    def misfit(self) -> tuple[int, int, int]:
        """Of two arrivals for one request, the one with less of this is likelier to be its own."""
        if self.paired_by == "header":
            return -1, 0, 0
        return self.distance, self.examination.verdict.severity, self.examination.size

    @property
    def is_certain(self) -> bool:
        return self.paired_by in ("header", "bytes") or not self.examination.verdict.is_finding

    @property
    def is_an_open_accusation(self) -> bool:
        return self.examination.verdict is Verdict.CORRUPTED and not self.settled.is_set()

    @property
    def has_an_answer(self) -> bool:
        return bool(self.refusal or self.flow.has_reply or self.ended.is_set())

    @property
    def has_failed(self) -> bool:
        """Say whether the gateway has a reason to try again."""
        far = self.flow.exchange
        return far.has_failed or (self.ended.is_set() and (far.status is None or far.ending.is_cut))

    def disown(self) -> None:
        self.is_disowned = True
        self.settled.set()
        _unverified(self.flow, _PAIRS_WITH_NONE)
        for flight in self.flights:
            flight.attempts = [other for other in flight.attempts if other is not self]
            flight.attempts_of_twins = [a for a in flight.attempts_of_twins if a is not self]

    async def is_an_exchange_of_its_own(self) -> bool:
        await self.settled.wait()
        return self.is_disowned


@dataclass(eq=False)
class Flight:
    """A request that was sent to a gateway and is not yet answered in full."""

    flow: ClientFlow
    request: GatewayRequest

    attempts: list[Attempt] = field(default_factory=list)

    attempts_of_twins: list[Attempt] = field(default_factory=list)
    """Those given to other requests with the same bytes.

    Nothing tells such twins apart, so any of these attempts may really belong to this request.
    """

    judged: set[Attempt] = field(default_factory=set)
    judging: asyncio.Lock = field(default_factory=asyncio.Lock)

    arrivals: list[Attempt] = field(default_factory=list)
    """Those that paired with it and have not ended, whether or not they were disowned since."""

    @property
    def refusal(self) -> Refusal | None:
        return first_refusal(self.attempts)

    @property
    def is_unsure(self) -> bool:
        """Say whether its own attempt may still be to come."""
        return all(attempt.is_an_open_accusation for attempt in self.attempts)

    def guesses_worse_than(self, attempt: Attempt) -> list[Attempt]:
        return [a for a in self.attempts if not a.settled.is_set() and a.misfit > attempt.misfit]

    def can_take(self, attempt: Attempt) -> bool:
        """A gateway does not change a request and send it again unless a better try has failed."""
        better = [earlier for earlier in self.attempts if earlier.misfit < attempt.misfit]
        is_a_retry = all(e.has_failed and e.paired_by != "header" for e in better)
        return attempt.is_certain or is_a_retry


def first_refusal(attempts: Iterable[Attempt]) -> Refusal | None:
    return next((attempt.refusal for attempt in attempts if attempt.refusal), None)


class Abandoned:
    """The requests that ended without an answer, which a gateway may still send on.

    One that was forgotten would be taken for a damaged form of whichever request is most like it.
    """

    def __init__(self) -> None:
        self._kept: deque[tuple[float, GatewayRequest]] = deque()
        self._size = 0

    def add(self, request: GatewayRequest) -> None:
        request.is_abandoned = True
        self._kept.append((time.monotonic(), request))
        self._size += len(request.body)
        self._forget_the_oldest()

    def __iter__(self) -> Iterator[GatewayRequest]:
        self._forget_the_oldest()
        return (request for _, request in self._kept)

    def _forget_the_oldest(self) -> None:
        kept, too_old = self._kept, time.monotonic() - _ABANDONED_SECONDS
        while kept and (
            len(kept) > _MOST_ABANDONED
            or self._size > _MOST_ABANDONED_BYTES
            or kept[0][0] < too_old
        ):
            self._size -= len(kept.popleft()[1].body)


class Bracket:
    def __init__(self, route: Route, limits: Limits) -> None:
        self.route, self._limits = route, limits
        self._flights: dict[GatewayRequest, Flight] = {}
        self._abandoned = Abandoned()
        self._refused = Cache[Refusal](1_000)

    def track(self, flow: ClientFlow, body: bytes) -> Flight:
        """Register a request that is about to go to the gateway. Raises `Refusal`."""
        assert flow.endpoint
        if len(self._flights) >= self._limits.awaiting_pairing:
            message = "too many requests are inside the gateway (limits.awaiting_pairing)"
            raise Refusal("too-many", message, 503)
        flow.headers[EXCHANGE], body = flow.id, flow.sent.body or body
        request = GatewayRequest(flow.id, flow.endpoint, body, flow.exchange.path, flow.headers)
        flight = self._flights[request] = Flight(flow, request)
        return flight

    async def pair_attempt(self, far: GatewayFlow) -> Attempt | None:
        """Pair what the gateway sent on. Without a pair, it is an exchange of its own.

        Raises `Refusal` for an unpaired request that was refused before.
        """
        body, path = far.received.body, far.exchange.path
        assert body is not None and far.endpoint
        arrival = GatewayRequest(far.named_exchange, far.endpoint, body, path, far.headers)
        waiting, allow = frozenset(self._flights), self.route.allowances
        requests = [*self._flights, *self._abandoned]

        def find() -> tuple[Pair | None, Examination | None]:
            found = pair(requests, arrival)
            first = found and next((twin for twin in found.twins if twin in waiting), None)
            return found, examine_request(first, arrival, allow) if first else None

        size = len(body) + sum(len(request.body) for request in requests)
        found, examination = await off_loop_if_large(size, find)
        twins = [self._flights[r] for r in (found.twins if found else ()) if r in self._flights]
        if not (found and examination and twins):
            _unverified(far, _CLIENT_HAS_GONE if found else _PAIRS_WITH_NONE)
            # A gateway may retry a refused request after its client has gone.
            if refusal := self._refused.get(far.received.digests.sha256):
                raise refusal.again()
            return None
        attempt = Attempt(far, twins, found.by, found.distance, examination)
        # The twin that needs it most takes it.
        attempt.flights = sorted(
            twins,
            key=lambda f: (len(f.attempts) - len(f.guesses_worse_than(attempt)), len(f.attempts)),
        )
        self._give(attempt.flights[0], attempt)
        return attempt

    async def admit(self, attempt: Attempt) -> None:
        """Raises `Refusal` if the attempt must not go on to the upstream."""
        owner = attempt.flights[0]
        if attempt.is_certain:
            await self._judge(owner, attempt)
        elif not attempt.settled.is_set():
            await self._hold(owner, attempt)
        if _is_a_loop(owner, attempt):
            attempt.refusal = Refusal("loop", _LOOP)
        if attempt.refusal:
            raise attempt.refusal

    async def settle_request(self, flight: Flight, status: int) -> None:
        """The gateway has begun to answer. Raises the far tap's `Refusal`, if there was one."""
        if not flight.attempts and flight.attempts_of_twins:
            flight.attempts.append(flight.attempts_of_twins.pop())
        await self._confirm(flight, may_accuse=True)
        twins_refusal = first_refusal(flight.attempts_of_twins) if status >= 400 else None
        if refusal := flight.refusal or twins_refusal:
            raise refusal
        if not flight.attempts:
            _unverified(flight.flow, _NEVER_SENT_ON)
        flight.flow.verdict_to_come = Verdict.UNVERIFIED if flight.is_unsure else None

    async def settle_reply(self, flight: Flight) -> None:
        """The client's flow has ended. Compare its reply, if it got all that the gateway gave."""
        flow, has_status = flight.flow, flight.flow.exchange.status is not None
        del self._flights[flight.request]
        if not has_status or flow.exchange.has_failed or flight.is_unsure:
            self._abandoned.add(flight.request)
        try:
            await self._confirm(flight, may_accuse=has_status)
        finally:
            self._disown_the_unconfirmed(flight)
        await flow.read_reply(off_loop_if_large)
        is_comparable = flow.has_reply and flow.exchange.ending not in _NOT_THE_GATEWAYS_DOING
        if is_comparable and (closest := await self._closest_reply(flight)):
            await flow.gateway_replied(off_loop_if_large, *closest)

    def _give(self, owner: Flight, attempt: Attempt) -> None:
        owner.arrivals = [*(a for a in owner.arrivals if not a.ended.is_set()), attempt]
        if not owner.can_take(attempt):
            attempt.disown()
            return
        for guess in owner.guesses_worse_than(attempt):
            guess.disown()
        for twin in attempt.flights:
            (twin.attempts if twin is owner else twin.attempts_of_twins).append(attempt)
        if attempt.is_certain:
            attempt.settled.set()

    async def _hold(self, owner: Flight, guess: Attempt) -> None:
        """A refused guess is still a guess, so a later arrival can clear the client's request."""
        if not owner.flow.blocks(guess.examination.verdict):
            return
        describe = partial(guess.examination.comparison, owner.flow.exchange.keys)
        found = await off_loop_if_large(len(owner.request.body), describe)
        if not owner.refusal:
            with suppress(TimeoutError):
                await asyncio.wait_for(guess.settled.wait(), _HOLD_SECONDS)
        guess.refusal = None if guess.is_disowned else corrupted(owner.flow.id, "gateway", found)

    async def _confirm(self, flight: Flight, may_accuse: bool) -> None:
        """What the gateway said cannot have come from a guess that has no answer yet."""
        confirmed = [
            attempt
            for attempt in flight.attempts
            if not attempt.is_an_open_accusation or (may_accuse and attempt.has_an_answer)
        ]
        for attempt in confirmed:
            attempt.settled.set()
        for attempt in confirmed:
            await self._judge(flight, attempt)
            attempt.flow.report_headers_to(flight.flow)

    def _disown_the_unconfirmed(self, flight: Flight) -> None:
        unconfirmed = [attempt for attempt in flight.attempts if not attempt.settled.is_set()]
        for guess in unconfirmed:
            guess.disown()
        if unconfirmed and not flight.attempts:
            _unverified(flight.flow, _UNCONFIRMED)

    async def _closest_reply(self, flight: Flight) -> tuple[Exchange, Examination] | None:
        """The gateway passed on the reply to one of the attempts, and most likely to the last."""
        near, allow, results = flight.flow.exchange, self.route.allowances, []
        for attempt in [*reversed(flight.attempts), *reversed(flight.attempts_of_twins)]:
            with suppress(TimeoutError):
                await asyncio.wait_for(attempt.ended.wait(), _LAST_BYTES_SECONDS)
            if attempt.ended.is_set() and (flow := attempt.flow).has_reply:
                await flow.read_reply(off_loop_if_large)
                far, size = flow.exchange, flow.size_to_finish + flight.flow.size_to_finish
                compare = partial(examine_reply, far, near, allow, flow.was_broken_off)
                found = await off_loop_if_large(size, compare)
                failed_alone = far.has_failed and not near.has_failed
                rank = (failed_alone, found.verdict.severity, len(found.differences))
                results.append((rank, (far, found)))
                if not found.verdict.is_finding:
                    break
        return min(results, key=lambda result: result[0])[1] if results else None

    async def _judge(self, flight: Flight, attempt: Attempt) -> None:
        """If a tap is cancelled in here, the attempt is still unjudged, and is left to the next."""
        async with flight.judging:
            if attempt in flight.judged:
                return
            refusal = await flight.flow.gateway_sent(
                off_loop_if_large, attempt.flow, attempt.paired_by, attempt.examination
            )
            flight.judged.add(attempt)
        if refusal:
            attempt.refusal = refusal
            self._refused.add(attempt.flow.received.digests.sha256, refusal.again())


class Brackets:
    """A proxy has one of these for as long as it runs."""

    def __init__(self, config: Config, store: str | None, log: Log) -> None:
        self._limits = config.limits
        self._all: dict[str, Bracket] = {}

    def of(self, route: Route) -> Bracket:
        return self._all.setdefault(route.name, Bracket(route, self._limits))

    async def close(self) -> None:
        self._all.clear()


def _unverified(flow: Flow, reason: str) -> None:
    flow.judge("gateway", "request", Examination(Verdict.UNVERIFIED, reason=reason))


def _is_a_loop(owner: Flight, attempt: Attempt) -> bool:
    digests = attempt.flow.received.digests
    copies = [a for a in owner.arrivals if a.is_certain or a.flow.received.digests == digests]
    return len(copies) > _MOST_OPEN_ATTEMPTS or len(owner.arrivals) > _MOST_OPEN_GUESSES
