"""A bracket holds the requests in flight through one gateway, and judges that gateway's hop.

For each request the near tap calls `track`, `settle_request` and `settle_reply`, in that order. The
far tap calls `pair_attempt` for whatever the gateway sends on, which may be never or many times.
"""

import asyncio
from contextlib import suppress
from functools import partial

from ...integrity.cache import Cache
from ...integrity.diff.examination import Examination
from ...integrity.diff.similarity import Texts
from ..config.settings import Limits
from ..exchange import Ending
from ..http.headers import EXCHANGE
from ..http.refusals import Refusal
from ..pipeline.client_flow import ClientFlow
from ..pipeline.gateway_flow import GatewayFlow
from ..routes import Route
from ..threads import off_loop_if_large
from .comparing import examine_reply, examine_request, has_failed
from .in_flight import Attempt, Flight, first_refusal
from .pairing import Pair, pair

_LAST_BYTES_SECONDS = 5
"""An attempt gets this long to end, because a gateway may answer while its own call is open."""

_MOST_OPEN_ATTEMPTS = 16
"""A gateway that hedges makes a few attempts at one request, and a loop makes them without end."""

_LOOP = "the request keeps coming back: the route's upstream leads to its own gateway"
_NEVER_SENT_ON = (
    "no request from the gateway paired with it: a cache hit, a refusal, or a gateway that does not"
    " send to gateway_returns_to"
)


class Bracket:
    def __init__(self, route: Route, limits: Limits) -> None:
        self.route, self._limits = route, limits
        self._flights: dict[Flight, None] = {}
        self._refused = Cache[Refusal](1_000)

    def track(self, flow: ClientFlow, body: bytes) -> Flight:
        """Register a request that is about to go to the gateway. Raises `Refusal`."""
        assert flow.endpoint
        if len(self._flights) >= self._limits.awaiting_pairing:
            message = "too many requests are inside the gateway (limits.awaiting_pairing)"
            raise Refusal("too-many", message, 503)
        plain = flow.sent.body or body
        flight = Flight(flow, flow.endpoint, plain, Texts(plain, flow.endpoint))
        self._flights[flight] = None
        flow.headers[EXCHANGE] = flow.id
        return flight

    async def pair_attempt(self, far: GatewayFlow) -> Attempt | None:
        """Pair and judge what the gateway sent on. Without a pair, it is an exchange of its own.

        An attempt that must not go on has a `refusal`. An unpaired request raises one instead.
        """
        flights, body, endpoint = list(self._flights), far.received.body, far.endpoint
        assert body is not None and endpoint

        def find() -> tuple[Pair, Examination] | None:
            found = pair(flights, far.named_exchange, body, endpoint)
            return found and (found, examine_request(found.twins[0], far, self.route.allowances))

        size = len(body) + sum(len(flight.body) for flight in flights)
        if (paired := await off_loop_if_large(size, find)) is None:
            self._leave_unpaired(far)
            return None
        (twins, paired_by), examination = paired
        owner = min(twins, key=lambda flight: len(flight.attempts))
        attempt = Attempt(far, owner.flow, paired_by, examination)
        for twin in twins:
            (twin.attempts if twin is owner else twin.attempts_of_twins).append(attempt)
        await self._judge(owner, attempt)
        if sum(not earlier.ended.is_set() for earlier in owner.attempts) > _MOST_OPEN_ATTEMPTS:
            attempt.refusal = Refusal("loop", _LOOP)
        return attempt

    async def settle_request(self, flight: Flight, status: int) -> None:
        """The gateway has begun to answer. Raises the far tap's `Refusal`, if there was one."""
        if not flight.attempts and flight.attempts_of_twins:
            flight.attempts.append(adopted := flight.attempts_of_twins.pop())
            await self._judge(flight, adopted)
        twins_refusal = first_refusal(flight.attempts_of_twins) if status >= 400 else None
        if refusal := flight.refusal or twins_refusal:
            raise refusal
        if not flight.attempts:
            flight.flow.unverified_at_gateway(_NEVER_SENT_ON)

    async def settle_reply(self, flight: Flight) -> None:
        """The client's flow has ended. Compare its reply, if it got all that the gateway gave."""
        del self._flights[flight]
        flow = flight.flow
        ending = await off_loop_if_large(flow.reply_size, lambda: flow.ending)
        # In these cases it was not the gateway that cut the reply short.
        if not flow.has_reply or ending in (
            Ending.CLIENT_LEFT,
            Ending.CUT_BY_FAULT,
            Ending.SHUTDOWN,
        ):
            return
        if closest := await self._closest_reply(flight):
            await off_loop_if_large(closest[0].reply_size, lambda: flow.gateway_replied(*closest))

    async def _closest_reply(self, flight: Flight) -> tuple[GatewayFlow, Examination] | None:
        """The gateway passed on the reply to one of the attempts, and most likely to the last."""
        near, results = flight.flow, []
        for attempt in [*reversed(flight.attempts), *reversed(flight.attempts_of_twins)]:
            with suppress(TimeoutError):
                await asyncio.wait_for(attempt.ended.wait(), _LAST_BYTES_SECONDS)
            if attempt.ended.is_set() and (far := attempt.flow).has_reply:
                compare = partial(examine_reply, far, near, self.route.allowances)
                found = await off_loop_if_large(far.reply_size + near.reply_size, compare)
                failed_alone = has_failed(far) and not has_failed(near)
                rank = (failed_alone, found.verdict.severity, len(found.differences))
                results.append((rank, (far, found)))
                if not found.verdict.is_finding:
                    break
        return min(results, key=lambda result: result[0])[1] if results else None

    async def _judge(self, flight: Flight, attempt: Attempt) -> None:
        judge = partial(
            flight.flow.gateway_sent, attempt.flow, attempt.paired_by, attempt.examination
        )
        try:
            await off_loop_if_large(len(flight.body), judge)
        except Refusal as refusal:
            attempt.refusal = refusal
            self._refused.add(attempt.flow.received.digests.sha256, refusal.again())

    def _leave_unpaired(self, far: GatewayFlow) -> None:
        far.unverified_at_gateway("the gateway sent a request that pairs with none in flight")
        # A gateway may retry a refused request after its client has gone.
        if refusal := self._refused.get(far.received.digests.sha256):
            raise refusal.again()
