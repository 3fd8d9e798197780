"""Find what many exchanges have in common."""

import time
from collections import Counter
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import func, select

from ...integrity.verdicts import Change, Verdict
from .reader import Filters, Reader
from .schema import exchanges
from .times import is_a_timestamp, timestamp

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
RECENT_FINDINGS = 500


class Bucket(NamedTuple):
    start: str
    counts: dict[str, int]


class Repeated(NamedTuple):
    change: Change
    exchanges: int
    newest: str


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


def repeated_changes(reader: Reader, filters: Filters) -> list[Repeated]:
    """Look among the newest exchanges that have any change. The worst and commonest come first."""
    wanted = [v for v in (Verdict.ALTERED, Verdict.CORRUPTED) if v in (filters.verdicts or Verdict)]
    pages = reader.pages(filters._replace(verdicts=wanted), size=RECENT_FINDINGS)
    page = next(pages, None) if wanted else None
    counts, newest = Counter[object](), dict[object, tuple[Change, str]]()
    for record in page.records if page else ():
        for key, change in {(c.kind, c.before, c.after): c for c in record.changes}.items():
            counts[key] += 1
            newest.setdefault(key, (change, record.id))
    groups = [Repeated(newest[key][0], n, newest[key][1]) for key, n in counts.items() if n > 1]
    return sorted(groups, key=lambda group: (-group.change.verdict.severity, -group.exchanges))
