"""Each record's hash covers its columns and the hash before it."""

import hashlib
from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Table

from .schema import ADDED_IN_VERSION_2, ADDED_IN_VERSION_3, exchanges, gaps

Row = dict[str, Any]

# The database gives `seq`, and the last two only steer pruning.
_UNHASHED = ("hash", "seq", "epoch", "size")
_ADDED = [[column.name for column in added] for added in (ADDED_IN_VERSION_2, ADDED_IN_VERSION_3)]
_HASHED = {
    table: [column.name for column in table.columns if column.name not in chain(_UNHASHED, *_ADDED)]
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
    # An older row has none of a later version's columns, and so keeps the hash that it was given.
    added = [[row.get(name) for name in names] for names in _ADDED]
    while added and all(value is None for value in added[-1]):
        added.pop()
    values += chain(*added)
    return hashlib.sha256(msgspec.json.encode(values)).hexdigest()
