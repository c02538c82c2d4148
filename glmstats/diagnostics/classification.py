"""How well fitted probabilities rank, match and classify the outcomes.

A row of several trials counts as that many single ones.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.caching import cached_property
from glmstats.data.sources import Block, Source
from glmstats.diagnostics.added import Probe, single_test
from glmstats.diagnostics.observations import (
    distinct,
    quantile_ends,
    quantile_groups,
    require_interior,
)
from glmstats.errors import InputError, NotApplicableError
from glmstats.families.support import Classes
from glmstats.fitted.fit import Fit
from glmstats.parallel import numerics
from glmstats.uncertainty.estimate import Test


def check_groups(groups: int, least: int) -> None:
    """Refuse a number of groups that is not one."""
    if not isinstance(groups, int | np.integer) or groups < least:
        raise InputError(f"groups must be a whole number, at least {least}, not {groups!r}.")


@dataclass(frozen=True, kw_only=True)
class Forecasts(Classes):
    """The classes, with the fitted rows' probabilities and counts: (2, classes, rows) a block."""

    rows: Source[Array]

    @staticmethod
    def of(fit: Fit, what: str) -> "Forecasts":
        family, goodness = fit.family, fit.goodness
        if (classes := family.classes) is None:
            raise NotApplicableError(
                f"{what} is for probabilities, from Binomial, Multinomial or Ordinal, and this "
                f"family is {family.name}."
            )

        def table(block: Block) -> Array:
            w, seen = block.precisions * block.frequencies, family.observed(block.y)
            return np.array([classes.shares(goodness.mean(block)), w * classes.shares(seen)])

        rows = goodness.rows.objective.source.map(table)
        return Forecasts(classes.labels, classes.ordered, classes.binary, rows=rows)

    @cached_property
    def _commonest(self) -> int:
        """The most frequent class. A tie goes by label, so that the classes' order is nothing."""
        totals = self.rows.sum(lambda table: table[1].sum(axis=1))
        tied = np.flatnonzero(totals >= totals.max() * (1 - 1e-12)).tolist()
        return int(min(tied, key=lambda k: str(self.labels[k])))

    @property
    def risk(self) -> Callable[[Array], Array]:
        """The expected rank, given the probabilities; unordered, the chance of a rarer class."""
        ranks = np.arange(len(self.labels))
        scores = ranks if self.ordered or len(ranks) == 2 else 1 * (ranks != self._commonest)
        return partial(np.einsum, "k,km->m", scores)

    def grouped(self, key: Callable[[Array], Array], groups: int) -> tuple[Array, Array]:
        """Return the observed and expected counts, (classes, groups), by quantiles of key(π)."""

        def amounts(table: Array) -> Array:
            pi, counts = table
            trials = counts.sum(axis=0)
            return np.vstack([key(pi), trials, counts, pi * trials])

        with numerics():
            observed, expected = np.split(quantile_groups(self.rows.map(amounts), groups), 2)
        return observed, expected


def _concordance(score: Array, counts: Array) -> float:
    """Return how often, of two observations in different classes, the later class scores higher."""
    counts = distinct(score, counts)[1]
    lower = np.cumsum(counts, axis=0)[:-1]
    beaten = np.cumsum(lower, axis=1) - lower / 2
    return float((counts[1:] * beaten).sum() / (counts[1:].sum(axis=1) @ lower.sum(axis=1)))


def auc(fit: Fit) -> float:
    """Return the chance that an event has a higher fitted probability than a non-event.

    Ties count a half. For ordered classes it is the concordance of class and expected class,
    and for others Hand and Till's mean over pairs of classes. It is measured on the fitted
    rows, so it flatters a large model.
    """
    f = Forecasts.of(fit, "The AUC")
    # Every row is compared with every other, so this alone needs them in one place.
    probabilities, outcomes = np.concatenate(f.rows.sum(lambda table: [table]), axis=-1)
    areas, totals = [], outcomes.sum(axis=1)
    if not totals.all():
        raise NotApplicableError("The AUC compares outcomes, but all rows have the same one.")
    with numerics():
        if len(f.labels) == 2 or f.ordered:
            return _concordance(f.risk(probabilities), outcomes)
        for k, pi in enumerate(probabilities):
            counts = distinct(pi, outcomes)[1]
            beaten = np.cumsum(counts, axis=1) - counts / 2
            areas.append(np.delete(beaten @ counts[k] / (totals * totals[k]), k))
        return float(np.mean(areas))


def brier_score(fit: Fit) -> float:
    """Return the mean of (y − μ)² over single trials; for classes, of its sum over them."""
    f = Forecasts.of(fit, "The Brier score")

    def sums(table: Array) -> Array:
        pi, counts = table
        errors = counts * (1 - pi) ** 2 + (counts.sum(axis=0) - counts) * pi**2
        return np.array([errors[int(f.binary) :].sum(), counts.sum()])

    errors, trials = f.rows.sum(sums)
    return float(errors / trials)


