"""The studentized range, against t, SciPy's quadrature and its bounds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from glmstats.effects import tukey


@pytest.mark.parametrize("df", [1, 2, 3.5, 10, 200, 1e6, np.inf])
def test_two_means_give_the_t_test_far_into_the_tail(df):
    q = np.array([0, 1e-3, 0.5, 2, 5, 12, 30, 50])
    assert_allclose(tukey.tail(q, 2, df), 2 * stats.t.sf(q / 2**0.5, df), rtol=1e-9)


@pytest.mark.parametrize("k", [3, 30, 300])
@pytest.mark.parametrize("df", [1, 4, 60, np.inf])
def test_tail_agrees_with_scipy(k, df):
    q = np.array([1.0, 4.0, 6.5])
    assert_allclose(tukey.tail(q, k, df), stats.studentized_range.sf(q, k, df), atol=1e-9, rtol=0)


def test_the_far_tail_reaches_the_bonferroni_bound():
    q = np.array([25.0, 40.0])
    assert_allclose(tukey.tail(q, 30, np.inf), 435 * 2 * stats.norm.sf(q / 2**0.5), rtol=1e-8)


@pytest.mark.parametrize(("k", "df"), [(2, 5), (3, 4), (30, 100), (5, np.inf)])
@pytest.mark.parametrize("alpha", [0.5, 0.05, 1e-4])
def test_quantile(alpha, k, df):
    assert_allclose(stats.studentized_range.sf(tukey.quantile(alpha, k, df), k, df), alpha, 1e-5)


@pytest.mark.parametrize("df", [7, np.inf])
def test_undefined_and_infinite_statistics(df):
    with np.errstate(all="ignore"):
        assert_allclose(tukey.tail([np.nan, np.inf, 0], 4, df), [np.nan, 0, 1])
