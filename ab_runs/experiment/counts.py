"""Count a run's trials by arm, and compare the arms."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from statistics import median

import msgspec

from ...integrity.verdicts import Verdict
from . import statistics
from .measures import failure_rate, measures
from .run_folder import Plan, Trial


class Counts(msgspec.Struct, frozen=True):
    trials: int
    fabricated: int
    clean: int
    partial: int
    unscored: int
    errors: int
    causes: dict[str, int]

    rate: float | None
    """This counts fabrications among scored trials, or a verifier's or judge's wrong answers."""

    interval: tuple[float, float]
    cached: int
    distinct_replies: int
    models: dict[str, int]

    measures: dict[str, tuple[int, int]]
    """Each measure is a number of hits out of a number of trials."""

    measures_by_model: dict[str, dict[str, tuple[int, int]]]
    """These are the `measures` again, for each model that answered."""

    corrupted: int
    """The taps saw this many of its exchanges corrupted."""

    input_tokens: int
    output_tokens: int
    median_latency_ms: float | None


class ArmComparison(msgspec.Struct, frozen=True):
    a: str
    b: str

    p_value: float
    """This comes from Fisher's exact test, stratified by case if there are several."""

    p_adjusted: float
    """This is the p-value after Holm's correction over all the comparisons."""

    difference: float | None
    interval: tuple[float, float] | None
    stratified: bool

    worse: str | None
    """This names the arm that fails more often, if that is significant."""


def count(plan: Plan, trials: Sequence[Trial]) -> Counts:
    outcomes, rate = Counter(trial.outcome for trial in trials), failure_rate(plan, trials)
    ids = Counter((trial.reply_id, trial.reply) for trial in trials if trial.reply_id)
    models = Counter(trial.model for trial in trials if trial.model)
    latencies = [trial.latency_ms for trial in trials if trial.latency_ms is not None]
    return Counts(
        len(trials),
        outcomes["fabricated"],
        outcomes["clean"],
        sum(trial.partial for trial in trials),
        outcomes["unscored"],
        outcomes["error"],
        dict(Counter(trial.cause.value for trial in trials if trial.cause)),
        round(rate.share, 4) if rate.out_of else None,
        _rounded(statistics.wilson(rate)),
        max(sum(trial.cache_hit for trial in trials), ids.total() - len(ids)),
        len({trial.reply for trial in trials if trial.outcome != "error"}),
        dict(models),
        _measured(plan, trials),
        {model: _measured(plan, [t for t in trials if t.model == model]) for model in models},
        sum(trial.verdict is Verdict.CORRUPTED for trial in trials),
        sum(trial.input_tokens or 0 for trial in trials),
        sum(trial.output_tokens or 0 for trial in trials),
        round(median(latencies), 1) if latencies else None,
    )


def _measured(plan: Plan, trials: Sequence[Trial]) -> dict[str, tuple[int, int]]:
    return {name: (hits, n) for name, (hits, n) in measures(plan, trials).items() if n}


def compare_arms(plan: Plan, trials: Sequence[Trial]) -> list[ArmComparison]:
    def rate(arm: str, case: str | None = None) -> statistics.Rate:
        return failure_rate(plan, [t for t in trials if t.arm == arm and case in (None, t.case)])

    pairs = list(combinations([arm.name for arm in plan.arms], 2))
    strata = [[(rate(a, case.name), rate(b, case.name)) for case in plan.cases] for a, b in pairs]
    p_values = [statistics.exact_p(tables) for tables in strata]
    comparisons = []
    for (a, b), tables, p, adjusted in zip(
        pairs, strata, p_values, statistics.holm(p_values), strict=True
    ):
        is_known = rate(a).out_of and rate(b).out_of
        worse = a if statistics.excess(tables) > 0 else b
        comparisons.append(
            ArmComparison(
                a,
                b,
                _rounded_p(p),
                _rounded_p(adjusted),
                round(rate(a).share - rate(b).share, 4) if is_known else None,
                _rounded(statistics.newcombe(rate(a), rate(b))) if is_known else None,
                len(plan.cases) > 1,
                worse if adjusted < statistics.ALPHA else None,
            )
        )
    return comparisons


def _rounded(interval: tuple[float, float]) -> tuple[float, float]:
    return round(interval[0], 4), round(interval[1], 4)


def _rounded_p(p: float) -> float:
    return round(p, 4) if p >= 0.01 else float(f"{p:.4g}")
