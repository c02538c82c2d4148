"""The results' predictions and residuals: one for each complete row, or for each class of it."""

from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.data.sources import Block
from glmstats.errors import InputError
from glmstats.families.base import Residual
from glmstats.fitted.fitted_model import FittedModel
from glmstats.inference.prediction import Prediction, Predictions, idle_values
from glmstats.model.specification import Specification
from glmstats.results.members import Results, kept


def _are_params(given: Any, spec: Specification) -> bool:
    """Say whether what stands for new data is the coefficients, which no row could be."""
    if spec.formula is None or not isinstance(given, pd.Series):
        return False
    return given.index.equals(spec.index) and set(given.index) != set(spec.encoder.schema)


def predict(
    self: Results,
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
    return Prediction(self._fit, exog, which, offset, exposure, transform).values()


def get_prediction(
    fit: FittedModel,
    exog: Any = None,
    exposure: Any = None,
    offset: Any = None,
    transform: bool = True,
    *,
    which: str = "mean",
) -> Prediction:
    """Predict as `predict` does, with standard errors and confidence intervals."""
    return Prediction(fit, exog, which, offset, exposure, transform)


def null(fit: FittedModel) -> Array:
    """The fitted means of the null model."""
    fit = fit.with_rows()
    if fit.null is None:
        raise InputError("There is no null model: the offset alone gives impossible means.")
    source = fit.null.rows.objective.source
    return fit.sample.row_array(source, fit.null.mean, fit.family.outcomes)


def _residuals(fit: FittedModel, kind: Residual) -> Any:
    fit = fit.with_rows()
    goodness, family = fit.goodness, fit.family
    weighted = kind not in ("response", "working")
    scale = fit.scale if kind == "anscombe" else 1.0

    def fitted(block: Block) -> Array:
        r = family.residuals(kind, block.y, goodness.eta(block))
        is_unit = block.var_weights is None and scale == 1
        return r if is_unit or not weighted else r * np.sqrt(block.precisions / scale)

    columns = {"deviance": None, "working": family.predictor_names}.get(kind, family.outcomes)
    source = fit.solution.maximum.objective.source
    if weighted:
        return fit.sample.per_row(source, fitted, columns, lambda _: 0.0)
    predictions = Predictions.of(fit)

    def held_out(block: Block) -> Array:
        return family.residuals(kind, block.y, predictions.eta(block))

    idle = idle_values(fit, held_out, 1 if columns is None else len(columns), with_y=True)
    return fit.sample.per_row(source, fitted, columns, idle)


def residuals(kind: Residual, doc: str) -> Any:
    """Return the attribute that holds one kind of residual."""
    return kept(lambda fit: _residuals(fit, kind), doc)
