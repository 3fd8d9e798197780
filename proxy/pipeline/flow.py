"""A flow is the state machine of one exchange. It does no I/O, and its driver only moves bytes.

    flow = pipeline.begin(route, method, path, query, headers)
    flow.request_body(body)             # what to send on; or `upload_data` for each chunk
    flow.reply_headers(status, headers) # the headers to deliver
    flow.reply_data(chunk)              # the bytes to deliver
    flow.reply_rest()                   # the bytes that were held back until the end
    flow.reply_end(how)                 # whether to break the connection
    flow.finish()                       # the frozen exchange, which goes on to the checks too

While `holds_the_whole_reply`, the headers wait too, and `answer_instead` may replace all of it.
`refuse` and `reply_end` may come at any point before `finish`, and the first ending stands. A
driver may move a long step to a thread, and may end the flow while that step is still running.

This file has what both sides of a gateway share. `ClientFlow` and `GatewayFlow` add the request.
"""

import random
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import ClassVar

from msgspec.structs import replace

from ...integrity.dialects.dialect import Direction
from ...integrity.dialects.registry import find_endpoint, model_in_path
from ...integrity.diff.examination import Examination
from ...integrity.redaction.credentials import is_distinctive, safe_label
from ...integrity.scrubbing.body import Scrubbed
from ...integrity.verdicts import Change, Comparison, Verdict, worst
from ..alerts import Alert, Subject
from ..exchange import (
    Capture,
    Ending,
    Exchange,
    GatewayHop,
    HopName,
    Reply,
    TapName,
)
from ..http.headers import (
    DIGEST_MISMATCH,
    EXPERIMENT,
    AnyHeaders,
    Headers,
    credentials_in,
    end_to_end,
    feature_headers,
    own_headers,
)
from ..http.refusals import Answer, Refusal
from ..routes import Route
from .captures import digests_around, keys_in_bodies
from .conversation_ids import name_in
from .early_alerts import news_in, refusal_alert, verdict_alert
from .replies import ReplyCopy, Restored
from .shared import Shared
from .states import OutOfOrder, State

_NOT_SCRUBBED, _NO_GATEWAY = Scrubbed(b""), GatewayHop()
_ids = random.Random()  # The system seeds it, so a test's `random.seed` cannot repeat an id.


def new_exchange_id() -> str:
    return _ids.randbytes(8).hex()


