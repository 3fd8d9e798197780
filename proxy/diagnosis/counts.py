"""Count a ledger's changes and alerts from its tallies, and read one example of each."""

from collections import Counter
from collections.abc import Iterator, Sequence

import msgspec

from ...integrity.verdicts import Verdict
from ..ledger.overviews import alerts_of
from ..ledger.reader import Reader, Tallied
from ..vocabulary import LogEvent


class ChangeCount(msgspec.Struct):
    route: str | None
    hop: str
    direction: str
    kind: str
    verdict: Verdict

    before: str | None
    after: str | None
    exchange: str  # This, `before` and `after` are from the newest example.
    count: int = 0  # The exchanges that had such a change.


class AlertCount(msgspec.Struct):
    route: str | None
    event: str
    count: int  # It includes the `repeats`, which were not logged.
    repeats: int
    example: LogEvent  # The newest that was logged, or else the newest repeat.


def count_changes(
    reader: Reader, oldest_first: Sequence[Tallied]
) -> Iterator[tuple[tuple[str | None, str], ChangeCount]]:
    """Each comes with its route and its habit."""
    counts, newest = Counter[tuple[str | None, str]](), dict[tuple[str | None, str], int]()
    for route, _, tally, records, place in oldest_first:
        for habit in tally.habits:
            counts[route, habit] += records
            newest[route, habit] = place
    examples = reader.at_places(list(set(newest.values())))
    habits = {place: record.habits for place, record in examples.items()}
    for (route, habit), place in newest.items():
        if habit in habits.get(place, ()):
            hop, change = habits[place][habit]
            where = route, hop.hop, hop.direction, change.kind, change.verdict
            example = change.before, change.after, examples[place].id
            yield (route, habit), ChangeCount(*where, *example, counts[route, habit])


def count_alerts(reader: Reader, oldest_first: Sequence[Tallied]) -> Iterator[AlertCount]:
    logged, repeats = Counter[tuple[str | None, str]](), Counter[tuple[str | None, str]]()
    newest: dict[tuple[str | None, str], int] = {}
    for counts, field in ((repeats, "repeats"), (logged, "alerts")):
        for route, _, tally, records, place in oldest_first:
            for event, count in getattr(tally, field).items():
                counts[route, event] += records * count
                newest[route, event] = place
    examples = reader.at_places(list(set(newest.values())))
    for kind, place in newest.items():
        found = alerts_of([examples[place]], [kind[1]]) if place in examples else ()
        if example := min(found, key=lambda alert: "repeat" in alert, default=None):
            yield AlertCount(*kind, logged[kind] + repeats[kind], repeats[kind], example)
