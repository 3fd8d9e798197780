import pytest
from multidict import CIMultiDict

from hopdiff.integrity.redaction.credentials import is_distinctive
from hopdiff.proxy.http.headers import credentials_in, encoding_of, end_to_end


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
