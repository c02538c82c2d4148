"""The rows that an effect is averaged over: the fitted ones or a typical one, by group."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import methodcaller
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.data.columns import Column
from glmstats.data.frame import Frame
from glmstats.data.learners import together
from glmstats.data.quantiles import median
from glmstats.data.reading import read
from glmstats.data.sources import Block, Source
from glmstats.effects.linear import Theta
from glmstats.effects.scenarios import Scenarios, WeightedRows
from glmstats.effects.variables import Variables, labels_of
from glmstats.errors import InputError
from glmstats.fitted.fit import Fit
from glmstats.formula.factors import Factor
from glmstats.parallel import add
from glmstats.uncertainty.clusters import groupings

TYPICAL = ("mean", "median", "zero")
Key = tuple[tuple[Any, Any], ...]  # for each grouping, what the group sorts by and its label
Summary = Callable[[dict[str, Column], Array], Any]  # of some variables, given the rows' weights


def _split(block: Block, columns: Sequence[Column]) -> list[tuple[Key, Block]]:
    """Cut a block into its groups."""
    if not columns or not len(block):
        return [((), block)] if len(block) else []
    columns = [c if c.is_labelled else replace(c.labels(), kind="text") for c in columns]
    order = np.lexsort([c.values for c in columns])
    starts = np.flatnonzero(np.diff([c.values[order] for c in columns]).any(axis=0)) + 1

    def key(row: int) -> Key:
        pairs = [(c.kind == "category", c.values[row], c.levels[c.values[row]]) for c in columns]
        return tuple((int(code) if declared else label, label) for declared, code, label in pairs)

    return [(key(rows[0]), block.take(rows)) for rows in np.split(order, starts)]


def _distinct(columns: Mapping[str, Column], w: Array) -> WeightedRows:
    """Return the combinations of values that occur, in order, each with its total weight."""
    cell, size = np.zeros(len(w), dtype=np.intp), 1
    for column in columns.values():
        coded = column if column.is_labelled else column.labels()
        cell, size = cell * len(coded.levels) + coded.values, size * len(coded.levels)
        if size > len(w):
            cell, size = np.unique(cell, return_inverse=True)[1], len(w)
    member = np.full(size, -1)
    member[cell] = np.arange(len(w))
    seen = member >= 0
    cells = {name: column.take(member[seen]) for name, column in columns.items()}
    return WeightedRows(np.bincount(cell, w, size)[seen], columns=cells)


def _joined(parts: Sequence[Column]) -> Column:
    """Put columns end to end."""
    levels = tuple(dict.fromkeys(level for part in parts for level in part.levels))
    values = np.concatenate([part.with_levels(levels).values for part in parts])
    kind = parts[0].kind
    return replace(parts[0], values=pd.array(values) if kind == "time" else values, levels=levels)


def _merged(parts: Sequence[WeightedRows]) -> WeightedRows:
    """Add up the combinations of several blocks."""
    if len(parts) == 1:
        return parts[0]
    columns = {name: _joined([rows.columns[name] for rows in parts]) for name in parts[0].columns}
    return _distinct(columns, np.concatenate([rows.weights for rows in parts]))


def _commonest(w: Array) -> Array:
    """Return the place of the first of the largest weights, which rounding must not decide."""
    return np.flatnonzero(w >= w.max() * (1 - 1e-12))[:1]


def _labels(key: Key) -> tuple[Any, ...]:
    """Return what names a group in every block, however each codes it."""
    return tuple(label for _, label in key)


def reference_level(factor: Factor | None, levels: Sequence[Any]) -> int:
    """Return the place of the level that treatment contrasts compare with, or else 0."""
    base = factor and factor.contrasts and factor.contrasts.reference
    return list(levels).index(base) if base in levels else 0


@dataclass(frozen=True)
class Population:
    """The fitted rows in groups, each row with the weight that it has in an average.

    Attributes
    ----------
    by : list of str
        The names of the groupings.
    exposure : callable, optional
        Gives the rows' own exposures, if ``weighted`` averages are to count by those too.
    held : dict
        The variables that have one value in every average, without the question's setting them.
    """

    variables: Variables
    theta: Theta
    source: Source[tuple[Block, Sequence[Column]]] | Source[Block]
    by: Sequence[str] = ()
    weighted: bool = False
    exposure: Callable[[Frame], Column] | None = None
    held: Mapping[str, Column] = field(default_factory=dict)

    @staticmethod
    def of(fit: Fit, by: Any = None, weighted: bool = False) -> "Population":
        variables, sample = Variables(fit.spec), fit.sample
        ways = [] if by is None or (isinstance(by, list | tuple) and not by) else groupings(by)
        names = [
            way if isinstance(way, str) else str(getattr(way, "name", None) or f"by{i or ''}")
            for i, way in enumerate(ways)
        ]
        if len(set(names)) < len(names):
            raise InputError(f"by names a grouping twice: {', '.join(names)}.")

        def own(block: Block) -> tuple[Block, list[Column]]:
            assert block.variables is not None
            return block, list(variables.read(block.variables, names).values())

        source: Any = sample.source
        if ways and all(isinstance(way, str) and way in variables.schema for way in ways):
            source = source.map(own)
        elif ways:
            source = sample.with_columns(source, ways, "by")
        return Population(variables, Theta(fit), source, names, weighted)

    def _groups(self, item: Any) -> Iterator[tuple[Key, WeightedRows]]:
        """Cut one of the source's items into its groups."""
        for key, block in _split(*item) if self.by else _split(item, ()):
            w = block.weights if self.weighted else block.freq_weights
            w = np.ones(len(block)) if w is None else w
            if self.weighted and self.exposure is not None and block.variables is not None:
                w = w * self.exposure(block.variables).values
            yield key, WeightedRows(w, block)

    def sum(self, f: Callable[[WeightedRows], Any]) -> dict[Key, Any]:
        """Add up ``f`` of the rows within each group. The groups are in order."""
        found = self.source.sum(lambda item: [(key, f(rows)) for key, rows in self._groups(item)])
        totals: dict[Key, Any] = {}
        first: dict[tuple[Any, ...], Key] = {}
        for key, value in found:
            key = first.setdefault(_labels(key), key)
            totals[key] = add(totals.get(key), value)
        return {key: totals[key] for key in sorted(totals, key=lambda k: [rank for rank, _ in k])}

    def gather(self, names: Sequence[str], f: Summary) -> dict[Key, Any]:
        """Add up ``f`` of some variables and the weights, within each group."""
        return self.sum(lambda rows: f(rows.read(self.variables, names), rows.weights))

    def overall(self, names: Sequence[str], f: Summary) -> Any:
        """Add up ``f`` of some variables and the weights, over all the groups."""
        return reduce(add, self.gather(names, f).values())

    def levels(self, name: str) -> Column:
        """Return the values that a variable takes, in order."""
        like, factor = self.variables.schema[name], self.variables.factor_of(name)
        if factor is None or factor.levels is None:
            seen = _merged(self.overall([name], lambda columns, w: [_distinct(columns, w)]))
            return seen.columns[name]
        if not like.is_labelled:
            return replace(like, values=read(list(factor.levels), name).values)
        own = Column(np.arange(len(factor.levels)), like.kind, factor.levels, like.ordered)
        return own.with_levels(tuple(dict.fromkeys(like.levels + factor.levels)))

    def _medians(self, keys: Sequence[Key], names: Sequence[str]) -> Array:
        """Return the median of each variable in each group."""

        def values(item: Any) -> dict[Any, tuple[Array, Array]]:
            return {
                (_labels(key), name): (column.numbers(name), rows.weights)
                for key, rows in self._groups(item)
                for name, column in rows.read(self.variables, names).items()
            }

        learners = [median(methodcaller("get", (_labels(k), v))) for k in keys for v in names]
        return np.reshape(together(learners, self.source.map(values)), (len(keys), len(names)))

    def centres(self, kind: str, names: Sequence[str]) -> dict[Key, dict[str, Column]]:
        """Return the mean or the median of some numeric variables in each group, or zeros."""

        def sums(columns: dict[str, Column], w: Array) -> Array:
            return np.array([w.sum(), *(np.dot(c.numbers(name), w) for name, c in columns.items())])

        totals = self.gather(names if kind == "mean" else (), sums)
        if kind == "median":
            centres = self._medians(list(totals), names)
        elif kind == "mean":
            centres = np.array([t[1:] / t[0] for t in totals.values()])
        else:
            centres = np.zeros((len(totals), len(names)))
        return {
            key: {v: Column(own[j : j + 1], "real") for j, v in enumerate(names)}
            for key, own in zip(totals, centres, strict=True)
        }

    def cells(self, names: Sequence[str]) -> dict[Key, WeightedRows]:
        """Return the combinations of some variables that occur in each group, with weights."""
        groups = self.gather(names, lambda columns, w: [_distinct(columns, w)])
        return {key: _merged(parts) for key, parts in groups.items()}

    def typical(self, kind: str, fixed: Iterable[str]) -> dict[Key, WeightedRows]:
        """Return a typical row for each group, in all the variables that are not ``fixed``.

        At the mean, factors keep their shares; at the median, they take their commonest level;
        at zero, their reference. An offset or an exposure is at its mean unless at its median.
        """
        variables, fixed = self.variables, set(fixed)
        free = [v for v in variables.schema if v not in fixed]
        measured = [v for v in free if variables.is_measured(v)]
        discrete = [v for v in free if not variables.is_measured(v)]
        centres = self.centres(kind, measured)
        if kind == "zero" and (roles := [v for v in measured if v not in variables.predictors]):
            centres = {key: centres[key] | c for key, c in self.centres("mean", roles).items()}
        if kind == "mean" and discrete:
            return {
                key: replace(rows, columns=centres[key] | dict(rows.columns), pooled=True)
                for key, rows in self.cells(discrete).items()
            }
        for name in discrete:
            if kind == "zero":
                levels = self.levels(name)
                place = reference_level(variables.factor_of(name), labels_of(levels))
                chosen = dict.fromkeys(centres, levels.take(np.array([place])))
            else:
                chosen = {
                    key: rows.columns[name].take(_commonest(rows.weights))
                    for key, rows in self.cells([name]).items()
                }
            centres = {key: columns | {name: chosen[key]} for key, columns in centres.items()}
        return {key: WeightedRows(np.ones(1), None, columns) for key, columns in centres.items()}

    def average(
        self, f: Callable[[Scenarios], Any], others: str, fixed: Iterable[str]
    ) -> dict[Key, Any]:
        """Add up ``f`` over each group's own rows or, as ``others`` says, its typical row."""
        base = partial(Scenarios, self.variables, self.theta, changes=self.held)
        if others not in TYPICAL:
            return self.sum(lambda rows: f(base(rows)))
        typical = self.typical(others, [*fixed, *self.held])
        return {key: f(base(rows)) for key, rows in typical.items()}
