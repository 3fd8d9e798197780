"""List what lies across records: conversations, outcomes over time, and alerts."""

import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from ...integrity.verdicts import Verdict, worst
from ..times import is_a_timestamp, timestamp
from ..vocabulary import MISQUOTES, LogEvent
from .outcomes import OUTCOME, Outcome
from .reader import CONVERSATION, NEWEST_FIRST, OLDEST_FIRST, VERDICTS, Filters, Reader
from .records import Record
from .snapshots import Sql

_BUCKETS = 60
# Each length of bucket keeps this many characters of a timestamp.
_STEPS = {
    16: timedelta(minutes=1),
    15: timedelta(minutes=10),
    13: timedelta(hours=1),
    10: timedelta(days=1),
}
_EPOCH = "1970-01-01T00:00:00.000Z"
_CLOCKS_DIFFER_SECONDS = 3_600
_MOST_OF_A_KIND = 50


class Overview(NamedTuple):
    first: Record
    newest: Record
    place: int  # The list goes on after it with this as `before`.
    exchanges: int
    verdict: Verdict | None  # The worst, except for requests that never got far enough for one.
    outcomes: Counter[Outcome]
    sent_on: Counter[str]
    alerts: Counter[str]  # These two count exchanges, by rule and by event.


def newest_conversations(
    reader: Reader, before: int | None, limit: int
) -> tuple[list[Overview], bool]:
    """Return up to `limit`, with the most lately active first, and whether there are more.

    An agent's look-up, such as for a list of models, is not a conversation to read.
    """
    snapshot, is_older = reader.snapshot, Sql("TRUE")
    if before is not None:
        name = Sql(f"SELECT {CONVERSATION} FROM exchanges WHERE seq = ?", [before])
        last = snapshot.value(f"SELECT max(time) FROM exchanges WHERE {CONVERSATION} = (?)", name)
        is_older = Sql("(max(time), max(seq)) < (?, ?)", [last, before])
    rows = snapshot.rows(
        f"SELECT {CONVERSATION}, max(seq) FROM exchanges GROUP BY 1 HAVING ?"
        " AND count(CASE WHEN api IS NOT NULL OR method NOT IN ('GET', 'HEAD') THEN 1 END) > 0"
        " ORDER BY max(time) DESC, max(seq) DESC LIMIT ?",
        is_older,
        limit + 1,
    )
    overviews = (_overview(reader, str(name), place) for name, place in rows[:limit])
    return list(filter(None, overviews)), len(rows) > limit


def _overview(reader: Reader, conversation: str, place: int) -> Overview | None:
    """A conversation stays in the list if one of its two ends is damaged."""
    its_own = Filters(conversation=conversation)
    query = "SELECT seq FROM exchanges WHERE ? ORDER BY ? LIMIT 1"
    orders = map(Sql, (OLDEST_FIRST, NEWEST_FIRST))
    places = [reader.snapshot.value(query, its_own.where, order) for order in orders]
    if not (ends := list(reader.at_places(list(filter(None, places))).values())):
        return None
    tallied, rules, alerts = reader.tallies(its_own), Counter[str](), Counter[str]()
    for _, _, tally, records, _ in tallied:
        rules.update(dict.fromkeys(tally.sent_on, records))
        alerts.update(dict.fromkeys(tally.alerts | tally.repeats, records))
    outcomes, verdicts = Counter[Outcome](), list[Verdict]()
    for _, outcome, verdict, count in _counted(reader, its_own):
        outcomes[outcome] += count
        if outcome is Outcome.ANSWERED or verdict is not Verdict.UNVERIFIED:
            verdicts.append(verdict)
    judged = worst(verdicts) if verdicts else None
    return Overview(ends[0], ends[-1], place, outcomes.total(), judged, outcomes, rules, alerts)


def _counted(
    reader: Reader, filters: Filters, width: int = 0
) -> Iterator[tuple[str, Outcome, Verdict, int]]:
    """Count exchanges by the first `width` characters of their time, their outcome and verdict."""
    query = "SELECT substr(time, 1, ?), ?, verdict, count(*) FROM exchanges WHERE ?"
    rows = reader.snapshot.rows(f"{query} GROUP BY 1, 2, 3", width, OUTCOME, filters.where)
    for start, outcome, verdict, count in rows:
        if verdict in VERDICTS:
            yield start, Outcome(outcome), Verdict(verdict), count


class Bucket(NamedTuple):
    start: str
    counts: Counter[str]  # Each exchange counts once for its outcome, and once for its verdict.


def over_time(reader: Reader, filters: Filters) -> tuple[list[Bucket], Counter[str]]:
    """Count up to the newest exchange, in the finest buckets that reach back to the oldest.

    The totals also have the exchanges that are in no bucket.
    """
    # One record from a wrong clock must not squeeze all others into one bucket.
    past = filters.since or _EPOCH, timestamp(time.time() + _CLOCKS_DIFFER_SECONDS)
    ends = [
        reader.snapshot.value(
            f"SELECT {end}(time) FROM exchanges WHERE time BETWEEN ? AND ?", *past
        )
        for end in ("min", "max")
    ]
    if not all(map(is_a_timestamp, ends)):
        return [], Counter()
    first, last = map(datetime.fromisoformat, ends)
    width = next((w for w, step in _STEPS.items() if last - first < step * (_BUCKETS - 1)), 10)
    starts = [timestamp((last - _STEPS[width] * n).timestamp())[:width] for n in range(_BUCKETS)]
    counts, totals = {start: Counter[str]() for start in reversed(starts)}, Counter[str]()
    for start, outcome, verdict, count in _counted(reader, filters, width):
        for counter in (totals, counts.get(start, Counter())):
            counter.update({outcome: count, verdict: count})
    return [Bucket(start + _EPOCH[width:], found) for start, found in counts.items()], totals


def unrecorded(reader: Reader, since: str | None) -> int:
    query = "SELECT coalesce(sum(lost), 0) FROM gaps WHERE time >= ?"
    return int(reader.snapshot.value(query, since or ""))


def statuses(reader: Reader) -> list[int]:
    found = reader.snapshot.column("SELECT DISTINCT status FROM exchanges")
    return sorted(status for status in found if isinstance(status, int))


def newest_alerts(
    reader: Reader, scope: Filters, events: Collection[str] = ()
) -> Iterator[LogEvent]:
    """With `events`, only those. Repeats are included."""
    for record in reader.newest_first(scope._replace(has_alerts=True, events=tuple(events))):
        yield from reversed(list(alerts_of([record], events)))


def alerts_of(records: Iterable[Record], events: Collection[str] = ()) -> Iterator[LogEvent]:
    alerts = (alert for record in records for alert in record.events)
    return (alert for alert in alerts if not events or alert["event"] in events)


class Misquotes(NamedTuple):
    findings: list[LogEvent]  # The oldest comes first.
    omitted: int  # Older ones that are not listed.


def misquotes(reader: Reader, scope: Filters) -> Misquotes:
    found, counts = list[LogEvent](), Counter[str]()
    for alert in newest_alerts(reader, scope, MISQUOTES):
        if "repeat" not in alert:
            counts[alert["event"]] += 1
            found += [alert] if counts[alert["event"]] <= _MOST_OF_A_KIND else []
    return Misquotes(found[::-1], counts.total() - len(found))
