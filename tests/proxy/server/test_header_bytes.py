import pytest
from aiohttp import http_writer
from multidict import CIMultiDict

from hopdiff.proxy.server.header_bytes import keep_header_bytes


@pytest.fixture
def serialize():
    keep_header_bytes()
    return http_writer._serialize_headers


@pytest.mark.parametrize("value", [b"plain", "雪".encode(), b"caf\xe9", b"\xff\xe9\x9b\xaa\x80"])
def test_a_value_and_a_reason_go_out_as_they_came(serialize, value):
    text = value.decode(errors="surrogateescape")
    written = serialize(f"HTTP/1.1 200 {text}", CIMultiDict([("A", text), ("A", "2")]))
    assert written == b"HTTP/1.1 200 %s\r\nA: %s\r\nA: 2\r\n\r\n" % (value, value)


@pytest.mark.parametrize("value", ["a\r\nB: 1", "\udce9\r\nB: 1", "\udce9\nB: 1"], ids=range(3))
def test_a_line_break_is_still_refused(serialize, value):
    with pytest.raises(ValueError, match="injection"):
        serialize("HTTP/1.1 200 OK", CIMultiDict({"A": value}))
