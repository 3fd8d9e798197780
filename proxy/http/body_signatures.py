"""Some headers vouch for a body. A digest (RFC 9530) can be renewed, and a signature cannot."""

import base64
import hashlib
import re

from .headers import Headers

_ALGORITHMS = {"sha-256": "sha256", "sha-512": "sha512"}
_MEMBER = re.compile(r"(sha-256|sha-512)\s*=\s*:?([A-Za-z0-9+/]*)", re.IGNORECASE)


def _claims(headers: Headers, name: str) -> list[tuple[str, str]]:
    """Algorithms that are unknown or deprecated are passed over, as the RFC allows."""
    return [(a.lower(), value) for a, value in _MEMBER.findall(",".join(headers.getall(name, ())))]


def _encoded(algorithm: str, body: bytes) -> str:
    return base64.b64encode(hashlib.new(_ALGORITHMS[algorithm], body).digest()).decode()


def content_digest_holds(headers: Headers, body: bytes) -> bool:
    claims = _claims(headers, "Content-Digest")
    return all(value == _encoded(algorithm, body).rstrip("=") for algorithm, value in claims)


def renew_digests(headers: Headers, body: bytes) -> None:
    for name in ("Content-Digest", "Repr-Digest"):
        if name in headers:
            algorithms = dict(_claims(headers, name)) or ["sha-256"]
            headers[name] = ", ".join(f"{a}=:{_encoded(a, body)}:" for a in algorithms)
    for obsolete in ("Digest", "Content-MD5"):
        headers.popall(obsolete, None)


def signs_the_body(headers: Headers) -> bool:
    authorization = headers.get("Authorization", "").lower()
    if authorization.startswith("aws4-"):
        return headers.get("X-Amz-Content-SHA256") != "UNSIGNED-PAYLOAD"
    if "Signature-Input" in headers:  # RFC 9421 covers a body through its digest or length.
        covered = ",".join(headers.getall("Signature-Input")).lower()
        return "digest" in covered or "content-length" in covered
    return "Signature" in headers or authorization.startswith(("signature ", "hmac"))
