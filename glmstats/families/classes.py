"""The classes of a response whose means are probabilities."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from glmstats.arrays import Array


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
