"""Find what a gateway did to a request and to its reply, headers and connection included."""

import re

from ...integrity.dialects.registry import model_in_path
from ...integrity.dialects.shape import Role
from ...integrity.diff.allowances import Allowances
from ...integrity.diff.differences import Difference
from ...integrity.diff.examination import Examination, examine
from ...integrity.verdicts import Change, Verdict
from ..exchange import Ending
from ..http.headers import DIGEST_MISMATCH, Headers, feature_headers
from ..pipeline.client_flow import ClientFlow
from ..pipeline.flow import Flow
from ..pipeline.gateway_flow import GatewayFlow
from .pairing import Request


def examine_request(
    near: ClientFlow, request: Request, far: GatewayFlow, allow: Allowances
) -> Examination:
    body, endpoint, headers = far.received.body, far.endpoint, far.headers
    assert body is not None and endpoint
    found = examine(request.body, body, (request.endpoint, endpoint), "request", allow)
    models = model_in_path(near.path), model_in_path(far.path)
    if request.endpoint.dialect is not endpoint.dialect:
        named, both = found.models or ("", ""), (near.headers, headers)
        found = found.with_differences(d for d in found.differences if not _has_moved(d, *both))
        return found._replace(models=(models[0] or named[0], models[1] or named[1]))
    if all(models) and models[0] != models[1] and not allow.cover("request", ("model",)):
        change = Change("", "model changed", Verdict.ALTERED, before=models[0], after=models[1])
        found = found.also(change)
    for name in feature_headers(near.headers):
        if not allow.cover("request", ("headers", name)):
            sent, received = _values(near.headers, name), _values(headers, name)
            if not set(sent) <= set(received):
                before = f"{name}: {', '.join(sent)}"
                after = f"{name}: {', '.join(received)}" if received else None
                kind = f"header {name} {'changed' if received else 'dropped'}"
                found = found.also(Change("", kind, Verdict.ALTERED, before=before, after=after))
    return found


def _has_moved(field: Difference, sent: Headers, received: Headers) -> bool:
    """One form of an API has its betas in a header, and another has them in its body."""
    is_added = field.what == "added"
    headers, value = (sent, field.after) if is_added else (received, field.before)
    if field.role is not Role.SETTING or not isinstance(value, list):
        return False
    return sorted(map(str, value)) == sorted(
        _values(headers, str(field.path[-1]).replace("_", "-"))
    )


def _values(headers: Headers, name: str) -> list[str]:
    """A byte that is not UTF-8 is spelled out, because no log or ledger could hold it."""
    joined = ",".join(headers.getall(name, ())).encode(errors="surrogateescape")
    return joined.decode(errors="backslashreplace").replace(",", " ").split()


def has_failed(flow: Flow) -> bool:
    return (flow.status or 0) >= 400


def examine_reply(far: GatewayFlow, near: ClientFlow, allow: Allowances) -> Examination:
    """Compare what the upstream gave for one attempt with what the gateway delivered."""
    given, got = far.reply, near.reply
    assert given and got and far.endpoint and near.endpoint
    if has_failed(far) and not (has_failed(near) or got.transcript.error.value):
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
        has_asked = bool(re.search(rf'"{switch}"\s*:\s*true'.encode(), near.sent.body or b""))
        bodies = given.capture.body, got.capture.body
        found = examine(*bodies, endpoints, "response", allow, has_asked)
    if got.belies_its_digest and not given.belies_its_digest:
        found = found.also(DIGEST_MISMATCH)
    # The bytes may well be the same. The difference is in how the connection ended.
    if far.was_broken_off and near.ending is Ending.NO_TERMINAL_EVENT:
        found = found.also(Change("", "cut stream ended cleanly", Verdict.CORRUPTED))
    return found
