import gzip
import zlib

import pytest

from hopdiff.integrity.content_encoding import compress_quickly, decode, encode, is_known
from hopdiff.integrity.errors import TooLarge, Unreadable

CODINGS = ["gzip", "deflate", "br", "zstd", "gzip, br", "X-GZIP", " zstd ,identity"]
BODY = b"0123456789" * 100


@pytest.mark.parametrize("coding", CODINGS)
def test_a_body_comes_back_and_equal_input_gives_equal_output(coding):
    encoded = encode(BODY, coding)
    assert (decode(encoded, coding, len(BODY)), encode(BODY, coding)) == (BODY, encoded)
    assert len(encoded) < len(BODY)


@pytest.mark.parametrize("coding", CODINGS)
def test_decoding_stops_at_the_limit(coding):
    with pytest.raises(TooLarge, match="999 bytes"):
        decode(encode(BODY, coding), coding, len(BODY) - 1)


@pytest.mark.parametrize("coding", CODINGS)
def test_half_the_data_is_unreadable(coding):
    with pytest.raises(Unreadable, match="damaged or incomplete"):
        decode(encode(BODY, coding)[:-4], coding, 10**6)


def test_gzip_members_and_bare_deflate_are_read_whole():
    assert decode(gzip.compress(b"a") + gzip.compress(b"b"), "gzip", 9) == b"ab"
    assert decode(zlib.compress(b"ab")[2:-4], "deflate", 9) == b"ab"


def test_an_unknown_coding_is_named_as_such():
    assert (is_known(""), is_known("identity, br"), is_known("gzip, lz4")) == (True, True, False)
    with pytest.raises(Unreadable, match="not one of gzip"):
        decode(b"x", "lz4", 9)


def test_each_quick_compression_stands_alone():
    blobs = [compress_quickly(part) for part in (b"one", b"two")]
    assert [decode(blob, "zstd", 9) for blob in reversed(blobs)] == [b"two", b"one"]
