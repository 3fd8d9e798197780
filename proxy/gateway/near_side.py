"""The near tap's part: tell which attempts were a flight's own, and judge the gateway by them.

The attempt whose reply the client got is the flight's source. A doubtful guess accuses nobody
unless it is the source, or failed on the way to it.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import NamedTuple

from ...integrity.diff.compare import Examination
from ...integrity.verdicts import Verdict, worst
from ..exchange import Ending
from ..http.headers import AnyHeaders
from ..http.refusals import Refusal, corrupted_reply
from ..pipeline.pipeline import ClientFlow
from ..threads import off_loop_if_large
from ..vocabulary import Tried
from .board import Board
from .comparing import examine_reply, examine_request
from .flights import Attempt, FarView, Flight, Patience, ReplyStart, unverified
from .pairing import GatewayRequest
from .sources import ReplyMatcher, have_one_id, opening_in, opening_of

_LAST_BYTES_SECONDS = 5
"""An attempt gets this long to end, because a gateway may answer while its own call is open."""

_RULING_SECONDS = 2
"""It gets only this long if the client is kept waiting."""

_CALL_SECONDS = 0.5

_NOT_THE_GATEWAYS_DOING = (Ending.CLIENT_LEFT, Ending.CUT_BY_FAULT, Ending.SHUTDOWN)

_NEVER_SENT_ON = (
    "no request from the gateway paired with it: a cache hit, a refusal, or a gateway that does not"
    " send to gateway_returns_to"
)
_UNCONFIRMED = "no request from the gateway could be confirmed as its own; it may be a cache hit"
OUT_OF_VIEW = "it may have passed another replica, and the database did not show that in time"
_STILL_OPEN = Examination(
    Verdict.UNVERIFIED, reason="the reply that the gateway passed on was not seen in time"
)
_NOT_ITS_REPLY = Examination(Verdict.UNVERIFIED, reason="the gateway answered from somewhere else")


class Source(NamedTuple):
    attempt: Attempt
    reply: Examination | None = None  # None if there is nothing to compare.


class NearSide:
    """The tap calls `answered` or `refusal`, in block mode `ruling`, and always `judge`."""

    def __init__(
        self, flow: ClientFlow, flight: Flight, board: Board, matcher: ReplyMatcher
    ) -> None:
        self.flow, self.flight, self._board, self._matcher = flow, flight, board, matcher
        self._presumed: Attempt | None = None  # The source, as far as the reply's start shows it.
        self._got, self._has_failed, self._sees_all = ReplyStart(), False, True
        self._status: int | None = None
        self._judged: dict[str, Verdict] = {}
        self._alerting: asyncio.Task[None] | None = None
        self._deciding: asyncio.Task[Source | None] | None = None

    async def answered(
        self, status: int, headers: AnyHeaders, first_bytes: Callable[[], Awaitable[bytes]]
    ) -> None:
        """The gateway has begun to answer. Raises the far tap's `Refusal`, if there was one."""
        assert self.flow.endpoint
        self._status, self._has_failed = status, status >= 400
        await self._look()
        attempts = self._contenders()
        if not any(a.has_an_answer for a in attempts) or not all(a.is_plain for a in attempts):
            self._got = opening_in(await first_bytes(), headers, self.flow.endpoint)
            self._has_failed |= self._got.is_a_failure
            if not any(a.has_an_answer and not a.has_failed for a in attempts):
                await self._look()  # Some gateways send their headers before they call on.
        if refusal := self._presume():
            raise refusal
        if damaged := [a for a in self._by_header() if a.verdict is Verdict.CORRUPTED]:
            self._alerting = asyncio.create_task(self._judge_requests(damaged))

    async def refusal(self) -> Refusal | None:
        """The gateway hung up. If the far tap refused it, that is the real cause."""
        self._has_failed = True
        await self._look()
        return self._presume()

    async def has_seen(self, calls: Sequence[str]) -> bool:
        """Return False to keep a stream's tool calls back until `ruling`."""
        patience = Patience(_CALL_SECONDS)
        while not self._have_made(calls):
            await self._look()
            answering = [a for a in self._contenders() if a.status and not a.has_failed]
            if self._have_made(calls) or not (answering and self._sees_all):
                break
            if all(a.has_ended for a in answering) or not await patience.waits_for(self.flight):
                return False
        return True

    async def ruling(self) -> Refusal | None:
        """The reply has ended, and its last bytes are still held back."""
        source = await self._decided(_RULING_SECONDS)
        if source and source.attempt.refused:
            return self._refusal_of(source.attempt)
        if source and source.reply and source.reply.verdict is Verdict.CORRUPTED:
            describe = partial(source.reply.comparison, self.flow.exchange.keys)
            found = await off_loop_if_large(self.flow.size_to_finish, describe)
            return corrupted_reply(self.flow.id, found)
        return None

    async def judge(self) -> None:
        """The flow has ended. Give it the gateway's hop, and say which attempts that covers."""
        flow, flight, own = self.flow, self.flight, list[Attempt]()
        try:
            source = await self._decided(_LAST_BYTES_SECONDS)
            if self._alerting:
                await self._alerting
            # It has come out after all, and must not compete with its conversation's next turn.
            flight.is_abandoned &= not source or self._has_failed
            first = [flight.attempts[source.attempt.id]] if source else []
            others = [
                a for a in flight.given.values() if not (source and a.id == source.attempt.id)
            ]
            own = first + [a for a in others if self._is_its_own(a, source)]
            await self._judge_requests(own)
            flow.gateway_tried(
                [_tried(a, self._judged[a.id], a in first) for a in sorted(own, key=_start_of)]
            )
            if not own:
                cause = _UNCONFIRMED if flight.attempts else _NEVER_SENT_ON
                unverified(flow, cause if self._sees_all else OUT_OF_VIEW)
            elif self._is_comparable and (found := source.reply if source else _NOT_ITS_REPLY):
                view = source and flight.views.get(source.attempt.id)
                await flow.gateway_replied(off_loop_if_large, view and view.exchange, found)
        finally:
            # Such an attempt is some twin's, even if two of them could not tell which is whose.
            bodies, shared = (
                {a.digest for a in own},
                [a for a in flight.attempts.values() if a.is_shared],
            )
            of_twins = [a for a in shared if not a.is_doubtful or a.digest in bodies]
            flight.taken = frozenset(attempt.id for attempt in [*own, *of_twins])
            flight.refusals = {a.digest: a.refused for a in own if a.refused}
            flight.views.clear()
            flight.wake()

    @property
    def _is_comparable(self) -> bool:
        return self.flow.has_reply and self.flow.exchange.ending not in _NOT_THE_GATEWAYS_DOING

    async def _look(self) -> None:
        self._sees_all = await self._board.refresh([self.flight])

    def _have_made(self, calls: Sequence[str]) -> bool:
        return any(set(calls) <= set(attempt.calls) for attempt in self.flight.attempts.values())

    def _by_header(self) -> list[Attempt]:
        return [a for a in self.flight.given.values() if a.paired_by == "header"]

    def _is_outranked(self, guess: Attempt) -> bool:
        # Among twins, a better attempt that ended otherwise than this flight is another's.
        rivals = (a for a in self.flight.given.values() if self._may_be_its_source(a))
        return any(attempt.outranks(guess) for attempt in rivals)

    def _may_be_its_source(self, attempt: Attempt) -> bool:
        is_told_apart = attempt.is_shared and attempt.has_an_answer and not attempt.is_cut
        return not is_told_apart or attempt.has_failed == self._has_failed

    def _contenders(self) -> list[Attempt]:
        """Return those that may be the source, the likeliest first."""

        def unlikelihood(attempt: Attempt) -> tuple[object, ...]:
            has_its_id = have_one_id(attempt.opening, self._got)
            is_a_twins = attempt.id not in self.flight.given
            ends_otherwise = attempt.has_failed != self._has_failed
            return ends_otherwise, not has_its_id, is_a_twins, attempt.misfit, -attempt.started

        possible = filter(self._may_be_its_source, self.flight.attempts.values())
        return sorted(
            (a for a in possible if a.is_shared or not self._is_outranked(a)), key=unlikelihood
        )

    def _presume(self) -> Refusal | None:
        """Choose the verdict that the reply's headers give, and return the refusal that is due."""
        answered = [a for a in self._contenders() if a.has_an_answer or not a.is_doubtful]
        refused = self._refused_among(answered)
        self._presumed = refused or next(filter(self._opens_like_the_reply, answered), None)
        verdict = self._presumed.verdict if self._presumed else Verdict.UNVERIFIED
        if self._presumed:
            self._count_headers_of(self._presumed)
        self.flow.verdict_to_come = worst([verdict, *(a.verdict for a in self._by_header())])
        return self._refusal_of(refused) if refused else None

    def _opens_like_the_reply(self, attempt: Attempt) -> bool:
        if not attempt.is_doubtful:
            return True
        if self._has_failed:
            return attempt.has_failed and attempt.status == self._status
        return self._matcher.open_alike(attempt, self.flow.exchange, self._got)

    def _refused_among(self, attempts: Sequence[Attempt]) -> Attempt | None:
        """A refusal does not undo the answer to a sound attempt, such as a fallback's."""
        if self._has_failed:
            return next((a for a in attempts if a.refused and not self._is_outranked(a)), None)
        if any(not a.has_failed and a.verdict is not Verdict.CORRUPTED for a in attempts):
            return None
        return next((a for a in attempts if a.refused and a.is_certain), None)

    def _refusal_of(self, attempt: Attempt) -> Refusal:
        assert attempt.refused
        reason, message = attempt.refused
        return Refusal(reason, self.flow.exchange.label(message))

    def _decided(self, seconds: float) -> Awaitable[Source | None]:
        """It is decided once, so that the record says what block mode acted on."""
        if self._deciding is None:
            near, self.flight.is_over = self.flow.exchange, True
            # The gateway may still send it on, and that must not pass for a near twin's attempt.
            self.flight.is_abandoned = self._presumed is None or near.has_failed
            self._deciding = asyncio.create_task(self._find_source(Patience(seconds)))
        return asyncio.shield(self._deciding)

    async def _find_source(self, patience: Patience) -> Source | None:
        await self.flow.read_reply(off_loop_if_large)
        if not (self._presumed and self._presumed.has_ended and not self._presumed.has_failed):
            await self._look()
        presumed = self._presumed and self.flight.attempts[self._presumed.id]
        if not self._is_comparable:
            return Source(presumed) if presumed else None
        self._got = opening_of(self.flow.exchange.delivered, self.flow.endpoint)
        self._has_failed = self.flow.exchange.has_failed or self._got.is_a_failure
        if refused := self._refused_among(self._contenders()):
            return Source(refused)
        # What the gateway said cannot have come from a guess that has no answer yet.
        pending = {a.id for a in self._contenders() if a.has_an_answer or a.is_plain}
        found: list[Source] = []
        while pending:
            for attempt in [a for a in self._contenders() if a.id in pending and a.has_ended]:
                if (view := await self._board.view_of(attempt, self.flight)) is None:
                    continue
                pending.remove(attempt.id)
                found += filter(None, [source := await self._as_source(attempt, view)])
                if source and self._is_beyond_doubt(source, pending):
                    return source
            if not (pending and self._sees_all and await patience.waits_for(self.flight)):
                break
            await self._look()
        if best := min(found, key=self._misfit_of, default=None):
            sees_twins = self._sees_all and self._board.was_whole_since(self.flow.exchange.started)
            # With fewer attempts than twins, this flight may be the one that the cache answered.
            has_its_own = len(self.flight.attempts) >= len(best.attempt.flights)
            is_sure = best.attempt.paired_by == "header" or (sees_twins and has_its_own)
            is_open = bool(pending) or not is_sure
            is_weak = is_open and not have_one_id(best.attempt.opening, self._got)
            return best._replace(reply=_STILL_OPEN) if is_weak and _is_a_finding(best) else best
        return Source(presumed, _STILL_OPEN) if presumed and presumed.id in pending else None

    async def _as_source(self, attempt: Attempt, view: FarView) -> Source | None:
        far, near = view.exchange, self.flow.exchange
        if far.given is None:
            is_passed_on = not attempt.is_doubtful or (near.status or 0) >= 500
            return Source(attempt) if self._has_failed and is_passed_on else None
        compare = partial(examine_reply, far, near, self.flight.allow, view.was_broken_off)
        size = len(far.given.capture.body or b"") + self.flow.size_to_finish
        found = await off_loop_if_large(size, compare)
        if not self._matcher.is_the_source(attempt, far, near, self._got, found.verdict):
            return None
        if found.verdict.severity < Verdict.UNVERIFIED.severity:
            self._matcher.learn(attempt, near, self._got)
        return Source(attempt, found)

    def _is_beyond_doubt(self, source: Source, pending: set[str]) -> bool:
        """Say whether no other attempt need be compared, or waited for."""
        if source.reply is None or source.reply.verdict.severity >= Verdict.UNVERIFIED.severity:
            return False
        return (
            have_one_id(source.attempt.opening, self._got) or not pending & self.flight.given.keys()
        )

    def _misfit_of(self, source: Source) -> tuple[bool, int, int]:
        found = source.reply or _NOT_ITS_REPLY
        has_failed_alone = source.attempt.has_failed and not self._has_failed
        return has_failed_alone, found.verdict.severity, found.size

    def _is_its_own(self, attempt: Attempt, source: Source | None) -> bool:
        """It was given to this flight, and is not its source."""
        is_sound = attempt.verdict is not Verdict.CORRUPTED
        if source is None:
            has_no_reply_to_tell_by = is_sound and not self._is_comparable
            return attempt.is_certain or (
                has_no_reply_to_tell_by and not self._is_outranked(attempt)
            )
        if attempt.has_failed:
            return attempt.is_certain or is_sound or source.attempt.verdict is Verdict.CORRUPTED
        return attempt.is_certain and not attempt.is_shared

    async def _judge_requests(self, attempts: Sequence[Attempt]) -> None:
        for attempt in [a for a in attempts if a.id not in self._judged]:
            self._judged[attempt.id] = attempt.verdict
            view = await self._board.view_of(attempt, self.flight)
            if view is None:
                verdict = Verdict.CORRUPTED if attempt.refused else Verdict.UNVERIFIED
                self.flow.judge("gateway", "request", Examination(verdict, reason=OUT_OF_VIEW))
                continue
            # A twin may differ in its settings, and the far tap compared only one of them.
            found = (not attempt.is_shared and view.examination) or await self._examined(view)
            self._judged[attempt.id] = found.verdict
            await self.flow.gateway_sent(off_loop_if_large, view.exchange, attempt.paired_by, found)
            self._count_headers_of(attempt)

    def _count_headers_of(self, attempt: Attempt) -> None:
        for direction, names in attempt.altered_headers:
            self.flow.headers_altered(direction, names)

    async def _examined(self, view: FarView) -> Examination:
        far, flight = view.exchange, self.flight
        body = far.requests["gateway"].body
        assert far.endpoint and body is not None
        came = GatewayRequest(None, far.endpoint, body, far.path, view.headers)
        compare = partial(examine_request, flight.request, came, flight.allow)
        return await off_loop_if_large(len(body) + len(flight.request.body), compare)


def _is_a_finding(source: Source) -> bool:
    return source.reply is not None and source.reply.verdict.is_finding


def _start_of(attempt: Attempt) -> float:
    return attempt.started


def _tried(attempt: Attempt, verdict: Verdict, is_the_source: bool) -> Tried:
    return Tried(
        attempt.route,
        attempt.upstream,
        attempt.path,
        attempt.model,
        attempt.status,
        verdict,
        attempt.paired_by,
        refused=bool(attempt.refused),
        answered=is_the_source and not attempt.has_failed,
    )
