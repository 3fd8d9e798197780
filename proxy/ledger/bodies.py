"""Store bodies as content-addressed blobs, so that a resent message is stored once.

A manifest is a list of parts. "=text" stands for itself, "#address" for a blob, and "*address"
for a blob that holds a manifest. Messages are gathered into such groups at points that their own
content picks, so most groups recur from turn to turn, and a turn costs little beyond what is new.
"""

import hashlib
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import msgspec
from xxhash import xxh3_128_intdigest

from ...integrity import content_encoding
from ...integrity.errors import InputError
from ...integrity.jsontext.pieces import Run
from ...integrity.redaction.bodies import conceal
from .records import Parts

_LONGEST_LITERAL = 48
_LONGEST_MANIFEST = 12
_ENDS_A_GROUP = "0123"
"""A part whose address ends in one of these digits ends its group, which is one part in four."""

_read_manifest = msgspec.json.Decoder(tuple[str, ...]).decode


class Packer:
    """A packer turns bodies into manifests.

    `new` collects the blobs that have yet to be written.
    """

    def __init__(self, capacity: int) -> None:
        self.new: dict[str, bytes] = {}
        self.packed_bytes = 0
        self._capacity = capacity
        self._pieces: dict[int, str] = {}
        self._groups: dict[tuple[str, ...], str] = {}
        self._stored: set[str] = set()
        self._seed = secrets.randbits(64)

    def forget(self) -> None:
        """Call this when what was stored may be gone."""
        self._pieces, self._groups, self._stored = {}, {}, set()

    def pack(self, body: bytes, runs: Sequence[Run], keys: Sequence[str]) -> Parts:
        if len(self._pieces) + len(self._stored) > 2 * self._capacity:
            self.forget()
        view, parts, cursor = memoryview(body), list[str](), 0
        known, seed = self._pieces, self._seed
        for run in runs:
            for index, end in enumerate(run.byte_ends):
                if (part := known.get(key := xxh3_128_intdigest(view[cursor:end], seed))) is None:
                    lead, piece = body[cursor : (start := run.byte_starts[index])], body[start:end]
                    lead = conceal(lead, keys) if len(lead) > 20 else lead
                    part = known[key] = self._part(lead + conceal(piece, keys, run.path))
                parts.append(part)
                cursor = end
        while len(parts) > _LONGEST_MANIFEST and len(grouped := self._grouped(parts)) < len(parts):
            parts = grouped
        return (*parts, self._part(body[cursor:]))

    def pack_whole(self, content: bytes) -> Parts:
        return (self._part(content),)

    def _grouped(self, parts: list[str]) -> list[str]:
        grouped, start = list[str](), 0
        for end, part in enumerate(parts, start=1):
            if (part[-1] in _ENDS_A_GROUP and end - start > 2) or end - start == 32:
                group = tuple(parts[start:end])
                if group not in self._groups:
                    self._groups[group] = "*" + self._store(msgspec.json.encode(group))
                grouped.append(self._groups[group])
                start = end
        return grouped + parts[start:]

    def _part(self, content: bytes) -> str:
        if len(content) <= _LONGEST_LITERAL and content.isascii():
            return "=" + content.decode()
        return "#" + self._store(content)

    def _store(self, content: bytes) -> str:
        address = _address_of(content)
        if address not in self._stored:
            self._stored.add(address)
            self.new[address] = data = content_encoding.compress_quickly(content)
            self.packed_bytes += len(data) + 3 * len(address)
        return address


def _address_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:40]


def open_blob(address: str, data: bytes | None) -> bytes:
    """Raises `InputError` unless it is what its address says."""
    if not isinstance(data, bytes):
        raise InputError(f"blob {address[:12]} is missing")
    with suppress(InputError):
        content = content_encoding.decode(data, "zstd", 2**31)
        if _address_of(content) == address:
            return content
    raise InputError(f"blob {address[:12]} is damaged")


def members(group: bytes) -> Parts:
    return _read_manifest(group)


def chunks(parts: Parts, blob: Callable[[str], bytes]) -> Iterator[bytes]:
    for part in parts:
        if part[0] == "*":
            yield from chunks(members(blob(part[1:])), blob)
        else:
            yield blob(part[1:]) if part[0] == "#" else part[1:].encode()
