"""Measures of fit, each one pass over the rows."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from glmstats.arrays import Array
from glmstats.data.design import Design, Layout
from glmstats.data.sources import Block
from glmstats.families.base import BaseFamily
from glmstats.lazy import cached_property
from glmstats.model.sample import Sample
from glmstats.parallel import numerics
from glmstats.solver.maximum import Control, Maximum, StalledError
from glmstats.solver.objective import Penalty
from glmstats.solver.solution import objective_for, solve
from glmstats.solver.starts import InfeasibleError, valid_start
from glmstats.uncertainty.scores import Contributions


@dataclass(frozen=True)
class Goodness:
    """How well some parameters fit. ``family`` has any estimated shape fixed."""

    rows: Contributions
    family: BaseFamily
    _sums: dict[str, float] = field(default_factory=dict, init=False, repr=False)

    @staticmethod
    def at(maximum: Maximum) -> "Goodness":
        """Return the fit of a maximum."""
        f, theta = maximum.objective, maximum.theta
        shape = f.family.n_shape
        # A shape on its wall is exactly there, whatever rounding left in θ.
        eta = f.eta0[:, None].copy()
        eta[f.family.K - shape :, 0] = theta[len(theta) - shape :]
        values = f.family.snap(np.zeros(1), eta, 0.0)[-shape:, 0] if shape else eta[:0, 0]
        family = f.family.with_shape(values)
        return Goodness(Contributions(f, theta, family.K), family)

    def eta(self, block: Block) -> Array:
        """Return the predictors that the means depend on."""
        return self.rows.eta(block)[: self.family.K]

    def mean(self, block: Block) -> Array:
        """Return the fitted means."""
        return self.family.mean(self.eta(block))

    def total(self, f: Callable[[Array, Array, Array], Array]) -> Any:
        """Sum f(y, η, w) over all observations, where w is the variance weight."""

        def total(block: Block) -> Array:
            values = f(
                block.y, self.eta(block), 1.0 if block.var_weights is None else block.var_weights
            )
            return block.total(np.broadcast_to(values, (*values.shape[:-1], len(block))))

        return self.rows.objective.source.sum(total)

    def _row_measure(self, name: str, y: Array, eta: Array, w: Array) -> Array:
        if name == "deviance":
            return w * self.family.row_deviance(y, eta)
        if name == "pearson_chi2":
            return w * np.atleast_2d(self.family.residuals("pearson", y, eta) ** 2).sum(axis=0)
        return self.family.row_loglike(y, eta, w, self.family.dispersion or np.nan)

    def _measure(self, name: str) -> float:
        """Sum one measure or, where a pass reads the rows from storage, all that can be at once."""
        if name not in self._sums:
            names = [name]
            if self.rows.objective.source.streams:
                known = self.family.has_likelihood and self.family.dispersion is not None
                names = ["deviance", "pearson_chi2", *["llf"] * known]
            sums = self.total(lambda *row: np.array([self._row_measure(n, *row) for n in names]))
            self._sums.update(zip(names, sums.tolist(), strict=True))
        return self._sums[name]

    @property
    def deviance(self) -> float:
        return max(self._measure("deviance"), 0.0)

    @property
    def pearson_chi2(self) -> float:
        return self._measure("pearson_chi2")

    @cached_property
    def ml_dispersion(self) -> float:
        with numerics():
            return self.family.ml_dispersion(self.total, self.deviance, self.rows.objective.n)

    @cached_property
    def llf(self) -> float:
        if not self.family.has_likelihood:
            return np.nan
        if self.deviance == np.inf or (phi := self.ml_dispersion) == 0:
            return -np.inf if self.deviance else np.inf
        if self.family.dispersion is not None:
            return self._measure("llf")
        return float(self.total(lambda y, eta, w: self.family.row_loglike(y, eta, w, phi)))


def null_model(
    sample: Sample, family: BaseFamily, intercept: bool, penalty: Penalty | None
) -> Goodness | None:
    """Fit the intercept, or the offset alone, with the same weights; None if no mean is valid."""
    p = int(intercept)
    layout = Layout(np.arange(p), p)
    source = sample.source.map(lambda b: replace(b, X=Design(layout, np.ones((p, len(b))))))
    bare, family = (
        replace(sample, source=source, layout=layout, scale=np.ones(p), peaks=None),
        family.for_null(),
    )
    with numerics():
        f, offset = objective_for(bare, family, family.loadings(["Intercept"] * p, {}))
        try:
            return Goodness.at(
                solve(f, (0, 1.0) if p else None, offset, Control(), None, penalty).maximum
            )
        except InfeasibleError:
            return None
        except StalledError:
            # With a negative response there may be no root, but the deviance is NaN wherever it is.
            start = Goodness(Contributions(f, valid_start(f), family.K), family)
            if family.has_likelihood or not np.isnan(start.deviance):
                raise
            return start
