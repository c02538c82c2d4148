"""Average predictions along one variable, by group and by class."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from glmstats.diagnostics.classification import has_classes
from glmstats.effects.exposure import PER_UNIT, posed
from glmstats.effects.populations import Population
from glmstats.effects.predictions import average_predictions
from glmstats.effects.variables import as_mapping, labels_of
from glmstats.errors import InputError
from glmstats.fitted.fit import Fit
from glmstats.report.plots import canvas
from glmstats.report.plots.canvas import Axes, Figure, literal

_GROUPS = 24
_PREDICTIONS = 2e7  # a curve gets fewer points, down to 21, to stay within this many


def _numbers(population: Population, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return a numeric variable in the fitted rows, with their frequencies."""
    parts = population.overall([name], lambda columns, w: [(columns[name].numbers(name), w)])
    x, w = zip(*parts, strict=True)
    return np.concatenate(x), np.concatenate(w)


def _along(population: Population, name: str, points: int) -> Sequence[Any]:
    """Return a variable's levels, its two values, or a grid over its range."""
    if not population.variables.is_measured(name):
        return list(labels_of(population.levels(name)))
    x = _numbers(population, name)[0]
    low, high = x.min(), x.max()
    ends = ((x == low) | (x == high)).all()
    return list(np.unique(np.linspace(low, high, 2 if ends else points)))


def _across(population: Population, name: str) -> Sequence[Any]:
    """Return a variable's levels, its few values, or its 10th, 50th and 90th percentiles."""
    if not population.variables.is_measured(name):
        return list(labels_of(population.levels(name)))
    x, w = _numbers(population, name)
    if len(seen := pd.unique(x)) <= 5:
        return sorted(seen)
    shares = np.array([0.1, 0.5, 0.9]) - 1e-12  # so that rounding in the weights decides no tie
    return list(np.unique(np.quantile(x, shares, weights=w, method="inverted_cdf")))


def _label(value: Any) -> str:
    return f"{value:.5g}" if isinstance(value, float) else str(value)


def _draw(
    ax: Axes, table: pd.DataFrame, x: str, hue: str | None, smooth: bool, ordered: bool
) -> tuple[list[Any], list[str]]:
    """Draw a curve with its band, or points with bars, for each value of ``hue``."""
    series = [("", table)] if hue is None else list(table.groupby(hue, sort=False, observed=True))
    handles, levels = [], pd.Index(table[x].unique())
    for i, colour in enumerate(canvas.colours(len(series), ordered)):
        rows = series[i][1].sort_values(x) if smooth else series[i][1]
        y, low, high = rows[["estimate", "conf_low", "conf_high"]].to_numpy(float).T
        if smooth:
            ax.fill_between(rows[x], low, high, color=colour, alpha=0.18, linewidth=0)
            handles += ax.plot(rows[x], y, color=colour, linewidth=1.8)
        else:
            at = levels.get_indexer(rows[x]) + (i - (len(series) - 1) / 2) * 0.5 / len(series)
            ax.vlines(at, low, high, color=colour, linewidth=1.5)
            handles += ax.plot(at, y, "o", color=colour, markersize=5 if len(table) < 100 else 2)
    if not smooth:
        canvas.name_levels(ax, [_label(level) for level in levels])
    ax.set_xlabel(literal(x))
    return handles, [_label(label) for label, _ in series]


def effects(
    fit: Fit,
    variable: str,
    by: str | None,
    at: Mapping[str, Any] | None,
    others: str,
    weighted: bool,
    alpha: float,
    ax: "Axes | None",
) -> "Axes | Figure":
    """Draw `average_predictions` along a variable. Classes in groups get a panel for each group."""
    canvas.pyplot()
    population, family = Population.of(fit), fit.family
    own = [by] if isinstance(by, str) and by in population.variables.schema else []
    population = posed(fit, population, [*as_mapping(at), variable, *own])
    variables, classes = population.variables, family.outcomes is not None
    x, sizes = (
        variables.named(variable),
        {v: len(c.values) for v, c in variables.settings(at).items()},
    )
    grid = {variables.named(name): values for name, values in (at or {}).items()}
    if not isinstance(by, str | None) or by == x:
        raise InputError(f"by must be the name of one column other than {x!r}.")
    if several := [name for name, size in sizes.items() if size > 1 and name not in (x, by)]:
        raise InputError(f"at gives {several[0]!r} several values. Give one, or pass it as by.")
    if classes and by is not None and ax is not None:
        raise InputError("Classes in groups need a panel for each group. Leave out ax, or by.")
    if by in variables.schema and by not in grid:
        grid[by] = _across(population, by)
    if x not in grid:
        curves = np.size(grid.get(by or "", 0)) * family.K
        grid[x] = _along(
            population, x, int(np.clip(_PREDICTIONS / fit.sample.rows / curves, 21, 101))
        )
    groups = np.size(grid.get(by or "", 0))
    if groups <= _GROUPS:
        table = average_predictions(fit, grid, None if by in grid else by, others, weighted, alpha)
        groups = 1 if by is None else table[by].nunique()
    if groups > _GROUPS:
        raise InputError(f"{by!r} has {groups:,} groups, too many to draw. Choose some with at=.")

    smooth = variables.is_measured(x) and table[x].nunique() > 2
    if classes and by is not None:
        columns = groups if groups <= 3 else 2 if groups == 4 else 3 if groups < 13 else 4
        panels = canvas.grid(groups, columns, (3.6, 3.2))
        for panel in panels[1:]:
            panel.sharey(panels[0])
        parts = list(table.groupby(by, sort=False, observed=True))
    else:
        columns, panels, parts = 1, [canvas.panel(ax)], [(None, table)]
    hue = "outcome" if classes else by
    ordered = family.link.ordered if classes else by in grid and variables.is_measured(by)
    for panel, (label, rows) in zip(panels, parts, strict=True):
        handles, labels = _draw(panel, rows, x, hue, smooth, ordered)
        if label is not None:
            panel.set_title(literal(f"{by} = {_label(label)}", 36), fontsize="medium")
    what = "Probability" if classes else "Probability of" if has_classes(family) else "Mean of"
    unit = " per unit of exposure" * (PER_UNIT in table.attrs.get("notes", ()))
    for panel in panels[::columns]:
        panel.set_ylabel(what if classes else literal(f"{what} {fit.spec.response}") + unit)
    if hue is not None:
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if len(panels) > 1 else {}
        canvas.legend(
            panels[columns - 1], handles, labels, fit.spec.response if classes else by, **place
        )
    return panels[0] if len(panels) == 1 else canvas.figure_of(panels[0])
