"""Write exchanges from a thread, through a bounded queue. A failure here never stops traffic."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from sqlalchemy.exc import InterfaceError, OperationalError, SQLAlchemyError

from ...integrity.errors import InputError, errors_from
from ..config.locations import create_private, is_url, shown
from ..config.settings import Config
from ..exchange import Exchange
from ..reporting.log import Log
from ..reporting.metrics import Metrics
from .appender import Appender, Gap
from .database import as_input_errors, cause_of, connect
from .pruning import prune
from .reader import Filters, Page, open_ledger
from .records import Record
from .schema import migrate

_BATCH_SECONDS = 0.1
_RETRY_SECONDS = 0.5
_LAST_CHANCE_SECONDS = 5
_PRUNE_SECONDS = 3_600
_MOST_IN_A_BATCH = 500
_EXCHANGE_BYTES = 4_096
"""A waiting exchange holds about this much beside its bodies."""

_OUTAGES = (OperationalError, InterfaceError, OSError)


class Writer:
    """Raises `InputError` for a store that can never work. One that is only away is waited for."""

    def __init__(self, store: str, config: Config, log: Log, metrics: Metrics) -> None:
        self._store, self._config, self._log, self._metrics = store, config, log, metrics
        self._queue: deque[tuple[Exchange, int]] = deque()
        self._queued_bytes = 0
        self._gap: Gap | None = None
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._is_migrated = False
        self._pruning: Iterator[None] | None = None
        self._next_pruning, self._written_since_pruning = 0.0, 0
        with errors_from(f"ledger {shown(store)}"), as_input_errors():
            self._engine = connect(store, writing=True)
            try:
                self._open()
            except (
                PermissionError,
                NotADirectoryError,
                FileExistsError,
                IsADirectoryError,
            ) as error:
                raise InputError(f"{error.strerror}; set ledger.store") from None
            except _OUTAGES as error:
                self._failed(cause_of(error))
        self._appender = Appender(self._engine, config)
        metrics.ledger_backlog.set_function(lambda: len(self._queue))
        self._thread = threading.Thread(target=self._run, name="ledger", daemon=True)
        self._thread.start()

    def add(self, exchange: Exchange) -> None:
        size = _EXCHANGE_BYTES + exchange.bytes_held()
        with self._lock:
            if not self._queue or self._queued_bytes + size <= self._config.ledger.queue_bytes:
                self._queue.append((exchange, size))
                self._queued_bytes += size
                return
        self._failed("the queue is full (ledger.queue_bytes)", lost=1)

    def recent(self, count: int, with_quotes: bool = False) -> list[Record]:
        """Return the newest records, oldest first. There are none if the store cannot be read."""
        if not self._is_migrated:
            return []
        with suppress(InputError, SQLAlchemyError, OSError), open_ledger(self._store) as reader:
            return next(
                reader.pages(Filters(has_quotes=with_quotes), size=count), Page([], [])
            ).records[::-1]
        return []

    def close(self) -> None:
        """Return once all is written, or the store has had its last chance."""
        self._closing.set()
        self._thread.join()
        if lost := len(self._queue) + (self._gap.lost if self._gap else 0):
            message = "stopping while the ledger cannot be written"
            self._log.write("error", "ledger.failed", lost=lost, message=message)
        self._engine.dispose()

    def _open(self) -> None:
        if not is_url(self._store):
            if Path(self._store).is_dir():
                raise InputError("that is a folder; name a file in it")
            create_private(Path(self._store))
        with self._engine.begin() as connection:
            migrate(connection)
        self._is_migrated = True

    def _run(self) -> None:
        while not self._closing.is_set():
            if not (self._write() and self._prune_a_little()):
                self._closing.wait(_RETRY_SECONDS)
            elif len(self._queue) < _MOST_IN_A_BATCH and not self._pruning:
                self._closing.wait(_BATCH_SECONDS)
        give_up = time.monotonic() + _LAST_CHANCE_SECONDS
        while self._queue or self._gap:
            if not self._write():
                if time.monotonic() > give_up:
                    return
                time.sleep(_RETRY_SECONDS)
        while self._prune_a_little() and self._pruning:
            pass

    def _write(self) -> bool:
        with self._lock:
            batch = [exchange for exchange, _ in islice(self._queue, _MOST_IN_A_BATCH)]
            gap = self._gap
        try:
            if not self._is_migrated:
                self._open()
            if not batch and not gap:
                return True
            written = self._appender.append(batch, gap)
        except Exception as error:
            # Anything but an outage would fail again, so its batch is given up.
            lost = 0 if isinstance(error, _OUTAGES) else len(batch)
            self._dequeue(lost)
            self._failed(cause_of(error), lost)
            return False
        self._dequeue(written.exchanges)
        self._written_since_pruning += written.size
        if written.gap:
            self._recovered(written.gap)
        return True

    def _dequeue(self, count: int) -> None:
        with self._lock:
            self._queued_bytes -= sum(self._queue.popleft()[1] for _ in range(count))

    def _failed(self, cause: str, lost: int = 0) -> None:
        self._metrics.ledger_losses.inc(lost)
        with self._lock:
            earlier = self._gap
            gap = earlier or Gap(time.time(), 0, cause)
            self._gap = gap._replace(lost=gap.lost + lost)
        if earlier is None:
            message = f"{cause}; traffic flows, and records wait while there is room"
            self._log.write("error", "ledger.failed", store=shown(self._store), message=message)

    def _recovered(self, recorded: Gap) -> None:
        with self._lock:
            since_then = self._gap.lost - recorded.lost if self._gap else 0
            self._gap = recorded._replace(lost=since_then) if since_then else None
        message = f"The ledger is written again. Exchanges lost: {recorded.lost}."
        self._log.write("info", "ledger.recovered", lost=recorded.lost, message=message)

    def _prune_a_little(self) -> bool:
        settings = self._config.ledger
        is_due = time.monotonic() >= self._next_pruning
        if not self._pruning and (is_due or self._written_since_pruning > settings.max_bytes / 20):
            interval = min(_PRUNE_SECONDS, settings.keep_days * 86_400 / 10)
            self._next_pruning, self._written_since_pruning = time.monotonic() + max(interval, 1), 0
            self._pruning = prune(self._engine, settings)
        try:
            if self._pruning:
                next(self._pruning)
        except StopIteration:
            self._pruning = None
        except Exception as error:
            self._pruning = None
            self._failed(cause_of(error))
            return False
        return True
