"""The results' figures. They need matplotlib, which the ``plot`` extra installs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from glmstats.errors import choose
from glmstats.inference.profile import profile
from glmstats.report.plots import canvas, effects, estimates, partial, residuals
from glmstats.report.plots.canvas import Axes, Figure
from glmstats.results.base import Part


class Plots(Part):
    """Figures. One that is a single panel draws on ``ax``, or else in a new pyplot figure."""

    def plot_diagnostics(self, seed: Any = 0) -> Figure:
        """Draw residuals against the fit, their normal quantiles, their spread, and influence.

        The residuals are `resid_quantile` or, without a distribution, scaled deviance residuals.
        For probabilities, calibration takes the place of spread.

        Parameters
        ----------
        seed : int or Generator, default 0
            For the randomisation of discrete responses.

        Returns
        -------
        Figure
        """
        return residuals.diagnostics(self._fit.with_rows(), seed)

    def plot_coefficients(
        self,
        terms: Any = None,
        *,
        exponentiate: bool = False,
        alpha: float = 0.05,
        method: str = "wald",
        ax: "Axes | None" = None,
    ) -> Axes:
        """Draw a forest plot. What is infinite ends in an arrow, and what is aliased says so.

        Parameters
        ----------
        terms : str or list of str, optional
            Terms or coefficients, in order. By default, all but intercepts and cut points.
        exponentiate : bool, default False
            Show odds or rate ratios, on a logarithmic axis.
        alpha : float, default 0.05
            One minus the intervals' coverage.
        method : {"wald", "profile"}
            As for `conf_int`.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        choose("method", method, ("wald", "profile"))
        fit, at = self._fit, estimates.chosen(self._fit, terms)
        if method == "wald":
            limits = fit.estimate.conf_int(alpha)[at]
        else:
            limits = np.array(
                profile(fit.with_rows(), [fit.spec.names[j] for j in at]).conf_int(alpha)
            )
        return estimates.forest(fit, at, limits, exponentiate, alpha, ax)

    def plot_effects(
        self,
        variable: str,
        by: str | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        others: str = "observed",
        weighted: bool = False,
        alpha: float = 0.05,
        ax: "Axes | None" = None,
    ) -> "Axes | Figure":
        """Draw `average_predictions` along a variable, with confidence bands or bars.

        Parameters
        ----------
        variable : str
            It runs over its levels or its range.
        by : str, optional
            Another variable of the model, which is set to each level in turn, or if numeric to
            its 10th, 50th and 90th percentiles. Any other column of the data splits the rows.
        at : dict, optional
            Other values for ``variable`` or ``by``, and one value for any other variable, as in
            ``{"exposure": 1}``.
        others : {"observed", "mean", "median", "zero"}
            Average over the other variables or, which is quicker, hold them at typical values.
        weighted : bool, default False
            Weight the rows by their variance weights, trials or exposures.
        alpha : float, default 0.05
            One minus the coverage at each point.
        ax : Axes, optional

        Returns
        -------
        Axes or Figure
            For classes with ``by``, a figure that has a panel for each group.
        """
        return effects.effects(self._fit.with_rows(), variable, by, at, others, weighted, alpha, ax)

    def plot_calibration(
        self, groups: int = 10, *, alpha: float = 0.05, ax: "Axes | None" = None
    ) -> Axes:
        """Draw observed against predicted means, with one curve for each class.

        Parameters
        ----------
        groups : int, default 10
            How many groups of equal weight to make, by predicted value.
        alpha : float, default 0.05
            One minus the coverage of the bars, which take the rows as independent. They are
            Wilson's intervals for shares, and otherwise come from the variance φV(μ)/w.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        return residuals.calibration(self._fit.with_rows(), groups, alpha, ax)

    def plot_partial_residuals(self, focus_exog: str | int, ax: "Axes | None" = None) -> Figure:
        """Draw a variable's part of η plus the working residuals, against that variable.

        Where the means in bins leave the fitted line, they trace the curve that the model lacks.
        For classes there is a line for each logit or cut point.

        Parameters
        ----------
        focus_exog : str or int
            A variable, which stands for all the terms made of it alone, such as a spline; or a
            column of X, by name or place.
        ax : Axes, optional

        Returns
        -------
        Figure
            As in statsmodels.
        """
        return canvas.figure_of(partial.partial_residuals(self._fit.with_rows(), focus_exog, ax))

    def plot_profile(
        self, terms: Any = None, *, alpha: float = 0.05, ax: "Axes | None" = None
    ) -> "Axes | Figure":
        """Draw the `profile` likelihoods as |z|, which is a V where Wald intervals are accurate.

        Parameters
        ----------
        terms : str or list of str, optional
            As for `profile`.
        alpha : float, default 0.05
            The curves cross the dashed line at the limits of coverage 1 − alpha.
        ax : Axes, optional
            For a single coefficient.

        Returns
        -------
        Axes or Figure
            The axes of one coefficient, or the figure of several.
        """
        return estimates.profiles(self._fit.with_rows(), terms, alpha, ax)
