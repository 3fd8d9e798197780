"""Summarise a run, and draw one plain conclusion: the path, the model, or not enough evidence.

A tap's evidence is direct. Without it, only a difference between arms that are alike in all but
their path can blame the path, and only evidence that they are alike can clear it. A near miss may
be an honest proposal, so it tells only between such arms, on which proposals fall alike. So do
the signs, such as alerts and token counts, which need no quote.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Literal

import msgspec

from ...integrity.dialects.registry import DIALECTS
from ...integrity.dialects.transcript import Setting
from ...integrity.evidence.causes import Cause
from . import counts, signs
from . import statistics as stats
from .counts import ArmComparison, Compared, Counts, CountsByCase, DecisionResult
from .run_folder import Plan, PlannedArm, Trial
from .signs import TokenGap
from .statistics import ALPHA, MARGIN, Rate

_PATH_CAUSES = (Cause.RULE, Cause.REQUEST_PATH, Cause.RESPONSE_PATH)
_SHAPE_AN_ANSWER = {
    Setting.THINKING,
    Setting.EFFORT,
    Setting.TEMPERATURE,
    Setting.TOP_P,
    Setting.TOP_K,
}
_UNSETTLED = "Not enough evidence"
_SHARED_HOP = "A hop that all of them share would look the same."
_ONE_PATH = (
    "But every arm took the same path, so this run has not tested that path, and a fault on it"
    " would look the same. Give one arm another base_url."
)
_SAME_MODEL = "If both names mean one model, set same_model = true."
_ONE_API = "Give both arms one api, or make the case from files, which need no translation."
_PROPOSALS = " Any one near miss may be an honest proposal, but those would fall on both alike."
_SHOWS = {
    signs.FEWER_TOKENS: "counts far fewer",
    signs.OTHER_MODEL: "has another model",
    signs.WRONG_ANSWER: "answers wrongly",
}


class Conclusion(msgspec.Struct, frozen=True):
    blames: Literal["path", "model"] | None
    text: str

    more_trials: int | None = None
    """If the shares stay as they are, this many more for each case and arm would settle it."""


class Summary(msgspec.Struct, frozen=True):
    """All that a run's numbers say, as `--json` prints it."""

    conclusion: Conclusion
    arms: dict[str, Counts]
    comparisons: list[ArmComparison]
    cases: CountsByCase
    decisions: list[DecisionResult]
    override: str | None
    remaining: int

    is_p_exact: bool
    """False once a run was extended, because its size then depended on its results."""

    near_miss_comparisons: list[ArmComparison] = []

    sign_comparisons: list[ArmComparison] = []
    """One for each pair of arms and each sign that either of them shows."""

    token_gaps: list[TokenGap] = []
    """The widest for each pair of arms that has a sign of a prompt's size."""

    @property
    def passed(self) -> bool:
        has_run = not self.remaining and any(arm.errors < arm.trials for arm in self.arms.values())
        return has_run and (bool(self.override) or all(d.passed for d in self.decisions))


def summarise(plan: Plan, trials: Sequence[Trial]) -> Summary:
    trials = signs.with_lost_caches(plan, counts.without_cached_scores(plan, trials))
    by_arm = {arm.name: [t for t in trials if t.arm == arm.name] for arm in plan.arms}
    cases: CountsByCase = {case.name: {} for case in plan.cases}
    for case, (arm, own) in product(cases, by_arm.items()):
        cases[case][arm] = counts.count(plan, [trial for trial in own if trial.case == case])
    compared = counts.compare_arms(plan, trials)
    sized = dict.fromkeys((p.a, p.b) for p in compared if p.compared in signs.OF_THE_PROMPT)
    unconcluded = Summary(
        Conclusion(None, ""),
        {name: counts.count(plan, own) for name, own in by_arm.items()},
        [pair for pair in compared if pair.compared is Compared.FAILURES],
        cases,
        [counts.decide(rule, plan, by_arm) for rule in plan.decisions],
        plan.override,
        len(plan.cases) * sum(arm.trials for arm in plan.arms) - len(trials),
        not plan.was_extended,
        [pair for pair in compared if pair.compared is Compared.NEAR_MISSES],
        [pair for pair in compared if not isinstance(pair.compared, Compared)],
        [gap for a, b in sized if (gap := signs.widest_gap(a, b, trials))],
    )
    return msgspec.structs.replace(unconcluded, conclusion=_Inquiry(plan, unconcluded).conclude())


