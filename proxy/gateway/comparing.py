"""What a gateway did to a request and to its reply, headers and connection included."""

from ...integrity.dialects.endpoint import Endpoint
from ...integrity.dialects.registry import model_in_path
from ...integrity.diff.allowances import Allowances
from ...integrity.diff.examination import Examination, examine
from ...integrity.verdicts import Change, Verdict
from ..http.headers import Headers
from ..server.relay import Relay
from .pairing import Attempt, Flight


def examine_request(
    flight: Flight, body: bytes, endpoint: Endpoint, path: str, headers: Headers, allow: Allowances
) -> Examination:
    found = examine(flight.body, body, (flight.endpoint, endpoint), "request", allow)
    if flight.endpoint.dialect is not endpoint.dialect:
        return found
    models = model_in_path(flight.exchange.path), model_in_path(path)
    if all(models) and models[0] != models[1] and not allow.cover("request", ("model",)):
        change = Change("", "model changed", Verdict.ALTERED, before=models[0], after=models[1])
        found = found.also(change)
    for name in dict.fromkeys(map(str.lower, flight.headers)):
        if _changes_behaviour(name) and not allow.cover("request", ("headers", name)):
            sent, received = _values(flight.headers, name), _values(headers, name)
            if not set(sent) <= set(received):
                before = f"{name}: {', '.join(sent)}"
                after = f"{name}: {', '.join(received)}" if received else None
                kind = f"header {name} {'changed' if received else 'dropped'}"
                found = found.also(Change("", kind, Verdict.ALTERED, before=before, after=after))
    return found


def _changes_behaviour(name: str) -> bool:
    return "beta" in name or name in ("anthropic-version", "api-version", "x-goog-api-version")


def _values(headers: Headers, name: str) -> list[str]:
    return ",".join(headers.getall(name, ())).replace(",", " ").split()


def examine_reply(
    attempt: Attempt, delivered: Relay, endpoint: Endpoint, allow: Allowances
) -> Examination:
    """Compare what the upstream gave for one attempt with what the gateway delivered."""
    assert attempt.relay.copy and delivered.copy
    given, got = attempt.relay.copy.read(), delivered.copy.read()
    answered = delivered.copy.status < 400 and not got.transcript.error.value
    if attempt.relay.copy.status >= 400 and answered:
        reason = "the upstream failed, and the gateway answered from somewhere else"
        return Examination(Verdict.UNVERIFIED, reason=reason)
    if given.capture.digests == got.capture.digests:
        found = Examination(Verdict.IDENTICAL)
    elif given.capture.body is None or got.capture.body is None:
        reason = "the reply is past limits.reply_copy_bytes, or its encoding is unknown"
        found = Examination(Verdict.UNVERIFIED, reason=reason)
    else:
        endpoints = (attempt.endpoint, endpoint)
        found = examine(given.capture.body, got.capture.body, endpoints, "response", allow)
    # The bytes may well be the same. The difference is in how the connection ended.
    if attempt.relay.cut and not delivered.broke and got.ended is False:
        found = found.also(Change("", "cut stream ended cleanly", Verdict.CORRUPTED))
    return found
