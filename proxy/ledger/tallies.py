"""A tally is what `summary` counts of a record, in a form that most records share.

It is a column of its own, so the database can count equal ones, and few records need be read.
"""

import hashlib
from collections import Counter
from functools import lru_cache

import msgspec

from ...integrity.diff.words import word_diff
from ...integrity.verdicts import Change


class Tally(msgspec.Struct, frozen=True, omit_defaults=True):
    experiment: bool = False

    no_client: bool = False
    """This is a gateway's call that paired with no client's request."""

    no_bodies: bool = False
    sent_on: dict[str, int] = {}
    echoed: int = 0
    damaged: int = 0
    invented: int = 0
    suspects: int = 0

    habits: tuple[str, ...] = ()

    @property
    def is_from_a_client(self) -> bool:
        """What pairs with no client's request may be an experiment's call, sent to the gateway."""
        return not (self.experiment or self.no_client)

    @property
    def findings(self) -> Counter[str]:
        """Count what the quote watch found, by the name of its event."""
        counts = self.suspects, self.damaged, self.invented
        names = "path.suspect", "quote.damaged", "quote.invented"
        return +Counter(dict(zip(names, counts, strict=True)))


def habit_of(hop: str, direction: str, change: Change) -> str:
    """One habit of a hop's changes many lines, so a change is known by its words alone."""
    return _habit(hop, direction, change.kind, change.verdict, change.before, change.after)


@lru_cache(maxsize=1024)
def _habit(
    hop: str, direction: str, kind: str, verdict: str, before: str | None, after: str | None
) -> str:
    sides = word_diff(before or "", after or "")
    # A word that goes may leave two spaces behind, which is still the same habit.
    words = [sorted({run.strip() for run, differs in side if differs} - {""}) for side in sides]
    habit = ascii([hop, direction, kind, str(verdict), words])
    return hashlib.sha256(habit.encode()).hexdigest()[:12]


read_tally = msgspec.json.Decoder(Tally).decode
