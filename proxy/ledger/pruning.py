"""Remove the oldest records, and the bodies that only they needed.

Any number of processes may prune at once, and none knows of another. So a pruner never carries an
amount from one transaction to the next. It picks, from one snapshot, the last record that has to
go, and removing up to that record twice is the same as doing so once.

Each step is a short transaction that leaves a ledger that verifies.

A pack or a blob carries the last epoch in which a writer used it, and a record the epoch of its
writing. So what is from before the oldest record's epoch is unused, and what is from after it is
used. Only that one epoch has to be traced. Once it has ended, nothing in it can gain a use, so a
trace stays safe to act on, whatever others write or prune meanwhile.
"""

import math
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from msgspec.structs import replace
from sqlalchemy import Connection, Engine, exists, func, select, tuple_

from ...integrity.errors import InputError
from ..config.settings import DefaultLedgerSettings, LedgerSettings
from ..times import timestamp
from .bodies import Pack, StoredPack, members, open_blob
from .database import StoreFile, bytes_in_use, is_busy, release_free_pages, snapshot
from .schema import blobs, chains, exchanges, gaps, ledger, packs

_ROWS_IN_A_STEP, _PACKS_IN_A_STEP = 1_000, 32
_DAY_SECONDS = 86_400
_INTERVAL_SECONDS = 3_600
_REBUILD_SECONDS = 60
_FILL = 0.85
"""The rest of the cap is room for what is written before the next pruning, and for the log."""

_SLACK = 0.05
"""New records may take this share of the cap before they cause a pruning, and so may the log."""

_SMALLEST_FILE_BYTES = 256 * 1024
"""Empty tables take half of this, so a lower cap on the file would leave room for no record."""

_PART = re.compile(r'"([#*][0-9a-f]+|[@%][0-9a-f]+:\d{1,18})[":]')
"""Parts are taken from a row's text, so that a row with damage elsewhere keeps its bodies."""

_PACKS = select(*(packs.c[name] for name in StoredPack._fields))
_LOCKED_EPOCH = select(ledger.c.epoch).with_for_update()
_END_THE_EPOCH = ledger.update().values(epoch=ledger.c.epoch + 1)
_OLDEST = select(exchanges.c.id).order_by(exchanges.c.seq).limit(1)


class _Cut(NamedTuple):
    """The last record to remove. SQLite uses a `seq` again once the table is empty."""

    seq: int
    id: str


