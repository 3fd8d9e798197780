"""The flows of one proxy begin here: a client's, and that of what a gateway sends on."""

import hashlib
import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from types import MappingProxyType
from typing import NamedTuple

from msgspec.structs import replace

from ...integrity import content_encoding
from ...integrity.dialects.registry import endpoint_of_history, find_endpoint, model_in_path
from ...integrity.dialects.transcript import Transcript
from ...integrity.diff.compare import Examination
from ...integrity.digests import Digester, digest
from ...integrity.errors import InputError
from ...integrity.jsontext.values import well_formed
from ...integrity.redaction import is_distinctive, safe_label
from ...integrity.restoring.scope import Restorable, Scope
from ...integrity.rules.rule import Rule
from ...integrity.scrubbing.body import OverBudget, Scrubbed
from ...integrity.scrubbing.memory import Memory, Recall
from ...integrity.verdicts import Direction, Verdict
from ..alerts import Alerts
from ..config.settings import Config
from ..exchange import Capture, Ending, Exchange, Reply
from ..http import headers as http
from ..http.refusals import corrupted
from ..routes import Route
from ..vocabulary import HopName, PairedBy, Tried
from . import early_alerts
from .conversations import ConversationIds, HistoryKeys, as_name, name_in, stored_reply_keys
from .early_alerts import HopVerdict, hop_verdict, in_code_alerts, is_worse
from .flow import Flow, State, Workers, at_once, in_place
from .replies import RestoredReply
from .request_check import HUGE_BYTES, QUICK_BYTES, CheckedRequest, RequestChecker

AlteredHeaders = tuple[tuple[Direction, Sequence[str]], ...]

_ids = random.Random()  # The system seeds it, so a test's `random.seed` cannot repeat an id.


def new_exchange_id() -> str:
    return _ids.randbytes(8).hex()


class Pipeline:
    """What outlives any one exchange. Any thread may use its parts."""

    def __init__(
        self,
        config: Config,
        rules: Sequence[Rule],
        digest_key: bytes,
        alerts: Alerts,
        on_finish: Callable[[Exchange], None],
    ) -> None:
        self.config, self.alerts, self.on_finish = config, alerts, on_finish
        self.checker, self.restorable = RequestChecker(config, rules, digest_key), Restorable(rules)
        self.conversations = ConversationIds(config.limits.cache_entries)
        self.memory = Memory(config.limits.stand_in_bytes, digest_key)

    def begin(
        self, route: Route | None, method: str, path: str, query: str, headers: http.AnyHeaders
    ) -> "ClientFlow":
        """`path` is the one that the next hop will see. With no `route`, it must be refused."""
        credentials, recall = http.credentials_in(headers, query), None
        if route and self.restorable.labels:
            # A client is known by a digest of its route and keys, so no key outlives its request.
            client = repr((route.name, sorted(credentials)))
            recall = Recall(self.memory, hashlib.sha256(client.encode()).digest())
        return ClientFlow(self, _opened(route, method, path, headers, credentials), headers, recall)

    def begin_behind_gateway(
        self, route: Route, method: str, path: str, query: str, headers: http.AnyHeaders
    ) -> "GatewayFlow":
        exchange = _opened(route, method, path, headers, http.credentials_in(headers, query))
        return GatewayFlow(exchange, headers, self.config.limits, self.alerts, self.on_finish)

    def take_in(
        self,
        exchange: Exchange,
        headers: http.Headers,
        body: bytes,
        recall: Recall | None,
        must_be_quick: bool = False,
    ) -> tuple[Exchange, CheckedRequest]:
        checked = self.checker.check(exchange, headers, body, recall, must_be_quick)
        scrubbed = checked.scrubbed
        exchange = replace(
            exchange,
            requests=MappingProxyType(checked.captures),
            model_asked=_label(checked.captures["client"].model, exchange.keys)
            or exchange.model_asked,
            edited=tuple(scrubbed.edited),
            in_code=tuple(scrubbed.sent_on),
        )
        return exchange, checked

    def place(self, exchange: Exchange, scrubbed: Scrubbed) -> "_Placed | None":
        """Find the conversation that a request continues, unless its client has named it."""
        endpoint, known = exchange.endpoint, self.conversations
        if exchange.is_conversation_named or not (endpoint and scrubbed.runs):
            return None
        history = HistoryKeys(endpoint, scrubbed.body, scrubbed.runs, known.fingerprints)
        named = as_name(history.rest.stored_conversation, exchange.keys)
        return _Placed(named or known.continued_by(history) or exchange.id, bool(named), history)


