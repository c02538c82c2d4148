"""The results of a fit. Each class is a table of contents, and the layers below do the work."""

import copy
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from glmstats.data.sources import is_dask
from glmstats.diagnostics import alternatives, classification, collinearity, moments, simulation
from glmstats.diagnostics.parallel_lines import parallel_lines_test
from glmstats.effects.predictions import average_contrasts, average_predictions
from glmstats.errors import InputError, choose, warn
from glmstats.fitted.driver import estimate, shaped
from glmstats.fitted.fit import Fit
from glmstats.fitted.fitted_model import FittedModel
from glmstats.fitted.notes import diagnose
from glmstats.fitted.refits import constrain
from glmstats.inference import additions, comparisons, delta, wald, warn_inference
from glmstats.inference.anova import anova, drop1, wald_test_terms
from glmstats.inference.bootstrap import bootstrap
from glmstats.inference.profile import profile, var_power_conf_int
from glmstats.model.elastic_net import ElasticNet, NoInferenceError
from glmstats.model.hypotheses import hypothesis
from glmstats.model.options import Options, unknown_keyword
from glmstats.model.sample import Sample
from glmstats.pricing.experience import actual_vs_expected
from glmstats.pricing.relativities import relativities
from glmstats.report.check import check
from glmstats.report.document import Document
from glmstats.report.plots import curves, intervals, partial, residuals
from glmstats.report.summary import nonzero_slopes, penalised_summary, summary, summary2
from glmstats.results import marginal, measures, row_influence, rows
from glmstats.results.base_glm import BaseGLM
from glmstats.results.measures import ClassResults, shape, with_likelihood
from glmstats.results.members import Results, kept, on_fit, on_rows, read
from glmstats.saving import files


def _of_model(name: str) -> Any:
    return property(lambda self: getattr(self.model, name), doc=f"The model's ``{name}``.")


def _warned(fit: Fit) -> Fit:
    """Give the warnings that a new fit deserves."""
    for note in diagnose(fit):
        warn(note)
    return fit


