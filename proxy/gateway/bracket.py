"""Both sides of one gateway: the requests in flight through it, and the verdicts on its hop."""

import asyncio
from contextlib import suppress
from functools import partial

from ...integrity import content_encoding
from ...integrity.cache import Cache
from ...integrity.dialects.endpoint import Endpoint
from ...integrity.diff.examination import Examination
from ...integrity.diff.similarity import Texts
from ...integrity.digests import digest
from ...integrity.errors import InputError
from ...integrity.verdicts import Verdict
from ..config.settings import Limits
from ..exchange import Capture, Exchange
from ..http.headers import EXCHANGE, Headers, encoding_of
from ..http.refusals import Refusal
from ..pipeline.pipeline import Pipeline
from ..routes import Route
from ..server.relay import Relay
from ..threads import off_loop_if_large
from .comparing import examine_reply, examine_request
from .pairing import Attempt, Flight, pair

_LAST_BYTES_SECONDS = 5
"""A gateway may answer in full while its own call is still open."""

_MOST_OPEN_ATTEMPTS = 16
"""For one request. A gateway that hedges makes a few, and a loop makes them without end."""
_LOOP = "the request keeps coming back: the route's upstream leads to its own gateway"


class Bracket:
    def __init__(self, route: Route, pipeline: Pipeline, limits: Limits) -> None:
        self.route, self._pipeline, self._limits = route, pipeline, limits
        self._flights: dict[Flight, None] = {}
        self._refused = Cache[Refusal](1_000)

    def depart(self, exchange: Exchange, headers: Headers, body: bytes) -> Flight:
        """Register a request that is about to go to the gateway."""
        assert exchange.endpoint
        if len(self._flights) >= self._limits.awaiting_pairing:
            message = "too many requests are inside the gateway (limits.awaiting_pairing)"
            raise Refusal("too-many", message, 503)
        plain = exchange.requests["hopdiff"].body or body
        texts = Texts(plain, exchange.endpoint)
        flight = Flight(exchange, exchange.endpoint, headers, plain, texts)
        self._flights[flight] = None
        headers[EXCHANGE] = exchange.id
        return flight

    async def arrive(
        self, stray: Exchange, endpoint: Endpoint, headers: Headers, body: bytes, relay: Relay
    ) -> Attempt | None:
        """Pair and judge what the gateway sent on. Without a pair, it is the exchange `stray`."""
        flights, named = list(self._flights), headers.get(EXCHANGE)

        def find() -> tuple[Capture, list[Flight], Attempt | None]:
            capture = Capture(digest(body), body)
            with suppress(InputError):
                plain = content_encoding.decode(body, encoding_of(headers), self._limits.body_bytes)
                capture = capture._replace(body=plain)
            assert capture.body is not None
            if not (found := pair(flights, named, capture.body, endpoint)):
                return capture, [], None
            examination = examine_request(
                found.twins[0], capture.body, endpoint, stray.path, headers, self.route.allowances
            )
            attempt = Attempt(
                found.twins[0].exchange.id, stray, endpoint, capture, relay, found.by, examination
            )
            return capture, list(found.twins), attempt

        size = len(body) + sum(len(flight.body) for flight in flights)
        capture, twins, attempt = await off_loop_if_large(size, find)
        if attempt is None:
            self._unpaired(stray, capture)
            return None
        owner = min(twins, key=lambda flight: len(flight.attempts))
        for twin in twins:
            (twin.attempts if twin is owner else twin.attempts_of_twins).append(attempt)
        await off_loop_if_large(len(body), lambda: self._judge(owner.exchange, attempt))
        if sum(not earlier.ended.is_set() for earlier in owner.attempts) > _MOST_OPEN_ATTEMPTS:
            attempt.refusal = Refusal("loop", _LOOP)
        return attempt

    async def answered(self, flight: Flight, status: int) -> None:
        """Settle the request's verdict. Raises the far tap's `Refusal`, if there was one."""
        if not flight.attempts and flight.attempts_of_twins:
            flight.attempts.append(adopted := flight.attempts_of_twins.pop())
            await off_loop_if_large(len(flight.body), lambda: self._judge(flight.exchange, adopted))
        suspects = flight.attempts + flight.attempts_of_twins * (status >= 400)
        if refusal := next((attempt.refusal for attempt in suspects if attempt.refusal), None):
            raise refusal
        if not flight.attempts:
            reason = "no request from the gateway paired with it: a cache hit, a refusal, or a"
            reason += " gateway that does not send to gateway_returns_to"
            unverified = Examination(Verdict.UNVERIFIED, reason=reason)
            self._pipeline.judge(flight.exchange, "gateway", unverified)

    async def land(self, flight: Flight, delivered: Relay) -> None:
        """Compare the reply, once it has been delivered or has failed."""
        del self._flights[flight]
        exchange = flight.exchange
        exchange.attempts = len(flight.attempts)
        if not delivered.copy or delivered.cut_by_fault:
            return
        if (
            delivered.client_left
            and not (await off_loop_if_large(delivered.copy.size, delivered.copy.read)).ended
        ):
            return
        if found := await self._closest_reply(flight, delivered):
            attempt, examination = found
            assert attempt.relay.copy
            exchange.cut = exchange.cut or attempt.relay.cut
            copies = attempt.relay.copy, delivered.copy
            await off_loop_if_large(
                copies[0].size, lambda: self._pipeline.replied(exchange, *copies, examination)
            )

    async def _closest_reply(
        self, flight: Flight, delivered: Relay
    ) -> tuple[Attempt, Examination] | None:
        """The gateway passed on the reply to one of the attempts, most likely the last."""
        assert delivered.copy
        results = []
        for attempt in [*reversed(flight.attempts), *reversed(flight.attempts_of_twins)]:
            with suppress(TimeoutError):
                await asyncio.wait_for(attempt.ended.wait(), _LAST_BYTES_SECONDS)
            if attempt.ended.is_set() and attempt.relay.copy:
                allow = self.route.allowances
                size = attempt.relay.copy.size + delivered.copy.size
                found = await off_loop_if_large(
                    size, partial(examine_reply, attempt, delivered, flight.endpoint, allow)
                )
                failed_alone = attempt.relay.copy.status >= 400 > delivered.copy.status
                results.append(
                    (failed_alone, found.verdict.severity, len(found.differences), attempt, found)
                )
                if not found.verdict.is_finding:
                    break
        return min(results, key=lambda result: result[:3])[3:] if results else None

    def _judge(self, exchange: Exchange, attempt: Attempt) -> None:
        earlier = exchange.hops.get(("gateway", "request"))
        if earlier is None or earlier.verdict.severity < attempt.examination.verdict.severity:
            exchange.requests["gateway"], exchange.paired_by = attempt.capture, attempt.paired_by
            exchange.far_path = attempt.far.path
            exchange.keys = (*exchange.keys, *attempt.far.keys)
        try:
            self._pipeline.judge(exchange, "gateway", attempt.examination)
        except Refusal as refusal:
            attempt.refusal = refusal
            self._refused.add(attempt.capture.digests.sha256, refusal.again())

    def _unpaired(self, stray: Exchange, capture: Capture) -> None:
        stray.requests["gateway"] = capture
        reason = "the gateway sent a request that pairs with none in flight"
        self._pipeline.judge(stray, "gateway", Examination(Verdict.UNVERIFIED, reason=reason))
        # A gateway may retry a refused request after its client has gone.
        if refusal := self._refused.get(capture.digests.sha256):
            raise refusal.again()
