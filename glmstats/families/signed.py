"""A response below zero, for a family that states only a mean and a variance.

The estimating equations need no density, and hold for any response whose mean is in range. The
deviance does not: its integral from μ to y would have to cross a variance of zero.
"""

import numpy as np

from glmstats.arrays import Array, Computed, Information
from glmstats.data.columns import Column
from glmstats.errors import DataError, DataWarning, count
from glmstats.families.base import Residual
from glmstats.families.scalar import Family
from glmstats.formula.response import Response


class Signed(Family):
    """Lets the response fall below a range of means that starts at zero."""

    def _below(self, y: Array) -> Array:
        return (y < 0) & (self.support.low == 0)

    def encode(self, response: Response) -> tuple[Array, Array | None]:
        if len(response.parts) > 1 or response.column.is_labelled:
            return super().encode(response)
        y = response.numbers()
        if (below := self._below(y)).any():
            response = Response(response.name, (Column(np.where(below, 0.0, y), "real"),))
        super().encode(response)
        return y, None

    def tally(self, y: Array, w: Array | None) -> Array:
        return np.append(super().tally(y, w), self._below(y).sum())

    def _remark(self, tally: Array, response: str) -> str:
        return f"{response!r} is negative in {count(tally[-1], 'row')}"

    def doubts(self, tally: Array, response: str) -> tuple[Warning, ...]:
        warning = DataWarning(
            f"{self._remark(tally, response)}. The estimating equations allow that, so the "
            "estimates, Pearson's dispersion and Wald tests stand. There is no deviance, so "
            "whatever needs one is NaN. If such values are codes for missing, set them to NaN."
        )
        return (warning,) if tally[-1] else ()

    def is_stranded(self, y: Array, eta: Array) -> Computed:
        # Where a group's responses cancel exactly, its mean falls until y − μ rounds to y.
        return self._below(y) & (self.mean(eta)[0] < -1e-11 * y)

    def explain_failure(self, tally: Array, response: str) -> DataError | None:
        error = DataError(
            f"{self._remark(tally, response)}, and no root of the estimating equations was found. "
            f"The {self.name} family's means are positive, so the response must add up to more "
            "than 0 in every group that has a coefficient of its own. Merge such a group with "
            "another, correct its values, or use Gaussian()."
        )
        return error if tally[-1] else None

    def _interior(
        self, y: Array, eta: Array, information: Information | None
    ) -> tuple[Array, Array, Array | None]:
        if not (below := self._below(y)).any():
            return super()._interior(y, eta, information)
        # Each term is linear in y, but for a constant, so it follows from those at two responses.
        inside = np.where(below, np.minimum(-y, self.support.high), y)
        terms = super()._interior(inside, eta, information)
        t = y[below] / inside[below]
        at_zero = super()._interior(np.zeros(len(t)), eta[below], information)
        for term, zero in zip(terms, at_zero, strict=True):
            if term is not None:
                term[below] = zero + t * (term[below] - zero)
        return terms

    def _deviance_at(self, y: Array, mu: Array) -> Array:
        below = self._below(y)
        return np.where(below, np.nan, super()._deviance_at(np.where(below, 0.0, y), mu))

    def row_deviance(self, y: Array, eta: Array) -> Array:
        return np.where(self._below(y), np.nan, super().row_deviance(y, eta))

    def residuals(self, kind: Residual, y: Array, eta: Array) -> Array:
        r = super().residuals(kind, y, eta)
        return np.where(self._below(y), np.nan, r) if kind == "anscombe" else r

    def escapes(self, y: Array, eta: Array) -> tuple[Array, Array]:
        # A mean of zero is no limit for such a row, whose Pearson residual would be infinite.
        c, free = super().escapes(y, eta)
        return c, free & ~self._below(y)
