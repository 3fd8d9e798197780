"""Count the measures of one arm's trials, and say whether a decision rule holds."""

from collections.abc import Iterable, Mapping, Sequence

import msgspec

from .run_folder import Plan, Trial
from .spec import Decision
from .statistics import Rate

_LOWER_IS_BETTER = ("fabricated", "false-blocks", "missed-blocks", "ungrounded-blocks")
_SCORED = ("clean", "fabricated")


class DecisionResult(msgspec.Struct, frozen=True):
    rule: str
    passed: bool
    measured: str


def _rate(flags: Iterable[bool]) -> Rate:
    listed = list(flags)
    return Rate(sum(listed), len(listed))


def failure_rate(plan: Plan, trials: Sequence[Trial]) -> Rate:
    """Arms are compared on their fabrications, or else on answers that were not as expected."""
    scored = (trial for trial in trials if trial.outcome in _SCORED)
    if plan.task == "audit":
        return _rate(trial.outcome == "fabricated" for trial in scored)
    return _rate(not trial.as_expected for trial in scored)


def measures(plan: Plan, trials: Sequence[Trial], strictly: bool = False) -> dict[str, Rate]:
    """With `strictly`, a trial with no answer counts against its arm. Otherwise it is left out."""
    cases = {case.name: case for case in plan.cases}
    counted = [trial for trial in trials if strictly or trial.outcome in _SCORED]
    if plan.task == "audit":
        labelled = (t for t in counted if cases[t.case].expected is not None)
        return {
            "fabricated": _rate(trial.outcome != "clean" for trial in counted),
            "as-expected": _rate(bool(trial.as_expected) for trial in labelled),
        }
    if plan.task == "judge":
        real, clean = (
            [t for t in counted if cases[t.case].expected == e] for e in ("block", "pass")
        )
        return {
            "real-blocked": _rate(trial.answer == "block" for trial in real),
            "clean-passed": _rate(trial.answer == "pass" for trial in clean),
            "false-blocks": _rate(trial.answer != "pass" for trial in clean),
            "missed-blocks": _rate(trial.answer != "block" for trial in real),
            "ungrounded-blocks": _rate(
                trial.grounded is False or not trial.answer for trial in counted
            ),
        }
    found = {}
    for suffix, by_gate, by_verifier in [("-by-gate", 1, 0), ("-by-verifier", 0, 1), ("", 1, 1)]:
        removed: dict[str | None, list[bool]] = {"keep": [], "drop": []}
        for trial in trials:  # As in a review, a finding stays when the verifier fails.
            case = cases[trial.case]
            by_either = (by_gate and not case.passes_gate) or (
                by_verifier and trial.answer == "drop"
            )
            is_lost = strictly and trial.outcome not in _SCORED and case.expected == "keep"
            removed[case.expected].append(bool(by_either or is_lost))
        found[f"real-kept{suffix}"] = _rate(not flag for flag in removed["keep"])
        found[f"invented-removed{suffix}"] = _rate(removed["drop"])
    return found


def decide(
    decision: Decision, by_arm: Mapping[str, Mapping[str, Rate]], has_answered: bool
) -> DecisionResult:
    """Say whether a decision rule holds.

    It never holds for an arm that gave no answer, even if the other arm gave none either.
    """
    rate = by_arm[decision.arm][decision.measure]
    measured, holds = f"{rate.hits}/{rate.out_of}", has_answered and rate.out_of > 0
    if decision.no_worse_than:
        other = by_arm[decision.no_worse_than][decision.measure]
        lead = rate.hits * other.out_of - other.hits * rate.out_of
        is_no_worse = lead <= 0 if decision.measure in _LOWER_IS_BETTER else lead >= 0
        holds = holds and other.out_of > 0 and is_no_worse
        bar = f"no worse than {decision.no_worse_than}"
        measured += f" against {other.hits}/{other.out_of}"
    elif decision.at_least is not None:
        holds = holds and rate.share >= decision.at_least
        bar = f"at least {decision.at_least * 100:g}%"
    else:
        assert decision.at_most is not None
        holds = holds and rate.share <= decision.at_most
        bar = f"at most {decision.at_most * 100:g}%"
    return DecisionResult(f"{decision.arm}: {decision.measure} {bar}", holds, measured)
