"""The table of a model's parameters: each one's label, equation, column and role."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from glmstats.arrays import Array, Computed
from glmstats.caching import cached_property
from glmstats.errors import FormulaError, InputError, nearest
from glmstats.families.equation import Equation
from glmstats.formula.structure import MEAN, RightSide

SLOPE, INTERCEPT, CUT, SHAPE = range(4)
ALL = -1  # as a predictor: the parameter is in all of its equation's linear predictors
CONSTANT = -1  # as a column: the parameter multiplies none

# Some parameters' labels, and an array with their predictors, columns and roles.
_Entries = tuple[list[Any], Array]


def term_key(name: str) -> frozenset[str]:
    """Return what tells terms apart, whatever the spaces or the order of the factors."""
    return frozenset(str(name).replace(" ", "").split(":"))


def _table(predictor: Any, column: Any, role: Any) -> Array:
    table = np.empty((3, len(column)), dtype=np.intp)
    table[0], table[1], table[2] = predictor, column, role
    return table


def _nonparallel(equation: Equation, side: RightSide) -> Array:
    """Return the columns that have a slope at each cut."""
    if isinstance(equation.nonparallel, bool):
        return side.columns if equation.nonparallel else side.columns[:0]
    known = {term_key(name): columns for name, columns in side.terms.items()}
    found = [side.columns[:0]]
    for name in equation.nonparallel:
        if term_key(name) not in known:
            raise FormulaError(
                f"nonparallel names {name!r}, not a term. {nearest(name, side.terms)}"
            )
        found.append(known[term_key(name)])
    return np.concatenate(found)


def _with_cuts(equation: Equation, side: RightSide, names: Sequence[str]) -> _Entries:
    """List the slopes, column by column, and then the cut points."""
    cuts, free = list(enumerate(equation.labels)), set(_nonparallel(equation, side).tolist())
    rows = [
        (name, k, j, SLOPE)
        for j in side.columns[1:].tolist()
        for k, name in (
            [(k, f"{names[j]}[{c}]") for k, c in cuts] if j in free else [(ALL, names[j])]
        )
    ]
    labels, *table = zip(*rows, *((c, k, CONSTANT, CUT) for k, c in cuts), strict=True)
    return list(labels), _table(*table)


def _entries(equation: Equation, side: RightSide | None, names: Sequence[str]) -> _Entries:
    """List the parameters of one equation, which has only an intercept if it has no formula."""
    if side is None:
        label, kind = ("Intercept", INTERCEPT) if equation.reported else (equation.name, SHAPE)
        return [label], _table(ALL, [CONSTANT], kind)
    if equation.cuts:
        return _with_cuts(equation, side, names)
    labels, K = [names[j] for j in side.columns.tolist()], len(equation.labels)
    role = np.where(side.columns == (side.intercept or [CONSTANT])[0], INTERCEPT, SLOPE)
    if not K:
        return labels, _table(ALL, side.columns, role)
    table = _table(np.arange(K).repeat(len(labels)), np.tile(side.columns, K), np.tile(role, K))
    return [(level, name) for level in equation.labels for name in labels], table


@dataclass(frozen=True, eq=False)
class Parameters:
    """A model's equations, and a row for each of their parameters θ. The reported ones come first.

    Attributes
    ----------
    sides : tuple
        The `RightSide` of each equation's formula, or None if it has only an intercept.
    labels : list
        As ``params`` shows them. A class's coefficient has the pair (class, column).
    equation, predictor, column, role : ndarray
        Each parameter's equation; its place among that one's linear predictors, or `ALL`; the
        column of X that it multiplies, or `CONSTANT`; and `SLOPE`, `INTERCEPT`, `CUT` or `SHAPE`.
    """

    equations: tuple[Equation, ...]
    sides: tuple[RightSide | None, ...]
    labels: list[Any]
    equation: Array
    predictor: Array
    column: Array
    role: Array

    @staticmethod
    def of(
        equations: tuple[Equation, ...], sides: Mapping[str, RightSide], names: Sequence[str]
    ) -> "Parameters":
        """Tabulate some equations, given their formulas by name and the names of X's columns."""
        own = (sides[MEAN], *(sides.get(equation.name) for equation in equations[1:]))
        if any(equation.labels for equation in equations[1:]):
            raise InputError("Only a family's first equation can have several linear predictors.")
        labels, tables = list[Any](), []
        for e, (equation, side) in enumerate(zip(equations, own, strict=True)):
            found, table = _entries(equation, side, names)
            if prefix := _prefix(equations, e):
                found = [prefix + label for label in found]
                for label in set(found) & set(labels):
                    raise FormulaError(f"Two coefficients are named {label!r}. Rename the column.")
            labels += found
            tables.append(table)
        owner = np.arange(len(equations)).repeat([table.shape[1] for table in tables])
        return Parameters(equations, own, labels, owner, *np.concatenate(tables, axis=1))

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Array) -> "Parameters":
        """Return the table of some of the parameters."""
        columns = ("equation", "predictor", "column", "role")
        own: dict[str, Any] = {name: getattr(self, name)[rows] for name in columns}
        return replace(self, labels=[self.labels[i] for i in rows.tolist()], **own)

    @cached_property
    def shapes(self) -> Array:
        """The positions of the parameters that are fitted with the others, but not reported."""
        return np.flatnonzero(self.role == SHAPE)

    @property
    def reported(self) -> "Parameters":
        """The table of the model with its shapes fixed, which is the one that users see."""
        return self._without_shapes if len(self.shapes) else self

    @cached_property
    def _without_shapes(self) -> "Parameters":
        E = sum(equation.reported for equation in self.equations)
        table = self.take(np.flatnonzero(self.role != SHAPE))
        return replace(table, equations=self.equations[:E], sides=self.sides[:E])

    @property
    def is_slope(self) -> Computed:
        """Marks the parameters that are not intercepts, cut points or shapes."""
        return self.role == SLOPE

    @cached_property
    def columns(self) -> Array:
        """The columns of X that have a coefficient. An intercept that cuts replace has none."""
        return np.unique(self.column[self.column != CONSTANT])

    def of_columns(self, columns: Any, equation: int = 0) -> Array:
        """Return the positions of the parameters that multiply some columns, in one equation."""
        return np.flatnonzero(np.isin(self.column, columns) & (self.equation == equation))

    def prefix(self, equation: int) -> str:
        """Return what stands before the names of an equation's terms and coefficients."""
        return _prefix(self.equations, equation)


def _prefix(equations: Sequence[Equation], e: int) -> str:
    return f"{equations[e].name}_" if e and equations[e].reported else ""
