"""Remove the oldest records, and the bodies that only they needed.

A pack or a blob carries the last epoch in which a writer used it, and a record the epoch of its
writing. So one from before the oldest record's epoch is unused, and nothing has to be traced.
Each step is a short transaction that leaves a ledger that verifies.
"""

import time
from collections.abc import Iterator
from contextlib import closing

from sqlalchemy import Connection, Engine, func, select, tuple_

from ..config.settings import LedgerSettings
from .schema import blobs, chains, exchanges, gaps, ledger, packs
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
        last_expired = _last_expired(connection, settings.keep_days)
    excess -= int(settings.max_bytes * _FILL)
    while True:
        with engine.begin() as connection:
            freed = _remove_oldest(connection, last_expired, excess)
        if not freed:
            break
        excess -= freed
        yield
    while True:
        with engine.begin() as connection:
            if not _remove_unused_bodies(connection):
                break
        yield
    if engine.dialect.name == "sqlite":
        with closing(engine.raw_connection()) as raw:
            raw.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(PASSIVE)")


def _last_expired(connection: Connection, keep_days: float) -> int:
    """Return the last `seq` that is past its time. A chain can only be pruned from its start.

    A date in the future comes from a wrong clock and says nothing, so such a record goes with the
    first one after it that expires.
    """
    seq, now = exchanges.c.seq, time.time()
    cutoff = timestamp(now - keep_days * 86_400)
    is_young = exchanges.c.time.between(cutoff, timestamp(now))
    first_young = connection.scalar(select(func.min(seq)).where(is_young))
    expired = select(func.max(seq)).where(exchanges.c.time < cutoff)
    return connection.scalar(expired.where(seq < first_young) if first_young else expired) or 0


def _remove_oldest(connection: Connection, last_expired: int, excess: int) -> int:
    # This lock lets only one pruner work at a time.
    connection.execute(select(ledger.c.epoch).with_for_update())
    columns = [exchanges.c[name] for name in ("seq", "size", "writer", "position", "hash")]
    freed, last_of = 0, {}
    for row in connection.execute(select(*columns).order_by(exchanges.c.seq).limit(_STEP)).all():
        if row.seq > last_expired and freed >= excess:
            break
        freed += max(row.size, 1) if isinstance(row.size, int) else 1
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


def _remove_unused_bodies(connection: Connection) -> int:
    current = connection.scalar(select(ledger.c.epoch).with_for_update())
    oldest = connection.scalar(select(exchanges.c.epoch).order_by(exchanges.c.seq).limit(1))
    if not isinstance(oldest := current if oldest is None else oldest, int):
        return 0
    removed = 0
    for table, step in ((blobs, _STEP), (packs, _STEP // 10)):
        unused = select(*table.primary_key).where(table.c.epoch < oldest).limit(step)
        is_unused = tuple_(*table.primary_key).in_(unused)
        removed += connection.execute(table.delete().where(is_unused)).rowcount
    return removed
