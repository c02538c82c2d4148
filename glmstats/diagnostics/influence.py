"""What deleting one observation would change, by one step of Fisher scoring.

In terms of η, an observation has score u, information W and covariance Q. Deleting it moves the
parameters by H⁻¹Jᵀv, where v = (I − WQ)⁻¹u and J = ∂η/∂θ. With one predictor, WQ is the leverage.
A sampling weight multiplies both u and W, since the row is one observation.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from glmstats.arrays import Array, Computed, Information, Matrix, dense, row_squares, row_width
from glmstats.caching import cached_property
from glmstats.data.sources import Block, Source
from glmstats.diagnostics.observations import (
    places,
    require_interior,
    residual_dispersion,
    sampling_weights,
)
from glmstats.families.base import BaseFamily, Residual
from glmstats.fitted.fit import Fit
from glmstats.fitted.goodness import Goodness
from glmstats.parallel import numerics

_EXACT = 1e-10  # a row with 1 − h below this determines its own fit
_UNSEEN = 1e-10  # a sandwich's variance below this share of its largest is rounding error


def deleted_score(u: Array, WQ: Array) -> Array:
    """Return v = (I − WQ)⁻¹u, or NaN where the row cannot be spared."""
    if len(u) == 1:
        return np.where(1 - WQ[:, 0, 0] > _EXACT, u / (1 - WQ[:, 0, 0]), np.nan)
    rest = np.eye(len(u)) - WQ
    # The eigenvalues of WQ are not negative, so only a trace near 1 or above allows one of 1.
    exact = np.einsum("mkk->m", WQ) > 1 - _EXACT
    exact[exact] = np.linalg.eigvals(rest[exact]).real.min(axis=1) < _EXACT
    rest[exact] = np.eye(len(u))
    return np.where(exact, np.nan, np.linalg.solve(rest, u.T[..., None])[..., 0].T)


@dataclass(frozen=True)
class Deleted:
    """What a block's rows each bear on the fit, at unit dispersion."""

    block: Block
    family: BaseFamily
    eta: Array
    h: Array
    v: Array
    shift: Array  # Qv, the change in the row's own η
    gain: Array  # uᵀQv, over the weight
    weight: Array  # its sampling weight, or 1

    @staticmethod
    def of(
        goodness: Goodness, root: Matrix, kind: Information, sampled: bool, block: Block
    ) -> "Deleted":
        rows, f = goodness.rows, sampling_weights(block, sampled)
        u, Q = rows.score(block)[: rows.K], rows.covariance(block, root)
        W = rows.weight(block, kind) * f[:, None, None]
        WQ = W * Q if rows.K == 1 else W @ Q
        v = deleted_score(u * f, WQ)
        Qv = np.einsum("mkl,lm->km", Q, v)
        h, gain = np.einsum("mkk->m", WQ), (u * Qv).sum(axis=0)
        return Deleted(block, goodness.family, goodness.eta(block), h, v, Qv, gain, f)

    def _residuals(self, kind: Residual) -> Array:
        return self.family.residuals(kind, self.block.y, self.eta) * np.sqrt(self.block.precisions)

    @cached_property
    def pearson(self) -> Computed:
        r = self._residuals("pearson")
        return r if r.ndim == 1 else np.linalg.norm(r, axis=0)

    @cached_property
    def deviance(self) -> Array:
        return self._residuals("deviance")

    @property
    def move(self) -> Computed:
        """vᵀQv, the squared length of the step in the metric of the information."""
        return (self.v * self.shift).sum(axis=0)

    @property
    def inflation(self) -> Array:
        """1 / (1 − h) or, with several predictors, its like in the direction of the residual."""
        if len(self.v) == 1:
            return np.where(np.isnan(self.gain), np.nan, 1 / (1 - self.h))
        # Without deviance residuals this is refused, since Pearson's statistic is then not uᵀW⁻¹u.
        is_exact = (self.deviance == 0) | (self.pearson == 0)
        return 1 + self.gain / np.where(is_exact, 1.0, self.pearson**2)


Measure = Callable[[Deleted], Array]


class _Axes(NamedTuple):
    """The principal axes of a sandwich, as columns of θ that have unit model-based variance."""

    seen: Array
    variances: Array  # the sandwich's, along the axes that it sees
    unseen: Array

    @staticmethod
    def of(fit: Fit, root: Matrix) -> "_Axes":
        assert fit.meat is not None
        R, bread = dense(root), dense(fit.inverse_root(fit.information))
        means = len(R) - len(fit.spec.parameters.shapes)  # a shape comes last
        size = np.sqrt(row_squares(R[:means]))[:, None]
        size[size == 0] = 1.0
        A = bread.T
        if means < len(R) or not np.array_equal(R, bread):  # it may be the other information
            A = np.linalg.lstsq(R[:means] / size, bread[:means] / size)[0] @ bread.T
        values, vectors = np.linalg.eigh(A @ (fit.meat.matrix @ A.T))
        least = _UNSEEN * values.max(initial=0)
        # Crossed clusters can give negative variances, and then no length has a meaning.
        seen = (values > least) & (values.min(initial=0) >= -least)
        return _Axes(R @ vectors[:, seen], values[seen], R @ vectors[:, ~seen])


