"""Where a response, its mean and its linear predictor may lie."""

from typing import NamedTuple

import numpy as np

from glmstats.arrays import Array


class Support(NamedTuple):
    """The interval that holds the response. The mean lies in its interior.

    Parameters
    ----------
    low, high : float
    closed : bool
        Whether the response may equal a finite end.
    """

    low: float = -np.inf
    high: float = np.inf
    closed: bool = True

    def holds(self, y: Array) -> Array:
        """Mark the values that are inside."""
        if self.closed:
            return (self.low <= y) & (y <= self.high)
        return (self.low < y) & (y < self.high)

    def __str__(self) -> str:
        if np.isfinite(self.high):
            return f"between {self.low:g} and {self.high:g}"
        return f"{'at least' if self.closed else 'above'} {self.low:g}"


class End(NamedTuple):
    """One end of the range of η, and the mean there."""

    eta: float
    mu: float
    side: float  # −1 for the lower end of η, and +1 for the upper
