"""The loss as a function of the parameters. Each block yields a quadratic, and quadratics add."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from glmstats.arrays import Array, Computed, Information, Matrix, Numbers, dense
from glmstats.caching import cached_property
from glmstats.data.sources import Block, Source
from glmstats.families.base import BaseFamily, RowTerms
from glmstats.model.parameters import Parameters
from glmstats.model.sample import Sample
from glmstats.solver.penalty import Penalty
from glmstats.solver.predictor import Predictor, Prepared


class Quadratic(NamedTuple):
    """The loss at a point, minus its gradient, and perhaps its curvature."""

    loss: float
    score: Array
    information: Matrix = None
    mass: float = 0.0  # the sum of the rows' weights in the information


class Adjustment(Protocol):
    """A change to the score that depends on the rows, as Firth's does. It has no curvature."""

    @property
    def has_loss(self) -> bool:
        """False if it is not the gradient of anything."""

    def __call__(self, f: "Objective", theta: Array) -> Quadratic:
        """Return the adjusted quadratic in θ, building on ``f.likelihood``."""


@dataclass(frozen=True)
class Objective:
    """Half the deviance and any penalty, as a function of x, where θ = origin + basis · x.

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
    single : bool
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
    mean_offset: float = 0.0
    origin: Array | None = None
    basis: Matrix | None = None
    penalty: Penalty | None = None
    adjustment: Adjustment | None = None
    cancelled: Array | None = None
    peaks: Array | None = None
    single: bool = False

    @property
    def size(self) -> int:
        """The number of free coordinates."""
        return self.predictor.size if self.basis is None else int(self.basis.shape[1])

    @cached_property
    def unit(self) -> float:
        """A change in η that matters."""
        return self.family.link.unit or float(abs(self.eta0[0])) or 1.0

    @cached_property
    def is_bounded(self) -> bool:
        return self.family.is_bounded

    @cached_property
    def x_scale(self) -> Array:
        """`scale`, for the free coordinates."""
        return self.scale if self.basis is None else abs(self.basis).T @ self.scale

    @property
    def column_error(self) -> Numbers:
        """The norm of the terms that cancel in each coordinate's column, if it is a residual."""
        if self.cancelled is None:
            return 0.0
        cancelled = self.cancelled if self.basis is None else abs(self.basis).T @ self.cancelled
        return np.asarray(self.rows**0.5 * cancelled)

    @cached_property
    def l1(self) -> Computed:
        """The strength of the L1 penalty on each free coordinate."""
        l1 = np.zeros(self.predictor.size) if self.penalty is None else self.penalty.l1
        return l1 if self.basis is None else abs(self.basis).T @ l1

    @property
    def has_l1(self) -> bool:
        return self.penalty is not None and self.penalty.has_l1

    @property
    def is_plain(self) -> bool:
        """Whether it is the likelihood alone."""
        return self.penalty is None and self.adjustment is None

    @cached_property
    def can_separate(self) -> bool:
        return self.adjustment is None and self.family.can_separate

    @property
    def shapes(self) -> Array:
        """The positions in θ of any shape parameters."""
        return self.predictor.parameters.shapes

    def family_at(self, theta: Array) -> BaseFamily:
        """Return the family with its shapes fixed as in θ, exactly on any boundary they touch."""
        if not (k := len(self.shapes)):
            return self.family
        eta = np.append(self.eta0[:-k], theta[self.shapes])[:, None]
        return self.family.with_shape(self.family.snap(np.zeros(1), eta, 0.0)[-k:, 0])

    def on(self, source: Source[Block], n: float, rows: int) -> "Objective":
        """Return the same objective on other rows or weights, such as a resample's."""
        return replace(self, source=source, n=n, rows=rows)

    def direction(self, d: Array) -> Array:
        """Map a change in x, or several as columns, to a change in θ."""
        return d if self.basis is None else self.basis @ d

    def theta(self, x: Array) -> Array:
        """Map x to θ."""
        return x if self.basis is None else self.origin + self.basis @ x

    def coordinates(self, theta: Array) -> Computed:
        """Map θ, which meets any restrictions, back to x."""
        if self.basis is None:
            return theta
        gap = (theta - self.origin) * self.scale
        return np.linalg.lstsq(dense(self.basis) * self.scale[:, None], gap)[0]

    def restrict(self, origin: Array, basis: Matrix) -> "Objective":
        """Return the objective on the subspace x = origin + basis · z."""
        return replace(self, origin=self.theta(origin), basis=self.direction(basis))

    def eta(self, block: Block, prepared: Prepared) -> Array:
        """Return a block's η, on any boundary it touches, and at its limit under separation."""
        eta = self.predictor.eta(block, prepared)
        if self.is_bounded:
            size = max(self.unit, np.abs(eta[0]).max(initial=0))
            eta = self.family.snap(block.y, eta, 1e-11 * size)
        return eta if block.divergence is None else self.family.link.limit(eta, block.divergence)

    def accumulate(
        self, source: Source[Any], rows: Callable[[Any], tuple[Block, RowTerms]]
    ) -> Quadratic:
        """Sum any row terms in η into a quadratic in θ."""
        predictor, single = self.predictor, self.single

        def sums(item: Any) -> tuple[Any, ...]:
            block, (loss, u, W) = rows(item)
            if not loss < np.inf:
                return np.inf, None, None
            H = None if W is None else predictor.information_sums(block.X, W, single)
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
        prepared, terms = self.predictor.prepare(theta), self.family.terms
        return self.accumulate(
            self.source, lambda b: (b, terms(b.y, self.eta(b, prepared), b.weights, information))
        )

    def pull(self, q: Quadratic) -> Quadratic:
        """Turn a quadratic in θ into one in x."""
        if self.basis is None:
            return q
        H = None if q.information is None else self.basis.T @ q.information @ self.basis
        return Quadratic(q.loss, self.basis.T @ q.score, H, q.mass)

    def penalised(self, q: Quadratic, theta: Array) -> Quadratic:
        """Add any penalty to a quadratic in θ. Its L1 part is in the loss, but not in the score."""
        if self.penalty is None:
            return q
        value, gradient = self.penalty(theta)
        H = None if q.information is None else q.information + self.penalty.S
        return Quadratic(q.loss + value, q.score - gradient, H, q.mass)

    def __call__(self, x: Array, information: Information | None = None) -> Quadratic:
        theta, adjust = self.theta(x), self.adjustment
        q = self.likelihood(theta, information) if adjust is None else adjust(self, theta)
        return self.pull(self.penalised(q, theta))

    def outer(self, c: Array) -> Computed:
        """Return the weights Σ ccᵀ at the family's pairs, for ``c`` of shape (R, K, rows)."""
        k, j = self.predictor.pairs
        return sum(row[k] * row[j] for row in c)


def objective_for(sample: Sample, family: BaseFamily, parameters: Parameters) -> Objective:
    """Return the likelihood of some rows, in the user's parameters."""
    tally, offsets = sample.tally, sample.offset_sums
    (mean, square), column = offsets / sample.rows, parameters.column
    return Objective(
        sample.source,
        family,
        Predictor(sample.layout, parameters, family.pairs),
        sample.n,
        sample.rows,
        eta0=family.start(tally),
        scale=np.append(np.where(sample.scale > 0, sample.scale, 1.0), 1.0)[column],
        offset_size=square**0.5,
        mean_offset=mean,
        peaks=None if sample.peaks is None else np.append(sample.peaks, 1.0)[column],
    )
