"""A scorecard says what a probe found."""

from typing import Literal

import msgspec

from ...integrity.verdicts import Change, Verdict


class CheckResult(msgspec.Struct, frozen=True):
    name: str
    verdict: Verdict
    reason: str | None = None
    changes: tuple[Change, ...] = ()


class Scorecard(msgspec.Struct, frozen=True):
    evidence: Literal["direct", "statistical"]
    checks: list[CheckResult]
