"""The profile-likelihood interval for the Tweedie power."""

import numpy as np

from glmstats.errors import InputError
from glmstats.fitted.driver import Driver
from glmstats.fitted.fitted_model import FittedModel
from glmstats.parallel import numerics
from glmstats.solver.maximum import Control
from glmstats.uncertainty.distributions import critical


def var_power_conf_int(fit: FittedModel, alpha: float = 0.05) -> tuple[float, float]:
    """Return the profile-likelihood interval for an estimated Tweedie power.

    It holds each p whose log-likelihood, maximised over β and φ, is within χ²₁(1 − alpha)/2
    of the maximum. A limit of 1 or 2 means that the data do not bound p on that side.

    Parameters
    ----------
    alpha : float, default 0.05
        One minus the coverage.
    """
    from scipy.optimize import brentq

    if (shape := fit.spec.family.shape_range) is None:
        raise InputError("This needs a power that was estimated: use family=Tweedie().")
    fit = fit.with_rows()
    if fit.is_sampled:
        raise InputError(
            "The power's interval is a profile likelihood's, which sample_weights rule out."
        )
    name, low, high = shape
    z, (centre, se) = critical(alpha, np.inf), fit.shape[name]
    profile = Driver(fit.spec, fit.sample, fit.options, Control(fit.options.tol)).profile(shape)

    def excess(p: float) -> float:
        """Return √(2(ℓ(p̂) − ℓ(p))) − z, which is nearly linear in p on each side."""
        drop = 0.0 if p == centre else fit.llf - profile(p)
        return float(np.sqrt(2 * max(drop, 0.0)) - z)

    def limit(end: float) -> float:
        near = float(
            np.clip(centre + np.sign(end - centre) * 1.3 * z * np.nan_to_num(se), low, high)
        )
        for inner, outer in ((centre, near), (near, end)):
            if excess(outer) > 0:
                return float(brentq(excess, inner, outer, xtol=1e-8))
        return float(round(end))

    with numerics():
        return limit(low), limit(high)
