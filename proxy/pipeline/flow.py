"""A flow is the state machine of one exchange. It does no I/O, and its driver only moves bytes.

    flow = pipeline.begin(route, method, path, query, headers)
    flow.request_body(body)             # what to send on; or `upload_data` for each chunk
    flow.reply_headers(status, headers) # the headers to deliver
    flow.reply_data(chunk)              # the bytes to deliver
    flow.reply_rest()                   # the bytes that were held back until the end
    flow.reply_end(how)                 # whether to break the connection
    flow.finish()                       # the frozen exchange, which goes on to the checks too

While `holds_the_whole_reply`, the headers wait too, and `answer_instead` may replace all of it.
While `holding`, calls wait for `release_calls`, and `withhold` may refuse the ended reply.
`refuse` and `reply_end` may come at any point before `finish`, and the first ending stands.

A step that may take long has a form for an event loop, such as `await flow.finish_on(workers)`.
Workers are given values and return values, and never see the flow. So only the loop changes it, and
the result of a step that was cancelled is simply dropped.
"""

import json
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterable, Sequence
from enum import Enum, auto
from functools import partial
from types import MappingProxyType
from typing import ClassVar, Protocol, TypeVar

from msgspec.structs import replace

from ...integrity.dialects.endpoint import Endpoint
from ...integrity.diff.compare import Examination
from ...integrity.edits import Written
from ...integrity.redaction import credentials_in, is_distinctive
from ...integrity.restoring.scope import Scope
from ...integrity.verdicts import Change, Comparison, Direction, Verdict, worst
from ..alerts import Alert, Alerts
from ..config.settings import Limits
from ..exchange import Ending, Exchange, Reply
from ..http import headers as http
from ..http.refusals import Answer, Refusal
from ..vocabulary import HopName, TapName
from . import early_alerts
from .held_reply import CallWatch, HeldReply, Watcher
from .replies import NOT_AS_DECLARED, ReplyCopy, RestoredReply

Result = TypeVar("Result")

_SOUND = Examination(Verdict.IDENTICAL)


class State(Enum):
    REQUEST = auto()
    AWAITING_REPLY = auto()
    REPLY = auto()
    ENDED = auto()
    READ = auto()  # The exchange has its replies, and its ending is corrected by what they say.
    FINISHED = auto()


_NEXT = {
    State.REQUEST: (State.AWAITING_REPLY, State.REPLY, State.ENDED),
    State.AWAITING_REPLY: (State.REPLY, State.ENDED),
    State.REPLY: (State.ENDED,),
    State.ENDED: (State.READ,),
    State.READ: (State.FINISHED,),
    State.FINISHED: (),
}
_OVER = (State.ENDED, State.READ, State.FINISHED)


class OutOfOrder(RuntimeError):
    """A driver called a step that cannot come now, which is a bug in that driver."""


class Workers(Protocol):
    async def __call__(self, size: int, work: Callable[[], Result]) -> Result:
        """Do work on that many bytes, on whichever thread suits."""


async def in_place(size: int, work: Callable[[], Result]) -> Result:
    return work()


def at_once(step: Coroutine[None, None, Result]) -> Result:
    """A step that works `in_place` never waits, so it needs no event loop."""
    try:
        step.send(None)
    except StopIteration as done:
        result: Result = done.value
        return result
    raise OutOfOrder("that step needs an event loop")


