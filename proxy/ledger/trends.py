"""Count verdicts over time."""

import time
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import func, select

from ..times import is_a_timestamp, timestamp
from .reader import Filters, Reader
from .schema import exchanges

_BUCKETS = 60
# Each length of bucket keeps this many characters of a timestamp.
_STEPS = {
    16: timedelta(minutes=1),
    15: timedelta(minutes=10),
    13: timedelta(hours=1),
    10: timedelta(days=1),
}
_EPOCH = "1970-01-01T00:00:00.000Z"
_CLOCKS_DIFFER_SECONDS = 3_600


class Bucket(NamedTuple):
    start: str
    counts: dict[str, int]


def verdicts_over_time(reader: Reader, filters: Filters) -> list[Bucket]:
    """Count up to the newest exchange, in the finest buckets that reach back to the oldest."""
    # One record from a wrong clock must not squeeze all others into one bucket.
    is_past = exchanges.c.time.between(_EPOCH, timestamp(time.time() + _CLOCKS_DIFFER_SECONDS))
    ends = [
        reader.connection.scalar(select(end(exchanges.c.time)).where(is_past))
        for end in (func.min, func.max)
    ]
    if not all(map(is_a_timestamp, ends)):
        return []
    first, last = map(datetime.fromisoformat, ends)
    width = next((w for w, step in _STEPS.items() if last - first < step * (_BUCKETS - 1)), 10)
    starts = [timestamp((last - _STEPS[width] * n).timestamp())[:width] for n in range(_BUCKETS)]
    bucket = func.substr(exchanges.c.time, 1, width).label("bucket")
    query = select(bucket, exchanges.c.verdict, func.count()).where(*filters.conditions())
    counts: dict[str, dict[str, int]] = {start: {} for start in reversed(starts)}
    for start, verdict, count in reader.connection.execute(query.group_by("bucket", "verdict")):
        counts.get(start, {})[verdict] = count
    return [Bucket(start + _EPOCH[width:], found) for start, found in counts.items()]
