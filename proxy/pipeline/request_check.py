"""Take a request through hopdiff's own hop: digest it, scrub its prose, and check the result.

`RequestChecker.check` returns one frozen value and stores nothing. Text that a rule replaces must
never be kept, and neither may a plain digest of it, from which a short value could be guessed.
So of the client's body only what has passed the splice check is kept, and nothing of a refused one.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from email import message_from_bytes
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from ...integrity import content_encoding
from ...integrity.dialects.endpoint import Endpoint
from ...integrity.dialects.shape import OPAQUE, all_segments
from ...integrity.diff.compare import Examination, examine
from ...integrity.digests import Digests, ResumingDigester
from ...integrity.edits import apply_edits
from ...integrity.errors import TooLarge, Unreadable
from ...integrity.jsontext.pieces import outline
from ...integrity.jsontext.values import parse_if_json
from ...integrity.printed.origins import NO_ORIGIN
from ...integrity.redaction import is_credential
from ...integrity.rules.rule import Rule
from ...integrity.scrubbing.body import OverBudget, Scrubbed, Scrubber
from ...integrity.scrubbing.decisions import NOTHING, watch
from ...integrity.scrubbing.fields import encoded_text, encoding_of_text, is_binary
from ...integrity.scrubbing.memory import Recall
from ...integrity.scrubbing.omission import omit_matches
from ...integrity.scrubbing.output import Reach, decide_in_output
from ...integrity.scrubbing.sightings import Sources
from ...integrity.scrubbing.splice_check import as_declared, differs_only_by
from ...integrity.verdicts import Change, Verdict, worst
from ..config.settings import Config
from ..exchange import Capture, Exchange
from ..http import headers as http
from ..http.headers import Headers, encoding_of
from ..http.refusals import Refusal, as_refusal, forbidden, too_large, unreadable_match
from ..routes import Route
from ..vocabulary import TapName

QUICK_BYTES = 64 * 1024
"""Work on this much is quicker than a trip to a thread."""

HUGE_BYTES = 1024 * 1024

_UNREADABLE = "rules apply to this body, but it cannot be read"
_SIGNED = "a rule matched, but the body is signed and cannot be edited; use a bearer key"
_IDENTICAL = Examination(Verdict.IDENTICAL)

_MEDIA = ("image/", "audio/", "video/")
_BYTES_TO_TELL_BY = 4_096


class CheckedRequest(NamedTuple):
    captures: Mapping[TapName, Capture]
    headers: Headers
    outgoing: bytes
    scrubbed: Scrubbed
    examination: Examination | None

    sources: Sources | None
    """It holds the client's own body, so it must not outlive the request's step."""

    refusal: Refusal | None = None

    @property
    def is_routine(self) -> bool:
        """Say whether it goes on, and raises no alert about its body."""
        scrubbed, found = self.scrubbed, self.examination
        has_matches_in_code = scrubbed.sent_on or scrubbed.omitted
        return not (self.refusal or has_matches_in_code or not found or found.verdict.is_finding)


class _JudgedRefusal(Refusal):
    def __init__(self, reason: str, message: str, examination: Examination) -> None:
        super().__init__(reason, message)
        self.examination = examination


class RequestChecker:
    def __init__(self, config: Config, rules: Sequence[Rule], digest_key: bytes) -> None:
        self.rules, limits = rules, config.limits
        self._may_quote = config.log.excerpts
        # Replicas share the key, and so know a match that another has reported.
        self._scrubber = Scrubber(
            self.rules, limits.cache_entries, limits.json_depth, key=digest_key
        )
        self._body_limit = limits.body_bytes
        self._digest, self.digest_key = ResumingDigester().digest, digest_key

    def check(
        self,
        exchange: Exchange,
        headers: Headers,
        body: bytes,
        recall: Recall | None,
        must_be_quick: bool,
    ) -> CheckedRequest:
        """With `must_be_quick` it raises `OverBudget` in place of long work, and no other."""
        route, endpoint = exchange.route, exchange.endpoint
        assert route
        if must_be_quick and _may_be_slow(route, headers, body):
            raise OverBudget
        incoming, scrubbed, sources = self._digest(body), Scrubbed(body), None
        try:
            plain, scrubbed = self._scrub(endpoint, headers, body, must_be_quick, recall)
            if endpoint is None and body and self.searches(route, headers):
                self._search(headers, body, must_be_quick)
            if endpoint and plain:
                sources = Sources(endpoint, plain, self.rules, exchange.keys, self._may_quote)
                self._refuse_if_forbidden(scrubbed, sources, headers)
            if scrubbed.is_foreign and scrubbed.sent_on and route.unknown_paths == "refuse":
                raise unreadable_match(scrubbed.sent_on[0].rule)
            is_intact = http.content_digest_holds(headers, body)
            if plain is None or endpoint is None:
                outgoing, sent, examination = body, Capture(incoming), _IDENTICAL
            else:
                outgoing, sent = self._rewrite(
                    route, endpoint, headers, body, plain, scrubbed, incoming
                )
                examination = _examine(exchange.id, route, endpoint, plain, scrubbed, sent)
        except OverBudget:
            raise
        except Exception as error:
            found = error.examination if isinstance(error, _JudgedRefusal) else None
            client, refusal = Capture(incoming.keyed(self.digest_key)), as_refusal(error)
            return CheckedRequest(
                {"client": client}, headers, b"", scrubbed, found, sources, refusal
            )

        headers = self._with_omissions(headers)
        if not is_intact:
            examination = examination.also(http.DIGEST_MISMATCH)
        elif outgoing is not body:
            http.renew_digests(headers, outgoing)
        digests = incoming.keyed(self.digest_key) if scrubbed.edited else incoming
        client = Capture(digests, None if plain is None else scrubbed.body, scrubbed.runs)
        captures: dict[TapName, Capture] = {"client": client, "hopdiff": sent}
        return CheckedRequest(captures, headers, outgoing, scrubbed, examination, sources)

    def searches(self, route: Route, headers: Headers) -> bool:
        """Say whether a body on an unknown path must be searched before it is sent on."""
        is_text = not headers.get("Content-Type", "").lower().startswith(_MEDIA)
        return bool(self.rules) and route.unknown_paths == "refuse" and is_text

    def _refuse_if_forbidden(self, scrubbed: Scrubbed, sources: Sources, headers: Headers) -> None:
        for sighting in scrubbed.sent_on:
            if sighting.is_refused:
                raise forbidden(sighting, sources, self._may_quote)
        if scrubbed.edited and http.signs_the_body(headers):
            raise Refusal("signed-body", _SIGNED)

    def _with_omissions(self, given: Headers) -> Headers:
        """Codex repeats its metadata, with the paths in it, as JSON in a header."""
        headers, omitting = given.copy(), [rule for rule in self.rules if rule.in_code == "omit"]
        for name, value in given.items() if omitting else ():
            if value.startswith('{"') and not is_credential((name,)):
                edits = omit_matches(value, watch(value, omitting, "header")).edits
                headers.update({name: apply_edits(value, edits)} if edits else {})
        return headers

    def _search(self, headers: Headers, body: bytes, must_be_quick: bool) -> None:
        if must_be_quick and len(body) > QUICK_BYTES:
            raise OverBudget
        try:
            plain = content_encoding.decode(body, encoding_of(headers), self._body_limit)
            rule = _rule_matching(plain, headers.get("Content-Type", ""), self.rules)
        except TooLarge as error:
            raise too_large(str(error)) from None
        except Unreadable as error:
            raise Refusal("unreadable", f"{_UNREADABLE}: {error}") from None
        if rule:
            raise unreadable_match(rule)

    def _scrub(
        self,
        endpoint: Endpoint | None,
        headers: Headers,
        body: bytes,
        must_be_quick: bool,
        recall: Recall | None,
    ) -> tuple[bytes | None, Scrubbed]:
        """Return the decoded body, if it is a readable prompt, and what the rules made of it."""
        if len(body) > self._body_limit:
            raise too_large(f"it has more than {self._body_limit:,} bytes")
        if endpoint is None or not body:
            return None, Scrubbed(body)
        try:
            plain = content_encoding.decode(body, encoding_of(headers), self._body_limit)
            plain = endpoint.unpacked(plain)
            if not self.rules:
                return plain, Scrubbed(plain, runs=outline(plain, endpoint.request.envelope))
            budget = QUICK_BYTES / 2 if must_be_quick else float("inf")
            return plain, self._scrubber.scrub(plain, endpoint, budget, recall)
        except TooLarge as error:
            raise too_large(str(error)) from None
        except Unreadable as error:
            if not self.rules:
                return None, Scrubbed(body)
            found = Examination(Verdict.UNVERIFIED, reason=f"the body cannot be read: {error}")
            raise _JudgedRefusal("unreadable", f"{_UNREADABLE}: {error}", found) from None

    def _rewrite(
        self,
        route: Route,
        endpoint: Endpoint,
        headers: Headers,
        body: bytes,
        plain: bytes,
        scrubbed: Scrubbed,
        incoming: Digests,
    ) -> tuple[bytes, Capture]:
        """Return the bytes to send, after any faults, and what the next tap reads from them."""
        rewritten = scrubbed.body
        for fault in route.faults:
            with suppress(Unreadable):
                rewritten = fault.damage(rewritten, endpoint)
        if rewritten is plain or rewritten == plain:
            return body, Capture(incoming, plain, scrubbed.runs)
        coding = encoding_of(headers)
        outgoing = content_encoding.encode(endpoint.packed(rewritten), coding)
        # The check reads what is really handed over, so it covers the content coding too.
        decoded = content_encoding.decode(outgoing, coding, self._body_limit + 2 * len(rewritten))
        decoded = endpoint.unpacked(decoded)
        runs = scrubbed.runs if decoded is scrubbed.body else ()
        return outgoing, Capture(self._digest(outgoing), decoded, runs, endpoint.request.envelope)


def _may_be_slow(route: Route, headers: Headers, body: bytes) -> bool:
    """A compressed body may have to be compressed again, and a fault leads to a comparison."""
    coding = encoding_of(headers)
    most = QUICK_BYTES if route.faults or coding else HUGE_BYTES
    return content_encoding.decoded_size(body, coding, most) > most


def _examine(
    exchange_id: str,
    route: Route,
    endpoint: Endpoint,
    plain: bytes,
    scrubbed: Scrubbed,
    sent: Capture,
) -> Examination:
    """Return the verdict on hopdiff's own hop."""
    assert sent.body is not None
    endpoints = (endpoint, endpoint)
    if sent.body is plain and not scrubbed.edited:
        return _IDENTICAL
    least = Verdict.SCRUBBED if scrubbed.edited else Verdict.EQUIVALENT
    if differs_only_by(plain, sent.body, scrubbed.edited):
        return Examination(least)
    if differs_only_by(plain, scrubbed.body, scrubbed.edited):
        found = examine(scrubbed.body, sent.body, endpoints, "request", route.allowances)
        return found._replace(verdict=worst([found.verdict, least]))
    # The splice itself went wrong. What it produced may hold what a rule should have replaced.
    expected = as_declared(plain, scrubbed.edited)
    found = examine(expected, sent.body, endpoints, "request", route.allowances)
    raise _JudgedRefusal(
        "corrupted",
        f"scrubbing failed its own check; exchange {exchange_id}",
        found.also(Change("", "edits not as declared", Verdict.CORRUPTED)),
    )


