"""Compute intervals and exact tests, which show that two rates differ or that they are alike."""

from collections.abc import Sequence
from math import exp, hypot, lgamma, sqrt
from typing import NamedTuple

ALPHA = 0.05
_Z = 1.959963984540054

MARGIN = 0.3
"""Arms are alike if they were shown to differ by less than this.

So if a path really adds this much to a rate, at most 5% of runs wrongly call the arms alike.
"""

_LEAST_RATE = 0.05
_MOST_TRIALS = 5_000


class Rate(NamedTuple):
    hits: int
    out_of: int

    @property
    def share(self) -> float:
        return self.hits / self.out_of

    def __str__(self) -> str:
        return f"{self.hits}/{self.out_of}"


Stratum = tuple[Rate, Rate]


def wilson(rate: Rate) -> tuple[float, float]:
    """Return Wilson's 95% score interval."""
    hits, n = rate
    if not n:
        return 0.0, 1.0
    centre, reach = hits + _Z**2 / 2, _Z * sqrt(hits * (n - hits) / n + _Z**2 / 4)
    return max((centre - reach) / (n + _Z**2), 0.0), min((centre + reach) / (n + _Z**2), 1.0)


def newcombe(a: Rate, b: Rate) -> tuple[float, float]:
    """Return the 95% interval for a's share minus b's, from the two Wilson intervals."""
    (low_a, high_a), (low_b, high_b), difference = wilson(a), wilson(b), a.share - b.share
    return (
        difference - hypot(a.share - low_a, high_b - b.share),
        difference + hypot(high_a - a.share, b.share - low_b),
    )


def exact_p(strata: Sequence[Stratum]) -> float:
    """Return the two-sided p, given each stratum's margins. With one, this is Fisher's test."""
    chances = {0: 1.0}
    for stratum in strata:
        combined: dict[int, float] = {}
        for hits, chance in _hypergeometric(*stratum).items():
            for total, so_far in chances.items():
                combined[total + hits] = combined.get(total + hits, 0.0) + chance * so_far
        chances = combined
    # Outcomes that are equally likely differ by rounding.
    observed = chances[sum(a.hits for a, _ in strata)] * (1 + 1e-7)
    return min(sum(chance for chance in chances.values() if chance <= observed), 1.0)


def excess(strata: Sequence[Stratum]) -> float:
    """Return how many more hits the first side has than chance would give it."""
    return sum(
        a.hits - (a.hits + b.hits) * a.out_of / (a.out_of + b.out_of) for a, b in strata if a.out_of
    )


def smallest_p(trials_a: int, trials_b: int, cases: int) -> float:
    """Return the p if one side always hit and the other never did. Past 40 trials it is near 0."""
    a, b = min(trials_a, 40), min(trials_b, 40)
    return exact_p([(Rate(a, a), Rate(0, b))] * min(cases, 40))


def can_differ(strata: Sequence[Stratum]) -> bool:
    """Say whether any split of these hits would be significant.

    A test that cannot be makes no false claim, so a correction need not count it (Tarone, 1990).
    """

    def extreme(a: Rate, b: Rate) -> Stratum:
        most = min(hits := a.hits + b.hits, a.out_of)
        return Rate(most, a.out_of), Rate(hits - most, b.out_of)

    both_ways = [extreme(a, b) for a, b in strata], [extreme(b, a) for a, b in strata]
    return min(map(exact_p, both_ways)) < ALPHA


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted, floor = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = floor = max(floor, min((len(p_values) - rank) * p_values[index], 1.0))
    return adjusted


def _hypergeometric(a: Rate, b: Rate) -> dict[int, float]:
    hits = a.hits + b.hits
    ways = _log_choose(a.out_of + b.out_of, hits)
    return {
        k: exp(_log_choose(a.out_of, k) + _log_choose(b.out_of, hits - k) - ways)
        for k in range(max(hits - b.out_of, 0), min(hits, a.out_of) + 1)
    }


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)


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
