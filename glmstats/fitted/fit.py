"""A fitted model with its rows, from which it computes each statistic when that is first read."""

from typing import Any

import numpy as np

from glmstats.arrays import Array, Computed, Information, Matrix, dense
from glmstats.caching import cached_property
from glmstats.data.sources import Block
from glmstats.errors import InputError
from glmstats.families.base import BaseFamily
from glmstats.fitted import robust
from glmstats.fitted.fitted_model import FittedModel
from glmstats.fitted.goodness import Goodness, null_model
from glmstats.fitted.overdispersion import is_clearly_overdispersed
from glmstats.fitted.penalised import effective_size
from glmstats.model.options import Options
from glmstats.model.sample import Sample
from glmstats.model.specification import Specification
from glmstats.parallel import numerics
from glmstats.solver.separation import Cone
from glmstats.solver.solution import Solution
from glmstats.uncertainty import sandwich
from glmstats.uncertainty.coefficients import Coefficients, Location


class Fit(FittedModel):
    """A specification, its rows and their maximum. `FittedModel` describes the attributes."""

    sample: Sample
    solution: Solution

    def __init__(self, spec: Specification, options: Options, sample: Sample, solution: Solution):
        vars(self).update(spec=spec, options=options, sample=sample, solution=solution)

    @property
    def rows(self) -> "Fit":
        return self

    def report(self, M: Matrix) -> Matrix:
        """Map the solver's parameters, or several as columns, to those that are reported."""
        return self._reported(self.solution.basis.to_user(M))

    def _reported(self, M: Matrix) -> Matrix:
        return M[: len(self.spec.reported)] if len(self.spec.parameters.shapes) else M

    @cached_property
    def goodness(self) -> Goodness:
        with numerics():
            return Goodness.at(self.solution.maximum)

    @cached_property
    def family(self) -> BaseFamily:
        return self.goodness.family

    # Counts

    @cached_property
    def n(self) -> float:
        return self.sample.nobs

    @cached_property
    def rank(self) -> float:
        if self.options.penalty is not None and self.options.penalty.alpha.any():
            with numerics():
                return effective_size(self.solution)
        return self.spec.rank(len(self.location.aliased))

    @cached_property
    def _at_limit(self) -> Computed:
        """Count the observations whose one mean is at a limit, and sum their χ² and deviance."""
        goodness, family = self.goodness, self.family

        def sums(block: Block) -> Array:
            at = np.flatnonzero(
                block.divergence is not None and family.is_at_limit(block.divergence)
            )
            if not len(at):
                return np.zeros(3)
            few = block.take(at)
            eta, w = goodness.eta(few), few.precisions
            misfit = family.residuals("pearson", few.y, eta) ** 2, family.row_deviance(few.y, eta)
            units = len(at) if self.is_sampled else few.total(np.ones(len(at)))
            return np.append(units, few.total(w * np.array(misfit)))

        if self.location.cone is None:
            return np.zeros(3)
        with numerics():
            return goodness.rows.objective.source.sum(sums)

    @cached_property
    def df_lost(self) -> float:
        if not (rows := int(self._at_limit[0])):
            return 0
        return rows - (self.solution.objective.size - len(self.solution.maximum.x))

    # Measures of fit

    @cached_property
    def deviance(self) -> float:
        return self.goodness.deviance

    @cached_property
    def pearson_chi2(self) -> float:
        return self.goodness.pearson_chi2

    @cached_property
    def llf(self) -> float:
        return np.nan if self.is_sampled else self.goodness.llf

    def _null(self, family: BaseFamily) -> Goodness | None:
        return null_model(
            self.sample, family, self.spec.parameters, self.solution.objective.adjustment
        )

    @cached_property
    def null(self) -> Goodness | None:
        """The null model, at the fitted shape."""
        return self._null(self.family)

    @cached_property
    def null_deviance(self) -> float:
        return np.inf if self.null is None else self.null.deviance

    @cached_property
    def llnull(self) -> float:
        if self.is_sampled:
            return np.nan
        family = self.solution.objective.family
        null = self._null(family) if len(self.spec.parameters.shapes) else self.null
        return -np.inf if null is None else null.llf

    # Dispersion and covariance

    @cached_property
    def scale(self) -> float:
        if not self.estimates_scale:
            return float(self.options.scale or self.family.dispersion or 1.0)
        _, chi2, deviance = self._at_limit
        by_deviance = self.options.scale == "dev"
        misfit = self.deviance - deviance if by_deviance else self.pearson_chi2 - chi2
        return max(misfit, 0.0) / self.df_resid if self.df_resid > 0 else np.nan

    @cached_property
    def ignores_overdispersion(self) -> bool:
        is_trusted = not self.is_robust and self.options.scale is None
        return is_trusted and is_clearly_overdispersed(self)

    @cached_property
    def location(self) -> Location:
        basis, separation = self.solution.basis, self.solution.maximum.separation
        cone, null = None, None if basis.null is None else self._reported(basis.null)
        if separation is not None:
            N = self._reported(basis.direction(separation.cone.null))
            cone = Cone(N, separation.cone.facets, separation.cone.inside)
        return Location(self._reported(self.solution.theta), basis.aliased, null, cone)

    def inverse_root(self, kind: Information) -> Matrix:
        """Return R, in the fitted parameters, such that RRᵀ is the inverse information."""
        maximum = self.solution.maximum
        with numerics():
            factor = maximum.factor(kind)
            root = np.full((len(maximum.x),) * 2, np.nan) if factor is None else factor.root
            return maximum.objective.direction(root)

    @cached_property
    def meat(self) -> sandwich.Meat | None:
        kind, keywords = self.cov_type, self.options.cov_kwds or {}
        if not self.is_robust:
            if keywords:
                raise InputError("cov_kwds has no effect without a cov_type. Give one.")
            return None
        if not self.n > self.rank and self.options.cov_type is not None:
            raise InputError(
                "A sandwich needs residuals, but there are no residual degrees of freedom."
            )
        root = self.inverse_root("expected") if kind in ("HC2", "HC3") else None
        with numerics():
            return sandwich.meat(
                kind,
                keywords,
                self.goodness.rows,
                self.sample,
                root,
                max(self.df_informative, 1),
                self.n - self._at_limit[0],
            )

    @cached_property
    def covariance_label(self) -> str:
        return f"{self.information} information" if self.meat is None else self.meat.label

    @cached_property
    def _withheld(self) -> Array | None:
        """The direction in which a boundary has moved the coefficients, if it has."""
        maximum, basis = self.solution.maximum, self.solution.basis
        if maximum.contact is None:
            return None
        with numerics():
            move = maximum.displacement()
        move = self._reported(basis.direction(move, 1e-7))
        return move if move.any() else None

    @cached_property
    def is_shape_bound(self) -> bool:
        f, contact = self.solution.maximum.objective, self.solution.maximum.contact
        return contact is not None and bool(f.direction(contact.normal)[f.shapes].any())

    @cached_property
    def _robust(self) -> robust.Robust | None:
        if self.meat is None:
            return None
        with numerics():
            return robust.sandwiched(self, self.meat, self._withheld)

    @cached_property
    def caveats(self) -> list[str]:
        return [] if self._robust is None else self._robust.caveats

    @cached_property
    def coefficients(self) -> Coefficients:
        meat, own, size = self.meat, self._robust, len(self.spec.reported)
        if self.options.penalty is not None:  # it biases the estimates, and may have chosen them
            return Coefficients.without_errors(self.location)
        if own is not None:
            root = own.root
        else:
            with numerics():
                root = self.solution.covariance_root(self.information, np.arange(size))
                if self.scale != 1:
                    root = (root if self.scale > 0 else dense(root)) * self.scale**0.5
        own_df, use_t = meat and meat.df, self.options.use_t
        use_t = self.estimates_scale or own_df is not None if use_t is None else use_t
        df = (own_df or self.df_resid or np.nan) if use_t else np.inf
        return Coefficients(
            self.location, root, self._withheld, df, None if own is None else own.unseen
        )

    @cached_property
    def shape(self) -> dict[str, tuple[float, float]]:
        shapes, is_shrunk = self.spec.parameters.shapes, self.options.penalty is not None
        se = self._shape_error(shapes) if len(shapes) and not is_shrunk else np.nan
        estimates = self.family.shape_estimates(se)
        # The outer loop's error comes from a profile of the likelihood.
        if is_shrunk or (self.is_sampled and not len(shapes)):
            return {name: (value, np.nan) for name, (value, _) in estimates.items()}
        return estimates

    def _shape_error(self, shapes: Array) -> float:
        """The standard error of a fitted shape; as in ``glm.nb``, at the fitted means."""
        if self.is_shape_bound:
            return np.nan
        maximum = self.solution.maximum
        with numerics():
            if self.information == "observed" and not self.is_robust:
                return float(
                    np.linalg.norm(dense(self.solution.covariance_root("observed", shapes)))
                )
            f = maximum.objective
            (H,) = f.likelihood(maximum.theta, "observed").information.diagonal()[f.shapes]
            M = H if self.meat is None else self.meat.matrix.diagonal()[f.shapes[0]]
            return float(M**0.5 / H)

    @cached_property
    def account(self) -> dict[str, Any]:
        sample, maximum = self.sample, self.solution.maximum
        return {
            "rows": sample.rows,
            "missing": sample.missing,
            "gaps": dict(sample.gaps),
            "weightless": sample.weightless,
            "iterations": max(len(maximum.history) - 1, 0),
            "separated": 0 if maximum.separation is None else maximum.separation.rows,
            "on_boundary": 0 if maximum.contact is None else maximum.contact.rows,
            "ridge": maximum.contact is not None and maximum.contact.flat is not None,
        }
