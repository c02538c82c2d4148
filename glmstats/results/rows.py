"""The results' fitted values, residuals and predictions."""

from typing import Any

import numpy as np

from glmstats.arrays import Array
from glmstats.data.sources import Block
from glmstats.families.base import Residual
from glmstats.inference.prediction import Prediction
from glmstats.lazy import cached_property
from glmstats.results.base import Part


class RowWise(Part):
    """One value for each complete row, on the data's index; for classes, often one per class."""

    def predict(
        self, exog: Any = None, which: str = "mean", *, offset: Any = None, exposure: Any = None
    ) -> Any:
        """Predict new rows, or the fitted ones.

        Parameters
        ----------
        exog : frame, dict or array, optional
            The new data. There is one output row for each, NaN where an input is missing.
        which : {"mean", "linear", "var_unscaled"}
            μ = g⁻¹(η), η itself, or V(μ). For classes, the mean is each one's probability.
        offset, exposure : str or array-like, optional
            One that the model names by column is read from the new data. One that it was given
            as values must be given again.
        """
        return Prediction(self._fit, exog, which, offset, exposure).values()

    def get_prediction(
        self, exog: Any = None, exposure: Any = None, offset: Any = None, *, which: str = "mean"
    ) -> Prediction:
        """Predict as `predict` does, with standard errors and confidence intervals."""
        return Prediction(self._fit, exog, which, offset, exposure)

    @cached_property
    def fittedvalues(self) -> Any:
        """The fitted means, μ = g⁻¹(η)."""
        return self.predict()

    @property
    def mu(self) -> Any:
        """`fittedvalues` as an array."""
        return self.fittedvalues if self._fit.spec.plain else self.fittedvalues.values

    def _residuals(self, kind: Residual) -> Any:
        fit = self._fit
        goodness, family = fit.goodness, fit.family
        weighted = kind not in ("response", "working")
        scale = fit.scale if kind == "anscombe" else 1.0

        def residuals(block: Block) -> Array:
            r = family.residuals(kind, block.y, goodness.eta(block))
            w = 1.0 if block.var_weights is None else block.var_weights
            return r * np.sqrt(np.divide(w, scale)) if weighted else r

        columns = {"deviance": None, "working": family.predictor_names}.get(kind, family.outcomes)
        source = fit.solution.maximum.objective.source
        return fit.sample.per_row(source, residuals, columns, (lambda _: 0.0) if weighted else None)

    @cached_property
    def resid_response(self) -> Any:
        """The raw residuals, y − μ."""
        return self._residuals("response")

    @cached_property
    def resid_pearson(self) -> Any:
        """The Pearson residuals, (y − μ) √(w / V(μ))."""
        return self._residuals("pearson")

    @cached_property
    def resid_deviance(self) -> Any:
        """The deviance residuals, sign(y − μ) √(w d(y, μ)). For classes they have no sign."""
        return self._residuals("deviance")

    @cached_property
    def resid_working(self) -> Any:
        """The working residuals, (y − μ) g′(μ)."""
        return self._residuals("working")

    @cached_property
    def resid_anscombe(self) -> Any:
        """The Anscombe residuals, (A(y) − A(μ)) √(w/φ) / V(μ)^(1/6), where A′ = V^(−1/3)."""
        return self._residuals("anscombe")