class Pruner:
    """It prunes when that is due, in steps that a writer takes between its batches."""

    def __init__(self, engine: Engine, settings: LedgerSettings, file: StoreFile | None) -> None:
        self._engine, self._settings, self._file = engine, settings, file
        self._is_configured = not isinstance(settings, DefaultLedgerSettings)
        self._steps: Iterator[None] | None = None
        self._due_at, self._written, self._measured = 0.0, 0, 0
        self._log_is_stale = self._file_is_stale = False
        self._may_rebuild_at = 0.0

        self.rest_seconds = math.inf
        """A rest as long as the last step gives other writers their turn at the lock."""

    def note_written(self, size: int) -> None:
        self._written += size

    def step(self) -> None:
        started, self.rest_seconds = time.monotonic(), math.inf
        try:
            if not self._steps and self._is_due():
                self._steps = self._pruning()
            if self._steps:
                next(self._steps)
                self.rest_seconds = time.monotonic() - started
        except StopIteration:
            self._steps = None
        except Exception as error:
            self._steps = None
            if is_busy(error):
                self._due_at = 0
            raise
        if self._file:
            self._erase(self._file)

    def finish(self) -> None:
        """Do all that is due, without putting anything off."""
        self._may_rebuild_at = 0
        self.step()
        while self._steps:
            time.sleep(self.rest_seconds)
            self.step()

    def _erase(self, file: StoreFile) -> None:
        """What somebody's long read prevents now is tried again at the next step."""
        is_long = file.log_bytes() > self._settings.max_bytes * _SLACK
        if (self._log_is_stale or is_long) and file.empty_the_log():
            self._log_is_stale = False
        must_wait = self._steps or self._log_is_stale or time.monotonic() < self._may_rebuild_at
        if self._file_is_stale and not must_wait:
            self._may_rebuild_at = time.monotonic() + _REBUILD_SECONDS
            file.rebuild_if_small()
            self._file_is_stale, self._log_is_stale = False, not file.empty_the_log()

    def _is_due(self) -> bool:
        if time.monotonic() >= self._due_at or self._written > self._settings.max_bytes * _SLACK:
            return True
        if not self._file or self._written == self._measured:
            return False
        # The file shows what all of its writers have added.
        self._measured = self._written
        with snapshot(self._engine) as connection:
            return bytes_in_use(connection) > _file_bytes(self._settings, _FILL + _SLACK)

    def _pruning(self) -> Iterator[None]:
        interval = min(_INTERVAL_SECONDS, self._settings.keep_days * _DAY_SECONDS / 10)
        self._due_at, self._written, self._measured = time.monotonic() + max(interval, 1), 0, 0
        self._agree_on_limits()
        before = self._pruned_so_far()
        yield from prune(self._engine, self._settings)
        after = self._pruned_so_far()
        self._log_is_stale = after > 0  # An earlier pruner may have been ended before it got here.
        self._file_is_stale |= after != before
        if self._file:
            self._file.remove_remains(before=time.time() - self._settings.keep_days * _DAY_SECONDS)

    def _agree_on_limits(self) -> None:
        """A proxy with no `[ledger]` section must not delete what another's config asks to keep."""
        own = self._settings if self._is_configured else LedgerSettings()
        with self._engine.begin() as connection:
            if self._is_configured:
                limits = {"keep_days": own.keep_days, "max_bytes": min(own.max_bytes, 2**63 - 1)}
                connection.execute(ledger.update().values(limits))
            days, size = connection.execute(select(ledger.c.keep_days, ledger.c.max_bytes)).one()
        days, size = max(own.keep_days, days or 0), max(own.max_bytes, size or 0)
        self._settings = replace(own, keep_days=days, max_bytes=size)

    def _pruned_so_far(self) -> int:
        with snapshot(self._engine) as connection:
            return int(connection.scalar(select(func.sum(chains.c.pruned_position))) or 0)


def prune(engine: Engine, settings: LedgerSettings) -> Iterator[None]:
    """It yields between steps, so that the writer can keep up meanwhile."""
    with engine.begin() as connection:
        connection.execute(_END_THE_EPOCH)
    with snapshot(engine) as connection:
        excess = _estimated_bytes(connection) - settings.max_bytes * _FILL
        cuts = _last_expired(connection, settings), _last_within(connection, excess)
    cut = max(filter(None, cuts), default=None)
    while True:
        while cut and _remove_some(engine, cut):
            yield
        with snapshot(engine) as connection:
            oldest = connection.scalar(_OLDEST)
        yield from remove_unused_bodies(engine)
        with snapshot(engine) as connection:
            # If another pruner has removed records meanwhile, their bodies would count too.
            is_measurable = connection.scalar(_OLDEST) == oldest
            cut = _last_beyond_the_file(connection, settings) if is_measurable else None
        if is_measurable and not cut:
            break
    while release_free_pages(engine):
        yield


@contextmanager
def _locked(engine: Engine) -> Iterator[Connection]:
    with engine.begin() as connection:
        connection.execute(_LOCKED_EPOCH)
        yield connection


def _file_bytes(settings: LedgerSettings, share: float) -> int:
    return int(max(settings.max_bytes * share, _SMALLEST_FILE_BYTES * share / _FILL))


def _last_expired(connection: Connection, settings: LedgerSettings) -> _Cut | None:
    """A chain can only be pruned from its start.

    A date in the future comes from a wrong clock and says nothing, so such a record goes with the
    first one after it that expires.
    """
    seq, now = exchanges.c.seq, time.time()
    cutoff = timestamp(now - settings.keep_days * _DAY_SECONDS)
    is_young = exchanges.c.time.between(cutoff, timestamp(now))
    first_young = connection.scalar(select(func.min(seq)).where(is_young))
    expired = select(func.max(seq)).where(exchanges.c.time < cutoff)
    last = connection.scalar(expired.where(seq < first_young) if first_young else expired)
    row = connection.execute(select(seq, exchanges.c.id).where(seq == last)).first()
    return _Cut(*row) if row else None