@dataclass(frozen=True)
class Deletions:
    """The measures of influence. A row with a frequency stands for one of its copies.

    Changes in the estimates are measured by the fit's own covariance, a sandwich if it has one.
    """

    fit: Fit
    kind: Information = "expected"

    @cached_property
    def _root(self) -> Matrix:
        require_interior(self.fit, "A measure of influence")
        return self.fit.inverse_root(self.kind)

    @cached_property
    def _axes(self) -> _Axes:
        with numerics():
            return _Axes.of(self.fit, self._root)

    def _covariance(self, root: Array) -> Measure:
        """Return the covariance of each row's η, (rows, K, K), if that of θ has this root."""
        predictor, K = self.fit.goodness.rows.objective.predictor, self.fit.family.K
        return lambda d: predictor.covariance(d.block.X, root, K)

    @property
    def _of(self) -> Callable[[Block], Deleted]:
        return partial(Deleted.of, self.fit.goodness, self._root, self.kind, self.fit.is_sampled)

    @cached_property
    def source(self) -> Source[Deleted]:
        return self.fit.goodness.rows.objective.source.map(self._of)

    def gather(self, *measures: Measure) -> Array:
        """Bring some measures of all the fitted rows into memory."""
        return np.hstack(self.source.sum(lambda d: [np.array([f(d) for f in measures])]))

    def above(self, level: float) -> list[tuple[float, int]]:
        """Return each Cook's distance above a level, largest first, with its row's place."""
        deleted, cooks = self._of, self.cooks

        def large(block: Block) -> list[tuple[float, int]]:
            rows = np.flatnonzero((D := cooks(deleted(block))) > level)
            return list(zip(D[rows], places(block, rows), strict=True))

        return sorted(self.fit.goodness.rows.objective.source.sum(large), key=lambda row: -row[0])

    @property
    def leverage(self) -> Measure:
        return attrgetter("h")

    @property
    def dimensions(self) -> float:
        """The rank of the covariance. A sandwich of few clusters has less than the model."""
        return len(self._axes.variances) if self.fit.is_robust else self.fit.rank

    @property
    def cooks(self) -> Measure:
        """δᵀV⁻¹δ / p, for the step δ and the covariance V, in the p directions that V has."""
        p, phi = self.dimensions or np.nan, self.fit.scale
        if not self.fit.is_robust:
            return lambda d: d.move / (p * phi)
        metric = self._covariance(self._axes.seen / np.sqrt(self._axes.variances))
        return lambda d: np.einsum("km,mkl,lm->m", d.v, metric(d), d.v) / p

    def standardised(self, kind: str = "pearson") -> Measure:
        """Return the Pearson or deviance residuals over √(φ(1 − h))."""
        phi = residual_dispersion(self.fit)
        return lambda d: getattr(d, kind) * np.sqrt(d.inflation / phi)

    def _sigma(self, own: bool) -> Measure:
        """Return √φ or, for each row's ``own``, R's estimate from the deviance without it."""
        if not own:
            sigma = residual_dispersion(self.fit) ** 0.5
            return lambda _: sigma
        D, df = self.fit.deviance, self.fit.df_resid - 1 if self.fit.df_resid > 1 else np.nan
        return lambda d: np.sqrt((D - d.weight * d.deviance**2 * d.inflation) / df)

    @property
    def studentised(self) -> Measure:
        """The signed root of the fall in the scaled deviance."""
        sigma = self._sigma(self.fit.estimates_scale)
        return lambda d: np.sign(d.deviance) * np.sqrt(d.deviance**2 + d.gain) / sigma(d)

    @property
    def dffits(self) -> Measure:
        """The change in a row's own η, in standard errors."""
        if not self.fit.is_robust:
            phi = self.fit.scale
            return lambda d: np.sign(d.pearson) * np.sqrt(np.abs(d.move / phi))
        seen, variances, unseen = self._axes
        robust, model, blind = map(self._covariance, (seen * np.sqrt(variances), seen, unseen))

        def dffits(d: Deleted) -> Array:
            square = np.einsum("km,mkl,lm->m", d.shift, np.linalg.pinv(robust(d)), d.shift)
            known = np.einsum("mkk->m", _UNSEEN * model(d) - blind(d)) >= 0
            return np.where(known, np.sign(d.pearson) * np.sqrt(np.abs(square)), np.nan)

        return dffits

    def _changes(self, scaled: bool) -> Measure:
        fit, predictor = self.fit, self.fit.goodness.rows.objective.predictor
        with numerics():
            user = fit.report(self._root)
            inverse = dense(self._root @ user.T) / (np.sqrt(row_squares(user)) if scaled else 1.0)
        unknown = ~np.isfinite(fit.location.values())

        def changes(d: Deleted) -> Array:
            out = np.empty((inverse.shape[1], len(d.block.X)))
            for rows, X in d.block.X.chunks(row_width(inverse)):
                out[:, rows] = (predictor.jacobian(X, d.v[:, rows]) @ inverse).T
            out[unknown] = np.nan
            return out

        return changes

    @property
    def changes(self) -> Measure:
        """θ less its estimate without each row, of shape (parameters, rows)."""
        return self._changes(scaled=False)

    @property
    def scaled_changes(self) -> Measure:
        """`changes` in standard errors, as R's ``dfbetas`` defines them where it has a method."""
        if self.fit.is_robust:
            steps, se = self.changes, self.fit.estimate.se
            se = np.where(se > 0, se, np.nan)[:, None]
            return lambda d: steps(d) / se
        as_in_r = self.fit.family.predictor_names is None  # the one η of R's glm
        changes, sigma = self._changes(scaled=True), self._sigma(as_in_r)

        def scaled(d: Deleted) -> Array:
            step = np.where(d.pearson == 0, 1.0, d.deviance / d.pearson) if as_in_r else 1.0
            return changes(d) * (step / sigma(d))

        return scaled
