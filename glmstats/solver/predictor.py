"""The linear map from the parameters θ to the linear predictors η, and its transpose.

η = L · BXᵀ + A · a + offsets. B has a row for each set of slopes, and a holds the constants. Their
entries are parameters, which may be shared, or are held at zero. So one class serves Xβ, the
multinomial's XB, the ordinal cut − Xβ and any tuple of equations, and no other knows B and a.
The equations share one X, in which a column that several of them use stands once.
"""

import math
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from glmstats.arrays import Array, Computed, Matrix, compact, join, row_dots, row_width, scale_rows
from glmstats.caching import cached_property
from glmstats.data.design import Design, Layout
from glmstats.data.sources import Block
from glmstats.families.equation import Equation
from glmstats.formula.structure import MEAN, RightSide
from glmstats.model.parameters import ALL, CONSTANT, CUT, INTERCEPT, SLOPE, Parameters


class Products(Protocol):
    """An X that is known only by its products, as in `Design`. It may be a stack of several."""

    def __len__(self) -> int: ...

    def dot(self, spread: tuple[Array, Array | None]) -> Array: ...

    def tdot(self, U: Array) -> tuple[Array, Array | None]: ...

    def magnitude(self, B: Array) -> Array: ...


class Prepared(NamedTuple):
    """Parameters, or a stack of them, in the form that a block multiplies."""

    spread: tuple[Array, Array | None]
    constant: Array | None
    shape: tuple[int, ...]


class _Loadings(NamedTuple):
    L: Array
    A: Array
    entries: Array  # the parameter behind each entry of B, row by row, and then of a; or −1
    fixed: Array | None  # a later equation's offset is a column of X, with a 1 here in B


def _loadings(table: Parameters, spans: list[slice], p: int) -> _Loadings:
    """Lay out the parameters of a table, whose equations have these spans of η."""
    identity, is_constant = np.eye(spans[-1].stop), table.column == CONSTANT
    L, grids, fixed = [], [], []
    for e, (equation, side) in enumerate(zip(table.equations, table.sides, strict=True)):
        if side is None:
            continue
        own, unit = np.flatnonzero((table.equation == e) & ~is_constant), identity[:, spans[e]]
        k, j = table.predictor[own], table.column[own]
        if equation.size > 1 and not (k != ALL).any():  # one set of slopes serves all predictors
            unit = unit.sum(axis=1, keepdims=True)
        grid = np.full((unit.shape[1], p), -1)
        grid[:, j] = own
        if len(grid) > 1:
            grid[k[k != ALL], j[k != ALL]] = own[k != ALL]
        L.append(-unit if equation.cuts else unit)
        fixed += [side.offsets] * len(grid)
        grids.append(grid.ravel())
    constants = np.flatnonzero(is_constant)
    rows = [spans[table.equation[i]].start + max(table.predictor[i], 0) for i in constants]
    ones = np.array([np.bincount(at, minlength=p) for at in fixed]) if any(fixed) else None
    return _Loadings(np.hstack(L), identity[:, rows], np.concatenate([*grids, constants]), ones)


