"""Test a gateway with calls that were made to provoke its faults, and score each check."""

from typing import Literal

import msgspec

from ...integrity.verdicts import Change, Verdict

PRODUCT_WORDS = ("continue", "cursor", "cline", "aider", "windsurf", "codex", "copilot", "claude")


class CheckResult(msgspec.Struct, frozen=True):
    name: str
    verdict: Verdict
    reason: str | None = None
    changes: tuple[Change, ...] = ()


class Scorecard(msgspec.Struct, frozen=True):
    evidence: Literal["direct", "statistical"]
    checks: list[CheckResult]
