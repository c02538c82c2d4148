"""The loss as a function of the parameters. Each block yields a quadratic, and quadratics add."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from glmstats.arrays import Array, Information, Matrix, dense
from glmstats.data.sources import Block, Source
from glmstats.families.base import BaseFamily, RowTerms
from glmstats.lazy import cached_property
from glmstats.solver.predictor import Bound, Predictor


class Quadratic(NamedTuple):
    """The loss at a point, minus its gradient, and perhaps its curvature."""

    loss: float
    score: Array
    information: Matrix = None
    mass: float = 0.0  # the sum of the rows' weights in the information


class Penalty(Protocol):
    """Something added to the loss.

    Attributes
    ----------
    has_loss : bool
        False for an adjustment to the score that is not the gradient of anything.
    has_curvature : bool
        False if the information that it returns leaves out its own.
    """

    @property
    def has_loss(self) -> bool: ...
    @property
    def has_curvature(self) -> bool: ...

    def __call__(self, f: "Objective", theta: Array, information: Information | None) -> Quadratic:
        """Return the penalised quadratic in θ, building on ``f.likelihood``."""


@dataclass(frozen=True)
class Ridge:
    """The penalty ½ Σ kⱼ (θⱼ − centreⱼ)²."""

    k: Array
    centre: Array | float = 0.0
    has_loss: bool = True
    has_curvature: bool = True

    def __call__(self, f: "Objective", theta: Array, information: Information | None) -> Quadratic:
        loss, score, H, mass = f.likelihood(theta, information)
        pull = self.k * (theta - self.centre)
        H = None if H is None else add_diagonal(H, self.k)
        return Quadratic(loss + float(pull @ (theta - self.centre)) / 2, score - pull, H, mass)


def add_diagonal(H: Matrix, d: Array) -> Matrix:
    """Return H + diag(d)."""
    return H + (np.diag(d) if isinstance(H, np.ndarray) else sparse.diags_array(d))


@dataclass(frozen=True)
class Objective:
    """Half the deviance, as a function of free coordinates x, where θ = origin + basis · x.

    Attributes
    ----------
    n : float
        The number of observations, counting frequencies; ``rows`` does not count them.
    eta0 : ndarray
        A valid η that suits all rows.
    scale : ndarray
        The typical size of what each parameter multiplies.
    offset_size : float
        The typical size of the offset, which limits how finely η can be resolved.
    cancelled : ndarray, optional
        Where a parameter's column is a residual, the typical size of the terms that cancel in it.
    peaks : ndarray, optional
        A bound on the size of what each parameter multiplies.
    rough : bool
        Whether the information may be in single precision, as it may if it only steers a step.
    """

    source: Source[Block]
    family: BaseFamily
    predictor: Predictor
    n: float
    rows: int
    eta0: Array
    scale: Array
    offset_size: float = 0.0
    origin: Array | None = None
    basis: Matrix | None = None
    penalty: Penalty | None = None
    cancelled: Array = None
    peaks: Array = None
    rough: bool = False

    @property
    def size(self) -> int:
        """The number of free coordinates."""
        return self.predictor.size if self.basis is None else int(self.basis.shape[1])

    @cached_property
    def unit(self) -> float:
        """A change in η that matters."""
        return self.family.unit or float(abs(self.eta0[0])) or 1.0

    @cached_property
    def is_walled(self) -> bool:
        return self.family.is_walled

    @cached_property
    def x_scale(self) -> Array:
        """`scale`, for the free coordinates."""
        return self.scale if self.basis is None else abs(self.basis).T @ self.scale

    @cached_property
    def cost(self) -> float:
        """Roughly how many score-only passes one pass with the information is worth."""
        if self.source.streams:  # reading the rows outweighs any arithmetic
            return 0.0
        layout, J = self.predictor.layout, len(self.predictor.grid)
        return 1.5 + self.predictor.grams / J * (layout.n_dense / 25 + 0.6 * len(layout.codings))

    def direction(self, d: Array) -> Array:
        """Map a change in x, or several as columns, to a change in θ."""
        return d if self.basis is None else self.basis @ d

    def shift(self, d: Array, exact: bool = False) -> float:
        """Gauge the relative change in any row's weight that a small change in x makes."""
        # That is about the change in η, unless η has units or may come near a wall.
        if (
            self.peaks is None
            or not self.family.unit
            or (self.is_walled and self.family.can_be_level)
        ):
            return np.inf
        if not exact:
            # One column can move a row by its own bound, but many do not peak in the same row.
            moves = np.abs(self.direction(d)) * self.peaks
            return float(max(moves.max(initial=0), moves.sum() / 6))
        predictor, bound = self.predictor, self.predictor.bind(self.direction(d))
        return float(max(self.source.sum(lambda b: [np.abs(predictor.eta(b.X, bound)).max()])))

    def theta(self, x: Array) -> Array:
        """Map x to θ."""
        return x if self.basis is None else self.origin + self.basis @ x

    def coordinates(self, theta: Array) -> Array:
        """Map θ, which meets any restrictions, back to x."""
        if self.basis is None:
            return theta
        gap = (theta - self.origin) * self.scale
        return np.linalg.lstsq(dense(self.basis) * self.scale[:, None], gap)[0]

    def restrict(self, origin: Array, basis: Matrix) -> "Objective":
        """Return the objective on the subspace x = origin + basis · z."""
        return replace(self, origin=self.theta(origin), basis=self.direction(basis))

    def eta(self, block: Block, bound: Bound) -> Array:
        """Return a block's η, exactly on any wall it touches, and at its limit under separation."""
        eta = self.predictor.eta(block.X, bound, block.offset)
        if self.is_walled:
            size = max(self.unit, np.abs(eta[0]).max(initial=0))
            eta = self.family.snap(block.y, eta, 1e-11 * size)
        return eta if block.fate is None else self.family.limit(eta, block.fate)

    def accumulate(
        self, source: Source[Any], rows: Callable[[Any], tuple[Block, RowTerms]]
    ) -> Quadratic:
        """Sum any row terms in η into a quadratic in θ."""
        predictor, rough = self.predictor, self.rough

        def sums(item: Any) -> tuple[Any, ...]:
            block, (loss, u, W) = rows(item)
            if not loss < np.inf:
                return np.inf, None, None
            H = None if W is None else predictor.information_sums(block.X, W, rough)
            return loss, None if u is None else predictor.score_sums(block.X, u), H

        loss, g, H = source.sum(sums)
        if not loss < np.inf:
            return Quadratic(np.inf, np.zeros(predictor.size))
        g = np.zeros(predictor.size) if g is None else predictor.score(g)
        if H is None:
            return Quadratic(loss, g)
        return Quadratic(loss, g, predictor.information(H), float(abs(H[2][0])))

    def likelihood(self, theta: Array, information: Information | None) -> Quadratic:
        """Return the unpenalised quadratic in θ."""
        bound, terms = self.predictor.bind(theta), self.family.terms
        return self.accumulate(
            self.source, lambda b: (b, terms(b.y, self.eta(b, bound), b.weights, information))
        )

    def pull(self, q: Quadratic) -> Quadratic:
        """Turn a quadratic in θ into one in x."""
        if self.basis is None:
            return q
        H = None if q.information is None else self.basis.T @ q.information @ self.basis
        return Quadratic(q.loss, self.basis.T @ q.score, H, q.mass)

    def __call__(self, x: Array, information: Information | None = None) -> Quadratic:
        if self.penalty is not None:
            return self.pull(self.penalty(self, self.theta(x), information))
        return self.pull(self.likelihood(self.theta(x), information))

    def outer(self, c: Array) -> Array:
        """Return the weights Σ ccᵀ at the family's pairs, for ``c`` of shape (R, K, rows)."""
        k, j = self.predictor.pairs
        return sum(row[k] * row[j] for row in c)
