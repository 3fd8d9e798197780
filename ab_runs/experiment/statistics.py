"""Compute intervals and exact tests for counts of trials."""

from collections.abc import Sequence
from math import exp, hypot, lgamma, sqrt
from typing import NamedTuple

ALPHA = 0.05
_Z = 1.959963984540054


class Rate(NamedTuple):
    hits: int
    out_of: int

    @property
    def share(self) -> float:
        return self.hits / self.out_of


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
    """Return the two-sided p, given each stratum's margins.

    With one stratum this is Fisher's test.
    """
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
    """Return the p if one side always hit and the other never did.

    Past 40 trials it is nearly 0.
    """
    a, b = min(trials_a, 40), min(trials_b, 40)
    return exact_p([(Rate(a, a), Rate(0, b))] * min(cases, 40))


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
