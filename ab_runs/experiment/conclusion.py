"""Draw one plain conclusion: the path, the model, or not enough evidence.

A tap's evidence is direct. Without it, only a difference between arms that are alike in all but
their path can blame the path.
"""

from collections.abc import Mapping, Sequence
from typing import Literal

import msgspec

from ...integrity.evidence.causes import Cause
from .counts import ArmComparison, Counts
from .run_folder import Plan, PlannedArm

_PATH_CAUSES = (Cause.RULE, Cause.REQUEST_PATH, Cause.RESPONSE_PATH)
_LEAST_RATE = 0.05
"""An arm fabricates beyond doubt when its whole interval lies above this."""


class Conclusion(msgspec.Struct, frozen=True):
    blames: Literal["path", "model"] | None
    text: str


def conclude(
    plan: Plan, arms: Mapping[str, Counts], comparisons: Sequence[ArmComparison]
) -> Conclusion:
    differing = sorted((c for c in comparisons if c.worse), key=lambda c: c.p_adjusted)
    if plan.task != "audit":
        if differing:
            return Conclusion(None, f"{_difference(differing[0], 'answers wrongly')}.")
        return Conclusion(
            None, "Not enough evidence that one arm is wrong more often than another."
        )

    fabricated = sum(arm.fabricated for arm in arms.values())
    seen = {n: sum(arm.causes.get(c, 0) for c in _PATH_CAUSES) for n, arm in arms.items()}
    most = max(seen, key=seen.__getitem__)
    if 2 * seen[most] > arms[most].fabricated and (
        differing or 2 * sum(seen.values()) > fabricated
    ):
        text = f'The path: in arm "{most}", {seen[most]} of {arms[most].fabricated} fabrications'
        return Conclusion("path", f"{text} quote a change that the taps saw on the way.")

    planned = {arm.name: arm for arm in plan.arms}
    confounded = None
    for comparison in differing:
        a, b = planned[comparison.a], planned[comparison.b]
        others, text = _differences_beside_path(plan, a, b), _difference(comparison, "fabricates")
        # When the URLs are equal and the models are declared the same, the model's name picks the
        # route.
        if not others and (a.path != b.path or a.model != b.model):
            return Conclusion("path", f"The path: {text}, and only their paths differ.")
        if others and a.path == b.path:
            text = f"The model: {text}, on the same path. They differ in {' and '.join(others)}."
            confounded = Conclusion("model", text)
        elif confounded is None:
            why = f"they also differ in {' and '.join(others)}" if others else "they are alike"
            confounded = Conclusion(None, f"Not enough evidence: {text}, but {why}.")
    if confounded:
        return confounded
    if all(arm.interval[0] > _LEAST_RATE for arm in arms.values()):
        text = "The model: every arm fabricates, and none significantly more than another."
        return Conclusion("model", f"{text} A hop that all of them share would look the same.")
    if any(arm.rate is None for arm in arms.values()):
        return Conclusion(None, "Not enough evidence: an arm has no scored trial.")
    if not fabricated:
        return Conclusion(None, "Not enough evidence: no trial fabricated anything.")
    return Conclusion(None, "Not enough evidence: the arms do not differ significantly.")


def _differences_beside_path(plan: Plan, a: PlannedArm, b: PlannedArm) -> list[str]:
    differs = {
        "model": a.model != b.model and not plan.same_model,
        "prompt": a.prompt != b.prompt,
        "sampling": a.sampling != b.sampling,
    }
    return [name for name, does in differs.items() if does]


def _difference(comparison: ArmComparison, fails: str) -> str:
    better = comparison.b if comparison.worse == comparison.a else comparison.a
    p = f"p = {comparison.p_adjusted:.3g}"
    return f'Arm "{comparison.worse}" {fails} more often than arm "{better}" ({p})'
