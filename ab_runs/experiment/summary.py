"""Summarise all that a run's numbers say. This is what `--json` prints."""

import os
from collections.abc import Iterator, Sequence
from itertools import combinations

import msgspec

from . import statistics
from .conclusion import Conclusion, conclude
from .counts import ArmComparison, Counts, compare_arms, count
from .measures import Decided, decide, measures
from .run_folder import Plan, Trial
from .spec import Spec


class Summary(msgspec.Struct, frozen=True):
    conclusion: Conclusion
    arms: dict[str, Counts]
    comparisons: list[ArmComparison]

    cases: dict[str, dict[str, Counts]]
    """The counts are keyed by case, and then by arm."""

    decisions: list[Decided]
    override: str | None

    remaining: int
    """This many trials have yet to run."""

    @property
    def passed(self) -> bool:
        return not self.remaining and (bool(self.override) or all(d.passed for d in self.decisions))


def summarise(plan: Plan, trials: Sequence[Trial]) -> Summary:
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
    decisions = [decide(decision, strict) for decision in plan.decisions]
    remaining = len(plan.cases) * sum(arm.trials for arm in plan.arms) - len(trials)
    conclusion = conclude(plan, arms, comparisons)
    return Summary(conclusion, arms, comparisons, cases, decisions, plan.override, remaining)


def warnings_before(spec: Spec, calls: int) -> Iterator[str]:
    """Say what is worth knowing before anything is spent."""
    pairs = list(combinations(spec.arms, 2))
    for a, b in pairs:
        sizes = a.trials or spec.trials, b.trials or spec.trials
        best = statistics.smallest_p(*sizes, len(spec.cases)) * len(pairs)
        if round(best, 9) >= statistics.ALPHA:
            size = f'{sizes[0]} trials of "{a.name}" against {sizes[1]} of "{b.name}"'
            yield f"{size} cannot reach significance: p is {min(best, 1):.2g} at best."
    if calls > spec.max_calls:
        yield f"{calls:,} trials are due, and this run stops after max_calls = {spec.max_calls:,}."
    for name in {arm.api_key_env for arm in spec.arms}:
        if name and not os.environ.get(name):
            yield "a variable that api_key_env names is not set, so no key is sent."
