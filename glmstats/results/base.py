"""What every part of the results shares."""

from typing import Any

from glmstats.arrays import Array
from glmstats.fitted.driver import shaped
from glmstats.fitted.fitted_model import FittedModel
from glmstats.results.model import Model


class Part:
    """One group of the results' methods. They are thin: the work is done in the layers below.

    Attributes
    ----------
    model : GLM
        The model that was fitted.
    """

    def __init__(self, model: Model, fit: FittedModel) -> None:
        self.model, self._fit = model, fit

    def _shaped(self, values: Array) -> Any:
        return shaped(self._fit.spec, values)
