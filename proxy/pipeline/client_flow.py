"""In this flow a client's request is scrubbed, checked and perhaps sent to a gateway."""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property

from msgspec.structs import replace

from ...integrity.dialects.registry import endpoint_of_history
from ...integrity.diff.examination import Examination
from ...integrity.digests import Digester
from ...integrity.errors import InputError
from ...integrity.redaction.credentials import safe_label
from ...integrity.restoring.scope import Scope
from ...integrity.restoring.splicing import FailedCheck
from ...integrity.scrubbing.memory import Recall, Written
from ...integrity.scrubbing.sightings import Sighting
from ...integrity.verdicts import Comparison, Verdict
from ..exchange import Capture, Ending, HopName, PairedBy
from ..http.headers import AnyHeaders, Headers
from ..http.refusals import Answer, Refusal, as_refusal, unknown_stand_in
from .conversation_ids import as_name
from .early_alerts import InCodeAction, in_code_alerts, refusal_alert, unscrubbed_alert
from .flow import Flow
from .gateway_flow import GatewayFlow
from .history_keys import History
from .replies import NOT_AS_DECLARED, Restored, RestoredReply
from .request_check import CheckedRequest
from .states import State


class ClientFlow(Flow):
    reply_taps = ("hopdiff", "client")

    _upload: Digester | None = None
    _body_arrived_ms: float | None = None
    _restoring: RestoredReply | None = None
    _history: History | None = None
    _is_opening = _has_said_why = False
    _error: Answer | None = None
    _written: Sequence[Written] = ()

    @property
    def needs_whole_body(self) -> bool:
        is_searched = self.route and self._shared.checker.searches(self.route, self.headers)
        return super().needs_whole_body or "Content-Digest" in self.headers or bool(is_searched)

    def request_body(self, body: bytes, must_be_quick: bool = False) -> bytes:
        assert self.route
        self._expect(State.REQUEST)
        if self._body_arrived_ms is None:
            self._body_arrived_ms = self._elapsed_ms()
        checked = self._shared.checker.check(
            self.id,
            self.route,
            self.endpoint,
            self.headers,
            body,
            self.keys,
            must_be_quick,
            self._recall,
        )
        self._move(State.AWAITING_REPLY, State.REQUEST)
        self._note_requests(checked.captures)
        self._scrubbed = checked.scrubbed
        self._is_sent = not (checked.refusal or self._blocks(checked.examination))
        with suppress(RecursionError):  # With no rules, JSON of any depth is relayed.
            self._find_conversation(checked)
        self._note_matches_in_code(checked)
        if checked.refusal:
            if checked.examination:
                # Its excerpts could show what a rule should have replaced.
                self._judge("hopdiff", "request", checked.examination, may_quote=False)
            raise checked.refusal
        if self.endpoint is None or checked.scrubbed.is_foreign:
            self._note_unscrubbed(len(body))
        assert checked.examination
        self._judge_request("hopdiff", checked.examination)
        if checked.outgoing:
            self.headers["Content-Length"] = str(len(checked.outgoing))
        self._added_ms = round(self._elapsed_ms() - self._body_arrived_ms, 2)
        return checked.outgoing

    def upload_data(self, chunk: bytes) -> bytes:
        self._upload = self._upload or Digester()
        self._upload.update(chunk)
        return chunk

    def reply_headers(self, status: int, headers: AnyHeaders) -> Headers:
        if self.state is State.REQUEST and not self.needs_whole_body:
            self._record_upload()
        delivered = super().reply_headers(status, headers)
        self._first_byte_ms = self._elapsed_ms()
        delivered.update(self._own_headers())
        assert self._copy and self.route
        if self.route.cut_stream and self._copy.framing:
            self._cut_at = self.route.cut_stream.cutter(self._copy.framing())
        endpoint = self.endpoint or endpoint_of_history(self.path)
        if self._recall and endpoint and endpoint.is_restored and 200 <= status < 300:
            self._recall.memory.keep(self._recall.owner, self._scrubbed.stand_ins.values())
            scope = Scope(self._shared.restorable, endpoint, self._scrubbed, self._recall)
            asks_for_stream = endpoint.dialect.asks_for_stream(self.path, scope.settings)
            limits = self._shared.config.limits
            limit = max(limits.body_bytes, limits.reply_copy_bytes)
            self._restoring = RestoredReply(scope, asks_for_stream, delivered, limit)
            self._has_length = False
        return delivered

    def reply_data(self, chunk: bytes) -> bytes:
        chunk = super().reply_data(chunk)
        return (
            self._restore(lambda reply: reply.feed(chunk)) if self._restoring and chunk else chunk
        )

    @property
    def is_holding_back(self) -> bool:
        return self._restoring is not None and self._restoring.is_waiting

    def reply_stalled(self) -> bytes:
        return b"" if self.has_ended else self._restore(RestoredReply.release)

    def reply_rest(self) -> bytes:
        return b"" if self.has_ended else self._restore(RestoredReply.close)

    def reply_end(self, how: Ending) -> bool:
        had_ended, must_break = self.has_ended, super().reply_end(how)
        # The client's next request may come before this exchange is finished.
        if self._restoring and not had_ended and (reply := self.reply):
            with suppress(RecursionError):
                self._written = self._restoring.scope.remember(reply.transcript)
        return must_break and not self._has_said_why

    def answer_instead(self) -> Answer | None:
        self._has_said_why = self._error is not None
        return self._error

    @property
    def is_restoring(self) -> bool:
        return self._restoring is not None

    @property
    def holds_the_whole_reply(self) -> bool:
        return self._restoring is not None and not self._restoring.is_a_stream

    @property
    def sent(self) -> Capture:
        """Return the request as it left hopdiff."""
        return self._requests["hopdiff"]

    def gateway_sent(self, far: GatewayFlow, paired_by: PairedBy, found: Examination) -> None:
        """Judge one attempt of the gateway's. The worst is kept. Raises `Refusal` in block mode."""
        hop = self._gateway._replace(attempts=self._gateway.attempts + 1)
        if self._is_worse("gateway", "request", found.verdict):
            hop = hop._replace(paired_by=paired_by, path=far.path)
            self._requests["gateway"] = far.received
        self._gateway, self.keys = hop, list(dict.fromkeys([*self.keys, *far.keys]))
        self._judge_request("gateway", found)

    def refusal_at_gateway(self, found: Examination) -> Refusal | None:
        """Return what `gateway_sent` would raise, with no verdict kept and no alert raised."""
        if not self._blocks(found):
            return None
        return self._refusal_for("gateway", found.comparison(self.keys))

    def gateway_call_failed(self, refusal: Refusal) -> None:
        self._alert([refusal_alert(refusal)])

    def gateway_replied(self, far: GatewayFlow, found: Examination) -> None:
        """Judge what the gateway made of the reply that the upstream gave to that attempt."""
        given, delivered = far.reply, self.reply
        assert given and delivered
        self._replies |= {"gateway": given, "hopdiff": delivered}
        self._gateway = self._gateway._replace(upstream_ending=far.ending)
        self._judge("gateway", "response", found)

    @cached_property
    def _recall(self) -> Recall | None:
        """A client is known by a digest of its route and keys, so no key outlives its request."""
        if not (self.route and self._shared.restorable.labels):
            return None
        client = repr((self.route.name, sorted(self.credentials)))
        return Recall(self._shared.memory, hashlib.sha256(client.encode()).digest())

    def _find_conversation(self, checked: CheckedRequest) -> None:
        body, runs = checked.scrubbed.body, checked.scrubbed.runs
        if self.subject.conversation != self.id or not (self.endpoint and runs):
            return
        known = self._shared.conversations
        history = History(self.endpoint, body, runs, known.gists)
        found = as_name(history.stored_conversation, self.keys) or known.continued_by(history)
        self._is_conversation_named = bool(history.stored_conversation)
        # A side call, such as one that counts tokens, joins a conversation and never starts one.
        if self.endpoint.is_main:
            self._history = history
            if not (found or history.is_kept_elsewhere) and known.take(history.opening):
                found, self._is_opening = history.opening, True
        self.subject = self.subject._replace(conversation=found or self.id)

    def _settle_conversation(self) -> Sequence[str]:
        reply, known = self.reply, self._shared.conversations
        if self._history and reply and reply.transcript.turns:
            with suppress(RecursionError):
                keys = self._history.keys_with(reply.transcript)
                known.remember(self.subject.conversation, keys)
                return keys
        if self._is_opening:
            known.give_back(self.subject.conversation)
        return ()

    def _restore(self, step: Callable[[RestoredReply], bytes]) -> bytes:
        """A reply that cannot be restored is broken off, or its stand-ins would pass for values."""
        if self._restoring is None:
            return b""
        try:
            delivered = step(self._restoring)
            if token := self._restoring.stopped_at:
                self._error = self.refuse(unknown_stand_in(token))
                self._has_said_why = self._restoring.has_events
                delivered += self._restoring.error(json.loads(self._error.body))
            return delivered
        except FailedCheck:
            self._judge("hopdiff", "response", NOT_AS_DECLARED)
            refusal = Refusal("corrupted", f"restoring failed its own check; exchange {self.id}")
        except InputError as error:
            refusal = Refusal("unrestorable", f"the reply cannot be restored: {error}", 502)
        except Exception as bug:
            refusal = as_refusal(bug)
        self._error = self.refuse(refusal)
        return b""

    def _settle_restoring(self) -> Restored:
        restoring, reply = self._restoring, self.reply
        if not (restoring and reply):
            return Restored()
        counts, digests = restoring.restored, restoring.digests
        if counts:
            digests = digests.keyed(self._shared.checker.digest_key)
        self._replies["client"] = replace(reply, capture=reply.capture._replace(digests=digests))
        # A reply that was fetched by its id is not read, so only its events were checked.
        is_whole = self._reported_ending is Ending.COMPLETE and self.endpoint is not None
        if counts:
            self._judge("hopdiff", "response", restoring.examine(reply, is_whole))
        return Restored(frozenset(restoring.scope.stand_ins), counts, self._written)

    def _judge_request(self, hop: HopName, found: Examination) -> None:
        comparison = self._judge(hop, "request", found)
        if self._blocks(found):
            raise self._refusal_for(hop, comparison)

    def _blocks(self, found: Examination | None) -> bool:
        is_corrupted = found is not None and found.verdict is Verdict.CORRUPTED
        return is_corrupted and self._shared.config.server.mode == "block"

    def _refusal_for(self, hop: HopName, comparison: Comparison) -> Refusal:
        first = comparison.changes[0]
        what = f"{first.kind} at {first.pointer[:200] or '/'}, hop {hop}"
        message = f"the request was corrupted on its way ({what}) and was not sent to the model"
        return Refusal("corrupted", f"{message}; exchange {self.id}")

    def _record_upload(self) -> None:
        capture = Capture((self._upload or Digester()).digests())
        self._requests |= {"client": capture, "hopdiff": capture}
        self._note_unscrubbed(capture.digests.size or 0)
        self._judge("hopdiff", "request", Examination(Verdict.IDENTICAL))

    def _note_matches_in_code(self, checked: CheckedRequest) -> None:
        scrubbed, conversation = checked.scrubbed, self.subject.conversation
        found: dict[InCodeAction, Sequence[Sighting]] = {"refused": scrubbed.sent_on}
        if self._is_sent:
            found = {"sent on": scrubbed.sent_on, "omitted": scrubbed.omitted}
        for action, sightings in found.items():
            if sightings and (sources := checked.sources):
                alerts = self._shared.alerts
                self._alert(in_code_alerts(sightings, action, sources, conversation, alerts))

    def _note_unscrubbed(self, size: int) -> None:
        if size and self._shared.checker.rules:
            path, is_known = safe_label(self.path, self.keys), self.endpoint is not None
            self._alert([unscrubbed_alert(path, is_known)])
