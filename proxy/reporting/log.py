"""Write the log, as JSON lines for machines or as short lines for a terminal.

Each proxy has a log of its own and no global state, so one can run inside somebody's tests.

A thread does the writing, so that a reader who pauses never holds up traffic. When its queue is
full, routine lines go before alerts do, and the log says how many were dropped once it moves again.
"""

import json
import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from heapq import merge
from itertools import count, islice
from typing import TYPE_CHECKING, TextIO

import msgspec

from ..times import log_time
from ..vocabulary import LogEvent

if TYPE_CHECKING:
    from ..config.settings import LogSettings

_MOST_EVENTS = 2_000
_MOST_IN_A_WRITE = 100
_GATHER_SECONDS = 0.03
"""Waking for each line would take the interpreter from the event loop far more often."""

_PATIENCE_SECONDS = 2
"""A proxy that is stopping gives up on its log after this long without progress."""


class Log:
    def __init__(self, sink: Callable[[LogEvent], None]) -> None:
        self.sink = sink

    def write(self, level: str, event: str, **fields: object) -> None:
        self.sink(_stamped(level, event, **fields))


def printer_for(settings: "LogSettings", stream: TextIO) -> Callable[[Sequence[LogEvent]], None]:
    if (settings.format or ("console" if stream.isatty() else "json")) == "json":
        return partial(_print_json, stream)
    from .terminal import EventPrinter  # rich is slow to import, and JSON does not need it.

    print_event = EventPrinter(stream)

    def print_each(events: Sequence[LogEvent]) -> None:
        for event in events:
            print_event(event)

    return print_each


def _print_json(stream: TextIO, events: Sequence[LogEvent]) -> None:
    stream.write("".join([f"{ascii_json(event)}\n" for event in events]))
    stream.flush()


def ascii_json(value: object) -> str:
    """The JSON is all ASCII, so payload text can neither break a line nor send escape codes."""
    with suppress(UnicodeEncodeError):
        if (quick := msgspec.json.encode(value)).isascii() and b"\x7f" not in quick:
            return quick.decode()
    return json.dumps(msgspec.to_builtins(value)).replace("\x7f", "\\u007f")


class LibraryErrors(logging.Handler):
    """Log each of aiohttp's complaints as one line, without details, which may quote a header."""

    def __init__(self, log: Log) -> None:
        super().__init__(logging.WARNING)
        self._log = log
        # Whoever uses the database reports its outages.
        self.addFilter(lambda record: not record.name.startswith("psycopg"))

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        cause = type(error).__name__ if error else record.name
        self._log.write("warning", "http.error", message=f"a request could not be handled: {cause}")


@contextmanager
def queue_to(
    stream: TextIO, settings: "LogSettings", on_drop: Callable[[], None] = lambda: None
) -> Iterator["LogQueue"]:
    # Python flushes a stream when it exits, and would wait for the lock of a write that is stuck.
    with suppress(OSError, ValueError):
        stream = open(  # noqa: SIM115
            stream.fileno(), "w", encoding=stream.encoding, errors="backslashreplace", closefd=False
        )
    with closing(LogQueue(printer_for(settings, stream), on_drop)) as queue:
        yield queue


class LogQueue:
    def __init__(
        self, write: Callable[[Sequence[LogEvent]], None], on_drop: Callable[[], None]
    ) -> None:
        self._write, self._on_drop = write, on_drop
        self._routine, self._alerts = deque[tuple[int, LogEvent]](), deque[tuple[int, LogEvent]]()
        self._numbers, self._writes = count(), 0
        self._lock, self._has_work = threading.Lock(), threading.Event()
        self._is_closing = False
        self._unreported = Counter[str]()
        self._thread = threading.Thread(target=self._run, name="log", daemon=True)
        self._thread.start()

    def __call__(self, event: LogEvent) -> None:
        queue = self._routine if event["level"] == "info" else self._alerts
        with self._lock:
            queue.append((next(self._numbers), event))
            if len(self._routine) + len(self._alerts) > _MOST_EVENTS:
                # The first alerts of an incident say the most, and the newest routine lines do.
                self._unreported["lines" if self._routine else "alerts"] += 1
                self._routine.popleft() if self._routine else self._alerts.pop()
                self._on_drop()
        if not self._has_work.is_set():
            self._has_work.set()

    def close(self) -> None:
        """Return once all is written, or once the reader has stopped taking it."""
        self._is_closing, writes = True, None
        self._has_work.set()
        while self._thread.is_alive() and writes != self._writes:
            writes = self._writes
            self._thread.join(_PATIENCE_SECONDS)

    def _run(self) -> None:
        is_last = False
        while not is_last:
            self._has_work.wait()
            time.sleep(_GATHER_SECONDS)
            self._has_work.clear()
            is_last = self._is_closing
            while events := self._take():
                # A closed pipe or a full disk loses these lines, and must not end the log.
                with suppress(OSError, ValueError):
                    self._write(events)
                self._writes += 1

    def _take(self) -> list[LogEvent]:
        """Events keep their order, unless the log is so far behind that it has dropped some."""
        with self._lock:
            if dropped := self._unreported:
                self._unreported = Counter()
                alerts, self._alerts = self._alerts, deque()
                return [_drop_notice(dropped), *(event for _, event in alerts)]
            in_order = merge(self._routine, self._alerts) if self._alerts else self._routine
            taken = list(islice(in_order, _MOST_IN_A_WRITE))
            for _, event in taken:
                (self._routine if event["level"] == "info" else self._alerts).popleft()
        return [event for _, event in taken]


def _drop_notice(dropped: Counter[str]) -> LogEvent:
    total, alerts = dropped.total(), dropped["alerts"]
    lost = f"lines dropped: {total:,}, of them alerts: {alerts:,}"
    message = f"the log was not read fast enough; {lost}"
    return _stamped("warning", "log.dropped", dropped=total, alerts=alerts, message=message)


def _stamped(level: str, event: str, /, **fields: object) -> LogEvent:
    return {"event": event, "level": level, **fields, "time": log_time()}
