"""Draw one plain conclusion: the path, the model, or not enough evidence.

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
from .counts import ArmComparison, Counts
from .equivalence import MARGIN, are_alike, fabricates, pooled, trials_to_settle
from .run_folder import Plan, PlannedArm
from .statistics import ALPHA, Rate, Stratum, exact_p, excess

_PATH_CAUSES = (Cause.RULE, Cause.REQUEST_PATH, Cause.RESPONSE_PATH)
_SHAPE_AN_ANSWER = (
    Setting.THINKING,
    Setting.EFFORT,
    Setting.TEMPERATURE,
    Setting.TOP_P,
    Setting.TOP_K,
)
_UNSETTLED = "Not enough evidence"
_MAY_BE_THE_UNSCORED = "its unscored trials could account for that"


class Conclusion(msgspec.Struct, frozen=True):
    blames: Literal["path", "model"] | None
    text: str

    more_trials: int | None = None
    """If the shares stay as they are, this many more for each case and arm would settle it."""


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
        others, text = _confounds(numbers.plan, a, b), _difference(pair, "fabricates")
        if not _outlasts_the_unscored(numbers, pair):
            found.append(Conclusion(None, f"{_UNSETTLED}: {text}, but {_MAY_BE_THE_UNSCORED}."))
        elif _differ_only_in_path(numbers.plan, a, b):
            return Conclusion("path", f"The path: {text}, and only their paths differ.")
        elif others and a.path == b.path and not _has_corruption(numbers):
            text = f"The model: {text}, on the same path. They differ in {others}."
            found.append(Conclusion("model", text))
        else:
            why = f"they also differ in {others}" if others else "they are alike"
            found.append(Conclusion(None, f"{_UNSETTLED}: {text}, but {why}."))
    if numbers.remaining or any(one.blames is None for one in found):
        return next((one for one in found if one.blames is None), None)
    # A difference between two models does not clear the path of a third arm, so every pair of arms
    # that differ only in their path must also be shown to be alike.
    for pair in numbers.comparisons if found else ():
        is_of_paths = _differ_only_in_path(numbers.plan, *numbers.planned(pair))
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


def _differ_only_in_path(plan: Plan, a: PlannedArm, b: PlannedArm) -> bool:
    """Say whether the path is all that differs between the two arms.

    With `same_model`, two names for one model count as two paths, because a router picks its route
    by the name.
    """
    return not _confounds(plan, a, b) and (a.path != b.path or a.model != b.model)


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
    for a, b in map(numbers.planned, numbers.comparisons):
        if a.path != b.path and (others := _confounds(numbers.plan, a, b)):
            return Conclusion(None, f"{_UNSETTLED}: {alike}, but they also differ in {others}.")
    if numbers.remaining or _has_corruption(numbers):
        return Conclusion(None, f"{_UNSETTLED}, although {alike}.")
    return Conclusion(
        "model", f"The model: {alike}. A hop that all of them share would look the same."
    )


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


def _confounds(plan: Plan, a: PlannedArm, b: PlannedArm) -> str:
    """Name what differs between two arms besides their path, or return an empty string.

    A token cap that only one arm has does not count if that arm's API requires one.
    """
    capped = [arm for arm in (a, b) if arm.token_cap]
    is_required = a.api != b.api and len(capped) == 1 and _needs_a_cap(capped[0])
    lost = _lost_settings(plan, a) ^ _lost_settings(plan, b)
    differs = {
        "model": a.model != b.model and not plan.same_model,
        "prompt": a.prompt != b.prompt,
        "sampling": a.sampling != b.sampling or (a.token_cap != b.token_cap and not is_required),
        f"what a translation lost ({', '.join(sorted(lost))})": bool(lost),
    }
    return " and ".join(name for name, does in differs.items() if does)


def _lost_settings(plan: Plan, arm: PlannedArm) -> set[str]:
    kinds = {kind for case in plan.cases for kind in case.altered.get(arm.name, ())}
    return {setting for setting in _SHAPE_AN_ANSWER if f"{setting} dropped" in kinds}


def _needs_a_cap(arm: PlannedArm) -> bool:
    return arm.api in DIALECTS and DIALECTS[arm.api].writer.needs_token_cap


def _better(pair: ArmComparison) -> str:
    return pair.b if pair.worse == pair.a else pair.a


def _difference(pair: ArmComparison, fails: str) -> str:
    p = f"p = {pair.p_adjusted:.3g}"
    return f'Arm "{pair.worse}" {fails} more often than arm "{_better(pair)}" ({p})'
