"""Turn bodies into manifests, so that a message which is sent again is stored once.

Messages are gathered into groups at points that their own content picks, and groups into larger
ones. A resent group is recognised whole, so a turn costs little beyond what is new in it.
A history's edits are resent with it, and are stored in the same way.
"""

import re
import secrets
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple
from zlib import crc32

import msgspec

from ...integrity import content_encoding
from ...integrity.edits import Edit, EditedString, Mark, index_after, marks_of
from ...integrity.errors import Unreadable
from ...integrity.jsontext.node import Node, Path, pointer
from ...integrity.jsontext.parser import parse_located
from ...integrity.jsontext.pieces import Run, key_of
from ...integrity.jsontext.values import decode_text
from ...integrity.redaction import SECRET, conceal, edits_to_conceal
from .bodies import OpenPack, Parts, StoredPack, Use, blob_address, part_for

Concealed = Mapping[str, Sequence[Edit]]
"""The edits that took keys out of each string, by its pointer.

Where a string had the word `[SECRET]` already, it has an edit under the name `AS_IT_WAS`.
"""

AS_IT_WAS = "as it was"

_Digest = Callable[[int, int], int]
"""It tells a range of a list's items from any other."""

_MOST_EDITS_IN_A_ROW = 8
_VALUES_IN_A_PIECE = 128
_SMALLEST_GROUP, _LARGEST_GROUP = 3, 32
_LONGEST_MANIFEST = 12
_ENDS_A_GROUP = "0123"
"""A part whose digest ends in one of these digits ends its group, which is one part in four."""

_as_lines, _as_bytes = msgspec.json.Encoder().encode_lines, msgspec.msgpack.Encoder().encode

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


class PackedBody(NamedTuple):
    parts: Parts
    concealed: Concealed


class _Stretch(NamedTuple):
    """Consecutive items of a list, which are stored as one part."""

    part: str
    concealed: Sequence[tuple[int, Concealed]] = ()  # Each with its item's place in the stretch.
    length: int = 1
    level: int = 0  # A group's members are all of the level below, so nesting stays shallow.


class _Lists:
    """Cut lists into the longest stretches that were met before."""

    def __init__(self, group: Callable[[Parts], str]) -> None:
        self._group = group
        self._known: dict[tuple[int, int], _Stretch] = {}
        self._lengths: dict[int, dict[int, int]] = {}
        """By the hints of its first items, the length of each level's latest group."""

    def __len__(self) -> int:
        return len(self._known)

    def stretches(
        self, hints: Sequence[Hashable], digest: _Digest, store: Callable[[int], _Stretch]
    ) -> list[tuple[int, _Stretch]]:
        """Return each with its start. Equal items have equal hints, and `store` takes a new one."""
        found, at, peers = list[tuple[int, _Stretch]](), 0, list[int]()
        while at < len(hints):
            lengths = self._lengths.get(_opening(hints, at))
            if not (stretch := lengths and self._longest(lengths, at, len(hints), digest)):
                key = digest(at, at + 1), 1
                stretch = self._known[key] = self._known.get(key) or store(at)
            start, at = at, at + stretch.length
            while True:
                size = peers[-1] + 1 if found and found[-1][1].level == stretch.level else 1
                found.append((start, stretch))
                peers.append(size)
                if not _ends_a_group(stretch.part, size):
                    break
                start, stretch = found[-size][0], self._joined(found[-size:], at)
                self._known[digest(start, at), stretch.length] = stretch
                self._lengths.setdefault(_opening(hints, start), {})[stretch.level] = stretch.length
                del found[-size:], peers[-size:]
        return found

    def _longest(
        self, lengths: dict[int, int], at: int, count: int, digest: _Digest
    ) -> _Stretch | None:
        for length in sorted(lengths.values(), reverse=True):
            if at + length <= count and (met := self._known.get((digest(at, at + length), length))):
                return met
        return None

    def _joined(self, members: list[tuple[int, _Stretch]], end: int) -> _Stretch:
        start, level = members[0][0], members[0][1].level + 1
        part = self._group(tuple([member.part for _, member in members]))
        concealed = [(at - start + n, edits) for at, one in members for n, edits in one.concealed]
        return _Stretch(part, concealed, end - start, level)


def _opening(hints: Sequence[Hashable], start: int) -> int:
    return hash(tuple(hints[start : start + _SMALLEST_GROUP]))


def _ends_a_group(part: str, size: int) -> bool:
    if not _SMALLEST_GROUP <= size < _LARGEST_GROUP:
        return size == _LARGEST_GROUP
    # A group's digest covers the random series, and equal traffic should take equal room.
    digest = f"{crc32(part.split(':')[1].encode()):x}" if part[0] == "%" else part
    return digest[-1] in _ENDS_A_GROUP


