"""Rates and proportions, which are counts once they are multiplied by their weights."""

from typing import Any

import numpy as np

from glmstats.arrays import Array, Computed, Numbers
from glmstats.errors import DataError

_LOOKED_AT = 512
_DIGITS = range(1, 13)


def _last_digit(x: Array) -> Array:
    """Return a unit in the last place, if x was printed to so many decimals or so many digits."""
    if not (x % 1).any():
        return np.zeros_like(x)
    leading = 10.0 ** np.ceil(np.log10(np.abs(x) + (x == 0)))

    def coarsest(top: Array | float) -> Array:
        units = (top * 10.0**-digits for digits in _DIGITS)
        fitting = (u for u in units if np.allclose(np.rint(x / u) * u, x, 1e-14, 0))
        return next(fitting, 0.0) + np.zeros_like(x)

    return np.maximum(coarsest(1.0), np.minimum(coarsest(leading), 0.1))


def are_fractional(y: Array, w: Array | None) -> bool:
    """Say whether y × w is not whole in some row, beyond the rounding of a printed rate."""
    k = y if w is None else y * w
    if np.array_equal(whole := np.rint(k), k):
        return False
    gap = np.abs(k - whole)
    stray = np.flatnonzero(gap > 1e-9 + np.minimum(1e-6 * np.abs(k), 0 if w is None else 0.02))
    if w is None or not len(stray):
        return len(stray) > 0
    few = stray[:: -(-len(stray) // _LOOKED_AT)]
    y, w = y[few], w[few]
    # An exposure is printed too. On a large response, though, its rounding would excuse anything.
    rounding = w * (unit := _last_digit(y)) / 2
    if (rounding >= 0.5).any() and np.allclose(unit, 0.01) and np.median(np.abs(y)) > 10:
        return True  # any amount in cents would pass for a rate with weights this large
    slack = rounding + np.minimum(np.abs(y) * _last_digit(w) / 2, 0.02)
    return bool((gap[few] > slack + 1e-9).any())


class Lattice:
    """The law of a count times φ, such as a proportion of 1/φ trials."""

    def __init__(self, counts: Any, phi: Numbers) -> None:
        self.counts, self.phi = counts, phi

    def count(self, y: Array) -> Array:
        k = np.rint(y / self.phi)
        stray = np.abs(y / self.phi - k) > 1e-6 * (1 + k)
        if stray.any():
            raise DataError(
                "This needs whole counts, but the response times its var_weights is "
                f"{(y / self.phi)[stray][0]:g} in one row."
            )
        return k

    def cdf(self, y: Array) -> Computed:
        return self.counts.cdf(self.count(y))

    def pmf(self, y: Array) -> Computed:
        return self.counts.pmf(self.count(y))

    def rvs(self, **options: Any) -> Computed:
        w = 1 / self.phi  # a whole number of trials must come back whole, for a share of 1
        whole = np.rint(w)
        return self.counts.rvs(**options) / np.where(np.abs(w - whole) < 1e-12 * w, whole, w)
