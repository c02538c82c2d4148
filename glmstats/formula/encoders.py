"""Turn rows into a design: by a formula, or from the columns of a matrix as they are.

An `Encoder` is either of these. They answer the same questions, which `FormulaEncoder` documents.
"""

import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from glmstats.arrays import Array, Computed, square_sums
from glmstats.caching import cached_property
from glmstats.data import limits
from glmstats.data.columns import REAL, Column
from glmstats.data.design import Design, Layout
from glmstats.data.frame import ONES, SPARSE, Frame, require_finite
from glmstats.data.labels import lookalikes
from glmstats.data.table import DataTable
from glmstats.errors import DataError, InputError
from glmstats.formula.code import Code
from glmstats.formula.expressions import Expression
from glmstats.formula.factors import Factor
from glmstats.formula.operands import Operation
from glmstats.formula.structure import (
    MEAN,
    Formula,
    RightSide,
    Shape,
    Strip,
    Structure,
    structure,
    too_wide,
)

EXPANDED_VALUES = 2**17  # a design this small is quicker with its factors written out


def _checked(X: Design, names: Sequence[str], frame: Frame, fitted: int) -> Design:
    """Refuse columns that are not finite, or, in a fit, whose squares cannot be summed."""
    squares = (
        frame.squares if X.D is frame.panel and frame.squares is not None else square_sums(X.D)
    )
    for j in np.flatnonzero(~((squares[0] > 1e-250) & (squares[0] < 1e250))):
        name, column = names[X.layout.position[j]], X.D[j]
        require_finite(column, name)
        if fitted and column.any():
            value = column[np.abs(column).argmax()]
            raise DataError(f"{name!r} is of the order of {value:.3g}, too extreme. Rescale it.")
    return Design(X.layout, X.D, X.cells, X.values, squares)


def _empty(frame: Frame, names: Sequence[str]) -> dict[str, Column]:
    none = np.empty(0, dtype=np.intp)
    return {name: frame[name].take(none) for name in names}


def stack_for(terms: Sequence[Sequence[Expression]]) -> list[str]:
    """Name the columns that are terms as they stand, in the order of X."""
    plain = (term for term in terms if not term or (len(term) == 1 and term[0].is_column))
    return list(dict.fromkeys(term[0].columns[0] if term else ONES for term in plain))


def _key(e: Expression) -> tuple[Any, ...]:
    """Tell factors apart. Some splines are centred only in a formula with an intercept."""
    return e.code, *[own for own in e.objects.values() if isinstance(own, Operation)]


def distinct_factors(formulas: Sequence[Formula[Expression]]) -> list[Expression]:
    """List the factors of some formulas, each once."""
    used = (e for own in formulas for term in (*own.terms, own.offsets) for e in term)
    return list({_key(e): e for e in used}.values())


def _product(strip: Strip, values: list[Any]) -> Computed:
    """Multiply a strip's numeric columns together."""
    return reduce(np.multiply, [values[f][j] for f, j in strip.numeric] or [1.0])


def _written_out(strips: Sequence[Strip], values: list[Any], n: int) -> Array:
    """Return the columns of some strips, as rows of numbers."""
    D, row = np.empty((sum(len(strip.position) for strip in strips), n)), 0
    for strip in strips:
        rows, row = D[row : row + len(strip.position)], row + len(strip.position)
        if strip.categorical:
            np.multiply(strip.table[:, strip.joint(values)], _product(strip, values), out=rows)
        else:
            rows[0] = _product(strip, values)
    return D


def _cells(plan: Structure, values: list[Any], n: int) -> tuple[Array, Array | None]:
    """Return each row's cell in each group of factors, and any numbers that multiply them."""
    cells = np.empty((len(plan.groups), n), dtype=np.int32)
    entries = np.empty(cells.shape) if any(group.numeric for group in plan.groups) else None
    for g, group in enumerate(plan.groups):
        cells[g] = group.joint(values)
        if entries is not None:
            entries[g] = _product(group, values)
            require_finite(entries[g], plan.names[group.position[0]])
    return cells, entries


