"""Count a run's trials by arm, compare the arms, and hold them to the decision rules."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from itertools import combinations
from statistics import median
from typing import NamedTuple

import msgspec

from ...integrity.verdicts import Verdict
from .run_folder import Plan, Trial
from .signs import Flags, signs_in
from .spec import ONE_TAP_ALERTS, Decision
from .statistics import (
    ALPHA,
    Rate,
    Stratum,
    can_differ,
    exact_p,
    excess,
    holm,
    newcombe,
    pooled,
    wilson,
)

_LOWER_IS_BETTER = (
    "fabricated",
    "false-blocks",
    "missed-blocks",
    "ungrounded-blocks",
    *ONE_TAP_ALERTS,
)
_SURELY_RANDOM_CHARS = 28


class Compared(StrEnum):
    FAILURES = "failures"
    NEAR_MISSES = "near-misses"


class Counts(msgspec.Struct, frozen=True, kw_only=True):
    trials: int
    fabricated: int
    unsure: int
    clean: int
    partial: int
    unscored: int
    errors: int
    causes: dict[str, int]

    failures: Rate
    """Fabrications among scored trials, or a verifier's or judge's wrong answers."""

    rate: float | None
    interval: tuple[float, float]

    near_misses: Rate
    """Among scored free-form answers, those with a near miss or a fabrication."""

    cached: int
    distinct_replies: int
    models: dict[str, int]
    measures: dict[str, Rate]
    measures_by_model: dict[str, dict[str, Rate]]

    corrupted: int
    """The taps saw this many of its exchanges corrupted."""

    input_tokens: int
    output_tokens: int
    median_latency_ms: float | None

    def rate_of(self, compared: str) -> Rate:
        return self.failures if compared is Compared.FAILURES else self.near_misses


CountsByCase = dict[str, dict[str, Counts]]
"""Keyed by case, and then by arm."""


class ArmComparison(msgspec.Struct, frozen=True, kw_only=True):
    a: str
    b: str

    compared: str
    """One of `Compared`, or a sign."""

    rates: Stratum

    p_value: float
    """From Fisher's exact test, stratified by case if there are several."""

    p_adjusted: float
    """After Holm's correction over all the comparisons, of every measure together."""

    difference: float | None
    interval: tuple[float, float] | None
    stratified: bool

    worse: str | None
    """The arm with the higher rate, if that is significant."""

    @property
    def better(self) -> str:
        return self.b if self.worse == self.a else self.a


class DecisionResult(msgspec.Struct, frozen=True):
    rule: str
    passed: bool
    measured: str


def without_cached_scores(plan: Plan, trials: Sequence[Trial]) -> list[Trial]:
    """Mark the trials whose reply came from a cache as unscored, since they are no new evidence.

    A reply also counts as cached if the same case has already had one with the same id and text.
    But some servers give every reply the same id, so a short id counts only if the run has seen
    other ids from that API.
    """
    apis, ids = {arm.name: arm.api for arm in plan.arms}, defaultdict[str, set[str]](set)
    for trial in trials:
        ids[apis[trial.arm]].update(filter(None, [trial.reply_id]))
    seen, settled = set[object](), []
    for trial in trials:
        is_telling = (
            len(ids[apis[trial.arm]]) > 1 or len(trial.reply_id or "") >= _SURELY_RANDOM_CHARS
        )
        reply = trial.case, trial.reply_id, trial.reply
        is_cached = trial.cache_hit or bool(trial.reply_id and is_telling and reply in seen)
        seen.add(reply)
        if is_cached and trial.outcome != "error":
            trial = trial.ungraded("unscored", "the reply came from a cache")
            trial.cache_hit = True
        settled.append(trial)
    return settled


