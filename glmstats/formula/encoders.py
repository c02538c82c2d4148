"""Turn rows into a design: by a formula, or from the columns of a matrix as they are."""

import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Protocol

import numpy as np
import pandas as pd
from scipy import sparse

from glmstats.arrays import Array, Computed, square_sums
from glmstats.caching import cached_property
from glmstats.data import limits
from glmstats.data.columns import Column
from glmstats.data.design import Design, Layout
from glmstats.data.frame import ONES, Frame, require_finite
from glmstats.data.labels import lookalikes
from glmstats.data.table import Table
from glmstats.errors import DataError
from glmstats.formula import factors
from glmstats.formula.expressions import Expression
from glmstats.formula.factors import Factor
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
SPARSE = "\0sparse"


class Encoder(Protocol):
    """What a model knows of its predictors.

    Attributes
    ----------
    names : tuple of str
        The columns of X.
    sides : dict
        The `RightSide` of each equation that has one, by name. ``terms`` and ``intercept`` are
        those of the first.
    schema : dict
        Each variable that is read from the data, as a column without rows.
    stack : sequence of str
        The variables that are columns of X as they stand, for `snapshot`.
    levelled : container of str
        The variables that are used only as levels, whatever their dtype.
    """

    @property
    def names(self) -> tuple[str, ...]: ...
    @property
    def sides(self) -> Mapping[str, RightSide]: ...
    @property
    def terms(self) -> Mapping[str, Array]: ...
    @property
    def intercept(self) -> tuple[int, float] | None: ...
    @property
    def schema(self) -> Mapping[str, Column]: ...
    @property
    def stack(self) -> Sequence[str]: ...
    @property
    def levelled(self) -> Container[str]: ...

    def table(self, data: Any) -> Table:
        """Wrap new data."""

    def usable(self, frame: Frame) -> Array:
        """Mark the complete rows that `encode` accepts."""

    def encode(self, frame: Frame) -> tuple[Design, Array | None]:
        """Return the design and the formula's offset, for complete rows."""

    def without_rows(self) -> "Encoder":
        """Return the encoder without any values of the fitted rows but their levels."""


def _checked(X: Design, names: Sequence[str], frame: Frame, fitting: bool) -> Design:
    """Refuse columns that are not finite, or, in a fit, whose squares cannot be summed."""
    squares = (
        frame.squares if X.D is frame.panel and frame.squares is not None else square_sums(X.D)
    )
    for j in np.flatnonzero(~((squares[0] > 1e-250) & (squares[0] < 1e250))):
        name, column = names[X.layout.position[j]], X.D[j]
        require_finite(column, name)
        if fitting and column.any():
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
    return e.code, *map(id, e.objects.values())


