"""What the two taps tell each other: a flight, its attempts, and what the far tap saw of each."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from ...integrity.diff.allowances import Allowances
from ...integrity.diff.compare import Examination
from ...integrity.verdicts import Verdict
from ..exchange import Exchange
from ..http.headers import Headers
from ..pipeline.flow import Flow
from ..pipeline.pipeline import AlteredHeaders
from ..vocabulary import PairedBy
from .pairing import GatewayRequest

ABANDONED_SECONDS = 900
"""A gateway may still send a request on for this long after its client has gone."""

LONGEST_PAUSE_SECONDS = 1


class ReplyStart(msgspec.Struct, frozen=True):
    """What the first bytes of a reply show of it, as digests. Each is empty if they do not tell."""

    reply_id: str = ""
    said: str = ""
    is_a_failure: bool = False
    is_a_stream: bool = False


class Attempt(msgspec.Struct, frozen=True, kw_only=True):
    """One request that a gateway sent on. It quotes no payload."""

    id: str
    started: float
    route: str
    upstream: str
    path: str
    model: str | None
    digest: str

    flights: tuple[str, ...]
    """The one that it was given to, and then its twins, any of which may really have made it."""

    paired_by: PairedBy
    distance: int
    verdict: Verdict
    changes: int

    revision: int = 0
    refused: tuple[str, str] | None = None  # The far tap's reason and message.
    status: int | None = None
    opening: ReplyStart = ReplyStart()
    calls: tuple[str, ...] = ()  # Digests of the tool calls that its stream has completed.
    altered_headers: AlteredHeaders = ()
    has_ended: bool = False
    is_cut: bool = False

    @property
    def is_shared(self) -> bool:
        return len(self.flights) > 1

    @property
    def is_certain(self) -> bool:
        """Otherwise it is a guess, and may be a similar request of somebody else's."""
        return self.paired_by in ("header", "bytes") or not self.verdict.is_finding

    @property
    def is_doubtful(self) -> bool:
        """Such a guess counts only if the client got its reply."""
        is_unlike = self.paired_by == "words" or self.verdict is Verdict.CORRUPTED
        return is_unlike and not self.is_certain

    @property
    def is_plain(self) -> bool:
        """Say whether it can be taken for its flight's own without a look at its reply."""
        return not (self.is_doubtful or self.is_shared)

    @property
    def misfit(self) -> tuple[int, ...]:
        """Of two attempts, the one with less of this is likelier to be a flight's own."""
        if self.paired_by == "header":
            return (-1,)
        if self.verdict is Verdict.CORRUPTED:
            return 1, self.distance
        return 0, self.distance, self.verdict.severity, self.changes

    @property
    def has_an_answer(self) -> bool:
        return bool(self.refused or self.status or self.has_ended)

    @property
    def has_failed(self) -> bool:
        """Say whether the gateway has a reason to try again."""
        has_no_reply = self.has_ended and self.status is None
        return bool(self.refused) or (self.status or 0) >= 400 or self.is_cut or has_no_reply

    def outranks(self, guess: "Attempt") -> bool:
        """A gateway does not change a request and send it again unless a better try has failed."""
        if guess.is_certain or self.misfit >= guess.misfit:
            return False
        is_a_rival_guess = self.verdict is Verdict.CORRUPTED and not self.is_certain
        if is_a_rival_guess and self.route != guess.route:  # Translation adds to the distance.
            return False
        # A gateway may pass the header to some providers and not to others.
        has_lost_the_header = self.paired_by == "header" and self.route == guess.route
        return not self.has_failed or self.started > guess.started or has_lost_the_header


class FarView(NamedTuple):
    """All that a far tap has seen of an attempt so far."""

    exchange: Exchange
    headers: Headers
    was_broken_off: bool
    examination: Examination | None = None  # Of the request. It does not pass between replicas.


@dataclass(eq=False)
class Flight:
    """A request that was sent to a gateway, by this replica or by another."""

    id: str
    gateway: str
    request: GatewayRequest
    allow: Allowances
    blocks: bool  # It keeps the allowances and the mode that were in force when it began.

    is_remote: bool = False
    secret: bytes = b""  # Between replicas, it seals the bodies.
    is_over: bool = False  # The client has had all that it will get.
    is_abandoned: bool = False  # It is over, but the gateway may still send it on.

    taken: frozenset[str] | None = None
    """Once it is judged, these are the attempts that need no record of their own."""

    refusals: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """By a body's digest, for a gateway that retries after its client has gone."""

    attempts: dict[str, Attempt] = field(default_factory=dict)
    given: dict[str, Attempt] = field(default_factory=dict)  # Those that no twin was given.
    views: dict[str, FarView] = field(default_factory=dict)
    news: asyncio.Event = field(default_factory=asyncio.Event)

    def note(self, attempt: Attempt) -> None:
        if (known := self.attempts.get(attempt.id)) and known.revision >= attempt.revision:
            return
        self.attempts[attempt.id] = attempt
        if attempt.flights[0] == self.id:
            self.given[attempt.id] = attempt
        self.wake()

    def wake(self) -> None:
        self.news.set()
        self.news.clear()


def unverified(flow: Flow, reason: str) -> None:
    flow.judge("gateway", "request", Examination(Verdict.UNVERIFIED, reason=reason))


class Patience:
    """Another replica cannot wake this one, so a wait also ends by itself, ever less often."""

    def __init__(self, seconds: float, first_pause: float = 0.001) -> None:
        self._clock = asyncio.get_running_loop().time
        self._deadline, self._pause = self._clock() + seconds, first_pause

    async def waits_for(self, flight: Flight) -> bool:
        """Return False once the time is up."""
        if (left := self._deadline - self._clock()) <= 0:
            return False
        with suppress(TimeoutError):
            async with asyncio.timeout(min(left, self._pause)):
                await flight.news.wait()
        self._pause = min(1.5 * self._pause, LONGEST_PAUSE_SECONDS)
        return True
