"""Average predictions along one variable, by group and by class."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from glmstats.effects.exposure import PER_UNIT, posed
from glmstats.effects.populations import Population
from glmstats.effects.predictions import average_predictions
from glmstats.effects.tables import text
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
        canvas.name_levels(ax, [text(level, 5) for level in levels])
    ax.set_xlabel(literal(x))
    return handles, [text(label, 5) for label, _ in series]


def _settings(
    fit: Fit, population: Population, x: str, by: str | None, at: Mapping[str, Any] | None
) -> dict[str, Any]:
    """Return the values that ``at`` gives, and others for ``x`` and ``by`` if it gives none."""
    variables = population.variables
    sizes = {name: len(column.values) for name, column in variables.settings(at).items()}
    grid = {variables.named(name): values for name, values in (at or {}).items()}
    if not isinstance(by, str | None) or by == x:
        raise InputError(f"by must be the name of one column other than {x!r}.")
    if several := [name for name, size in sizes.items() if size > 1 and name not in (x, by)]:
        raise InputError(f"at gives {several[0]!r} several values. Give one, or pass it as by.")
    if by in variables.schema and by not in grid:
        grid[by] = _across(population, by)
    _require_few(by, groups := np.size(grid.get(by or "", 0)))
    if x not in grid:
        points = _PREDICTIONS / (fit.sample.rows * groups * fit.family.K)
        grid[x] = _along(population, x, int(np.clip(points, 21, 101)))
    return grid


def _require_few(by: str | None, groups: int) -> None:
    if groups > _GROUPS:
        raise InputError(f"{by!r} has {groups:,} groups, too many to draw. Choose some with at=.")


def _panels(
    table: pd.DataFrame, by: str | None, ax: "Axes | None", ylabel: str
) -> list[tuple[Axes, pd.DataFrame]]:
    """Return a labelled panel for each group, if there is a ``by``, with its part of the table."""
    if by is None:
        (ax := canvas.panel(ax)).set_ylabel(ylabel)
        return [(ax, table)]
    if ax is not None:
        raise InputError("Classes in groups need a panel for each group. Leave out ax, or by.")
    labels, parts = zip(*table.groupby(by, sort=False, observed=True), strict=True)
    panels = canvas.grid(len(parts), columns := canvas.columns_for(len(parts)), (3.6, 3.2))
    for i, (panel, label) in enumerate(zip(panels, labels, strict=True)):
        panel.set_title(literal(f"{by} = {text(label, 5)}", 36), fontsize="medium")
        panel.set_ylabel("" if i % columns else ylabel)
    for panel in panels[1:]:
        panel.sharey(panels[0])
    return list(zip(panels, parts, strict=True))


def _ylabel(fit: Fit, table: pd.DataFrame) -> str:
    what = f"{'Probability' if fit.family.classes else 'Mean'} of {fit.spec.response}"
    return literal(what) + " per unit of exposure" * (PER_UNIT in table.attrs.get("notes", ()))


def plot_effects(
    fit: Fit,
    variable: str,
    by: str | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    others: str = "observed",
    weighted: bool = False,
    alpha: float = 0.05,
    ax: "Axes | None" = None,
) -> "Axes | Figure":
    """Draw `average_predictions` along a variable, with confidence bands or bars.

    Parameters
    ----------
    variable : str
        It runs over its levels or its range.
    by : str, optional
        Another variable of the model, which is set to each level in turn, or if numeric to
        its 10th, 50th and 90th percentiles. Any other column of the data splits the rows.
    at : dict, optional
        Other values for ``variable`` or ``by``, and one value for any other variable, as in
        ``{"exposure": 1}``.
    others, weighted
        As for `average_predictions`.
    alpha : float, default 0.05
        One minus the coverage at each point.
    ax : Axes, optional

    Returns
    -------
    Axes or Figure
        For classes with ``by``, a figure that has a panel for each group.
    """
    canvas.pyplot()
    population, classes = Population.of(fit), fit.family.classes
    own = [by] if isinstance(by, str) and by in population.variables.schema else []
    population = posed(fit, population, [*as_mapping(at), variable, *own])
    variables, x = population.variables, population.variables.named(variable)
    grid = _settings(fit, population, x, by, at)
    groups = None if by in grid else by
    table = average_predictions(fit, grid, groups, others=others, weighted=weighted, alpha=alpha)
    _require_few(by, 1 if by is None else table[by].nunique())

    if classes is None or classes.binary:  # one curve for each group
        hue, title, ordered = by, by, by in grid and variables.is_measured(by)
        panels = _panels(table, None, ax, _ylabel(fit, table))
    else:
        hue, title, ordered = "outcome", fit.spec.response, classes.ordered
        panels = _panels(table, by, ax, "Probability")
    smooth = variables.is_measured(x) and table[x].nunique() > 2
    for panel, rows in panels:
        handles, labels = _draw(panel, rows, x, hue, smooth, ordered)
    if hue is not None:
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if len(panels) > 1 else {}
        top_right, _ = panels[canvas.columns_for(len(panels)) - 1]
        canvas.legend(top_right, handles, labels, title, **place)
    return panel if len(panels) == 1 else canvas.figure_of(panel)
