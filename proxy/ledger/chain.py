"""The hash chain. Each record's hash covers its columns and the hash before it."""

import hashlib
from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple

import msgspec

from .snapshots import Row

# The database gives `seq`, and `epoch` and `size` only steer pruning, so they are left out.
_OF_VERSION_1 = """id time verdict route method path api model_asked model_answered status
    provider_request_id added_ms first_byte_ms total_ms input_tokens output_tokens
    paired_by last_tap taps hops edits notes writer position""".split()
_OF_VERSION_2 = ["conversation", "quotes", "tally"]
_OF_VERSION_3 = """alerts learnt prompt_tokens cached_tokens cache_write_tokens reasoning_tokens
    provider""".split()
_ADDED = _OF_VERSION_2, _OF_VERSION_3
_HASHED = {"exchanges": _OF_VERSION_1, "gaps": ["time", "lost", "cause", "writer", "position"]}


class Head(NamedTuple):
    writer: str
    position: int = 0
    hash: str = ""

    def __str__(self) -> str:
        return f"{self.writer}:{self.position}:{self.hash}"

    def extended(self, table: str, row: Row) -> "Head":
        """Return the head after `row`, and fill in that row's chain columns."""
        row["writer"], row["position"] = self.writer, self.position + 1
        row["hash"] = hash_of(self.hash, table, row)
        return Head(self.writer, row["position"], row["hash"])


def hash_of(previous: str, table: str, row: Mapping[Any, Any]) -> str:
    values = [previous, *map(row.__getitem__, _HASHED[table])]
    # An older row has none of a later version's columns, and so keeps the hash that it was given.
    added = [[row.get(name) for name in names] for names in _ADDED]
    while added and all(value is None for value in added[-1]):
        added.pop()
    values += chain(*added)
    return hashlib.sha256(msgspec.json.encode(values)).hexdigest()
