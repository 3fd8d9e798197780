"""Times are stored in UTC, as text of one length, so that they sort."""

import re
import time
from datetime import UTC, datetime

from ..integrity.errors import InputError

_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}
# In the year 9999 a time may have no local form.
_STORED = re.compile(r"(?!9999-12-31)[1-9]\d{3}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z")


def timestamp(seconds: float, precision: str = "milliseconds") -> str:
    return datetime.fromtimestamp(max(seconds, 0), UTC).isoformat(timespec=precision)[:-6] + "Z"


def log_time() -> str:
    return timestamp(time.time(), "microseconds")


def is_a_timestamp(value: object) -> bool:
    try:
        return bool(_STORED.fullmatch(str(value)) and datetime.fromisoformat(str(value)))
    except ValueError:
        return False


def parse_since(text: str) -> str:
    """Read an age, or a date, which is local unless it says otherwise."""
    if age := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])[a-z]*", text.strip().lower()):
        return timestamp(time.time() - float(age[1]) * _SECONDS[age[2]])
    try:
        return timestamp(datetime.fromisoformat(text.strip()).timestamp())
    except (ValueError, OverflowError):
        raise InputError(f"--since: write {text!r} like 90m, 2h, 3d or 2026-03-01T09:00") from None


def local_time(stored: str) -> str:
    return f"{datetime.fromisoformat(stored).astimezone():%Y-%m-%d %H:%M:%S}"
