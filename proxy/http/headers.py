"""Which headers cross a hop, which hopdiff adds, and which hold a key or vouch for a body.

Of those that vouch for a body, a digest (RFC 9530) can be renewed, and a signature cannot.
"""

import base64
import hashlib
import re
from functools import lru_cache
from urllib.parse import parse_qsl, unquote

from multidict import CIMultiDict, CIMultiDictProxy

from ...integrity.redaction import is_credential_field
from ...integrity.verdicts import Change, Verdict

Headers = CIMultiDict[str]
AnyHeaders = Headers | CIMultiDictProxy[str]

EXCHANGE = "X-Hopdiff-Exchange"
VERDICT = "X-Hopdiff-Verdict"
REFUSED = "X-Hopdiff-Refused"
TOKEN = "X-Hopdiff-Token"
CONVERSATION = "X-Hopdiff-Conversation"

EXPERIMENT = "X-Hopdiff-Experiment"
"""It is sent on, so that any hopdiff further along the path knows the call for what it is."""

# RFC 9110 lists these in section 7.6.1. Host and Expect belong to one connection too.
_HOP_BY_HOP = frozenset(
    """connection expect host keep-alive proxy-authenticate proxy-authorization proxy-connection te
    trailer transfer-encoding upgrade""".split()
) | {TOKEN.lower(), CONVERSATION.lower()}
_HOLD_NO_KEY = ("idempotency-key", "websocket-key", "cache-key", "headers", "cookie")

DIGEST_MISMATCH = Change("", "Content-Digest mismatch", Verdict.CORRUPTED)

_ALGORITHMS = {"sha-256": "sha256", "sha-512": "sha512"}
_MEMBER = re.compile(r"(sha-256|sha-512)\s*=\s*:?([A-Za-z0-9+/]*)", re.IGNORECASE)
_SIGNS_THE_HOST = re.compile(r"SignedHeaders=([\w-]+;)*host\b")


def own_headers(exchange_id: str, request_verdict: Verdict) -> dict[str, str]:
    return {EXCHANGE: exchange_id, VERDICT: str(request_verdict)}


def connection_options(headers: AnyHeaders) -> set[str]:
    """Return what `Connection` lists, in lower case. A header named there is for one hop only."""
    listed = ",".join(headers.getall("Connection", ())).lower().split(",")
    return {option.strip(" \t") for option in listed}


def end_to_end(headers: AnyHeaders) -> Headers:
    dropped = _HOP_BY_HOP | connection_options(headers) if "Connection" in headers else _HOP_BY_HOP
    kept = CIMultiDict(headers)
    for name in dropped.intersection(map(str.lower, headers)):
        del kept[name]
    return kept


def feature_headers(headers: AnyHeaders) -> dict[str, str]:
    """Return those that change how the API behaves, by their names in lower case."""
    names = filter(_turns_on_a_feature, map(str.lower, headers))
    return {name: ",".join(headers.getall(name)) for name in names}


@lru_cache(maxsize=1024)
def _turns_on_a_feature(name: str) -> bool:
    is_a_version = name in ("anthropic-version", "api-version", "x-goog-api-version")
    return is_a_version or ("beta" in name and not _holds_a_key(name))


def encoding_of(headers: AnyHeaders) -> str:
    return ",".join(headers.getall("Content-Encoding", ()))


def request_id(headers: Headers) -> str | None:
    """Return the id that the provider's support asks for."""
    names = ("x-request-id", "request-id", "x-goog-request-id", "x-amzn-requestid")
    return next((headers[name] for name in names if name in headers), None)


def credentials_in(headers: AnyHeaders, query: str) -> list[str]:
    """Return the credentials that a request carries outside its body."""
    keys = [value.rpartition(" ")[2] for name, value in headers.items() if _holds_a_key(name)]
    if query:
        keys += [value for name, value in parse_qsl(query) if _holds_a_key(name)]
    return keys


@lru_cache(maxsize=1024)
def _holds_a_key(name: str) -> bool:
    """Every gateway has a header of its own for its key, so a key is known by the name's ending."""
    name = name.lower()
    if name.endswith(_HOLD_NO_KEY):
        return False
    return name.endswith(("key", "-auth", "-token")) or is_credential_field(name)


def _claims(headers: Headers, name: str) -> list[tuple[str, str]]:
    """Algorithms that are unknown or deprecated are passed over, as the RFC allows."""
    return [(a.lower(), value) for a, value in _MEMBER.findall(",".join(headers.getall(name, ())))]


def _encoded(algorithm: str, body: bytes) -> str:
    return base64.b64encode(hashlib.new(_ALGORITHMS[algorithm], body).digest()).decode()


class ContentDigest:
    """It holds a body, chunk by chunk, to what a Content-Digest header claims, if there is one."""

    def __init__(self, headers: Headers) -> None:
        claims = _claims(headers, "Content-Digest") if "Content-Digest" in headers else []
        self._claims = [(hashlib.new(_ALGORITHMS[name]), value) for name, value in claims]

    def update(self, chunk: bytes) -> None:
        for hasher, _ in self._claims:
            hasher.update(chunk)

    @property
    def holds(self) -> bool:
        return all(
            value == base64.b64encode(hasher.digest()).decode().rstrip("=")
            for hasher, value in self._claims
        )


def content_digest_holds(headers: Headers, body: bytes) -> bool:
    if "Content-Digest" not in headers:
        return True
    digest = ContentDigest(headers)
    digest.update(body)
    return digest.holds


def renew_digests(headers: Headers, body: bytes) -> None:
    for name in ("Content-Digest", "Repr-Digest"):
        if name in headers:
            algorithms = dict(_claims(headers, name)) or ["sha-256"]
            headers[name] = ", ".join(f"{a}=:{_encoded(a, body)}:" for a in algorithms)
    for obsolete in ("Digest", "Content-MD5"):
        headers.popall(obsolete, None)


def signs_the_address(headers: AnyHeaders, query: str) -> bool:
    """AWS's Signature Version 4 covers the host and the path, in a header or in the query."""
    authorization = headers.get("Authorization", "")
    signed = authorization if authorization.startswith("AWS4-") else query
    return "SignedHeaders" in signed and _SIGNS_THE_HOST.search(unquote(signed)) is not None


def signs_the_body(headers: Headers) -> bool:
    authorization = headers.get("Authorization", "").lower()
    if authorization.startswith("aws4-"):
        return headers.get("X-Amz-Content-SHA256") != "UNSIGNED-PAYLOAD"
    if "Signature-Input" in headers:  # RFC 9421 covers a body through its digest or length.
        covered = ",".join(headers.getall("Signature-Input")).lower()
        return "digest" in covered or "content-length" in covered
    return "Signature" in headers or authorization.startswith(("signature ", "hmac"))
