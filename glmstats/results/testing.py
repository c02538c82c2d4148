"""The results' tests and intervals."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

import glmstats.inference.anova
import glmstats.inference.bootstrap
import glmstats.inference.profile
from glmstats.errors import InputError, choose
from glmstats.fitted import refits
from glmstats.fitted.fit import Fit
from glmstats.fitted.fitted_model import FittedModel
from glmstats.inference import additions, comparisons, delta, wald
from glmstats.inference.anova import TermTests, wald_terms
from glmstats.inference.bootstrap import Bootstrap
from glmstats.inference.power_profile import power_interval
from glmstats.inference.profile import Profile
from glmstats.results.members import Results
from glmstats.uncertainty.estimate import Estimate, Test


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


def profile(fit: Fit, terms: Any = None, alpha: float = 0.01, points: int = 10) -> Profile:
    """Profile the likelihood: z(b) = sign(b − θ̂) √((D(b) − D) / φ).

    D(b) is the least deviance with the parameter held at b. Where z is straight, Wald
    intervals are accurate.

    Parameters
    ----------
    terms : str or list of str, optional
        Coefficients, whole terms, or the negative binomial's ``"alpha"``. By default, every
        coefficient.
    alpha : float, default 0.01
        The curves span the intervals of coverage 1 − alpha.
    points : int, default 10
        How many values to take on each side of the estimate.

    Returns
    -------
    Profile
        With ``table``, a frame of ``term``, ``value`` and ``z``, and ``conf_int()``.
    """
    return glmstats.inference.profile.profile(fit, terms, alpha, points)


def t_test(
    fit: FittedModel, r_matrix: Any, *, use_t: bool | None = None, adjust: str | None = None
) -> Estimate:
    """Test linear restrictions one at a time, by (rθ − q) / se(rθ).

    Parameters
    ----------
    r_matrix : str, matrix or (matrix, values)
        For example ``"x = 0.4"`` or ``"g[T.b] = g[T.c], 2 * x = z"``. A multinomial
        coefficient is ``level::term``; a bare term stands for it at every level.
    use_t : bool, optional
        Whether to use t rather than z. By default, as the fit does.
    adjust : {"holm", "bonferroni", "fdr_bh", "fdr_by"}, optional
        Adjust the p-values for their number. The intervals are then Bonferroni's.

    Returns
    -------
    Estimate
        With ``effect``, ``sd``, ``statistic``, ``pvalue`` and ``conf_int()``. For one
        restriction, the statistic and the p-value are plain numbers.
    """
    return wald.t_test(fit, r_matrix, use_t).adjust(adjust)


def wald_test(
    fit: FittedModel, r_matrix: Any, use_f: bool | None = None, scalar: bool = True
) -> Test:
    """Test linear restrictions jointly, by (Rθ − q)ᵀ(RVRᵀ)⁻¹(Rθ − q).

    Parameters
    ----------
    r_matrix : str, matrix or (matrix, values)
        As for `t_test`.
    use_f : bool, optional
        Whether to divide by the restrictions and use F. By default, if `use_t`.
    scalar : bool
        statsmodels' request for plain numbers, which these always are.

    Returns
    -------
    Test
        With ``statistic``, ``df`` and ``pvalue``.
    """
    return wald.wald_test(fit, r_matrix, use_f)


def f_test(fit: FittedModel, r_matrix: Any) -> Test:
    """Return `wald_test` in its F form."""
    return wald_test(fit, r_matrix, use_f=True)


def lr_test(fit: FittedModel, r_matrix: Any, use_f: bool | None = None) -> Test:
    """Test linear restrictions by the likelihood ratio, (D₀ − D) / φ.

    D₀ is the least deviance under the restrictions. The test remains valid under separation.
    With ``firth=True`` the deviances are penalised, both by the full model's penalty.

    Parameters
    ----------
    r_matrix : str, matrix or (matrix, values)
        As for `t_test`.
    use_f : bool, optional
        Whether to divide by the restrictions and use F. By default, if the dispersion is
        estimated.
    """
    refits.require_likelihood(fit, "The likelihood-ratio test")
    test = None if use_f is None else "f" if use_f else "lr"
    return comparisons.restriction_test(fit, r_matrix, test)


def score_test(fit: FittedModel, r_matrix: Any = None, *, exog_extra: Any = None) -> Test:
    """Test linear restrictions by Rao's score, UᵀI⁻¹U / φ.

    The score U and the expected information I are the full model's, at the restricted maximum.

    Parameters
    ----------
    r_matrix : str, matrix or (matrix, values)
        As for `t_test`.
    exog_extra : array-like, optional
        Instead, numeric columns that the model lacks, to test that they have no effect; φ is
        then this model's. `add1` does the same for terms.

    Returns
    -------
    Test
        It also unpacks as ``statistic, pvalue, df``.
    """
    if (r_matrix is None) == (exog_extra is None):
        raise InputError("score_test takes either restrictions or exog_extra=.")
    if exog_extra is not None:
        return additions.score_of_columns(fit.with_rows(), exog_extra)
    return comparisons.restriction_test(fit, r_matrix, "score")


def delta_method(fit: FittedModel, f: Callable[[Any], Any], null: Any = 0.0) -> Estimate:
    """Estimate a function of the coefficients, with covariance GVGᵀ where G = ∂f/∂θ.

    Parameters
    ----------
    f : callable
        It gets the coefficients in the shape of `params`, and returns a number, or several
        as a list, an array, a dict or a Series. G is found by extrapolated differences.
    null : float or array-like, default 0
        The values to test against.

    Returns
    -------
    Estimate
        With ``value``, ``se``, ``pvalue``, ``conf_int()``, ``tidy()``, and ``wald()`` for the
        joint test.
    """
    return delta.delta_method(fit, f, null)


def anova(fit: FittedModel, type: int | str = 2, test: str | None = None) -> pd.DataFrame:
    """Return the analysis of deviance, with a test of each term.

    Parameters
    ----------
    type : {1, 2, 3}, default 2
        Type 1 tests each term after those before it, as R's ``anova`` does. Type 2 tests it
        after all that do not contain it. Type 3 tests it after all the others, in sum-to-zero
        coding whatever the formula's contrasts.
    test : {"lr", "wald", "score", "f"}, optional
        "lr" refers the fall in deviance, ΔD / φ, to χ², and "f" refers ΔD / (φ df) to F. The
        default is "lr", but "f" where φ is estimated and "wald" under a sandwich.

    Returns
    -------
    DataFrame
        Indexed by term, with ``df``, ``statistic`` and ``pvalue``. Type 1 also gives the
        ``df_resid`` and ``deviance`` that are left after each term, unless the test is Wald's.

    Notes
    -----
    φ is always the full model's `scale`. The negative binomial's α is estimated afresh in
    each model. A term that aliased columns can stand in for has fewer df, or none.
    """
    return glmstats.inference.anova.anova(fit, type, test)


def drop1(fit: FittedModel, scope: Any = None, test: str | None = None) -> pd.DataFrame:
    """Drop each term in turn.

    Parameters
    ----------
    scope : str or list of str, optional
        The terms to drop. By default, those that are not part of an interaction.
    test : {"lr", "wald", "score", "f"}, optional
        As for `anova`.

    Returns
    -------
    DataFrame
        Indexed by term, with ``df``, ``statistic`` and ``pvalue`` and, unless the test is
        Wald's, the ``deviance`` and ``aic`` of the model without the term.
    """
    return glmstats.inference.anova.drop1(fit, scope, test)


def add1(
    self: Results, scope: Any, test: str | None = None, *, context: Mapping[str, Any] | None = None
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
        keywords = {**self._fit.spec.formulas, **keywords}
        model = self.model.from_formula(*arguments, **keywords, context=context)  # type: ignore[attr-defined]
        return model._spec, model._rows

    return additions.add1(self._fit.with_rows(), scope, test, build)


def wald_test_terms(
    fit: FittedModel,
    skip_single: bool = False,
    extra_constraints: Iterable[tuple[str, Any]] | None = None,
    combine_terms: Iterable[str] | None = None,
    scalar: bool = True,
) -> TermTests:
    """Test that each term's coefficients, as they are coded, are all zero.

    Beside an interaction, that is a test at the other factor's reference level. `anova` gives
    tests that do not depend on the coding.

    Parameters
    ----------
    skip_single : bool, default False
        Leave out terms with one coefficient.
    extra_constraints : list of (str, hypothesis), optional
        More rows, each with its name and restrictions as for `t_test`.
    combine_terms : list of str, optional
        For each, a joint test of all the terms whose names contain it.
    scalar : bool
        statsmodels' request for plain numbers, which these always are.

    Returns
    -------
    DataFrame
        Indexed by term, with ``df``, ``statistic`` and ``pvalue``. Its ``table`` and
        ``summary_frame()`` have statsmodels' column names.
    """
    return wald_terms(fit, skip_single, extra_constraints or (), combine_terms or ())


def bootstrap(
    fit: Fit, n: int = 999, kind: str | None = None, *, groups: Any = None, seed: Any = 0
) -> Bootstrap:
    """Fit the model again to resamples of the data.

    Parameters
    ----------
    n : int, default 999
        The number of resamples.
    kind : {"cases", "clusters", "parametric"}, optional
        Draw observations with replacement, draw whole clusters, or draw new responses from the
        fitted model. The default is "clusters" if there are groups, and otherwise "cases".
    groups : str, array-like or list of them, optional
        The clusters. By default, those of ``cov_kwds``.
    seed : int, Generator or None, default 0
        The same seed gives the same resamples, on any number of cores.

    Returns
    -------
    Bootstrap
        With ``replicates``, ``bse``, ``conf_int()``, ``tidy()``, and ``apply(f)`` for
        functions of the coefficients.

    Warns
    -----
    InferenceWarning
        If some resamples are separated, miss a level or cannot be fitted.

    Notes
    -----
    The columns of X keep their meaning: knots and centres are not chosen again.
    """
    return glmstats.inference.bootstrap.bootstrap(fit, n, kind, groups, seed)


def var_power_conf_int(fit: FittedModel, alpha: float = 0.05) -> tuple[float, float]:
    """Return the profile-likelihood interval for an estimated Tweedie power.

    It holds each p whose log-likelihood, maximised over β and φ, is within χ²₁(1 − alpha)/2
    of the maximum. A limit of 1 or 2 means that the data do not bound p on that side.

    Parameters
    ----------
    alpha : float, default 0.05
        One minus the coverage.
    """
    if fit.spec.family.shape_range is None:
        raise InputError("This needs a power that was estimated: use family=Tweedie().")
    return power_interval(fit.with_rows(), alpha)