def in_points(*differences: float) -> str:
    """Spell a difference between two rates, or the two ends of its interval."""
    return " to ".join(f"{difference * 100:+.0f}" for difference in differences) + " points"


class Contrast:
    """What two arms differ in. Anything besides their path could explain their rates too."""

    def __init__(self, plan: Plan, a: PlannedArm, b: PlannedArm) -> None:
        self.lost = ", ".join(sorted(_lost_settings(plan, a) ^ _lost_settings(plan, b)))
        """The settings that a translation took from only one of them."""

        # A token cap that only one arm has does not count if that arm's API requires one.
        capped = [arm for arm in (a, b) if arm.token_cap]
        is_required = a.api != b.api and len(capped) == 1 and _needs_a_cap(capped[0])
        differs = {
            "model": a.model != b.model and not plan.same_model,
            "prompt": a.prompt != b.prompt,
            "sampling": a.sampling != b.sampling
            or (a.token_cap != b.token_cap and not is_required),
            f"what a translation lost ({self.lost})": bool(self.lost),
        }
        self.confounds = " and ".join(name for name, does in differs.items() if does)
        self.share_a_path = a.path == b.path
        # A router picks its route by the name, so two names for one model count as two paths.
        self.is_only_of_paths = not self.confounds and (a.path != b.path or a.model != b.model)
        self.remedies = " ".join([_SAME_MODEL] * differs["model"] + [_ONE_API] * bool(self.lost))

    def unsettled(self, finding: str) -> Conclusion:
        why = f"they also differ in {self.confounds}" if self.confounds else "they are alike"
        return Conclusion(None, f"{_UNSETTLED}: {finding}, but {why}. {self.remedies}".rstrip())


def _lost_settings(plan: Plan, arm: PlannedArm) -> set[Setting]:
    return _SHAPE_AN_ANSWER & {one for case in plan.cases for one in case.lost.get(arm.name, ())}


def _needs_a_cap(arm: PlannedArm) -> bool:
    return arm.api in DIALECTS and DIALECTS[arm.api].writer.needs_token_cap


