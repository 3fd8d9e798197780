"""Keep the SDK's own logging out of hopdiff's log, and pass on what is safe of it.

The SDK logs every retry, and its messages quote headers and URLs, which may hold a collector's key.
"""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_PLACEHOLDER = re.compile(r"%[\d.]*[a-z]")
_HIDDEN = "[...]"


@contextmanager
def sdk_log_diverted(on_complaint: Callable[[str, str], None]) -> Iterator[None]:
    """`on_complaint` takes the name of the SDK's module, and a message that is safe to log."""
    logger, handler = logging.getLogger("opentelemetry"), _Complaints(on_complaint)
    logger.addHandler(handler)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        # Another proxy in this process may still be tracing.
        logger.propagate = not any(isinstance(other, _Complaints) for other in logger.handlers)


class _Complaints(logging.Handler):
    def __init__(self, on_complaint: Callable[[str, str], None]) -> None:
        super().__init__(logging.WARNING)
        self._on_complaint = on_complaint

    def emit(self, record: logging.LogRecord) -> None:
        self._on_complaint(record.name, _without_values(record))


def _without_values(record: logging.LogRecord) -> str:
    """A message that has no arguments may have had its values written into it already."""
    if not (record.args and isinstance(record.args, tuple)):
        return ""
    shown = map(_safe_form, record.args)
    return _PLACEHOLDER.sub(lambda _: next(shown, _HIDDEN), str(record.msg))


def _safe_form(value: object) -> str:
    if isinstance(value, Exception):
        return type(value).__name__
    return str(value) if isinstance(value, int) else _HIDDEN
