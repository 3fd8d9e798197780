"""Write the log, as JSON lines for machines or as short lines for a terminal.

Each proxy has a log of its own and no global state, so one can run inside somebody's tests.
"""

import json
import logging
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any, TextIO

import msgspec

from ..config.settings import LogSettings

LogEvent = dict[str, Any]


class Log:
    def __init__(self, sink: Callable[[LogEvent], None]) -> None:
        self._sink = sink

    def write(self, level: str, event: str, **fields: object) -> None:
        entry: LogEvent = {"event": event, "level": level, **fields, "time": _now()}
        # A closed pipe or a full disk is bookkeeping, and must not stop traffic.
        with suppress(OSError, ValueError):
            self._sink(entry)


def _now() -> str:
    seconds, nanoseconds = divmod(time.time_ns(), 10**9)
    return f"{_to_the_second(seconds)}.{nanoseconds // 1000:06}Z"


@lru_cache(maxsize=1)
def _to_the_second(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))


def open_log(settings: LogSettings, stream: TextIO | None = None) -> Log:
    stream = stream or sys.stderr
    if (settings.format or ("console" if stream.isatty() else "json")) == "console":
        from .terminal import EventPrinter  # rich is slow to import, and JSON does not need it.

        return Log(EventPrinter(stream))
    return Log(_JsonLinePrinter(stream))


class _JsonLinePrinter:
    """Several threads write events, and each must come out as one whole line."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._lock = stream, threading.Lock()

    def __call__(self, event: LogEvent) -> None:
        line = ascii_json(event) + "\n"
        with self._lock:
            self._stream.write(line)
            self._stream.flush()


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

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        cause = type(error).__name__ if error else record.name
        self._log.write("warning", "http.error", message=f"a request could not be handled: {cause}")
