"""Say what needs attention on each route, once for each cause.

A concern counts exchanges, and carries the filters that select exactly those.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple, TypeVar

import msgspec

from ...integrity.verdicts import Verdict
from ..ledger.health import Alike
from ..ledger.outcomes import ERROR_REPLY, Outcome
from ..ledger.reader import NO_ROUTE, Filters, Reader, Tallied
from ..ledger.records import Record
from ..vocabulary import Level, LogEvent
from .counts import AlertCount, ChangeCount
from .leaks import count_sent_on

Key = TypeVar("Key", bound=Hashable)

LEVELS: Sequence[Level] = ("error", "warning", "info")
CHANGED: Mapping[Verdict, Level] = {Verdict.CORRUPTED: "error", Verdict.ALTERED: "warning"}

_OF_FAULTS = ("request.refused", "request.failed", "stream.cut")
_GRAVE_SHARE, _RARE_SHARE = 0.1, 0.01
_OVER_AFTER = timedelta(minutes=10)
_FEWEST_LEFT_TO_DOUBT = 3
_OMITTED = "omitted"


class Concern(msgspec.Struct):
    level: Level  # With `info`, it is probably harmless.
    name: str  # A verdict, an outcome, an alert's event or "sent on".
    cause: str
    route: str | None
    exchanges: int

    filters: dict[str, str]
    """They narrow the summary's own, and are named as in the viewer's list."""

    exchange: str  # The newest of them,
    time: str  # and when it began.
    alert: LogEvent | None = None
    change: ChangeCount | None = None  # The commonest way in which it happened.
    ways: int = 1


class Counted(NamedTuple):
    scope: Filters
    tallies: Sequence[Tallied]  # The oldest comes first.
    groups: Sequence[Alike]
    changes: Mapping[tuple[str | None, str], ChangeCount]  # By route and habit.
    alerts: Sequence[AlertCount]


class _Share(NamedTuple):
    """The exchanges of one route that have one cause."""

    exchanges: int
    newest: Record

    def concern(
        self, level: Level, name: str, cause: str, filters: dict[str, str], **evidence: Any
    ) -> Concern:
        last = self.newest
        filters = {"route": last.route or NO_ROUTE} | filters
        about = last.route, self.exchanges, filters, last.id, last.time
        return Concern(level, name, cause, *about, **evidence)


def concerns_in(reader: Reader, counted: Counted) -> list[Concern]:
    """The worst comes first. Within a level the routes take turns, so that none buries another."""
    ranked, turns = [], Counter[tuple[str | None, Level]]()
    for source in (_changed, _sent_on, _ended_badly, _alerted, _by_verdict_alone):
        for concern in sorted(source(reader, counted), key=lambda one: -one.exchanges):
            turns[concern.route, concern.level] += 1
            turn = turns[concern.route, concern.level]
            ranked.append(((LEVELS.index(concern.level), turn), concern))
    return [concern for _, concern in sorted(ranked, key=lambda pair: pair[0])]


def is_told_otherwise(event: str) -> bool:
    """Say whether such an alert only repeats an exchange's verdict or its outcome."""
    return event in _OF_FAULTS or event.startswith("integrity.")


def _changed(reader: Reader, counted: Counted) -> Iterator[Concern]:
    found = {key: one for key, one in counted.changes.items() if one.verdict in CHANGED}
    ways = defaultdict[tuple[str | None, tuple[Verdict, str]], list[ChangeCount]](list)
    for change in found.values():
        ways[change.route, (change.verdict, change.kind)].append(change)

    def kinds(one: Tallied) -> Iterable[tuple[Verdict, str]]:
        changes = (found.get((one.route, habit)) for habit in one.tally.habits)
        return [(change.verdict, change.kind) for change in changes if change]

    for (verdict, kind), share in _shares_of_tallies(reader, counted, kinds):
        alike = ways[share.newest.route, (verdict, kind)]
        evidence = {"change": max(reversed(alike), key=lambda one: one.count), "ways": len(alike)}
        filters = {"change": f"{verdict} {kind}"}
        yield share.concern(CHANGED[verdict], verdict, kind, filters, **evidence)


def _sent_on(reader: Reader, counted: Counted) -> Iterator[Concern]:
    by_route = defaultdict[str | None, list[Tallied]](list)
    for one in counted.tallies:
        by_route[one.route].append(one)
    words = {
        (route, total.rule): total.words
        for route, own in by_route.items()
        for total in count_sent_on(reader, own)
    }
    for rule, share in _shares_of_tallies(reader, counted, lambda one: one.tally.sent_on):
        yield share.concern("warning", "sent on", words[share.newest.route, rule], {"rule": rule})


def _ended_badly(reader: Reader, counted: Counted) -> Iterator[Concern]:
    def ending(group: Alike) -> Iterable[tuple[Outcome, str | None, int | None]]:
        status = group.status if group.reason == ERROR_REPLY else None
        return [] if group.outcome is Outcome.ANSWERED else [(group.outcome, group.reason, status)]

    totals, last_answer = Counter[tuple[str | None, Outcome]](), dict[str | None, str]()
    for group in sorted(counted.groups, key=lambda group: group.newest):
        totals[group.route, group.outcome] += group.exchanges
        last_answer |= {group.route: group.newest[0]} if group.outcome is Outcome.ANSWERED else {}
    for (outcome, reason, status), share in _shares_of_groups(reader, counted, ending):
        record = share.newest
        answered = totals[record.route, Outcome.ANSWERED]
        level = _level(outcome, share, answered, last_answer.get(record.route) or record.time)
        filters = {"outcome": outcome, "reason": reason, "status": status}
        alert = next((one for one in record.events if one.get("reason", "") == reason), None)
        cause = _in_words(outcome, reason, record)
        given = {name: str(value) for name, value in filters.items() if value}
        yield share.concern(level, outcome, cause, given, alert=alert)


