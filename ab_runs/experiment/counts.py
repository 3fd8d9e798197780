"""Count a run's trials by arm, compare the arms, and hold them to the decision rules."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from statistics import median

import msgspec
from msgspec.structs import replace

from ...integrity.verdicts import Verdict
from ...proxy.exchange import Exchange
from ...proxy.http.headers import Headers
from . import statistics
from .run_folder import Plan, Trial
from .spec import Decision
from .statistics import Rate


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


CACHED = "the reply came from a cache"
_SURELY_RANDOM_CHARS = 28
_HIT = re.compile(r"(?i)\bhit\b|^true$")


def is_cache_hit(headers: Headers, exchange: Exchange) -> bool:
    says_so = any("cache" in name.lower() and _HIT.search(value) for name, value in headers.items())
    never_left = exchange.route and exchange.route.far_address and not exchange.gateway.attempts
    return bool(
        says_so or never_left or headers.get("Age", "0") != "0" or "x-litellm-cache-key" in headers
    )


def without_cached_scores(plan: Plan, trials: Sequence[Trial]) -> list[Trial]:
    """Return the trials, with those whose reply came from a cache marked as unscored.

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
        settled.append(_unscored(trial) if is_cached and trial.outcome != "error" else trial)
    return settled


def _unscored(trial: Trial) -> Trial:
    ungraded = replace(trial, partial=False, cause=None, findings=[], answer=None, as_expected=None)
    return replace(ungraded, outcome="unscored", problem=CACHED, cache_hit=True)