class Flow(ABC):
    reply_taps: ClassVar[Sequence[TapName]]
    """This flow's reply passes these taps, in order."""

    def __init__(
        self,
        shared: Shared,
        route: Route | None,
        method: str,
        path: str,
        query: str,
        headers: AnyHeaders,
    ) -> None:
        self.id = new_exchange_id()
        self.route, self.method, self.path = route, method, path
        self.endpoint = find_endpoint(path) if method == "POST" else None
        self.credentials = credentials_in(headers, query)
        self.keys: Sequence[str] = list(filter(is_distinctive, self.credentials))
        """A gateway's own keys are added to these."""

        self.status: int | None = None
        conversation = name_in(headers, self.keys) or self.id
        self.subject = Subject(
            self.id,
            conversation,
            route.name if route else None,
            self._label(model_in_path(path)),
            EXPERIMENT in headers,
        )

        self.headers = end_to_end(headers)
        """These headers must be sent on with the request. `request_body` brings them up to date."""

        self.has_verdict_to_come = False
        """This is true if the reply begins before the gateway's hop can be judged."""

        self._shared = shared
        self._is_conversation_named = conversation != self.id
        self._reached = State.REQUEST
        self._started, self._clock = time.time(), time.perf_counter()
        self._wants_websocket = "websocket" in headers.get("Upgrade", "").lower()
        self._requests: dict[TapName, Capture] = {}
        self._replies: dict[TapName, Reply] = {}
        self._hops: dict[tuple[HopName, Direction], Comparison] = {}
        self._alerts: list[Alert] = []
        self._repeats = 0
        self._scrubbed = _NOT_SCRUBBED
        self._is_sent = False
        self._gateway = _NO_GATEWAY
        self._copy: ReplyCopy | None = None
        self._cut_at: Callable[[bytes], int | None] | None = None
        self._has_length = False
        self._refusal: Refusal | None = None
        self._reported_ending: Ending | None = None
        self._is_finished = False
        self._added_ms: float | None = None
        self._first_byte_ms: float | None = None
        self._total_ms = 0.0

    def admit(self) -> None:
        """Raises `Refusal` for a request that its headers alone rule out."""
        # On a 426, Codex falls back to POST at once. On other statuses it keeps trying.
        if self._wants_websocket:
            raise Refusal("websocket", "WebSockets cannot be checked; use HTTP", 426)

    @property
    def needs_whole_body(self) -> bool:
        """If this is false, the body is an upload of any size, and is relayed unread."""
        return self.endpoint is not None

    @abstractmethod
    def request_body(self, body: bytes, must_be_quick: bool = False) -> bytes:
        """Return the bytes to send on. Raises `Refusal`.

        With `must_be_quick` it may raise `OverBudget`, and should then be called again without.
        """

    def upload_data(self, chunk: bytes) -> bytes:
        return chunk

    def reply_headers(self, status: int, headers: AnyHeaders) -> Headers:
        """Return the headers to deliver."""
        self._move(State.REPLY, State.REQUEST, State.AWAITING_REPLY)
        self.status = status
        headers = end_to_end(headers)
        limit = self._shared.config.limits.reply_copy_bytes
        self._copy = ReplyCopy(status, headers, self.endpoint, limit)
        if self._copy.framing and self.endpoint:
            # With a length, the client would know that the end had come before it was checked.
            headers.popall("Content-Length", None)
        self._has_length = "Content-Length" in headers
        return headers

    def reply_data(self, chunk: bytes) -> bytes:
        """Return the bytes to deliver. Once the flow has ended there are none."""
        if self._reported_ending:
            return b""
        if self._copy is None:
            raise OutOfOrder("a reply's data cannot come before its headers")
        if self._cut_at and (end := self._cut_at(chunk)) is not None:
            chunk = chunk[:end]
            self._end(Ending.CUT_BY_FAULT)
        self._copy.add(chunk)
        return chunk

    @property
    def is_holding_back(self) -> bool:
        """While this is true, a driver calls `reply_stalled` if the next chunk is slow to come."""
        return False

    @property
    def is_restoring(self) -> bool:
        """If so, a driver should call `reply_end` before it delivers the reply's last bytes."""
        return False

    @property
    def holds_the_whole_reply(self) -> bool:
        """If so, a driver should wait with the headers, since the answer may yet be an error."""
        return False

    def answer_instead(self) -> Answer | None:
        """Return the error that the reply ended in, for a driver that has sent nothing of it."""
        return None

    def reply_stalled(self) -> bytes:
        """Return as much as can be delivered of what is held back."""
        return b""

    def reply_rest(self) -> bytes:
        """No more data comes. Return whatever is still held back."""
        return b""

    def reply_end(self, how: Ending) -> bool:
        """Say whether to break the client's connection. SDKs take a clean close for a whole answer.

        It reads the reply only if the upstream closed cleanly and gave no length to hold it to.
        """
        self._end(how)
        if self._reported_ending is Ending.COMPLETE:
            return how is Ending.COMPLETE and self.was_broken_off
        return self._reported_ending is not Ending.CLIENT_LEFT

    def refuse(self, refusal: Refusal) -> Answer:
        """Return the answer to give.

        If the reply has begun, the driver must break it off instead.
        """
        answer = refusal.answer(self.endpoint)
        if not self.has_ended:
            self._refusal, self.status = refusal.again(), answer.status
            self._end(Ending.REFUSED)
        return answer._replace(headers=answer.headers | self._own_headers())

    def finish(self) -> Exchange:
        """Freeze the exchange, and hand it on."""
        self._expect(State.ENDED)
        self._is_finished = True
        if reply := self.reply:
            self._replies |= dict.fromkeys(self.reply_taps, reply)
        ending, restored = self.ending, self._settle_restoring()
        if ending is Ending.CUT_BY_FAULT:
            cut = Examination(Verdict.IDENTICAL).also(Change("", "stream cut", Verdict.CORRUPTED))
            self._judge("hopdiff", "response", cut)
        # What a gateway did to a sound reply is on that gateway's hop.
        if self._replies and next(iter(self._replies.values())).belies_its_digest:
            self._judge("hopdiff", "response", Examination(Verdict.IDENTICAL).also(DIGEST_MISMATCH))
        upstream = self._gateway.upstream_ending
        if cut_message := ending.cut_message or (upstream.cut_message if upstream else None):
            self._alert([Alert("stream.cut", cut_message, level="error")])
        if self._refusal:
            self._alert([refusal_alert(self._refusal)])
        hops = dict(self._hops)
        exchange = Exchange(
            id=self.id,
            conversation=self.subject.conversation,
            is_conversation_named=self._is_conversation_named,
            history_keys=self._settle_conversation(),
            is_experiment=self.subject.is_experiment,
            started=self._started,
            route=self.route,
            method=self.method,
            path=self.path,
            endpoint=self.endpoint,
            model_asked=self.subject.model,
            feature_headers=feature_headers(self.headers),
            traceparent=self.headers.get("traceparent", ""),
            tracestate=tuple(self.headers.getall("tracestate", ())),
            keys=self._keys_that_may_be_echoed(),
            requests=MappingProxyType(dict(self._requests)),
            replies=MappingProxyType(dict(self._replies)),
            hops=MappingProxyType(hops),
            verdict=worst([hop.verdict for hop in hops.values()], Verdict.UNVERIFIED),
            repeats=self._repeats,
            edited=tuple(self._scrubbed.edited),
            in_code=tuple(self._scrubbed.sent_on),
            sent_on=tuple(self._scrubbed.sent_on) if self._is_sent else (),
            stand_ins=restored.stand_ins,
            restored=restored.counts,
            written=restored.written,
            gateway=self._gateway,
            status=self.status,
            refusal=self._refusal,
            ending=ending,
            added_ms=self._added_ms,
            first_byte_ms=self._first_byte_ms,
            total_ms=self._total_ms,
            alerts=tuple(self._alerts),
        )
        self._shared.on_finish(exchange)
        return exchange

    def unverified_at_gateway(self, reason: str) -> None:
        self._judge("gateway", "request", Examination(Verdict.UNVERIFIED, reason=reason))

    @property
    def state(self) -> State:
        """It is derived, so a step that is still running in a thread cannot undo an ending."""
        if self._reported_ending is None:
            return self._reached
        return State.FINISHED if self._is_finished else State.ENDED

    @property
    def was_broken_off(self) -> bool:
        """Say whether the client could see a cut. It cannot if it got the reply's full length."""
        had_it_all = self._has_length and self._reported_ending is Ending.COMPLETE
        return not had_it_all and self.ending.is_cut

    @property
    def has_ended(self) -> bool:
        return self._reported_ending is not None

    @property
    def has_reply(self) -> bool:
        return self._copy is not None

    @property
    def reply_size(self) -> int:
        """It tells a driver whether `reply_end`, `reply`, `ending` and `finish` may take long."""
        return self._copy.size if self._copy else 0

    @property
    def reply(self) -> Reply | None:
        self._expect(State.ENDED, State.FINISHED)
        return self._copy.read(self._reported_ending is Ending.COMPLETE) if self._copy else None

    @property
    def ending(self) -> Ending:
        """Say how the connection ended, corrected by what the reply itself says."""
        reported, reply = self._reported_ending, self.reply
        assert reported
        if reply and reported is Ending.COMPLETE and reply.ended is False:
            return Ending.NO_TERMINAL_EVENT
        # SDKs stop reading at the terminal event, so what comes after it costs them nothing.
        if reply and reported in (Ending.CLIENT_LEFT, Ending.SHUTDOWN) and reply.ended:
            return Ending.COMPLETE
        return reported

    def _judge(
        self, hop: HopName, direction: Direction, found: Examination, may_quote: bool = True
    ) -> Comparison:
        """Keep the worst verdict on a hop, and alert of what is new in it."""
        comparison = found.comparison(self.keys)
        comparison = comparison if may_quote else comparison.without_excerpts()
        if not self._is_worse(hop, direction, found.verdict):
            return comparison
        self._hops[hop, direction] = comparison
        with self._shared.alerts.failing_open(self.subject, self._alerts):
            self._alert_of_verdict(hop, direction, found, comparison)
        return comparison

    def _alert_of_verdict(
        self, hop: HopName, direction: Direction, found: Examination, shown: Comparison
    ) -> None:
        news: Examination | None = found
        if hop == "gateway":
            sent = self._requests.get("hopdiff")
            news = news_in(found, self.subject, sent and sent.digests, self._shared.alerts.is_news)
        repeats = found.size - (news.size if news else 0)
        self._repeats += repeats
        digests = digests_around(hop, self._captures(direction))
        if news:
            fresh = news.comparison(self.keys) if repeats else shown
            self._alert([verdict_alert(hop, direction, fresh, digests)])
        # New changes that are milder must not hide that the old damage is still there.
        if not news or news.verdict is not found.verdict:
            self._alert([replace(verdict_alert(hop, direction, shown, digests), is_repeat=True)])

    def _alert(self, alerts: Iterable[Alert]) -> None:
        with self._shared.alerts.failing_open(self.subject, self._alerts):
            for alert in alerts:
                self._alerts += self._shared.alerts.send(self.subject, alert)

    def _note_requests(self, captures: Mapping[TapName, Capture]) -> None:
        self._requests.update(captures)
        named = next((capture.model for capture in captures.values() if capture.body), None)
        self.subject = self.subject._replace(model=self._label(named) or self.subject.model)

    def _label(self, name: object) -> str | None:
        return safe_label(name, self.keys) if name and isinstance(name, str) else None

    def _settle_conversation(self) -> Sequence[str]:
        """Return the keys by which a later request will show that it continues this exchange."""
        return ()

    def _settle_restoring(self) -> Restored:
        """Judge what was done to the reply, and note what the client's tap saw of it."""
        return Restored()

    def _keys_that_may_be_echoed(self) -> tuple[str, ...]:
        """An error may repeat a credential that came in the body, and other replies do not."""
        has_failed = self.has_reply and (self.status or 0) >= 400
        return (*self.keys, *(keys_in_bodies(self._requests.values()) if has_failed else ()))

    def _is_worse(self, hop: HopName, direction: Direction, verdict: Verdict) -> bool:
        earlier = self._hops.get((hop, direction))
        return earlier is None or earlier.verdict.severity < verdict.severity

    def _captures(self, direction: Direction) -> Mapping[TapName, Capture]:
        replies = {tap: reply.capture for tap, reply in self._replies.items()}
        return self._requests if direction == "request" else replies

    def _own_headers(self) -> dict[str, str]:
        verdicts = [hop.verdict for (_, way), hop in list(self._hops.items()) if way == "request"]
        verdicts += [Verdict.UNVERIFIED] if self.has_verdict_to_come else []
        return own_headers(self.id, worst(verdicts, Verdict.UNVERIFIED))

    def _end(self, how: Ending) -> None:
        if not self.has_ended:
            self._reported_ending, self._total_ms = how, self._elapsed_ms()

    def _move(self, to: State, *allowed: State) -> None:
        self._expect(*allowed)
        self._reached = to

    def _expect(self, *allowed: State) -> None:
        if self.state not in allowed:
            raise OutOfOrder(f"that step cannot come in the state {self.state.name}")

    def _elapsed_ms(self) -> float:
        return round((time.perf_counter() - self._clock) * 100_000) / 100
