"""Show the list of exchanges, with its chart."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import urlencode

from ...integrity.diff.words import word_diff
from ...integrity.restoring.offline import spellings_of
from ...integrity.rules.rule import Rule
from ...integrity.verdicts import Verdict
from ...proxy.ledger import trends
from ...proxy.ledger.needles import any_case
from ...proxy.ledger.reader import Filters, Reader
from ...proxy.ledger.search import listing

_FILTERS = ("verdict", "route", "model", "sent_on", "text")
_ROWS = 50
_CHART_HEIGHT = 72


class Bar(NamedTuple):
    column: int
    y: float
    height: float
    verdict: str
    exchanges: int
    start: str


def values(reader: Reader, query: Mapping[str, str], rules: Sequence[Rule]) -> dict[str, object]:
    asked = {name: query.get(name, "").replace("\0", "").strip() for name in _FILTERS}
    verdicts = [asked["verdict"]] if asked["verdict"] else []
    filters = Filters(verdicts, asked["route"], asked["model"], sent_on=bool(asked["sent_on"]))
    before = int(place[:18]) if (place := query.get("before", "")).isdecimal() else None
    needle = any_case(spellings_of(asked["text"], rules)) if asked["text"] else None
    records, has_more = listing(reader, filters._replace(before=before), needle, _ROWS)
    more = has_more and reader.place_of(records[-1])
    # Only a search reads the bodies, so the summaries could not honour a filter on text.
    has_summary = before is None and not asked["text"]
    buckets = trends.verdicts_over_time(reader, filters) if has_summary else []
    repeated = trends.repeated_changes(reader, filters)[:6] if has_summary else []
    return {
        "asked": asked,
        "verdicts": list(Verdict),
        "records": records,
        "older": more and urlencode({k: v for k, v in asked.items() if v} | {"before": more}),
        "buckets": buckets,
        "bars": list(_bars(buckets)),
        "totals": {v: n for v in Verdict if (n := sum(b.counts.get(v, 0) for b in buckets))},
        "repeated": repeated,
        "word_diff": word_diff,
    }


def _bars(buckets: list[trends.Bucket]) -> Iterator[Bar]:
    tallest = max((sum(bucket.counts.values()) for bucket in buckets), default=0)
    for column, (start, counts) in enumerate(buckets):
        y = _CHART_HEIGHT + 12.0
        for verdict in reversed(Verdict):
            if count := counts.get(verdict):
                # One corruption among thousands must still be seen.
                height = max(count / tallest * _CHART_HEIGHT, 2)
                yield Bar(
                    column, round(y := y - height, 1), round(height, 1), verdict, count, start
                )
