"""Add records to one writer's chain, a transaction at a time."""

import secrets
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, Engine, Insert, Table, bindparam, exists, select
from sqlalchemy.dialects import postgresql, sqlite

from ..config.settings import Config
from ..exchange import Exchange
from ..times import timestamp
from .chain import Head, Row
from .database import cause_of
from .from_exchange import bare_record_of, record_of
from .packer import Packer
from .records import to_row
from .schema import blobs, chains, exchanges, gaps, ledger, packs

_ROW_BYTES = 520
"""A row's other columns and its index entries take roughly this much."""

_SIZED_COLUMNS = ("taps", "hops", "edits", "notes", "alerts", "learnt")
_STATE = select(
    ledger.c.epoch,
    select(chains.c.head_hash).where(chains.c.writer == bindparam("writer")).scalar_subquery(),
    exists().where(packs.c.series == bindparam("series")),
).with_for_update(read=True, of=ledger)
"""While this lock is held the epoch stays, so nothing that was stored in it is pruned."""


class Gap(NamedTuple):
    """A gap is a time when the ledger could not be written, or could not keep up."""

    since: float
    lost: int
    cause: str


class Written(NamedTuple):
    exchanges: int
    gap: Gap | None
    size: int

    incomplete: dict[str, str]
    """Of these exchanges only the digests were kept, for these causes."""


class ChainLost(Exception):
    """The ledger no longer has what this writer wrote to it."""


class Appender:
    def __init__(self, engine: Engine, config: Config) -> None:
        self._engine, self._config = engine, config
        self._packer: Packer | None = None
        self._head = Head(secrets.token_hex(6))
        self._epoch: int | None = None
        self._unconfirmed: tuple[Head, Written] | None = None
        self._add_exchanges = self._as_sql(exchanges.insert(), exchanges)
        self._keep_packs = self._upsert(packs, "data", "contents")
        self._keep_blobs = self._upsert(blobs, "epoch")
        self._keep_head = self._upsert(chains, "head_position", "head_hash")

    def append(self, batch: Sequence[Exchange], gap: Gap | None, why_bare: str = "") -> Written:
        """After a failure, call it again with a batch that starts the same way.

        With `why_bare`, only digests are kept. Raises `ChainLost`, and then needs replacing.
        """
        try:
            with self._engine.begin() as connection:
                ours = {"writer": self._head.writer, "series": self._packer and self._packer.series}
                epoch, stored_head, has_packs = connection.execute(_STATE, ours).one()
                # A connection may fail after its commit has taken effect.
                if not (self._unconfirmed and stored_head == self._unconfirmed[0].hash):
                    self._unconfirmed = None
                    if (stored_head or "") != self._head.hash:
                        raise ChainLost
                    self._prepare_packer(epoch, has_packs)
                    self._unconfirmed = self._write(connection, batch, gap, why_bare)
        except Exception:
            self._packer = None
            raise
        (self._head, written), self._unconfirmed = self._unconfirmed, None
        return written

    def _prepare_packer(self, epoch: int, has_packs: bool) -> None:
        """A series lies within one epoch, so that pruning can drop it whole."""
        if self._config.ledger.bodies and not (has_packs and epoch == self._epoch):
            self._packer = Packer(self._config.limits.cache_entries)
        self._epoch = epoch

    def _write(
        self, connection: Connection, batch: Sequence[Exchange], gap: Gap | None, why_bare: str
    ) -> tuple[Head, Written]:
        packer, head, rows, incomplete = self._packer, self._head, list[Row](), dict[str, str]()
        if gap:
            row: Row = {"time": timestamp(gap.since), "lost": gap.lost, "cause": gap.cause}
            head = head.extended(gaps, row)
            connection.execute(gaps.insert(), row)
        shares = []
        for exchange in batch:
            before = packer.new_bytes if packer else 0
            row, cause = self._row_of(exchange, why_bare)
            incomplete |= {exchange.id: cause} if cause else {}
            shares.append((packer.new_bytes if packer else 0) - before)
            head = head.extended(exchanges, row)
            rows.append(row)
        per_new_byte = self._write_bodies(connection) / max(sum(shares), 1)
        for row, share in zip(rows, shares, strict=True):
            text = sum([len(row[name] or "") for name in _SIZED_COLUMNS])
            row["epoch"], row["size"] = self._epoch, _ROW_BYTES + text + int(share * per_new_byte)
        if rows:
            connection.exec_driver_sql(self._add_exchanges, rows)
        start = {"writer": head.writer, "pruned_position": 0, "pruned_hash": ""}
        end = {"head_position": head.position, "head_hash": head.hash}
        connection.exec_driver_sql(self._keep_head, start | end)
        return head, Written(len(rows), gap, sum(row["size"] for row in rows), incomplete)

    def _row_of(self, exchange: Exchange, why_bare: str) -> tuple[Row, str]:
        if not why_bare:
            try:
                return to_row(record_of(exchange, self._packer)), ""
            except Exception as error:
                why_bare = cause_of(error)
        return to_row(bare_record_of(exchange, why_bare)), why_bare

    def _write_bodies(self, connection: Connection) -> int:
        """Return the bytes that they add."""
        if self._packer is None:
            return 0
        packed, epoch = self._packer.take(), {"epoch": self._epoch}
        if packed.packs:
            connection.exec_driver_sql(
                self._keep_packs, [p._asdict() | epoch for p in packed.packs]
            )
        if packed.blobs:
            # Blobs go in one order, or two writers could each hold a row that the other waits for.
            new = [{"address": a, "data": d, **epoch} for a, d in sorted(packed.blobs.items())]
            connection.exec_driver_sql(self._keep_blobs, new)
        return packed.growth

    def _upsert(self, table: Table, *renewed: str) -> str:
        insert = (postgresql if self._engine.dialect.name == "postgresql" else sqlite).insert(table)
        upsert = insert.on_conflict_do_update(
            index_elements=table.primary_key, set_={name: insert.excluded[name] for name in renewed}
        )
        return self._as_sql(upsert, table)

    def _as_sql(self, insert: Insert, table: Table) -> str:
        """The driver takes a row several times faster than SQLAlchemy prepares one."""
        columns = [column.name for column in table.columns if column.name != "seq"]
        return str(insert.inline().compile(self._engine, column_keys=columns))