def _last_beyond_the_file(connection: Connection, settings: LedgerSettings) -> _Cut | None:
    """A record's `size` leaves out unfilled pages, and what it shared with records now gone."""
    in_use = bytes_in_use(connection)
    if in_use <= _file_bytes(settings, _FILL + _SLACK / 2):
        return None
    share_to_go = 1 - _file_bytes(settings, _FILL) / in_use
    return _last_within(connection, _estimated_bytes(connection) * share_to_go)


def _estimated_bytes(connection: Connection) -> int:
    return int(connection.scalar(select(func.sum(exchanges.c.size))) or 0)


def _last_within(connection: Connection, excess: float) -> _Cut | None:
    """Return the record with which the oldest ones come to `excess` bytes."""
    query = select(exchanges.c.seq, exchanges.c.id, exchanges.c.size).order_by(exchanges.c.seq)
    page, cut = query, None
    while excess > 0 and (rows := connection.execute(page.limit(_ROWS_IN_A_STEP)).all()):
        for seq, id_, size in rows:
            cut, excess = _Cut(seq, id_), excess - (max(size, 1) if isinstance(size, int) else 1)
            if excess <= 0:
                break
        page = query.where(exchanges.c.seq > rows[-1].seq)
    return cut


def _remove_some(engine: Engine, cut: _Cut) -> bool:
    """Return False once the cut is gone, whoever removed it."""
    seq = exchanges.c.seq
    with _locked(engine) as connection:
        if connection.scalar(select(exchanges.c.id).where(seq == cut.seq)) != cut.id:
            return False
        links = select(seq, exchanges.c.writer, exchanges.c.position, exchanges.c.hash)
        rows = connection.execute(
            links.where(seq <= cut.seq).order_by(seq).limit(_ROWS_IN_A_STEP)
        ).all()
        connection.execute(exchanges.delete().where(seq <= rows[-1].seq))
        for writer, last in {row.writer: row for row in rows}.items():
            connection.execute(
                gaps.delete().where(gaps.c.writer == writer, gaps.c.position < last.position)
            )
            start = chains.update().values(pruned_position=last.position, pruned_hash=last.hash)
            connection.execute(start.where(chains.c.writer == writer))
    return True


class _Used:
    """What the remaining records of one epoch need."""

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


def remove_unused_bodies(engine: Engine) -> Iterator[None]:
    """It yields between steps."""
    with engine.begin() as connection:
        current = connection.scalar(_LOCKED_EPOCH)
        oldest = connection.scalar(select(exchanges.c.epoch).order_by(exchanges.c.seq).limit(1))
        epoch = current if oldest is None else oldest
        was_pruned = connection.scalar(select(exists().where(chains.c.pruned_position > 0)))
        if was_pruned and epoch == current:
            connection.execute(_END_THE_EPOCH)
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
    with _locked(engine) as connection:
        for table, step in ((blobs, _ROWS_IN_A_STEP), (packs, _PACKS_IN_A_STEP)):
            unused = select(*table.primary_key).where(table.c.epoch < epoch).limit(step)
            is_unused = tuple_(*table.primary_key).in_(unused)
            removed += connection.execute(table.delete().where(is_unused)).rowcount
    return removed


def _trace(engine: Engine, epoch: int, used: _Used) -> Iterator[None]:
    columns = (exchanges.c[name] for name in ("seq", "id", "epoch", "taps", "edits", "tally"))
    page = query = select(*columns).order_by(exchanges.c.seq).limit(_ROWS_IN_A_STEP)
    while True:
        with snapshot(engine) as connection:
            rows = connection.execute(page).all()
            if not any(row.epoch == epoch for row in rows):
                return
            for row in rows:
                used.exchanges.add(row.id)
                for part in _PART.findall(f"{row.taps}{row.edits}{row.tally}"):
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
        with _locked(engine) as connection:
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
        with _locked(engine) as connection:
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
