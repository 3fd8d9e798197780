"""Digest a payload at a tap, with xxh3-128 for speed and SHA-256 for evidence."""

import hashlib
import hmac
from typing import NamedTuple

import msgspec
import xxhash

from .cache import Cache

_BLOCK = 16 * 1024
_MOST_BLOCKS = 1_024


class Digests(msgspec.Struct, frozen=True, omit_defaults=True):
    size: int | None = None
    xxh3: str | None = None
    sha256: str | None = None

    hmac: str | None = None
    """A body with replaced text has only this, which is the HMAC-SHA-256 of its hex SHA-256."""

    def keyed(self, key: bytes) -> "Digests":
        """Return the form that is safe to keep. A plain digest gives a phone number away."""
        return Digests(hmac=hmac.digest(key, str(self.sha256).encode(), "sha256").hex())


class Digester:
    def __init__(self) -> None:
        self._size = 0
        self._xxh3 = xxhash.xxh3_128()
        self._sha256 = hashlib.sha256()

    def update(self, chunk: bytes) -> None:
        self._size += len(chunk)
        self._xxh3.update(chunk)
        self._sha256.update(chunk)

    def digests(self) -> Digests:
        return Digests(self._size, self._xxh3.hexdigest(), self._sha256.hexdigest())


def digest(body: bytes) -> Digests:
    return Digests(len(body), xxhash.xxh3_128_hexdigest(body), hashlib.sha256(body).hexdigest())


class _Link(NamedTuple):
    before: "hashlib._Hash"
    block: bytes
    after: "hashlib._Hash"


class ResumingDigester:
    """Gives what `digest` gives, but resumes SHA-256 after blocks that a recent body began with.

    A block counts as known only if its bytes and all before it are equal, never by a hash alone.
    """

    def __init__(self) -> None:
        self._start = hashlib.sha256()
        self._links = Cache[_Link](_MOST_BLOCKS)

    def digest(self, body: bytes) -> Digests:
        if not _BLOCK < len(body) < _BLOCK * _MOST_BLOCKS // 8:
            return digest(body)
        view, state = memoryview(body), self._start
        whole_blocks = len(body) - len(body) % _BLOCK
        for start in range(0, whole_blocks, _BLOCK):
            block = view[start : start + _BLOCK]
            link = self._links.get(key := (id(state), xxhash.xxh3_64_intdigest(block)))
            if not (link and link.before is state and body.startswith(link.block, start)):
                link = _Link(state, bytes(block), state.copy())
                link.after.update(block)
                self._links.add(key, link)
            state = link.after
        state = state.copy()
        state.update(view[whole_blocks:])
        return Digests(len(body), xxhash.xxh3_128_hexdigest(body), state.hexdigest())
