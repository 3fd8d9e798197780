"""Each record's hash covers its columns and the hash before it."""

import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Table

from .schema import ADDED_IN_VERSION_2, exchanges, gaps

Row = dict[str, Any]

# The database gives `seq`, and the last two only steer pruning.
_UNHASHED = ("hash", "seq", "epoch", "size")
_ADDED = tuple(column.name for column in ADDED_IN_VERSION_2)
_HASHED = {
    table: [column.name for column in table.columns if column.name not in _UNHASHED + _ADDED]
    for table in (exchanges, gaps)
}


class Head(NamedTuple):
    writer: str
    position: int = 0
    hash: str = ""

    def __str__(self) -> str:
        return f"{self.writer}:{self.position}:{self.hash}"

    def extended(self, table: Table, row: Row) -> "Head":
        """Return the head after `row`, and fill in that row's chain columns."""
        row["writer"], row["position"] = self.writer, self.position + 1
        row["hash"] = hash_of(self.hash, table, row)
        return Head(self.writer, row["position"], row["hash"])


def hash_of(previous: str, table: Table, row: Mapping[Any, Any]) -> str:
    values = [previous, *map(row.__getitem__, _HASHED[table])]
    # A row of version 1 has none of these, and so keeps the hash that it was written with.
    added = [row.get(name) for name in _ADDED]
    values += added if any(value is not None for value in added) else []
    return hashlib.sha256(msgspec.json.encode(values)).hexdigest()
