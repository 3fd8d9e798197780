"""Summarise a run, and draw one plain conclusion: the path, the model, or not enough evidence.

A tap's evidence is direct. Without it, only a difference between arms that are alike in all but
their path can blame the path, and only evidence that they are alike can clear it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec

from ...integrity.dialects.registry import DIALECTS
from ...integrity.dialects.transcript import Setting
from ...integrity.evidence.causes import Cause
from .counts import (
    ArmComparison,
    Counts,
    DecisionResult,
    compare_arms,
    count,
    decide,
    measures,
    without_cached_scores,
)
from .run_folder import Plan, PlannedArm, Trial
from .statistics import (
    ALPHA,
    MARGIN,
    Rate,
    Stratum,
    are_alike,
    exact_p,
    excess,
    fabricates,
    pooled,
    trials_to_settle,
)

_PATH_CAUSES = (Cause.RULE, Cause.REQUEST_PATH, Cause.RESPONSE_PATH)
_UNSETTLED = "Not enough evidence"
_SHARED_HOP = "A hop that all of them share would look the same."
_ONE_PATH = (
    "But every arm took the same path, so this run has not tested that path, and a fault on it"
    " would look the same. Give one arm another base_url."
)
_MAY_BE_THE_UNSCORED = "its unscored trials could account for that"


class Conclusion(msgspec.Struct, frozen=True):
    blames: Literal["path", "model"] | None
    text: str

    more_trials: int | None = None
    """If the shares stay as they are, this many more for each case and arm would settle it."""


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


@dataclass(frozen=True)
class Numbers:
    plan: Plan
    arms: Mapping[str, Counts]
    cases: Mapping[str, Mapping[str, Counts]]
    comparisons: Sequence[ArmComparison]
    remaining: int

    @property
    def differing(self) -> list[ArmComparison]:
        return sorted((c for c in self.comparisons if c.worse), key=lambda c: c.p_adjusted)

    def planned(self, pair: ArmComparison) -> tuple[PlannedArm, PlannedArm]:
        by_name = {arm.name: arm for arm in self.plan.arms}
        return by_name[pair.a], by_name[pair.b]

    def strata(self, pair: ArmComparison) -> list[Stratum]:
        return [(_rate(arms[pair.a]), _rate(arms[pair.b])) for arms in self.cases.values()]


def conclude(numbers: Numbers) -> Conclusion:
    if numbers.plan.task == "audit":
        found = _seen_by_taps(numbers) or _from_a_difference(numbers) or _from_likeness(numbers)
    elif numbers.differing:
        found = Conclusion(None, f"{_difference(numbers.differing[0], 'answers wrongly')}.")
    else:
        found = Conclusion(None, f"{_UNSETTLED} that one arm is wrong more often than another.")
    return msgspec.structs.replace(found, text=" ".join([found.text, *_caveats(numbers)]))


def in_points(*differences: float) -> str:
    """Spell a difference between two rates, or the two ends of its interval."""
    return " to ".join(f"{difference * 100:+.0f}" for difference in differences) + " points"


def _caveats(numbers: Numbers) -> Iterator[str]:
    for name, arm in numbers.arms.items():
        if arm.corrupted:
            share = f"{arm.corrupted} of {arm.trials} exchanges"
            yield f'The taps saw {share} corrupted in arm "{name}".'
        if any(case.altered.get(name) for case in numbers.plan.cases):
            yield f'Arm "{name}" got a translation that is altered.'
    if numbers.remaining:
        yield "The run is unfinished."


def _seen_by_taps(numbers: Numbers) -> Conclusion | None:
    arms = numbers.arms
    seen = {n: sum(arm.causes.get(c, 0) for c in _PATH_CAUSES) for n, arm in arms.items()}
    most = max(seen, key=seen.__getitem__)
    explains_most = 2 * sum(seen.values()) > sum(arm.fabricated for arm in arms.values())
    if 2 * seen[most] > arms[most].fabricated and (numbers.differing or explains_most):
        text = f'The path: in arm "{most}", {seen[most]} of {arms[most].fabricated} fabrications'
        return Conclusion("path", f"{text} quote a change that the taps saw on the way.")
    return None


def _from_a_difference(numbers: Numbers) -> Conclusion | None:
    found: list[Conclusion] = []
    for pair in numbers.differing:
        a, b = numbers.planned(pair)
        others, text = confounds(numbers.plan, a, b), _difference(pair, "fabricates")
        if not _outlasts_the_unscored(numbers, pair):
            found.append(Conclusion(None, f"{_UNSETTLED}: {text}, but {_MAY_BE_THE_UNSCORED}."))
        elif differ_only_in_path(numbers.plan, a, b):
            return Conclusion("path", f"The path: {text}, and only their paths differ.")
        elif others and a.path == b.path and not _has_corruption(numbers):
            text = f"The model: {text}, on the same path. They differ in {others}."
            found.append(Conclusion("model", text))
        else:
            found.append(_confounded(numbers, pair, text))
    if numbers.remaining or any(one.blames is None for one in found):
        return next((one for one in found if one.blames is None), None)
    # A difference between two models does not clear the path of a third arm, so every pair of arms
    # that differ only in their path must also be shown to be alike.
    for pair in numbers.comparisons if found else ():
        is_of_paths = differ_only_in_path(numbers.plan, *numbers.planned(pair))
        if is_of_paths and not _are_shown_alike(numbers, pair):
            return _what_is_known(numbers, pair)
    return next(iter(found), None)


def _outlasts_the_unscored(numbers: Numbers, pair: ArmComparison) -> bool:
    """Say whether the difference holds if the worse arm's unscored trials count as clean.

    An answer that was cut short is scored only if it fabricates, so cuts alone raise an arm's rate.
    """
    cases, better = numbers.cases.values(), _better(pair)
    strata = [(_rate(arms[str(pair.worse)], False), _rate(arms[better])) for arms in cases]
    return excess(strata) > 0 and exact_p(strata) < ALPHA


def _from_likeness(numbers: Numbers) -> Conclusion:
    arms = numbers.arms.values()
    if any(arm.rate is None for arm in arms):
        return Conclusion(None, f"{_UNSETTLED}: an arm has no scored trial.")
    if not any(arm.fabricated for arm in arms):
        return Conclusion(None, f"{_UNSETTLED}: no trial fabricated anything.")
    doubtful = [pair for pair in numbers.comparisons if not _are_shown_alike(numbers, pair)]
    if doubtful or not all(fabricates(_rate(arm)) for arm in arms):
        widest = max(doubtful or numbers.comparisons, key=lambda pair: abs(pair.difference or 0))
        return _what_is_known(numbers, widest)
    alike = f"every arm fabricates, and they differ by less than {MARGIN * 100:.0f} points"
    planned = [(pair, *numbers.planned(pair)) for pair in numbers.comparisons]
    for pair, a, b in planned:
        if a.path != b.path and confounds(numbers.plan, a, b):
            return _confounded(numbers, pair, alike)
    if numbers.remaining or _has_corruption(numbers):
        return Conclusion(None, f"{_UNSETTLED}, although {alike}.")
    has_two_paths = any(differ_only_in_path(numbers.plan, a, b) for _, a, b in planned)
    return Conclusion("model", f"The model: {alike}. {_SHARED_HOP if has_two_paths else _ONE_PATH}")


def _are_shown_alike(numbers: Numbers, pair: ArmComparison) -> bool:
    """Say whether the arms are alike, whichever way their unscored trials would have gone.

    The path may be what spoiled those answers, so they cannot simply be left out.
    """
    sides = [(arms[pair.a], arms[pair.b]) for arms in numbers.cases.values()]
    return all(
        are_alike([(_rate(a, first), _rate(b, not first)) for a, b in sides])
        for first in (True, False)
    )


def _what_is_known(numbers: Numbers, pair: ArmComparison) -> Conclusion:
    strata, (low, high) = numbers.strata(pair), pair.interval or (-1, 1)
    a, b = pooled(strata)
    text = (
        f'{_UNSETTLED}: arm "{pair.a}" fabricated in {a.hits} of {a.out_of} trials and arm'
        f' "{pair.b}" in {b.hits} of {b.out_of}, so they may differ by anything from'
        f" {in_points(low, high)}."
    )
    gaps = [x.share - y.share for x, y in strata if x.out_of and y.out_of]
    if gaps and min(gaps) <= -MARGIN and max(gaps) >= MARGIN:
        text += " Its cases point opposite ways, so run each by itself."
    elif are_alike(strata) and not _are_shown_alike(numbers, pair):
        text += " The unscored trials could hide a difference."
    elif needed := trials_to_settle(strata, len(numbers.comparisons)):
        more = needed - min(rate.out_of for stratum in strata for rate in stratum)
        text += f" If these shares hold, about {more} more trials for each case and arm settle it."
        return Conclusion(None, text, more)
    return Conclusion(None, text)


def _rate(counts: Counts, are_unscored_hits: bool | None = None) -> Rate:
    unscored = 0 if are_unscored_hits is None else counts.unscored
    hits = counts.fabricated + (unscored if are_unscored_hits else 0)
    return Rate(hits, counts.fabricated + counts.clean + unscored)


def _has_corruption(numbers: Numbers) -> bool:
    return any(arm.corrupted for arm in numbers.arms.values())


def _confounded(numbers: Numbers, pair: ArmComparison, finding: str) -> Conclusion:
    arms = numbers.plan, *numbers.planned(pair)
    why = f"they also differ in {others}" if (others := confounds(*arms)) else "they are alike"
    return Conclusion(None, f"{_UNSETTLED}: {finding}, but {why}. {remedies(*arms)}".rstrip())


def _better(pair: ArmComparison) -> str:
    return pair.b if pair.worse == pair.a else pair.a


def _difference(pair: ArmComparison, fails: str) -> str:
    p = f"p = {pair.p_adjusted:.3g}"
    return f'Arm "{pair.worse}" {fails} more often than arm "{_better(pair)}" ({p})'


_SHAPE_AN_ANSWER = (
    Setting.THINKING,
    Setting.EFFORT,
    Setting.TEMPERATURE,
    Setting.TOP_P,
    Setting.TOP_K,
)


def differ_only_in_path(plan: Plan, a: PlannedArm, b: PlannedArm) -> bool:
    """Say whether the path is all that differs between the two arms.

    With `same_model`, two names for one model count as two paths, because a router picks its route
    by the name.
    """
    return not confounds(plan, a, b) and (a.path != b.path or a.model != b.model)


def confounds(plan: Plan, a: PlannedArm, b: PlannedArm) -> str:
    """Name what differs between two arms besides their path, or return an empty string.

    A token cap that only one arm has does not count if that arm's API requires one.
    """
    capped = [arm for arm in (a, b) if arm.token_cap]
    is_required = a.api != b.api and len(capped) == 1 and _needs_a_cap(capped[0])
    lost = lost_by_one(plan, a, b)
    differs = {
        "model": a.model != b.model and not plan.same_model,
        "prompt": a.prompt != b.prompt,
        "sampling": a.sampling != b.sampling or (a.token_cap != b.token_cap and not is_required),
        f"what a translation lost ({lost})": bool(lost),
    }
    return " and ".join(name for name, does in differs.items() if does)


def remedies(plan: Plan, a: PlannedArm, b: PlannedArm) -> str:
    """Say how to remove the confounds that a person did not choose. It may be empty."""
    advice = {
        "If both names mean one model, set same_model = true.": (
            a.model != b.model and not plan.same_model
        ),
        "Give both arms one api, or make the case from files, which need no translation.": (
            bool(lost_by_one(plan, a, b))
        ),
    }
    return " ".join(sentence for sentence, applies in advice.items() if applies)


def lost_by_one(plan: Plan, a: PlannedArm, b: PlannedArm) -> str:
    """Name the settings that a translation took from only one of the arms."""
    return ", ".join(sorted(_lost_settings(plan, a) ^ _lost_settings(plan, b)))


def _lost_settings(plan: Plan, arm: PlannedArm) -> set[str]:
    kinds = {kind for case in plan.cases for kind in case.altered.get(arm.name, ())}
    return {setting for setting in _SHAPE_AN_ANSWER if f"{setting} dropped" in kinds}


def _needs_a_cap(arm: PlannedArm) -> bool:
    return arm.api in DIALECTS and DIALECTS[arm.api].writer.needs_token_cap
