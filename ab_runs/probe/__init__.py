"""Test a gateway with calls that were made to provoke its faults, and score each check."""

from typing import Literal

import msgspec

from ...integrity.verdicts import Change, Verdict

ProbeEvidence = Literal["direct", "statistical"]

PRODUCT_WORDS = ("continue", "cursor", "cline", "aider", "windsurf", "codex", "copilot", "claude")


class CheckResult(msgspec.Struct, frozen=True):
    name: str
    verdict: Verdict
    reason: str | None = None
    changes: tuple[Change, ...] = ()


class SinceBaseline(msgspec.Struct, frozen=True):
    worse: dict[str, Verdict]
    better: dict[str, Verdict]  # Both give the earlier verdict of each check.
    new: list[str]


class Scorecard(msgspec.Struct, frozen=True, omit_defaults=True):
    evidence: ProbeEvidence
    checks: list[CheckResult]
    baseline: SinceBaseline | None = None

    @property
    def fails(self) -> bool:
        if self.baseline:
            return bool(self.baseline.worse)
        return any(check.verdict.is_finding for check in self.checks)
