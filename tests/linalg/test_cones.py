"""Linear inequalities, checked by the conditions that define their solutions."""

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

from glmstats.linalg import cones


@pytest.fixture(params=["nnls", "nnls stops short"], autouse=True)
def _both_solvers(request, monkeypatch):
    if request.param != "nnls":
        monkeypatch.setattr(scipy.optimize, "nnls", lambda A, b, **_: (np.zeros(A.shape[1]), 1.0))


def test_the_shortest_point_meets_the_conditions_of_karush_kuhn_and_tucker():
    rng = np.random.default_rng(0)
    for _ in range(200):
        A = rng.normal(size=(100, 4))
        A *= np.sign(A @ rng.normal(size=4))[:, None]  # so that some z will do
        z, active = cones.shortest(A, np.ones(100))
        assert (A @ z).min() > 1 - 1e-9
        assert_allclose(A[active] @ z, 1, rtol=1e-9)
        multipliers = np.linalg.lstsq(A[active].T, z)[0]
        assert multipliers.min() > 0
        assert_allclose(multipliers @ A[active], z, rtol=1e-8)
