"""Write exchanges from a thread, through a bounded queue. A failure here never stops traffic.

The queue is the ledger's own, because an outage must not hold up the checks and their alerts. All
who write to one ledger are held to one key, of which the ledger keeps only a fingerprint.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from itertools import islice
from pathlib import Path

from sqlalchemy import Connection, event, exc, select

from ...integrity.errors import InputError
from ..alerts import Alerts
from ..config.locations import is_url, shown
from ..config.settings import Config
from ..exchange import Exchange
from ..reporting.counts import LEDGER_LOST, Count
from ..reporting.log import Log
from ..vocabulary import Gap
from .appender import Appender, ChainLost, incomplete_alert
from .database import StoreFile, cause_of, connect, errors_of, is_busy
from .pruning import Pruner
from .reader import Filters, open_ledger
from .records import Record
from .schema import ledger, migrate

_BATCH_SECONDS = 0.2
_RETRY_SECONDS = 0.5
_FIRST_CHANCE_SECONDS = _LAST_CHANCE_SECONDS = 5
_SILENCE_SECONDS = 20
"""A frozen server or disk raises no error, so `close` waits only this long for progress."""
_MOST_IN_A_BATCH = 500

_OUTAGES = (exc.OperationalError, exc.InterfaceError, OSError)
_WRONG_PLACE = (PermissionError, NotADirectoryError, FileExistsError, IsADirectoryError)
_BAD_ROWS = (exc.DataError, exc.IntegrityError)


class OtherKey(InputError):
    def __init__(self) -> None:
        super().__init__(
            "it is used with another key, and replicas with two keys give two stand-ins for one"
            " value; set server.key_file to the others' key, or ledger.store to another ledger;"
            " if you changed or lost the key, run `hopdiff rekey --config FILE`"
        )


class Writer:
    """Raises `InputError` for a store that can never work. One that is only away is waited for."""

    on_written: Callable[[], object] | None = None

    def __init__(
        self,
        store: str,
        config: Config,
        fingerprint: str | None,
        log: Log,
        count: Count,
        alerts: Alerts,
        give_way: Callable[[], None],
    ) -> None:
        self._alerts, self._give_way = alerts, give_way
        self._store, self._config, self._log, self._count = store, config, log, count
        self._queue: deque[tuple[Exchange, int]] = deque()
        self._queued_bytes = 0
        self._gap: Gap | None = None
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._is_migrated = False
        self._one_at_a_time = 0  # The exchanges left of a batch that the database refused.
        self._why_bare = ""
        self._fingerprint = fingerprint
        self._has_opened = False
        self.late_refusal = Future[InputError]()
        """What would have been raised here, had the store not been away."""

        with errors_of(store):
            self._engine = connect(store, writing=True)
            self._file = None if is_url(store) else StoreFile(Path(store), self._engine)
            try:
                self._open_at_the_start()
            except _WRONG_PLACE as error:
                raise InputError(f"{error.strerror}; set ledger.store") from None
            except _OUTAGES as error:
                self.failed(cause_of(error))
        self._appender = Appender(self._engine, config)
        self._pruner = Pruner(self._engine, config.ledger, self._file)
        event.listen(self._engine, "checkin", self._note_progress)
        self._thread = threading.Thread(target=self._run, name="ledger", daemon=True)
        self._thread.start()

    def add(self, exchange: Exchange) -> None:
        if exchange.is_idle_poll and not exchange.alerts:
            return
        size = exchange.size_in_a_queue()
        with self._lock:
            if not self._queue or self._queued_bytes + size <= self._config.ledger.queue_bytes:
                self._queue.append((exchange, size))
                self._queued_bytes += size
                return
        self.failed("the queue is full (ledger.queue_bytes)", lost=1)

    def backlog(self) -> int:
        return len(self._queue)

    def note_gap(self, since: float, lost: int, cause: str) -> Gap | None:
        """It is written with the next records. Return the gap that it adds to, if there is one."""
        with self._lock:
            earlier = self._gap
            gap = earlier or Gap(since, 0, cause)
            self._gap = gap._replace(lost=gap.lost + lost)
        return earlier

    def unnoted(self) -> int:
        """Count the lost exchanges whose gap is still to be written."""
        return gap.lost if (gap := self._gap) else 0

    def recent(self, count: int, has_learnt: bool = False) -> list[Record]:
        """Return the newest records, oldest first. There are none if the store cannot be read."""
        if not self._is_migrated:
            return []
        with suppress(InputError, exc.SQLAlchemyError, OSError), open_ledger(self._store) as reader:
            page = next(reader.pages(Filters(has_learnt=has_learnt), size=count), None)
            return page.records[::-1] if page else []
        return []

    def close(self) -> None:
        """Return once all is written, or the store has had its last chance."""
        self._closing.set()
        self._note_progress()
        while self._thread.is_alive() and time.monotonic() < self._moved_at + _SILENCE_SECONDS:
            self._thread.join(_RETRY_SECONDS)
        if lost := len(self._queue) + self.unnoted():
            message = "stopping while the ledger cannot be written"
            self._log.write("error", "ledger.failed", lost=lost, message=message)
        self._engine.dispose()

    def _note_progress(self, *_: object) -> None:
        self._moved_at = time.monotonic()

    def _open_at_the_start(self) -> None:
        """A replica that starts at the same moment is waited for, so that its key is seen."""
        give_up = time.monotonic() + _FIRST_CHANCE_SECONDS
        while True:
            try:
                return self._open()
            except OtherKey:
                self._engine.dispose()
                raise
            except exc.OperationalError as error:
                if not is_busy(error) or time.monotonic() > give_up:
                    raise
                time.sleep(_BATCH_SECONDS)

    def _open(self) -> None:
        """Raises `OtherKey` only the first time. The store can be written all the same."""
        if self._file:
            self._file.create()
        with self._engine.begin() as connection:
            migrate(connection)
            has_our_key = not self._fingerprint or _claim(connection, self._fingerprint)
        is_first, self._has_opened, self._is_migrated = not self._has_opened, True, True
        self._note_the_file()
        if is_first and not has_our_key:
            raise OtherKey

    def _note_the_file(self) -> None:
        if self._file:
            self._file.note()

    def _run(self) -> None:
        while not self._closing.is_set():
            if not (self._write() and self._prune(self._pruner.step)):
                self._closing.wait(_RETRY_SECONDS)
            elif len(self._queue) < _MOST_IN_A_BATCH and not self._one_at_a_time:
                self._closing.wait(min(self._pruner.rest_seconds, _BATCH_SECONDS))
        give_up = time.monotonic() + _LAST_CHANCE_SECONDS
        while self._queue or self._gap:
            if not self._write():
                if time.monotonic() > give_up:
                    return
                time.sleep(_RETRY_SECONDS)
        if self._is_migrated:
            self._prune(self._pruner.finish)

    def _write(self) -> bool:
        """Return False if the next try had better wait."""
        if not self._is_ready():
            return False
        with self._lock:
            most = 1 if self._one_at_a_time else _MOST_IN_A_BATCH
            batch, gap = [exchange for exchange, _ in islice(self._queue, most)], self._gap
        if not batch and not gap:
            return True
        try:
            written = self._appender.append(self._paced(batch), gap, self._why_bare)
        except ChainLost:
            self._start_anew("the ledger's records were deleted or replaced")
            return True
        except Exception as error:
            return self._after_a_failure(error, len(batch))
        self._note_the_file()
        self._dequeue(written.exchanges)
        self._pruner.note_written(written.size)
        for exchange in (one for one in batch if one.id in written.incomplete):
            self._alerts.send(exchange.subject, incomplete_alert(written.incomplete[exchange.id]))
        if written.gap:
            self._recovered(written.gap)
        if self.on_written:
            self.on_written()
        return True

    def _paced(self, batch: list[Exchange]) -> Iterator[Exchange]:
        """Other writers wait for this batch, so it is in a hurry before long."""
        calm_until = time.monotonic() + _BATCH_SECONDS
        for exchange in batch:
            yield exchange
            self._note_progress()
            has_room = self._queued_bytes < self._config.ledger.queue_bytes / 2
            if has_room and time.monotonic() < calm_until:
                self._give_way()

    def _is_ready(self, is_suspect: bool = False) -> bool:
        """Records wait while the store cannot be opened, whatever the cause."""
        try:
            if self._file and (fate := self._file.let_go_if_lost(is_suspect)):
                self._start_anew(fate)
            if not self._is_migrated:
                self._open()
        except OtherKey as error:
            store = shown(self._store)
            self._log.write("error", "ledger.other_key", store=store, message=str(error))
            self.late_refusal.set_result(InputError(f"ledger {store}: {error}"))
        except Exception as error:
            self.failed(cause_of(error))
        return self._is_migrated

    def _start_anew(self, fate: str) -> None:
        self._appender = Appender(self._engine, self._config)
        self._pruner = Pruner(self._engine, self._config.ledger, self._file)
        self._is_migrated, self._why_bare = False, ""
        self.note_gap(time.time(), 0, fate)
        message = f"{fate}; what it held is lost to hopdiff, and later records go to a new chain"
        self._log.write("error", "ledger.failed", store=shown(self._store), message=message)

    def _after_a_failure(self, error: Exception, count: int) -> bool:
        """A row that the database refuses is singled out, and is then tried without its texts."""
        cause = cause_of(error)
        if isinstance(error, exc.SQLAlchemyError | OSError) and not isinstance(error, _BAD_ROWS):
            if not isinstance(error, _OUTAGES) or "no such table" in cause:
                self._is_migrated = False
                self._is_ready(is_suspect=True)
            self.failed(cause)
            return False
        if count > 1:
            self._one_at_a_time = count
        elif count and not self._why_bare:
            self._why_bare = cause
        else:
            self._dequeue(count)
            self.failed(cause, lost=count)
            return False
        return True

    def _dequeue(self, count: int) -> None:
        self._one_at_a_time, self._why_bare = max(self._one_at_a_time - count, 0), ""
        with self._lock:
            self._queued_bytes -= sum(self._queue.popleft()[1] for _ in range(count))

    def failed(self, cause: str, lost: int = 0) -> None:
        self._count(LEDGER_LOST, lost)
        if self.note_gap(time.time(), lost, cause) is None:
            message = f"{cause}; traffic flows, and records wait while there is room"
            self._log.write("error", "ledger.failed", store=shown(self._store), message=message)

    def _recovered(self, recorded: Gap) -> None:
        with self._lock:
            since_then = self._gap.lost - recorded.lost if self._gap else 0
            self._gap = recorded._replace(lost=since_then) if since_then else None
        message = f"The ledger is written again. Exchanges lost: {recorded.lost}."
        self._log.write("info", "ledger.recovered", lost=recorded.lost, message=message)

    def _prune(self, work: Callable[[], None]) -> bool:
        """Return False if the next try had better wait."""
        try:
            work()
        except Exception as error:
            if not is_busy(error):
                self.failed(cause_of(error))
            return False
        return True


def replace_key(store: str, fingerprint: str) -> bool:
    """Return False if the ledger had this key already."""
    with open_ledger(store):  # A mistyped name must not make a ledger.
        engine = connect(store, writing=True)
    try:
        with errors_of(store), engine.begin() as connection:
            migrate(connection)
            before = connection.scalar(select(ledger.c.key_fingerprint))
            connection.execute(ledger.update().values(key_fingerprint=fingerprint))
    finally:
        engine.dispose()
    return bool(before != fingerprint)


def _claim(connection: Connection, fingerprint: str) -> bool:
    """Say whether this is the ledger's key, which it becomes if the ledger has none."""
    kept = ledger.c.key_fingerprint
    if connection.scalar(select(kept)) is None:
        connection.execute(ledger.update().where(kept.is_(None)).values({kept: fingerprint}))
    return bool(connection.scalar(select(kept)) == fingerprint)
