"""Each factorisation against NumPy's dense algebra."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg, sparse

from glmstats.arrays import dense
from glmstats.linalg.factorisation import factorise


def information(rng, sizes, rest):
    """Return XᵀX for levels with these numbers of columns, and more that all rows share."""
    blocks = [rng.normal(size=(size + rest + 2, size)) for size in sizes]
    X = linalg.block_diag(*blocks)
    X = np.hstack([X, rng.normal(size=(len(X), rest))])
    X = X[:, rng.permutation(X.shape[1])] * 10 ** rng.uniform(-3, 3, X.shape[1])
    return X.T @ X


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(1, 4), min_size=2, max_size=12), st.integers(0, 3), st.booleans())
def test_it_solves_and_inverts(sizes, rest, is_sparse):
    rng = np.random.default_rng([rest, *sizes])
    H = information(rng, sizes, rest)
    factor, s = factorise(sparse.csr_array(H) if is_sparse else H), H.diagonal() ** 0.5
    V, g = np.linalg.inv(H / s / s[:, None]), rng.normal(size=len(H))
    assert_allclose(factor.solve(g * s) * s, V @ g, atol=1e-9)
    assert_allclose(factor.times(4).solve(g * s) * s, V @ g / 4, atol=1e-9)
    assert factor.log_determinant == pytest.approx(np.linalg.slogdet(H)[1], abs=1e-8)
    assert factor.inflation == pytest.approx(V.diagonal().max())
    root, few = dense(factor.root) * s[:, None], factor.root_of(np.diag(s)[:2])
    assert_allclose(root @ root.T, V, atol=1e-9)
    assert_allclose(few @ few.T, V[:2, :2], atol=1e-9)
    if is_sparse:
        assert len(factor.part.rest) == rest


@pytest.mark.parametrize("entry", [(0, 1), (0, 4)])
def test_a_matrix_that_is_not_definite_has_none(entry):
    H = linalg.block_diag(np.ones((2, 2)), np.ones((2, 2)), 1.0) / 10 + np.eye(5)
    H[4, :4] = H[:4, 4] = 0.1
    H[entry] = H[entry[::-1]] = 2.0
    assert factorise(H) is None
    assert factorise(sparse.csr_array(H)) is None
