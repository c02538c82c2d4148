"""Average predictions, and their differences and ratios."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from glmstats import links
from glmstats.arrays import Array, Numbers
from glmstats.data.columns import Column
from glmstats.effects import tables
from glmstats.effects.averages import NO_LOGARITHM, Averages, Gaps, Means
from glmstats.effects.exposure import PER_UNIT, posed
from glmstats.effects.populations import TYPICAL, Population, reference_level
from glmstats.effects.scenarios import Grid, Scenarios
from glmstats.effects.variables import as_mapping, labels_of
from glmstats.errors import InputError, choose
from glmstats.families.base import BaseFamily
from glmstats.fitted.fit import Fit
from glmstats.inference.frames import ResultFrame
from glmstats.parallel import numerics
from glmstats.uncertainty.distributions import critical
from glmstats.uncertainty.estimate import Estimate

_LOGIT = links.Logit()
_SCALES = {"difference": None, "ratio": links.Log(), "odds_ratio": _LOGIT}


def _averages(population: Population, grid: Grid, others: str) -> tuple[Averages, tables.Axis]:
    """Return the average mean in each group and scenario, and the groups."""
    choose("others", others, ("observed", *TYPICAL))

    def totals(rows: Scenarios) -> Averages:
        return Averages.stack([Means(batch).total() for batch in rows.over(grid)])

    groups = population.average(totals, others, grid.axes)
    averages = Averages.stack([total.finish() for total in groups.values()])
    return averages, tables.group_axis(population.by, groups)


def mean_table(
    family: BaseFamily, labels: pd.DataFrame, means: Estimate, alpha: float
) -> ResultFrame:
    """Tabulate means with limits that a link keeps within their range."""
    mu, se = means.value, means.se
    ends = family.interval_about(mu[None], critical(alpha, means.df) * se[None])
    low, high = (np.where(se == 0, mu, end[0]) for end in ends)
    return tables.with_statistics(labels, estimate=mu, std_error=se, conf_low=low, conf_high=high)


def average_predictions(
    fit: Fit,
    at: Mapping[str, Any] | str | None = None,
    by: Any = None,
    *,
    others: str = "observed",
    weighted: bool = False,
    alpha: float = 0.05,
) -> pd.DataFrame:
    """Return the average prediction, Σ wᵢ μ(xᵢ) / Σ wᵢ, with some variables set in every row.

    Parameters
    ----------
    at : dict or str, optional
        A value or a list of values for each variable that is set. Every combination is
        used. ``{"exposure": 1}`` gives rates, whether the model has an exposure, an offset
        under the log link, or a rate with weights. A factor's name stands for all its levels.
    by : str, Series, array or list of them, optional
        Average within these groups of rows. A name may be any column of the data.
    others : {"observed", "mean", "median", "zero"}
        Leave the other variables as they are in each row or, which is far quicker, hold them
        at typical values within each group. At "mean", each factor enters η with the shares
        of its levels; at "median", with its commonest level; at "zero", with its reference.
    weighted : bool
        Whether wᵢ includes the variance weights or the binomial trials, and the row's own
        exposure. The means are then per unit of exposure, unless ``at`` sets that. wᵢ always
        includes frequency and sampling weights.
    alpha : float
        The intervals have level 1 − alpha. They are built on the link scale or, for classes,
        on the logit, so that they stay within the possible means.

    Returns
    -------
    DataFrame
        The columns of ``by`` and ``at``, ``outcome`` for classes, and then ``estimate``,
        ``std_error``, ``conf_low`` and ``conf_high``.
    """
    with numerics():
        population = Population.of(fit, by, weighted)
        variables = population.variables
        if isinstance(at, str) and at in variables.schema and not variables.is_measured(at):
            at = {at: labels_of(population.levels(at))}
        population = posed(fit, population, as_mapping(at))
        grid = Grid(population.variables.settings(at))
        averages, groups = _averages(population, grid, others)
        means = averages.estimate(fit.coefficients)
        outcomes = tables.label_axis("outcome", fit.family.outcomes)
        labels = tables.crossed(groups, tables.grid_axis(grid), outcomes)
        table = mean_table(fit.family, labels, means, alpha)
    tables.caution(Gaps.of(fit).reasons(means, averages.notes))
    return table.noted([PER_UNIT] if population.held else [])


def _pairs(pairs: str, size: int, reference: int) -> Array:
    """Return the places of the two values in each comparison, of shape (2, comparisons)."""
    choices = {
        "reference": [(i, reference) for i in range(size) if i != reference],
        "sequential": [(i + 1, i) for i in range(size - 1)],
        "all": [(j, i) for i, j in combinations(range(size if pairs == "all" else 0), 2)],
    }
    choose("pairs", pairs, choices)
    return np.array(choices[pairs]).T


def contrast_axis(labels: Sequence[Any], first: Array, second: Array, ratio: bool) -> tables.Axis:
    """Name comparisons as "b - a" or "b / a"."""
    text = [f"({t})" if "-" in t or "/" in t else t for t in map(tables.text, labels)]
    names = [f"{text[i]} {'-/'[ratio]} {text[j]}" for i, j in zip(first, second, strict=True)]
    return tables.label_axis("contrast", names)


def contrast_table(
    labels: pd.DataFrame, contrasts: Estimate, pvalue: Array, c: Numbers, ratio: bool
) -> ResultFrame:
    """Tabulate contrasts with limits ± c · se. Those of a ``ratio`` are of its logarithm."""
    value, se = contrasts.value, contrasts.se
    low, high = value - c * se, value + c * se
    if ratio:
        value, low, high = np.exp([value, low, high])
        se = se * value
    return tables.with_statistics(
        labels,
        estimate=value,
        std_error=se,
        statistic=contrasts.statistic,
        pvalue=pvalue,
        conf_low=low,
        conf_high=high,
    )


def _compared(population: Population, name: str, values: Any) -> tuple[Column, int]:
    """Return the values to compare, and which of them is the reference."""
    variables = population.variables
    if values is not None:
        return variables.column(name, values), 0
    column = population.levels(name)
    if variables.is_measured(name) and len(column.values) != 2:
        raise InputError(
            f"{name!r} is numeric, so say which of its values to use, as in "
            f"values=[{column.values[0]:g}, {column.values[-1]:g}]. For its slope, use "
            "get_margeff()."
        )
    return column, reference_level(variables.factor_of(name), labels_of(column))


def _on_scale(averages: Averages, scale: links.Link) -> Averages:
    """Return the logarithms, or the log odds, whose differences are those of ratios."""
    mu = averages.value
    if scale is _LOGIT and (mu > 1 + 1e-12).any():
        raise InputError("Odds need probabilities, but these means exceed 1. Use 'ratio'.")
    notes = averages.notes + (NO_LOGARITHM,) * bool((mu < 0).any())
    return replace(averages.transformed(scale(mu), scale.deriv(mu)), notes=notes)


def average_contrasts(
    fit: Fit,
    variable: str,
    values: Any = None,
    *,
    kind: str = "difference",
    pairs: str = "reference",
    at: Mapping[str, Any] | None = None,
    by: Any = None,
    others: str = "observed",
    weighted: bool = False,
    alpha: float = 0.05,
) -> pd.DataFrame:
    """Compare the average predictions m₁ and m₀ that two values of a variable give.

    This is standardisation, or the g-formula: for a binary response, it gives the adjusted
    risk difference or risk ratio.

    Parameters
    ----------
    variable : str
    values : list, optional
        The values to compare, with the reference first. By default, the levels of a factor
        or of a variable that takes two values.
    kind : {"difference", "ratio", "odds_ratio"}
        m₁ − m₀, m₁ / m₀, or the ratio of m / (1 − m). A ratio is tested against 1, and its
        interval is built, on the log scale; its ``std_error`` is that of the ratio itself.
    pairs : {"reference", "sequential", "all"}
        Compare each value with the reference, with the one before it, or with all before it.
    at, by, others, weighted, alpha
        As for `average_predictions`.

    Returns
    -------
    DataFrame
        The columns of ``by`` and ``at``, ``contrast``, ``outcome`` for classes, and then
        ``estimate``, ``std_error``, ``statistic``, ``pvalue``, ``conf_low`` and ``conf_high``.
    """
    choose("kind", kind, _SCALES)
    with numerics():
        population = posed(fit, Population.of(fit, by, weighted), [*as_mapping(at), variable])
        variables, scale = population.variables, _SCALES[kind]
        name, settings = variables.named(variable), variables.settings(at)
        if name in settings:
            raise InputError(f"Give the values of {name!r} to compare as values=, not in at.")
        column, reference = _compared(population, name, values)
        if (size := len(column.values)) < 2:
            raise InputError(f"A contrast needs at least two values of {name!r}.")
        first, second = _pairs(pairs, size, reference)
        averages, groups = _averages(population, Grid({**settings, name: column}), others)
        averages = averages if scale is None else _on_scale(averages, scale)
        starts = np.arange(0, len(averages.value), size)[:, None]
        changes = averages.differences((starts + first).ravel(), (starts + second).ravel())
        contrasts, ratio = changes.estimate(fit.coefficients), scale is not None
        names = contrast_axis(labels_of(column), first, second, ratio)
        outcomes = tables.label_axis("outcome", fit.family.outcomes)
        labels = tables.crossed(groups, tables.grid_axis(Grid(settings)), names, outcomes)
        c = critical(alpha, contrasts.df)
        table = contrast_table(labels, contrasts, contrasts.pvalue, c, ratio)
    tables.caution(Gaps.of(fit).reasons(contrasts, averages.notes))
    return table.noted([PER_UNIT] if population.held else [])
