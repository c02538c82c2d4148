"""The grid of values that marginal means are averaged over, as R's emmeans builds it."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from glmstats.arrays import Array
from glmstats.caching import cached_property
from glmstats.data.columns import Column
from glmstats.data.frame import Frame
from glmstats.effects import tables
from glmstats.effects.linear import Linear
from glmstats.effects.populations import Population
from glmstats.effects.scenarios import Grid, Scenarios, WeightedRows
from glmstats.effects.variables import Input, Variables, labels_of

WEIGHTS = ("equal", "proportional", "outer", "cells", "flat")
_INDEPENDENT = ("equal", "outer")  # a combination's weight is the product of its values' weights


def _two_valued(population: Population, names: Sequence[str]) -> set[str]:
    """Find the numeric variables that take two values, which emmeans treats as factors."""

    def few(columns: dict[str, Column], w: Array) -> tuple[list[float], ...]:
        found = []
        for name, column in columns.items():
            x = column.numbers(name)
            low, high = x.min(), x.max()
            found.append([low, high, x[((x != low) & (x != high)).argmax()]])
        return tuple(found)

    seen = population.overall(names, few)
    return {name for name, values in zip(names, seen, strict=True) if len(set(values)) == 2}


def _steps(variables: Variables) -> list[int]:
    """Return the factors that calls make of measurements, such as cut(age, 3) or I(age > 40)."""
    return [
        f
        for f, source in enumerate(variables.inputs)
        if source.levels is not None and any(map(variables.is_measured, source.reads))
    ]


def _banded(variables: Variables) -> set[str]:
    """Find the measurements that are cut into levels, whose values emmeans treats as a factor's.

    One that has both a slope and a mere condition, as in a broken line, stays a covariate.
    """
    steps, found = _steps(variables), set[str]()
    for f in steps:
        source = variables.inputs[f]
        for name in filter(variables.is_measured, source.reads):
            if not source.is_condition or set(variables.readers[name]) <= set(steps):
                found.add(name)
    return found


def with_own_factors(population: Population, fixed: Collection[Any]) -> Population:
    """Make a variable of each step whose measurements are neither ``fixed`` nor used elsewhere.

    Conditions may share a measurement, as boolean columns made from it would.
    """
    before = variables = population.variables
    conditions = {f for f in _steps(before) if before.inputs[f].is_condition}
    for f in _steps(before):
        reads, kin = before.inputs[f].reads, conditions if f in conditions else {f}
        if all(set(before.readers[v]) <= kin and v not in fixed for v in reads):
            variables = variables.with_detached(f)
    return replace(population, variables=variables)


def _spans(population: Population, source: Input) -> Array:
    """Count the distinct values of a measurement in each band that a call cuts it into."""
    assert source.factor is not None
    (name,) = source.made_from
    values = population.levels(name)
    return np.bincount(source.factor.evaluate(Frame({name: values}, len(values.values))))


def _places(column: Column, among: Column) -> Array:
    """Return the place of each value among some others, or −1."""
    place = {label: i for i, label in enumerate(labels_of(among))}
    return np.array([place.get(label, -1) for label in labels_of(column)], dtype=int)


@dataclass(frozen=True)
class ReferenceGrid:
    """Each variable's values, and how to weight those that are averaged over.

    Attributes
    ----------
    focal : Grid
        The variables that have a mean for each combination of their values.
    others : dict
        The values of the other variables.
    counted : list of str
        The factors whose values' frequencies can serve as weights.
    spans : dict
        For each factor that is cut from one measurement, how many of its values each band holds.
        With equal weights, emmeans counts each of those values once.
    """

    population: Population
    focal: Grid
    others: Mapping[str, Column]
    counted: Sequence[str]
    weights: str
    spans: Mapping[str, Array]

    @staticmethod
    def of(
        population: Population,
        focal: Sequence[str],
        at: Mapping[str, Column],
        weights: str,
        original: Population,
    ) -> "ReferenceGrid":
        """Build the grid. ``original`` is the population before `with_own_factors`."""
        variables = population.variables
        measured = [v for v in variables.schema if variables.is_measured(v)]
        levelled = _two_valued(population, [v for v in variables.predictors if v in measured])
        levelled |= _banded(variables)
        covariates = [v for v in measured if v not in levelled and v not in at]
        axes = population.centres("mean", covariates)[()] | dict(at)
        counted = [v for v in variables.schema if v not in measured or v in levelled]
        for name in list(counted):
            if name not in at:
                axes[name] = population.levels(name)
            elif not set(labels_of(at[name])) <= set(labels_of(population.levels(name))):
                counted.remove(name)
        others = {name: column for name, column in axes.items() if name not in focal}
        grid = Grid({name: axes[name] for name in focal})
        spans = {
            source.name: _spans(original, source)
            for source in variables.inputs
            if source.detached and not source.is_condition and len(source.made_from) == 1
            if weights == "equal" and source.name in others and source.name not in at
        }
        population = replace(population, weighted=True)
        return ReferenceGrid(population, grid, others, counted, weights, spans)

    def notes(self) -> list[str]:
        """Say what is averaged over, and where the other variables are held."""
        variables, over = self.population.variables, []
        for name in self.averaged:
            if name in self.spans:
                made_from = variables.inputs[variables.readers[name][0]].made_from[0]
                over.append(f"the {self.spans[name].sum():,} values of {made_from}")
            elif variables.is_measured(name) and (size := len(self.others[name].values)) > 2:
                over.append(f"{size:,} values of {name}")
            else:
                over.append(name)
        held = [
            f"{name.lstrip(chr(0))} = {tables.text(labels_of(column)[0], 5)}"
            for name, column in self.others.items()
            if len(column.values) == 1
        ]
        return [
            f"Averaged over {', '.join(over)}, with {self.weights!r} weights." * bool(over),
            f"At {', '.join(held)}." * bool(held),
        ]

    @property
    def averaged(self) -> list[str]:
        """The variables that are averaged over."""
        return [name for name, column in self.others.items() if len(column.values) > 1]

    def _cells(self, names: Sequence[str]) -> WeightedRows:
        """Return the combinations on the grid that the data holds, with their total weights."""
        if not names:
            return WeightedRows(np.ones(1))
        rows, axes = self.population.cells(names)[()], {**self.others, **self.focal.axes}
        kept = np.all([_places(rows.columns[v], axes[v]) >= 0 for v in names], axis=0)
        return _subset(rows, kept)

    @cached_property
    def _shares(self) -> dict[str, Array]:
        """The weight of each of a variable's values, where the variables count independently."""
        shares: dict[str, Array] = {v: np.ones(len(self.others[v].values)) for v in self.averaged}
        shares |= self.spans
        names = [v for v in self.averaged if v in self.counted and self.weights == "outer"]
        cells = self._cells(names)
        for name in names:
            places = _places(cells.columns[name], self.others[name])
            shares[name] = np.bincount(places, cells.weights, len(shares[name]))
        return shares

    def _crossed(self, names: Sequence[str], cells: WeightedRows, pooled: bool) -> WeightedRows:
        """Cross some cells with every combination of other variables. The rest have one value."""
        size = len(cells.weights)
        grid = Grid(
            {"cells": Column(np.arange(size), "integer")} | {f" {v}": self.others[v] for v in names}
        )
        cell = grid.places["cells"]
        shares = (self._shares[v][grid.places[f" {v}"]] for v in names)
        w = math.prod(shares, start=cells.weights[cell])
        columns = {v: c for v, c in self.others.items() if len(c.values) == 1}
        columns |= {v: c.take(cell) for v, c in cells.columns.items()}
        columns |= {v: grid.columns[f" {v}"] for v in names}
        return WeightedRows(w, columns=columns, pooled=pooled)

    def scenarios(self, pooled: bool = False) -> Iterator[Scenarios | None]:
        """Yield the focal combinations with the rows of their averages, or None for no rows."""
        variables, theta = self.population.variables, self.population.theta
        joint = [v for v in self.averaged if v in self.counted and self.weights not in _INDEPENDENT]
        rest = [v for v in self.averaged if v not in joint]
        if self.weights not in ("cells", "flat"):
            rows = self._crossed(rest, self._cells(joint), pooled)
            yield from Scenarios(variables, theta, rows).over(self.focal)
            return
        cells = self._cells(self.counted)
        if self.weights == "flat":
            cells = replace(cells, weights=np.ones(len(cells.weights)))
        own = {
            v: _places(cells.columns[v], c) for v, c in self.focal.axes.items() if v in self.counted
        }
        for i in range(self.focal.size):
            inside = np.ones(len(cells.weights), dtype=bool)
            for name, places in own.items():
                inside &= places == self.focal.places[name][i]
            changes = {v: c.take(slice(i, i + 1)) for v, c in self.focal.columns.items()}
            part = self._crossed(rest, _subset(cells, inside), pooled) if inside.any() else None
            yield None if part is None else Scenarios(variables, theta, part, changes=changes)

    def predictors(self) -> Iterator[Linear | None]:
        """Yield the average η for the focal combinations."""
        if self.weights not in _INDEPENDENT:
            yield from (None if s is None else s.eta for s in self.scenarios(pooled=True))
            return
        # With independent weights, each term needs the grid of its own variables only.
        variables, one = self.population.variables, WeightedRows(np.ones(1))
        terms: dict[tuple[str, ...], list[int]] = defaultdict(list)
        made_from = {v: variables.strips_of(v) for v in self.averaged}
        for s in range(len(variables.strips)):
            terms[tuple(v for v, strips in made_from.items() if s in strips)].append(s)
        shifting = {v for f in variables.offsets for v in variables.inputs[f].reads}
        parts = [(names, strips, range(0)) for names, strips in terms.items()]
        parts.append((tuple(v for v in self.averaged if v in shifting), [], variables.offsets))
        grids = [self._crossed(names, one, pooled=True) for names, _, _ in parts]
        widest = max(grids, key=lambda rows: len(rows.weights))
        for batch in Scenarios(variables, self.population.theta, widest).over(self.focal):
            each = [replace(batch, rows=rows) for rows in grids]
            pooled = [s.pool(s.part(*part[1:])) for s, part in zip(each, parts, strict=True)]
            yield replace(pooled[-1], pieces=[piece for p in pooled for piece in p.pieces])


def _subset(rows: WeightedRows, kept: Array) -> WeightedRows:
    columns = {v: c.take(kept) for v, c in rows.columns.items()}
    return WeightedRows(rows.weights[kept], columns=columns)
