"""Advice on which family suits a response."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from glmstats.arrays import Array
from glmstats.data.columns import Column
from glmstats.data.frame import require_finite
from glmstats.data.labels import refuse_measurement
from glmstats.data.reading import read
from glmstats.errors import DataError, listing
from glmstats.families.base import BaseFamily
from glmstats.families.binomial import Binomial
from glmstats.families.categorical import Multinomial, Ordinal
from glmstats.families.negative_binomial import NegativeBinomial
from glmstats.families.power_variance import Gamma, Gaussian, Poisson
from glmstats.families.tweedie import Tweedie


@dataclass(frozen=True, repr=False)
class Suggestion:
    """A family to start with, and why.

    Attributes
    ----------
    family : BaseFamily
        Ready to pass to `glm`.
    reason : str
    """

    family: BaseFamily
    reason: str

    def __repr__(self) -> str:
        return f"{self.family.name} family, {self.family.link.name} link. {self.reason}"


def suggest_family(y: Any) -> Suggestion:
    """Say which family suits a response, and why.

    The advice rests on the values alone. What matters in the end is the distribution given the
    predictors, so check the fit afterwards.

    Parameters
    ----------
    y : array-like
        The response. Missing values are ignored.

    Returns
    -------
    Suggestion
    """
    name = str(getattr(y, "name", None) or "y")
    column = read(y, name)
    column = column.take(~column.gaps())
    if column.is_labelled:
        return _for_labels(column.labels(), name)
    values = column.numbers(name)
    require_finite(values, name)
    if not len(values) or values.min() == values.max():
        raise DataError(f"{name!r} has fewer than two different values, so no family suits it.")
    if values.min() >= 0 and not np.any(values % 1):
        return _for_whole_numbers(values)
    return _for_amounts(values)


def _for_labels(column: Column, name: str) -> Suggestion:
    levels = column.levels
    if len(levels) < 2:
        raise DataError(f"{name!r} has fewer than two different values, so no family suits it.")
    if len(levels) == 2:
        return Suggestion(Binomial(), f"It has two labels; {levels[1]!r} would be the event.")
    if column.ordered:
        return Suggestion(Ordinal(), f"It has {len(levels)} ordered classes.")
    if column.kind == "text":
        refuse_measurement(column.levels, name)
    return Suggestion(
        Multinomial(),
        f"It has {len(levels)} classes ({listing(levels, 5)}) with no stated order. If they have "
        "one, use Ordinal(levels=[...]).",
    )


def _for_whole_numbers(y: Array) -> Suggestion:
    values, mean, variance = np.unique(y), y.mean(), y.var(ddof=1)
    if values[-1] == 1:
        return Suggestion(Binomial(), "It is 0 or 1; 1 would be the event.")
    if 3 <= len(values) == values[-1] <= 10 and values[0] == 1:
        return Suggestion(
            Ordinal(),
            f"It takes each value from 1 to {len(values)} and is never 0, as a rating does. If it "
            "is a count, use Poisson(); if the numbers are only labels, Multinomial().",
        )
    # Counts that reach 0 have small values too, so a gap above it marks rounded amounts.
    if values[values > 0][0] >= 20 and not 0.5 < variance / mean < 2:
        return _for_amounts(y)
    moments = f"It holds counts with mean {mean:.3g} and variance {variance:.3g}"
    if variance / mean > max(1.5, 1 + 3 * np.sqrt(2 / len(y))):
        return Suggestion(
            NegativeBinomial(),
            f"{moments}, more than a Poisson count has. If the predictors explain the excess, "
            "Poisson() will do.",
        )
    return Suggestion(Poisson(), f"{moments}, which shows no overdispersion.")


def _for_amounts(y: Array) -> Suggestion:
    if y.min() < 0:
        return Suggestion(Gaussian(), "It is a real number that can be negative.")
    if y.max() <= 1:
        return Suggestion(
            Binomial(),
            "It lies between 0 and 1, as a proportion does. Give the trials as var_weights or, "
            "without trials, use QuasiBinomial().",
        )
    if y.min() == 0:
        return Suggestion(
            Tweedie(),
            f"It is a positive amount or, in {np.mean(y == 0):.1%} of the rows, exactly 0.",
        )
    skewness = np.mean((y - y.mean()) ** 3) / y.std() ** 3
    if y.std() < 0.25 * y.mean() and skewness < 0.5:
        return Suggestion(Gaussian(), "It is positive, but far from 0 and not skewed to the right.")
    return Suggestion(
        Gamma("log"),
        f"It is a positive amount, with skewness {skewness:.2g}. For a very long right tail, "
        "compare InverseGaussian('log').",
    )