def _rule_matching(body: bytes, content_type: str, rules: Sequence[Rule]) -> Rule | None:
    """Search a body whose shape is unknown, such as a batch file or another API's prompt."""
    of_keys = Reach((), [rule for rule in rules if rule.finds_keys])
    for file in _files_in(body, content_type):
        for lead, text in _texts_in(file, is_the_request=file is body):
            for match in watch(text, rules, "", lead).sent_on:
                return match.rule
            # Only a table's header gives the passwords in it away.
            in_a_table = decide_in_output(text, lambda: NO_ORIGIN, of_keys) if not lead else NOTHING
            for match in (*in_a_table.sent_on, *in_a_table.omitted):
                return match.rule
    return None


def _files_in(body: bytes, content_type: str) -> Iterator[bytes]:
    if "urlencoded" in content_type.lower():
        yield unquote_to_bytes(body.replace(b"+", b" "))
    heading = f"Content-Type: {content_type}\r\n\r\n".encode(errors="replace")
    is_a_form = content_type.lower().startswith("multipart/")
    form = message_from_bytes(heading + body) if is_a_form else None
    if not (form and form.is_multipart()):
        yield body
        return
    for part in form.walk():
        yield (part.get_filename() or "").encode(errors="replace")
        if isinstance(content := part.get_payload(decode=True), bytes):
            yield content


def _texts_in(file: bytes, is_the_request: bool) -> Iterator[tuple[str, str]]:
    """Yield each text after what names it. A request may carry its own credentials."""
    if (encoding := encoding_of_text(file[:_BYTES_TO_TELL_BY])) is None:
        return
    text = file.decode(encoding, errors="replace").lstrip("\ufeff")
    values = [parse_if_json(text)]
    if isinstance(values[0], str):
        values = [parse_if_json(line) for line in text.split("\n") if line.strip()]
    if not all(isinstance(value, dict | list) for value in values):
        yield "", text
        return
    for segment in (s for value in values for s in all_segments(value, OPAQUE)):
        if encoded := encoded_text(segment):
            yield "", encoded.text
        if not (is_binary(segment) or (is_the_request and is_credential(segment.path))):
            yield f'{segment.path[-1]}: "', segment.text
