"""The front page: each route's health, what needs attention, and the newest conversations."""

from collections.abc import Sequence

from ....integrity.dialects.transcript import Speaker
from ....integrity.history_entries import EntryKind
from ....integrity.rules.rule import Rule
from ....proxy.diagnosis.concerns import CHANGED, LEVELS, Concern, is_told_otherwise
from ....proxy.diagnosis.stored import stored_entries
from ....proxy.diagnosis.summary import summarise
from ....proxy.ledger.health import RouteHealth
from ....proxy.ledger.outcomes import ERROR_REPLY, Outcome
from ....proxy.ledger.overviews import newest_conversations
from ....proxy.ledger.reader import NO_ROUTE, Filters, Reader
from ....proxy.ledger.records import Record
from ...views.concerns import headline
from ..blocks import MarkedText, opening_of
from .chart import chart_of
from .query import Query, Values, filters_asked_for, filters_of, number_in

_TOPIC_CHARS = 120
_CONVERSATIONS = 30
_PERIODS = {"1h": "Last hour", "1d": "Last day", "": "All"}


def front_page(reader: Reader, query: Query, rules: Sequence[Rule]) -> Values:
    older_than = number_in(query, "older")
    conversations, has_more = newest_conversations(reader, older_than, _CONVERSATIONS)
    return {
        "is_empty": not reader.count(at_most=1),
        "conversations": [(one, _topic(reader, one.first)) for one in conversations],
        "older": conversations[-1].place if has_more and conversations else None,
        "health": None if older_than else _health(reader, query),
        "outcomes": [outcome for outcome in Outcome if outcome is not Outcome.ANSWERED],
        "is_told_otherwise": is_told_otherwise,
    }


def _health(reader: Reader, query: Query) -> Values:
    """Experiments break things on purpose, so they count only if the ledger has nothing else."""
    period = filters_asked_for(query, ["since"])
    only_experiments = not reader.count(Filters(no_experiments=True), at_most=1)
    summary = summarise(reader, filters_of(period), with_experiments=only_experiments)
    scope = period | ({"calls": "clients"} if summary.experiments else {})
    routes = [_route(health, summary.concerns) for health in summary.routes]
    return {
        "summary": summary,
        "headline": headline(summary),
        "only_experiments": only_experiments,
        "periods": _PERIODS,
        "period": query.get("since", ""),
        "scope": scope,
        "routes": [route for _, route in sorted(routes, key=lambda pair: pair[0])],
        "concerns": [(one, _upstreams_words(reader, one)) for one in summary.concerns],
        "chart": chart_of(reader, scope),
    }


def _route(health: RouteHealth, concerns: Sequence[Concern]) -> tuple[int, Values]:
    """It comes with its rank, the worst being 0."""
    own = [one for one in concerns if one.route == health.route]
    levels = {one.name: one.level for one in reversed(own)}
    return LEVELS.index(own[0].level if own else "info"), {
        "health": health,
        "name": health.route or NO_ROUTE,
        "level": own[0].level if own else "info",
        "outcomes": [(o, levels.get(o, "info")) for o in Outcome if health.outcomes[o]],
        "verdicts": [verdict for verdict in CHANGED if health.verdicts[verdict]],
        "others": [one for one in own if one.name not in (*Outcome, *CHANGED)],
    }


def _upstreams_words(reader: Reader, concern: Concern) -> str:
    if concern.filters.get("reason") != ERROR_REPLY:
        return ""
    said = stored_entries(reader, reader.find(concern.exchange), "response")
    return " ".join(one.text[:1_000] for one in said if one.kind is EntryKind.ERROR)


def _topic(reader: Reader, first: Record) -> list[MarkedText]:
    said = stored_entries(reader, first, "request")
    asked = [one for one in said if (one.speaker, one.kind) == (Speaker.USER, EntryKind.TEXT)]
    typed = [one for one in asked if not one.is_context] or asked
    return opening_of(typed[-1], first, _TOPIC_CHARS) if typed else []
