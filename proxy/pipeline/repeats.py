"""Remember which of a gateway's changes were reported, so that a new one stands out.

A conversation is resent on every turn, and its damage with it, so damage is reported once for each
conversation. A change that is less than damage is a gateway's habit, and is reported once.
"""

from collections.abc import Callable, Iterator, Sequence

from ...integrity.cache import Cache
from ...integrity.dialects.dialect import Direction
from ...integrity.dialects.transcript import Aside, Speaker, ToolCall, Transcript, Turn
from ...integrity.diff.differences import Difference
from ...integrity.diff.examination import Examination
from ...integrity.jsontext.values import spell
from ...integrity.verdicts import Verdict, worst


class Repeats:
    def __init__(self, capacity: int) -> None:
        self._habits = Cache[bool](capacity)

        self._damage = Cache[set[int]](capacity)
        """This has the damage that was reported for a request, by a hash of its history."""

    def news_in(
        self,
        found: Examination,
        route: str,
        direction: Direction,
        read_request: Callable[[], Transcript],
    ) -> Examination | None:
        """Return only what was not reported before, or None if that is nothing."""
        if not found.differences and not found.about_the_whole:
            return found
        damage = [d for d in found.differences if d.verdict is Verdict.CORRUPTED]
        if damage and direction == "request":  # A reply is never resent.
            damage = self._new_in_its_conversation(damage, route, read_request().turns)
        habits = [
            difference
            for difference in found.differences
            if difference.verdict is not Verdict.CORRUPTED
            and self._habits.add((route, direction, hash(difference.topic)), True)
        ]
        whole = [
            change
            for change in found.about_the_whole
            if change.verdict is not Verdict.ALTERED
            or self._habits.add((route, direction, change.kind), True)
        ]
        verdicts = [*(d.verdict for d in (*damage, *habits)), *(change.verdict for change in whole)]
        has_its_own_reason = all(d.verdict is not Verdict.UNVERIFIED for d in found.differences)
        if found.reason and has_its_own_reason:
            verdicts.append(Verdict.UNVERIFIED)
        if not verdicts:
            return None
        return found._replace(
            verdict=worst(verdicts),
            differences=[*damage, *habits],
            about_the_whole=whole,
            reason=found.reason if Verdict.UNVERIFIED in verdicts else None,
        )

    def _new_in_its_conversation(
        self, damage: list[Difference], route: str, turns: Sequence[Turn]
    ) -> list[Difference]:
        keys = [hash((d.path, d.what, spell([d.before, d.after]))) for d in damage]
        histories = [hash(route), *_histories(route, turns)]
        answered = max(
            (n for n, t in enumerate(turns, 1) if t.speaker is Speaker.ASSISTANT), default=0
        )
        # Some clients reword their newest message once it is answered. So a request is also known
        # by its history up to the last answer, but only to a request that has a further answer.
        earlier = [
            key
            for length, history in reversed(list(enumerate(histories)))
            for key in [("whole", history), *([("answered", history)] if length < answered else [])]
        ]
        reported = set(next(filter(None, map(self._damage.get, earlier)), ()))
        own = [("whole", histories[-1]), *([("answered", histories[answered])] if answered else [])]
        for key in own:
            self._damage.add(key, set(), weight=len(keys))
            if (known := self._damage.get(key)) is not None:
                known.update(keys)
        return [
            difference for difference, key in zip(damage, keys, strict=True) if key not in reported
        ]


def _histories(route: str, turns: Sequence[Turn]) -> Iterator[int]:
    """Yield a hash of the conversation up to each turn. Clients drop old thinking, so it is out."""
    history = hash(route)
    for turn in turns:
        parts = [part for part in turn.parts if not isinstance(part, Aside)]
        said = (string.text for part in parts for string in part.said())
        call_ids = (part.id for part in parts if isinstance(part, ToolCall))
        yield (history := hash((history, turn.speaker, *said, *call_ids)))
