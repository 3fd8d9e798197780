"""Count what left hopdiff unchanged, by its different values.

A value is known by a keyed digest, and every record lists all that it sent. So a count does not
depend on which conversation, process or replica sent a value first, nor on what was pruned.
"""

from collections import defaultdict
from collections.abc import Sequence

import msgspec

from ...integrity.errors import InputError
from ..ledger.bodies import Parts, is_a_group, members
from ..ledger.reader import Reader, Tallied
from ..wording import counts_line, values_line


class SentOnCount(msgspec.Struct, omit_defaults=True):
    rule: str
    count: int = 0
    exchanges: int = 0

    older: int = 0
    """The records of this many of the exchanges do not tell values apart.

    If that is all of them, `count` is the most matches that one request had.
    """

    @property
    def words(self) -> str:
        if self.older == self.exchanges:
            return f"up to {counts_line({self.rule: self.count})} a request"
        return ("at least " if self.older else "") + values_line({self.rule: self.count})


class _Values:
    """Most parts of one turn's list are in the next turn's too, and are read once."""

    def __init__(self) -> None:
        self.digests, self._read = set[bytes](), set[str]()

    def add(self, reader: Reader, parts: Parts) -> bool:
        """Say whether all could be read."""
        try:
            for part in (part for part in parts if part not in self._read):
                content = reader.bodies.content_of(part)
                if not is_a_group(part):
                    self.digests.update(content.split())
                elif not self.add(reader, members(content)):
                    return False
                self._read.add(part)
        except InputError as damage:
            reader.damage.add(str(damage))
            return False
        return True


def count_sent_on(reader: Reader, counted: Sequence[Tallied]) -> list[SentOnCount]:
    """The rule with the most comes first."""
    totals, values = dict[str, SentOnCount](), defaultdict[str, _Values](_Values)
    for one in counted:
        for rule, matches in one.tally.sent_on.items():
            total = totals.setdefault(rule, SentOnCount(rule))
            total.exchanges += one.records
            if not ((parts := one.tally.values.get(rule)) and values[rule].add(reader, parts)):
                total.count, total.older = max(total.count, matches), total.older + one.records
    for rule, total in totals.items():
        if total.older < total.exchanges:
            total.count = len(values[rule].digests)
    return sorted(totals.values(), key=lambda total: -total.count)
