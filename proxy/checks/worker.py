"""Run the checks on one thread, and pass exchanges on in the order in which they ended.

What waits is bounded, in bytes and in time. When the checks fall behind, the oldest exchanges go on
unchecked, so that a slow check costs alerts, and never a record or the order.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from ...integrity.redaction import without_secrets
from ..alerts import Alert, Alerts
from ..exchange import Exchange
from . import CHECKS, Check
from .seen import Remembered, Seen

_PATIENCE_SECONDS = 3
"""An exchange that has not been checked this long after it came goes on unchecked."""

_SPARE_SECONDS = 2


def checked(exchange: Exchange, remembered: Remembered, alerts: Alerts) -> Exchange:
    """Return the exchange with what the checks found in it."""
    seen, subject, found = Seen(exchange, remembered), exchange.subject, list(exchange.alerts)
    ignored = alerts.ignored_on(subject.route)
    for check, events in CHECKS.items():
        if not ignored.issuperset(events):
            found += alerts.send_all(subject, _without_keys(check, seen))
    settled = tuple([alert.settled(may_wait=True) for alert in found])
    return replace(exchange, alerts=settled, learnt=seen.learnt, echoed=seen.echoed)


def _without_keys(check: Check, seen: Seen) -> Iterator[Alert]:
    for alert in check(seen):
        parts = [alert.message, dict(alert.fields), dict(alert.excerpts)]
        message, fields, excerpts = without_secrets(parts, seen.exchange.keys)
        yield replace(alert, message=message, fields=fields, excerpts=excerpts)


class Worker:
    """It waits `gather_seconds` before it starts on new work.

    Waking for each exchange would take the interpreter from the event loop far more often. It calls
    `give_way` after each exchange, unless it is falling behind.
    """

    def __init__(
        self,
        check: Callable[[Exchange], Exchange],
        pass_on: Callable[[Exchange], None],
        on_skip: Callable[[], None],
        most_bytes: int,
        gather_seconds: float,
        give_way: Callable[[], None] = lambda: None,
    ) -> None:
        self._check, self._pass_on, self._on_skip = check, pass_on, on_skip
        self._give_way = give_way
        self._most_bytes, self._gather_seconds = most_bytes, gather_seconds
        self._waiting, self._waiting_bytes = deque[tuple[Exchange, int, float]](), 0
        self._began: float | None = None  # The check that is running.
        self._lock = threading.Lock()
        self._has_work, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="checks", daemon=True)
        self._thread.start()
        threading.Thread(target=self._skip_the_overdue, name="overdue", daemon=True).start()

    def add(self, exchange: Exchange) -> None:
        size = exchange.size_in_a_queue()
        with self._lock:
            self._waiting.append((exchange, size, time.monotonic() + _PATIENCE_SECONDS))
            self._waiting_bytes += size
            if self._waiting_bytes > self._most_bytes:
                # With less room, the next arrival would again displace what is being checked.
                while len(self._waiting) > 1 and self._waiting_bytes > self._most_bytes / 2:
                    self._skip_oldest()
        if not self._has_work.is_set():
            self._has_work.set()

    def backlog(self) -> int:
        with self._lock:
            return len(self._waiting)

    def seconds_at_one(self) -> float:
        """Say for how long the checks have been at the exchange that they are at."""
        return time.monotonic() - began if (began := self._began) else 0

    def close(self) -> None:
        """Return once every exchange has gone on."""
        self._closing.set()
        self._has_work.set()
        self._thread.join(_PATIENCE_SECONDS)
        with self._lock:
            while self._waiting:
                self._skip_oldest()

    def _run(self) -> None:
        while self._waiting or not self._closing.is_set():
            with self._lock:
                exchange = self._oldest
            if exchange is None:
                self._has_work.wait()
                self._closing.wait(self._gather_seconds)
                self._has_work.clear()
                continue
            self._began = time.monotonic()
            found, self._began = self._check(exchange), None
            with self._lock:
                if self._oldest is exchange:
                    self._take_oldest()
                    self._pass_on(found)
                has_time = self._waiting and self._waiting[0][2] - time.monotonic() > _SPARE_SECONDS
            if has_time and self._waiting_bytes < self._most_bytes / 2:
                self._give_way()

    def _skip_the_overdue(self) -> None:
        while not self._closing.wait(_PATIENCE_SECONDS / 6):
            with self._lock:
                while self._waiting and self._waiting[0][2] < time.monotonic():
                    self._skip_oldest()

    @property
    def _oldest(self) -> Exchange | None:
        return self._waiting[0][0] if self._waiting else None

    def _take_oldest(self) -> Exchange:
        exchange, size, _ = self._waiting.popleft()
        self._waiting_bytes -= size
        return exchange

    def _skip_oldest(self) -> None:
        self._on_skip()
        exchange = self._take_oldest()
        settled = tuple([alert.settled(may_wait=False) for alert in exchange.alerts])
        self._pass_on(replace(exchange, alerts=settled))
