"""What a comparison concludes."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Literal

import msgspec
from msgspec import UNSET, UnsetType

Direction = Literal["request", "response"]


class Verdict(StrEnum):
    """How much a hop changed a payload. The mildest comes first."""

    IDENTICAL = "identical"
    EQUIVALENT = "equivalent"
    SCRUBBED = "scrubbed"
    ALTERED = "altered"
    UNVERIFIED = "unverified"
    CORRUPTED = "corrupted"

    @property
    def severity(self) -> int:
        return _SEVERITY[self]

    @property
    def is_finding(self) -> bool:
        """Say whether a person should look."""
        return self.severity >= Verdict.ALTERED.severity


_SEVERITY = {verdict: rank for rank, verdict in enumerate(Verdict)}


def worst(verdicts: Iterable[Verdict], default: Verdict = Verdict.IDENTICAL) -> Verdict:
    return max(verdicts, key=_SEVERITY.__getitem__, default=default)


class Change(msgspec.Struct, frozen=True):
    """One difference between two taps."""

    pointer: str
    """Leads into the body as sent, or as received if something was added."""

    kind: str
    """What happened, in a few words: "word removed in code", "message dropped"."""

    verdict: Verdict

    line: int | None = None
    """Lines count from 1 within the decoded string."""

    in_code: bool = False

    before: str | None = None
    """The line or value as sent, shortened if long. It is None if absent or secret."""

    after: str | None = None

    allow: str | UnsetType = UNSET
    """If the change is expected, this entry for a route's `allow` accepts it. It is in TOML."""

    def without_excerpts(self) -> "Change":
        return msgspec.structs.replace(self, before=None, after=None, allow=UNSET)


class Comparison(msgspec.Struct, frozen=True):
    """The verdict on one hop in one direction, with the changes behind it, worst first."""

    verdict: Verdict
    changes: tuple[Change, ...] = ()

    omitted: int = 0
    """How many more places differ than `changes` lists."""

    reason: str | None = None

    models: tuple[str, str] | UnsetType = UNSET
    """Across two APIs, these are the model's names as sent and as received."""

    def without(self, keys: Sequence[str]) -> "Comparison":
        """Drop the excerpts that show one of the secret `keys`, or its start or end."""
        if not (keys and self.changes):
            return self
        ends = [end for key in keys for end in (key[:16], key[-16:])]
        changes = (
            c.without_excerpts()
            if any(end in f"{c.before} {c.after} {c.allow}" for end in ends)
            else c
            for c in self.changes
        )
        return msgspec.structs.replace(self, changes=tuple(changes))

    def without_excerpts(self) -> "Comparison":
        return msgspec.structs.replace(
            self, changes=tuple(c.without_excerpts() for c in self.changes)
        )
