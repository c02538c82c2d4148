"""Penalties: a quadratic form, and an L1 part."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from glmstats.arrays import Array, Matrix, compact, scale_rows, selection
from glmstats.caching import cached_property


@dataclass(frozen=True)
class Penalty:
    """½ Σ λᵢ (Dθ − target)ᵢ² + Σ l1ⱼ |θⱼ|, whose quadratic form is S = Dᵀ diag(λ) D.

    Each row of D acts as one more observation, of precision λ. So the penalty counts in the rank,
    in the test for separation and in the covariance (H + S)⁻¹, just as the data's rows do. Several
    forms Σ λⱼ θᵀSⱼθ are their roots, one above another.
    """

    D: Matrix
    lam: Array
    l1: Array
    target: Array | float = 0.0

    @staticmethod
    def diagonal(l2: Array, l1: Array | float = 0.0, centre: Array | None = None) -> "Penalty":
        """Return ½ Σ l2ⱼ (θⱼ − centreⱼ)² + Σ l1ⱼ |θⱼ|."""
        at = np.flatnonzero(l2)
        D, l1 = selection(len(l2), at).T, np.broadcast_to(l1, len(l2))
        return Penalty(D, l2[at], l1, 0.0 if centre is None else centre[at])

    @cached_property
    def S(self) -> Matrix:
        """The matrix of the quadratic form."""
        return self.D.T @ scale_rows(self.D, self.lam)

    @cached_property
    def has_l1(self) -> bool:
        return bool(self.l1.any())

    @property
    def rows(self) -> Matrix:
        """A matrix whose null space holds just the directions that carry no penalty."""
        sparse_part = selection(len(self.l1), np.flatnonzero(self.l1)).T
        return _stacked(self.D[np.flatnonzero(self.lam)], sparse_part)

    def __call__(self, theta: Array) -> tuple[float, Array]:
        """Return the penalty, and the gradient of its quadratic part."""
        gap = self.D @ theta - self.target
        pull = self.lam * gap
        return float(pull @ gap / 2 + self.l1 @ np.abs(theta)), self.D.T @ pull

    def __add__(self, other: "Penalty") -> "Penalty":
        target = np.concatenate([p.target + np.zeros(len(p.lam)) for p in (self, other)])
        lam = np.append(self.lam, other.lam)
        return Penalty(_stacked(self.D, other.D), lam, self.l1 + other.l1, target)

    def __truediv__(self, k: float) -> "Penalty":
        return replace(self, lam=self.lam / k, l1=self.l1 / k)

    def in_terms_of(self, lift: Matrix) -> "Penalty":
        """Return the penalty on z, where θ = lift · z and each θⱼ in the L1 part is one of z."""
        return replace(self, D=self.D @ lift, l1=abs(lift).T @ self.l1)


def _stacked(A: Matrix, B: Matrix) -> Matrix:
    return compact(sparse.vstack([sparse.csr_array(A), sparse.csr_array(B)]))
