"""Some headers vouch for a body. A digest (RFC 9530) can be renewed, and a signature cannot."""

import base64
import hashlib
import re
from urllib.parse import unquote

from ...integrity.verdicts import Change, Verdict
from .headers import AnyHeaders, Headers

DIGEST_MISMATCH = Change("", "Content-Digest mismatch", Verdict.CORRUPTED)

_ALGORITHMS = {"sha-256": "sha256", "sha-512": "sha512"}
_MEMBER = re.compile(r"(sha-256|sha-512)\s*=\s*:?([A-Za-z0-9+/]*)", re.IGNORECASE)
_SIGNS_THE_HOST = re.compile(r"SignedHeaders=([\w-]+;)*host\b")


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
