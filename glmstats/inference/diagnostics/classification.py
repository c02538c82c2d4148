"""How well fitted probabilities rank, match and classify the outcomes.

A row of several trials counts as that many single ones.
"""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.data.sources import Block
from glmstats.errors import InputError
from glmstats.families.base import BaseFamily
from glmstats.inference.diagnostics.rows import (
    NotApplicableError,
    distinct,
    gather,
    quantile_groups,
)
from glmstats.inference.estimate import Test
from glmstats.inference.fit import Fit
from glmstats.parallel import numerics


def has_classes(family: BaseFamily) -> bool:
    """Say whether the means are probabilities."""
    return family.outcomes is not None or getattr(family, "support", ())[:2] == (0, 1)


def check_groups(groups: int, least: int) -> None:
    """Refuse a number of groups that is not one."""
    if not isinstance(groups, Integral) or groups < least:
        raise InputError(f"groups must be a whole number, at least {least}, not {groups!r}.")


@dataclass(frozen=True)
class Forecasts:
    """Each fitted row's probabilities and its counts, both of shape (classes, rows).

    A binary response has two classes, and the second is the event.
    """

    pi: Array
    counts: Array
    labels: tuple[Any, ...]
    binary: bool
    ordered: bool

    @staticmethod
    def of(fit: Fit, what: str) -> "Forecasts":
        family, goodness, binary = fit.family, fit.goodness, fit.family.outcomes is None
        if not has_classes(family):
            raise NotApplicableError(
                f"{what} is for probabilities, from Binomial, Multinomial or Ordinal, and this "
                f"family is {family.name}."
            )

        def table(block: Block) -> Array:
            eta, w = goodness.eta(block), 1.0 if block.weights is None else block.weights
            pi = family.mean(eta)
            if binary:
                return np.array([[1 - pi[0], pi[0]], [w * (1 - block.y), w * block.y]])
            return np.array([pi, w * np.rint(pi + family.residuals("response", block.y, eta))])

        pi, counts = gather(fit, table)
        labels = family.outcomes or getattr(family, "_labels", None) or (0, 1)
        return Forecasts(pi, counts, labels, binary, not binary and family.link.ordered)

    @property
    def trials(self) -> Array:
        return self.counts.sum(axis=0)

    @property
    def risk(self) -> Array:
        """What orders the rows: the expected rank, or the chance of not being in class 0."""
        ranks = np.arange(len(self.pi))
        return np.einsum("k,km->m", ranks if self.ordered else ranks.clip(max=1), self.pi)


def _concordance(score: Array, counts: Array) -> float:
    """Return how often, of two observations in different classes, the later class scores higher."""
    counts = distinct(score, counts)[1]
    lower = np.cumsum(counts, axis=0)[:-1]
    beaten = np.cumsum(lower, axis=1) - lower / 2
    return float((counts[1:] * beaten).sum() / (counts[1:].sum(axis=1) @ lower.sum(axis=1)))


def auc(fit: Fit) -> float:
    """Return the area under the ROC curve, Harrell's c or Hand and Till's M."""
    f = Forecasts.of(fit, "The AUC")
    if not f.counts.sum(axis=1).all():
        raise NotApplicableError("The AUC compares outcomes, but all rows have the same one.")
    with numerics():
        if f.binary or f.ordered:
            return _concordance(f.risk, f.counts)
        areas, totals = [], f.counts.sum(axis=1)
        for k, pi in enumerate(f.pi):
            counts = distinct(pi, f.counts)[1]
            beaten = np.cumsum(counts, axis=1) - counts / 2
            areas.append(np.delete(beaten @ counts[k] / (totals * totals[k]), k))
        return float(np.mean(areas))


def brier_score(fit: Fit) -> float:
    """Return the mean squared error of the probabilities; for two classes, of the event's."""
    f = Forecasts.of(fit, "The Brier score")
    errors = f.counts * (1 - f.pi) ** 2 + (f.trials - f.counts) * f.pi**2
    return float(errors[int(f.binary) :].sum() / f.counts.sum())


def classification_table(fit: Fit, threshold: float | None) -> pd.DataFrame:
    """Count the observations by observed and predicted class."""
    f = Forecasts.of(fit, "A classification table")
    if threshold is None:
        predicted = f.pi.argmax(axis=0)
    elif len(f.labels) > 2:
        raise InputError("A threshold is for two classes. Of more, the likeliest is predicted.")
    elif not 0 <= threshold <= 1:
        raise InputError(f"threshold is a probability, between 0 and 1, not {threshold}.")
    else:
        predicted = (f.pi[1] > threshold).astype(int)
    table = np.array([np.bincount(predicted, counts, len(f.labels)) for counts in f.counts])
    if np.allclose(table, np.rint(table), rtol=1e-12, atol=1e-9):
        table = np.rint(table).astype(int)
    index = pd.Index(list(f.labels))
    return pd.DataFrame(table, index.rename("observed"), index.rename("predicted"))


def risk_groups(fit: Fit, groups: int) -> tuple[Array, Array, bool]:
    """Return the observed and expected counts, (classes, groups), and whether order matters."""
    check_groups(groups, 3)
    f = Forecasts.of(fit, "The Hosmer-Lemeshow test")
    if fit.estimates_scale:
        raise NotApplicableError("The Hosmer-Lemeshow test assumes that the dispersion is 1.")
    with numerics():
        sums = quantile_groups(f.risk, f.trials, np.vstack([f.counts, f.pi * f.trials]), groups)
    return sums[: len(f.pi)], sums[len(f.pi) :], f.ordered


def grouped_test(observed: Array, expected: Array, ordered: bool) -> Test:
    """Refer Pearson's statistic to χ², with the degrees of freedom of Fagerland and Hosmer."""
    classes, groups = observed.shape
    if groups < 3:
        raise NotApplicableError(
            "The Hosmer-Lemeshow test needs at least three distinct fitted probabilities."
        )
    chi2 = ((observed - expected) ** 2 / np.where(expected > 0, expected, np.inf)).sum()
    df = (groups - 2) * (classes - 1) + ordered * (classes - 2)
    return Test.of("Hosmer-Lemeshow", float(chi2), df)
