"""Factor an information matrix."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from glmstats.arrays import Array, Matrix, dense, join, row_squares, scale_rows
from glmstats.lazy import cached_property


@dataclass(frozen=True)
class Reduction:
    """A symmetric matrix, scaled to a unit diagonal, with its diagonal block eliminated.

    The levels of one factor share no rows, so in the order (lone, rest) the scaled matrix is
    [[I, Bᵀ], [B, C]]. Only the Schur complement C − BBᵀ is left to factor.
    """

    scale: Array
    lone: Array
    rest: Array
    B: Array
    schur: Array


_NONE = np.empty(0, dtype=np.intp)


def reduce(H: Matrix) -> Reduction:
    """Scale ``H``, whose diagonal is positive, and eliminate what sparsity allows."""
    s = H.diagonal() ** -0.5
    order = np.arange(len(s))
    if isinstance(H, np.ndarray) or not len(s):
        scaled = dense(H) * s
        scaled *= s[:, None]
        return Reduction(s, _NONE, order, np.empty((len(s), 0)), scaled)
    H = sparse.csr_array(H)
    # Columns that have fewer neighbours than each of their neighbours are never adjacent.
    rank = np.diff(H.indptr).astype(np.intp) * len(s) + order
    is_lone = np.minimum.reduceat(rank[H.indices], H.indptr[:-1]) == rank
    lone, rest = order[is_lone], order[~is_lone]
    rows = H[rest].toarray()
    rows *= s
    rows *= s[rest, None]
    B = rows[:, lone]
    return Reduction(s, lone, rest, B, rows[:, rest] - B @ B.T)


def solve_lower(L: Array, b: Array, transpose: bool = False) -> Array:
    """Return L⁻¹b or L⁻ᵀb."""
    return lapack.dtrtrs(L, b, lower=True, trans=int(transpose))[0] if b.size else b


@dataclass(frozen=True)
class Cholesky:
    """A positive definite H, held as the root R of its inverse: H⁻¹ = RRᵀ."""

    scale: Array
    lone: Array
    rest: Array
    B: Array
    L: Array

    @cached_property
    def pivot(self) -> float:
        """The least share of a column that earlier ones leave unexplained."""
        return float(self.L.diagonal().min(initial=1.0)) ** 2

    @property
    def log_determinant(self) -> float:
        """Log det H."""
        return 2 * float(np.log(self.L.diagonal()).sum() - np.log(self.scale).sum())

    def whiten(self, g: Array) -> Array:
        """Return Rᵀg, for a vector or for columns."""
        g = (g.T * self.scale).T
        if not len(self.lone):
            return solve_lower(self.L, g)
        head = g[self.lone]
        return np.concatenate([head, solve_lower(self.L, g[self.rest] - self.B @ head)])

    def colour(self, z: Array) -> Array:
        """Return Rz, for a vector or for columns."""
        k = len(self.lone)
        x = tail = solve_lower(self.L, z[k:], transpose=True)
        if k:
            x = np.empty_like(z)
            x[self.lone], x[self.rest] = z[:k] - self.B.T @ tail, tail
        return (x.T * self.scale).T

    def solve(self, g: Array) -> Array:
        """Return H⁻¹g."""
        return self.colour(self.whiten(g))

    @cached_property
    def root(self) -> Matrix:
        """R itself; it is sparse when a large diagonal block was eliminated."""
        k, r = len(self.lone), len(self.rest)
        U = lapack.dtrtri(self.L, lower=True)[0].T if r else self.L
        if not k:
            return scale_rows(U, self.scale)
        identity = sparse.eye_array(k) if k > 3 * r else np.eye(k)
        zeros = sparse.coo_array((r, k)) if k > 3 * r else np.zeros((r, k))
        R = join([[identity, -self.B.T @ U], [zeros, U]])
        return scale_rows(R[np.argsort(np.concatenate([self.lone, self.rest]))], self.scale)

    @cached_property
    def inflation(self) -> float:
        """The largest Hⱼⱼ (H⁻¹)ⱼⱼ. Rounding error in H⁻¹ is about this many ulps."""
        return float((row_squares(self.root) / self.scale**2).max(initial=1.0))


def cholesky(H: Matrix) -> Cholesky | None:
    """Factor ``H``, or return None if it is not positive definite."""
    if not H.diagonal().min(initial=1.0) > 0:
        return None
    part = reduce(H)
    L, failed = part.schur, 0
    if L.size:
        L, failed = lapack.dpotrf(L.T, lower=True, overwrite_a=True)
    factor = Cholesky(part.scale, part.lone, part.rest, part.B, L)
    return factor if not failed and factor.pivot > 0 else None
