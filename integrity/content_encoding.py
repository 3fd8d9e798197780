"""Decode and encode HTTP content codings.

Decoding stops at a limit, so a bomb cannot fill memory.
"""

import gzip
import sys
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import brotlicffi

from .errors import TooLarge, Unreadable

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_per_thread = threading.local()
_QUICK_AND_CHECKED: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.checksum_flag: 1,
}


class _Frames:
    """gzip and zstd allow several frames in a row, and servers read them all."""

    def __init__(self, new_decoder: Callable[[bytes], Any]) -> None:
        """`new_decoder` is given the first bytes of a frame."""
        self._new_decoder = new_decoder
        self._decoder: Any = None

    def feed(self, data: bytes, limit: int) -> bytes:
        decoded = bytearray()
        while data and len(decoded) <= limit:
            if self.is_finished():
                self._decoder = self._new_decoder(data)
            decoded += self._decoder.decompress(data, limit + 1 - len(decoded))
            data = self._decoder.unused_data
        return bytes(decoded)

    def is_finished(self) -> bool:
        return self._decoder is None or self._decoder.eof


class _Brotli:
    def __init__(self) -> None:
        self._decoder = brotlicffi.Decompressor()
        self.is_finished: Callable[[], bool] = self._decoder.is_finished

    def feed(self, data: bytes, limit: int) -> bytes:
        decoded: bytes = self._decoder.process(data, output_buffer_limit=limit + 1)
        return decoded


def _inflater(opening: bytes) -> Any:
    # RFC 9110 asks for the zlib wrapper, and notes that some senders leave it out.
    is_wrapped = opening[0] & 0x0F == 8 and (
        len(opening) < 2 or int.from_bytes(opening[:2]) % 31 == 0
    )
    return zlib.decompressobj(zlib.MAX_WBITS if is_wrapped else -zlib.MAX_WBITS)


_CODINGS: dict[str, tuple[Callable[[], _Frames | _Brotli], Callable[[bytes], bytes]]] = {
    "gzip": (
        lambda: _Frames(lambda _: zlib.decompressobj(16 + zlib.MAX_WBITS)),
        # Without a fixed time in its header, equal input would not give equal output.
        lambda body: gzip.compress(body, 4, mtime=0),
    ),
    "deflate": (lambda: _Frames(_inflater), zlib.compress),
    "br": (_Brotli, lambda body: brotlicffi.compress(body, quality=4)),
    "zstd": (lambda: _Frames(lambda _: zstd.ZstdDecompressor()), zstd.compress),
}


@lru_cache(maxsize=32)
def _names(content_encoding: str) -> tuple[str, ...]:
    names = (name.strip().removeprefix("x-") for name in content_encoding.lower().split(","))
    return tuple(name for name in names if name not in ("", "identity"))


def is_known(content_encoding: str) -> bool:
    return all(name in _CODINGS for name in _names(content_encoding))


class Decoder:
    """Decodes a body chunk by chunk. `feed` raises `Unreadable` and `TooLarge`."""

    def __init__(self, content_encoding: str) -> None:
        self._is_known = is_known(content_encoding)
        names = reversed(_names(content_encoding)) if self._is_known else ()
        self._layers = [(name, _CODINGS[name][0]()) for name in names]

    def feed(self, data: bytes, limit: int, is_last: bool = False) -> bytes:
        if not self._is_known:
            raise Unreadable(f"its Content-Encoding is not one of {', '.join(_CODINGS)}")
        for name, layer in self._layers:
            try:
                data = layer.feed(data, limit)
                if len(data) > limit:
                    raise TooLarge(f"it inflates to more than {limit:,} bytes")
                if is_last and not layer.is_finished():
                    raise EOFError
            except (EOFError, zlib.error, zstd.ZstdError, brotlicffi.error):
                raise Unreadable(f"its {name} data is damaged or incomplete") from None
        return data


def decode(body: bytes, content_encoding: str, limit: int) -> bytes:
    return Decoder(content_encoding).feed(body, limit, is_last=True) if content_encoding else body


def decoded_size(body: bytes, content_encoding: str, limit: int) -> int:
    """Return the size of the decoded body, or some number above `limit` if it is larger.

    At most `limit` bytes are decoded, so this is a cheap way to tell how long a body will take to
    check. A body that cannot be decoded counts with its encoded size.
    """
    try:
        return len(body if len(body) > limit else decode(body, content_encoding, limit))
    except TooLarge:
        return limit + 1
    except Unreadable:
        return len(body)


def encode(body: bytes, content_encoding: str) -> bytes:
    for name in _names(content_encoding):
        body = _CODINGS[name][1](body)
    return body


def compress_quickly(content: bytes) -> bytes:
    """Compress with zstd.

    A new compressor costs more than a small blob, so each thread keeps one.
    """
    if not hasattr(_per_thread, "compressor"):
        _per_thread.compressor = zstd.ZstdCompressor(options=_QUICK_AND_CHECKED)
    compressor: zstd.ZstdCompressor = _per_thread.compressor
    return compressor.compress(content, compressor.FLUSH_FRAME)


def decompress_own(frame: object) -> bytes:
    """Undo `compress_quickly`. Raises `Unreadable` for anything that it did not write."""
    if isinstance(frame, bytes):
        with suppress(zstd.ZstdError):
            return zstd.decompress(frame)
    raise Unreadable("its zstd data is damaged or incomplete")
