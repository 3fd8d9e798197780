"""List exchanges, filtered or searched."""

from collections.abc import Mapping, Sequence

from ....integrity.restoring.offline import spellings_of
from ....integrity.rules.rule import Rule
from ....proxy.ledger.needles import any_case
from ....proxy.ledger.reader import Filters, Reader
from ....proxy.ledger.search import listing
from ..chart import chart_of
from ..hits import places_asked_for, snippet_of

FILTERS = ("verdict", "route", "model", "sent_on", "text", "conversation")
_ROWS = 50


def values(reader: Reader, query: Mapping[str, str], rules: Sequence[Rule]) -> dict[str, object]:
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
    records, has_more = listing(reader, filters._replace(before=before), needle, _ROWS)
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


def number_in(query: Mapping[str, str], name: str) -> int | None:
    return int(digits[:18]) if (digits := query.get(name, "")).isdecimal() else None
