"""Lay out the chart of verdicts over time."""

from collections.abc import Iterator
from typing import NamedTuple

from ...integrity.verdicts import Verdict
from ...proxy.ledger.reader import Filters, Reader
from ...proxy.ledger.trends import Bucket, verdicts_over_time

_HEIGHT = 72


class Bar(NamedTuple):
    column: int
    y: float
    height: float
    verdict: str
    exchanges: int
    start: str


class Chart(NamedTuple):
    buckets: list[Bucket]
    bars: list[Bar]
    totals: dict[Verdict, int]


def chart_of(reader: Reader, filters: Filters) -> Chart:
    buckets = verdicts_over_time(reader, filters)
    totals = {v: n for v in Verdict if (n := sum(bucket.counts.get(v, 0) for bucket in buckets))}
    return Chart(buckets, list(_bars(buckets)), totals)


def _bars(buckets: list[Bucket]) -> Iterator[Bar]:
    tallest = max((sum(bucket.counts.values()) for bucket in buckets), default=0)
    for column, (start, counts) in enumerate(buckets):
        y = _HEIGHT + 12.0
        for verdict in reversed(Verdict):
            if count := counts.get(verdict):
                # One corruption among thousands must still be seen.
                height = max(count / tallest * _HEIGHT, 2)
                y -= height
                yield Bar(column, round(y, 1), round(height, 1), verdict, count, start)
