import base64
import hashlib

import pytest
from multidict import CIMultiDict

from hopdiff.proxy.http.body_signatures import content_digest_holds, renew_digests, signs_the_body


def claim(body, algorithm="sha-256"):
    raw = hashlib.new(algorithm.replace("-", ""), body).digest()
    return f"{algorithm}=:{base64.b64encode(raw).decode()}:"


@pytest.mark.parametrize(
    ("header", "holds"),
    [
        (claim(b"a"), True),
        (claim(b"a", "sha-512").replace("sha", "SHA"), True),
        ("md5=:AAAA:", True),
        (claim(b"b"), False),
        (f"{claim(b'a')}, {claim(b'b', 'sha-512')}", False),
        ("sha-256=::", False),
    ],
)
def test_every_digest_that_is_understood_must_hold(header, holds):
    assert content_digest_holds(CIMultiDict({"Content-Digest": header}), b"a") is holds


def test_renewing_keeps_the_algorithms_and_drops_what_cannot_be_renewed():
    headers = CIMultiDict(
        {"Content-Digest": claim(b"a", "sha-512"), "Repr-Digest": "md5=:A:", "Content-MD5": "A"}
    )
    renew_digests(headers, b"b")
    assert dict(headers) == {"Content-Digest": claim(b"b", "sha-512"), "Repr-Digest": claim(b"b")}


@pytest.mark.parametrize(
    ("headers", "is_signed"),
    [
        ({"Authorization": "Bearer k"}, False),
        ({"Authorization": "AWS4-HMAC-SHA256 x"}, True),
        (
            {"Authorization": "AWS4-HMAC-SHA256 x", "X-Amz-Content-SHA256": "UNSIGNED-PAYLOAD"},
            False,
        ),
        ({"Signature-Input": 's=("@method")', "Signature": "s"}, False),
        ({"Signature-Input": 's=("Content-Length")'}, True),
        ({"Signature": "s"}, True),
        ({"Authorization": "HMAC-SHA256 x"}, True),
    ],
)
def test_which_signatures_cover_the_body(headers, is_signed):
    assert signs_the_body(CIMultiDict(headers)) is is_signed