class _Inquiry:
    def __init__(self, plan: Plan, numbers: Summary) -> None:
        self._plan, self._numbers, self._arms = plan, numbers, numbers.arms
        self._tests = [*numbers.comparisons, *numbers.near_miss_comparisons]
        self._differing = sorted(
            (pair for pair in self._tests if pair.worse),
            key=lambda pair: (pair.compared is Compared.NEAR_MISSES, pair.p_adjusted),
        )
        self._has_corruption = any(arm.corrupted for arm in self._arms.values())

    def conclude(self) -> Conclusion:
        if self._plan.task == "audit":
            found = self._seen_by_taps() or self._from_a_difference() or self._from_likeness()
            found = self._with_the_signs(found)
        elif self._differing:
            found = Conclusion(None, f"{_difference(self._differing[0], 'answers wrongly')}.")
        else:
            found = Conclusion(None, f"{_UNSETTLED} that one arm is wrong more often than another.")
        return msgspec.structs.replace(found, text=" ".join([found.text, *self._caveats()]))

    def _with_the_signs(self, of_quotes: Conclusion) -> Conclusion:
        """A steady sign blames the path by itself, and fabrication is then spoken of apart."""
        steady = [pair for pair in self._numbers.sign_comparisons if pair.worse]
        blamed = [pair for pair in steady if self._is_the_paths(pair)]
        said = " ".join(dict.fromkeys(s for pair in blamed or steady for s in self._told(pair)))
        if blamed and of_quotes.blames != "path":
            known = self._of_fabrication(blamed[0].a, blamed[0].b)
            return Conclusion("path", f"The path: {said} Only their paths differ. {known}")
        if steady and not blamed:
            contrast = self._contrast(steady[0])
            if contrast.confounds:
                said += f" They also differ in {contrast.confounds}. {contrast.remedies}"
            elif contrast.is_only_of_paths:
                said += " That gap is not blamed, as they fabricate alike."
        return msgspec.structs.replace(of_quotes, text=f"{of_quotes.text} {said}".rstrip())

    def _is_the_paths(self, pair: ArmComparison) -> bool:
        """A gap in tokens or models does not explain fabrications that both arms make alike."""
        is_harmless = (
            pair.compared in (*signs.OF_THE_PROMPT, *signs.OF_THE_MODEL)
            and all(stats.fabricates(self._arms[name].failures) for name in (pair.a, pair.b))
            and self._are_shown_alike(pair)
        )
        return self._contrast(pair).is_only_of_paths and not is_harmless

    def _of_fabrication(self, a: str, b: str) -> str:
        pair = next(one for one in self._numbers.comparisons if (one.a, one.b) == (a, b))
        if not pair.interval:
            return "Nothing is known of fabrication, as an arm has no scored trial."
        first, second = pair.rates
        return f'Fabricated: {first} in "{a}" and {second} in "{b}" (p = {pair.p_adjusted:.3g}).'

    def _told(self, pair: ArmComparison) -> Iterator[str]:
        high, low = pair.rates if pair.worse == pair.a else pair.rates[::-1]
        p = f"p = {pair.p_adjusted:.3g}"
        if pair.compared in signs.OF_THE_MODEL:
            a, b = (
                ", ".join(self._arms[name].models) or "no named model" for name in (pair.a, pair.b)
            )
            yield f'Arm "{pair.a}" was answered by {a}, and arm "{pair.b}" by {b}.'
        for gap in self._numbers.token_gaps if pair.compared in signs.OF_THE_PROMPT else ():
            if {gap.fewer, gap.more} == {pair.a, pair.b}:
                yield self._size_of(gap)
        does = _SHOWS.get(pair.compared, f"raises {pair.compared}")
        yield f'Arm "{pair.worse}" {does} in {high} trials, and "{pair.better}" in {low} ({p}).'

    def _size_of(self, gap: TokenGap) -> str:
        """Two counts do not show which is right, but an alert on one of them does."""
        arms, size = self._numbers.cases[gap.case], gap.more_tokens - gap.fewer_tokens

        def raises_more(event: str, arm: str, other: str) -> bool:
            own, others = (arms[name].measures.get(event, Rate(0, 1)) for name in (arm, other))
            return own.share > others.share

        lost = raises_more("context.lost", gap.fewer, gap.more)
        added = raises_more("tokens.unexplained", gap.more, gap.fewer)
        fate = "lost" if lost and not added else "added" if added and not lost else "lost or added"
        return (
            f'For case "{gap.case}", arm "{gap.fewer}" counts {gap.fewer_tokens:,} input tokens and'
            f' arm "{gap.more}" {gap.more_tokens:,}, so about {size:,}'
            f" ({size / gap.more_tokens:.0%}) are {fate}."
        )

    def _caveats(self) -> Iterator[str]:
        for name, arm in self._arms.items():
            if arm.corrupted:
                share = f"{arm.corrupted} of {arm.trials} exchanges"
                yield f'The taps saw {share} corrupted in arm "{name}".'
            if any(case.altered.get(name) for case in self._plan.cases):
                yield f'Arm "{name}" got a translation that is altered.'
        if self._numbers.remaining:
            yield "The run is unfinished."

    def _seen_by_taps(self) -> Conclusion | None:
        arms = self._arms
        seen = {n: sum(arm.causes.get(c, 0) for c in _PATH_CAUSES) for n, arm in arms.items()}
        most = max(seen, key=seen.__getitem__)
        explains_most = 2 * sum(seen.values()) > sum(arm.fabricated for arm in arms.values())
        differs = any(pair.worse for pair in self._numbers.comparisons)
        if 2 * seen[most] > arms[most].fabricated and (differs or explains_most):
            text = f'The path: in arm "{most}", {seen[most]} of {arms[most].fabricated}'
            text += " fabrications quote a change that the taps saw on the way."
            return Conclusion("path", text)
        return None

    def _from_a_difference(self) -> Conclusion | None:
        found: list[Conclusion] = []
        for pair in self._differing:
            contrast, is_near = self._contrast(pair), pair.compared is Compared.NEAR_MISSES
            fails = "has a near miss or a fabrication" if is_near else "fabricates"
            text = _difference(pair, fails)
            if is_near and not contrast.is_only_of_paths:
                found = found or [contrast.unsettled(text)]
            elif not self._outlasts_the_unscored(pair):
                text += ", but its unscored trials could account for that."
                found.append(Conclusion(None, f"{_UNSETTLED}: {text}"))
            elif contrast.is_only_of_paths:
                text = f"The path: {text}, and only their paths differ."
                return Conclusion("path", text + _PROPOSALS * is_near)
            elif not (contrast.confounds and contrast.share_a_path) or self._has_corruption:
                found.append(contrast.unsettled(text))
            elif not self._outlasts_the_unscored(pair, and_the_unsure=True):
                text += ", but the other arm's unsure trials could account for that."
                found.append(Conclusion(None, f"{_UNSETTLED}: {text}"))
            else:
                text = f"The model: {text}, on the same path. They differ in {contrast.confounds}."
                found.append(Conclusion("model", text))
        if self._numbers.remaining or any(one.blames is None for one in found):
            return next((one for one in found if one.blames is None), None)
        # A difference between two models does not clear the path of a third arm, so every pair of
        # arms that differ only in their path must also be shown to be alike.
        for pair in self._numbers.comparisons if found else ():
            if self._contrast(pair).is_only_of_paths and not self._are_shown_alike(pair):
                return self._what_is_known(pair)
        return next(iter(found), None)

    def _outlasts_the_unscored(self, pair: ArmComparison, and_the_unsure: bool = False) -> bool:
        """Say whether the difference holds if the worse arm's unscored trials count as clean.

        An answer that was cut short is scored only if it fabricates, so cuts alone raise a rate.
        And one model's way of writing may make its misquotes unsure, where another's are accused.
        """
        strata = []
        for arms in self._numbers.cases.values():
            worse, better = arms[str(pair.worse)], arms[pair.better]
            high, low = worse.rate_of(pair.compared), better.rate_of(pair.compared)
            at_least = Rate(high.hits, high.out_of + worse.unscored)
            strata.append((at_least, Rate(low.hits + better.unsure * and_the_unsure, low.out_of)))
        return stats.excess(strata) > 0 and stats.exact_p(strata) < ALPHA

    @property
    def _has_one_path_and_model(self) -> bool:
        contrasts = [self._contrast(pair) for pair in self._numbers.comparisons]
        has_one_path = contrasts and all(contrast.share_a_path for contrast in contrasts)
        return bool(has_one_path) and len({arm.model for arm in self._plan.arms}) == 1

    def _from_likeness(self) -> Conclusion:
        arms, pairs = self._arms.values(), self._numbers.comparisons
        if any(arm.rate is None for arm in arms):
            return Conclusion(None, f"{_UNSETTLED}: an arm has no scored trial.")
        if not any(arm.fabricated for arm in arms):
            unsure = sum(arm.unsure for arm in arms)
            known = f"is known to have fabricated. Unsure trials: {unsure}"
            what = known if unsure else "fabricated anything"
            untested = f" {_ONE_PATH}" if self._has_one_path_and_model else ""
            return Conclusion(None, f"{_UNSETTLED}: no trial {what}.{untested}")
        doubtful = [pair for pair in pairs if not self._are_shown_alike(pair)]
        if doubtful or not all(stats.fabricates(arm.failures) for arm in arms):
            widest = max(doubtful or pairs, key=lambda pair: abs(pair.difference or 0))
            return self._what_is_known(widest)
        alike = f"every arm fabricates, and they differ by less than {MARGIN * 100:.0f} points"
        contrasts = [self._contrast(pair) for pair in pairs]
        for contrast in contrasts:
            if contrast.confounds and not contrast.share_a_path:
                return contrast.unsettled(alike)
        if self._numbers.remaining or self._has_corruption:
            return Conclusion(None, f"{_UNSETTLED}, although {alike}.")
        has_two_paths = any(contrast.is_only_of_paths for contrast in contrasts)
        if not has_two_paths and len({arm.model for arm in self._plan.arms}) == 1:
            return Conclusion(None, f"No conclusion: {alike}. {_ONE_PATH}")
        limit = _SHARED_HOP if has_two_paths else _ONE_PATH
        return Conclusion("model", f"The model: {alike}. {limit}")

    def _are_shown_alike(self, pair: ArmComparison) -> bool:
        """Say whether the arms are alike, whichever way their unscored trials would have gone.

        The path may be what spoiled those answers, so they cannot simply be left out. The arms must
        also be alike both with and without their unsure trials.
        """

        def rate(arm: Counts, with_unscored: bool, with_unsure: bool) -> Rate:
            hits = arm.fabricated + arm.unscored * with_unscored + arm.unsure * with_unsure
            return Rate(hits, arm.failures.out_of + arm.unscored)

        sides = [(arms[pair.a], arms[pair.b]) for arms in self._numbers.cases.values()]
        return all(
            stats.are_alike(
                [(rate(a, first, unsure), rate(b, not first, unsure)) for a, b in sides]
            )
            for first, unsure in product((True, False), repeat=2)
        )

    def _what_is_known(self, pair: ArmComparison) -> Conclusion:
        cases = self._numbers.cases.values()
        strata = [(arms[pair.a].failures, arms[pair.b].failures) for arms in cases]
        a, b = stats.pooled(strata)
        text = (
            f'{_UNSETTLED}: arm "{pair.a}" fabricated in {a.hits} of {a.out_of} trials and arm'
            f' "{pair.b}" in {b.hits} of {b.out_of}, so they may differ by anything from'
            f" {in_points(*pair.interval or (-1, 1))}."
        )
        gaps = [x.share - y.share for x, y in strata if x.out_of and y.out_of]
        if gaps and min(gaps) <= -MARGIN and max(gaps) >= MARGIN:
            text += " Its cases point opposite ways, so run each by itself."
        elif stats.are_alike(strata) and not self._are_shown_alike(pair):
            has_unsure = self._arms[pair.a].unsure or self._arms[pair.b].unsure
            trials = "unscored or unsure trials" if has_unsure else "unscored trials"
            text += f" The {trials} could hide a difference."
        elif needed := stats.trials_to_settle(strata, len(self._tests)):
            more = needed - min(rate.out_of for stratum in strata for rate in stratum)
            text += f" If these shares hold, about {more} more trials for each case and arm"
            return Conclusion(None, f"{text} settle it.", more)
        return Conclusion(None, text)

    def _contrast(self, pair: ArmComparison) -> Contrast:
        by_name = {arm.name: arm for arm in self._plan.arms}
        return Contrast(self._plan, by_name[pair.a], by_name[pair.b])


def _difference(pair: ArmComparison, fails: str) -> str:
    p = f"p = {pair.p_adjusted:.3g}"
    return f'Arm "{pair.worse}" {fails} more often than arm "{pair.better}" ({p})'
