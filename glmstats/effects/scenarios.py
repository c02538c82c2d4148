"""Rows whose variables are set to other values, in several ways at once."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from glmstats.arrays import Array
from glmstats.caching import cached_property
from glmstats.data.columns import Column
from glmstats.data.frame import Frame
from glmstats.data.sources import Block
from glmstats.effects.derivative import differentiate
from glmstats.effects.linear import Linear, Rest, Stripe, Theta
from glmstats.effects.variables import Variables
from glmstats.errors import DataError, InputError, LimitError
from glmstats.formula.structure import Strip
from glmstats.parallel import add

GRID_ROWS = 10**6
_BATCH_VALUES = 2**17
_ONE = np.ones((1, 1))


@dataclass(frozen=True)
class Grid:
    """Every combination of some variables' values. The last variable changes fastest."""

    axes: Mapping[str, Column]

    @cached_property
    def size(self) -> int:
        size = math.prod(len(column.values) for column in self.axes.values())
        if size > GRID_ROWS:
            names = (v.strip() for v, column in self.axes.items() if len(column.values) > 1)
            raise LimitError(
                f"The values of {', '.join(names)} make {size:,} combinations, and the limit "
                f"is {GRID_ROWS:,}. Fix some of them with at=."
            )
        return size

    @cached_property
    def places(self) -> dict[str, Array]:
        """Which of its values each variable takes in each combination."""
        index, places = np.arange(self.size), {}
        for name in reversed(list(self.axes)):
            index, places[name] = np.divmod(index, len(self.axes[name].values))
        return places

    @cached_property
    def columns(self) -> dict[str, Column]:
        return {name: column.take(self.places[name]) for name, column in self.axes.items()}


@dataclass(frozen=True)
class WeightedRows:
    """Rows to average over: a block of the fitted ones, or made-up ``columns``.

    Attributes
    ----------
    weights : ndarray
    pooled : bool
        Whether the average is of η, before the link, so that the rows act as one typical row.
    """

    weights: Array
    block: Block | None = None
    columns: Mapping[str, Column] = field(default_factory=dict)
    pooled: bool = False

    def read(self, variables: Variables, names: Sequence[str]) -> dict[str, Column]:
        """Return some variables in these rows."""
        if self.block is None:
            return {name: self.columns[name] for name in names}
        assert self.block.variables is not None
        return variables.read(self.block.variables, names)