@dataclass(frozen=True)
class FormulaEncoder:
    """The right sides of a model's formulas, with all that they learned from the fitted rows.

    In ``formulas`` each factor is a place in ``factors``. ``offsets`` are the first equation's.
    """

    factors: tuple[Factor, ...]
    formulas: tuple[Formula[int], ...]
    offsets: tuple[Factor, ...]
    schema: Mapping[str, Column]

    @classmethod
    def learn(
        cls,
        formulas: Sequence[Formula[Expression]],
        offsets: Sequence[Expression],
        frame: Frame,
        repeats: Array | None,
    ) -> tuple["FormulaEncoder", Design, Array | None]:
        """Learn levels and transforms, and encode the rows."""
        learned = [factors.learn(e, frame, repeats) for e in cls.expressions(formulas, offsets)]
        self = cls.of(formulas, [factor for factor, _ in learned], frame)
        return self, *self._design([value for _, value in learned], frame, fitting=True)

    @staticmethod
    def expressions(
        formulas: Sequence[Formula[Expression]], offsets: Sequence[Expression]
    ) -> list[Expression]:
        """List what has to be learned: each distinct factor, and then the offsets."""
        used = (e for own in formulas for term in (*own.terms, own.offsets) for e in term)
        return [*{_key(e): e for e in used}.values(), *offsets]

    @classmethod
    def of(
        cls, formulas: Sequence[Formula[Expression]], known: Sequence[Factor], frame: Frame
    ) -> "FormulaEncoder":
        """Build the encoder from the factors that were learned for `expressions`."""
        place = {_key(e): i for i, e in enumerate(cls.expressions(formulas, ()))}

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
        return structure(self.formulas, tuple(map(Shape.of, self.factors)))

    @property
    def names(self) -> tuple[str, ...]:
        return self.structure.names

    @property
    def sides(self) -> Mapping[str, RightSide]:
        return self.structure.sides

    @property
    def terms(self) -> Mapping[str, Array]:
        return self.sides[MEAN].terms

    @property
    def intercept(self) -> tuple[int, float] | None:
        return self.sides[MEAN].intercept

    @cached_property
    def levelled(self) -> Container[str]:
        measured = {
            name
            for f in self.factors + self.offsets
            for name in f.expression.columns
            if f.levels is None or not (f.expression.is_column or f.expression.levelled == name)
        }
        return set(self.schema) - measured

    @cached_property
    def stack(self) -> Sequence[str]:
        terms = (term for formula in self.formulas for term in formula.terms)
        return stack_for([[self.factors[f].expression for f in term] for term in terms])

    def without_rows(self) -> "FormulaEncoder":
        factors, offsets = (
            tuple(replace(f, witnesses=None) for f in own) for own in (self.factors, self.offsets)
        )
        schema = {v: c if c.ordered else replace(c, levels=()) for v, c in self.schema.items()}
        return FormulaEncoder(factors, self.formulas, offsets, schema)

    def notes(self) -> list[Warning]:
        """Return the warnings that the levels deserve."""
        return [note for f in self.factors if f.levels for note in lookalikes(f.levels, f.name)]

    def table(self, data: Any) -> Table:
        # A Series is one row, unless it is named after a variable.
        is_column = isinstance(data, pd.Series) and data.name in self.schema
        return Table(data.to_frame() if is_column and data.name not in data.index else data)

    def _values(self, frame: Frame, strict: bool) -> list[Any]:
        return [factor.evaluate(frame, strict) for factor in (*self.factors, *self.offsets)]

    def usable(self, frame: Frame) -> Array:
        ok = np.full(frame.size, all(f.expression.rowwise for f in self.factors + self.offsets))
        for value in self._values(frame, strict=False) if ok.any() else ():
            ok &= np.isfinite(value).all(axis=0) if isinstance(value, list) else value >= 0
        return ok

    def encode(self, frame: Frame) -> tuple[Design, Array | None]:
        return self._design(self._values(frame, strict=True), frame, fitting=False)

    def encode_part(self, frame: Frame, rows: int) -> tuple[Design, Array | None]:
        """Encode some of the ``rows`` that are fitted, in the layout that suits them all."""
        return self._design(self._values(frame, strict=True), frame, fitting=True, total=rows)

    def _design(
        self, values: list[Any], frame: Frame, fitting: bool, total: int = 0
    ) -> tuple[Design, Array | None]:
        plan, n = self.structure, frame.size

        def numeric(strip: Strip) -> Computed:
            return reduce(np.multiply, [values[f][j] for f, j in strip.numeric] or [1.0])

        # Writing out even one row takes each factor's coding as a dense square.
        expand = max(total or n, len(plan.names)) * len(plan.names) <= EXPANDED_VALUES
        layout = plan.expanded if expand else plan.coded
        strips = [strip for strip in plan.strips if expand or strip.is_dense]
        sides, stacked = plan.sides.values(), frame.stacked
        single = all(len(side.terms[v]) == 1 for side in sides for v in stacked if v in side.terms)
        if single and len(stacked) == layout.n_dense and frame.panel is not None:
            D = frame.panel  # every numeric column is a variable as it stands
        else:
            D, row = np.empty((layout.n_dense, n)), 0
            for strip in strips:
                rows, row = D[row : row + len(strip.position)], row + len(strip.position)
                if strip.categorical:
                    np.multiply(strip.table[:, strip.joint(values)], numeric(strip), out=rows)
                else:
                    rows[0] = numeric(strip)
        X = Design(layout, D)
        if layout.codings:
            cells = np.empty((len(plan.groups), n), dtype=np.int32)
            crossed = any(group.numeric for group in plan.groups)
            entries = np.empty(cells.shape) if crossed else None
            for g, group in enumerate(plan.groups):
                cells[g] = group.joint(values)
                if entries is not None:
                    entries[g] = numeric(group)
                    require_finite(entries[g], plan.names[group.position[0]])
            X = replace(X, cells=cells, values=entries)
        return _checked(X, plan.names, frame, fitting), self._offset(values[len(self.factors) :])

    def _offset(self, values: list[Array]) -> Array | None:
        for factor, value in zip(self.offsets, values, strict=True):
            if not isinstance(value, list) or len(value) != 1:
                raise DataError(f"{factor.name!r} must be one column of numbers.")
            require_finite(value[0], factor.name)
        return reduce(np.add, [value[0] for value in values]) if values else None


