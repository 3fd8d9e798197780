"""Draw the verdicts over time."""

from collections.abc import Iterator

from ....integrity.verdicts import Verdict
from ....proxy.ledger.overviews import Bucket, verdicts_over_time
from ....proxy.ledger.reader import Filters, Reader
from .query import Values

_CHART_HEIGHT = 72


def chart_of(reader: Reader, filters: Filters) -> Values:
    buckets = verdicts_over_time(reader, filters)
    totals = {v: n for v in Verdict if (n := sum(bucket.counts.get(v, 0) for bucket in buckets))}
    return {"buckets": buckets, "bars": list(_bars(buckets)), "totals": totals}


def _bars(buckets: list[Bucket]) -> Iterator[Values]:
    tallest = max((sum(bucket.counts.values()) for bucket in buckets), default=0)
    for column, (start, counts) in enumerate(buckets):
        y = _CHART_HEIGHT + 12.0
        for verdict in reversed(Verdict):
            if count := counts.get(verdict):
                # One corruption among thousands must still be seen.
                height = max(count / tallest * _CHART_HEIGHT, 2)
                y -= height
                place = {"column": column, "y": round(y, 1), "height": round(height, 1)}
                yield place | {"verdict": verdict, "exchanges": count, "start": start}
