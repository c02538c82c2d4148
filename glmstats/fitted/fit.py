"""One fitted model: the state that every test, prediction and report reads."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from glmstats.arrays import Array, Information, Matrix, dense, join, product, row_squares
from glmstats.data.sources import Block
from glmstats.errors import InputError
from glmstats.families.base import BaseFamily
from glmstats.fitted.goodness import Goodness, null_model
from glmstats.lazy import cached_property
from glmstats.model.sample import Sample
from glmstats.model.specification import Options, Specification
from glmstats.model.terms import Terms
from glmstats.parallel import numerics
from glmstats.solver.separation import Cone
from glmstats.solver.solution import Solution
from glmstats.uncertainty import robust as covariance
from glmstats.uncertainty import sandwich
from glmstats.uncertainty.coefficients import Coefficients, Location
from glmstats.uncertainty.estimate import Estimate


def no_rows_error() -> InputError:
    """Return the error for asking a saved model what only its rows could tell."""
    return InputError(
        "This needs the rows that the model was fitted to, and a saved model has none. "
        "Fit it again on the data, or pickle the results to keep the rows."
    )


@dataclass(frozen=True, eq=False)
class Fit:
    """A specification, fitted. Everything is computed when first read.

    Attributes
    ----------
    fitted : tuple of Sample and Solution, or None
        None for a model that was loaded from a file, whose cached attributes are restored.
    """

    spec: Specification
    options: Options
    fitted: tuple[Sample, Solution] | None

    def _rows(self) -> tuple[Sample, Solution]:
        if self.fitted is None:
            raise no_rows_error()
        return self.fitted

    @property
    def sample(self) -> Sample:
        return self._rows()[0]

    @property
    def solution(self) -> Solution:
        return self._rows()[1]

    @cached_property
    def goodness(self) -> Goodness:
        with numerics():
            return Goodness.at(self.solution.maximum)

    @cached_property
    def family(self) -> BaseFamily:
        """The family, with any estimated shape fixed at its estimate."""
        return self.goodness.family

    # Counts

    @cached_property
    def n(self) -> float:
        n = self.sample.n
        return int(n) if n == int(n) else n

    @cached_property
    def rank(self) -> int:
        """The number of reported parameters that are neither aliased nor constrained."""
        held = 0 if self.spec.constraints is None else len(self.spec.constraints.q)
        return len(self.spec.loadings.names) - len(self.location.aliased) - held

    @cached_property
    def _at_limit(self) -> Array:
        """Count the observations whose one mean is at a limit, and sum their χ² and deviance."""
        goodness, family = self.goodness, self.family

        def sums(block: Block) -> Array:
            if block.fate is None or not len(at := np.flatnonzero(block.fate[0])):
                return np.zeros(3)
            few = block.take(at)
            eta, w = goodness.eta(few), 1.0 if few.var_weights is None else few.var_weights
            misfit = family.residuals("pearson", few.y, eta) ** 2, family.row_deviance(few.y, eta)
            units = len(at) if self.is_sampled else few.total(np.ones(len(at)))
            return np.append(units, few.total(w * np.array(misfit)))

        if self.location.cone is None or family.outcomes is not None:
            return np.zeros(3)
        with numerics():
            return goodness.rows.objective.source.sum(sums)

    @cached_property
    def df_lost(self) -> float:
        """The rows at a limit under separation, less the parameters that only they determine."""
        if not (rows := int(self._at_limit[0])):
            return 0
        return rows - (self.solution.objective.size - len(self.solution.maximum.x))

    @property
    def df_informative(self) -> float:
        """The residual df of the rows that are not at a limit, which alone show the variance."""
        return self.n - self.rank - self.df_lost

    @property
    def df_resid(self) -> float:
        return self.df_informative if self.estimates_scale else self.n - self.rank

    @property
    def df_model(self) -> int:
        return max(0, self.rank - self.family.K * (self.spec.encoder.intercept is not None))

    @property
    def n_parameters(self) -> int:
        """What the AIC counts: the coefficients, and any estimated dispersion or shape."""
        return self.rank + self.spec.family.n_nuisance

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

    @property
    def aic(self) -> float:
        return -2 * self.llf + 2 * self.n_parameters

    def _null(self, family: BaseFamily) -> Goodness | None:
        intercept, penalty = (
            self.spec.encoder.intercept is not None,
            self.solution.objective.penalty,
        )
        return null_model(self.sample, family, intercept, penalty)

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
        null = self._null(family) if family.n_shape else self.null
        return -np.inf if null is None else null.llf

    # Dispersion and covariance

    @property
    def information(self) -> Information:
        return self.options.information or self.spec.family.default_information

    @property
    def estimates_scale(self) -> bool:
        scale = self.options.scale
        return isinstance(scale, str) or (scale is None and self.family.dispersion is None)

    @property
    def is_sampled(self) -> bool:
        """Whether the rows have sampling weights, so that each is one observation."""
        return "sample_weights" in self.spec.beside

    @property
    def has_likelihood(self) -> bool:
        return self.family.has_likelihood and not self.is_sampled

    @property
    def cov_type(self) -> str:
        """The covariance that was asked for, or else the one that the data call for."""
        if self.options.cov_type is not None:
            return self.options.cov_type
        if self.is_sampled:
            return "design"
        return "HC0" if self.spec.uncounted and self.options.scale is None else "nonrobust"

    @property
    def is_robust(self) -> bool:
        """Whether the covariance is a sandwich, so that the likelihood is not to be trusted."""
        return self.cov_type != "nonrobust"

    @cached_property
    def scale(self) -> float:
        if not self.estimates_scale:
            return float(self.options.scale or self.family.dispersion or 1.0)
        _, chi2, deviance = self._at_limit
        by_deviance = self.options.scale == "dev"
        misfit = self.deviance - deviance if by_deviance else self.pearson_chi2 - chi2
        return max(misfit, 0.0) / self.df_resid if self.df_resid > 0 else np.nan

    @property
    def dispersion_ratio(self) -> float | None:
        """Pearson's χ² over its df, if the family takes it to be 1 and the data can tell."""
        has_counts = self.family.may_overdisperse and not (self.spec.uncounted or self.is_sampled)
        is_due = has_counts and not self.estimates_scale and self.df_informative > 0
        return self.pearson_chi2 / self.df_informative if is_due else None

    @cached_property
    def ignores_overdispersion(self) -> bool:
        """Whether the errors rest on a dispersion of 1 that the data clearly exceed."""
        from glmstats.diagnostics import moments  # which is built on this class

        is_trusted = not self.is_robust and self.options.scale is None
        return is_trusted and moments.is_clearly_overdispersed(self)

    @cached_property
    def location(self) -> Location:
        basis, maximum = self.solution.basis, self.solution.maximum
        cone = None
        if maximum.separation is not None:
            cone = maximum.separation.cone
            if basis.lift is not None:
                cone = Cone(product(basis.lift, cone.null), cone.facets, cone.inside)
        aliased = np.empty(0, dtype=int) if basis.aliased is None else basis.aliased
        return Location(basis.to_user(maximum.theta), aliased, basis.null, cone)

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
    def withheld(self) -> Array | None:
        """The direction in which a boundary has moved the user's θ."""
        maximum = self.solution.maximum
        if maximum.contact is None:
            return None
        with numerics():
            factor = maximum.factor("expected")
            if factor is None:
                return np.ones(len(self.location.point))
            move = factor.solve(maximum.contact.normal)
        f, ridge = maximum.objective, maximum.contact.ridge
        move = move / (np.abs(move * f.x_scale).max() or 1) + (0 if ridge is None else ridge)
        size = np.abs(move) * f.x_scale
        move = f.direction(move * (size > 1e-8 * size.max()))
        lift = self.solution.basis.lift
        return move if lift is None else product(lift, move, 1e-7)

    @cached_property
    def _robust(self) -> covariance.Robust | None:
        with numerics():
            return None if self.meat is None else covariance.robust(self, self.meat)

    @cached_property
    def caveats(self) -> list[str]:
        """Which of the intervals cover too seldom."""
        return [] if self._robust is None else self._robust.caveats

    @cached_property
    def absorbed(self) -> dict[str, str]:
        """The terms that are constant within a factor's levels, each with that factor."""
        return Terms(self.spec).absorbed(self.location)

    @cached_property
    def coefficients(self) -> Coefficients:
        meat, robust = self.meat, self._robust
        if robust is not None:
            root = robust.root
        else:
            with numerics():
                root = self.solution.basis.to_user(self.inverse_root(self.information))
                if self.scale != 1:
                    root = (root if self.scale > 0 else dense(root)) * self.scale**0.5
        own_df = None if meat is None else meat.df
        use_t = self.options.use_t
        use_t = self.estimates_scale or own_df is not None if use_t is None else use_t
        df = (own_df or self.df_resid or np.nan) if use_t else np.inf
        return Coefficients(self.location, root, self.withheld, df, robust and robust.unseen)

    @cached_property
    def estimate(self) -> Estimate:
        """The reported parameters."""
        estimate = self.coefficients.estimate(self.spec.loadings.names)
        if not self.absorbed:
            return estimate
        known, own = estimate.known.copy(), Terms(self.spec).parameters(self.absorbed)
        known[own[row_squares(self.location.null)[own] > 0]] = False
        return replace(estimate, known=known)

    def padded(self, L: Matrix) -> Matrix:
        """Extend a matrix over the reported parameters with zeros for the others."""
        extra = len(self.location.point) - L.shape[1]
        return join([[L, np.zeros((L.shape[0], extra))]]) if extra else L

    @cached_property
    def shape(self) -> dict[str, tuple[float, float]]:
        """Each shape parameter of the family, with its standard error or NaN."""
        se = np.nan
        if self.solution.objective.family.n_shape:
            se = self._shape_error()
        estimates = self.family.shape_estimates(se)
        if self.is_sampled and not self.solution.objective.family.n_shape:  # found by a profile
            return {name: (value, np.nan) for name, (value, _) in estimates.items()}
        return estimates

    def _shape_error(self) -> float:
        """The standard error of the last parameter; as in ``glm.nb``, at the fitted means."""
        if self.withheld is not None and self.withheld[-1] != 0:
            return np.nan
        maximum = self.solution.maximum
        with numerics():
            if self.information == "observed" and not self.is_robust:
                return float(np.linalg.norm(dense(self.inverse_root("observed")[[-1]])))
            curvature = maximum.objective.likelihood(maximum.theta, "observed").information
            H = curvature.diagonal()[-1]
            return float(
                H**-0.5 if self.meat is None else self.meat.matrix.diagonal()[-1] ** 0.5 / H
            )

    @cached_property
    def account(self) -> dict[str, Any]:
        """How the rows were used, and how the solver fared."""
        sample, maximum = self.sample, self.solution.maximum
        return {
            "rows": sample.rows,
            "missing": sample.missing,
            "gaps": dict(sample.gaps),
            "weightless": sample.weightless,
            "iterations": max(len(maximum.history) - 1, 0),
            "separated": 0 if maximum.separation is None else maximum.separation.rows,
            "on_boundary": 0 if maximum.contact is None else maximum.contact.rows,
            "ridge": maximum.contact is not None and maximum.contact.ridge is not None,
        }
