"""Penalised fits, and their results."""

from dataclasses import replace
from typing import Any

from glmstats.errors import InputError, choose, warn
from glmstats.fitted.driver import estimate
from glmstats.fitted.notes import diagnose
from glmstats.model.elastic_net import ElasticNet, NoInferenceError
from glmstats.model.options import Options, unknown_keyword
from glmstats.report.document import Document
from glmstats.report.regularized import nonzero_slopes, summary
from glmstats.results.base import Part
from glmstats.results.estimates import Estimates, with_likelihood
from glmstats.results.model import Model
from glmstats.results.rows import RowWise
from glmstats.results.saving import Saving

_INFERENCE = {
    *("bse", "tvalues", "pvalues", "cov_params", "conf_int", "tidy", "anova", "drop1"),
    *("t_test", "f_test", "wald_test", "wald_test_terms", "delta_method"),
    *("get_margeff", "marginal_means", "get_influence"),
}


class Penalisable:
    """Gives a model, and its results, `fit_regularized`."""

    def fit_regularized(
        self,
        alpha: Any = 0.0,
        L1_wt: float = 1.0,
        *,
        refit: bool = False,
        start_params: Any = None,
        maxiter: int | None = None,
        tol: float = 1e-8,
        method: str = "elastic_net",
        **unknown: Any,
    ) -> "RegularizedResults":
        """Fit the model with a ridge, lasso or elastic-net penalty.

        This minimises D/2n + Σ αⱼ((1 − L1_wt) bⱼ²/2 + L1_wt |bⱼ|), where D is the deviance and
        n is ``nobs``. The columns are not standardised, so their units matter.

        Parameters
        ----------
        alpha : float, array-like or dict
            The strength. One number applies to all but intercepts and cut points. A vector has
            a value for each coefficient, or for each column of X. A dict or a Series names terms
            or coefficients, and leaves the others unpenalised.
        L1_wt : float, default 1
            From 0, for ridge, to 1, for the lasso.
        refit : bool, default False
            Fit the coefficients that are not zero again, without the penalty.
        start_params : array-like, optional
            Where to begin, such as the ``params`` for a nearby alpha.
        maxiter : int, default 200
        tol : float, default 1e-8
            Stop within this many standard errors of the minimum.
        method : {"elastic_net"}

        Returns
        -------
        RegularizedResults
        """
        for name in unknown:
            raise unknown_keyword(
                name, ["alpha", "L1_wt", "refit", "start_params", "maxiter", "tol"]
            )
        choose("method", method, ["elastic_net"])
        model: Model = getattr(self, "model", self)  # type: ignore[arg-type]
        if model._spec.constraints is not None:
            raise InputError("A constrained model cannot also be penalised.")
        if isinstance(self, Part) and self._fit.options.firth:
            raise InputError("A fit with firth=True cannot also be penalised. Choose one of them.")
        options = Options().updated({"start_params": start_params, "maxiter": maxiter, "tol": tol})
        net = ElasticNet.of(model._spec, alpha, L1_wt, refit)
        fit = estimate(model._spec, model._rows, replace(options, penalty=net))
        for note in diagnose(fit):
            warn(note)
        return RegularizedResults(model, fit)


class RegularizedResults(RowWise, Penalisable):
    """A model fitted with a penalty.

    It has coefficients, predictions, residuals and measures of fit. Asking it for standard
    errors, tests or intervals raises `InputError`, since the penalty invalidates them.
    """

    family = Estimates.family
    nobs = Estimates.nobs
    deviance = Estimates.deviance
    null_deviance = Estimates.null_deviance
    pearson_chi2 = Estimates.pearson_chi2
    converged = Estimates.converged

    @property
    def params(self) -> Any:
        """The coefficients. Those that the lasso drops are exactly 0."""
        return self._shaped(self._fit.location.values())

    @property
    def edf(self) -> float:
        """The effective number of coefficients, tr (H + K)⁻¹H over those that are not zero.

        H is the information and K the ridge part of the penalty. For the lasso it is a count.
        """
        return self._fit.rank

    @property
    def df_resid(self) -> float:
        """`nobs` less `edf`."""
        return self._fit.df_resid

    @property
    def llf(self) -> float:
        """The log-likelihood at the estimates, without the penalty."""
        return with_likelihood(self._fit).llf

    @property
    def aic(self) -> float:
        """−2 `llf` + 2k, where k is `edf` plus any estimated dispersion or shape."""
        return with_likelihood(self._fit).aic

    bic = Estimates.bic

    def summary(self, *, title: str | None = None) -> Document:
        """Describe the penalty, the fit and the coefficients."""
        assert self._fit.options.penalty is not None
        return summary(self._fit, self._fit.options.penalty, title)

    save = Saving.save

    def __getattr__(self, name: str) -> Any:
        if name in ("llf", "aic", "bic"):  # Python comes here when the property is refused
            with_likelihood(self._fit)
        if name in _INFERENCE:
            raise NoInferenceError.about(name)
        raise AttributeError(f"A penalised fit has no attribute {name!r}.")

    def __repr__(self) -> str:
        what, kept = self.model.formula or self.model.endog_names, nonzero_slopes(self._fit)
        return f"<RegularizedResults: {what}; {self._fit.family.name}; non-zero slopes: {kept:,}>"