def matrix_table(exog: Any, like: "MatrixEncoder | None" = None) -> tuple[Table, list[str]]:
    """Wrap a frame, an array or a sparse matrix, and name its columns."""
    if sparse.issparse(exog) and exog.shape[1] <= 64 and math.prod(exog.shape) <= EXPANDED_VALUES:
        exog = exog if like is not None and SPARSE in like.schema else exog.toarray()
    if sparse.issparse(exog):
        return _SparseTable(sparse.csr_array(exog, dtype=float), like), _names(exog.shape[1], like)
    if isinstance(exog, pd.Series) and (like is None or len(like.given) == 1):
        exog = exog.to_frame(exog.name or "x1")
    if hasattr(exog, "columns") or isinstance(exog, Mapping | pd.Series):
        table = Table(exog)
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
    return Table(dict(zip(names, X.T, strict=True))), names


def _names(width: int, like: "MatrixEncoder | None") -> list[str]:
    if width > limits.COEFFICIENTS:
        raise too_wide({"exog": width})
    if like is not None and width != len(like.given):
        raise DataError(f"The new data has {width} columns, but the model has {len(like.given)}.")
    return [f"x{j + 1}" for j in range(width)] if like is None else list(like.given)


class _SparseTable(Table):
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
    """The columns of a matrix, as they are.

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

    @classmethod
    def learn(
        cls, given: Sequence[str], named: bool, stack: Sequence[str], frame: Frame
    ) -> tuple["MatrixEncoder", Design, None]:
        """Find the constant column, and encode the rows."""
        variables = [name for name in (*stack, SPARSE) if name in frame.columns]
        self = cls(tuple(given), named, tuple(stack), _empty(frame, variables), None)
        X = self.encode(frame, fitting=True)[0]
        head = X.D[:, :64]
        for j in np.flatnonzero((head == head[:, :1]).all(axis=1) & (head[:, 0] != 0)):
            if (X.D[j] == X.D[j, 0]).all():
                return replace(self, intercept=(int(X.layout.position[j]), X.D[j, 0])), X, None
        return self, X, None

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
    def sides(self) -> Mapping[str, RightSide]:
        constant = self.intercept and self.intercept[0]
        factors = {name: (j,) * (j != constant) for j, name in enumerate(self.names)}
        return {MEAN: RightSide(np.arange(len(self.names)), self.intercept, self.terms, factors)}

    @cached_property
    def layout(self) -> Layout:
        stacked = set(self.stack)
        position = np.argsort([name not in stacked for name in self._columns], kind="stable")
        rest = len(position) - len(stacked)
        codings = (sparse.eye_array(rest, format="csr"),) if rest else ()
        return Layout(position, len(stacked), codings, (SPARSE,) * len(codings))

    def table(self, data: Any) -> Table:
        if SPARSE in self.schema and not sparse.issparse(data):
            dense = matrix_table(data, self)[0]
            data = sparse.csr_array(np.column_stack([dense[v].numbers(v) for v in self.given]))
        return matrix_table(
            data.toarray() if sparse.issparse(data) and SPARSE not in self.schema else data, self
        )[0]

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

    def encode(self, frame: Frame, fitting: bool = False) -> tuple[Design, None]:
        X = _checked(self._design(frame), self.names, frame, fitting)
        if X.cells is not None:
            require_finite(X.cells.data, "exog")
        return X, None
