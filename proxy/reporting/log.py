"""Write the log, as JSON lines for machines or as short lines for a terminal.

Each proxy has a log of its own and no global state, so one can run inside somebody's tests.
"""

import json
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TextIO

import msgspec

from ..alerts import LogEvent as LogEvent  # MOVED
from ..config.settings import LogSettings
from ..times import timestamp


class Log:
    def __init__(self, sink: Callable[[LogEvent], None]) -> None:
        self.sink = sink

    def write(self, level: str, event: str, **fields: object) -> None:
        self.sink(stamped(level, event, fields))


def stamped(level: str, event: str, fields: Mapping[str, object]) -> LogEvent:
    now = timestamp(time.time(), "microseconds")
    return {"event": event, "level": level, **fields, "time": now}


def printer_for(settings: LogSettings, stream: TextIO) -> Callable[[Sequence[LogEvent]], None]:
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

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        cause = type(error).__name__ if error else record.name
        self._log.write("warning", "http.error", message=f"a request could not be handled: {cause}")
