"""The results' marginal effects and marginal means."""

from collections.abc import Mapping
from typing import Any

from glmstats.effects import margins, means
from glmstats.errors import InputError
from glmstats.fitted.fit import Fit
from glmstats.report.marginal_tables import MarginalEffects, MarginalMeans, RowEffects


def get_margeff(
    fit: Fit,
    at: str | Mapping[str, Any] = "overall",
    method: str = "dydx",
    atexog: Any = None,
    dummy: bool = False,
    count: bool = False,
    *,
    by: Any = None,
    variables: Any = None,
    weighted: bool = False,
) -> Any:
    """Return the marginal effect of each variable on the mean, Σ wᵢ ∂μ(xᵢ)/∂x / Σ wᵢ.

    The derivative passes through every transform, spline and interaction that holds the
    variable. A factor has instead the change in the mean from its reference to each other
    level, named as ``g[T.b]``; so has a boolean, and a step such as ``I(age > 65)``. In a
    model without a formula, each column but the constant is a variable.

    Parameters
    ----------
    at : {"overall", "mean", "median", "zero", "all"} or dict
        Average over the rows, or take one typical row as `average_predictions` describes. A
        dict sets variables to a value, or to each of a list, and averages over the rest.
        "all" gives each row's own effects, without standard errors.
    method : {"dydx", "eyex", "dyex", "eydx"}
        ∂μ/∂x, the elasticity ∂log μ/∂log x, or the semi-elasticities ∂μ/∂log x and
        ∂log μ/∂x. A factor's change is in log μ for "eyex" and "eydx", and else in μ.
    atexog : dict or array-like, optional
        Values to set whatever ``at`` is, by name or by the column's place in X.
    dummy : bool
        For a numeric variable of zeros and ones, give the change from 0 to 1.
    count : bool
        For any other of whole numbers, none negative, give (μ(x + 1) − μ(x − 1)) / 2.
    by, weighted
        As for `average_predictions`.
    variables : str or list of str, optional
        The variables whose effects are wanted. By default, all those in the terms.

    Returns
    -------
    MarginalEffects
    """
    if isinstance(at, str) and at == "all":
        if by is not None or weighted:
            raise InputError("at='all' gives each row's effects, so it takes no by or weighted.")
        return RowEffects(margins.row_margins(fit, method, atexog, dummy, count, variables))
    found = margins.margins(fit, at, method, atexog, dummy, count, by, variables, weighted)
    where = "overall" if isinstance(at, Mapping) else str(at)
    return MarginalEffects(found, fit.spec.response, where, method, fit.covariance_label)


def marginal_means(
    fit: Fit,
    variables: Any = None,
    by: Any = None,
    at: Mapping[str, Any] | None = None,
    *,
    scale: str = "link",
    weights: str = "equal",
    alpha: float = 0.05,
) -> MarginalMeans:
    """Return estimated marginal means, as R's emmeans defines them.

    The reference grid crosses the levels of all factors, and of numeric variables with two
    values. Factors that calls make, such as ``cut(age, 3)``, are among them. It holds the other
    variables, and any exposure, at their means. A marginal mean is a weighted average of η
    over the part of the grid that has one level of ``variables``.

    Parameters
    ----------
    variables : str or list of str, optional
        There is a mean for each combination of their levels; without any, one overall mean.
    by : str or list of str, optional
        More variables, within whose levels `MarginalMeans.pairwise` compares the means.
    at : dict, optional
        A value or a list of values that a variable takes on the grid.
    scale : {"link", "response"}
        The average η, or g⁻¹ of it and of its limits; "response" also undoes a transform such
        as ``log(y)``. For classes, "response" averages each probability, and "link" gives the
        centred log-probabilities of unordered classes, the latent mean of ordered ones or, if
        their slopes are not parallel, η at each cut.
    weights : {"equal", "proportional", "outer", "cells", "flat"}
        Weight the other factors' combinations equally; by their frequencies; by the product
        of each factor's frequencies; by their frequencies within the mean's own level; or
        equally among those that occur there. Frequencies are sums of the model's weights,
        times the rows' exposures if ``at`` sets the exposure.
    alpha : float
        The intervals have level 1 − alpha, each by itself.

    Returns
    -------
    MarginalMeans
        A tidy frame, whose ``pairwise()`` compares the means.
    """
    found = means.grid_means(fit, variables, by, at, scale, weights)
    return MarginalMeans.of(found, alpha)
