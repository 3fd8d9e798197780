"""Show what needs attention, and then the conversations."""

from collections.abc import Mapping, Sequence

from ....integrity.dialects.transcript import Speaker
from ....integrity.rules.rule import Rule
from ....proxy.diagnosis.said import read_stored
from ....proxy.diagnosis.summary import summarise
from ....proxy.ledger.conversations import newest_conversations
from ....proxy.ledger.reader import Filters, Reader
from ....proxy.ledger.records import Record
from ..chart import chart_of
from .exchanges import number_in

_ROWS = 30


def values(reader: Reader, query: Mapping[str, str], rules: Sequence[Rule]) -> dict[str, object]:
    older_than = number_in(query, "older")
    conversations, has_more = newest_conversations(reader, older_than, _ROWS)
    return {
        "conversations": [(one, _topic(reader, one.first)) for one in conversations],
        "older": conversations[-1].place if has_more and conversations else None,
        "attention": None if older_than else _attention(reader),
    }


def _attention(reader: Reader) -> dict[str, object]:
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
    said = read_stored(reader, first, "request").said
    asked = [one for one in said if (one.speaker, one.kind) == (Speaker.USER, "text")]
    typed = [one for one in asked if not one.is_context] or asked
    return " ".join(typed[-1].text.lstrip()[:1_000].split()) if typed else ""
