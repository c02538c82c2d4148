"""A fitted model, apart from its rows: all that summaries, Wald tests and predictions read."""

from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

from glmstats.arrays import Information, row_squares
from glmstats.caching import cached_property
from glmstats.errors import InputError
from glmstats.families.base import BaseFamily
from glmstats.model.options import Options
from glmstats.model.specification import Specification
from glmstats.model.terms import Terms
from glmstats.uncertainty.coefficients import Coefficients, Location
from glmstats.uncertainty.estimate import Estimate

if TYPE_CHECKING:
    from glmstats.fitted.fit import Fit


def no_rows_error() -> InputError:
    """Return the error for asking a saved model what only its rows could tell."""
    return InputError(
        "This needs the rows that the model was fitted to, and a saved model has none. "
        "Fit it again on the data, or pickle the results to keep the rows."
    )


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel:
    """A model's estimates and measures of fit. Its vectors and matrices leave out any shapes.

    This is what a model file holds. A `Fit` computes the same attributes from its rows.

    Attributes
    ----------
    family : BaseFamily
        With any estimated shape fixed at its estimate.
    rank : float
        The number of parameters that are neither aliased nor constrained; under a penalty, the
        effective number.
    df_lost : float
        The rows at a limit under separation, less the parameters that only they determine.
    shape : dict
        Each shape parameter of the family, with its standard error or NaN.
    is_shape_bound : bool
        Whether a shape that was fitted with the coefficients is on its boundary.
    caveats : list of str
        Which of the intervals cover too seldom.
    ignores_overdispersion : bool
        Whether the errors rest on a dispersion of 1 that the data clearly exceed.
    account : dict
        How the rows were used, and how the solver fared.
    """

    spec: Specification
    options: Options
    family: BaseFamily
    location: Location
    coefficients: Coefficients
    covariance_label: str
    n: float
    rank: float
    df_lost: float
    deviance: float
    null_deviance: float
    pearson_chi2: float
    llf: float
    llnull: float
    scale: float
    shape: dict[str, tuple[float, float]]
    is_shape_bound: bool
    caveats: list[str]
    ignores_overdispersion: bool
    account: dict[str, Any]

    @property
    def rows(self) -> "Fit | None":
        """The fit with its rows, if they are at hand."""
        return None

    def with_rows(self) -> "Fit":
        """Return the fit with its rows, or refuse."""
        if self.rows is None:
            raise no_rows_error()
        return self.rows

    def snapshot(self) -> "FittedModel":
        """Compute every attribute, and return them without the rows."""
        return FittedModel(
            **{field.name: getattr(self, field.name) for field in fields(FittedModel)}
        )

    # Counts

    @property
    def df_informative(self) -> float:
        """The residual df of the rows that are not at a limit, which alone show the variance."""
        return self.n - self.rank - self.df_lost

    @property
    def df_resid(self) -> float:
        return self.df_informative if self.estimates_scale else self.n - self.rank

    @property
    def df_model(self) -> int:
        return self.spec.df_model(self.rank)

    @property
    def n_parameters(self) -> float:
        """What the AIC counts: the coefficients, and any estimated dispersion or shape."""
        return self.rank + self.spec.family.n_nuisance

    @property
    def aic(self) -> float:
        return -2 * self.llf + 2 * self.n_parameters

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
        return "sample_weights" in self.spec.roles

    @property
    def has_likelihood(self) -> bool:
        return self.family.has_likelihood and not self.is_sampled

    @property
    def cov_type(self) -> str:
        """The covariance that was asked for, or else the one that the data call for."""
        if self.options.cov_type is not None or self.options.penalty is not None:
            return self.options.cov_type or "nonrobust"
        if self.is_sampled:
            return "design"
        return "HC0" if self.spec.uncounted and self.options.scale is None else "nonrobust"

    @property
    def is_robust(self) -> bool:
        """Whether the covariance is a sandwich, so that the likelihood is not to be trusted."""
        return self.cov_type != "nonrobust"

    @property
    def dispersion_ratio(self) -> float | None:
        """Pearson's χ² over its df, if the family takes it to be 1 and the data can tell."""
        has_counts = self.family.may_overdisperse and not (self.spec.uncounted or self.is_sampled)
        is_due = has_counts and not self.estimates_scale and self.df_informative > 0
        return self.pearson_chi2 / self.df_informative if is_due else None

    @cached_property
    def absorbed(self) -> dict[str, str]:
        """The terms that are constant within a factor's levels, each with that factor."""
        return Terms(self.spec).absorbed(self.location.null, self.location.aliased)

    @cached_property
    def estimate(self) -> Estimate:
        """The coefficients, with their covariance."""
        estimate = self.coefficients.estimate(self.spec.reported.labels)
        if not self.absorbed:
            return estimate
        known, own = estimate.known.copy(), Terms(self.spec).parameters(self.absorbed)
        known[own[row_squares(self.location.null)[own] > 0]] = False
        return replace(estimate, known=known)
