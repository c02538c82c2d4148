"""The results' estimates and measures of fit."""

from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.caching import cached_property
from glmstats.errors import InputError, choose
from glmstats.families.base import BaseFamily
from glmstats.fitted.driver import as_history
from glmstats.fitted.fit import Fit
from glmstats.fitted.fitted_model import FittedModel
from glmstats.inference import wald
from glmstats.model.hypotheses import hypothesis
from glmstats.results.base import Part

_WHOLE_MODEL = "nobs cov_type llf llnull aic bic prsquared deviance null_deviance df_model df_resid"


def _of_model(name: str) -> Any:
    return property(lambda self: getattr(self.model, name), doc=f"The model's ``{name}``.")


class NoLikelihoodError(InputError, AttributeError):
    """A fit with sampling weights was asked for what needs a likelihood."""


def with_likelihood(fit: FittedModel) -> FittedModel:
    """Return the fit, unless it has no likelihood because it has sampling weights."""
    if fit.is_sampled:
        raise NoLikelihoodError(
            "With sample_weights there is no likelihood, and so no AIC or BIC. Compare models by "
            "Wald's test, with anova() or glmstats.anova."
        )
    return fit


class Estimates(Part):
    """Coefficients, and how well they fit."""

    @cached_property
    def params(self) -> Any:
        """The coefficients: NaN where aliased, and ±inf where separation sends them there.

        A multinomial's are a frame of terms by level. An ordinal's end with the cut points.
        """
        return self._shaped(self._fit.location.values())

    @cached_property
    def bse(self) -> Any:
        """The standard errors: the square roots of the diagonal of `cov_params`."""
        return self._shaped(self._fit.estimate.se)

    @cached_property
    def tvalues(self) -> Any:
        """The Wald statistics, params / bse."""
        return self._shaped(self._fit.estimate.statistic)

    @cached_property
    def pvalues(self) -> Any:
        """The two-sided p-values of `tvalues`, from t if `use_t` and otherwise from z."""
        return self._shaped(self._fit.estimate.pvalue)

    def cov_params(self, r_matrix: Any = None) -> Any:
        """Return the covariance of the coefficients: φ(XᵀWX)⁻¹, or the chosen sandwich.

        With a matrix R, it is that of the contrasts Rθ.
        """
        if r_matrix is not None:
            return wald.contrasts(self._fit, hypothesis(r_matrix, self._fit.spec)).cov()
        return self._square(self._fit.estimate.cov())

    def _square(self, V: Array) -> Any:
        spec = self._fit.spec
        return V if spec.plain else pd.DataFrame(V, spec.index, spec.index, copy=False)

    @cached_property
    def normalized_cov_params(self) -> Any:
        """(XᵀWX)⁻¹, without the dispersion and whatever the `cov_type`."""
        fit = self._fit.with_rows()
        options = fit.options.updated({"cov_type": "nonrobust", "scale": 1.0})
        return self._square(Fit(fit.spec, options, fit.sample, fit.solution).estimate.cov())

    def by_class(self) -> list["ClassResults"]:
        """Return each class's coefficients as a model of its own, against the reference.

        That is the form in which packages such as maketables can read a multinomial model.
        """
        if np.ndim(self.params) != 2:
            raise InputError(f"A {self.family.name} model has one set of coefficients.")
        return [ClassResults(self, level) for level in self.params]

    def tidy(self, exponentiate: bool = False, alpha: float = 0.05) -> pd.DataFrame:
        """Return the coefficient table as a frame, indexed by term.

        Parameters
        ----------
        exponentiate : bool, default False
            Give exp(coef) and its limits, which are odds or rate ratios. The standard error is
            then the ratio's own, exp(coef) × `bse`.
        alpha : float, default 0.05
            One minus the intervals' coverage.

        Returns
        -------
        DataFrame
            With ``estimate``, ``std_error``, ``statistic``, ``pvalue``, ``conf_low`` and
            ``conf_high``.
        """
        index = self._fit.spec.index
        index = index.rename("term") if index.nlevels == 1 else index
        return self._fit.estimate.tidy(alpha, exponentiate).set_axis(index)

    @property
    def family(self) -> BaseFamily:
        """The family, with any shape parameter fixed at its estimate."""
        return self._fit.family

    # In statsmodels, ``glm(...)`` is a model, so scripts read these from what it returns.
    formula = _of_model("formula")
    endog, endog_names = _of_model("endog"), _of_model("endog_names")
    exog, exog_names = _of_model("exog"), _of_model("exog_names")
    offset, exposure = _of_model("offset"), _of_model("exposure")
    var_weights, freq_weights = _of_model("var_weights"), _of_model("freq_weights")
    sample_weights = _of_model("sample_weights")

    @property
    def cov_type(self) -> str:
        """The kind of covariance."""
        return self._fit.cov_type

    @property
    def cov_kwds(self) -> dict[str, Any]:
        """The options of the covariance."""
        return dict(self._fit.options.cov_kwds or {})

    @property
    def method(self) -> str:
        """The method of fitting, spelt as in statsmodels."""
        return self._fit.options.method.replace("irls", "IRLS")

    @property
    def k_constant(self) -> int:
        """1 if the model has an intercept, and 0 if not."""
        return int(self._fit.spec.encoder.intercept is not None)

    @property
    def use_t(self) -> bool:
        """Whether tests and intervals use t and F rather than z and χ²."""
        return self._fit.coefficients.df != np.inf

    @property
    def nobs(self) -> float:
        """The number of observations. Frequency weights count, and rows of weight zero do not."""
        return self._fit.n

    @property
    def df_model(self) -> int:
        """The number of coefficients, apart from intercepts, cut points and aliased ones."""
        return self._fit.df_model

    @property
    def df_resid(self) -> float:
        """`nobs` less the number of coefficients that are not aliased.

        With an estimated dispersion, rows at a limit under separation do not count, and nor do the
        coefficients that only they determine.
        """
        return self._fit.df_resid

    @property
    def scale(self) -> float:
        """The dispersion φ: `pearson_chi2` / `df_resid`, unless the family or `scale=` fixes it."""
        return self._fit.scale

    @property
    def deviance(self) -> float:
        """Σ w d(y, μ), not scaled by the dispersion. For classes, it is −2 `llf`."""
        return self._fit.deviance

    @property
    def null_deviance(self) -> float:
        """The deviance with only the intercept, if there is one, the offset and the weights."""
        return self._fit.null_deviance

    @cached_property
    def null(self) -> Array:
        """The fitted means of the null model."""
        fit = self._fit.with_rows()
        if fit.null is None:
            raise InputError("There is no null model: the offset alone gives impossible means.")
        source = fit.null.rows.objective.source
        return fit.sample.row_array(source, fit.null.mean, fit.family.outcomes)

    @property
    def pearson_chi2(self) -> float:
        """Σ w (y − μ)² / V(μ)."""
        return self._fit.pearson_chi2

    @property
    def llf(self) -> float:
        """The log-likelihood, at the maximum-likelihood dispersion."""
        return with_likelihood(self._fit).llf

    @property
    def llnull(self) -> float:
        """The maximised log-likelihood of the null model."""
        return with_likelihood(self._fit).llnull

    @property
    def aic(self) -> float:
        """−2 `llf` + 2k, where k counts the coefficients and any estimated dispersion or shape."""
        return with_likelihood(self._fit).aic

    @property
    def aicc(self) -> float:
        """`aic` + 2k(k + 1) / (n − k − 1), or infinity if n ≤ k + 1."""
        k, n = self._fit.n_parameters, self.nobs
        return self.aic + (2 * k * (k + 1) / (n - k - 1) if n > k + 1 else np.inf)

    @property
    def bic(self) -> float:
        """−2 `llf` + k log n."""
        return -2 * self.llf + self._fit.n_parameters * float(np.log(self.nobs))

    bic_llf = bic

    @property
    def bic_deviance(self) -> float:
        """`deviance` − `df_resid` log n, which older statsmodels reports as the BIC."""
        return with_likelihood(self._fit).deviance - self.df_resid * float(np.log(self.nobs))

    def info_criteria(self, crit: str, scale: float | None = None) -> float:
        """Return "aic", "aicc" or "bic", or "qaic": −2 `llf` / scale + 2k."""
        choose("crit", crit := crit.lower(), ("aic", "aicc", "bic", "qaic"))
        if crit != "qaic":
            return float(getattr(self, crit))
        if self.family.dispersion is None or scale is None:
            raise InputError("The QAIC needs a family of fixed dispersion, and a scale= for it.")
        return -2 * self.llf / scale + 2 * self._fit.n_parameters

    @property
    def prsquared(self) -> float:
        """McFadden's pseudo-R², under its name in statsmodels' ``Logit``."""
        return self.pseudo_rsquared("mcf")

    def pseudo_rsquared(self, kind: str = "cs") -> float:
        """Return a pseudo-R².

        Parameters
        ----------
        kind : {"cs", "mcf", "nagelkerke", "deviance"}
            Cox and Snell's 1 − exp(2(llnull − llf)/n); McFadden's 1 − llf/llnull; Nagelkerke's,
            which is Cox and Snell's over 1 − exp(2 llnull/n); or 1 − deviance/null_deviance.
        """
        short = {"cox": "cs", "lr": "cs", "mcf": "mcf", "nag": "nagelkerke"}.get(
            kind.lower()[:3], kind
        )
        choose("kind", short, ("cs", "mcf", "nagelkerke", "deviance"))
        with np.errstate(all="ignore"):
            if short == "deviance":
                return float(1 - np.divide(self.deviance, self.null_deviance))
            if short == "mcf":
                return float(1 - np.divide(self.llf, self.llnull))
            cs = -np.expm1(2 * (self.llnull - self.llf) / self.nobs)
            return float(cs if short == "cs" else cs / -np.expm1(2 * self.llnull / self.nobs))

    @property
    def converged(self) -> bool:
        """True, since a fit that does not converge raises `ConvergenceError`."""
        return True

    @cached_property
    def fit_history(self) -> dict[str, Any]:
        """The solver's path: the count ``iteration``, and lists with an entry for each point.

        They are ``params``, ``method``, ``decrement`` (the distance to the maximum, in standard
        errors) and ``deviance`` (twice the loss, so with any penalty or term in α).
        """
        solution = self._fit.with_rows().solution
        return as_history(self._fit.spec, solution.basis.visits(solution.maximum.history))

    def _shape(self, name: str, part: int) -> float:
        if name not in self._fit.shape:
            raise AttributeError(f"The {self.family.name} family has no {name}.")
        return self._fit.shape[name][part]

    @property
    def alpha(self) -> float:
        """The negative binomial's α, in V(μ) = μ + αμ²."""
        return self._shape("alpha", 0)

    @property
    def alpha_bse(self) -> float:
        """The standard error of `alpha`; NaN if it is fixed, or is 0."""
        return self._shape("alpha", 1)

    @property
    def theta(self) -> float:
        """The negative binomial's θ = 1/α."""
        return self._shape("theta", 0)

    @property
    def theta_bse(self) -> float:
        """The standard error of `theta`."""
        return self._shape("theta", 1)


class ClassResults:
    """One class of a multinomial model, with ``params``, ``bse``, ``tvalues`` and ``pvalues``.

    Its measures of fit, such as ``nobs`` and ``aic``, are those of the whole model.
    """

    def __init__(self, results: Any, level: Any) -> None:
        self._results, self._level = results, level
        self.endog_names = f"{results.model.endog_names} = {level}"
        for name in ("params", "bse", "tvalues", "pvalues"):
            setattr(self, name, getattr(results, name)[level])
        for name in _WHOLE_MODEL.split():
            setattr(self, name, getattr(results, name, np.nan))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the confidence intervals, in columns 0 and 1."""
        results = self._results
        limits = map(results._shaped, results._fit.estimate.conf_int(alpha).T)
        return pd.DataFrame(dict(enumerate(limit[self._level] for limit in limits)))
