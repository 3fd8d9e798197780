"""Draw the exchanges over time: bars for how they ended, and above them a mark for a change."""

from collections.abc import Iterator

from ....proxy.diagnosis.concerns import CHANGED
from ....proxy.ledger.outcomes import Outcome
from ....proxy.ledger.overviews import Bucket, over_time
from ....proxy.ledger.reader import Reader
from .query import Query, Values, filters_of

_BASE, _TALLEST, _LEAST, _MARK = 85.0, 60, 2, 5


def chart_of(reader: Reader, asked: Query) -> Values:
    buckets, totals = over_time(reader, filters_of(asked))
    return {
        "asked": asked,
        "buckets": buckets,
        "bars": list(_bars(buckets)),
        "outcomes": [(outcome, totals[outcome]) for outcome in Outcome if totals[outcome]],
        "verdicts": [(verdict, totals[verdict]) for verdict in CHANGED if totals[verdict]],
    }


def _bars(buckets: list[Bucket]) -> Iterator[Values]:
    most = max((sum(bucket.counts[one] for one in Outcome) for bucket in buckets), default=0)
    for column, (start, counts) in enumerate(buckets):
        y = _BASE
        for name in (*Outcome, *CHANGED):
            if count := counts[name]:
                # One failure among thousands must still be seen.
                height = _MARK if name in CHANGED else max(count / most * _TALLEST, _LEAST)
                y -= height + (_LEAST if name in CHANGED else 0)
                place = {"column": column, "y": round(y, 1), "height": round(height, 1)}
                yield place | {"name": name, "exchanges": count, "start": start}
