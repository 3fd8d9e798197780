"""The front page: what needs attention, and the newest conversations."""

from collections.abc import Sequence

from ....integrity.dialects.transcript import Speaker
from ....integrity.history_entries import EntryKind
from ....integrity.rules.rule import Rule
from ....proxy.diagnosis.stored import stored_entries
from ....proxy.diagnosis.summary import summarise
from ....proxy.ledger.overviews import newest_conversations
from ....proxy.ledger.reader import Filters, Reader
from ....proxy.ledger.records import Record
from .chart import chart_of
from .query import Query, Values, number_in

_CONVERSATIONS = 30


def front_page(reader: Reader, query: Query, rules: Sequence[Rule]) -> Values:
    older_than = number_in(query, "older")
    conversations, has_more = newest_conversations(reader, older_than, _CONVERSATIONS)
    return {
        "conversations": [(one, _topic(reader, one.first)) for one in conversations],
        "older": conversations[-1].place if has_more and conversations else None,
        "attention": None if older_than else _attention(reader),
    }


def _attention(reader: Reader) -> Values:
    """Experiments break things on purpose, so they count only if the ledger has nothing else."""
    scope = Filters(no_experiments=bool(reader.count(Filters(no_experiments=True), at_most=1)))
    summary = summarise(reader, Filters(), with_experiments=not scope.no_experiments)
    return {
        "summary": summary,
        # A verdict's alerts are shown by what changed.
        "alerts": [kind for kind in summary.alerts if "digests" not in kind.example],
        "changes": [change for change in summary.changes if change.verdict.is_finding],
        "chart": chart_of(reader, scope),
    }


def _topic(reader: Reader, first: Record) -> str:
    said = stored_entries(reader, first, "request")
    asked = [one for one in said if (one.speaker, one.kind) == (Speaker.USER, EntryKind.TEXT)]
    typed = [one for one in asked if not one.is_context] or asked
    return " ".join(typed[-1].text.lstrip()[:1_000].split()) if typed else ""
