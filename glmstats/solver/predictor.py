"""The linear map from parameters θ to the predictors η, and its transpose.

η = L · BXᵀ + A · a + offset. The entries of B and a are parameters, which may be shared or held
at zero. One class serves Xβ, the multinomial's XB, the ordinal cut − Xβ, and (Xβ, α).
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from glmstats.arrays import Array, Matrix, compact, join, row_dots, row_width, scale_rows
from glmstats.data.design import Design, Layout
from glmstats.families.base import Loadings
from glmstats.lazy import cached_property


class Bound(NamedTuple):
    """Parameters, or a stack of them, in the form that a block multiplies."""

    spread: tuple[Array, Array | None]
    constant: Array | None
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Predictor:
    """θ → η for one layout of X.

    Attributes
    ----------
    pairs : tuple of ndarray
        The entries (k, l) at which the family gives a row's information.
    """

    layout: Layout
    loadings: Loadings
    pairs: tuple[Array, Array]

    @staticmethod
    def plain(layout: Layout) -> "Predictor":
        """Return the map θ → Xθ."""
        one, zero = np.ones((1, 1)), np.zeros(1, dtype=int)
        loadings = Loadings(one, np.empty((1, 0)), one[0], np.arange(layout.size), ())
        return Predictor(layout, loadings, (zero, zero))

    @cached_property
    def size(self) -> int:
        """The number of parameters."""
        return int(self.loadings.entries.max(initial=-1)) + 1

    @cached_property
    def grid(self) -> Array:
        """The parameter behind each entry of B, or −1."""
        J, p = self.loadings.slopes.shape[1], self.layout.size
        return self.loadings.entries[: J * p].reshape(J, p)

    @cached_property
    def column(self) -> Array:
        """The column of X that each parameter multiplies, or −1 for a constant."""
        column = np.full(self.size + 1, -1)
        column[self.grid] = np.arange(self.layout.size)
        return column[:-1]

    @cached_property
    def _is_direct(self) -> bool:
        """Whether η is BXᵀ itself."""
        L = self.loadings.slopes
        return not self.loadings.constants.size and L.trace() == len(L) == L.size**0.5

    @cached_property
    def tie(self) -> Matrix | None:
        """The matrix from θ to the entries of B and a, or None for the identity."""
        index = self.loadings.entries
        if len(index) == self.size and (index[1:] > index[:-1]).all():
            return None
        if len(index) <= 256:
            return (index[:, None] == np.arange(self.size)).astype(float)
        at = np.flatnonzero(index >= 0)
        return compact(
            sparse.csr_array((np.ones(len(at)), (at, index[at])), (len(index), self.size))
        )

    def _entries(self, theta: Array) -> tuple[Array, Array]:
        raw = theta if self.tie is None else (self.tie @ theta.T).T
        n = self.grid.size
        return raw[..., :n].reshape(int(np.prod(theta.shape[:-1])) * len(self.grid), -1), raw[
            ..., n:
        ]

    def bind(self, theta: Array) -> Bound:
        """Prepare θ, or several as rows, for `eta`."""
        if self._is_direct and self.tie is None and theta.ndim == 1:
            return Bound(self.layout.spread(theta.reshape(self.grid.shape)), None, ())
        B, a = self._entries(theta)
        constant = (a @ self.loadings.constants.T)[..., None]
        return Bound(self.layout.spread(B), constant, theta.shape[:-1])

    def eta(self, X: Design, bound: Bound, offset: Array | None = None) -> Array:
        """Return η, of shape (K, rows), or a stack of them."""
        eta = X.dot(bound.spread)
        if bound.shape:
            eta = eta.reshape(*bound.shape, len(self.grid), len(X))
        if not self._is_direct:
            L = self.loadings.slopes
            eta = L * eta if L.shape[1] == 1 else L @ eta
            eta += bound.constant
        if offset is not None:
            eta += offset if self._is_direct else self.loadings.offset[:, None] * offset
        return eta

    def magnitude(self, X: Design, theta: Array) -> Array:
        """Return the size of the terms that add up to η."""
        B, a = self._entries(np.abs(theta))
        L, A = np.abs(self.loadings.slopes), np.abs(self.loadings.constants)
        return L @ X.magnitude(B) + (A @ a)[:, None]

    def jacobian(self, X: Design, c: Array) -> Matrix:
        """Return ∂(cᵀη)/∂θ, a row for each row of X. ``c`` is (K,) or (K, rows); K may be short."""
        c = np.broadcast_to(c.reshape(len(c), -1), (len(c), len(X)))
        L, A, M = self.loadings.slopes[: len(c)], self.loadings.constants[: len(c)], X.matrix()
        parts = [scale_rows(M, s) for s in L.T @ c] + [c.T @ A] * (A.size > 0)
        J = parts[0] if len(parts) == 1 else join([parts])
        return J if self.tie is None else J @ self.tie

    def covariance(self, X: Design, root: Matrix, K: int) -> Array:
        """Return the covariance of each row's first K predictors, (rows, K, K), if θ's is RRᵀ."""
        Q = np.empty((len(X), K, K))
        for rows, part in X.chunks(K * row_width(root)):
            G = [self.jacobian(part, c) @ root for c in np.eye(K)]
            for k in range(K):
                for j in range(k + 1):
                    Q[rows, k, j] = Q[rows, j, k] = row_dots(G[k], G[j])
        return Q

    def _mixing(self, F: Array, G: Array, upper: bool) -> tuple[Array, Array, Array]:
        """Return the non-zero entries (i, j) of FᵀWG, and how they combine the rows of W."""
        k, l = self.pairs  # noqa: E741
        M = (
            F[k][:, :, None] * G[l][:, None]
            + (F[l] * (k != l)[:, None])[:, :, None] * G[k][:, None]
        )
        i, j = np.nonzero(np.triu(M.any(axis=0)) if upper else M.any(axis=0))
        return i, j, M[:, i, j].T

    @cached_property
    def _slope_pairs(self) -> tuple[Array, Array, Array | None]:
        L = self.loadings.slopes
        return (*self.pairs, None) if self._is_direct else self._mixing(L, L, upper=True)

    @cached_property
    def _cross_pairs(self) -> tuple[Array, Array, Array]:
        return self._mixing(self.loadings.slopes, self.loadings.constants, upper=False)

    @property
    def grams(self) -> int:
        """The number of products XᵀWX in one information matrix."""
        return len(self._slope_pairs[0])

    def score_sums(self, X: Design, u: Array) -> tuple[Any, ...]:
        """Return a block's share of (∂η/∂θ)ᵀu, for `score`. ``u`` may be a stack."""
        if self._is_direct:
            return X.tdot(u.reshape(-1, len(X))), None
        return X.tdot((self.loadings.slopes.T @ u).reshape(-1, len(X))), u.sum(axis=-1)

    def score(self, sums: tuple[Any, ...], shape: tuple[int, ...] = ()) -> Array:
        """Finish the sum of `score_sums`."""
        g = self.layout.collect(sums[0]).reshape(*shape, self.grid.size)
        if sums[1] is not None:
            g = np.concatenate([g, sums[1] @ self.loadings.constants], axis=-1)
        return g if self.tie is None else g @ self.tie

    def information_sums(self, X: Design, W: Array, rough: bool = False) -> tuple[Any, ...]:
        """Return a block's share of (∂η/∂θ)ᵀW(∂η/∂θ), for `information`."""
        if self._is_direct:
            return X.gram(W, rough), None, W.sum(axis=1)
        mixed = self._cross_pairs[2] @ W
        cross = X.tdot(mixed) if mixed.any() else None
        return X.gram(self._slope_pairs[2] @ W, rough), cross, W.sum(axis=1)

    def information(self, sums: tuple[Any, ...]) -> Matrix:
        """Finish the sum of `information_sums`."""
        (J, p), A = self.grid.shape, self.loadings.constants
        H = self.layout.assemble(sums[0], 0)
        if J > 1:
            zero = np.zeros((p, p)) if isinstance(H, np.ndarray) else sparse.coo_array((p, p))
            blocks = [[zero] * J for _ in range(J)]
            for s, (i, j) in enumerate(zip(*self._slope_pairs[:2], strict=True)):
                blocks[i][j] = blocks[j][i] = self.layout.assemble(sums[0], s) if s else H
            H = join(blocks)
        if A.size:
            cross, W = np.zeros((A.shape[1], J, p)), np.zeros((len(A), len(A)))
            if sums[1] is not None:
                cross[self._cross_pairs[1], self._cross_pairs[0]] = self.layout.collect(sums[1])
            W[self.pairs] = W[self.pairs[::-1]] = sums[2]
            side = cross.reshape(len(cross), J * p)
            H = join([[H, side.T], [side, A.T @ W @ A]])
        return H if self.tie is None else self.tie.T @ H @ self.tie

    def with_grid(self, layout: Layout, grid: Array) -> tuple["Predictor", Array]:
        """Return the predictor with B's entries given anew, and the parameters that remain."""
        index = np.append(grid, self.loadings.entries[self.grid.size :])
        kept = np.unique(index[index >= 0])
        loadings = self.loadings._replace(
            entries=np.where(index < 0, -1, np.searchsorted(kept, index))
        )
        return replace(self, layout=layout, loadings=loadings), kept
