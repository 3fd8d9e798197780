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

    optional: tuple[str, ...] = ()
    """These checks may be `unverified`, since an honest model may lack what they need."""

    @property
    def fails(self) -> bool:
        if self.baseline:
            return bool(self.baseline.worse)
        findings = (check for check in self.checks if check.verdict.is_finding)
        return any(
            c.verdict is not Verdict.UNVERIFIED or c.name not in self.optional for c in findings
        )
