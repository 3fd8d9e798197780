"""Hold a scorecard against an earlier one, so that a gateway's known faults fail no build."""

from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ...integrity.errors import InputError
from ...integrity.verdicts import Verdict
from ...proxy.text_files import read_text
from . import CheckResult, ProbeEvidence, Scorecard, SinceBaseline


def read_baseline(path: Path, evidence: ProbeEvidence) -> dict[str, CheckResult]:
    try:
        earlier = msgspec.json.decode(read_text(path), type=Scorecard)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise InputError(f"{path}: not the output of `hopdiff probe --json`: {error}") from None
    if earlier.evidence != evidence:
        made = "with" if earlier.evidence == "direct" else "without"
        raise InputError(f"{path}: that probe ran {made} --listen, so its checks are other ones")
    return {check.name: check for check in earlier.checks}


def held_against(baseline: Mapping[str, CheckResult], scorecard: Scorecard) -> Scorecard:
    """The checks that got worse come first."""
    known = [(check, baseline[check.name]) for check in scorecard.checks if check.name in baseline]
    if not known:
        raise InputError("the baseline has none of these checks")
    since = SinceBaseline(
        worse={now.name: was.verdict for now, was in known if _is_worse(now, was)},
        better={now.name: was.verdict for now, was in known if _is_better(now, was)},
        new=[check.name for check in scorecard.checks if check.name not in baseline],
    )
    checks = sorted(scorecard.checks, key=lambda check: check.name not in since.worse)
    return replace(scorecard, checks=checks, baseline=since)


def _is_worse(now: CheckResult, was: CheckResult) -> bool:
    """A known fault must not hide another one that the same check finds."""
    if now.verdict is was.verdict and was.changes:
        return not _faults(now) <= _faults(was)
    is_newly_shown = (was.verdict, now.verdict) == (Verdict.UNVERIFIED, Verdict.ALTERED)
    return is_newly_shown or _rank(now) > _rank(was)


def _is_better(now: CheckResult, was: CheckResult) -> bool:
    """To lose sight of a fault is not to mend it."""
    is_known = now.verdict is not Verdict.UNVERIFIED
    return is_known and _rank(now) < _rank(was) and not _is_worse(now, was)


def _faults(check: CheckResult) -> set[tuple[str, str]]:
    gravest = (change for change in check.changes if change.verdict is check.verdict)
    return {(change.pointer, change.kind) for change in gravest if change.verdict.is_finding}


def _rank(check: CheckResult) -> int:
    """Other bytes that mean the same are no worse than the same bytes."""
    return max(check.verdict.severity, Verdict.SCRUBBED.severity)