@dataclass(frozen=True)
class FormulaEncoder:
    """The right sides of a model's formulas, with all that they learned from the fitted rows.

    Attributes
    ----------
    factors, offsets : tuple of Factor
        What the terms cross, and the offsets in the first equation's formula.
    formulas : tuple of Formula
        In these, each factor is a place in ``factors``.
    schema : dict
        The columns that are read from the data, without rows.
    named : bool
        Whether those are found by name, and not by position.
    """

    factors: tuple[Factor, ...]
    formulas: tuple[Formula[int], ...]
    offsets: tuple[Factor, ...]
    schema: Mapping[str, Column]
    named = True

    @classmethod
    def of(
        cls, formulas: Sequence[Formula[Expression]], known: Sequence[Factor], frame: Frame
    ) -> "FormulaEncoder":
        """Build the encoder, given the `distinct_factors` and then the offsets, as learned."""
        place = {_key(e): i for i, e in enumerate(distinct_factors(formulas))}

        def places(term: Sequence[Expression]) -> tuple[int, ...]:
            return tuple(place[_key(e)] for e in term)

        variables = dict.fromkeys(name for f in known for name in f.expression.columns)
        return cls(
            tuple(known[: len(place)]),
            tuple(
                Formula(f.equation, tuple(map(places, f.terms)), places(f.offsets))
                for f in formulas
            ),
            tuple(known[len(place) :]),
            _empty(frame, list(variables)),
        )

    @cached_property
    def structure(self) -> Structure:
        """How the columns of X are made from the ``factors``."""
        return structure(self.formulas, tuple(map(Shape.of, self.factors)))

    @property
    def names(self) -> tuple[str, ...]:
        """The columns of X."""
        return self.structure.names

    @property
    def sides(self) -> Mapping[str, RightSide]:
        """The columns and the terms of each equation that has a formula, by its name."""
        return self.structure.sides

    @property
    def terms(self) -> Mapping[str, Array]:
        """The columns of each term of the first equation."""
        return self.sides[MEAN].terms

    @property
    def intercept(self) -> tuple[int, float] | None:
        """The position and the value of the first equation's constant column."""
        return self.sides[MEAN].intercept

    @property
    def variables(self) -> Mapping[str, Column]:
        """What the factors and the offsets are made from, each as a column without rows."""
        return self.schema

    @cached_property
    def levelled(self) -> Container[str]:
        """The variables that are used only as levels, whatever their dtype."""
        measured = {
            name
            for f in self.factors + self.offsets
            for name in f.expression.columns
            if f.levels is None or not (f.expression.is_column or f.expression.levelled == name)
        }
        return set(self.schema) - measured

    @cached_property
    def stack(self) -> Sequence[str]:
        """The variables that are columns of X as they stand, for `snapshot`."""
        terms = (term for formula in self.formulas for term in formula.terms)
        return stack_for([[self.factors[f].expression for f in term] for term in terms])

    def without_rows(self) -> "FormulaEncoder":
        """Return the encoder without any values of the fitted rows but their levels."""
        factors, offsets = (
            tuple(replace(f, witnesses=None) for f in own) for own in (self.factors, self.offsets)
        )
        schema = {v: c if c.ordered else replace(c, levels=()) for v, c in self.schema.items()}
        return FormulaEncoder(factors, self.formulas, offsets, schema)

    def notes(self) -> list[Warning]:
        """Return the warnings that the levels deserve."""
        return [note for f in self.factors if f.levels for note in lookalikes(f.levels, f.name)]

    def table(self, data: Any) -> DataTable:
        """Wrap new data. A Series is one row, unless it is named after a variable."""
        is_column = isinstance(data, pd.Series) and data.name in self.schema
        return DataTable(data.to_frame() if is_column and data.name not in data.index else data)

    def row_labels(self, table: DataTable) -> pd.Index | None:
        """Return the index for answers about new rows, or None if they are plain arrays."""
        return table.index

    def read(self, frame: Frame, names: Sequence[str]) -> dict[str, Column]:
        """Return some of the ``variables``, given the frame of a block."""
        return {name: frame[name] for name in names}

    def as_matrix(self, cuts: bool) -> "MatrixEncoder":
        """Return an encoder that takes X as it is; without its constant, if there are ``cuts``."""
        later = (self.factors[f] for formula in self.formulas for f in formula.offsets)
        for offset in (*self.offsets, *later):
            raise InputError(
                f"A model matrix does not hold {offset.name!r}. Pass the variables instead, with "
                "transform=True."
            )
        given = self.names[cuts:]
        stack = (ONES, *given) if cuts else given
        return MatrixEncoder(given, False, stack, dict.fromkeys(given, REAL), self.intercept)

    def _values(self, frame: Frame, strict: bool) -> list[Any]:
        return [factor.evaluate(frame, strict) for factor in (*self.factors, *self.offsets)]

    def usable(self, frame: Frame) -> Array:
        """Mark the complete rows that `encode` accepts."""
        ok = np.full(frame.size, all(f.expression.rowwise for f in self.factors + self.offsets))
        for value in self._values(frame, strict=False) if ok.any() else ():
            ok &= np.isfinite(value).all(axis=0) if isinstance(value, list) else value >= 0
        return ok

    def encode(self, frame: Frame, fitted: int = 0) -> tuple[Design, Array | None]:
        """Return the design and the formula's offset, for complete rows.

        They are new, or are among so many ``fitted`` rows, which all get the same layout.
        """
        return self.design(self._values(frame, strict=True), frame, fitted)

    def design(self, values: list[Any], frame: Frame, fitted: int) -> tuple[Design, Array | None]:
        """Return what `encode` does, given the values of the factors and the offsets."""
        plan, p = self.structure, len(self.names)
        # Writing out even one row takes each factor's coding as a dense square.
        expand = max(fitted or frame.size, p) * p <= EXPANDED_VALUES
        layout = plan.expanded if expand else plan.coded
        if self._is_panel(frame, layout) and frame.panel is not None:
            D = frame.panel
        else:
            D = _written_out([s for s in plan.strips if expand or s.is_dense], values, frame.size)
        X = Design(layout, D, *(_cells(plan, values, frame.size) if layout.codings else ()))
        return _checked(X, plan.names, frame, fitted), self._offset(values[len(self.factors) :])

    def _is_panel(self, frame: Frame, layout: Layout) -> bool:
        """Say whether the numeric columns of X are just the frame's stacked variables."""
        terms = (side.terms for side in self.sides.values())
        single = all(len(own[v]) == 1 for own in terms for v in frame.stacked if v in own)
        return single and len(frame.stacked) == layout.n_dense

    def _offset(self, values: list[Array]) -> Array | None:
        for factor, value in zip(self.offsets, values, strict=True):
            if not isinstance(value, list) or len(value) != 1:
                raise DataError(f"{factor.name!r} must be one column of numbers.")
            require_finite(value[0], factor.name)
        return reduce(np.add, [value[0] for value in values]) if values else None