def fit_regularized(
    self: Any,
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
        raise unknown_keyword(name, ["alpha", "L1_wt", "refit", "start_params", "maxiter", "tol"])
    choose("method", method, ["elastic_net"])
    model = self if isinstance(self, BaseGLM) else self.model
    if model._spec.constraints is not None:
        raise InputError("A constrained model cannot also be penalised.")
    if model is not self and self._fit.options.firth:
        raise InputError("A fit with firth=True cannot also be penalised. Choose one of them.")
    options = Options().updated({"start_params": start_params, "maxiter": maxiter, "tol": tol})
    net = ElasticNet.of(model._spec, alpha, L1_wt, refit)
    fit = estimate(model._spec, model._rows, replace(options, penalty=net))
    return RegularizedResults(model, _warned(fit))


class GLMResults:
    """A fitted generalized linear model.

    It owns a copy of the columns that it uses, and computes each statistic when first asked.

    Attributes
    ----------
    model : GLM
        The model that was fitted.
    """

    def __init__(self, model: BaseGLM, fit: FittedModel) -> None:
        self.model, self._fit = model, fit

    # Coefficients

    params = kept(
        lambda fit: shaped(fit.spec, fit.location.values()),
        """The coefficients: NaN where aliased, and ±inf where separation sends them there.

        A multinomial's are a frame of terms by level. An ordinal's end with the cut points.
        """,
    )
    bse = kept(
        lambda fit: shaped(fit.spec, fit.estimate.se),
        "The standard errors: the square roots of the diagonal of `cov_params`.",
    )
    tvalues = kept(
        lambda fit: shaped(fit.spec, fit.estimate.statistic), "The Wald statistics, params / bse."
    )
    pvalues = kept(
        lambda fit: shaped(fit.spec, fit.estimate.pvalue),
        "The two-sided p-values of `tvalues`, from t if `use_t` and otherwise from z.",
    )
    cov_params = on_fit(measures.cov_params)
    normalized_cov_params = kept(measures.normalized_cov_params)
    tidy = on_fit(measures.tidy)

    def by_class(self) -> list[ClassResults]:
        """Return each class's coefficients as a model of its own, against the reference.

        That is the form in which packages such as maketables can read a multinomial model.
        """
        if np.ndim(self.params) != 2:
            raise InputError(f"A {self.family.name} model has one set of coefficients.")
        return [ClassResults(self, level) for level in self.params]

    # The model, and how it was fitted

    family = read(
        lambda fit: fit.family, "The family, with any shape parameter fixed at its estimate."
    )
    # In statsmodels, ``glm(...)`` is a model, so scripts read these from what it returns.
    formula = _of_model("formula")
    endog, endog_names = _of_model("endog"), _of_model("endog_names")
    exog, exog_names = _of_model("exog"), _of_model("exog_names")
    offset, exposure = _of_model("offset"), _of_model("exposure")
    var_weights, freq_weights = _of_model("var_weights"), _of_model("freq_weights")
    sample_weights = _of_model("sample_weights")
    k_constant = read(
        lambda fit: int(fit.spec.encoder.intercept is not None),
        "1 if the model, or its first equation, has an intercept, and 0 if not.",
    )
    cov_type = read(lambda fit: fit.cov_type, "The kind of covariance.")
    cov_kwds = read(lambda fit: dict(fit.options.cov_kwds or {}), "The options of the covariance.")
    use_t = read(
        lambda fit: fit.coefficients.df != np.inf,
        "Whether tests and intervals use t and F rather than z and χ².",
    )
    method = read(
        lambda fit: fit.options.method.replace("irls", "IRLS"),
        "The method of fitting, spelt as in statsmodels.",
    )
    converged = read(
        lambda _: True, "True, since a fit that does not converge raises `ConvergenceError`."
    )
    fit_history = kept(measures.fit_history)

    # Measures of fit

    nobs = read(
        lambda fit: fit.n,
        "The number of observations. Frequency weights count, and rows of weight zero do not.",
    )
    df_model = read(
        lambda fit: fit.df_model,
        "The number of coefficients, apart from intercepts, cut points and aliased ones.",
    )
    df_resid = read(
        lambda fit: fit.df_resid,
        """`nobs` less the number of coefficients that are not aliased.

        With an estimated dispersion, rows at a limit under separation do not count, and nor do the
        coefficients that only they determine.
        """,
    )
    scale = read(
        lambda fit: fit.scale,
        "The dispersion φ: `pearson_chi2` / `df_resid`, unless the family or `scale=` fixes it.",
    )
    deviance = read(
        lambda fit: fit.deviance,
        "Σ w d(y, μ), not scaled by the dispersion. For classes, it is −2 `llf`.",
    )
    null_deviance = read(
        lambda fit: fit.null_deviance,
        "The deviance with only the intercept, if there is one, the offset and the weights.",
    )
    pearson_chi2 = read(lambda fit: fit.pearson_chi2, "Σ w (y − μ)² / V(μ).")
    llf = read(
        lambda fit: with_likelihood(fit).llf,
        "The log-likelihood, at the maximum-likelihood dispersion.",
    )
    llnull = read(
        lambda fit: with_likelihood(fit).llnull, "The maximised log-likelihood of the null model."
    )
    aic = read(
        lambda fit: with_likelihood(fit).aic,
        "−2 `llf` + 2k, where k counts the coefficients and any estimated dispersion or shape.",
    )
    aicc = read(measures.aicc)
    bic = bic_llf = read(measures.bic)
    bic_deviance = read(measures.bic_deviance)
    info_criteria = on_fit(measures.info_criteria)
    pseudo_rsquared = on_fit(measures.pseudo_rsquared)
    prsquared = read(
        lambda fit: measures.pseudo_rsquared(fit, "mcf"),
        "McFadden's pseudo-R², under its name in statsmodels' ``Logit``.",
    )

    # Shape parameters

    alpha = read(
        lambda fit: shape(fit, "alpha")[0], "The negative binomial's α, in V(μ) = μ + αμ²."
    )
    alpha_bse = read(
        lambda fit: shape(fit, "alpha")[1],
        "The standard error of `alpha`; NaN if it is fixed, or is 0.",
    )
    theta = read(lambda fit: shape(fit, "theta")[0], "The negative binomial's θ = 1/α.")
    theta_bse = read(lambda fit: shape(fit, "theta")[1], "The standard error of `theta`.")
    var_power = read(lambda fit: shape(fit, "var_power")[0], "The Tweedie power p, in V(μ) = μ^p.")
    var_power_bse = read(
        lambda fit: shape(fit, "var_power")[1],
        """The standard error of `var_power`, from the curvature of its profile likelihood.

        It is NaN if the power is fixed, or at an end of its range. It relies on the Tweedie
        distribution, whatever the ``cov_type``.
        """,
    )
    var_power_conf_int = on_fit(var_power_conf_int)

    # Predictions and residuals

    predict = rows.predict
    get_prediction = on_fit(rows.get_prediction)
    fittedvalues = kept(
        lambda fit: rows.get_prediction(fit).values(), "The fitted means, μ = g⁻¹(η)."
    )
    null = kept(rows.null)
    resid_response = rows.residuals("response", "The raw residuals, y − μ.")
    resid_pearson = rows.residuals("pearson", "The Pearson residuals, (y − μ) √(w / V(μ)).")
    resid_deviance = rows.residuals(
        "deviance",
        "The deviance residuals, sign(y − μ) √(w d(y, μ)). For classes they have no sign.",
    )
    resid_working = rows.residuals("working", "The working residuals, (y − μ) g′(μ).")
    resid_anscombe = rows.residuals(
        "anscombe",
        "The Anscombe residuals, (A(y) − A(μ)) √(w/φ) / V(μ)^(1/6), where A′ = V^(−1/3).",
    )

    @property
    def mu(self: Any) -> Any:
        """`fittedvalues` as an array."""
        return self.fittedvalues if self._fit.spec.plain else self.fittedvalues.values

    # Tests and intervals

    conf_int = on_fit(measures.conf_int)
    profile = on_rows(profile)
    t_test = on_fit(wald.t_test)
    wald_test = on_fit(wald.wald_test)
    f_test = on_fit(wald.f_test)
    lr_test = on_fit(comparisons.lr_test)
    score_test = on_fit(additions.score_test)
    delta_method = on_fit(delta.delta_method)
    anova = on_fit(anova)
    drop1 = on_fit(drop1)
    wald_test_terms = on_fit(wald_test_terms)
    bootstrap = on_rows(bootstrap)

    def add1(
        self, scope: Any, test: str | None = None, *, context: Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        """Add each term in turn, on the same rows with the same weights and offset.

        Parameters
        ----------
        scope : str or list of str
            A list of terms, or the right side of a formula such as ``"(a + b + c)**2"``. From a
            formula, an interaction is left out while a term that it contains is still to be added.
        test : {"lr", "wald", "score", "f"}, optional
            As for `anova`. The dispersion or sandwich is that of each larger model.
        context : mapping, optional
            As for `glm`.

        Returns
        -------
        DataFrame
            Indexed by term, with the larger model's ``deviance`` and ``aic``, and the test's
            ``df``, ``statistic`` and ``pvalue``.
        """

        def build(*arguments: Any, **keywords: Any) -> Any:
            model = self.model.from_formula(*arguments, **keywords, context=context)  # type: ignore[attr-defined]
            return model._spec, model._rows

        return additions.add1(self._fit.with_rows(), scope, test, build)

    # Effects

    get_margeff = on_rows(marginal.get_margeff)
    marginal_means = on_rows(marginal.marginal_means)
    average_predictions = on_rows(average_predictions)
    average_contrasts = on_rows(average_contrasts)

    # Diagnostics

    check = on_rows(check)
    get_influence = on_rows(row_influence.get_influence)
    get_hat_matrix_diag = on_rows(row_influence.get_hat_matrix_diag)
    resid_quantile = on_rows(simulation.resid_quantile)
    simulate = on_rows(simulation.simulate)
    vif = on_rows(collinearity.vif)
    overdispersion_test = on_rows(moments.overdispersion_test)
    zero_inflation_test = on_rows(moments.zero_inflation_test)
    link_test = on_rows(alternatives.link_test)
    parallel_lines_test = on_rows(parallel_lines_test)
    hosmer_lemeshow = on_rows(classification.hosmer_lemeshow)
    auc = on_rows(classification.auc)
    brier_score = on_rows(classification.brier_score)
    classification_table = on_rows(classification.classification_table)

    # Plots

    plot_diagnostics = on_rows(residuals.plot_diagnostics)
    plot_coefficients = on_fit(intervals.plot_coefficients)
    plot_effects = on_rows(curves.plot_effects)
    plot_calibration = on_rows(residuals.plot_calibration)
    plot_partial_residuals = on_rows(partial.plot_partial_residuals)
    plot_profile = on_rows(intervals.plot_profile)

    # Tables

    summary = on_fit(summary)
    summary2 = on_fit(summary2)
    relativities = on_fit(relativities)
    actual_vs_expected = on_fit(actual_vs_expected)

    # Fitting again

    @classmethod
    def estimate(cls, model: BaseGLM, options: Options, rows: Sample | None = None) -> "GLMResults":
        """Fit a model, and give the warnings that the fit deserves."""
        rows = rows or model._rows_for(options)
        fit = estimate(replace(model._spec, constraints=None), rows, options)
        if model._spec.constraints is not None:
            fit = constrain(fit, model._spec.constraints)
        return cls._checked(model, _warned(fit))

    @classmethod
    def _checked(cls, model: BaseGLM, fit: FittedModel) -> "GLMResults":
        if fit.is_sampled and not fit.is_robust:
            raise InputError(
                "With sample_weights the model's own variance does not hold, so there is no "
                "cov_type='nonrobust'. If the weights are precisions, pass them as var_weights."
            )
        for caveat in fit.caveats:  # this also reads the user's labels, which may be wrong
            warn_inference(caveat)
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

    def fit_constrained(self, constraints: Any) -> Self:
        """Fit the model again, subject to Rθ = q.

        Parameters
        ----------
        constraints : str, matrix or (matrix, values)
            As for `t_test`: for example ``"log_dose = 1"`` or ``"g[T.b] = g[T.c]"``.

        Returns
        -------
        GLMResults
            With all the coefficients. Each constraint adds a residual degree of freedom, and a
            coefficient that is fixed has a standard error of 0 and no test.
        """
        fit = constrain(self._fit.with_rows(), hypothesis(constraints, self._fit.spec))
        model = copy.copy(self.model)
        model._spec = fit.spec
        _ = fit.meat  # a sandwich reads the user's labels, which may change
        return type(self)(model, _warned(fit))

    fit_regularized = fit_regularized

    # Files

    def save(self: Results, path: str | os.PathLike[str]) -> None:
        """Write the model to a JSON file that holds none of the fitted rows.

        An existing file is replaced only once the new one is whole. To keep the rows too, pickle
        the results instead.

        Parameters
        ----------
        path : str or path
        """
        files.save(self._fit, path)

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
        return results(BaseGLM(fit.spec, None), fit)

    def __getstate__(self) -> dict[str, Any]:
        # A lazy result refers to what a cluster holds now, and costs nothing to make again.
        return {name: value for name, value in vars(self).items() if not is_dask(value)}

    def __repr__(self) -> str:
        family, what = self.family, self.model.formula or self.model.endog_names
        return f"<GLMResults: {what}; {family.name}, {family.link.name} link; n = {self.nobs:,}>"


def _refused(what: str) -> Any:
    def refuse(self: object) -> None:
        raise NoInferenceError.about(what)

    return property(refuse, doc=f"Refused: a penalised fit has no {what}.")


class RegularizedResults:
    """A model fitted with a penalty.

    It has coefficients, predictions, residuals, measures of fit, tables and plots. The penalty
    invalidates standard errors, tests and intervals, so they are NaN in a table and left out of a
    plot, and asking for them raises `InputError`.
    """

    def __init__(self, model: BaseGLM, fit: FittedModel) -> None:
        self.model, self._fit = model, fit

    params = read(
        lambda fit: shaped(fit.spec, fit.location.values()),
        "The coefficients. Those that the lasso drops are exactly 0.",
    )
    edf = read(
        lambda fit: fit.rank,
        """The effective number of coefficients, tr (H + K)⁻¹H over those that are not zero.

        H is the information and K the ridge part of the penalty. For the lasso it is a count.
        """,
    )
    df_resid = read(lambda fit: fit.df_resid, "`nobs` less `edf`.")
    llf = read(
        lambda fit: with_likelihood(fit).llf,
        "The log-likelihood at the estimates, without the penalty.",
    )
    aic = read(
        lambda fit: with_likelihood(fit).aic,
        "−2 `llf` + 2k, where k is `edf` plus any estimated dispersion or shape.",
    )

    def summary(self, *, title: str | None = None) -> Document:
        """Describe the penalty, the fit and the coefficients."""
        return penalised_summary(self._fit, title)

    family = GLMResults.family
    nobs = GLMResults.nobs
    deviance = GLMResults.deviance
    null_deviance = GLMResults.null_deviance
    pearson_chi2 = GLMResults.pearson_chi2
    bic = GLMResults.bic
    converged = GLMResults.converged
    fit_history = GLMResults.fit_history
    predict = GLMResults.predict
    get_prediction = GLMResults.get_prediction
    fittedvalues = GLMResults.fittedvalues
    mu = GLMResults.mu
    resid_response = GLMResults.resid_response
    resid_pearson = GLMResults.resid_pearson
    resid_deviance = GLMResults.resid_deviance
    resid_working = GLMResults.resid_working
    resid_anscombe = GLMResults.resid_anscombe
    tidy = GLMResults.tidy
    relativities = GLMResults.relativities
    actual_vs_expected = GLMResults.actual_vs_expected
    plot_coefficients = GLMResults.plot_coefficients
    plot_effects = GLMResults.plot_effects
    plot_calibration = GLMResults.plot_calibration
    plot_diagnostics = GLMResults.plot_diagnostics
    plot_partial_residuals = GLMResults.plot_partial_residuals
    fit_regularized = GLMResults.fit_regularized
    save = GLMResults.save
    __getstate__ = GLMResults.__getstate__

    bse = cov_params = delta_method = _refused("standard errors")
    conf_int = profile = plot_profile = bootstrap = _refused("intervals")
    tvalues = pvalues = t_test = f_test = wald_test = lr_test = score_test = _refused("tests")
    anova = drop1 = add1 = wald_test_terms = _refused("tests of terms")
    get_margeff = average_predictions = average_contrasts = _refused("marginal effects")
    marginal_means = _refused("marginal means")
    get_influence = get_hat_matrix_diag = _refused("measures of influence")

    def __repr__(self) -> str:
        what, n = self.model.formula or self.model.endog_names, nonzero_slopes(self._fit)
        return f"<RegularizedResults: {what}; {self._fit.family.name}; non-zero slopes: {n:,}>"
