"""A request's way through hopdiff's own hop: tap, scrub prose, tap, check.

There is no I/O here. The server, the mitmproxy addon and the experiments all use it.
"""

from collections.abc import Callable
from contextlib import suppress

from ...integrity import content_encoding
from ...integrity.dialects.endpoint import Endpoint
from ...integrity.diff.examination import Examination, examine
from ...integrity.digests import Digests, ResumingDigester
from ...integrity.errors import TooLarge, Unreadable
from ...integrity.scrubbing.body import Scrubbed, Scrubber
from ...integrity.scrubbing.placeholders import find_placeholders
from ...integrity.scrubbing.splice_check import as_declared, differs_only_by
from ...integrity.verdicts import Change, Verdict, worst
from ..config.faults import CutStream
from ..config.settings import Config
from ..exchange import Capture, Exchange, HopName, TapName
from ..http import body_signatures
from ..http.headers import Headers, encoding_of, request_id
from ..http.refusals import Refusal, too_large
from ..reporting.alerts import Alerts
from ..routes import Route
from .reply_copy import ReplyCopy


class Pipeline:
    def __init__(
        self,
        config: Config,
        alerts: Alerts,
        digest_key: bytes,
        on_exchange: Callable[[Exchange], None],
    ) -> None:
        limits = config.limits
        self.scrubber = Scrubber(config.compile_rules(), limits.cache_entries, limits.json_depth)
        self._blocks = config.server.mode == "block"
        self._body_limit = config.limits.body_bytes
        self.alerts = alerts
        self._digest, self._digest_key = ResumingDigester().digest, digest_key
        self._on_exchange = on_exchange

    def prepare(
        self,
        exchange: Exchange,
        route: Route,
        headers: Headers,
        body: bytes,
        budget: float = float("inf"),
    ) -> bytes:
        """The bytes to send on, with `headers` changed to suit. Raises `Refusal`, `OverBudget`."""
        incoming = self._digest(body)
        # Until it is known to hold nothing that a rule replaces, a plain digest could betray it.
        exchange.requests["client"] = Capture(incoming.keyed(self._digest_key))
        sealed = body_signatures.content_digest_holds(headers, body)
        coding = encoding_of(headers)
        plain, scrubbed = self._scrub(exchange, body, coding, budget)
        if scrubbed.edited and body_signatures.signs_the_body(headers):
            raise Refusal(
                "signed-body", "a rule matched, but the body is signed and cannot be edited"
            )

        outgoing, rewritten = body, scrubbed.body
        if plain is not None and exchange.endpoint:
            for fault in route.faults:
                with suppress(Unreadable):
                    rewritten = fault.damage(rewritten, exchange.endpoint)
            if rewritten is not plain and rewritten != plain:
                outgoing = content_encoding.encode(rewritten, coding)
                if sealed:
                    body_signatures.renew_digests(headers, outgoing)

        if outgoing is body and not scrubbed.edited:
            exchange.requests["client"] = exchange.requests["hopdiff"] = Capture(
                incoming, plain, scrubbed.runs
            )
            examination = Examination(Verdict.IDENTICAL)
        else:
            assert plain is not None and exchange.endpoint
            handed_over = content_encoding.decode(
                outgoing, coding, self._body_limit + len(rewritten)
            )
            examination = self._check(
                exchange, route, exchange.endpoint, plain, scrubbed, handed_over
            )
            runs = scrubbed.runs if handed_over is scrubbed.body else ()
            exchange.requests["hopdiff"] = Capture(self._digest(outgoing), handed_over, runs)
            if not scrubbed.edited:
                exchange.requests["client"] = Capture(incoming, plain)
        if not sealed:
            examination = examination.also(Change("", "Content-Digest mismatch", Verdict.CORRUPTED))
        self.judge(exchange, "hopdiff", examination)
        return outgoing

    def passed_through(self, exchange: Exchange, digests: Digests) -> None:
        """For a body that was relayed unread."""
        exchange.requests["client"] = exchange.requests["hopdiff"] = Capture(digests)
        if self.scrubber.rules and digests.size:
            self.alerts.rules_not_applied(exchange)
        self.judge(exchange, "hopdiff", Examination(Verdict.IDENTICAL))

    def judge(self, exchange: Exchange, hop: HopName, examination: Examination) -> None:
        """Record and report a request's verdict. In block mode, refuse a corrupted one."""
        comparison = self.alerts.report(exchange, hop, "request", examination)
        if self._blocks and comparison.verdict is Verdict.CORRUPTED:
            first = comparison.changes[0]
            what = f"{first.kind} at {first.pointer[:200] or '/'}, hop {hop}"
            message = f"the request was corrupted on its way ({what}) and was not sent to the model"
            raise Refusal("corrupted", f"{message}; exchange {exchange.id}")

    def replied(
        self, exchange: Exchange, given: ReplyCopy, delivered: ReplyCopy, examination: Examination
    ) -> None:
        """Record and report what a gateway did to the reply that the upstream gave."""
        exchange.replies |= {"gateway": given.read().capture, "hopdiff": delivered.read().capture}
        exchange.given_reply = given.read()
        exchange.provider_request_id = request_id(given.headers)
        self.alerts.report(exchange, "gateway", "response", examination)

    def finish(self, exchange: Exchange, delivered: ReplyCopy | None) -> None:
        """Read the reply, raise what is left to raise, and hand the exchange on."""
        if delivered:
            reading = delivered.read()
            near: list[TapName] = ["hopdiff", "client"]
            taps: list[TapName] = near if "client" in exchange.requests else ["gateway"]
            exchange.replies |= dict.fromkeys(taps, reading.capture)
            exchange.reply = reading
            exchange.provider_request_id = exchange.provider_request_id or request_id(
                delivered.headers
            )
            # SDKs hang up as soon as they have read the terminal event.
            exchange.client_left &= not reading.ended
        if exchange.endpoint and exchange.reply:
            found = find_placeholders(exchange.reply.transcript, self.scrubber.rules)
            self.alerts.placeholders(exchange, found)
        if exchange.cut == CutStream.CAUSE:
            cut = Examination(Verdict.IDENTICAL).also(Change("", "stream cut", Verdict.CORRUPTED))
            self.alerts.report(exchange, "hopdiff", "response", cut)
        self.alerts.ended(exchange)
        self._on_exchange(exchange)

    def _scrub(
        self, exchange: Exchange, body: bytes, coding: str, budget: float
    ) -> tuple[bytes | None, Scrubbed]:
        """The decoded body, if it is a readable prompt, and what the rules made of it."""
        if exchange.endpoint is None or not body:
            if self.scrubber.rules and body:
                self.alerts.rules_not_applied(exchange)
            return None, Scrubbed(body)
        try:
            plain = content_encoding.decode(body, coding, self._body_limit)
            if not self.scrubber.rules:
                return plain, Scrubbed(plain)
            scrubbed = self.scrubber.scrub(plain, exchange.endpoint.request, budget)
        except TooLarge as error:
            raise too_large(str(error)) from None
        except Unreadable as error:
            if not self.scrubber.rules:
                return None, Scrubbed(body)
            unverified = Examination(Verdict.UNVERIFIED, reason=f"the body cannot be read: {error}")
            self.alerts.report(exchange, "hopdiff", "request", unverified)
            raise Refusal(
                "unreadable", f"rules apply to this body, but it cannot be read: {error}"
            ) from None
        exchange.edited, exchange.sent_on = scrubbed.edited, scrubbed.sent_on
        self.alerts.matches_in_code(exchange)
        for rule, pointer, line, _, _ in scrubbed.sent_on:
            if rule.in_code == "block":
                place = f"line {line} of {pointer[:200]}"
                raise Refusal(
                    "rule", f'rule "{rule.name}" matched in code, at {place}, and blocks that'
                )
        return plain, scrubbed

    def _check(
        self,
        exchange: Exchange,
        route: Route,
        endpoint: Endpoint,
        plain: bytes,
        scrubbed: Scrubbed,
        outgoing: bytes,
    ) -> Examination:
        digests = exchange.requests["client"].digests
        if differs_only_by(plain, outgoing, scrubbed.edited):
            exchange.requests["client"] = Capture(
                digests, outgoing, scrubbed.runs if outgoing is scrubbed.body else ()
            )
            return Examination(Verdict.SCRUBBED if scrubbed.edited else Verdict.EQUIVALENT)
        if differs_only_by(plain, scrubbed.body, scrubbed.edited):
            exchange.requests["client"] = Capture(digests, scrubbed.body)
            found = examine(
                scrubbed.body, outgoing, (endpoint, endpoint), "request", route.allowances
            )
            return found._replace(
                verdict=worst([found.verdict, *[Verdict.SCRUBBED] * bool(scrubbed.edited)])
            )
        # The splice itself went wrong. What it produced may hold what a rule should have replaced.
        expected = as_declared(plain, scrubbed.edited)
        found = examine(expected, outgoing, (endpoint, endpoint), "request", route.allowances)
        found = found.also(Change("", "edits not as declared", Verdict.CORRUPTED))
        self.alerts.report(exchange, "hopdiff", "request", found, excerpts=False)
        raise Refusal("corrupted", f"scrubbing failed its own check; exchange {exchange.id}")
