"""Linear functions of the parameters, for each row in each of several scenarios.

Changing a variable changes only the columns of X that hold it. So a changed X is a sum of pieces:
the fitted X without those columns, and a stripe for each of them. The last two axes of an array
are the scenarios and the rows, and either has length 1 where the values do not depend on it.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from glmstats.arrays import Array, Matrix, join, scale_rows
from glmstats.caching import cached_property
from glmstats.data.design import Design, Layout
from glmstats.data.sources import Block
from glmstats.fitted.fitted_model import FittedModel
from glmstats.inference.prediction import Predictions
from glmstats.solver.predictor import Predictor


class Stripe(NamedTuple):
    """The columns ``position`` of X: ``value``, times the row ``cell`` of any ``coding``."""

    position: Array
    value: Array
    coding: Matrix | None = None
    cell: Array = np.zeros((1, 1), dtype=int)

    def dot(self, B: Array) -> Array:
        b = B[:, self.position]
        table = b[..., None] if self.coding is None else (self.coding @ b.T).T[:, self.cell]
        return table * self.value

    def add_tdot(self, U: Array, out: Array) -> None:
        if self.coding is None or self.cell.shape[-1] == 1:
            one = self.value.shape[-1] == 1
            U = U.sum(axis=-1) * self.value[:, 0] if one else np.vecdot(U, self.value)
            if self.coding is None:
                out[..., self.position[0]] += U
                return
            U = U[..., None]
        else:
            U = U * self.value
        (R, S, _), cells = out.shape, self.coding.shape[0]
        index = np.arange(0, R * S * cells, cells).reshape(R, S, 1) + self.cell
        sums = np.bincount(index.ravel(), np.broadcast_to(U, index.shape).ravel(), R * S * cells)
        out[..., self.position] += (sums.reshape(R * S, cells) @ self.coding).reshape(R, S, -1)

    def magnitude(self, B: Array) -> Array:
        coding = None if self.coding is None else abs(self.coding)
        return self._replace(value=np.abs(self.value), coding=coding).dot(B)

    def matrix(self, shape: tuple[int, int], at: tuple[Array, ...], p: int) -> Matrix:
        value = np.broadcast_to(self.value, shape)[at]
        if self.coding is None:
            M = sparse.coo_array(value[:, None])
        else:
            rows = sparse.csr_array(self.coding)[np.broadcast_to(self.cell, shape)[at]]
            M = scale_rows(rows, value).tocoo()
        return sparse.csr_array((M.data, (M.row, self.position[M.col])), (len(value), p))


class Rest(NamedTuple):
    """The fitted X, with zeros in the columns that are not ``kept``."""

    X: Design
    kept: Array

    def dot(self, B: Array) -> Array:
        return self.X.dot(self.X.layout.spread(B * self.kept))[:, None]

    def add_tdot(self, U: Array, out: Array) -> None:
        sums = self.X.layout.collect(self.X.tdot(U.reshape(-1, len(self.X))))
        out += sums.reshape(*U.shape[:2], -1) * self.kept

    def magnitude(self, B: Array) -> Array:
        return self.X.magnitude(B * self.kept)[:, None]

    def matrix(self, shape: tuple[int, int], at: tuple[Array, ...], p: int) -> Matrix:
        return sparse.csr_array(self.X.take(at[1]).matrix()) @ sparse.diags_array(self.kept)


class Slopes:
    """The fitted θ, as the B and a of the `Predictor`. It holds no rows."""

    def __init__(self, fit: FittedModel) -> None:
        self.predictions, self.family, self.location = Predictions.of(fit), fit.family, fit.location
        p = len(fit.spec.encoder.names)
        self.predictor = Predictor(Layout(np.arange(p), p), fit.spec.reported, fit.family.pairs)
        self.L, self.A, self.o = self.predictor.L, self.predictor.A, self.predictor.offset_loading
        B, a = self.predictor.unpack(self.location.point)
        self.B, self.constant = B + self.predictor.fixed, self.A @ a
        self.is_determined = self.location.null is None and self.location.cone is None

    @cached_property
    def loose(self) -> Matrix:
        """The directions in θ that aliasing or separation leaves without a finite value."""
        null, cone = self.location.null, self.location.cone
        return join([[N for N in (null, None if cone is None else cone.null) if N is not None]])

    @cached_property
    def probe(self) -> tuple[Array, Array]:
        """A general direction among the loose ones, and the size of the terms that make it."""
        z = np.random.default_rng(0).uniform(1, 2, self.loose.shape[1])
        return self.loose @ z, abs(self.loose) @ z


def mix(M: Array, Z: Array) -> Array:
    """Apply a matrix along the first axis."""
    if M.shape == (1, 1):
        return Z if M[0, 0] == 1 else M[0, 0] * Z
    return (M @ Z.reshape(len(Z), -1)).reshape(len(M), *Z.shape[1:])


@dataclass(frozen=True)
class Linear:
    """η in some scenarios and rows or, if ``is_slope``, its derivative in a variable."""

    theta: Slopes
    pieces: list[Stripe | Rest]
    offset: Array | None
    shape: tuple[int, int]
    is_slope: bool = False

    @cached_property
    def value(self) -> Array:
        """The value at the finite point θ, of shape (K, scenarios, rows) or broadcast to it."""
        theta, parts = self.theta, sorted((p.dot(self.theta.B) for p in self.pieces), key=np.size)
        eta = mix(theta.L, sum(parts[1:], parts[0]) if parts else np.zeros((len(theta.B), 1, 1)))
        if theta.A.size and not self.is_slope:
            eta = eta + theta.constant[:, None, None]
        if self.offset is not None:
            eta = eta + theta.o[:, None, None] * self.offset
        full = (len(eta), *self.shape)
        return eta if eta.shape == full else np.broadcast_to(eta, full)

    def tdot(self, U: Array) -> Array:
        """Return UX in each scenario, of shape (len(U), scenarios, columns)."""
        out = np.zeros((len(U), self.shape[0], self.theta.B.shape[1]))
        for piece in self.pieces:
            piece.add_tdot(U, out)
        return out

    def gradient(self, U: Array) -> Array:
        """Return ∂ Σ uᵀη / ∂θ, (scenarios, M, θ), for U of shape (M, K, scenarios, rows)."""
        theta, (M, _, S, n) = self.theta, U.shape
        V = mix(theta.L.T, U.swapaxes(0, 1))
        in_B = self.tdot(V.reshape(-1, S, n)).reshape(len(V), M, S, -1).transpose(2, 1, 0, 3)
        in_a = np.zeros((S, M, theta.A.shape[1]))
        if in_a.size and not self.is_slope:
            in_a = U.sum(axis=-1).transpose(2, 0, 1) @ theta.A
        return theta.predictor.pack(in_B.reshape(S, M, -1), in_a)

    def pooled(self, w: Array) -> "Linear":
        """Return the sum over the rows with weights ``w``, as a single row."""
        S, X = self.shape[0], self.tdot(w[None, None])[0]
        stripe = Stripe(np.arange(X.shape[1]), np.ones((1, 1)), X, np.arange(S)[:, None])
        offset = None if self.offset is None else (self.offset * w).sum(axis=-1, keepdims=True)
        return replace(self, pieces=[stripe], offset=offset, shape=(S, 1))

    def doubtful(self) -> tuple[Array, Design | None]:
        """Return the flattened rows that move along a loose direction, and their X written out."""
        theta, p = self.theta, self.theta.B.shape[1]
        (B, a), (size_B, size_a) = map(theta.predictor.unpack, theta.probe)
        zero, A = np.zeros((len(B), *self.shape)), theta.A * (not self.is_slope)
        change = mix(theta.L, sum((piece.dot(B) for piece in self.pieces), zero))
        size = mix(np.abs(theta.L), sum((piece.magnitude(size_B) for piece in self.pieces), zero))
        change, size = change.T + A @ a, size.T + np.abs(A) @ size_a
        rows = np.flatnonzero((np.abs(change) > 1e-12 * size).any(axis=-1).T)
        if not len(rows):
            return rows, None
        at = np.unravel_index(rows, self.shape)
        X = sum(piece.matrix(self.shape, at, p) for piece in self.pieces)
        layout = Layout(np.arange(p), 0, (sparse.eye_array(p, format="csr"),), ("written out",))
        return rows, Design(layout, np.empty((0, len(rows))), X)

    def limit(self) -> Array:
        """Return an η, flattened, that gives the limiting means, or NaN where there are none."""
        eta = self.value.reshape(len(self.value), -1)
        rows, X = (None, None) if self.theta.is_determined else self.doubtful()
        if X is None or rows is None:
            return eta
        offset = (
            None if self.offset is None else np.broadcast_to(self.offset, self.shape).flat[rows]
        )
        eta = eta.copy()
        eta[:, rows] = self.theta.predictions.eta(Block(X, offset=offset))
        return eta