class _Placed(NamedTuple):
    conversation: str
    is_named: bool
    history: HistoryKeys


def _opened(
    route: Route | None,
    method: str,
    path: str,
    headers: http.AnyHeaders,
    credentials: Sequence[str],
) -> Exchange:
    # A stray byte in a key may not be passed on as it is, and the rest may still be echoed.
    parts = (part for key in credentials for part in well_formed(key).split("\ufffd"))
    own_id, keys = new_exchange_id(), tuple(filter(is_distinctive, parts))
    named = name_in(headers, keys)
    return Exchange(
        id=own_id,
        conversation=named or own_id,
        is_conversation_named=bool(named),
        is_experiment=http.EXPERIMENT in headers,
        started=time.time(),
        route=route,
        method=method,
        path=path,
        endpoint=find_endpoint(path) if method == "POST" else None,
        model_asked=_label(model_in_path(path), keys),
        keys=keys,
    )


def _label(name: object, keys: Sequence[str]) -> str | None:
    return safe_label(name, keys) if name and isinstance(name, str) else None


class GatewayFlow(Flow):
    """A request that a gateway sent on is observed, and goes on as it came.

    If it pairs with a client's flow, that flow takes over what was seen here. Only one that pairs
    with none is finished, and so becomes an exchange of its own.
    """

    reply_taps = ("gateway",)
    named_exchange: str | None = None  # What hopdiff's own header says, if it was passed on.
    altered: AlteredHeaders = ()

    def admit(self) -> None:
        self.named_exchange = self.headers.get(http.EXCHANGE)
        self.headers.popall(http.EXCHANGE, None)
        super().admit()

    async def request_body_on(self, workers: Workers, body: bytes) -> bytes:
        coding = http.encoding_of(self.headers)
        observe = partial(_observed, self.exchange, body, coding, self._limits.body_bytes)
        exchange = await workers(content_encoding.decoded_size(body, coding, HUGE_BYTES), observe)
        self._move(State.AWAITING_REPLY)
        self.exchange = exchange
        return body

    @property
    def received(self) -> Capture:
        return self.exchange.requests["gateway"]

    def headers_altered(self, direction: Direction, names: Sequence[str]) -> None:
        """Whose exchange this is may not be known yet. One with no endpoint is nobody's."""
        if self.endpoint is None:
            super().headers_altered(direction, names)
        else:
            self.altered += ((direction, names),)

    async def _settle(self, workers: Workers) -> None:
        for direction, names in self.altered:
            super().headers_altered(direction, names)


def _observed(exchange: Exchange, body: bytes, coding: str, limit: int) -> Exchange:
    plain, endpoint = body, exchange.endpoint
    # A body that cannot be decoded is compared as it is, and so is found to be unreadable.
    with suppress(InputError):
        plain = content_encoding.decode(body, coding, limit)
        plain = endpoint.unpacked(plain) if endpoint else plain
    capture = Capture(digest(body), plain, (), endpoint.request.envelope if endpoint else "")
    model = _label(capture.model, exchange.keys) or exchange.model_asked
    return replace(exchange, requests=MappingProxyType({"gateway": capture}), model_asked=model)


