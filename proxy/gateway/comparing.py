"""Find what a gateway did to a request and to its reply, headers and connection included."""

import re

from ...integrity.dialects.registry import model_in_path
from ...integrity.dialects.shape import Role
from ...integrity.diff.allowances import Allowances
from ...integrity.diff.compare import Examination, examine
from ...integrity.diff.differences import Difference, Happening
from ...integrity.verdicts import Change, Verdict
from ..exchange import Ending, Exchange
from ..http.headers import DIGEST_MISMATCH, Headers, feature_headers
from .pairing import GatewayRequest


def examine_request(sent: GatewayRequest, came: GatewayRequest, allow: Allowances) -> Examination:
    found = examine(sent.body, came.body, (sent.endpoint, came.endpoint), "request", allow)
    models = model_in_path(sent.path), model_in_path(came.path)
    if sent.endpoint.dialect is not came.endpoint.dialect:
        named, both = found.models or ("", ""), (sent.headers, came.headers)
        found = found.with_differences(d for d in found.differences if not _has_moved(d, *both))
        return found._replace(models=(models[0] or named[0], models[1] or named[1]))
    if all(models) and models[0] != models[1] and not allow.cover("request", ("model",)):
        change = Change("", "model changed", Verdict.ALTERED, before=models[0], after=models[1])
        found = found.also(change)
    for name in feature_headers(sent.headers):
        given, received = _values(sent.headers, name), _values(came.headers, name)
        if not (set(given) <= set(received) or allow.cover("request", ("headers", name))):
            before = f"{name}: {', '.join(given)}"
            after = f"{name}: {', '.join(received)}" if received else None
            kind = f"header {name} {'changed' if received else 'dropped'}"
            found = found.also(Change("", kind, Verdict.ALTERED, before=before, after=after))
    return found


def _has_moved(field: Difference, sent: Headers, received: Headers) -> bool:
    """One form of an API has its betas in a header, and another has them in its body."""
    is_added = field.what is Happening.ADDED
    headers, value = (sent, field.after) if is_added else (received, field.before)
    if field.role is not Role.SETTING or not isinstance(value, list):
        return False
    name = str(field.path[-1]).replace("_", "-")
    return sorted(map(str, value)) == sorted(_values(headers, name))


def _values(headers: Headers, name: str) -> list[str]:
    """A byte that is not UTF-8 is spelled out, because no log or ledger could hold it."""
    joined = ",".join(headers.getall(name, ())).encode(errors="surrogateescape")
    return joined.decode(errors="backslashreplace").replace(",", " ").split()


def examine_reply(
    far: Exchange, near: Exchange, allow: Allowances, was_broken_off: bool
) -> Examination:
    """Compare what the upstream gave for one attempt with what the gateway delivered.

    `was_broken_off` says whether the gateway could see that its reply was cut.
    """
    given, got = far.given, near.delivered
    assert given and got and far.endpoint and near.endpoint
    if far.has_failed and not (near.has_failed or got.transcript.error.value):
        reason = "the upstream failed, and the gateway answered from somewhere else"
        return Examination(Verdict.UNVERIFIED, reason=reason)
    is_unread = given.capture.body is None or got.capture.body is None
    is_translated = far.endpoint.dialect is not near.endpoint.dialect
    if given.capture.digests == got.capture.digests and (is_unread or not is_translated):
        found = Examination(Verdict.IDENTICAL)
    elif given.capture.body is None or got.capture.body is None:
        reason = "the reply is past limits.reply_copy_bytes, or its encoding is unknown"
        found = Examination(Verdict.UNVERIFIED, reason=reason)
    else:
        endpoints = (far.endpoint, near.endpoint)
        switch = near.endpoint.dialect.usage_switch or ""
        request = near.requests["hopdiff"].body or b""
        has_asked = bool(re.search(rf'"{switch}"\s*:\s*true'.encode(), request))
        bodies = given.capture.body, got.capture.body
        found = examine(*bodies, endpoints, "response", allow, has_asked)
    if got.belies_its_digest and not given.belies_its_digest:
        found = found.also(DIGEST_MISMATCH)
    # The bytes may well be the same. The difference is in how the connection ended.
    if was_broken_off and near.ending is Ending.NO_TERMINAL_EVENT:
        found = found.also(Change("", "cut stream ended cleanly", Verdict.CORRUPTED))
    return found
