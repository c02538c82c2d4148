"""Factorisations of an information matrix: dense, or with a block-diagonal part eliminated."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from glmstats.arrays import Array, Matrix, dense, join, row_squares, scale_rows
from glmstats.caching import cached_property
from glmstats.linalg.elimination import Elimination, eliminate

_LARGEST_BLOCK = 100


def solve_lower(L: Array, b: Array, transpose: bool = False) -> Array:
    """Return L⁻¹b or L⁻ᵀb."""
    return lapack.dtrtrs(L, b, lower=True, trans=int(transpose))[0] if b.size else b


@dataclass(frozen=True)
class Factorisation(ABC):
    """A positive definite H, as a root R of its inverse: H⁻¹ = RRᵀ.

    Attributes
    ----------
    scale : ndarray
        diag(H)^(−1/2). A subclass factors H scaled by this, so that units play no part.
    pivots : ndarray
        The share of each column that those eliminated before it leave unexplained.
    """

    scale: Array
    pivots: Array

    @abstractmethod
    def _whiten(self, g: Array) -> Array: ...

    @abstractmethod
    def _colour(self, z: Array) -> Array: ...

    @abstractmethod
    def _root(self) -> Matrix: ...

    def whiten(self, g: Array) -> Array:
        """Return Rᵀg, for a vector or for columns."""
        return self._whiten((g.T * self.scale).T)

    def colour(self, z: Array) -> Array:
        """Return Rz, for a vector or for columns."""
        return (self._colour(z).T * self.scale).T

    def solve(self, g: Array) -> Array:
        """Return H⁻¹g."""
        return self.colour(self.whiten(g))

    @cached_property
    def root(self) -> Matrix:
        """R itself."""
        return scale_rows(self._root(), self.scale)

    def root_of(self, T: Matrix) -> Array:
        """Return a small root of TH⁻¹Tᵀ for a few rows T, without forming R."""
        return np.transpose(np.linalg.qr(self.whiten(dense(T).T), mode="r"))

    def times(self, k: float) -> Self:
        """Return the factorisation of kH."""
        return replace(self, scale=self.scale / k**0.5)

    @property
    def log_determinant(self) -> float:
        """Log det H."""
        return float(np.log(self.pivots).sum() - 2 * np.log(self.scale).sum())

    @cached_property
    def pivot(self) -> float:
        """The least of the pivots."""
        return float(self.pivots.min(initial=1.0))

    @cached_property
    def inflation(self) -> float:
        """The largest Hⱼⱼ (H⁻¹)ⱼⱼ. Rounding error in H⁻¹ is about this many ulps."""
        return float((row_squares(self.root) / self.scale**2).max(initial=1.0))


@dataclass(frozen=True)
class Cholesky(Factorisation):
    """A dense matrix, as LLᵀ."""

    L: Array

    def _whiten(self, g: Array) -> Array:
        return solve_lower(self.L, g)

    def _colour(self, z: Array) -> Array:
        return solve_lower(self.L, z, transpose=True)

    def _root(self) -> Matrix:
        return lapack.dtrtri(self.L, lower=True)[0].T if self.L.size else self.L


@dataclass(frozen=True)
class BlockEliminated(Factorisation):
    """A matrix with its block-diagonal part eliminated, and a factorisation of what is left."""

    part: Elimination
    schur: Factorisation

    def _whiten(self, g: Array) -> Array:
        head = self.part.M @ g[self.part.blocks]
        return np.concatenate([head, self.schur.whiten(g[self.part.rest] - self.part.B @ head)])

    def _colour(self, z: Array) -> Array:
        part, k, x = self.part, len(self.part.blocks), np.empty_like(z)
        x[part.rest] = tail = self.schur.colour(z[k:])
        x[part.blocks] = part.M.T @ (z[:k] - part.B.T @ tail)
        return x

    def _root(self) -> Matrix:
        part, U = self.part, self.schur.root
        head, zeros = part.M.T, sparse.coo_array(part.B.shape)
        if len(part.blocks) <= 3 * len(part.rest):  # too full to gain from sparse storage
            head, zeros = dense(head), dense(zeros)
        R = join([[head, -(part.M.T @ (part.B.T @ U))], [zeros, U]])
        return R[np.argsort(np.concatenate([part.blocks, part.rest]))]


def _cholesky(S: Array, scale: Array) -> Cholesky | None:
    """Factor S in place, where S is a matrix that has been scaled by ``scale``."""
    L, failed = lapack.dpotrf(S.T, lower=True, overwrite_a=True) if S.size else (S, 0)
    factor = Cholesky(scale, L.diagonal() ** 2, L)
    return factor if not failed and factor.pivot > 0 else None


def factorise(H: Matrix) -> Factorisation | None:
    """Factor ``H`` in the way that its storage allows, or return None if it is not definite."""
    if not H.diagonal().min(initial=1.0) > 0:
        return None
    try:
        scale, part, S = eliminate(H, _LARGEST_BLOCK)
    except np.linalg.LinAlgError:
        return None
    if not len(part.blocks):
        return _cholesky(S, scale)
    if (schur := _cholesky(S, np.ones(len(S)))) is None:
        return None
    return BlockEliminated(scale, np.append(part.M.diagonal() ** -2, schur.pivots), part, schur)