class ClientFlow(Flow):
    """A client's request is scrubbed, checked and perhaps sent to a gateway."""

    reply_taps = ("hopdiff", "client")

    _scrubbed = Scrubbed(b"")
    _upload: Digester | None = None
    _history: HistoryKeys | None = None
    _is_opening = False

    def __init__(
        self,
        pipeline: Pipeline,
        exchange: Exchange,
        headers: http.AnyHeaders,
        recall: Recall | None,
    ) -> None:
        limits = pipeline.config.limits
        super().__init__(exchange, headers, limits, pipeline.alerts, pipeline.on_finish)
        self._pipeline, self._recall = pipeline, recall
        self._stored_at = None if self.endpoint else endpoint_of_history(exchange.path)

    @property
    def needs_whole_body(self) -> bool:
        if self.endpoint or "Content-Digest" in self.headers:
            return True
        route = self.exchange.route
        return route is not None and self._pipeline.checker.searches(route, self.headers)

    async def request_body_on(self, workers: Workers, body: bytes) -> bytes:
        arrived_ms, size = self._elapsed_ms(), 0
        take_in = partial(self._pipeline.take_in, self.exchange, self.headers, body, self._recall)
        try:
            # A long conversation is little work if only its last message is new.
            exchange, checked = take_in(must_be_quick=True)
        except OverBudget:
            size = content_encoding.decoded_size(body, http.encoding_of(self.headers), HUGE_BYTES)
            size = max(size, QUICK_BYTES + 1)
            exchange, checked = await workers(size, take_in)
        self._move(State.AWAITING_REPLY)
        self.exchange, self.headers, self._scrubbed = exchange, checked.headers, checked.scrubbed
        if size or not checked.is_routine:
            await self._report(workers, size, checked)
        else:
            self._put_off = lambda: at_once(self._report(in_place, size, checked))
        if checked.outgoing:
            self.headers["Content-Length"] = str(len(checked.outgoing))
        added_ms = round(self._elapsed_ms() - arrived_ms, 2)
        self._note(sent_on=exchange.in_code, added_ms=added_ms)
        return checked.outgoing

    def upload_data(self, chunk: bytes) -> bytes:
        self._upload = self._upload or Digester()
        self._upload.update(chunk)
        return chunk

    def reply_headers(self, status: int, headers: http.AnyHeaders) -> http.Headers:
        if self.state is State.REQUEST and not self.needs_whole_body:
            self._record_upload()
        delivered = super().reply_headers(status, headers)
        self._note(first_byte_ms=self._elapsed_ms())
        delivered.update(self._own_headers())
        route = self.exchange.route
        assert self._copy and route
        if route.cut_stream and self._copy.framing:
            self._cut_at = route.cut_stream.cutter(self._copy.framing())
        endpoint = self.endpoint or self._stored_at
        if self._recall and endpoint and endpoint.is_restored and 200 <= status < 300:
            self._recall.memory.keep(self._recall.owner, self._scrubbed.stand_ins.values())
            scope = Scope(self._pipeline.restorable, endpoint, self._scrubbed, self._recall)
            self.restoring = RestoredReply(self.exchange, scope, delivered, self._limits)
        return delivered

    @property
    def sent(self) -> Capture:
        return self.exchange.requests["hopdiff"]

    def blocks(self, verdict: Verdict) -> bool:
        return verdict is Verdict.CORRUPTED and self._pipeline.config.server.mode == "block"

    async def gateway_sent(
        self, workers: Workers, far: Exchange, paired_by: PairedBy, found: Examination
    ) -> None:
        """Judge one attempt. The record keeps the first one's body, unless another is corrupted."""
        self._note(keys=tuple(dict.fromkeys([*self.exchange.keys, *far.keys])))
        requests = MappingProxyType({**self.exchange.requests, **far.requests})
        with_it = replace(self.exchange, requests=requests)
        judged = await self._weigh(workers, with_it, "gateway", "request", found)
        is_evidence = found.verdict is Verdict.CORRUPTED
        if "gateway" not in self.exchange.requests or (
            is_evidence and is_worse(self.exchange, judged.place, found.verdict)
        ):
            hop = self.exchange.gateway._replace(paired_by=paired_by, path=far.path)
            self._note(requests=requests, gateway=hop)
        self._keep(judged)
        if far.refusal and far.refusal.is_failure:
            self.alert([early_alerts.refusal_alert(far.refusal)])

    def gateway_tried(self, tried: Sequence[Tried]) -> None:
        self._note(gateway=self.exchange.gateway._replace(tried=tried))

    async def gateway_replied(
        self, workers: Workers, far: Exchange | None, found: Examination
    ) -> None:
        """Judge what the gateway made of the reply that the upstream gave to that attempt."""
        near = self.exchange
        self._note(keys=tuple(dict.fromkeys([*near.keys, *(far.keys if far else ())])))
        # A tap's reply is read in its request's API, and under the exchange's status.
        is_in_its_place = far and far.endpoint is near.endpoint_at("gateway")
        if far and far.given and is_in_its_place and (near.has_failed or not far.has_failed):
            self._note(
                replies=MappingProxyType({**far.replies, **near.replies}),
                gateway=near.gateway._replace(upstream_ending=far.ending),
            )
        if found.size and (near.has_failed or (far and far.has_failed)):
            await self._note_keys_in_bodies(workers)
        self._keep(await self._weigh(workers, self.exchange, "gateway", "response", found))

    def _follow(self, placed: _Placed) -> None:
        self._note(conversation=placed.conversation, is_conversation_named=placed.is_named)
        # A side call, such as one that counts tokens, joins a conversation and never starts one.
        if not (self.endpoint and self.endpoint.is_main):
            return
        self._history = history = placed.history
        is_new = self.exchange.conversation == self.id and not history.rest.previous_reply
        if is_new and self._pipeline.conversations.take(history.opening):
            self._is_opening = True
            self._note(conversation=history.opening)

    async def _report(self, workers: Workers, size: int, checked: CheckedRequest) -> None:
        """Raises `Refusal` if the request goes no further."""
        scrubbed, found, refusal = checked.scrubbed, checked.examination, checked.refusal
        if placed := await workers(size, partial(self._pipeline.place, self.exchange, scrubbed)):
            self._follow(placed)
        is_blocked = found is not None and self.blocks(found.verdict)
        if checked.sources and (scrubbed.sent_on or scrubbed.omitted):
            subject, is_sent = self.exchange.subject, not (refusal or is_blocked)
            where = checked.sources, subject, self._alerts
            alerts = chain(
                in_code_alerts(scrubbed.sent_on, "sent on" if is_sent else "refused", *where),
                in_code_alerts(scrubbed.omitted if is_sent else (), "omitted", *where),
            )
            self._add_alerts(await workers(size, partial(self._alerts.send_all, subject, alerts)))
        if not refusal and (self.endpoint is None or scrubbed.is_foreign):
            self._note_unscrubbed(len(checked.outgoing))
        if found:
            # The excerpts of a refused request could show what a rule should have replaced.
            judged = await self._weigh(
                workers, self.exchange, "hopdiff", "request", found, may_quote=not refusal
            )
            self._keep(judged)
            if is_blocked and not refusal:
                refusal = corrupted(self.id, "hopdiff", judged.comparison)
        if refusal:
            raise refusal

    async def _weigh(
        self,
        workers: Workers,
        exchange: Exchange,
        hop: HopName,
        direction: Direction,
        found: Examination,
        may_quote: bool = True,
    ) -> HopVerdict:
        """Describing differences may take long."""
        size = exchange.bytes_held() + len(self._scrubbed.body) if found.differences else 0
        weigh = partial(hop_verdict, exchange, hop, direction, found, self._alerts, may_quote)
        return await workers(size, weigh)

    async def _settle(self, workers: Workers) -> None:
        if self._stored_at and self.exchange.delivered:
            self._take_fetched(self.exchange.delivered)
        reply = self.exchange.delivered
        self._remember(reply.transcript if reply else Transcript())
        if not ((restoring := self.restoring) and reply and self._copy):
            return
        counts, digests = dict(restoring.restorer.restored), restoring.digester.digests()
        digests = digests.keyed(self._pipeline.checker.digest_key) if counts else digests
        delivered = replace(reply, capture=reply.capture._replace(digests=digests))
        self._note(
            replies=MappingProxyType({**self.exchange.replies, "client": delivered}),
            stand_ins=frozenset(restoring.scope.stand_ins),
            restored=counts,
        )
        if counts:
            # What was fetched by its id may be no whole reply, so only its events were checked.
            is_whole = self._copy.is_whole and self.endpoint is not None
            found = await workers(self._copy.size, partial(restoring.examine, reply, is_whole))
            self.judge("hopdiff", "response", found)

    def _take_fetched(self, reply: Reply) -> None:
        """Of all that a client fetches, only the first sight of a finished reply is kept."""
        said, exchange = reply.transcript, self.exchange
        is_a_reply = said.reply_id and (said.stop_reasons or said.is_pending)
        conversation, was_seen = self._pipeline.conversations.of_stored_reply(said)
        if is_a_reply and conversation:
            self._note(conversation=conversation)
        if is_a_reply and not (said.is_pending or was_seen):
            self._note(fetched_from=self._stored_at)
            return
        capture = Capture(reply.capture.digests)
        unread = replace(reply, capture=capture, transcript=Transcript(), assembly=None)
        self._note(
            replies=MappingProxyType(dict.fromkeys(self.reply_taps, unread)),
            is_idle_poll=bool(is_a_reply) and exchange.method == "GET",
        )

    def _remember(self, reply: Transcript) -> None:
        exchange, known = self.exchange, self._pipeline.conversations
        is_a_turn = reply.turns or (reply.is_pending and exchange.ending is Ending.COMPLETE)
        keys = self._history.keys_with(reply) if self._history and is_a_turn else []
        if keys := keys + stored_reply_keys(exchange.answering, reply):
            self._note(history_keys=keys)
            known.remember(exchange.conversation, keys)
        if self._is_opening and not is_a_turn:
            known.give_back(exchange.conversation)

    def _record_upload(self) -> None:
        capture = Capture((self._upload or Digester()).digests())
        self._note(requests=MappingProxyType({"client": capture, "hopdiff": capture}))
        self._note_unscrubbed(capture.digests.size or 0)
        self.judge("hopdiff", "request", Examination(Verdict.IDENTICAL))

    def _note_unscrubbed(self, size: int) -> None:
        if size and self._pipeline.checker.rules:
            self.alert([early_alerts.unscrubbed_alert(self.exchange)])