def count(plan: Plan, trials: Sequence[Trial]) -> Counts:
    outcomes, scored = Counter(t.outcome for t in trials), [t for t in trials if t.is_scored]
    failures = _rate(_failures(plan, trials))
    ids = Counter((trial.reply_id, trial.reply) for trial in trials if trial.reply_id)
    models = Counter(trial.model for trial in trials if trial.model)
    latencies = [trial.latency_ms for trial in trials if trial.latency_ms is not None]

    def measured(some: Sequence[Trial]) -> dict[str, Rate]:
        return {name: rate for name, rate in _measures(plan, some).items() if rate.out_of}

    return Counts(
        trials=len(trials),
        fabricated=outcomes["fabricated"],
        unsure=outcomes["unsure"],
        clean=outcomes["clean"],
        partial=sum(trial.partial for trial in trials),
        unscored=outcomes["unscored"],
        errors=outcomes["error"],
        causes=dict(Counter(trial.cause.value for trial in trials if trial.cause)),
        failures=failures,
        rate=round(failures.share, 4) if scored else None,
        interval=_rounded(wilson(failures)),
        near_misses=_rate(_near_misses(trials)),
        cached=max(sum(trial.cache_hit for trial in trials), ids.total() - len(ids)),
        distinct_replies=len({trial.reply for trial in trials if trial.outcome != "error"}),
        models=dict(models),
        measures=measured(trials),
        measures_by_model={m: measured([t for t in trials if t.model == m]) for m in models},
        corrupted=sum(trial.verdict is Verdict.CORRUPTED for trial in trials),
        input_tokens=sum(trial.input_tokens or 0 for trial in trials),
        output_tokens=sum(trial.output_tokens or 0 for trial in trials),
        median_latency_ms=round(median(latencies), 1) if latencies else None,
    )


class _Test(NamedTuple):
    a: str
    b: str

    flags: tuple[tuple[Flags, Flags], ...]
    """For each case, those of the two arms. Two measures that flag the same trials are one test."""

    @property
    def strata(self) -> list[Stratum]:
        return [(_rate(first), _rate(second)) for first, second in self.flags]

    @property
    def has_hits(self) -> bool:
        return any(rate.hits for rate in pooled(self.strata))


def compare_arms(plan: Plan, trials: Sequence[Trial]) -> list[ArmComparison]:
    """Near misses are compared only if some are unsure, and a sign only if a trial shows it."""
    has_near_misses = any(trial.outcome == "unsure" and trial.near_miss for trial in trials)
    always = list(Compared) if has_near_misses else [Compared.FAILURES]
    tests = [
        (measure, test)
        for measure, test in _tests(plan, trials)
        if (measure in always if isinstance(measure, Compared) else test.has_hits)
    ]
    p_values = {test: exact_p(test.strata) for _, test in tests}
    # The tests of quotes always count against one another, whatever their trials show.
    telling = [test for test in p_values if can_differ(test.strata)]
    planned = list({*telling, *(test for measure, test in tests if measure in always)})
    for_signs, for_planned = (
        dict(zip(family, holm([p_values[test] for test in family]), strict=True))
        for family in (telling, planned)
    )
    comparisons = []
    for measure, test in tests:
        adjusted = (for_planned if measure in always else for_signs).get(test, 1.0)
        first, second = pooled(strata := test.strata)
        is_known = first.out_of and second.out_of
        comparison = ArmComparison(
            a=test.a,
            b=test.b,
            compared=measure,
            rates=(first, second),
            p_value=_rounded_p(p_values[test]),
            p_adjusted=_rounded_p(adjusted),
            difference=round(first.share - second.share, 4) if is_known else None,
            interval=_rounded(newcombe(first, second)) if is_known else None,
            stratified=len(strata) > 1,
            worse=None if adjusted >= ALPHA else test.a if excess(strata) > 0 else test.b,
        )
        comparisons.append(comparison)
    return comparisons


def _tests(plan: Plan, trials: Sequence[Trial]) -> Iterator[tuple[str, _Test]]:
    groups = defaultdict[tuple[str, str], list[Trial]](list)
    for trial in trials:
        groups[trial.case, trial.arm].append(trial)
    for a, b in combinations(plan.arms, 2):
        found = defaultdict[str, list[tuple[Flags, Flags]]](list)
        for case in plan.cases:
            first = groups[case.name, a.name]
            both = first + groups[case.name, b.name]
            measures: dict[str, Flags] = {
                Compared.FAILURES: _failures(plan, both),
                Compared.NEAR_MISSES: _near_misses(both),
                **(signs_in(plan, case, a, b, both) if plan.task == "audit" else {}),
            }
            for measure, flags in measures.items():
                found[measure].append((flags[: len(first)], flags[len(first) :]))
        yield from ((name, _Test(a.name, b.name, tuple(flags))) for name, flags in found.items())