def _in_words(outcome: Outcome, reason: str | None, newest: Record) -> str:
    if outcome is Outcome.LEFT:
        return "the client hung up before the reply had ended"
    if outcome is Outcome.UNSERVED:
        return f"a side call such as {newest.method} {newest.path[:80]} got {newest.status}"
    if reason == ERROR_REPLY:
        # A gateway's error may be its own, so it is not put down to the upstream.
        who = "gateway" if newest.has_gateway and not newest.tally.no_client else "upstream"
        hidden = "an error, under " if (newest.status or 0) < 400 else ""
        return f"the {who} answered with {hidden}status {newest.status}"
    if outcome is Outcome.CUT:
        return reason or ""
    verb = "refused" if outcome is Outcome.REFUSED else "could not complete"
    return f"hopdiff {verb} it ({reason})"


def _level(outcome: Outcome, share: _Share, answered: int, last_answer: str) -> Level:
    """Any provider fails now and then, and any agent abandons a call or asks for what is absent."""
    count, record = share
    if outcome is Outcome.UNSERVED:
        return "info" if answered or record.method != "POST" else "warning"
    if outcome is Outcome.LEFT:
        return "warning" if count > answered and count >= _FEWEST_LEFT_TO_DOUBT else "info"
    if outcome is Outcome.REFUSED:
        return "warning"
    sound_for = datetime.fromisoformat(last_answer) - datetime.fromisoformat(record.time)
    if sound_for <= timedelta() or count >= _GRAVE_SHARE * (count + answered):
        return "error"
    is_busy = record.status in (429, 502, 503, 504, 529)  # SDKs try again after these.
    has_passed = is_busy and sound_for > _OVER_AFTER and count < _RARE_SHARE * answered
    return "info" if has_passed else "warning"


def _alerted(reader: Reader, counted: Counted) -> Iterator[Concern]:
    examples = {(kind.route, kind.event): kind.example for kind in counted.alerts}

    def events(one: Tallied) -> Iterable[str]:
        return [e for e in one.tally.alerts | one.tally.repeats if not is_told_otherwise(e)]

    for event, share in _shares_of_tallies(reader, counted, events):
        if not (alert := examples.get((share.newest.route, event))):
            continue
        if event == "rule.in_code":
            yield from _omitted(reader, counted, alert)
        else:
            yield share.concern(alert["level"], event, "", {"alert": event}, alert=alert)


def _omitted(reader: Reader, counted: Counted, example: LogEvent) -> Iterator[Concern]:
    """What a rule sent on or refused is a concern already, and what it left out is not."""
    event, route = example["event"], example["route"] or NO_ROUTE
    scope = counted.scope._replace(route=route, has_alerts=True, events=[event], action=_OMITTED)
    if newest := next(reader.newest_first(scope, 1), None):
        alert = next((one for one in newest.events if one.get("action") == _OMITTED), example)
        share, filters = _Share(reader.count(scope), newest), {"alert": event, "action": _OMITTED}
        yield share.concern(alert["level"], event, "a line was left out", filters, alert=alert)


def _by_verdict_alone(reader: Reader, counted: Counted) -> Iterator[Concern]:
    """A request that was refused or failed is often unverified too, and that is no news."""
    unlisted = {(one.route, one.verdict) for one in counted.tallies if not one.tally.habits}

    def verdicts(group: Alike) -> Iterable[Verdict]:
        if group.verdict is Verdict.UNVERIFIED:
            return [group.verdict] if group.outcome is Outcome.ANSWERED else []
        is_unlisted = group.verdict in CHANGED and (group.route, group.verdict) in unlisted
        return [group.verdict] if is_unlisted else []

    for verdict, share in _shares_of_groups(reader, counted, verdicts):
        if verdict in CHANGED:
            cause = "changes, of which some were not kept"
            yield share.concern(CHANGED[verdict], verdict, cause, {"verdict": verdict})
        else:
            cause = next((hop.reason for hop in share.newest.hops if hop.reason), "not compared")
            filters = {"verdict": verdict.value, "outcome": Outcome.ANSWERED.value}
            yield share.concern("warning", verdict, cause, filters)


def _shares_of_tallies(
    reader: Reader, counted: Counted, causes: Callable[[Tallied], Iterable[Key]]
) -> Iterator[tuple[Key, _Share]]:
    return _shares(reader, ((t.route, causes(t), t.records, t.newest) for t in counted.tallies))


def _shares_of_groups(
    reader: Reader, counted: Counted, causes: Callable[[Alike], Iterable[Key]]
) -> Iterator[tuple[Key, _Share]]:
    groups = sorted(counted.groups, key=lambda group: group.newest)
    return _shares(reader, ((g.route, causes(g), g.exchanges, g.newest[1]) for g in groups))


def _shares(
    reader: Reader, oldest_first: Iterable[tuple[str | None, Iterable[Key], int, int]]
) -> Iterator[tuple[Key, _Share]]:
    """Each item has a route, causes, how many exchanges have them, and the newest one's place."""
    counts, places = Counter[tuple[str | None, Key]](), defaultdict[Hashable, list[int]](list)
    for route, causes, exchanges, place in oldest_first:
        for cause in dict.fromkeys(causes):
            counts[route, cause] += exchanges
            places[route, cause].append(place)
    for key, count in counts.items():
        read = (reader.at_places([place]).get(place) for place in reversed(places[key]))
        if newest := next(filter(None, read), None):
            yield key[1], _Share(count, newest)
