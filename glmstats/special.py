"""Special functions, arranged so that nothing large cancels."""

from typing import Any

import numpy as np
from numpy.polynomial import polynomial
from scipy import special

from glmstats.arrays import Array, Computed, Numbers

LOG_2PI = float(np.log(2 * np.pi))
_TINY = np.finfo(float).tiny
# Stirling's series in v = 1/z, which is exact to rounding for z above 15.
_STIRLING = np.zeros(14)
_STIRLING[1::2] = 1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156
_STIRLING_DERIVATIVES = [polynomial.polyder(_STIRLING, order) for order in range(3)]
_LOG1P = np.array([(-1.0) ** (k + 1) / (k + 2) for k in range(9)])
_LOG1P_SLOPE = polynomial.polyder(_LOG1P)


def _horner(x: Numbers, coefficients: Array) -> Computed:
    """Evaluate a polynomial; on few points, one product beats a loop over its terms."""
    if np.size(x) > 2000:
        return polynomial.polyval(x, coefficients)
    return np.vander(np.ravel(x), len(coefficients), True).dot(coefficients).reshape(np.shape(x))


def stirling_error(v: Numbers, order: int = 0) -> Array:
    """Return S = log Γ(z) − (z − ½) log z + z − ½ log 2π at z = 1/v, or a derivative in v."""
    z = 1 / np.maximum(v, 1 / 15)
    if order == 0:
        direct = special.gammaln(z) - (z - 0.5) * np.log(z) + z - LOG_2PI / 2
    else:
        slope = special.digamma(z) - np.log(z) + 0.5 / z
        direct = -(z**2) * slope
        if order == 2:
            direct = z**4 * (special.zeta(2, z) - 1 / z - 0.5 / z**2) + 2 * z**3 * slope
    return np.where(v < 1 / 15, _horner(v, _STIRLING_DERIVATIVES[order]), direct)


def log1p_remainder(x: Array, one_plus_x: Array, slope: bool = False) -> tuple[Array, Any]:
    """Return g(x) = (log(1 + x) − x) / x², which is −½ at zero, and g′(x) if asked."""
    rounded = one_plus_x - 1  # so that both terms have the same rounding error
    square = rounded * rounded
    g = (np.log(one_plus_x) - rounded) / square
    near = np.flatnonzero(square < 1e-4)
    g[near] = _horner(x[near], _LOG1P)
    if not slope:
        return g, None
    dg = -(1 / one_plus_x + 2 * g) / x
    dg[near] = _horner(x[near], _LOG1P_SLOPE)
    return g, dg


def log_positive(t: Array) -> Array:
    """Return log t, but finite at t = 0, so that 0 · log 0 is 0. It is faster than xlogy."""
    return np.log(np.maximum(t, _TINY))