def _failures(plan: Plan, trials: Sequence[Trial]) -> Flags:
    def fails(trial: Trial) -> bool:
        return trial.outcome == "fabricated" if plan.task == "audit" else not trial.as_expected

    return tuple(fails(trial) if trial.is_scored else None for trial in trials)


def _near_misses(trials: Sequence[Trial]) -> Flags:
    return tuple(
        t.near_miss or t.outcome == "fabricated"
        if t.is_scored and t.near_miss is not None
        else None
        for t in trials
    )


def decide(decision: Decision, plan: Plan, by_arm: Mapping[str, Sequence[Trial]]) -> DecisionResult:
    """A rule never holds for an arm that gave no answer, even if the other arm gave none either."""
    own = by_arm[decision.arm]
    rate = _measures(plan, own, strictly=True)[decision.measure]
    is_known = _measures(plan, own)[decision.measure].out_of if plan.task == "audit" else 0
    measured, holds = str(rate), rate.out_of > 0 and (is_known > 0 or any(t.is_scored for t in own))
    if decision.no_worse_than:
        other = _measures(plan, by_arm[decision.no_worse_than], strictly=True)[decision.measure]
        lead = rate.hits * other.out_of - other.hits * rate.out_of
        is_no_worse = lead <= 0 if decision.measure in _LOWER_IS_BETTER else lead >= 0
        holds = holds and other.out_of > 0 and is_no_worse
        bar, measured = f"no worse than {decision.no_worse_than}", f"{rate} against {other}"
    elif decision.at_least is not None:
        holds = holds and rate.share >= decision.at_least
        bar = f"at least {decision.at_least * 100:g}%"
    else:
        assert decision.at_most is not None
        holds = holds and rate.share <= decision.at_most
        bar = f"at most {decision.at_most * 100:g}%"
    if failed := sum(trial.outcome == "error" for trial in own):
        measured += f", where {failed} failed and so count against it"
    if blind := sum(t.outcome != "error" and t.lacks_the_count_for(decision.measure) for t in own):
        measured += f", where {blind} gave no count of tokens and so count against it"
    return DecisionResult(f"{decision.arm}: {decision.measure} {bar}", holds, measured)


def _measures(plan: Plan, trials: Sequence[Trial], strictly: bool = False) -> dict[str, Rate]:
    """With `strictly`, a trial with no answer counts against its arm. Otherwise it is left out."""
    cases = {case.name: case for case in plan.cases}
    counted = [trial for trial in trials if strictly or trial.is_scored]
    if plan.task == "audit":
        raised = {event: [trial.raised(event) for trial in trials] for event in ONE_TAP_ALERTS}
        known = {c.name for c in plan.cases if c.expected is not None or c.correct_if}
        labelled = (
            t for t in trials if t.case in known and (strictly or t.as_expected is not None)
        )
        return {
            "fabricated": _rate(t.outcome == "fabricated" or not t.is_scored for t in counted),
            "as-expected": _rate(bool(trial.as_expected) for trial in labelled),
            **{
                event: _rate(flag is not False for flag in flags if strictly or flag is not None)
                for event, flags in raised.items()
            },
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
            "ungrounded-blocks": _rate(t.grounded is False or not t.answer for t in counted),
        }
    found = {}
    for suffix, by_gate, by_verifier in [("-by-gate", 1, 0), ("-by-verifier", 0, 1), ("", 1, 1)]:
        removed: dict[str | None, list[bool]] = {"keep": [], "drop": []}
        for trial in trials:  # As in a review, a finding stays when the verifier fails.
            case, is_refuted = cases[trial.case], by_verifier and trial.answer == "drop"
            is_gated = by_gate and not case.passes_gate
            is_lost = strictly and not trial.is_scored and case.expected == "keep"
            removed[case.expected].append(bool(is_gated or is_refuted or is_lost))
        found[f"real-kept{suffix}"] = _rate(not flag for flag in removed["keep"])
        found[f"invented-removed{suffix}"] = _rate(removed["drop"])
    return found


def _rate(flags: Iterable[bool | None]) -> Rate:
    listed = [flag for flag in flags if flag is not None]
    return Rate(sum(listed), len(listed))


def _rounded(interval: tuple[float, float]) -> tuple[float, float]:
    return round(interval[0], 4), round(interval[1], 4)


def _rounded_p(p: float) -> float:
    return round(p, 4) if p >= 0.01 else float(f"{p:.4g}")
