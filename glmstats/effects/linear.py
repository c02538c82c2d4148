"""Linear functions of the parameters, for each row in each of several scenarios.

Changing a variable changes only the columns of X that hold it. So a changed X is a sum of pieces:
the fitted X without those columns, and a stripe for each of them. An array's first axis is the
scenarios and its last the rows, and either has length 1 where the values do not depend on it.
"""

from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse

from glmstats.arrays import Array, Matrix, join, scale_rows
from glmstats.caching import cached_property
from glmstats.data.design import Design, Layout
from glmstats.data.sources import Block
from glmstats.fitted.fitted_model import FittedModel
from glmstats.inference.prediction import Predictions
from glmstats.model.parameters import CONSTANT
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
        return (table * self.value).swapaxes(0, 1)

    def add_tdot(self, U: Array, out: Array) -> None:
        value, cell = self.value[:, None], self.cell[:, None]
        if self.coding is None or cell.shape[-1] == 1:
            U = U.sum(axis=-1) * value[..., 0] if value.shape[-1] == 1 else np.vecdot(U, value)
            if self.coding is None:
                out[..., self.position[0]] += U
                return
            U = U[..., None]
        else:
            U = U * value
        (S, R, _), cells = out.shape, self.coding.shape[0]
        index = np.arange(0, S * R * cells, cells).reshape(S, R, 1) + cell
        sums = np.bincount(index.ravel(), np.broadcast_to(U, index.shape).ravel(), S * R * cells)
        out[..., self.position] += (sums.reshape(S * R, cells) @ self.coding).reshape(S, R, -1)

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
        return self.X.dot(self.X.layout.spread(B * self.kept))[None]

    def add_tdot(self, U: Array, out: Array) -> None:
        sums = self.X.layout.collect(self.X.tdot(U.reshape(-1, len(self.X))))
        out += sums.reshape(*U.shape[:2], -1) * self.kept

    def magnitude(self, B: Array) -> Array:
        return self.X.magnitude(B * self.kept)[None]

    def matrix(self, shape: tuple[int, int], at: tuple[Array, ...], p: int) -> Matrix:
        return sparse.csr_array(self.X.take(at[1]).matrix()) @ sparse.diags_array(self.kept)


class Theta:
    """The fitted θ, with its map to η for an X whose columns are in order. It holds no rows."""

    def __init__(self, fit: FittedModel) -> None:
        self.predictions, self.family, self.location = Predictions.of(fit), fit.family, fit.location
        p = len(fit.spec.encoder.names)
        self.predictor = Predictor(Layout(np.arange(p), p), fit.spec.reported, fit.family.pairs)
        self.has_column = fit.spec.reported.column != CONSTANT
        self.is_determined = self.location.null is None and self.location.cone is None

    @cached_property
    def probe(self) -> tuple[Array, Array]:
        """A direction that aliasing or separation leaves loose, and the size of its terms.

        It is a general one, so that whatever moves along any of them moves along this.
        """
        null, cone = self.location.null, self.location.cone
        loose = join([[N for N in (null, None if cone is None else cone.null) if N is not None]])
        z = np.random.default_rng(0).uniform(1, 2, loose.shape[1])
        return loose @ z, abs(loose) @ z


@dataclass(frozen=True)
class Linear:
    """X in each scenario or, if ``is_slope``, its derivative in a variable; and the η of that.

    To the `Predictor` it is a stack of matrices, one for each scenario.
    """

    theta: Theta
    pieces: list[Stripe | Rest]
    offset: Array | None
    shape: tuple[int, int]
    is_slope: bool = False

    def __len__(self) -> int:
        return self.shape[1]

    def _sum(self, parts: list[Array], width: int) -> Array:
        """Add up the pieces' products, smallest first, since only the last sums need every row."""
        total = reduce(np.add, sorted(parts, key=np.size)) if parts else np.zeros(1)
        full = self.shape[0], width, len(self)
        return total if total.shape == full else np.full(full, total)

    def dot(self, spread: tuple[Array, Array | None]) -> Array:
        return self._sum([piece.dot(spread[0]) for piece in self.pieces], len(spread[0]))

    def magnitude(self, B: Array) -> Array:
        return self._sum([piece.magnitude(B) for piece in self.pieces], len(B))

    def tdot(self, U: Array) -> tuple[Array, None]:
        U = U.reshape(self.shape[0], -1, len(self))
        out = np.zeros((*U.shape[:2], self.theta.predictor.layout.size))
        for piece in self.pieces:
            piece.add_tdot(U, out)
        return out.reshape(-1, out.shape[-1]), None

    def _in_play(self, theta: Array) -> Array:
        """Put zeros for the parameters that are not in a slope, because they multiply no column."""
        return theta * self.theta.has_column if self.is_slope else theta

    def at(self, theta: Array) -> Array:
        """Return η, of shape (K, scenarios × rows), at a finite θ."""
        predictor, offset = self.theta.predictor, self.offset
        prepared = predictor.prepare(self._in_play(theta))
        eta = predictor.with_offsets(self, prepared, None if offset is None else offset[:, None])
        return eta.swapaxes(0, 1).reshape(eta.shape[1], -1)

    @cached_property
    def value(self) -> Array:
        """η at the fit's own finite θ."""
        return self.at(self.theta.location.point)

    def gradient(self, U: Array) -> Array:
        """Return ∂ Σ uᵀη / ∂θ, (scenarios, M, θ), for U of shape (M, K, scenarios, rows)."""
        predictor, u = self.theta.predictor, U.transpose(2, 0, 1, 3)
        return self._in_play(predictor.score(predictor.score_sums(self, u), u.shape[:2]))

    def pooled(self, w: Array) -> "Linear":
        """Return the sum over the rows with weights ``w``, as a single row."""
        S, X = self.shape[0], self.tdot(np.broadcast_to(w, self.shape))[0]
        stripe = Stripe(np.arange(X.shape[1]), np.ones((1, 1)), X, np.arange(S)[:, None])
        offset = None if self.offset is None else (self.offset * w).sum(axis=-1, keepdims=True)
        return replace(self, pieces=[stripe], offset=offset, shape=(S, 1))

    def doubtful(self) -> tuple[Array, Design] | None:
        """Return any flattened rows that move along a loose direction, and their X written out."""
        if self.theta.is_determined:
            return None
        predictor, (direction, size) = self.theta.predictor, map(self._in_play, self.theta.probe)
        change, p = predictor.change(self, predictor.prepare(direction)), predictor.layout.size
        moves = np.abs(change) > 1e-12 * predictor.magnitude(self, size)
        if not len(rows := np.flatnonzero(moves.any(axis=1))):
            return None
        at = np.unravel_index(rows, self.shape)
        X = sum(piece.matrix(self.shape, at, p) for piece in self.pieces)
        layout = Layout(np.arange(p), 0, (sparse.eye_array(p, format="csr"),), ("written out",))
        return rows, Design(layout, np.empty((0, len(rows))), X)

    def limit(self) -> Array:
        """Return an η that gives the limiting means, or NaN where there are none."""
        if (doubtful := self.doubtful()) is None:
            return self.value
        (rows, X), eta, offset = doubtful, self.value.copy(), self.offset
        offset = None if offset is None else np.broadcast_to(offset, self.shape).flat[rows]
        eta[:, rows] = self.theta.predictions.eta(Block(X, offset=offset))
        return eta
