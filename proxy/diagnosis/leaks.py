"""Count the matches that left hopdiff unchanged."""

from collections.abc import Sequence

import msgspec

from ..ledger.reader import Filters, Reader, Tallied


class SentOnCount(msgspec.Struct):
    rule: str
    count: int = 0  # A match counts each time that it was sent.
    exchanges: int = 0


def count_sent_on(reader: Reader, scope: Filters, counted: Sequence[Tallied]) -> list[SentOnCount]:
    """`counted` has the tallies of `scope`. The rule with the most comes first."""
    sent_on: dict[str, SentOnCount] = {}
    for _, _, tally, records, _ in counted:
        for rule, matches in tally.sent_on.items():
            total = sent_on.setdefault(rule, SentOnCount(rule))
            total.count += records * matches
            total.exchanges += records
    return sorted(sent_on.values(), key=lambda rule: -rule.count)
