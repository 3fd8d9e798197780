"""Decode and encode HTTP content codings.

Decoding stops at a limit, so a bomb cannot fill memory.
"""

import gzip
import sys
import threading
import zlib
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import brotlicffi

from .errors import TooLarge, Unreadable

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_per_thread = threading.local()


def _frames(new_decoder: Callable[[], Any], body: bytes, limit: int) -> bytes:
    """gzip and zstd allow several frames in a row, and servers read them all."""
    decoded = bytearray()
    while body and len(decoded) <= limit:
        decoder = new_decoder()
        decoded += decoder.decompress(body, limit + 1 - len(decoded))
        if not decoder.eof and len(decoded) <= limit:
            raise EOFError
        body = decoder.unused_data
    return bytes(decoded)


def _gunzip(body: bytes, limit: int) -> bytes:
    return _frames(lambda: zlib.decompressobj(16 + zlib.MAX_WBITS), body, limit)


def _inflate(body: bytes, limit: int) -> bytes:
    # RFC 9110 asks for the zlib wrapper, and notes that some senders leave it out.
    wrapped = len(body) > 1 and body[0] & 0x0F == 8 and int.from_bytes(body[:2]) % 31 == 0
    bits = zlib.MAX_WBITS if wrapped else -zlib.MAX_WBITS
    return _frames(lambda: zlib.decompressobj(bits), body, limit)


def _unbrotli(body: bytes, limit: int) -> bytes:
    decoder = brotlicffi.Decompressor()
    decoded: bytes = decoder.process(body, output_buffer_limit=limit + 1)
    if len(decoded) <= limit and not decoder.is_finished():
        raise EOFError
    return decoded


_CODINGS: dict[str, tuple[Callable[[bytes, int], bytes], Callable[[bytes], bytes]]] = {
    # Without a fixed time in its header, equal input would not give equal output.
    "gzip": (_gunzip, lambda body: gzip.compress(body, 4, mtime=0)),
    "deflate": (_inflate, zlib.compress),
    "br": (_unbrotli, lambda body: brotlicffi.compress(body, quality=4)),
    "zstd": (lambda body, limit: _frames(zstd.ZstdDecompressor, body, limit), zstd.compress),
}


@lru_cache(maxsize=32)
def _names(content_encoding: str) -> tuple[str, ...]:
    names = (name.strip().removeprefix("x-") for name in content_encoding.lower().split(","))
    return tuple(name for name in names if name not in ("", "identity"))


def is_known(content_encoding: str) -> bool:
    return all(name in _CODINGS for name in _names(content_encoding))


def decode(body: bytes, content_encoding: str, limit: int) -> bytes:
    for name in reversed(_names(content_encoding)):
        if name not in _CODINGS:
            raise Unreadable(f"its Content-Encoding is not one of {', '.join(_CODINGS)}")
        try:
            body = _CODINGS[name][0](body, limit)
        except (EOFError, zlib.error, zstd.ZstdError, brotlicffi.error):
            raise Unreadable(f"its {name} data is damaged or incomplete") from None
        if len(body) > limit:
            raise TooLarge(f"it inflates to more than {limit:,} bytes")
    return body


def encode(body: bytes, content_encoding: str) -> bytes:
    for name in _names(content_encoding):
        body = _CODINGS[name][1](body)
    return body


def compress_quickly(content: bytes) -> bytes:
    """Compress with zstd.

    A new compressor costs more than a small blob, so each thread keeps one.
    """
    if not hasattr(_per_thread, "compressor"):
        _per_thread.compressor = zstd.ZstdCompressor(level=1)
    compressor: zstd.ZstdCompressor = _per_thread.compressor
    return compressor.compress(content, compressor.FLUSH_FRAME)
