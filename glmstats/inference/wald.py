"""Wald tests of linear hypotheses."""

from typing import Any

import numpy as np

from glmstats.errors import InferenceWarning, listing, warn
from glmstats.inference.estimate import Estimate, Test
from glmstats.inference.fit import Fit
from glmstats.inference.hypotheses import Hypothesis, hypothesis


def causes(fit: Fit, aliasing: bool = True) -> list[str]:
    """Return what, in this fit, can leave an estimate without a standard error."""
    reasons = [
        (aliasing and fit.location.null is not None, "aliased columns leave it undetermined"),
        (fit.location.cone is not None, "separation leaves it infinite or undetermined"),
        (fit.withheld is not None, "the maximum is on a boundary"),
    ]
    return [text for applies, text in reasons if applies]


def explain_gaps(fit: Fit, estimate: Estimate) -> Estimate:
    """Warn, with the reason, if some of the estimates have no standard error."""
    if not estimate.known.all():
        names = listing(estimate.names[i] for i in np.flatnonzero(~estimate.known).tolist())
        reason = ", or ".join(causes(fit)) or "it is not finite"
        warn(InferenceWarning(f"There is no Wald inference for {names}: {reason}."))
    return estimate


def contrasts(fit: Fit, h: Hypothesis) -> Estimate:
    """Estimate Rθ, to be tested against q."""
    return explain_gaps(fit, fit.coefficients.linear(fit.padded(h.R), h.labels, h.q))


def wald_test(fit: Fit, given: Any, use_f: bool | None = None) -> Test:
    """Test the restrictions jointly."""
    estimate = contrasts(fit, hypothesis(given, fit.spec).independent())
    df = estimate.df if estimate.df < np.inf else fit.df_resid
    test = estimate.wald(None if use_f is None else df if use_f else np.inf)
    if np.isnan(test.statistic) and np.isfinite(estimate.se).all():
        warn(
            InferenceWarning(
                f"The covariance of these {test.df} restrictions is singular, as it is when they "
                "outnumber the clusters, so they have no joint Wald test."
            )
        )
    return test
