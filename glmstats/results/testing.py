"""The results' tests and intervals."""

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from glmstats.errors import InputError, choose, warn
from glmstats.fitted import refits
from glmstats.fitted.notes import diagnose
from glmstats.inference import additions, comparisons, delta, nesting, wald
from glmstats.inference import anova as tables
from glmstats.inference.bootstrap import Bootstrap, bootstrap
from glmstats.inference.profile import Profile, profile
from glmstats.model.hypotheses import hypothesis
from glmstats.results.base import Part
from glmstats.uncertainty.estimate import Estimate, Test


class Testing(Part):
    """Hypothesis tests and confidence intervals."""

    def conf_int(self, alpha: float = 0.05, method: str = "wald") -> Any:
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
        fit, spec = self._fit, self._fit.spec
        limits = np.array(
            (fit.estimate if method == "wald" else profile(fit.with_rows())).conf_int(alpha)
        )
        return limits if spec.plain else pd.DataFrame(limits, spec.index)

    def profile(self, terms: Any = None, alpha: float = 0.01, points: int = 10) -> Profile:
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
        return profile(self._fit.with_rows(), terms, alpha, points)

    def t_test(
        self, r_matrix: Any, *, use_t: bool | None = None, adjust: str | None = None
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
        return wald.t_test(self._fit, r_matrix, use_t).adjust(adjust)

    def wald_test(self, r_matrix: Any, use_f: bool | None = None, scalar: bool = True) -> Test:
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
        return wald.wald_test(self._fit, r_matrix, use_f)

    def f_test(self, r_matrix: Any) -> Test:
        """Return `wald_test` in its F form."""
        return self.wald_test(r_matrix, use_f=True)

    def lr_test(self, r_matrix: Any, use_f: bool | None = None) -> Test:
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
        fit = self._fit
        refits.require_likelihood(fit, "The likelihood-ratio test")
        test = None if use_f is None else "f" if use_f else "lr"
        return comparisons.restriction_test(fit, r_matrix, test)

    def score_test(self, r_matrix: Any = None, *, exog_extra: Any = None) -> Test:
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
            return additions.score_of_columns(self._fit.with_rows(), exog_extra)
        return comparisons.restriction_test(self._fit, r_matrix, "score")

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
        fit = refits.constrain(self._fit.with_rows(), hypothesis(constraints, self._fit.spec))
        model = copy.copy(self.model)
        model._spec = fit.spec
        _ = fit.meat  # a sandwich reads the user's labels, which may change
        for note in diagnose(fit):
            warn(note)
        return type(self)(model, fit)

    def delta_method(self, f: Callable[[Any], Any], null: Any = 0.0) -> Estimate:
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
        return delta.delta_method(self._fit, f, null)

    def anova(self, type: int | str = 2, test: str | None = None) -> pd.DataFrame:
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
        return tables.anova(self._fit, type, test)

    def drop1(self, scope: Any = None, test: str | None = None) -> pd.DataFrame:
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
        return tables.drop1(self._fit, scope, test)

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

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: Iterable[tuple[str, Any]] | None = None,
        combine_terms: Iterable[str] | None = None,
        scalar: bool = True,
    ) -> tables.TermTests:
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
        return tables.wald_terms(
            self._fit, skip_single, extra_constraints or (), combine_terms or ()
        )

    def bootstrap(
        self, n: int = 999, kind: str | None = None, *, groups: Any = None, seed: Any = 0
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
        return bootstrap(self._fit.with_rows(), n, kind, groups, seed)


def anova(*models: Any, test: str | None = None) -> pd.DataFrame:
    """Test each of some nested models against the one before it.

    Parameters
    ----------
    *models : GLMResults
        Fitted to the same rows, response and weights. One model alone gives its type 1 table.
    test : {"lr", "wald", "score", "f"}, optional
        As for `GLMResults.anova`. The dispersion is the largest model's.

    Returns
    -------
    DataFrame
        A row for each model, with its ``df_resid``, ``deviance`` and ``aic``, and the test's
        ``df``, ``statistic`` and ``pvalue``.

    Raises
    ------
    InputError
        If two neighbours are not nested. That is decided by what their columns and offsets can
        reproduce, not by the terms' names.

    Notes
    -----
    The Poisson is the negative binomial at α = 0, the edge of α's range, so that comparison refers
    the statistic to ½χ²(df − 1) + ½χ²(df). An `Ordinal` model against the same with
    ``nonparallel`` terms tests proportional odds.
    """
    strays = [type(model).__name__ for model in models if not isinstance(model, Testing)]
    if strays or not models:
        raise InputError(
            f"anova takes fitted results, as in anova(small, big), not {(strays or ['none'])[0]}."
        )
    if len(models) == 1:
        return models[0].anova(1, test)
    return nesting.sequence([model._fit for model in models], test)