def matrix_table(exog: Any, like: "MatrixEncoder | None" = None) -> tuple[DataTable, list[str]]:
    """Wrap a frame, an array or a sparse matrix, and name its columns."""
    if sparse.issparse(exog) and exog.shape[1] <= 64 and math.prod(exog.shape) <= EXPANDED_VALUES:
        exog = exog if like is not None and SPARSE in like.schema else exog.toarray()
    if sparse.issparse(exog):
        return _SparseTable(sparse.csr_array(exog, dtype=float), like), _names(exog.shape[1], like)
    if isinstance(exog, pd.Series) and (like is None or len(like.given) == 1):
        exog = exog.to_frame(exog.name or "x1")
    if hasattr(exog, "columns") or isinstance(exog, Mapping | pd.Series):
        table = DataTable(exog)
        if like is None or like.named:
            return table, table.names
        index, exog = table.index, np.column_stack([table[v].numbers(v) for v in table.names])
        table = matrix_table(exog, like)[0]
        table.index, table.labelled = index, True
        return table, table.names
    X = np.asanyarray(exog)
    if X.ndim < 2:
        X = X.reshape((1, -1) if like is not None and len(like.given) > 1 else (-1, 1))
    if X.ndim != 2 or not X.shape[1]:
        raise DataError(f"exog must be a matrix with at least one column, not of shape {X.shape}.")
    names = _names(X.shape[1], like)
    return DataTable(dict(zip(names, X.T, strict=True))), names


def _names(width: int, like: "MatrixEncoder | None") -> list[str]:
    if width > limits.COEFFICIENTS:
        raise too_wide({"exog": width})
    if like is not None and width != len(like.given):
        raise DataError(f"The new data has {width} columns, but the model has {len(like.given)}.")
    return [f"x{j + 1}" for j in range(width)] if like is None else list(like.given)


class _SparseTable(DataTable):
    """A sparse matrix as its well-filled columns, and the others together under one name."""

    def __init__(self, X: Any, like: "MatrixEncoder | None") -> None:
        names = _names(X.shape[1], like)
        filled = np.bincount(X.indices, minlength=X.shape[1]) > 0.3 * X.shape[0]
        if like is not None:
            filled = np.isin(names, like.stack)
        columns = zip(np.array(names)[filled].tolist(), X[:, filled].T.toarray(), strict=True)
        super().__init__(dict(columns))
        self.index, self.rest = pd.RangeIndex(X.shape[0]), X[:, ~filled]
        if not filled.all():
            self.names.append(SPARSE)

    def __getitem__(self, name: str) -> Column:
        return Column(self.rest, "sparse") if name == SPARSE else super().__getitem__(name)


