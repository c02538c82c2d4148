"""The results of a fit: a facade over the layers below."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from glmstats.errors import InferenceWarning, InputError, warn
from glmstats.fitted.driver import estimate
from glmstats.fitted.fit import Fit
from glmstats.fitted.fitted_model import FittedModel
from glmstats.fitted.notes import diagnose
from glmstats.fitted.refits import constrain
from glmstats.model.options import Options
from glmstats.model.sample import Sample
from glmstats.results.diagnostics import Diagnostics
from glmstats.results.effects import Effects
from glmstats.results.estimates import Estimates
from glmstats.results.model import Model
from glmstats.results.output import Output
from glmstats.results.regularized import Penalisable, RegularizedResults
from glmstats.results.rows import RowWise
from glmstats.results.saving import Saving
from glmstats.results.shapes import Shapes
from glmstats.results.testing import Testing
from glmstats.saving import files


class GLMResults(
    Estimates, RowWise, Testing, Effects, Diagnostics, Output, Saving, Shapes, Penalisable
):
    """A fitted generalized linear model.

    It owns a copy of the columns that it uses, and computes each statistic when first asked.
    """

    @classmethod
    def estimate(cls, model: Model, options: Options, rows: Sample | None = None) -> "GLMResults":
        """Fit a model, and give the warnings that the fit deserves."""
        rows = rows or model._rows_for(options)
        fit = estimate(replace(model._spec, constraints=None), rows, options)
        if model._spec.constraints is not None:
            fit = constrain(fit, model._spec.constraints)
        for note in diagnose(fit):
            warn(note)
        return cls._checked(model, fit)

    @classmethod
    def _checked(cls, model: Model, fit: FittedModel) -> "GLMResults":
        if fit.is_sampled and not fit.is_robust:
            raise InputError(
                "With sample_weights the model's own variance does not hold, so there is no "
                "cov_type='nonrobust'. If the weights are precisions, pass them as var_weights."
            )
        for caveat in fit.caveats:  # this also reads the user's labels, which may be wrong
            warn(InferenceWarning(caveat))
        return cls(model, fit)

    def fit(self, start_params: Any = None, **options: Any) -> "GLMResults":
        """Return the results with some options of `GLM.fit` changed.

        With no options this is the same object, so that ``glm(...).fit()`` works as it does in
        statsmodels. Changing only the covariance or the dispersion takes no iteration.
        """
        if start_params is not None:
            options["start_params"] = start_params
        if not options:
            return self
        old = self._fit.with_rows()
        new = old.options.updated(options)
        rows = old.sample if new.cov_kwds is old.options.cov_kwds else self.model._rows_for(new)
        if not new.same_maximum(old.options):
            return self.estimate(self.model, new, rows)
        return self._checked(self.model, Fit(old.spec, new, rows, old.solution))

    @staticmethod
    def load(path: str | os.PathLike[str], context: Mapping[str, Any] | None = None) -> Any:
        """Read a model that `save` wrote. No code in the file is run.

        The results give the same summaries, Wald tests and predictions as the original. Whatever
        needs the fitted rows raises `InputError`.

        Parameters
        ----------
        path : str or path
        context : mapping, optional
            The functions, links and families of your own that the model uses, by name. The file
            can call whatever is in it.

        Returns
        -------
        GLMResults or RegularizedResults

        Raises
        ------
        ValueError
            If the file is truncated, edited or from a newer release, or if it uses something
            that is not in ``context``.
        """
        fit = files.load(path, context or {})
        results = GLMResults if fit.options.penalty is None else RegularizedResults
        return results(Model(fit.spec, None), fit)

    def __repr__(self) -> str:
        family, what = self.family, self.model.formula or self.model.endog_names
        return f"<GLMResults: {what}; {family.name}, {family.link.name} link; n = {self.nobs:,}>"