@dataclass(frozen=True)
class Predictor:
    """θ → η for one layout of X.

    Attributes
    ----------
    pairs : tuple of ndarray
        The entries (k, l) at which the family gives a row's information.
    """

    layout: Layout
    parameters: Parameters
    pairs: tuple[Array, Array]

    @staticmethod
    def plain(layout: Layout) -> "Predictor":
        """Return the map θ → Xθ."""
        zero, side = np.zeros(1, dtype=int), RightSide(np.arange(layout.size))
        table = Parameters.of((Equation(),), {MEAN: side}, [""] * layout.size)
        return Predictor(layout, table, (zero, zero))

    @cached_property
    def size(self) -> int:
        """The number of parameters."""
        return len(self.parameters)

    @cached_property
    def spans(self) -> list[slice]:
        """Where each equation's linear predictors are in η."""
        ends = accumulate((equation.size for equation in self.parameters.equations), initial=0)
        return [slice(*span) for span in pairwise(ends)]

    @cached_property
    def _loadings(self) -> _Loadings:
        return _loadings(self.parameters, self.spans, self.layout.size)

    @property
    def L(self) -> Array:
        """The direction in which each set of slopes moves η, as columns."""
        return self._loadings.L

    @property
    def A(self) -> Array:
        """The direction in which each constant moves η, as columns."""
        return self._loadings.A

    @cached_property
    def offset_loading(self) -> Array:
        """The direction in which the first equation's offset moves η."""
        loading = np.zeros(len(self.L))
        loading[self.spans[0]] = -1.0 if self.parameters.equations[0].cuts else 1.0
        return loading

    @cached_property
    def _B_shape(self) -> tuple[int, int]:
        return self.L.shape[1], self.layout.size

    @cached_property
    def _is_direct(self) -> bool:
        """Whether η is BXᵀ itself: there are no constants, and no predictors share their slopes."""
        return not self.A.size and len(self.L) == self.L.shape[1]

    @cached_property
    def _expansion(self) -> Matrix | None:
        """The matrix from θ to the entries of B and a, or None for the identity."""
        index = self._loadings.entries
        if len(index) == self.size and (index == np.arange(self.size)).all():
            return None
        if len(index) <= 256:
            return (index[:, None] == np.arange(self.size)).astype(float)
        at = np.flatnonzero(index >= 0)
        return compact(
            sparse.csr_array((np.ones(len(at)), (at, index[at])), (len(index), self.size))
        )

    def unpack(self, theta: Array) -> tuple[Array, Array]:
        """Return B and a. For several θ as rows, their B are stacked."""
        raw, (J, p) = (
            theta if self._expansion is None else (self._expansion @ theta.T).T,
            self._B_shape,
        )
        copies = 1 if theta.ndim == 1 else len(theta)
        return raw[..., : J * p].reshape(copies * J, p), raw[..., J * p :]

    def pack(self, in_B: Array, in_a: Array | None = None) -> Computed:
        """Turn gradients in the entries of B, flattened, and of a into gradients in θ."""
        g = in_B if in_a is None else np.concatenate([in_B, in_a], axis=-1)
        if self._expansion is None:
            return g
        return (g.reshape(-1, g.shape[-1]) @ self._expansion).reshape(*g.shape[:-1], self.size)

    def prepare(self, theta: Array) -> Prepared:
        """Prepare θ, or several as rows, for `eta` and `change`."""
        B, a = self.unpack(theta)
        constant = None if self._is_direct else (a @ self.A.T)[..., None]
        return Prepared(self.layout.spread(B), constant, theta.shape[:-1])

    def change(self, X: Products, prepared: Prepared) -> Array:
        """Return the change in η, (K, rows), that a change in θ makes; or a stack of them."""
        eta = X.dot(prepared.spread)
        if prepared.shape:
            eta = eta.reshape(*prepared.shape, self._B_shape[0], len(X))
        if not self._is_direct:
            eta = self.L * eta if self._B_shape[0] == 1 else self.L @ eta
            eta += prepared.constant
        return eta

    def eta(self, block: Block, prepared: Prepared) -> Array:
        """Return a block's η, with its offsets."""
        return self.with_offsets(block.X, prepared, block.offset)

    def with_offsets(self, X: Products, prepared: Prepared, offset: Array | None) -> Array:
        """Return η, given the first equation's offset. Those of the others are columns of X."""
        eta = self.change(X, prepared)
        if offset is not None:
            eta[..., self.spans[0], :] += offset if self.offset_loading[0] > 0 else -offset
        if (fixed := self._loadings.fixed) is not None:
            eta += self.L @ X.dot(self.layout.spread(fixed))
        return eta

    def magnitude(self, X: Products, theta: Array) -> Computed:
        """Return the size of the terms that add up to η."""
        B, a = self.unpack(np.abs(theta))
        return np.abs(self.L) @ X.magnitude(B) + (self.A @ a)[:, None]

    def jacobian(self, X: Design, c: Array, constants: bool = True) -> Matrix:
        """Return ∂(cᵀη)/∂θ, a row for each row of X. ``c`` is (K,) or (K, rows); K may be short.

        Without the ``constants``, X can be a difference or a derivative of rows.
        """
        c = np.broadcast_to(c.reshape(len(c), -1), (len(c), len(X)))
        L, A, M = self.L[: len(c)], self.A[: len(c)] * constants, X.matrix()
        parts = [scale_rows(M, s) for s in L.T @ c] + [c.T @ A] * (A.size > 0)
        J = parts[0] if len(parts) == 1 else join([parts])
        return J if self._expansion is None else J @ self._expansion

    def directions(self, equation: int | None = None) -> Array:
        """Return, as rows, the directions in which a column of X can move η, or one equation's."""
        L = self.L.T
        return L if equation is None else L[L[:, self.spans[equation]].any(axis=1)]

    def slopes(self, theta: Array, columns: Array) -> Array:
        """Return how far each of some columns of X moves η along each of the `directions`."""
        B, fixed = self.unpack(theta)[0], self._loadings.fixed
        return (B if fixed is None else B + fixed)[:, columns].T

    def slope_gradient(self, columns: Array, c: Array) -> Array:
        """Return the gradient in θ of c times each column's `slopes`; c is (columns, any, J)."""
        V, (_, M, J) = len(columns), c.shape
        in_B = np.zeros((V, M, J, self.layout.size))
        in_B[np.arange(V), :, :, columns] = c
        return self.pack(in_B.reshape(V, M, -1), np.zeros((V, M, self.A.shape[1])))

    def along_columns(self, V: Matrix, equation: int, predictor: Array | int = ALL) -> Matrix:
        """Return the changes in θ that add each column of XV to an equation's xβ.

        ``predictor`` says, for each column, which of the equation's linear predictors changes.
        """
        table = self.parameters
        own, side = np.flatnonzero(table.equation == equation), table.sides[equation]
        assert side is not None
        # Cut points take over what falls on the intercept, and xβ is subtracted from them.
        is_cut = table.role[own] == CUT
        M = sparse.csr_array(V)[np.where(is_cut, side.columns[0], table.column[own])].tocoo()
        k = np.broadcast_to(predictor, V.shape[1])[M.col]
        applies = (k == ALL) | (k == table.predictor[own][M.row])
        values = np.where(is_cut[M.row], -M.data, M.data)[applies]
        at = own[M.row[applies]], M.col[applies]
        return sparse.csc_array((values, at), (self.size, V.shape[1]))

    def constant(self, eta: Array, offset: float) -> Array | None:
        """Return the θ that gives this η at this offset, if each equation has a constant for it."""
        table, target = self.parameters, eta - self.offset_loading * offset
        if any(side is not None and side.intercept is None for side in table.sides):
            return None
        theta = np.zeros(self.size)
        for i in np.flatnonzero(table.role != SLOPE).tolist():
            e = table.equation[i]
            side, k = table.sides[e], self.spans[e].start + max(table.predictor[i], 0)
            has_column = table.role[i] == INTERCEPT and side is not None and side.intercept
            theta[i] = target[k] / (has_column[1] if has_column else 1.0)
        return theta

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
        L = self.L
        return (*self.pairs, None) if self._is_direct else self._mixing(L, L, upper=True)

    @cached_property
    def _cross_pairs(self) -> tuple[Array, Array, Array]:
        return self._mixing(self.L, self.A, upper=False)

    @property
    def grams(self) -> float:
        """The number of products XᵀWX in an information matrix, for each Xᵀu in a score."""
        return len(self._slope_pairs[0]) / self._B_shape[0]

    def score_sums(self, X: Products, u: Array) -> tuple[Any, ...]:
        """Return a block's share of (∂η/∂θ)ᵀu, for `score`. ``u`` may be a stack."""
        if self._is_direct:
            return X.tdot(u.reshape(-1, len(X))), None
        return X.tdot((self.L.T @ u).reshape(-1, len(X))), u.sum(axis=-1)

    def score(self, sums: tuple[Any, ...], shape: tuple[int, ...] = ()) -> Array:
        """Finish the sum of `score_sums`."""
        g = self.layout.collect(sums[0]).reshape(*shape, math.prod(self._B_shape))
        return self.pack(g, None if sums[1] is None else sums[1] @ self.A)

    def information_sums(self, X: Design, W: Array, single: bool = False) -> tuple[Any, ...]:
        """Return a block's share of (∂η/∂θ)ᵀW(∂η/∂θ), for `information`."""
        if self._is_direct:
            return X.gram(W, single), None, W.sum(axis=1)
        mixed = self._cross_pairs[2] @ W
        cross = X.tdot(mixed) if mixed.any() else None
        return X.gram(self._slope_pairs[2] @ W, single), cross, W.sum(axis=1)

    def information(self, sums: tuple[Any, ...]) -> Matrix:
        """Finish the sum of `information_sums`."""
        (J, p), A = self._B_shape, self.A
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
        return H if self._expansion is None else self._expansion.T @ H @ self._expansion
