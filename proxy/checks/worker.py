"""Run the checks on one thread, and pass exchanges on in the order in which they ended.

What waits is bounded, in bytes and in time. When the checks fall behind, the oldest exchanges go on
unchecked, so that a slow check costs alerts, and never a record or the order.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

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
    return replace(
        exchange,
        alerts=tuple(found),
        learnt=seen.learnt,
        standing=seen.standing,
        echoed=seen.echoed,
    ).settled(may_wait=True)


def _without_keys(check: Check, seen: Seen) -> Iterator[Alert]:
    for alert in check(seen):
        parts = [alert.message, dict(alert.fields), dict(alert.excerpts)]
        message, fields, excerpts = without_secrets(parts, seen.exchange.keys)
        yield replace(alert, message=message, fields=fields, excerpts=excerpts)


def _on_a_thread(work: Callable[[], None]) -> None:
    threading.Thread(target=work, name="checks", daemon=True).start()


class Manners(NamedTuple):
    """How the books share the machine with the relay."""

    gather_seconds: float = 0
    """Waking for each exchange would take the interpreter from an event loop far more often."""

    give_way: Callable[[], None] = lambda: None  # It is called between exchanges, unless behind.
    start_checks: Callable[[Callable[[], None]], None] = _on_a_thread


class Worker:
    def __init__(
        self,
        check: Callable[[Exchange], Exchange],
        pass_on: Callable[[Exchange], None],
        on_skip: Callable[[], None],
        most_bytes: int,
        manners: Manners,
    ) -> None:
        self._check, self._pass_on, self._on_skip = check, pass_on, on_skip
        self._most_bytes, self._manners = most_bytes, manners
        self._waiting, self._waiting_bytes = deque[tuple[Exchange, int, float]](), 0
        self._began: float | None = None  # The check that is running.
        self._lock = threading.Lock()
        self._has_work, self._closing = threading.Event(), threading.Event()
        self._has_ended = threading.Event()
        manners.start_checks(self._run)
        _on_a_thread(self._skip_the_overdue)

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
        self._has_ended.wait(_PATIENCE_SECONDS)
        with self._lock:
            while self._waiting:
                self._skip_oldest()

    def _run(self) -> None:
        while self._waiting or not self._closing.is_set():
            with self._lock:
                exchange = self._oldest
            if exchange is None:
                self._has_work.wait()
                self._closing.wait(self._manners.gather_seconds)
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
                self._manners.give_way()
        self._has_ended.set()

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
        self._pass_on(self._take_oldest().settled(may_wait=False))
