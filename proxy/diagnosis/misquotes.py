"""List what the quote watch found, from the ledger, as the events that it logged at the time."""

from collections import Counter
from typing import NamedTuple

from ..ledger.reader import Filters, Reader
from ..ledger.records import Record
from ..reporting.log import LogEvent
from ..reporting.quote_events import Way, quote_events

_MOST_OF_A_KIND = 50


class Misquotes(NamedTuple):
    events: list[LogEvent]
    """The oldest comes first."""

    omitted: int
    """This many older ones are not listed."""


def misquotes(reader: Reader, scope: Filters) -> Misquotes:
    events, counts = list[LogEvent](), Counter[str]()
    for records, _, _ in reader.pages(scope._replace(has_quotes=True)):
        for event in (event for record in records for event in reversed(events_of(record))):
            counts[event["event"]] += 1
            if counts[event["event"]] <= _MOST_OF_A_KIND:
                events.append(event)
    return Misquotes(events[::-1], counts.total() - len(events))


def events_of(record: Record) -> list[LogEvent]:
    about = {"exchange": record.id, "conversation": record.conversation, "time": record.time}
    way = Way(record.route, record.model_asked, *record.way_to_call)
    return [event | about for event in quote_events(record.quotes, way)]