class Packer:
    """A packer fills one series. It must be dropped when what it stored may be gone."""

    def __init__(self, capacity: int, keeps_bodies: bool = True) -> None:
        self.series, self.keeps_bodies = secrets.token_hex(5), keeps_bodies
        self.new_bytes = 0  # What was not met before, uncompressed.
        self._capacity = capacity
        self._open = OpenPack(self.series, 0)
        self._packed = Packed()
        self._is_open_written = True
        self._forget()

    def _forget(self) -> None:
        self._parts: dict[object, str] = {}
        self._numbers: dict[str, int] = {}
        self._messages, self._edits = _Lists(self._group), _Lists(self._group)

    def pack(self, body: bytes, runs: Sequence[Run], keys: Sequence[str]) -> PackedBody:
        parts, concealed, cursor = list[str](), dict[str, Sequence[Edit]](), 0
        for run in (run for run in runs if run.byte_ends):
            for start, stretch in self._stretches_of(run, body, cursor, keys):
                parts.append(stretch.part)
                for at, inside in stretch.concealed:
                    place = pointer(run.path_of(start + at))
                    concealed |= {place + rest: edits for rest, edits in inside.items()}
            cursor = run.byte_ends[-1]
        return PackedBody((*self._shortened(parts), *self.pack_whole(body[cursor:])), concealed)

    def _stretches_of(
        self, run: Run, body: bytes, cursor: int, keys: Sequence[str]
    ) -> list[tuple[int, _Stretch]]:
        """A piece is stored with the names and punctuation that lead up to it."""
        edges, view = [cursor, *run.byte_ends], memoryview(body)

        def store(at: int) -> _Stretch:
            lead, piece = body[edges[at] : run.byte_starts[at]], run.piece(body, at)
            safe = conceal(piece, keys, run.path)
            part = self._new_part((conceal(lead, keys) if len(lead) > 20 else lead) + safe)
            if SECRET.encode() not in safe:
                return _Stretch(part)
            return _Stretch(part, [(0, _concealed_in(piece, run.path_of(at), keys))])

        return self._messages.stretches(
            run.keys, lambda start, end: key_of(view[edges[start] : edges[end]]), store
        )

    def pack_edits(self, edited: Sequence[EditedString], concealed: Concealed) -> list[Mark | str]:
        """Return a few marks as they are, and more as a manifest of their JSON lines."""
        most = _MOST_EDITS_IN_A_ROW
        if len(edited) <= most and sum([len(string.edits) for string in edited]) <= most:
            return list(_marks(edited, concealed))
        # A string's offset is left out, since any change before it moves that.
        places, _, edits = zip(*edited, strict=True)
        columns = places, edits, list(map(concealed.get, places))

        def digest(start: int, end: int) -> int:
            return key_of(_as_bytes([column[start:end] for column in columns]))

        def store(at: int) -> _Stretch:
            return _Stretch(self.pack_whole(_as_lines(_marks([edited[at]], concealed)))[0])

        found = self._edits.stretches(edits, digest, store)
        return list(self._shortened([stretch.part for _, stretch in found]))

    def pack_values(self, digests: Sequence[str]) -> Parts:
        """A history adds its new values at the end, so only the last piece is new."""
        starts = range(0, len(digests), _VALUES_IN_A_PIECE)
        pieces = (" ".join(digests[at : at + _VALUES_IN_A_PIECE]).encode() for at in starts)
        return tuple(self._shortened([self.pack_whole(piece)[0] for piece in pieces]))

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

    def note_use(self, exchange_id: str, *lists: Iterable[str]) -> None:
        """Call this after an exchange's bodies, with the parts for each list of a `Use`."""
        number = self._numbers.__getitem__
        self._open.note(Use(exchange_id, *[sorted(map(number, parts)) for parts in lists]))
        self._is_open_written = False
        if self._open.size >= _LARGEST_BYTES:
            self._put_by()
        if len(self._parts) + len(self._messages) + len(self._edits) > 2 * self._capacity:
            self._forget()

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

    def _shortened(self, parts: list[str]) -> list[str]:
        while len(parts) > _LONGEST_MANIFEST:
            grouped, start = list[str](), 0
            for end, part in enumerate(parts, start=1):
                if _ends_a_group(part, end - start):
                    grouped.append(self._group(tuple(parts[start:end])))
                    start = end
            if not grouped:
                break
            parts = grouped + parts[start:]
        return parts

    def _group(self, members: Parts) -> str:
        if (part := self._parts.get(members)) is None:
            part = self._parts[members] = self._new_part(msgspec.json.encode(members), True)
            self._open.index.groups[self._numbers[part]] = [self._numbers[one] for one in members]
        return part

    def _new_part(self, content: bytes, is_a_group: bool = False) -> str:
        number = self._open.add(content)
        part = part_for(self.series, number, content, is_a_group)
        self._numbers[part] = number
        self.new_bytes += len(content)
        return part


def _concealed_in(piece: bytes, path: Path, keys: Sequence[str]) -> Concealed:
    """Its pointers start from the piece, which may have another place in the next request."""
    with suppress(Unreadable):
        return {
            pointer(string.path): edits
            for string in Node(parse_located(decode_text(piece))).strings()
            if (edits := _secrets_in(string.text, (*path, *string.path), keys))
        }
    return {}


def _secrets_in(text: str, path: Path, keys: Sequence[str]) -> list[Edit]:
    """There is one edit for each `[SECRET]` that the stored text has."""
    edits = [
        edit._replace(rule=AS_IT_WAS) if SECRET in text[edit.char_start : edit.char_end] else edit
        for edit in edits_to_conceal(text, path, keys)
    ]
    ends = [edit.char_end for edit in edits]
    for word in re.finditer(re.escape(SECRET), text):
        at = bisect_right(ends, word.start())
        if at == len(ends) or word.end() <= edits[at].char_start:
            edits.append(Edit(AS_IT_WAS, *word.span(), SECRET))
    return sorted(edits, key=lambda edit: edit.char_start)


def _marks(edited: Sequence[EditedString], concealed: Concealed) -> Iterable[Mark]:
    """Each is moved to where it stands once the keys are out of its string."""
    for mark in marks_of(edited):
        if mark.pointer in concealed:
            moved = index_after(concealed[mark.pointer])
            mark = Mark(mark.rule, mark.pointer, [(moved(a), moved(b)) for a, b in mark.places])
        yield mark
