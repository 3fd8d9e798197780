"""List the alerts that the records hold, as the log has them."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from ..alerts import LogEvent
from ..config.settings import MISQUOTES
from .reader import Filters, Reader
from .records import Record

_MOST_OF_A_KIND = 50


def newest_alerts(
    reader: Reader, scope: Filters, events: Collection[str] = ()
) -> Iterator[LogEvent]:
    """With `events`, only those. Repeats are included."""
    for page in reader.pages(scope._replace(has_alerts=True, events=tuple(events))):
        for record in page.records:
            yield from reversed(list(alerts_of([record], events)))


def alerts_of(records: Iterable[Record], events: Collection[str] = ()) -> Iterator[LogEvent]:
    alerts = (alert for record in records for alert in record.events)
    return (alert for alert in alerts if not events or alert["event"] in events)


class Misquotes(NamedTuple):
    findings: list[LogEvent]
    """The oldest comes first."""

    omitted: int
    """This many older ones are not listed."""


def misquotes(reader: Reader, scope: Filters) -> Misquotes:
    found, counts = list[LogEvent](), Counter[str]()
    for alert in newest_alerts(reader, scope, MISQUOTES):
        if "repeat" not in alert:
            counts[alert["event"]] += 1
            found += [alert] if counts[alert["event"]] <= _MOST_OF_A_KIND else []
    return Misquotes(found[::-1], counts.total() - len(found))