@dataclass(frozen=True)
class Scenarios:
    """Some rows, in each of ``size`` scenarios.

    Attributes
    ----------
    changes : dict
        Each changed variable's value in each scenario.
    shifts : dict
        What is then added to a variable in every row.
    forced : dict
        The values that stand in for an input, whatever its variables are.
    """

    variables: Variables
    theta: Theta
    rows: WeightedRows
    size: int = 1
    changes: Mapping[str, Column] = field(default_factory=dict)
    shifts: Mapping[str, float] = field(default_factory=dict)
    forced: Mapping[int, Any] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, int]:
        return self.size, len(self.rows.weights)

    def over(self, grid: Grid, most: int = GRID_ROWS) -> Iterator["Scenarios"]:
        """Split one scenario into those of a grid, in batches whose arrays stay small."""
        if not grid.axes:
            yield self
            return
        K, width = self.theta.family.K, max(self.shape[1], self.theta.predictor.size)
        step = min(most, max(1, _BATCH_VALUES // (width * K * K)))
        for start in range(0, grid.size, step):
            size = min(step, grid.size - start)
            changes = {v: c.take(np.zeros(size, dtype=int)) for v, c in self.changes.items()}
            changes |= {v: c.take(slice(start, start + step)) for v, c in grid.columns.items()}
            yield replace(self, size=size, changes=changes)

    def frame(self, names: Sequence[str]) -> tuple[Frame, tuple[int, int]]:
        """Return some variables, over only the axes along which they vary, and that shape."""
        columns = {v: self.changes[v] for v in names if v in self.changes}
        own = self.rows.read(self.variables, [v for v in names if v not in columns])
        S, n = (max((len(c.values) for c in d.values()), default=1) for d in (columns, own))
        if columns and n > 1:
            columns = {v: c.take(np.repeat(np.arange(S), n)) for v, c in columns.items()}
        for v, c in own.items():
            size = len(c.values)
            columns[v] = c if size == S * n else c.take(np.arange(S * n) % size)
        for v in self.shifts.keys() & columns.keys():
            columns[v] = Column(columns[v].numbers(v) + self.shifts[v], "real")
        return Frame(columns, S * n), (S, n)

    def numbers(self, name: str) -> Array:
        """Return a numeric variable."""
        frame, shape = self.frame([name])
        return frame[name].numbers(name).reshape(shape)

    def stacked(self, names: list[str]) -> Iterator[Array]:
        """Yield some numeric variables of one scenario, a few at a time, as (variables, rows)."""
        step = max(1, _BATCH_VALUES // (self.shape[1] * self.theta.family.K**2))
        for start in range(0, len(names), step):
            frame = self.frame(some := names[start : start + step])[0]
            x = np.array([frame[name].numbers(name) for name in some])
            yield x[:, :1] if self.rows.pooled else x

    @cached_property
    def _values(self) -> dict[int, Any]:
        return dict(self.forced)

    def values(self, f: int) -> Any:
        """Return an input's level codes, or its list of numeric columns."""
        if f not in self._values:
            source = self.variables.inputs[f]
            frame, shape = self.frame(source.reads)
            value = source.evaluate(frame)
            if source.levels is not None:
                self._values[f] = value.reshape(shape)
                return self._values[f]
            if len(bad := np.flatnonzero(~np.isfinite(value).all(axis=0))):
                where = ", ".join(f"{v} = {frame[v].series(v).iloc[bad[0]]}" for v in source.reads)
                raise DataError(f"{source.name!r} is not defined at {where}. Use other values.")
            self._values[f] = [column.reshape(shape) for column in value]
        return self._values[f]

    def _stripe(self, strip: Strip, numeric: list[Array]) -> Stripe:
        value = math.prod(numeric[1:], start=numeric[0]) if numeric else _ONE
        if not strip.categorical:
            return Stripe(strip.position, value if numeric else _ONE * self.variables.constant)
        cell = np.zeros((1, 1), dtype=int)
        for f in reversed(strip.categorical):
            cell = cell * len(self.variables.inputs[f].levels or ()) + self.values(f).astype(int)
        small = math.prod(strip.coding.shape) <= 4096  # type: ignore[union-attr]
        return Stripe(strip.position, value, strip.table.T if small else strip.coding, cell)

    def part(self, strips: Iterable[int], offsets: Iterable[int]) -> Linear:
        """Return the part of η that is due to some strips and offsets."""
        pieces: list[Stripe | Rest] = [
            self._stripe(strip, [self.values(f)[j] for f, j in strip.numeric])
            for strip in map(self.variables.strips.__getitem__, strips)
        ]
        terms = [self.values(f)[0] for f in offsets]
        return Linear(self.theta, pieces, sum(terms[1:], terms[0]) if terms else None, self.shape)

    @cached_property
    def eta(self) -> Linear:
        """The linear predictors. Of fitted rows, only the columns that change are encoded."""
        variables, block = self.variables, self.rows.block
        if block is None:
            return self.pool(self.part(range(len(variables.strips)), variables.offsets))
        changed = {f for v in (*self.changes, *self.shifts) for f in variables.readers[v]}
        changed.update(self.forced)
        strips = sorted({s for f in changed for s in variables.holders.get(f, ())})
        moves = not changed.isdisjoint(variables.offsets)
        part = self.part(strips, variables.offsets if moves else ())
        kept = np.ones(len(variables.columns))
        for s in strips:
            kept[variables.strips[s].position] = 0
        offset = part.offset if moves or block.offset is None else block.offset[None]
        return Linear(self.theta, [*part.pieces, Rest(block.X, kept)], offset, self.shape)

    def pool(self, linear: Linear) -> Linear:
        """Average over the rows, if they stand for one typical row."""
        w = self.rows.weights
        return linear.pooled(w / w.sum()) if self.rows.pooled else linear

    def _derivative(self, f: int, name: str, span: tuple[float, float] | None) -> Array:
        """Return the derivative of each column of a numeric input."""
        source = self.variables.inputs[f]
        if source.is_variable:
            return _ONE[None]
        self.values(f)  # refuses a point at which the input is not defined
        assert span is not None
        (frame, shape), (low, high) = self.frame(source.reads), span
        x = frame[name].numbers(name)
        copies: Array | slice = slice(None)
        if len(frame) == 1:
            x, copies = np.unique(x, return_inverse=True)
        others = Frame({v: c for v, c in frame.items() if v != name}, len(x))

        def transform(z: Array, rows: Array) -> Array:
            at = others.take(rows)
            try:
                return np.array(source.evaluate(at.assign({name: Column(z, "real")})))
            except InputError:  # it may refuse to go beyond the range that it has seen
                inside = np.clip(z, np.minimum(low, x[rows]), np.maximum(high, x[rows]))
                values = source.evaluate(at.assign({name: Column(inside, "real")}))
                return np.where(z == inside, values, np.nan)

        slopes = differentiate(transform, x, (high - low) / 4 or abs(high) or 1.0)
        return slopes[:, copies].reshape(-1, *shape)

    def slope(
        self, name: str, smooth: list[int], span: tuple[float, float] | None, elastic: bool
    ) -> Linear:
        """Return ∂η/∂x, or x ∂η/∂x if ``elastic``, through the inputs that are ``smooth``."""
        variables, pieces, offset = self.variables, list[Stripe | Rest](), None
        for f in smooth:
            d = self._derivative(f, name, span)
            if elastic:
                x = self.numbers(name)
                d = np.where(x == 0, 0.0, d * x)
            if f in variables.offsets:
                offset = add(offset, d[0])
            for strip in map(variables.strips.__getitem__, variables.holders.get(f, ())):
                product = [d[j] if g == f else self.values(g)[j] for g, j in strip.numeric]
                pieces.append(self._stripe(strip, product))
        return self.pool(Linear(self.theta, pieces, offset, self.shape, is_slope=True))
