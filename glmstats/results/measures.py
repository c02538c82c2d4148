"""The results' covariance, intervals, table of coefficients and measures of fit."""

from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.errors import InputError, choose
from glmstats.fitted.driver import as_history, shaped
from glmstats.fitted.fit import Fit
from glmstats.fitted.fitted_model import FittedModel
from glmstats.inference import wald
from glmstats.inference.profile import profile
from glmstats.model.hypotheses import hypothesis

_WHOLE_MODEL = "nobs cov_type llf llnull aic bic prsquared deviance null_deviance df_model df_resid"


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


def _square(fit: FittedModel, V: Array) -> Any:
    return V if fit.spec.plain else pd.DataFrame(V, fit.spec.index, fit.spec.index, copy=False)


def cov_params(fit: FittedModel, r_matrix: Any = None) -> Any:
    """Return the covariance of the coefficients: φ(XᵀWX)⁻¹, or the chosen sandwich.

    With a matrix R, it is that of the contrasts Rθ.
    """
    if r_matrix is not None:
        return wald.contrasts(fit, hypothesis(r_matrix, fit.spec)).cov()
    return _square(fit, fit.estimate.cov())


def normalized_cov_params(fit: FittedModel) -> Any:
    """(XᵀWX)⁻¹, without the dispersion and whatever the `cov_type`."""
    fit = fit.with_rows()
    options = fit.options.updated({"cov_type": "nonrobust", "scale": 1.0})
    return _square(fit, Fit(fit.spec, options, fit.sample, fit.solution).estimate.cov())


def tidy(fit: FittedModel, exponentiate: bool = False, alpha: float = 0.05) -> pd.DataFrame:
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
    index = fit.spec.index
    index = index.rename("term") if index.nlevels == 1 else index
    return fit.estimate.tidy(alpha, exponentiate).set_axis(index)


def aicc(fit: FittedModel) -> float:
    """`aic` + 2k(k + 1) / (n − k − 1), or infinity if n ≤ k + 1."""
    k, n = fit.n_parameters, fit.n
    return with_likelihood(fit).aic + (2 * k * (k + 1) / (n - k - 1) if n > k + 1 else np.inf)


def bic(fit: FittedModel) -> float:
    """−2 `llf` + k log n."""
    return -2 * with_likelihood(fit).llf + fit.n_parameters * float(np.log(fit.n))


def bic_deviance(fit: FittedModel) -> float:
    """`deviance` − `df_resid` log n, which older statsmodels reports as the BIC."""
    return with_likelihood(fit).deviance - fit.df_resid * float(np.log(fit.n))


def info_criteria(fit: FittedModel, crit: str, scale: float | None = None) -> float:
    """Return "aic", "aicc" or "bic", or "qaic": −2 `llf` / scale + 2k."""
    choose("crit", crit := crit.lower(), ("aic", "aicc", "bic", "qaic"))
    if crit != "qaic":
        return {"aic": with_likelihood(fit).aic, "aicc": aicc(fit), "bic": bic(fit)}[crit]
    if fit.family.dispersion is None or scale is None:
        raise InputError("The QAIC needs a family of fixed dispersion, and a scale= for it.")
    return -2 * with_likelihood(fit).llf / scale + 2 * fit.n_parameters


def pseudo_rsquared(fit: FittedModel, kind: str = "cs") -> float:
    """Return a pseudo-R².

    Parameters
    ----------
    kind : {"cs", "mcf", "nagelkerke", "deviance"}
        Cox and Snell's 1 − exp(2(llnull − llf)/n); McFadden's 1 − llf/llnull; Nagelkerke's,
        which is Cox and Snell's over 1 − exp(2 llnull/n); or 1 − deviance/null_deviance.
    """
    spellings = {"cox": "cs", "lr": "cs", "mcf": "mcf", "nag": "nagelkerke"}
    short = spellings.get(kind.lower()[:3], kind)
    choose("kind", short, ("cs", "mcf", "nagelkerke", "deviance"))
    with np.errstate(all="ignore"):
        if short == "deviance":
            return float(1 - np.divide(fit.deviance, fit.null_deviance))
        llf, llnull = with_likelihood(fit).llf, fit.llnull
        if short == "mcf":
            return float(1 - np.divide(llf, llnull))
        cs = -np.expm1(2 * (llnull - llf) / fit.n)
        return float(cs if short == "cs" else cs / -np.expm1(2 * llnull / fit.n))


def fit_history(fit: FittedModel) -> dict[str, Any]:
    """The solver's path: the count ``iteration``, and lists with an entry for each point.

    They are ``params``, ``method``, ``decrement`` (the distance to the maximum, in standard
    errors) and ``deviance`` (twice the loss, so with any penalty or term in α).
    """
    solution = fit.with_rows().solution
    return as_history(fit.spec, solution.basis.visits(solution.maximum.history))


def shape(fit: FittedModel, name: str) -> tuple[float, float]:
    """Return a shape parameter and its standard error."""
    if name not in fit.shape:
        raise AttributeError(f"The {fit.family.name} family has no {name}.")
    return fit.shape[name]


class ClassResults:
    """One class of a multinomial model, with ``params``, ``bse``, ``tvalues`` and ``pvalues``.

    Its measures of fit, such as ``nobs`` and ``aic``, are those of the whole model.
    """

    def __init__(self, results: Any, level: Any) -> None:
        self._fit, self._level = results._fit, level
        self.endog_names = f"{results.model.endog_names} = {level}"
        for name in ("params", "bse", "tvalues", "pvalues"):
            setattr(self, name, getattr(results, name)[level])
        for name in _WHOLE_MODEL.split():
            setattr(self, name, getattr(results, name, np.nan))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the confidence intervals, in columns 0 and 1."""
        limits = (shaped(self._fit.spec, end) for end in self._fit.estimate.conf_int(alpha).T)
        return pd.DataFrame(dict(enumerate(limit[self._level] for limit in limits)))


def conf_int(fit: FittedModel, alpha: float = 0.05, method: str = "wald") -> Any:
    """Return confidence intervals for the coefficients, in columns 0 and 1.

    Parameters
    ----------
    alpha : float, default 0.05
        One minus the coverage.
    method : {"wald", "profile"}
        Wald's is params ± c · bse. The profile interval holds the values b that the
        likelihood-ratio test accepts, D(b) − D ≤ φc². It is one-sided under separation, and
        valid on a boundary. In both, c is from t if `use_t`, and otherwise from the normal.
    """
    choose("method", method, ("wald", "profile"))
    source = fit.estimate if method == "wald" else profile(fit.with_rows())
    limits = np.array(source.conf_int(alpha))
    return limits if fit.spec.plain else pd.DataFrame(limits, fit.spec.index)
