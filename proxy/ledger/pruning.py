"""Remove the oldest records, and the blobs that only they needed.

A blob carries the last epoch in which a writer used it, and a record the epoch of its writing. So
a blob from before the oldest record's epoch is unused, and nothing has to be counted or traced.
Each step is a short transaction that leaves a ledger that verifies.
"""

import time
from collections.abc import Iterator
from contextlib import closing

from sqlalchemy import Connection, Engine, func, select

from ..config.settings import LedgerSettings
from .schema import blobs, chains, exchanges, gaps, ledger
from .times import timestamp

_STEP = 1_000
_FILL = 0.85
"""The rest of the cap is room for what is written before the next pruning."""


def prune(engine: Engine, settings: LedgerSettings) -> Iterator[None]:
    """It yields between steps, so that the writer can keep up meanwhile."""
    with engine.begin() as connection:
        connection.execute(ledger.update().values(epoch=ledger.c.epoch + 1))
    with engine.begin() as connection:
        excess = connection.scalar(select(func.coalesce(func.sum(exchanges.c.size), 0))) or 0
    excess -= int(settings.max_bytes * _FILL)
    cutoff = timestamp(time.time() - settings.keep_days * 86_400)
    while True:
        with engine.begin() as connection:
            freed = _remove_oldest(connection, cutoff, excess)
        if not freed:
            break
        excess -= freed
        yield
    while True:
        with engine.begin() as connection:
            if not _remove_unused_blobs(connection):
                break
        yield
    if engine.dialect.name == "sqlite":
        with closing(engine.raw_connection()) as raw:
            raw.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(PASSIVE)")


def _remove_oldest(connection: Connection, cutoff: str, excess: int) -> int:
    # This lock lets only one pruner work at a time.
    connection.execute(select(ledger.c.epoch).with_for_update())
    columns = [exchanges.c[name] for name in ("seq", "time", "size", "writer", "position", "hash")]
    freed, last_of = 0, {}
    for row in connection.execute(select(*columns).order_by(exchanges.c.seq).limit(_STEP)).all():
        if row.time >= cutoff and freed >= excess:
            break
        freed += max(row.size, 1)
        last_of[row.writer] = row
    for writer, row in last_of.items():
        connection.execute(
            exchanges.delete().where(exchanges.c.seq <= row.seq, exchanges.c.writer == writer)
        )
        connection.execute(
            gaps.delete().where(gaps.c.writer == writer, gaps.c.position < row.position)
        )
        start = chains.update().values(pruned_position=row.position, pruned_hash=row.hash)
        connection.execute(start.where(chains.c.writer == writer))
    return freed


def _remove_unused_blobs(connection: Connection) -> int:
    current = connection.scalar(select(ledger.c.epoch).with_for_update())
    oldest = connection.scalar(select(exchanges.c.epoch).order_by(exchanges.c.seq).limit(1))
    unused = select(blobs.c.address).where(blobs.c.epoch < (current if oldest is None else oldest))
    return connection.execute(
        blobs.delete().where(blobs.c.address.in_(unused.limit(_STEP)))
    ).rowcount
