"""A model, as its results refer to it."""

from typing import Any

import numpy as np

from glmstats.arrays import Array, dense
from glmstats.data.sample import Sample
from glmstats.families.base import BaseFamily
from glmstats.inference.fit import no_rows_error
from glmstats.inference.specification import Specification


class Model:
    """What a model tells of itself, under statsmodels' names."""

    def __init__(self, spec: Specification, sample: Sample | None) -> None:
        self._spec, self._sample = spec, sample

    @property
    def _rows(self) -> Sample:
        if self._sample is None:
            raise no_rows_error()
        return self._sample

    @property
    def family(self) -> BaseFamily:
        """The family, before any shape parameter is estimated."""
        return self._spec.family

    @property
    def formula(self) -> str | None:
        """The formula, if the model has one."""
        return self._spec.formula

    @property
    def endog_names(self) -> str:
        """The response's name."""
        return self._spec.response

    @property
    def exog_names(self) -> list[str]:
        """The names of the columns of X."""
        return list(self._spec.encoder.names[self._spec.family.needs_constant :])

    @property
    def nobs(self) -> float:
        """The number of observations."""
        return self._rows.n

    def _gather(self, f: Any) -> Array:
        return np.concatenate(self._rows.source.sum(lambda block: [f(block)]))

    @property
    def endog(self) -> Array:
        """The fitted rows' response: numbers, proportions or class labels."""
        return self.family.decode(self._gather(lambda block: block.y))

    @property
    def exog(self) -> Array:
        """The fitted rows of X, written out in full. The fit itself never does that."""
        return self._gather(lambda b: dense(b.X.matrix()))[:, int(self.family.needs_constant) :]

    def __repr__(self) -> str:
        what = self.formula or self.endog_names
        return f"<{type(self).__name__}: {what}; {self.family.name}, {self.family.link.name} link>"
