"""Each fast product or factorisation equals its plain definition."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from glmstats.arrays import dense, thinned
from glmstats.data.frame import _fill
from glmstats.linalg import products
from glmstats.linalg.products import by_runs, grams
from glmstats.linalg.roots import mahalanobis, semidefinite_root

rngs = st.integers(0, 10**6).map(np.random.default_rng)
lengths = st.sampled_from([0, 1, 255, 2048, 4097, 9000])


@given(rngs, st.sampled_from([0, 1, 7, 23, 24, 40]), lengths, st.sampled_from([1, 2, 3, 15]))
def test_products(rng, p, m, k):
    D, W = rng.normal(size=(p, m + 3))[:, 3:], rng.normal(rng.choice([-9, 0, 9]), size=(k, m))
    assert_allclose(grams(D, W), (D * W[:, None]) @ D.T, rtol=1e-10, atol=1e-9)
    assert_allclose(by_runs(W, D), W @ D.T, rtol=1e-10, atol=1e-9)


@pytest.mark.parametrize("small_kernels", [False, True])
@pytest.mark.parametrize(("rough", "atol"), [(False, 1e-9), (True, 1e-2)])
def test_squares_on_any_processor(monkeypatch, small_kernels, rough, atol):
    monkeypatch.setattr(products, "has_small_kernels", lambda: small_kernels)
    rng = np.random.default_rng(0)
    D, W = rng.normal(size=(41, 4608)), rng.uniform(size=(1, 4608))
    assert_allclose(grams(D, W, rough)[0], (D * W) @ D.T, rtol=0, atol=atol)


@given(st.lists(st.integers(0, 900), min_size=1, max_size=4), st.integers(1, 20))
def test_thinning_keeps_its_share_of_each_part_in_order(sizes, k):
    parts = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    few = thinned(parts, k)
    assert (np.diff(few) > 0).all()
    assert [np.isin(part, few).sum() for part in parts] == [-(-size // k) for size in sizes]
    assert_array_equal(thinned([np.array([part, -part]) for part in parts], k), [few, -few])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(5, 2), (100_003, 12), (1_100_000, 2)])
def test_columns_are_copied_whatever_their_order_in_memory(shape, order):
    X = np.asarray(np.random.default_rng(0).normal(size=shape), order=order)
    sums, peaks = _fill(panel := np.empty(shape[::-1]), list(X.T))
    assert_array_equal(panel, X.T)
    assert_allclose(sums, (X**2).sum(axis=0), rtol=1e-12)
    assert (peaks >= (X**2).max(axis=0)).all()


@given(rngs, st.integers(1, 60), st.sampled_from([dense, sparse.csr_array]))
def test_a_root_has_the_rank_of_its_matrix(rng, n, stored):
    S = np.hstack([rng.normal(size=(n, 3)), np.eye(12)[rng.integers(0, 12, n)]])
    C = (S := S[:, rng.permutation(15)]).T @ S
    R = dense(semidefinite_root(stored(C)))
    assert_allclose(R @ R.T, C, atol=1e-10)
    assert R.shape[1] == np.linalg.matrix_rank(S)


@pytest.mark.parametrize("stored", [dense, sparse.csr_array])
@pytest.mark.parametrize(
    "C", [[[1, 2], [2, 1]], [[1, 0], [0, -1]], [[1, 1, 1], [1, 1, 2], [1, 2, 1]]]
)
def test_an_indefinite_matrix_has_no_root(C, stored):
    assert semidefinite_root(stored(np.array(C, dtype=float))) is None


@given(rngs, st.integers(0, 3), st.sampled_from([dense, sparse.csr_array]))
def test_mahalanobis(rng, bare, stored):
    own = np.diag(rng.uniform(0.1, 1, 9))[:, bare:]  # some rows have no column of their own
    R, d = np.hstack([own, rng.normal(size=(9, 4))]), rng.normal(size=9)
    R /= np.linalg.norm(R, axis=1)[:, None]
    assert_allclose(mahalanobis(stored(R), d), d @ np.linalg.solve(R @ R.T, d), rtol=1e-8)
    assert np.isnan(mahalanobis(stored(R[[0, *range(8)]]), d))


@given(rngs, st.sampled_from([7, 24, 51, 100]), lengths, st.sampled_from([1, 40]))
def test_rough_products(rng, p, m, k):
    D, W = rng.normal(size=(p, m)), rng.uniform(size=(k, m))
    assert_allclose(grams(D, W, rough=True), grams(D, W), rtol=0, atol=2e-6 * m)
