"""Covariances as roots, V = RRᵀ: finding one, and solving with one."""

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from glmstats.arrays import Array, Computed, Matrix, dense, join, row_squares, scale_rows, selection
from glmstats.linalg.elimination import eliminate
from glmstats.linalg.factorisation import solve_lower

NEGLIGIBLE = 1e-13  # a variance below this, among terms of size 1, may be only rounding error


def _pivoted_root(C: Array) -> Computed | None:
    """Factor C until no variance is left, and check that nothing else is."""
    if len(C):
        L, failed = lapack.dpotrf(C.T, lower=True)
        if not failed and L.diagonal().min() > 1e-3:  # of full rank beyond doubt
            return L
    if not C.diagonal().max(initial=0) > NEGLIGIBLE:
        L, order = C[:, :0], np.arange(len(C))
    else:
        L, pivots, rank, _ = lapack.dpstrf(C.T, NEGLIGIBLE, lower=True)
        L, order = np.tril(L[:, :rank]), pivots - 1
    left, tail = order[L.shape[1] :], L[L.shape[1] :]
    if len(left) and np.abs(C[left][:, left] - tail @ tail.T).max() > 1e3 * NEGLIGIBLE:
        return None
    return L[np.argsort(order)]


def semidefinite_root(C: Matrix) -> Matrix | None:
    """Return a root of C with as many columns as its rank, or None if C is indefinite.

    C is scaled so that its entries are sums of terms of about size 1.
    """
    variances = C.diagonal()
    if isinstance(C, np.ndarray) or variances.min() < -NEGLIGIBLE:
        return _pivoted_root(dense(C))
    used = np.flatnonzero(variances > NEGLIGIBLE)
    scale, part, schur = eliminate(C[used][:, used])
    k, s = len(part.blocks), scale[part.rest]
    if (tail := _pivoted_root(schur / s / s[:, None])) is None:
        return None
    zeros = sparse.coo_array((k, tail.shape[1]))
    root = join([[sparse.eye_array(k), zeros], [part.B, scale_rows(tail, s)]])
    order = np.concatenate([part.blocks, part.rest])
    return selection(len(variances), used[order]) @ scale_rows(root, 1 / scale[order])


def mahalanobis(R: Matrix, d: Array) -> float:
    """Return dᵀ(RRᵀ)⁻¹d, or NaN if that matrix is not definite. Its diagonal is 1."""
    if np.iscomplexobj(R):
        values, vectors = np.linalg.eigh((R @ R.T).real)
        return float((d @ vectors) ** 2 @ (1 / values)) if values[0] > 1e-11 else np.nan
    if not isinstance(R, np.ndarray):
        R = sparse.csc_array(R)
        entries = np.diff(R.indptr)
        own = np.sqrt(row_squares(R[:, entries == 1]))
        if own.min() > 1e-6:
            # The levels of a large factor: RRᵀ is diagonal but for a few shared columns.
            U = R[:, entries > 1].toarray() / own[:, None]
            A, b = np.vstack([U, np.eye(U.shape[1])]), np.append(d / own, np.zeros(U.shape[1]))
            Q = np.linalg.qr(A).Q
            return float(np.sum((b - Q @ (b @ Q)) ** 2))
    # From the root itself, which is better conditioned than its square.
    L = np.triu(lapack.dgeqrf(dense(R).T, lwork=64 * len(d))[0][: len(d)]).T
    return float(np.sum(solve_lower(L, d) ** 2)) if np.abs(L.diagonal()).min() > 1e-11 else np.nan
