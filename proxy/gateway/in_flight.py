"""Keep track of the requests that are inside a gateway, and its attempts to send each one on."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ...integrity.diff.examination import Examination
from ...integrity.verdicts import Verdict
from ..exchange import PairedBy
from ..http.refusals import Refusal
from ..pipeline.client_flow import ClientFlow
from ..pipeline.gateway_flow import GatewayFlow
from .pairing import Request


@dataclass(eq=False)
class Attempt:
    """An attempt is one request that a gateway sent on, and what became of it.

    If it differs from its request, and no header vouches for the pairing, it is a guess until it is
    settled. It is then either confirmed, or disowned as somebody else's request.
    """

    flow: GatewayFlow

    flights: Sequence["Flight"]
    """The attempt was paired with the first of these, and the others are that one's twins."""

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
        status = self.flow.status
        is_over = self.ended.is_set() and (status is None or self.flow.ending.is_cut)
        return is_over or (status or 0) >= 400

    def disown(self) -> None:
        self.is_disowned = True
        self.settled.set()
        for flight in self.flights:
            flight.attempts = [other for other in flight.attempts if other is not self]
            flight.attempts_of_twins = [a for a in flight.attempts_of_twins if a is not self]

    async def is_an_exchange_of_its_own(self) -> bool:
        await self.settled.wait()
        return self.is_disowned


@dataclass(eq=False)
class Flight:
    """A flight is a request that was sent to a gateway and is not yet answered in full."""

    flow: ClientFlow
    request: Request

    attempts: list[Attempt] = field(default_factory=list)

    attempts_of_twins: list[Attempt] = field(default_factory=list)
    """These attempts were given to other requests with the same bytes.

    Nothing tells such twins apart, so any of these attempts may really belong to this request.
    """

    judged: set[Attempt] = field(default_factory=set)

    arrivals: list[Attempt] = field(default_factory=list)
    """These were paired with it and have not ended, whether or not they were disowned since."""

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
