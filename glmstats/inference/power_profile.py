"""The profile-likelihood interval for the Tweedie power."""

import numpy as np

from glmstats.errors import InputError
from glmstats.fitted.driver import Driver
from glmstats.fitted.fit import Fit
from glmstats.parallel import numerics
from glmstats.solver.maximum import Control
from glmstats.uncertainty.distributions import critical


def power_interval(fit: Fit, alpha: float) -> tuple[float, float]:
    """Solve √(2(ℓ(p̂) − ℓ(p))) = z on each side, which is nearly linear in p."""
    from scipy.optimize import brentq

    if fit.is_sampled:
        raise InputError(
            "The power's interval is a profile likelihood's, which sample_weights rule out."
        )
    assert fit.spec.family.shape_range is not None
    name, low, high = shape = fit.spec.family.shape_range
    z, (centre, se) = critical(alpha, np.inf), fit.shape[name]
    profile = Driver(fit.spec, fit.sample, fit.options, Control(fit.options.tol)).profile(shape)

    def excess(p: float) -> float:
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
