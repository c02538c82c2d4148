"""Counts on a scale of their own."""

from typing import Any

import numpy as np

from glmstats.arrays import Array, Computed, Numbers
from glmstats.errors import DataError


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
