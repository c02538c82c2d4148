"""The results' fitted values, residuals and predictions."""

from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.caching import cached_property
from glmstats.data.sources import Block, is_dask
from glmstats.families.base import Residual
from glmstats.inference.prediction import Prediction, Predictions, idle_values
from glmstats.model.specification import Specification
from glmstats.results.base import Part


def _are_params(given: Any, spec: Specification) -> bool:
    """Say whether what stands for new data is the coefficients, which no row could be."""
    if spec.formula is None or not isinstance(given, pd.Series):
        return False
    return given.index.equals(spec.index) and set(given.index) != set(spec.encoder.schema)


class RowWise(Part):
    """One value for each complete row, on the data's index; for classes, often one per class."""

    def __getstate__(self) -> dict[str, Any]:
        # A lazy result refers to what a cluster holds now, and costs nothing to make again.
        return {name: value for name, value in vars(self).items() if not is_dask(value)}

    def predict(
        self,
        exog: Any = None,
        which: str = "mean",
        *,
        offset: Any = None,
        exposure: Any = None,
        transform: bool = True,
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
        transform : bool, default True
            If False, ``exog`` is the model matrix itself, and the formula is not applied to it.

        Returns
        -------
        Series, frame or array
            For Dask data, a lazy Dask collection.
        """
        if _are_params(exog, self._fit.spec):
            # In statsmodels, glm() gives a model, whose predict takes the coefficients first.
            return self.model.predict(exog, None, exposure, offset, which)
        return self.get_prediction(exog, exposure, offset, transform, which=which).values()

    def get_prediction(
        self,
        exog: Any = None,
        exposure: Any = None,
        offset: Any = None,
        transform: bool = True,
        *,
        which: str = "mean",
    ) -> Prediction:
        """Predict as `predict` does, with standard errors and confidence intervals."""
        return Prediction(self._fit, exog, which, offset, exposure, transform)

    @cached_property
    def fittedvalues(self) -> Any:
        """The fitted means, μ = g⁻¹(η)."""
        return self.predict()

    @property
    def mu(self) -> Any:
        """`fittedvalues` as an array."""
        return self.fittedvalues if self._fit.spec.plain else self.fittedvalues.values

    def _residuals(self, kind: Residual) -> Any:
        fit = self._fit.with_rows()
        goodness, family = fit.goodness, fit.family
        weighted = kind not in ("response", "working")
        scale = fit.scale if kind == "anscombe" else 1.0

        def residuals(block: Block) -> Array:
            r = family.residuals(kind, block.y, goodness.eta(block))
            w = 1.0 if block.var_weights is None else block.var_weights
            is_unit = block.var_weights is None and scale == 1
            return r if is_unit or not weighted else r * np.sqrt(np.divide(w, scale))

        columns = {"deviance": None, "working": family.predictor_names}.get(kind, family.outcomes)
        source = fit.solution.maximum.objective.source
        if weighted:
            return fit.sample.per_row(source, residuals, columns, lambda _: 0.0)
        predictions = Predictions.of(fit)

        def held_out(block: Block) -> Array:
            return family.residuals(kind, block.y, predictions.eta(block))

        idle = idle_values(fit, held_out, 1 if columns is None else len(columns), with_y=True)
        return fit.sample.per_row(source, residuals, columns, idle)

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
