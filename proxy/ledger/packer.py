"""Turn bodies into manifests, so that a message which is sent again is stored once.

Messages are gathered into groups at points that their own content picks, so most groups recur from
turn to turn, and a turn costs little beyond what is new in it.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from ...integrity import content_encoding
from ...integrity.jsontext.pieces import Run, key_of
from ...integrity.redaction import conceal
from .bodies import OpenPack, Parts, StoredPack, Use, blob_address, piece_digest

_LONGEST_LITERAL = 48
_LONGEST_MANIFEST = 12
_ENDS_A_GROUP = "0123"
"""A part whose digest ends in one of these digits ends its group, which is one part in four."""

_FULL_BYTES = 64 * 1024
"""A smaller pack stays open for the next batch, so that light traffic leaves no tiny packs."""

_LARGEST_BYTES = 512 * 1024
"""A pack is closed after the exchange that takes it past this, since it is always read whole."""


@dataclass
class Packed:
    """What a batch has to write."""

    packs: list[StoredPack] = field(default_factory=list)
    blobs: dict[str, bytes] = field(default_factory=dict)
    growth_bytes: int = 0


class Packer:
    """A packer fills one series. It must be dropped when what it stored may be gone."""

    def __init__(self, capacity: int) -> None:
        self.series = secrets.token_hex(5)
        self.new_bytes = 0  # What was not met before, uncompressed.
        self._capacity = capacity
        self._parts: dict[object, str] = {}
        self._numbers: dict[str, int] = {}
        self._concealing: set[str] = set()
        self._open = OpenPack(self.series, 0)
        self._packed = Packed()
        self._is_open_written = True

    def pack(self, body: bytes, runs: Sequence[Run], keys: Sequence[str]) -> Parts:
        known, parts, cursor = self._parts, list[str](), 0
        for run in runs:
            for start, end, digest in zip(run.byte_starts, run.byte_ends, run.keys, strict=True):
                if (part := known.get(key := (lead := body[cursor:start], digest))) is None:
                    piece = body[start:end]
                    lead = conceal(lead, keys) if len(lead) > 20 else lead
                    concealed = conceal(piece, keys, run.path)
                    part = known[key] = self._new_part(lead + concealed)
                    if concealed != piece:
                        self._concealing.add(part)
                parts.append(part)
                cursor = end
        while len(parts) > _LONGEST_MANIFEST and len(grouped := self._grouped(parts)) < len(parts):
            parts = grouped
        return (*parts, *self.pack_whole(body[cursor:]))

    def has_concealed(self, parts: Parts) -> bool:
        """Say whether `pack` took a key out of the body that it gave these parts for."""
        return not self._concealing.isdisjoint(parts)

    def pack_whole(self, content: bytes) -> Parts:
        key = key_of(content), "whole"
        if (part := self._parts.get(key)) is None:
            part = self._parts[key] = self._new_part(content)
        return (part,)

    def pack_unsearched(self, content: bytes) -> Parts:
        """A stream's events are many times the size of its text, and would slow every search."""
        address = blob_address(content)
        self._packed.blobs[address] = content_encoding.compress_quickly(content)
        self.new_bytes += len(content)
        return (f"#{address}",)

    def note_use(self, exchange_id: str, requests: set[str], replies: set[str]) -> None:
        """Call this after an exchange's bodies, with the parts that a search should look at."""
        number = self._numbers.__getitem__
        self._open.note(Use(exchange_id, list(map(number, requests)), list(map(number, replies))))
        self._is_open_written = False
        if self._open.size >= _LARGEST_BYTES:
            self._put_by()
        if len(self._parts) > 2 * self._capacity:
            self._parts, self._numbers = {}, {}

    def take(self) -> Packed:
        if not self._is_open_written:
            self._put_by()
        packed, self._packed = self._packed, Packed()
        packed.growth_bytes += sum(map(len, packed.blobs.values()))
        return packed

    def _put_by(self) -> None:
        pack, before = self._open, self._open.stored_size
        self._packed.packs.append(pack.stored())
        self._packed.growth_bytes += pack.stored_size - before
        self._is_open_written = True
        if pack.size >= _FULL_BYTES:
            self._open = OpenPack(self.series, pack.next_number)

    def _grouped(self, parts: list[str]) -> list[str]:
        grouped, start = list[str](), 0
        for end, part in enumerate(parts, start=1):
            if (part[-1] in _ENDS_A_GROUP and end - start > 2) or end - start == 32:
                group = tuple(parts[start:end])
                grouped.append(self._parts.get(group) or self._new_group(group))
                start = end
        return grouped + parts[start:]

    def _new_group(self, group: tuple[str, ...]) -> str:
        part = self._parts[group] = self._new_part(msgspec.json.encode(group), "%")
        self._open.index.groups[self._numbers[part]] = [self._numbers[one] for one in group]
        if self.has_concealed(group):
            self._concealing.add(part)
        return part

    def _new_part(self, content: bytes, kind: str = "@") -> str:
        """A short piece stands in the manifest itself. Its pack has it too, for searches."""
        number = self._open.add(content)
        if kind == "@" and len(content) <= _LONGEST_LITERAL and content.isascii():
            part = f"={content.decode()}"
        else:
            part = f"{kind}{self.series}:{number}:{piece_digest(content)}"
        self._numbers[part] = number
        self.new_bytes += len(content)
        return part
