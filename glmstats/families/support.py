"""Where a response, its mean and its linear predictor may lie."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from glmstats import links
from glmstats.arrays import Array, Computed, Numbers
from glmstats.errors import DataError
from glmstats.formula.response import Response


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

    def holds(self, y: Numbers) -> Computed:
        """Mark the values that are inside."""
        if self.closed:
            return (self.low <= y) & (y <= self.high)
        return (self.low < y) & (y < self.high)

    @property
    def link(self) -> links.Link:
        """The logit for means between 0 and 1, the log for positive ones, or else the identity."""
        return {(0.0, 1.0): links.Logit(), (0.0, np.inf): links.Log()}.get(
            self[:2], links.Identity()
        )

    def require(self, response: Response, family: str, remedy: str = "") -> Array:
        """Return a response as numbers, or refuse it if some are outside."""
        y = response.numbers()
        if len(y) and not self.holds(np.array([y.min(), y.max()])).all():
            outside = y[~self.holds(y)]
            side = "negative" if outside[0] < 0 else "zero" if outside[0] == 0 else "too large"
            raise DataError(
                f"The {family} family needs a response that is {self}, but "
                f"{response.name!r} is outside that in {len(outside):,} of {len(y):,} rows: the "
                f"first is {outside[0]:g}, which is {side}. If such values are codes for missing, "
                f"set them to NaN. {remedy}".strip()
            )
        return y

    def __str__(self) -> str:
        if np.isfinite(self.high):
            return f"between {self.low:g} and {self.high:g}"
        return f"{'at least' if self.closed else 'above'} {self.low:g}"


class End(NamedTuple):
    """One end of the range of η, and the mean there."""

    eta: float
    mu: float
    side: float  # −1 for the lower end of η, and +1 for the upper


@dataclass(frozen=True)
class Classes:
    """The classes that a trial can fall in.

    Attributes
    ----------
    labels : tuple
    ordered : bool
        Whether they run from lowest to highest.
    binary : bool
        Whether there is just one mean, which is the probability of the second of two classes.
    """

    labels: tuple[Any, ...]
    ordered: bool = False
    binary: bool = False

    def shares(self, means: Array) -> Array:
        """Return the share of each class, (classes, rows), given the means or the observations."""
        return np.vstack([1 - means, means]) if self.binary else means
