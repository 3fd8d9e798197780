"""Remember which of a gateway's changes were reported, so that a new one stands out.

A conversation is resent on every turn, and its damage with it.
"""

from ...integrity.cache import Cache
from ...integrity.dialects.dialect import Direction
from ...integrity.diff.differences import Difference
from ...integrity.diff.examination import Examination
from ...integrity.jsontext.values import spell
from ...integrity.verdicts import Verdict, worst


class Repeats:
    def __init__(self, capacity: int) -> None:
        self._seen = Cache[bool](capacity)

    def news_in(self, found: Examination, route: str, direction: Direction) -> Examination | None:
        """Return only what was not reported before, or None if that is nothing."""
        if not found.differences and not found.about_the_whole:
            return found
        differences = [d for d in found.differences if self._is_new(d, route, direction)]
        whole = [
            change
            for change in found.about_the_whole
            if change.verdict is not Verdict.ALTERED
            or self._seen.add((route, direction, change.kind), True)
        ]
        verdicts = [*(d.verdict for d in differences), *(change.verdict for change in whole)]
        if found.reason:
            verdicts.append(Verdict.UNVERIFIED)
        return Examination(worst(verdicts), differences, whole, found.reason) if verdicts else None

    def _is_new(self, difference: Difference, route: str, direction: Direction) -> bool:
        if difference.verdict is Verdict.ALTERED:
            field = tuple(step for step in difference.path if isinstance(step, str))
            return self._seen.add((route, direction, difference.what, hash(field)), True)
        if direction == "response":  # A reply is never resent.
            return True
        values = hash(spell([difference.before, difference.after]))
        return self._seen.add((route, hash(difference.path), difference.what, values), True)
