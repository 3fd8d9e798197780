from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hopdiff.ab_runs.experiment.statistics import Rate, exact_p, holm, newcombe, smallest_p, wilson

RATES = st.integers(1, 60).flatmap(lambda n: st.builds(Rate, st.integers(0, n), st.just(n)))


@given(RATES, RATES)
def test_scipy_agrees(a, b):
    table = [[a.hits, a.out_of - a.hits], [b.hits, b.out_of - b.hits]]
    assert exact_p([(a, b)]) == pytest.approx(stats.fisher_exact(table).pvalue)
    assert wilson(a) == pytest.approx(stats.binomtest(*a).proportion_ci(method="wilson"))


def test_newcombes_own_example():
    assert newcombe(Rate(56, 70), Rate(48, 80)) == pytest.approx((0.0524, 0.3339), abs=1e-4)


def test_the_stratified_test_against_counting_every_outcome():
    strata = [(Rate(3, 4), Rate(1, 5)), (Rate(2, 3), Rate(0, 3))]
    chances = [0.0] * 8
    for k, m in product(range(5), range(3)):
        chances[k + m] += stats.hypergeom.pmf(k, 9, 4, 4) * stats.hypergeom.pmf(m, 6, 2, 3)
    assert exact_p(strata) == pytest.approx(sum(c for c in chances if c <= chances[5]))


def test_strata_are_not_fooled_by_uneven_cases():
    assert exact_p([(Rate(18, 18), Rate(2, 2)), (Rate(0, 2), Rate(0, 18))]) == pytest.approx(1)


def test_holm_and_the_smallest_sizes():
    assert holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])
    assert (smallest_p(3, 3, 1), smallest_p(3, 4, 1)) == pytest.approx((0.1, 1 / 35))
