"""Add records to one writer's chain, a transaction at a time."""

import secrets
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, Engine, select
from sqlalchemy.dialects import postgresql, sqlite

from ..config.settings import Config
from ..exchange import Exchange
from .bodies import Packer
from .chain import Head, Row
from .from_exchange import record_of
from .records import to_row
from .schema import blobs, chains, exchanges, gaps, ledger
from .times import timestamp

_ROW_BYTES = 520
"""A row's other columns and its index entries take roughly this much."""


class Gap(NamedTuple):
    """A gap is a time when the ledger could not be written, or could not keep up."""

    since: float
    lost: int
    cause: str


class Written(NamedTuple):
    exchanges: int
    gap: Gap | None
    size: int


class Appender:
    def __init__(self, engine: Engine, config: Config) -> None:
        self._engine = engine
        self._packer = Packer(config.limits.cache_entries) if config.ledger.bodies else None
        self._head = Head(secrets.token_hex(6))
        self._epoch: int | None = None
        self._unconfirmed: tuple[Head, Written] | None = None
        insert = (postgresql if engine.dialect.name == "postgresql" else sqlite).insert
        blob = insert(blobs)
        self._keep_blobs = blob.on_conflict_do_update(
            index_elements=[blobs.c.address],
            set_={"epoch": blob.excluded.epoch},
            where=blobs.c.epoch < blob.excluded.epoch,
        )
        chain = insert(chains)
        self._keep_head = chain.on_conflict_do_update(
            index_elements=[chains.c.writer],
            set_={name: chain.excluded[name] for name in ("head_position", "head_hash")},
        )

    def append(self, batch: Sequence[Exchange], gap: Gap | None) -> Written:
        """After a failure, call it again with a batch that starts the same way."""
        try:
            with self._engine.begin() as connection:
                if not (self._unconfirmed and self._has(connection, self._unconfirmed[0])):
                    self._unconfirmed = None
                    self._unconfirmed = self._write(connection, batch, gap)
        except Exception:
            self._epoch = None
            raise
        (self._head, written), self._unconfirmed = self._unconfirmed, None
        return written

    def _has(self, connection: Connection, head: Head) -> bool:
        """A connection may fail after its commit has taken effect."""
        stored = select(chains.c.head_hash).where(chains.c.writer == head.writer)
        return bool(connection.scalar(stored) == head.hash)

    def _write(
        self, connection: Connection, batch: Sequence[Exchange], gap: Gap | None
    ) -> tuple[Head, Written]:
        # While this lock is held the epoch stays, so no blob that was stored in it is pruned.
        epoch = connection.scalar(select(ledger.c.epoch).with_for_update(read=True))
        packer, head, rows = self._packer, self._head, list[Row]()
        if packer and epoch != self._epoch:
            packer.forget()
            packer.new.clear()
        self._epoch = epoch
        if gap:
            row: Row = {"time": timestamp(gap.since), "lost": gap.lost, "cause": gap.cause}
            head = head.extended(gaps, row)
            connection.execute(gaps.insert(), row)
        for exchange in batch:
            before = packer.packed_bytes if packer else 0
            row = to_row(record_of(exchange, packer))
            text = sum(
                len(row[name] or "") for name in ("taps", "hops", "edits", "notes", "quotes")
            )
            row["size"] = _ROW_BYTES + text + (packer.packed_bytes if packer else 0) - before
            row["epoch"] = epoch
            head = head.extended(exchanges, row)
            rows.append(row)
        if packer and packer.new:
            # Blobs are written in one order, or two writers could each hold a row that the other
            # waits for.
            new = [{"address": a, "epoch": epoch, "data": d} for a, d in sorted(packer.new.items())]
            connection.execute(self._keep_blobs, new)
            packer.new.clear()
        if rows:
            connection.execute(exchanges.insert(), rows)
        start = {"writer": head.writer, "pruned_position": 0, "pruned_hash": ""}
        connection.execute(
            self._keep_head, start | {"head_position": head.position, "head_hash": head.hash}
        )
        return head, Written(len(rows), gap, sum(row["size"] for row in rows))
