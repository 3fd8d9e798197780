"""The log: JSON lines for machines, or short lines for a terminal.

Each proxy has a log of its own and no global state, so one can run inside somebody's tests.
"""

import json
import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TextIO

import msgspec
import structlog

from ..config.settings import LogSettings

LogEvent = dict[str, Any]


class Log:
    def __init__(self, sink: Callable[[LogEvent], None]) -> None:
        self._sink = sink
        self._stamp = structlog.processors.TimeStamper(fmt="iso", key="time")

    def write(self, level: str, event: str, **fields: object) -> None:
        entry: LogEvent = {"event": event, "level": level, **fields}
        self._stamp(None, level, entry)
        # A closed pipe or a full disk is bookkeeping, and must not stop traffic.
        with suppress(OSError, ValueError):
            self._sink(entry)


def open_log(settings: LogSettings, stream: TextIO | None = None) -> Log:
    stream = stream or sys.stderr
    if (settings.format or ("console" if stream.isatty() else "json")) == "console":
        from .terminal import EventPrinter  # rich is slow to import, and JSON does not need it.

        return Log(EventPrinter(stream))
    lines = structlog.WriteLogger(stream)
    return Log(lambda event: lines.msg(ascii_json(event)))


def ascii_json(value: object) -> str:
    """All ASCII, so payload text can neither break a line nor send a terminal escape codes."""
    with suppress(UnicodeEncodeError):
        if (quick := msgspec.json.encode(value)).isascii() and b"\x7f" not in quick:
            return quick.decode()
    return json.dumps(msgspec.to_builtins(value)).replace("\x7f", "\\u007f")


class LibraryErrors(logging.Handler):
    """aiohttp's own complaints as one line each. Their details may quote a header, so stay out."""

    def __init__(self, log: Log) -> None:
        super().__init__(logging.WARNING)
        self._log = log

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        cause = type(error).__name__ if error else record.name
        self._log.write("warning", "http.error", message=f"a request could not be handled: {cause}")
