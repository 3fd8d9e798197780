"""The list of exchanges, with its filters."""

from collections.abc import Sequence

from ....integrity.rules.rule import Rule
from ....integrity.scrubbing.dry_run import spellings_of
from ....integrity.verdicts import Verdict
from ....proxy.ledger.health import outcomes_of
from ....proxy.ledger.needles import any_case
from ....proxy.ledger.outcomes import Outcome
from ....proxy.ledger.overviews import statuses
from ....proxy.ledger.reader import NO_ROUTE, Filters, Reader
from ....proxy.ledger.search import listing
from ..blocks import snippet_of
from .chart import chart_of
from .query import Query, Values, filters_asked_for, filters_of, number_in, places_asked_for

_EXCHANGES = 50


def exchanges_page(reader: Reader, query: Query, rules: Sequence[Rule]) -> Values:
    asked = filters_asked_for(query)
    filters = filters_of(asked)
    before, places = number_in(query, "before"), places_asked_for(query, rules)
    needle = any_case(spellings_of(asked["text"], rules)) if places else None
    onward = filters._replace(before=before)
    records, has_more = listing(reader, onward, needle, _EXCHANGES)
    outcomes = outcomes_of(reader, [record.id for record in records])
    # Only a search reads the bodies, so neither a count nor the chart could honour a text.
    total = None if needle else reader.count(filters)
    return {
        "asked": asked,
        "choices": _choices(reader),
        "rows": [(r, outcomes[r.id], places and snippet_of(reader, r, places)) for r in records],
        "total": total,
        "newer": total - reader.count(onward) if total and before else 0,
        "is_first_page": not before,
        "before": reader.place_of(records[-1]) if has_more else None,
        "chart": None if before or needle else chart_of(reader, asked),
        "has_no_bodies": needle
        and not records
        and any(one.tally.no_bodies for one in reader.tallies(filters)),
    }


def _choices(reader: Reader) -> dict[str, list[str]]:
    """What each filter offers. One that the ledger has nothing for is not shown."""
    tallied = reader.tallies(Filters())
    tallies = [one.tally for one in tallied]
    return {
        "route": sorted({one.route or NO_ROUTE for one in tallied}),
        "outcome": list(Outcome),
        "status": list(map(str, statuses(reader))),
        "verdict": list(Verdict),
        "alert": sorted({event for one in tallies for event in one.alerts | one.repeats}),
        "rule": sorted({rule for one in tallies for rule in one.sent_on}),
        "calls": ["clients", "experiments"] if any(one.experiment for one in tallies) else [],
    }