class Flow(ABC):
    """What both sides of a gateway share. `ClientFlow` and `GatewayFlow` add the request."""

    reply_taps: ClassVar[Sequence[TapName]]

    _stored_at: Endpoint | None = None
    """The request has no prompt, and its path names something that this API's server keeps."""

    _put_off: Callable[[], None] | None = None

    def __init__(
        self,
        exchange: Exchange,
        headers: http.AnyHeaders,
        limits: Limits,
        alerts: Alerts,
        on_finish: Callable[[Exchange], None],
    ) -> None:
        self.id, self.endpoint, self.state = exchange.id, exchange.endpoint, State.REQUEST

        self.exchange = exchange
        """All that is known so far. It is frozen, and each step puts a newer one here."""

        self.headers = http.end_to_end(headers)
        """The headers to send on. `request_body` brings them up to date."""

        self.restoring: RestoredReply | None = None
        """If there is one, a driver calls `reply_end` before it delivers the reply's last bytes."""

        self.must_hold = False  # If so, `reply_headers` sets `holding`, unless they are an error's.
        self.holding: HeldReply | None = None

        self.verdict_to_come: Verdict | None = None
        """The reply's headers count it, since they go out before the gateway's hop is recorded."""

        self._limits, self._alerts, self._on_finish = limits, alerts, on_finish
        self._clock = time.perf_counter()
        self._wants_websocket = "websocket" in headers.get("Upgrade", "").lower()
        self._copy: ReplyCopy | None = None
        self._cut_at: Callable[[bytes], int | None] | None = None
        self._has_said_why = False
        self._watcher: Watcher | None = None
        self._call_watch: CallWatch | None = None

    def admit(self) -> None:
        """Raises `Refusal` for a request that its headers alone rule out."""
        # On a 426, Codex falls back to POST at once. On other statuses it keeps trying.
        if self._wants_websocket:
            raise Refusal("websocket", "WebSockets cannot be checked; use HTTP", 426)

    @property
    def needs_whole_body(self) -> bool:
        """If this is false, the body is an upload of any size, and is relayed unread."""
        return self.endpoint is not None

    def request_body(self, body: bytes) -> bytes:
        outgoing = at_once(self.request_body_on(in_place, body))
        self.request_sent()
        return outgoing

    @abstractmethod
    async def request_body_on(self, workers: Workers, body: bytes) -> bytes:
        """Return the bytes to send on. Raises `Refusal`."""

    def request_sent(self) -> None:
        """Do what was put off, now that nobody waits for it. Any later step would do it too."""
        if work := self._put_off:
            self._put_off, failures = None, list[Alert]()
            with self._alerts.failing_open(self.exchange.subject, failures):
                work()
            self._add_alerts(failures)

    def upload_data(self, chunk: bytes) -> bytes:
        return chunk

    def watch_calls(self, watcher: Watcher) -> None:
        self._watcher = watcher

    async def with_reply_so_far(self, workers: Workers) -> Exchange:
        """Return the exchange as it would be if its reply ended here. The flow goes on."""
        assert self._copy
        exchange, reply = self.exchange, await workers(self._copy.size, self._copy.so_far().read)
        return replace(exchange, replies=MappingProxyType(dict.fromkeys(self.reply_taps, reply)))

    def reply_headers(self, status: int, headers: http.AnyHeaders) -> http.Headers:
        self._move(State.REPLY, status=status)
        headers = http.end_to_end(headers)
        stored_at = self._stored_at if 200 <= status < 300 else None
        limit = self._limits.reply_copy_bytes
        self._copy = ReplyCopy(status, headers, self.endpoint, limit, stored_at)
        if self._copy.is_a_stream:
            # With a length, the client would know that the end had come before it was checked.
            headers.popall("Content-Length", None)
        if self.endpoint and 200 <= status < 300:
            if self.must_hold:
                self.holding = HeldReply(self.exchange, headers, limit)
            elif self._watcher:
                self._call_watch = CallWatch(self.exchange, headers, limit, self._watcher)
        return headers

    def reply_data(self, chunk: bytes) -> bytes:
        """Return the bytes to deliver. Once the flow has ended there are none."""
        if self.has_ended:
            return b""
        chunk = self._copied(chunk)
        if self._call_watch:
            self._call_watch.feed(chunk)
        return self._past_the_restorer(self.holding.feed(chunk) if self.holding else chunk)

    def release_calls(self) -> bytes:
        """Return the bytes of the complete calls that are held, and of the text after them."""
        assert self.holding
        return self._past_the_restorer(self.holding.gate.release())

    @property
    def is_holding_back(self) -> bool:
        """While this is true, a driver calls `reply_stalled` if the next chunk is slow to come."""
        return self.restoring is not None and self.restoring.restorer.is_waiting

    @property
    def holds_the_whole_reply(self) -> bool:
        """If so, a driver should wait with the headers, since the answer may yet be an error."""
        if self.holding and self._copy and not self.holding.has_given_up:
            return not (self._copy.is_a_stream or self.holding.gate.has_events)
        return self.restoring is not None and not self.restoring.is_a_stream

    def reply_stalled(self) -> bytes:
        """Return as much as can be delivered of what is held back."""
        if self.has_ended or self.restoring is None:
            return b""
        return self._restored(self.restoring.release())

    def reply_rest(self) -> bytes:
        return at_once(self.reply_rest_on(in_place))

    async def reply_rest_on(self, workers: Workers, last: bytes = b"") -> bytes:
        """No more data comes after `last`. Return all that is still to be delivered."""
        if self.has_ended:
            return b""
        last = self._copied(last)
        if self.holding:
            last = self.holding.feed(last) + self.holding.close()
        if (restoring := self.restoring) is None:
            return last
        close = partial(restoring.close, last)
        # A restorer has state, so the flow lets go of it for as long as a worker has it.
        self.restoring = None
        self._note(stand_ins=frozenset(restoring.scope.stand_ins))
        rest = await workers(restoring.bytes_held + len(last), close)
        self.restoring = restoring
        return self._restored(rest)

    def answer_instead(self) -> Answer | None:
        """Return the error that the reply ended in, for a driver that has sent nothing of it."""
        if refusal := self.restoring and self.restoring.refusal:
            self._has_said_why = True
            return self.refuse(refusal)
        return None

    def reply_end(self, how: Ending) -> bool:
        return at_once(self.reply_end_on(in_place, how))

    async def reply_end_on(self, workers: Workers, how: Ending) -> bool:
        """Say whether to break the client's connection: SDKs take a clean close for an answer."""
        if not self.has_ended:
            self._end(how)
            # Without a length, only the reply itself shows a cut. And how a restored one was
            # written must be remembered before the client can send it back.
            may_be_cut = how is Ending.COMPLETE and not (self._has_length or self._stored_at)
            if self.restoring or may_be_cut:
                await self.read_reply(workers)
        return self.must_break

    @property
    def must_break(self) -> bool:
        is_refused = self.exchange.ending is Ending.REFUSED
        return (is_refused or self.was_broken_off) and not self._has_said_why

    def refuse(self, refusal: Refusal) -> Answer:
        """Return the answer to give. If the reply has begun, the driver breaks it off instead."""
        answer = refusal.answer(self.endpoint)
        if not self.has_ended:
            self._end(Ending.REFUSED, refusal=refusal.again(), status=answer.status)
        return answer._replace(headers=answer.headers | self._own_headers())

    def withhold(self, refusal: Refusal) -> Answer:
        """Refuse a reply that has ended. The exchange keeps it, as evidence."""
        answer = self.refuse(refusal)
        self._note(ending=Ending.REFUSED, refusal=refusal.again(), status=answer.status)
        return answer

    def break_off(self, refusal: Refusal) -> bytes:
        """Withhold the rest of a reply that has begun. Return the bytes to send in its place."""
        assert self.holding and self.endpoint
        if self.has_lost_its_upstream:
            return b""
        gate, writer = self.holding.gate, self.endpoint.dialect.writer
        self._has_said_why = gate.has_events and writer.sdk_raises_at_error_event
        return gate.error(json.loads(self.withhold(refusal).body))

    async def read_reply(self, workers: Workers) -> None:
        """Take an ended flow to `READ`, unless it is there already."""
        if self.state is not State.ENDED:
            return
        if self._copy is None:
            self._move(State.READ)
            return
        scope = self.restoring.scope if self.restoring and not self.restoring.refusal else None
        reply, written = await workers(self._copy.size, partial(_read, self._copy, scope))
        if self.state is State.ENDED:
            ending = _corrected(self.exchange.ending, reply)
            replies = MappingProxyType(dict.fromkeys(self.reply_taps, reply))
            self._move(State.READ, replies=replies, ending=ending, written=written)

    def finish(self) -> Exchange:
        return at_once(self.finish_on(in_place))

    async def finish_on(self, workers: Workers) -> Exchange:
        """Complete the exchange, and hand it on."""
        await self.read_reply(workers)
        self._move(
            State.FINISHED,
            feature_headers=http.feature_headers(self.headers),
            traceparent=self.headers.get("traceparent", ""),
            tracestate=tuple(self.headers.getall("tracestate", ())),
        )
        await self._settle(workers)
        exchange = self.exchange
        if exchange.ending is Ending.CUT_BY_FAULT:
            cut = Change("", "stream cut", Verdict.CORRUPTED)
            self.judge("hopdiff", "response", _SOUND.also(cut))
        # What a gateway did to a sound reply is on that gateway's hop.
        if exchange.given and exchange.given.belies_its_digest:
            self.judge("hopdiff", "response", _SOUND.also(http.DIGEST_MISMATCH))
        if exchange.cut:
            self.alert([Alert("stream.cut", exchange.cut, level="error")])
        if exchange.refusal:
            self.alert([early_alerts.refusal_alert(exchange.refusal)])
        if exchange.replies and exchange.has_failed:
            await self._note_keys_in_bodies(workers)
        self._on_finish(self.exchange)
        return self.exchange

    def judge(self, hop: HopName, direction: Direction, found: Examination) -> None:
        """It is for a verdict that is quick to describe. The worst on each hop is kept."""
        self._keep(early_alerts.hop_verdict(self.exchange, hop, direction, found, self._alerts))

    def headers_altered(self, direction: Direction, names: Sequence[str]) -> None:
        """The driver could not send these as they came. That adds to the verdict on the body."""
        self.request_sent()
        place: tuple[HopName, Direction] = ("hopdiff", direction)
        exchange = self.exchange
        changes = early_alerts.header_changes(exchange, direction, names)
        earlier = exchange.hops.get(place, Comparison(Verdict.IDENTICAL))
        if new := tuple(change for change in changes if change not in earlier.changes):
            verdict = worst([earlier.verdict, Verdict.ALTERED])
            both = replace(earlier, verdict=verdict, changes=earlier.changes + new)
            self._note(hops=MappingProxyType({**exchange.hops, place: both}))
            self.alert([early_alerts.header_alert(exchange, direction, new)])

    def alert(self, alerts: Iterable[Alert]) -> None:
        self._add_alerts(self._alerts.send_all(self.exchange.subject, alerts))

    @property
    def has_ended(self) -> bool:
        return self.state in _OVER

    @property
    def has_reply(self) -> bool:
        return self._copy is not None

    @property
    def was_broken_off(self) -> bool:
        """Say whether the client could see a cut. It cannot if it got the reply's full length."""
        ending = self.exchange.ending
        return ending.is_cut and not (ending is Ending.NO_TERMINAL_EVENT and self._has_length)

    @property
    def has_lost_its_upstream(self) -> bool:
        """Its client gets a broken connection and no refusal, so that it may try again."""
        return self.exchange.ending in (Ending.UPSTREAM_BROKE, Ending.UPSTREAM_SILENT)

    @property
    def size_to_finish(self) -> int:
        """The most bytes that a step of `finish` works on."""
        searched = self.exchange.bytes_held() if self.exchange.has_failed else 0
        return self._copy.size + searched if self._copy else 0

    @abstractmethod
    async def _settle(self, workers: Workers) -> None:
        """Add to the finishing exchange what only this side of a gateway knows."""

    @property
    def _has_length(self) -> bool:
        """Say whether the client was told one."""
        copy = self._copy
        return bool(copy and copy.has_length and not (copy.is_a_stream or self.restoring))

    def _copied(self, chunk: bytes) -> bytes:
        if self._copy is None:
            raise OutOfOrder("a reply's data cannot come before its headers")
        end = self._cut_at(chunk) if self._cut_at and chunk else None
        self._copy.add(chunk := chunk[:end])
        if end is not None:
            self._end(Ending.CUT_BY_FAULT)
        return chunk

    def _past_the_restorer(self, data: bytes) -> bytes:
        return self._restored(self.restoring.feed(data)) if self.restoring and data else data

    def _restored(self, delivered: bytes) -> bytes:
        """A reply that cannot be restored is broken off, or its stand-ins would pass for values."""
        if self.restoring and (refusal := self.restoring.refusal):
            if self.restoring.has_failed_its_check:
                self.judge("hopdiff", "response", NOT_AS_DECLARED)
            self._has_said_why = self.restoring.has_said_why
            self.refuse(refusal)
        return delivered

    async def _note_keys_in_bodies(self, workers: Workers) -> None:
        """An error may repeat a credential that came in the body, and other replies do not."""
        exchange = self.exchange
        self._note(keys=await workers(exchange.bytes_held(), partial(_all_keys, exchange)))

    def _keep(self, found: early_alerts.HopVerdict) -> None:
        exchange, hops = self.exchange, dict(self.exchange.hops)
        if early_alerts.is_worse(exchange, found.place, found.comparison.verdict):
            hops[found.place] = found.comparison
        self._note(
            hops=MappingProxyType(hops),
            repeats=exchange.repeats + found.repeats,
            alerts=(*exchange.alerts, *found.alerts),
        )

    def _add_alerts(self, sent: Iterable[Alert]) -> None:
        self._note(alerts=(*self.exchange.alerts, *sent))

    def _own_headers(self) -> dict[str, str]:
        verdicts = [hop.verdict for (_, way), hop in self.exchange.hops.items() if way == "request"]
        verdicts += [self.verdict_to_come] if self.verdict_to_come else []
        return http.own_headers(self.id, worst(verdicts, Verdict.UNVERIFIED))

    def _end(self, how: Ending, **fields: object) -> None:
        self._move(State.ENDED, ending=how, total_ms=self._elapsed_ms(), **fields)
        if self._copy:
            self._copy.is_whole = how is Ending.COMPLETE

    def _move(self, to: State, **fields: object) -> None:
        self.request_sent()
        if to not in _NEXT[self.state]:
            raise OutOfOrder(f"a flow cannot go from {self.state.name} to {to.name}")
        self.state, self.exchange = to, replace(self.exchange, **fields)

    def _note(self, **fields: object) -> None:
        self.exchange = replace(self.exchange, **fields)

    def _elapsed_ms(self) -> float:
        return round((time.perf_counter() - self._clock) * 100_000) / 100


def _read(copy: ReplyCopy, scope: Scope | None) -> tuple[Reply, Sequence[Written]]:
    reply = copy.read()
    return reply, scope.remember(reply.transcript) if scope else ()


def _corrected(reported: Ending, reply: Reply) -> Ending:
    if reported is Ending.COMPLETE and reply.ended is False:
        return Ending.NO_TERMINAL_EVENT
    # SDKs stop reading at the terminal event, so what comes after it costs them nothing.
    if reported in (Ending.CLIENT_LEFT, Ending.SHUTDOWN) and reply.ended:
        return Ending.COMPLETE
    return reported


def _all_keys(exchange: Exchange) -> tuple[str, ...]:
    bodies = {capture.body for capture in exchange.requests.values() if capture.body}
    in_bodies = (key for body in bodies for key in credentials_in(body) if is_distinctive(key))
    return tuple(dict.fromkeys([*exchange.keys, *in_bodies]))
