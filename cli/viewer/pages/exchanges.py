"""The list of exchanges, with its filters."""

from collections.abc import Sequence

from ....integrity.rules.rule import Rule
from ....integrity.scrubbing.dry_run import spellings_of
from ....proxy.ledger.needles import any_case
from ....proxy.ledger.reader import Filters, Reader
from ....proxy.ledger.search import listing
from ..blocks import snippet_of
from .chart import chart_of
from .query import Query, Values, number_in, places_asked_for

FILTERS = ("verdict", "route", "model", "sent_on", "text", "conversation")
_EXCHANGES = 50


def exchanges_page(reader: Reader, query: Query, rules: Sequence[Rule]) -> Values:
    asked = {name: query.get(name, "").strip() for name in FILTERS}
    filters = Filters(
        [asked["verdict"]] if asked["verdict"] else [],
        asked["route"],
        asked["model"],
        sent_on=bool(asked["sent_on"]),
        conversation=asked["conversation"],
    )
    before, places = number_in(query, "before"), places_asked_for(query, rules)
    needle = any_case(spellings_of(asked["text"], rules)) if places else None
    records, has_more = listing(reader, filters._replace(before=before), needle, _EXCHANGES)
    return {
        "asked": asked,
        "rows": [(record, places and snippet_of(reader, record, places)) for record in records],
        "before": reader.place_of(records[-1]) if has_more else None,
        # Only a search reads the bodies, so the chart could not honour a filter on text.
        "chart": None if before or needle else chart_of(reader, filters),
        "has_no_bodies": needle
        and not records
        and any(one.tally.no_bodies for one in reader.tallies(filters)),
    }
