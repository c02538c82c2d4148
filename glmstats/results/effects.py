"""The results' marginal effects, average predictions and marginal means."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from glmstats.inference.effects import predictions
from glmstats.results.base import Part


class Effects(Part):
    """Marginal effects, average predictions and marginal means.

    Standard errors come from the delta method, with the fit's covariance, and take the rows'
    predictors as fixed. What the fit does not determine is NaN, and a warning says why.
    """

    def average_predictions(
        self,
        at: Mapping[str, Any] | None = None,
        by: Any = None,
        *,
        others: str = "observed",
        weighted: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Return the average prediction, Σ wᵢ μ(xᵢ) / Σ wᵢ, with some variables set in every row.

        Parameters
        ----------
        at : dict, optional
            A value or a list of values for each variable that is set. Every combination is
            used. The key ``"exposure"`` or ``"offset"`` sets that, so ``{"exposure": 1}`` gives
            rates.
        by : str, Series, array or list of them, optional
            Average within these groups of rows. A name may be any column of the data.
        others : {"observed", "mean", "median", "zero"}
            Leave the other variables as they are in each row or, which is far quicker, hold them
            at typical values within each group. At "mean", each factor enters η with the shares
            of its levels; at "median", with its commonest level; at "zero", with its reference.
        weighted : bool
            Whether wᵢ includes the variance weights or the binomial trials. It always includes
            the frequency weights.
        alpha : float
            The intervals have level 1 − alpha. They are built on the link scale or, for classes,
            on the logit, so that they stay within the possible means.

        Returns
        -------
        DataFrame
            The columns of ``by`` and ``at``, ``outcome`` for classes, and then ``estimate``,
            ``std_error``, ``conf_low`` and ``conf_high``.
        """
        return predictions.average_predictions(self._fit, at, by, others, weighted, alpha)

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
            self._fit, variable, values, kind, pairs, at, by, others, weighted, alpha
        )
