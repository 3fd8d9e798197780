"""What review.json holds."""

from typing import Literal

import msgspec

from ...integrity.evidence.findings import Finding
from ...integrity.evidence.gate import Ruling
from ...integrity.jsontext.values import Json

SignOff = Literal["accepted", "rejected", "unsigned"]
Stage = Literal["gate", "scope", "duplicate", "verifier"]
OUT_OF_SCOPE = "those lines are not under review"
SEVERITIES = ("critical", "high", "medium", "low")

VERSION = 2


class Anchor(msgspec.Struct, frozen=True):
    """Finds a quote's lines again after the file has changed. It holds only digests."""

    lines: list[str]
    neighbours: list[str]

    copies: int
    """The file had the same lines in this many places."""

    is_deleted: bool = False
    """If so the lines are among those that the diff deleted."""


class Survivor(msgspec.Struct):
    finding: Finding
    ruling: Ruling
    verification: Literal["not asked", "kept", "unverified"] = "not asked"
    sign_off: SignOff = "unsigned"

    anchor: Anchor | None = None
    """Format 1 saved none, so one is made when such a finding is opened."""

    @property
    def lines(self) -> range:
        return range(self.ruling.line or 0, (self.ruling.last_line or 0) + 1)

    @property
    def quotes_deleted_lines(self) -> bool:
        return bool(self.anchor and self.anchor.is_deleted)


class Dropped(msgspec.Struct, omit_defaults=True):
    stage: Stage
    reason: str
    finding: Finding

    first_seen: str | None = None

    earlier: bool = False
    """Only an earlier run dropped it. The latest one had no such finding."""


class Draft(msgspec.Struct):
    """One answer of the drafter. The gate ruled on it before its secrets were masked."""

    passed: list[Survivor] = []
    dropped: list[Dropped] = []

    is_merged: bool = False
    """Its repeats are gone already, so a finding can repeat only its own signed copy."""


class SavedOpinion(msgspec.Struct, frozen=True):
    verification: Literal["kept", "unverified", "dropped"]
    refutation: str = ""


class Review(msgspec.Struct, kw_only=True):
    version: int = VERSION

    fingerprint: str
    """A digest of the code and the settings of the latest run."""

    findings: list[Survivor]
    dropped: list[Dropped]

    failures: list[str]
    """Parts that have no draft, or none that can be trusted, so their code was not reviewed."""

    skipped: list[str] = []

    set_aside: list[Survivor] = []
    """Signed, but their lines are gone or were not under review in the latest run."""

    drafts: dict[str, Draft] = {}
    verdicts: dict[str, SavedOpinion] = {}
    """Each is filed under a digest of the request that it answers."""

    has_rules: bool = False
    """Once a run has had a config's rules, no later one may go without."""

    @property
    def signed(self) -> list[Survivor]:
        return [s for s in (*self.findings, *self.set_aside) if s.sign_off != "unsigned"]

    @property
    def latest_drops(self) -> list[Dropped]:
        return [dropped for dropped in self.dropped if not dropped.earlier]

    def printed(self) -> dict[str, Json]:
        """Return what `--json` shows."""
        shown: dict[str, Json] = msgspec.to_builtins(self)
        del shown["drafts"], shown["verdicts"], shown["has_rules"]
        for survivor in (*shown["findings"], *shown["set_aside"]):
            del survivor["anchor"]
        return shown
