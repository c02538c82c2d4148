"""What the diagnostics share: the fitted rows, and the ways of ordering and grouping them."""

from collections.abc import Callable, Sequence
from operator import itemgetter

import numpy as np

from glmstats.arrays import Array, Computed
from glmstats.data.learners import together
from glmstats.data.quantiles import order_statistics
from glmstats.data.sources import Block, Source
from glmstats.errors import NotApplicableError
from glmstats.fitted.fit import Fit
from glmstats.fitted.fitted_model import FittedModel


def sampling_weights(block: Block, sampled: bool) -> Array:
    """Return the weight that each single observation has in the fit's sums."""
    return block.frequencies if sampled else np.ones(len(block))


def residual_dispersion(fit: FittedModel) -> float:
    """Return the φ that standardises residuals: Pearson's, if a φ of 1 has no counts to rest on."""
    baseless = fit.spec.uncounted and fit.is_robust and fit.options.scale is None
    return fit.pearson_chi2 / max(fit.df_informative, 1) if baseless else fit.scale


def design_columns(block: Block, columns: Array) -> Array:
    """Return some columns of X, as rows."""
    return column_sums(block, columns[:, None].tolist())


def column_sums(block: Block, groups: Sequence[Sequence[int]]) -> Array:
    """Return the sum of each group of columns of X, as rows."""
    B = np.zeros((len(groups), block.X.layout.size))
    for row, columns in zip(B, groups, strict=True):
        row[list(columns)] = 1.0
    return block.X.dot(block.X.layout.spread(B))


def gather(fit: Fit, f: Callable[[Block], Array]) -> Array:
    """Return ``f`` of the fitted rows, along the last axis."""
    return np.concatenate(fit.goodness.rows.objective.source.sum(lambda b: [f(b)]), axis=-1)


def places(block: Block, rows: Array) -> list[int]:
    """Return where some of a block's rows are among all those fitted."""
    return list((block.place.start + rows).tolist())


def require_interior(fit: FittedModel, what: str) -> None:
    """Refuse a maximum that a boundary holds in place, where no quadratic describes the fit."""
    if fit.coefficients.withheld is not None:
        raise NotApplicableError(
            f"{what} assumes an interior maximum, but this one is on a boundary. Use "
            f"{fit.family.boundary_remedy}."
        )


def require_residuals(fit: Fit, what: str) -> None:
    """Refuse a model that leaves nothing but rounding error to examine."""
    family, goodness = fit.family, fit.goodness
    exact = not fit.df_resid > 0
    if not exact and family.dispersion is None:
        size = goodness.total(
            lambda y, eta, w: (
                w * family.residuals("pearson", 2 * y - family.mean(eta)[0] / 2, eta) ** 2
            )
        )
        exact = not fit.pearson_chi2 > 1e-24 * size
    if exact:
        raise NotApplicableError(f"{what} needs residuals, but the model fits the data exactly.")


def distinct(key: Array, amounts: Array) -> tuple[Array, Array]:
    """Sort the keys and add up the amounts, (any, rows), of those that only rounding parts."""
    order = np.argsort(key)
    key = key[order]
    starts = np.flatnonzero(np.append(True, np.diff(key) > 1e-13 * np.abs(key[1:])))
    return key[starts], np.add.reduceat(amounts[:, order], starts, axis=1)


def quantile_ends(rows: Source[Array], groups: int, n: float | None = None) -> Computed:
    """Return where groups of a key end, as R's ``cut`` and ``quantile`` have it.

    Each block starts with the key and the weight. A row counts as often as its weight or, for
    weights that are not counts, as its share of ``n`` observations. Keys that only rounding parts
    stay together.
    """
    size = rows.sum(lambda table: table.shape[1])

    def ranks(total: float) -> Computed:
        count = n or max(total, size)
        # A quantile lies at or just above this order statistic, which therefore ends a group.
        place = np.floor(1 + (count - 1) * np.arange(1, groups) / groups + 1e-9)
        return place * (1 - 1e-12) * total / count

    ends = np.unique(together([order_statistics(itemgetter(0, 1), ranks)], rows)[0])
    return ends + 1e-13 * np.abs(ends)


def quantile_groups(rows: Source[Array], groups: int, n: float | None = None) -> Computed:
    """Add up amounts between the `quantile_ends`, leaving out any group that is empty.

    Each block is a stack of the key, the weight and the amounts.
    """
    ends = quantile_ends(rows, groups, n)

    def sums(table: Array) -> Array:
        group = np.searchsorted(ends, table[0])
        return np.array([np.bincount(group, amount, len(ends) + 1) for amount in table[1:]])

    totals = rows.sum(sums)
    return totals[1:, totals[0] > 0]
