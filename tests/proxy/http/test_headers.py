import base64
import hashlib

import pytest
from multidict import CIMultiDict

from hopdiff.integrity.redaction import is_distinctive
from hopdiff.proxy.http.headers import (
    content_digest_holds,
    credentials_in,
    encoding_of,
    end_to_end,
    renew_digests,
    signs_the_body,
)


@pytest.mark.parametrize(
    "listed", ["x-a,x-b", "X-A, x-b", "x-a,\tx-b", "\tx-a \t,, x-b\t", "close,x-b,x-a"]
)
def test_a_header_that_connection_names_does_not_cross(listed):
    headers = CIMultiDict({"Connection": listed, "X-A": "1", "X-B": "2", "X-C": "3"})
    assert dict(end_to_end(headers)) == {"X-C": "3"}


def test_several_connection_headers_count_and_the_rest_keep_their_order():
    kept = [("X-Twice", "2"), ("Authorization", "k"), ("x-twice", "1")]
    own = [
        "Host",
        "TE",
        "Expect",
        "Proxy-Authorization",
        "Transfer-Encoding",
        "x-hopdiff-token",
        "a",
        "b",
    ]
    headers = CIMultiDict(
        [("Connection", "a"), ("Connection", "b"), *kept, *((n, "1") for n in own)]
    )
    assert list(end_to_end(headers).items()) == kept


@pytest.mark.parametrize(
    ("headers", "query", "keys"),
    [
        ({"Authorization": "Bearer abcdefghijkl"}, "", ["abcdefghijkl"]),
        ({"X-Api-Key": "abcdefg1"}, "", ["abcdefg1"]),
        ({"x-goog-api-key": "abcdefg1"}, "", ["abcdefg1"]),
        ({"api-key": "abcdefg1"}, "", ["abcdefg1"]),
        ({}, "alt=sse&key=abc%2Bdefg1&other=0123456789", ["abc+defg1"]),
        ({"Authorization": "Bearer anything", "x-api-key": "sk-1234"}, "", []),
    ],
)
def test_the_keys_of_a_request(headers, query, keys):
    assert list(filter(is_distinctive, credentials_in(CIMultiDict(headers), query))) == keys


def test_codings_add_up_across_headers():
    assert (
        encoding_of(CIMultiDict([("Content-Encoding", "gzip"), ("content-encoding", "br")]))
        == "gzip,br"
    )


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
