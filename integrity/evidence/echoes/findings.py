"""Hold what the watch found in one reply, in the form that is logged and stored."""

import msgspec

from ..misquotes import Damaged, Invented
from ..suspicion import Evidence, Suspect


class Findings(msgspec.Struct, frozen=True, omit_defaults=True):
    damaged: tuple[Damaged, ...] = ()
    invented: tuple[Invented, ...] = ()
    suspects: tuple[Suspect, ...] = ()
    evidence: Evidence = Evidence()

    def __bool__(self) -> bool:
        return self != Findings()

    def without_excerpts(self) -> "Findings":
        """Keep that each thing was found, and none of its text."""
        return Findings(
            tuple(Damaged(None, None, found.hop) for found in self.damaged),
            tuple(Invented(None, None) for _ in self.invented),
            tuple(Suspect(None, None, ()) for _ in self.suspects),
        )
