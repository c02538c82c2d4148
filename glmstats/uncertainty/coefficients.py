"""The fitted parameters, with all that is needed to say what they do and do not determine."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from glmstats.arrays import Array, Matrix, dense, product, row_squares
from glmstats.solver.separation import Cone
from glmstats.uncertainty.estimate import Estimate


@dataclass(frozen=True)
class Location:
    """Where the maximum is, in the reported parameters θ.

    Attributes
    ----------
    point : ndarray
        A finite θ that gives the right value to every estimable contrast.
    aliased : ndarray
        The parameters that were dropped, and are 0 in ``point``.
    null : matrix, optional
        The directions that aliasing leaves undetermined.
    cone : Cone, optional
        The directions in which the likelihood rises for ever.
    """

    point: Array
    aliased: Array
    null: Matrix | None = None
    cone: Cone | None = None

    def signs(self, L: Matrix) -> Array:
        """Return the limit of each row of Lθ: 0 if finite, ±1 if ±∞, and NaN if undetermined."""
        signs = np.zeros(L.shape[0])
        if self.cone is not None:
            A = product(L, self.cone.null)
            rows = np.flatnonzero(row_squares(A))
            signs[rows] = self.cone.signs(dense(A[rows]))
        if self.null is not None:
            signs[row_squares(product(L, self.null)) > 0] = np.nan
        return signs

    def values(self) -> Array:
        """Return θ as it is reported: NaN where aliased, and its limit under separation."""
        theta = self.point.copy()
        if self.cone is not None:
            rows = np.flatnonzero(row_squares(self.cone.null))
            theta[rows] = np.inf * self.cone.signs(dense(self.cone.null[rows]))
        theta[self.aliased] = np.nan
        return theta


@dataclass(frozen=True)
class Coefficients:
    """The parameters with their covariance, ``root · rootᵀ``.

    Attributes
    ----------
    withheld : ndarray, optional
        At a maximum on a boundary, the direction in which the constraint has moved θ. A contrast
        with a part along it is not normal, and gets no standard error.
    df : float
        The degrees of freedom of t, or infinity for z.
    unseen : ndarray, optional
        The same kind of direction for what one row or one cluster determines, whose variance a
        sandwich cannot see.
    """

    location: Location
    root: Matrix
    withheld: Array | None
    df: float
    unseen: Array | None = None

    @staticmethod
    def without_errors(location: Location) -> "Coefficients":
        """Return estimates whose standard errors are all NaN."""
        return Coefficients(location, np.full((len(location.point), 1), np.nan), None, np.inf)

    def is_withheld(self, L: Matrix) -> Array:
        """Mark the rows of L that the boundary affects, or whose variance is not seen."""
        marked = np.zeros(L.shape[0], dtype=bool)
        for direction in self._directions:
            marked |= product(L, direction, 1e-7) != 0
        return marked

    @property
    def _directions(self) -> list[Array]:
        return [direction for direction in (self.withheld, self.unseen) if direction is not None]

    def estimate(self, names: Sequence[Any]) -> Estimate:
        """Return the parameters themselves."""
        value = self.location.values()
        known = np.isfinite(value) & ~np.any(self._directions, axis=0)
        return Estimate(value, self.root, known, names, self.df)

    def linear(self, L: Matrix, names: Sequence[Any], null: Array | float = 0.0) -> Estimate:
        """Return the contrasts Lθ, to be tested against ``null``."""
        signs = self.location.signs(L)
        with np.errstate(invalid="ignore"):
            value = np.where(signs == 0, L @ self.location.point, signs * np.inf)
        known = (signs == 0) & ~self.is_withheld(L)
        return Estimate(value, L @ self.root, known, names, self.df, null)

    def smooth(self, value: Array, gradient: Matrix, names: Sequence[Any]) -> Estimate:
        """Return functions of θ with these values and gradients, by the delta method."""
        known = np.isfinite(value) & (self.location.signs(gradient) == 0)
        known &= ~self.is_withheld(gradient)
        return Estimate(value, gradient @ self.root, known, names, self.df)
