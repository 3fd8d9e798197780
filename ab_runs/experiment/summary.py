"""Summarise all that a run's numbers say. This is what `--json` prints."""

from collections.abc import Sequence

import msgspec

from .caching import without_cached_scores
from .conclusion import Conclusion, Numbers, conclude
from .counts import ArmComparison, Counts, compare_arms, count
from .measures import DecisionResult, decide, measures
from .run_folder import Plan, Trial


class Summary(msgspec.Struct, frozen=True):
    conclusion: Conclusion
    arms: dict[str, Counts]
    comparisons: list[ArmComparison]

    cases: dict[str, dict[str, Counts]]
    """The counts are keyed by case, and then by arm."""

    decisions: list[DecisionResult]
    override: str | None

    remaining: int
    """This many trials have yet to run."""

    is_p_exact: bool
    """This is false once a run was extended, because its size then depended on its results."""

    @property
    def passed(self) -> bool:
        has_run = not self.remaining and any(arm.errors < arm.trials for arm in self.arms.values())
        return has_run and (bool(self.override) or all(d.passed for d in self.decisions))


def summarise(plan: Plan, trials: Sequence[Trial]) -> Summary:
    trials = without_cached_scores(plan, trials)
    by_arm = {arm.name: [t for t in trials if t.arm == arm.name] for arm in plan.arms}
    arms = {name: count(plan, own) for name, own in by_arm.items()}
    cases = {
        case.name: {
            n: count(plan, [t for t in own if t.case == case.name]) for n, own in by_arm.items()
        }
        for case in plan.cases
    }
    comparisons = compare_arms(plan, trials)
    strict = {name: measures(plan, own, strictly=True) for name, own in by_arm.items()}
    decisions = [decide(rule, strict, arms[rule.arm].rate is not None) for rule in plan.decisions]
    remaining = len(plan.cases) * sum(arm.trials for arm in plan.arms) - len(trials)
    conclusion = conclude(Numbers(plan, arms, cases, comparisons, remaining))
    return Summary(
        conclusion,
        arms,
        comparisons,
        cases,
        decisions,
        plan.override,
        remaining,
        not plan.was_extended,
    )
