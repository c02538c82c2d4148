"""Linear inequalities, decided by non-negative least squares.

It is exact to rounding, where a simplex code accepts violations of 1e-7.
"""

import numpy as np

from glmstats.arrays import Array, Computed, row_squares

SLACK = 1e-10


def _nnls(A: Array, b: Array) -> Computed:
    """Minimise |Aw − b| over w ≥ 0, where the columns of A have about unit length."""
    from scipy.optimize import lsq_linear, nnls  # slow to import, and a sound fit needs neither

    w = nnls(A, b, maxiter=30 * sum(A.shape))[0]
    residual = A @ w - b
    slope, rounding = residual @ A, 1e-9 * np.linalg.norm(residual) + 1e-14 * (1 + w.sum())
    if np.where(w > 0, np.abs(slope), -slope).max() <= rounding:
        return w
    # Among exactly dependent columns nnls can stop short of the minimum. BVLS is slower.
    bounded = lsq_linear(A, b, (0, np.inf), method="bvls", tol=1e-15)
    # It leaves rounding error in the weights that it has sent back to zero.
    other = np.maximum(bounded.x, 0) * (bounded.active_mask == 0)
    return other if np.linalg.norm(A @ other - b) < np.linalg.norm(residual) else w


def unit_rows(A: Array) -> Array:
    """Scale rows to length one, and drop those that are zero."""
    size = np.sqrt(row_squares(A))
    return A[size > 0] / size[size > 0, None]


def distinct_rows(A: Array) -> tuple[Array, Array]:
    """Return the index of one copy of each row of unit length, and each row's copy."""
    probe = np.random.default_rng(0).uniform(1, 2, (A.shape[1], 2))
    key = np.round(A @ probe, 13)
    _, first, inverse = np.unique(key[:, 0] + 1j * key[:, 1], True, True)
    return first, inverse


def shortest(A: Array, b: Array) -> tuple[Array | None, Array]:
    """Return the shortest z with Az ≥ b, or None, and the constraints that decide it.

    This is Lawson and Hanson's least-distance problem. Where no z exists, the deciding rows of A
    are among some that have a positive combination equal to zero.
    """
    size = np.sqrt(row_squares(A))
    size[size == 0] = 1
    A, b = A / size[:, None], b / size
    reach = b.max(initial=0)
    if reach <= 0:
        return np.zeros(A.shape[1]), np.zeros(len(b), dtype=bool)
    E = np.vstack([A.T, b / reach])
    target = np.eye(len(E))[-1]
    weights = _nnls(E, target)
    if np.linalg.norm(E @ weights - target) < SLACK / 10:
        return None, weights > 1e-3 * weights.max()  # a small weight may be only rounding
    active = weights > 0
    return np.linalg.lstsq(A[active], b[active], rcond=1e-15)[0], active


def counterexample(facets: Array, v: Array) -> tuple[Array | None, Array]:
    """Find a direction d with facets · d ≥ 0 and v · d < 0.

    By Farkas's lemma there is none just when v is a positive combination of the facets. Returns
    the direction or None, and the facets in the nearest such combination.
    """
    weights = _nnls(facets.T, v)
    d = weights @ facets - v
    size = np.linalg.norm(d)
    return (d / size if size > 10 * SLACK else None), weights > 0


def always_positive(facets: Array, V: Array) -> Array:
    """Say which unit rows of V are positive throughout the interior of {d: facets · d ≥ 0}."""
    copy = distinct_rows(np.vstack([facets, V]))[1]
    verdict = np.isin(copy[len(facets) :], copy[: len(facets)])
    unsettled = np.flatnonzero(~verdict)
    for start in range(0, len(unsettled), 2048):
        left = unsettled[start : start + 2048]
        while len(left):
            d, used = counterexample(facets, V[left[0]])
            # One row's proof, for or against, usually settles many others.
            if d is None:
                weights = V[left] @ np.linalg.pinv(facets[used])
                settled = (weights.min(axis=1) >= 0) & (
                    row_squares(weights @ facets[used] - V[left]) < SLACK**2
                )
            else:
                settled = V[left] @ d < -10 * SLACK
            settled[0] = True
            verdict[left[settled]] = d is None
            left = left[~settled]
    return verdict
