"""A tally is what `summary` counts of a record, in a form that most records share.

It is a column of its own, so the database can count equal ones, and few records need be read.
"""

import hashlib
from functools import lru_cache

import msgspec

from ...integrity.diff.words import word_diff
from ...integrity.verdicts import Change
from ..config.settings import MISQUOTES


class Tally(msgspec.Struct, frozen=True, omit_defaults=True):
    experiment: bool = False

    no_client: bool = False
    """This is a gateway's call that paired with no client's request."""

    no_bodies: bool = False
    sent_on: dict[str, int] = {}
    echoed: int = 0
    habits: tuple[str, ...] = ()

    alerts: dict[str, int] = {}
    repeats: dict[str, int] = {}
    """These count the alerts that were logged, and the others, by their events."""

    @property
    def is_from_a_client(self) -> bool:
        """What pairs with no client's request may be an experiment's call, sent to the gateway."""
        return not (self.experiment or self.no_client)


class _StoredTally(Tally, frozen=True):
    """Version 2 counted three alerts, each in a field of its own."""

    damaged: int = 0
    invented: int = 0
    suspects: int = 0


def read_tally(text: str) -> Tally:
    stored = msgspec.json.decode(text, type=_StoredTally)
    older = zip(MISQUOTES, (stored.damaged, stored.invented, stored.suspects), strict=True)
    return msgspec.structs.replace(stored, alerts=stored.alerts | {e: n for e, n in older if n})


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
