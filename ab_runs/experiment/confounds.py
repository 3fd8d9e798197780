"""Say what two arms differ in besides their path, since that could explain their rates too."""

from ...integrity.dialects.registry import DIALECTS
from ...integrity.dialects.transcript import Setting
from .run_folder import Plan, PlannedArm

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
