"""A stored body is a manifest, which is a list of parts to join.

    =text                      stands for itself
    @series:number:digest      is a piece in a pack
    %series:number:digest      is a piece that holds a manifest
    #address                   is a blob
    *address                   is a blob that holds a manifest, as only format 1 has

A record's hash covers its manifests, and a part's digest or address covers what it names.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Annotated

import msgspec

from ...integrity import content_encoding
from ...integrity.errors import InputError

Part = Annotated[str, msgspec.Meta(pattern=r"^(=|[#*][0-9a-f]+\Z|[@%][0-9a-f]+:\d{1,18}:\w+\Z)")]
Parts = tuple[Part, ...]

_GROUPS = "%*"
_read_manifest = msgspec.json.Decoder(Parts).decode


def piece_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def blob_address(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:40]


def open_blob(address: str, data: object) -> bytes:
    """Raises `InputError` unless it is what its address says."""
    if not isinstance(data, bytes):
        raise InputError(f"blob {address[:12]} is missing")
    with suppress(InputError):
        content = content_encoding.decompress_own(data)
        if blob_address(content) == address:
            return content
    raise InputError(f"blob {address[:12]} is damaged")


def is_a_group(part: Part) -> bool:
    return part[0] in _GROUPS


def members(group: bytes) -> Parts:
    try:
        return _read_manifest(group)
    except msgspec.DecodeError:
        raise InputError("a list of parts is damaged") from None


def chunks(parts: Parts, content_of: Callable[[Part], bytes]) -> Iterator[bytes]:
    for part in parts:
        if is_a_group(part):
            yield from chunks(members(content_of(part)), content_of)
        else:
            yield content_of(part)
