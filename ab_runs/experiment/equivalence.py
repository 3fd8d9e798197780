"""Say whether two arms were shown to be alike, and how many trials would settle a run."""

from collections.abc import Sequence

from .statistics import ALPHA, Rate, Stratum, exact_p, newcombe, wilson

MARGIN = 0.3
"""Arms are alike if they were shown to differ by less than this."""

_LEAST_RATE = 0.05
_MOST_TRIALS = 5_000


def pooled(strata: Sequence[Stratum]) -> Stratum:
    a, b = (Rate(*map(sum, zip(*side, strict=True))) for side in zip(*strata, strict=True))
    return a, b


def are_alike(strata: Sequence[Stratum]) -> bool:
    """Say whether the arms differ by less than `MARGIN`, both overall and in each case.

    Opposite differences in two cases could cancel in the sum. So each case must either have equal
    shares, or be within the margin by itself.
    """
    if not all(rate.out_of for stratum in strata for rate in stratum):
        return False
    each = all(a.share == b.share or _is_within_margin(a, b) for a, b in strata)
    return each and _is_within_margin(*pooled(strata))


def fabricates(rate: Rate) -> bool:
    """Say whether an arm clearly fabricates: its whole interval lies above `_LEAST_RATE`."""
    return wilson(rate)[0] > _LEAST_RATE


def trials_to_settle(strata: Sequence[Stratum], pairs: int) -> int | None:
    """Return the scored trials, for each case and arm, at which these same shares would decide."""
    if not all(rate.out_of for stratum in strata for rate in stratum):
        return None
    trials = min(rate.out_of for stratum in strata for rate in stratum) + 1
    while trials <= _MOST_TRIALS:
        scaled = [(_scaled(a, trials), _scaled(b, trials)) for a, b in strata]
        whole = pooled(scaled)
        if exact_p([whole]) * pairs < ALPHA or (are_alike(scaled) and all(map(fabricates, whole))):
            return trials
        trials += 1 + trials // 10
    return None


def _scaled(rate: Rate, trials: int) -> Rate:
    return Rate(round(rate.share * trials), trials)


def _is_within_margin(a: Rate, b: Rate) -> bool:
    low, high = newcombe(a, b)
    return low > -MARGIN and high < MARGIN