@dataclass(frozen=True)
class MatrixEncoder:
    """The columns of a matrix, as they are. Each of them, but for the constant, is a factor.

    Attributes
    ----------
    given : tuple of str
        The user's columns, in order.
    named : bool
        Whether they came with names, by which new data is then matched.
    stack : tuple of str
        Those that are held dense, after `ONES` if the family needs a constant of its own.
    """

    given: tuple[str, ...]
    named: bool
    stack: tuple[str, ...]
    schema: Mapping[str, Column]
    intercept: tuple[int, float] | None
    levelled: Container[str] = ()
    formulas = offsets = ()

    @classmethod
    def learn(
        cls, given: Sequence[str], named: bool, stack: Sequence[str], frame: Frame
    ) -> tuple["MatrixEncoder", Design]:
        """Find the constant column, and encode the rows."""
        variables = [name for name in (*stack, SPARSE) if name in frame.columns]
        self = cls(tuple(given), named, tuple(stack), _empty(frame, variables), None)
        X = self.encode(frame, frame.size)[0]
        head = X.D[:, :64]
        for j in np.flatnonzero((head == head[:, :1]).all(axis=1) & (head[:, 0] != 0)):
            if (X.D[j] == X.D[j, 0]).all():
                return replace(self, intercept=(int(X.layout.position[j]), X.D[j, 0])), X
        return self, X

    @cached_property
    def _columns(self) -> tuple[str, ...]:
        return (ONES, *self.given) if ONES in self.stack else self.given

    @cached_property
    def names(self) -> tuple[str, ...]:
        names = ["Intercept" if name == ONES else name for name in self._columns]
        if not self.named and self.intercept and ONES not in self.stack:
            names = [*names[: self.intercept[0]], "const", *names[self.intercept[0] : -1]]
        return tuple(names)

    @cached_property
    def terms(self) -> Mapping[str, Array]:
        return {name: np.array([j]) for j, name in enumerate(self.names)}

    @cached_property
    def _slopes(self) -> dict[str, int]:
        """The position of each column but the constant."""
        constant = self.intercept and self.intercept[0]
        return {name: j for j, name in enumerate(self.names) if j != constant}

    @cached_property
    def sides(self) -> Mapping[str, RightSide]:
        factors: dict[str, tuple[int, ...]] = dict.fromkeys(self.names, ())
        factors |= {name: (f,) for f, name in enumerate(self._slopes)}
        return {MEAN: RightSide(np.arange(len(self.names)), self.intercept, self.terms, factors)}

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        return tuple(Factor(Expression(Code(name, True), (name,))) for name in self._slopes)

    @cached_property
    def structure(self) -> Structure:
        strips = tuple(
            Strip((), tuple((f, 0) for f in factors), None, self.terms[name])
            for name, factors in self.sides[MEAN].factors.items()
        )
        return Structure(self.names, dict(self.sides), strips, (0,) * len(self._slopes))

    @property
    def variables(self) -> Mapping[str, Column]:
        return dict.fromkeys(self._slopes, REAL)

    @cached_property
    def layout(self) -> Layout:
        stacked = set(self.stack)
        position = np.argsort([name not in stacked for name in self._columns], kind="stable")
        rest = len(position) - len(stacked)
        codings = (sparse.eye_array(rest, format="csr"),) if rest else ()
        return Layout(position, len(stacked), codings, (SPARSE,) * len(codings))

    def notes(self) -> list[Warning]:
        return []

    def table(self, data: Any) -> DataTable:
        if SPARSE in self.schema and not sparse.issparse(data):
            dense = matrix_table(data, self)[0]
            data = sparse.csr_array(np.column_stack([dense[v].numbers(v) for v in self.given]))
        elif SPARSE not in self.schema and sparse.issparse(data):
            data = data.toarray()
        return matrix_table(data, self)[0]

    def row_labels(self, table: DataTable) -> pd.Index | None:
        return table.index if table.labelled else None

    def read(self, frame: Frame, names: Sequence[str]) -> dict[str, Column]:
        at = {name: self._slopes[name] for name in names}
        dense = {name: frame[key] for name, j in at.items() if (key := self._columns[j]) in frame}
        if len(dense) == len(at):
            return dense
        rest = sparse.csc_array(frame[SPARSE].values)
        place = np.argsort(self.layout.position) - len(self.stack)
        return {
            name: dense.get(name) or REAL.holding(rest[:, [place[j]]].toarray()[:, 0])
            for name, j in at.items()
        }

    def as_matrix(self, cuts: bool) -> "MatrixEncoder":
        return self

    def without_rows(self) -> "MatrixEncoder":
        return self

    def usable(self, frame: Frame) -> Computed:
        return np.isfinite(self._design(frame).magnitude(np.ones((1, len(self.names))))[0])

    def _design(self, frame: Frame) -> Design:
        D = frame.panel
        if frame.stacked != self.stack or D is None:
            D = np.ones((len(self.stack), frame.size))
            for row, name in zip(D, self.stack, strict=True):
                if name != ONES:
                    row[...] = frame[name].numbers(name)
        return Design(self.layout, D, frame[SPARSE].values if SPARSE in frame else None)

    def encode(self, frame: Frame, fitted: int = 0) -> tuple[Design, None]:
        X = _checked(self._design(frame), self.names, frame, fitted)
        if X.cells is not None:
            require_finite(X.cells.data, "exog")
        return X, None


Encoder = FormulaEncoder | MatrixEncoder
