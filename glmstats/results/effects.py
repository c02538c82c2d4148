"""The results' marginal effects, average predictions and marginal means."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from glmstats.effects import margins, means, predictions
from glmstats.errors import InputError
from glmstats.report.effects import MarginalEffects, MarginalMeans, RowEffects
from glmstats.results.base import Part


class Effects(Part):
    """Marginal effects, average predictions and marginal means.

    Standard errors come from the delta method, with the fit's covariance, and take the rows'
    predictors as fixed. What the fit does not determine is NaN, and a warning says why.
    """

    def get_margeff(
        self,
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
        fit, overall = self._fit.with_rows(), isinstance(at, Mapping)
        if isinstance(at, str) and at == "all":
            if by is not None or weighted:
                raise InputError(
                    "at='all' gives each row's effects, so it takes no by or weighted."
                )
            return RowEffects(margins.row_margins(fit, method, atexog, dummy, count, variables))
        found = margins.margins(fit, at, method, atexog, dummy, count, by, variables, weighted)
        where = "overall" if overall else str(at)
        return MarginalEffects(found, fit.spec.response, where, method, fit.covariance_label)

    def marginal_means(
        self,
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
        found = means.grid_means(self._fit.with_rows(), variables, by, at, scale, weights)
        return MarginalMeans.of(found, alpha)

    def average_predictions(
        self,
        at: Mapping[str, Any] | str | None = None,
        by: Any = None,
        *,
        others: str = "observed",
        weighted: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Return the average prediction, Σ wᵢ μ(xᵢ) / Σ wᵢ, with some variables set in every row.

        Parameters
        ----------
        at : dict or str, optional
            A value or a list of values for each variable that is set. Every combination is
            used. ``{"exposure": 1}`` gives rates, whether the model has an exposure, an offset
            under the log link, or a rate with weights. A factor's name stands for all its levels.
        by : str, Series, array or list of them, optional
            Average within these groups of rows. A name may be any column of the data.
        others : {"observed", "mean", "median", "zero"}
            Leave the other variables as they are in each row or, which is far quicker, hold them
            at typical values within each group. At "mean", each factor enters η with the shares
            of its levels; at "median", with its commonest level; at "zero", with its reference.
        weighted : bool
            Whether wᵢ includes the variance weights or the binomial trials, and the row's own
            exposure. The means are then per unit of exposure, unless ``at`` sets that. wᵢ always
            includes frequency and sampling weights.
        alpha : float
            The intervals have level 1 − alpha. They are built on the link scale or, for classes,
            on the logit, so that they stay within the possible means.

        Returns
        -------
        DataFrame
            The columns of ``by`` and ``at``, ``outcome`` for classes, and then ``estimate``,
            ``std_error``, ``conf_low`` and ``conf_high``.
        """
        return predictions.average_predictions(
            self._fit.with_rows(), at, by, others, weighted, alpha
        )

    def average_contrasts(
        self,
        variable: str,
        values: Any = None,
        *,
        kind: str = "difference",
        pairs: str = "reference",
        at: Mapping[str, Any] | None = None,
        by: Any = None,
        others: str = "observed",
        weighted: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Compare the average predictions m₁ and m₀ that two values of a variable give.

        This is standardisation, or the g-formula: for a binary response, it gives the adjusted
        risk difference or risk ratio.

        Parameters
        ----------
        variable : str
        values : list, optional
            The values to compare, with the reference first. By default, the levels of a factor
            or of a variable that takes two values.
        kind : {"difference", "ratio", "odds_ratio"}
            m₁ − m₀, m₁ / m₀, or the ratio of m / (1 − m). A ratio is tested against 1, and its
            interval is built, on the log scale; its ``std_error`` is that of the ratio itself.
        pairs : {"reference", "sequential", "all"}
            Compare each value with the reference, with the one before it, or with all before it.
        at, by, others, weighted, alpha
            As for `average_predictions`.

        Returns
        -------
        DataFrame
            The columns of ``by`` and ``at``, ``contrast``, ``outcome`` for classes, and then
            ``estimate``, ``std_error``, ``statistic``, ``pvalue``, ``conf_low`` and ``conf_high``.
        """
        return predictions.average_contrasts(
            self._fit.with_rows(), variable, values, kind, pairs, at, by, others, weighted, alpha
        )