def classification_table(fit: Fit, threshold: float | None = None) -> pd.DataFrame:
    """Count the observations by observed class, in rows, and predicted class, in columns.

    Parameters
    ----------
    threshold : float, optional
        Of two classes, predict the second where its probability is above this. By default,
        predict the likeliest class.
    """
    f = Forecasts.of(fit, "A classification table")
    if threshold is not None and len(f.labels) > 2:
        raise InputError("A threshold is for two classes. Of more, the likeliest is predicted.")
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"threshold is a probability, between 0 and 1, not {threshold}.")

    def tally(table: Array) -> Array:
        pi, counts = table
        predicted = pi.argmax(axis=0) if threshold is None else (pi[1] > threshold).astype(int)
        return np.array([np.bincount(predicted, own, len(pi)) for own in counts])

    table = f.rows.sum(tally)
    if np.allclose(table, np.rint(table), rtol=1e-12, atol=1e-9):
        table = np.rint(table).astype(int)
    index = pd.Index(list(f.labels))
    return pd.DataFrame(table, index.rename("observed"), index.rename("predicted"))


def risk_groups(fit: Fit, groups: int) -> tuple[Array, Array, bool]:
    """Return the observed and expected counts, (classes, groups), and whether order matters."""
    f = Forecasts.of(fit, "The Hosmer-Lemeshow test")
    if fit.estimates_scale:
        raise NotApplicableError("The Hosmer-Lemeshow test assumes that the dispersion is 1.")
    if fit.spec.uncounted:
        raise NotApplicableError(
            "The Hosmer-Lemeshow test compares counts, but the response times its var_weights is "
            "not whole. Give sampling weights as sample_weights, or leave cov_type to its default."
        )
    return *f.grouped(f.risk, groups), f.ordered


def _require_three(groups: int) -> None:
    if groups < 3:
        raise NotApplicableError(
            "The Hosmer-Lemeshow test needs at least three distinct fitted probabilities."
        )


def grouped_test(observed: Array, expected: Array, ordered: bool) -> Test:
    """Refer Pearson's statistic to χ², with the degrees of freedom of Fagerland and Hosmer."""
    classes, groups = observed.shape
    _require_three(groups)
    chi2 = ((observed - expected) ** 2 / np.where(expected > 0, expected, np.inf)).sum()
    df = (groups - 2) * (classes - 1) + ordered * (classes - 2)
    return Test.of("Hosmer-Lemeshow", float(chi2), df)


def _robust_grouped_test(fit: Fit, groups: int) -> Test:
    """Test a shift of η in each group of like risk, by its score and the fit's own sandwich."""
    f, goodness, K = Forecasts.of(fit, "The Hosmer-Lemeshow test"), fit.goodness, fit.family.K
    require_interior(fit, "The Hosmer-Lemeshow test")
    risk, shares = f.risk, Classes(f.labels, binary=f.binary).shares  # workers need no rows
    with numerics():
        keys = f.rows.map(lambda table: np.array([risk(table[0]), table[1].sum(axis=0)]))
        ends = quantile_ends(keys, groups, fit.n)
        _require_three(len(quantile_groups(keys.map(lambda t: t[[0, 1, 1]]), groups, fit.n)[0]))

    def shifts(block: Block) -> Array:
        group = np.searchsorted(ends, risk(shares(goodness.mean(block))))
        member = np.equal.outer(np.arange(len(ends) + 1), group)
        return (member[:, None, None] * np.eye(K)[..., None]).reshape(-1, K, len(block))

    test = single_test(fit, "Robust Hosmer-Lemeshow", Probe("risk", K * (len(ends) + 1), shifts))
    if test is None:
        raise NotApplicableError(
            "The model has a parameter for each group of like risk, so it fits them exactly."
        )
    return test


def hosmer_lemeshow(fit: Fit, groups: int = 10) -> Test:
    """Test fitted probabilities by Σ(O − E)²/E, over classes and groups of like risk.

    For c classes and g groups, it has (g − 2)(c − 1) degrees of freedom, and c − 2 more if
    the classes are ordered, as in Fagerland and Hosmer's extensions.

    With a sandwich covariance or sampling weights, it is the robust score test for a shift of
    η in each group, which follows the clusters and ignores the scale of the weights.

    Parameters
    ----------
    groups : int, default 10
        They are cut at quantiles of the risk. Ties stay together, so there may be fewer.
    """
    check_groups(groups, 3)
    if fit.is_robust:
        return _robust_grouped_test(fit, groups)
    return grouped_test(*risk_groups(fit, groups))
