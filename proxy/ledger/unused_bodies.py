"""Remove every piece of a body that no record uses any more.

A pack or a blob carries the last epoch in which a writer used it, and a record the epoch of its
writing. So what is from before the oldest record's epoch is unused, and what is from after it is
used. Only that one epoch has to be traced. Once it has ended, nothing in it can gain a use, so a
trace stays safe to act on, whatever others write or prune meanwhile.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from sqlalchemy import Connection, Engine, exists, select, tuple_

from ...integrity.errors import InputError
from .database import snapshot
from .manifests import members, open_blob
from .packs import Pack, StoredPack
from .schema import blobs, chains, exchanges, ledger, packs

_ROWS_IN_A_STEP = 1_000
_PACKS_IN_A_STEP = 32

_PART = re.compile(r'"([#*][0-9a-f]+|[@%][0-9a-f]+:\d{1,18})[":]')
"""Parts are taken from a row's text, so that a row with damage elsewhere keeps its bodies."""

_LOCKED_EPOCH = select(ledger.c.epoch).with_for_update()
_PACKS = select(*(packs.c[name] for name in StoredPack._fields))


class _Used:
    """This is what the remaining records of one epoch need."""

    def __init__(self) -> None:
        self.exchanges: set[str] = set()
        self.blobs: set[str] = set()
        self.pieces: defaultdict[str, set[int]] = defaultdict(set)

    def add(self, connection: Connection, part: str) -> None:
        name, _, number = part[1:].partition(":")
        if part[0] in "@%":
            self.pieces[name].add(int(number))
        elif part[0] in "#*" and name not in self.blobs:
            self.blobs.add(name)
            if part[0] == "*":
                data = connection.scalar(select(blobs.c.data).where(blobs.c.address == name))
                with suppress(InputError):
                    for member in members(open_blob(name, data)):
                        self.add(connection, member)


def end_epoch(connection: Connection) -> None:
    connection.execute(ledger.update().values(epoch=ledger.c.epoch + 1))


def remove_unused_bodies(engine: Engine) -> Iterator[None]:
    """It yields between steps."""
    with engine.begin() as connection:
        current = connection.scalar(_LOCKED_EPOCH)
        oldest = connection.scalar(select(exchanges.c.epoch).order_by(exchanges.c.seq).limit(1))
        epoch = current if oldest is None else oldest
        was_pruned = connection.scalar(select(exists().where(chains.c.pruned_position > 0)))
        if was_pruned and epoch == current:
            end_epoch(connection)
    if not isinstance(epoch, int):
        return
    while _remove_some_from_before(engine, epoch):
        yield
    if was_pruned:
        used = _Used()
        yield from _trace(engine, epoch, used)
        yield from _sweep_blobs(engine, epoch, used)
        yield from _sweep_packs(engine, epoch, used)


def _remove_some_from_before(engine: Engine, epoch: int) -> int:
    removed = 0
    with engine.begin() as connection:
        connection.execute(_LOCKED_EPOCH)
        for table, step in ((blobs, _ROWS_IN_A_STEP), (packs, _PACKS_IN_A_STEP)):
            unused = select(*table.primary_key).where(table.c.epoch < epoch).limit(step)
            is_unused = tuple_(*table.primary_key).in_(unused)
            removed += connection.execute(table.delete().where(is_unused)).rowcount
    return removed


def _trace(engine: Engine, epoch: int, used: _Used) -> Iterator[None]:
    columns = (exchanges.c[name] for name in ("seq", "id", "epoch", "taps"))
    page = query = select(*columns).order_by(exchanges.c.seq).limit(_ROWS_IN_A_STEP)
    while True:
        with snapshot(engine) as connection:
            rows = connection.execute(page).all()
            if not any(row.epoch == epoch for row in rows):
                return
            for row in rows:
                used.exchanges.add(row.id)
                for part in _PART.findall(str(row.taps)):
                    used.add(connection, part)
        page = query.where(exchanges.c.seq > rows[-1].seq)
        yield


def _sweep_blobs(engine: Engine, epoch: int, used: _Used) -> Iterator[None]:
    # A writer that stores a blob again moves it to a later epoch.
    is_of_the_epoch = blobs.c.epoch == epoch
    with snapshot(engine) as connection:
        stored = connection.scalars(select(blobs.c.address).where(is_of_the_epoch))
        unused = [address for address in stored if address not in used.blobs]
    for start in range(0, len(unused), _ROWS_IN_A_STEP):
        is_unused = blobs.c.address.in_(unused[start : start + _ROWS_IN_A_STEP])
        with engine.begin() as connection:
            connection.execute(_LOCKED_EPOCH)
            connection.execute(blobs.delete().where(is_unused, is_of_the_epoch))
        yield


def _sweep_packs(engine: Engine, epoch: int, used: _Used) -> Iterator[None]:
    """A pack's uses and groups name no piece of a later pack, so the last goes first."""
    place = packs.c.series, packs.c.first
    with snapshot(engine) as connection:
        listed = connection.execute(select(*place).where(packs.c.epoch == epoch))
        places = [(series, first) for series, first in listed if isinstance(first, int)]
    places.sort(key=lambda place: place[1], reverse=True)
    damaged: set[str] = set()
    for start in range(0, len(places), _PACKS_IN_A_STEP):
        with engine.begin() as connection:
            connection.execute(_LOCKED_EPOCH)
            for series, first in places[start : start + _PACKS_IN_A_STEP]:
                try:
                    if series not in damaged:
                        _sweep_pack(connection, series, first, used)
                except InputError:
                    damaged.add(series)  # What its groups need of earlier packs is unknown.
        yield


def _sweep_pack(connection: Connection, series: str, first: int, used: _Used) -> None:
    is_this = packs.c.series == series, packs.c.first == first
    if (row := connection.execute(_PACKS.where(*is_this)).first()) is None:
        return
    stored = StoredPack(*row)
    left = Pack(stored).reduced_to(used.exchanges, used.pieces[series])
    if left is None:
        connection.execute(packs.delete().where(*is_this))
    elif left != stored:
        emptier = packs.update().values(data=left.data, contents=left.contents)
        connection.execute(emptier.where(*is_this))
