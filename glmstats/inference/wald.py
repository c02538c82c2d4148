"""Wald tests of linear hypotheses."""

from typing import Any

import numpy as np

from glmstats.arrays import Array
from glmstats.errors import listing
from glmstats.fitted.fitted_model import FittedModel
from glmstats.inference import warn_inference
from glmstats.model.hypotheses import Hypothesis, hypothesis
from glmstats.uncertainty.estimate import Estimate, Test

UNSEEN = "one row or cluster has leverage 1 for it, so a sandwich cannot see its variance"
NEGATIVE = "the crossed clusters give it a variance that is not positive"


class ContrastEstimate(Estimate):
    """Linear contrasts. As in statsmodels, a single one has a plain statistic and p-value."""

    @property
    def statistic(self) -> Array:
        return super().statistic.squeeze()[()]

    @property
    def pvalue(self) -> Array:
        return np.asarray(super().pvalue)[()]


def causes(fit: FittedModel, aliasing: bool = True) -> list[str]:
    """Return what, in this fit, can leave an estimate without a standard error."""
    reasons = [
        (aliasing and fit.location.null is not None, "aliased columns leave it undetermined"),
        (fit.location.cone is not None, "separation leaves it infinite or undetermined"),
        (fit.coefficients.withheld is not None, "the maximum is on a boundary"),
        (fit.coefficients.unseen is not None, UNSEEN),
        (np.iscomplexobj(fit.coefficients.root), NEGATIVE),
    ]
    return [text for applies, text in reasons if applies]


def explain_gaps(fit: FittedModel, estimate: Estimate) -> Estimate:
    """Warn, with the reason, if some of the estimates have no standard error."""
    if not estimate.known.all():
        names = listing(estimate.names[i] for i in np.flatnonzero(~estimate.known).tolist())
        reason = ", or ".join(causes(fit)) or "it is not finite"
        warn_inference(f"There is no Wald inference for {names}: {reason}.")
    return estimate


def contrasts(fit: FittedModel, h: Hypothesis) -> Estimate:
    """Estimate Rθ, to be tested against q."""
    return explain_gaps(fit, fit.coefficients.linear(h.R, h.labels, h.q))


def _t_df(fit: FittedModel, estimate: Estimate) -> float:
    return estimate.df if estimate.df < np.inf else fit.df_resid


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
    e = contrasts(fit, hypothesis(r_matrix, fit.spec))
    df = e.df if use_t is None else _t_df(fit, e) if use_t else np.inf
    return ContrastEstimate(e.value, e.root, e.known, e.names, df, e.null).adjust(adjust)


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
    estimate = contrasts(fit, hypothesis(r_matrix, fit.spec).independent())
    test = estimate.wald(None if use_f is None else _t_df(fit, estimate) if use_f else np.inf)
    if np.isnan(test.statistic) and np.isfinite(estimate.se).all():
        warn_inference(
            "The covariance of the restrictions is singular, as it is when they outnumber the "
            "clusters or a constraint fixes them, or crossed clusters leave it indefinite. So "
            "there is no Wald test."
        )
    return test


def f_test(fit: FittedModel, r_matrix: Any) -> Test:
    """Return `wald_test` in its F form."""
    return wald_test(fit, r_matrix, use_f=True)
