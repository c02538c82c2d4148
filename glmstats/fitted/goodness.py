"""Measures of fit, each one pass over the rows."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from glmstats.arrays import Array, Computed
from glmstats.caching import cached_property
from glmstats.data.design import Design, Layout
from glmstats.data.sources import Block
from glmstats.families.base import BaseFamily
from glmstats.formula.structure import MEAN, RightSide
from glmstats.model.parameters import Parameters
from glmstats.model.sample import Sample
from glmstats.parallel import numerics
from glmstats.solver.maximum import Control, Maximum, StalledError
from glmstats.solver.objective import Adjustment, objective_for
from glmstats.solver.solution import solve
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
        family = f.family_at(theta)
        return Goodness(Contributions(f, theta, family.K), family)

    def eta(self, block: Block) -> Array:
        """Return the predictors that the means depend on."""
        return self.rows.eta(block)[: self.family.K]

    def mean(self, block: Block) -> Array:
        """Return the fitted means."""
        return self.family.mean(self.eta(block))

    def total(self, f: Callable[[Array, Array, Any], Array]) -> Any:
        """Sum f(y, η, w) over all observations, where w is the variance weight."""

        def total(block: Block) -> Array:
            values = f(
                block.y, self.eta(block), 1.0 if block.var_weights is None else block.var_weights
            )
            return block.total(np.broadcast_to(values, (*values.shape[:-1], len(block))))

        return self.rows.objective.source.sum(total)

    def _row_measure(self, name: str, y: Array, eta: Array, w: Array) -> Computed:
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
        return max(self._measure("deviance"), self.family.least_deviance)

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


def _constants(sample: Sample, model: Parameters) -> tuple[Sample, dict[str, RightSide]]:
    """Return the rows with only a column of ones and those that are offsets, and who uses each."""
    sides = {e.name: side for e, side in zip(model.equations, model.sides, strict=True) if side}
    offsets = [j for side in sides.values() for j in side.offsets]
    picked = sample.layout.spread(np.equal.outer(offsets, range(sample.layout.size)) * 1.0)
    layout = Layout(np.arange(p := 1 + len(offsets)), p)

    def bare(block: Block) -> Block:
        D = np.ones((p, len(block)))
        if offsets:
            D[1:] = block.X.dot(picked)
        return replace(block, X=Design(layout, D))

    for name, side in sides.items():
        own = tuple(1 + offsets.index(j) for j in side.offsets)
        ones = np.arange(0 if side.intercept is None else 1)
        sides[name] = RightSide(ones, side.intercept and (0, 1.0), offsets=own)
    rows = replace(
        sample, source=sample.source.map(bare), layout=layout, scale=np.ones(p), peaks=None
    )
    return rows, {MEAN: sides[model.equations[0].name], **sides}


def null_model(
    sample: Sample, family: BaseFamily, model: Parameters, adjustment: Adjustment | None
) -> Goodness | None:
    """Fit just the model's intercepts, with its offsets and weights; None if no mean is valid."""
    family, (rows, sides) = family.for_null(), _constants(sample, model)
    with numerics():
        f = objective_for(rows, family, Parameters.of(family.equations, sides, ["Intercept"]))
        f = replace(f, adjustment=adjustment)
        try:
            return Goodness.at(solve(f, Control()).maximum)
        except InfeasibleError:
            return None
        except StalledError:
            # With a negative response there may be no root, but the deviance is NaN wherever it is.
            start = Goodness(Contributions(f, valid_start(f), family.K), family)
            if family.has_likelihood or not np.isnan(start.deviance):
                raise
            return start
