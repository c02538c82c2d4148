"""The two ways to state a model, a formula or a matrix, behind one interface."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.data.columns import Column
from glmstats.data.design import Design
from glmstats.data.frame import ONES, Frame
from glmstats.data.table import Table
from glmstats.errors import DataError, FormulaError
from glmstats.families.base import BaseFamily
from glmstats.families.equation import Equation
from glmstats.formula import algebra
from glmstats.formula import response as responses
from glmstats.formula.encoders import (
    SPARSE,
    Encoder,
    FormulaEncoder,
    MatrixEncoder,
    matrix_table,
    stack_for,
)
from glmstats.formula.expressions import Expression
from glmstats.formula.factors import written_out
from glmstats.formula.response import Response
from glmstats.formula.scope import Scope
from glmstats.formula.structure import MEAN, Formula

Learned = tuple[Encoder, Design, Array | None, list[Warning]]
_FILLS_GAPS = re.compile(r"\b(fillna|isna|isnull|notna|notnull|isnan|nan_to_num)\(")


def _right(equation: Equation, given: Any) -> str:
    """Return the terms of a later equation's formula."""
    if not isinstance(given, str) or not given.lstrip().startswith("~"):
        raise FormulaError(f"{equation.name}= takes a formula such as '~ z', not {given!r}.")
    return algebra.sides(f"y {given}")[1]


def _bind(
    equation: Equation,
    right: str,
    scope: Scope,
    response: Sequence[Expression],
    named: Sequence[str],
) -> Formula[Expression]:
    """Parse the right side of one formula, and resolve its names."""
    parsed = algebra.parse(right)
    if parsed.has_dot:
        offsets = map(scope.bind, parsed.offsets)
        taken = {*named, *(name for e in (*response, *offsets) for name in e.columns)}
        parsed = algebra.parse(right, tuple(n for n in scope.table.names if n not in taken))
    if equation.cuts and not parsed.intercept:
        parsed = replace(parsed, terms=((), *parsed.terms))
    for code in parsed.removed:
        scope.bind(code)
    if len(response) == 1 and (response[0].code,) in parsed.terms:
        raise FormulaError(
            f"The response {response[0].name!r} is also a term. Remove it from one side."
        )
    codes = dict.fromkeys(code for term in parsed.terms for code in term)
    bound = {code: scope.bind(code, parsed.intercept) for code in codes}
    terms = tuple(tuple(bound[code] for code in term) for term in parsed.terms)
    return Formula(equation.name, terms, tuple(map(scope.bind, parsed.offsets)))


@dataclass(frozen=True)
class FormulaRecipe:
    """A formula whose names are resolved, but which has learned nothing from the rows."""

    formula: str
    name: str
    left: tuple[Expression, ...]
    formulas: tuple[Formula[Expression], ...]
    offsets: tuple[Expression, ...]  # the first equation's
    others: Mapping[str, str]  # the text of the later equations' formulas

    @staticmethod
    def bind(
        formula: str,
        scope: Scope,
        family: BaseFamily,
        named: Sequence[str],
        others: Mapping[str, Any] | None = None,
    ) -> "FormulaRecipe":
        """Parse a formula, and any ``others`` for later equations.

        ``named`` are columns with other roles, which ``.`` leaves out.
        """
        if not isinstance(formula, str):
            raise FormulaError(
                f"The formula must be text such as 'y ~ x', not {type(formula).__name__}. For "
                "arrays, use GLM(endog, exog)."
            )
        left, right = algebra.sides(formula)
        name = responses.name_of(left)
        response = tuple(map(scope.bind, responses.parts_of(left, family.takes_pairs)))
        first, *later = family.equations
        texts = [
            (first, right),
            *((e, _right(e, others[e.name])) for e in later if others and e.name in others),
        ]
        mean, *rest = (_bind(e, text, scope, response, named) for e, text in texts)
        formulas = (Formula(MEAN, mean.terms), *rest)
        return FormulaRecipe(formula, name, response, formulas, mean.offsets, dict(others or {}))

    @property
    def terms(self) -> list[tuple[Expression, ...]]:
        """The terms of all the formulas."""
        return [term for formula in self.formulas for term in formula.terms]

    @property
    def expressions(self) -> list[Expression]:
        return [*self.left, *FormulaEncoder.expressions(self.formulas, self.offsets)]

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(name for e in self.expressions for name in e.columns))

    @property
    def stack(self) -> Sequence[str]:
        return stack_for(self.terms)

    def refuse_gaps(self, gaps: Mapping[str, Array]) -> None:
        """Refuse a factor that means to handle missing values, since their rows go first."""
        for e in self.expressions:
            if not e.is_column and _FILLS_GAPS.search(e.code.text) and gaps.keys() & e.columns:
                raise FormulaError(
                    f"{e.name!r} would never see a missing value, because incomplete rows are "
                    "dropped first. Compute that column in the data before fitting."
                )

    def response(self, frame: Frame, repeats: Callable[[], Array | None] | None = None) -> Response:
        """Evaluate the left side, whose transforms count each row as ``repeats`` lists it."""
        left = self.left
        if repeats and any(not e.is_column for e in left) and (rows := repeats()) is not None:
            left = tuple(e.learn(written_out(e, frame, rows))[0] for e in left)
        return responses.evaluate(self.name, left, frame)

    def learn(self, frame: Frame, repeats: Callable[[], Array | None]) -> Learned:
        transformed = any(not e.is_column for e in self.expressions[len(self.left) :])
        learned = FormulaEncoder.learn(
            self.formulas, self.offsets, frame, repeats() if transformed else None
        )
        return *learned, learned[0].notes()


@dataclass(frozen=True)
class MatrixRecipe:
    """A response and a matrix, used as they are."""

    name: str
    left: tuple[str, ...]
    given: tuple[str, ...]
    named: bool
    stack: tuple[str, ...]
    formula: None = None
    others: Mapping[str, str] = field(default_factory=dict)

    @staticmethod
    def bind(
        endog: Any, exog: Any, family: BaseFamily
    ) -> tuple["MatrixRecipe", Table, dict[str, Column]]:
        """Read the response and the matrix."""
        table, given = matrix_table(exog)
        has_index = isinstance(endog, pd.Series | pd.DataFrame) and len(endog) == len(table)
        if has_index and not table.labelled:
            table.index, table.labelled = endog.index, True
        name, parts = getattr(endog, "name", None), [endog]
        if hasattr(endog, "columns"):
            names = endog.columns if isinstance(endog, pd.DataFrame) else Table(endog).names
            name, parts = ", ".join(map(str, names)), [endog[column] for column in names]
        elif np.ndim(endog) == 2:
            parts = list(np.asanyarray(endog).T)
        columns = {f"\0endog{i}": table.aligned(part, "endog") for i, part in enumerate(parts)}
        left, named = (
            tuple(columns),
            hasattr(exog, "columns") or isinstance(exog, Mapping | pd.Series),
        )
        for variable in table.names:
            columns[variable] = column = table[variable]
            if variable != SPARSE and not column.is_numeric:
                try:
                    column.numbers(variable)
                except DataError as error:
                    raise DataError(f"{error} To use it as a factor, fit with a formula.") from None
        stack = (*[ONES] * family.equations[0].cuts, *(v for v in table.names if v != SPARSE))
        return MatrixRecipe(str(name or "y"), left, tuple(given), named, stack), table, columns

    def refuse_gaps(self, gaps: Mapping[str, Array]) -> None:
        """Refuse nothing: a matrix has no factors."""

    def response(self, frame: Frame, repeats: object = None) -> Response:
        return Response(self.name, tuple(frame[name] for name in self.left))

    def learn(self, frame: Frame, repeats: Callable[[], Array | None]) -> Learned:
        return *MatrixEncoder.learn(self.given, self.named, self.stack, frame), []


Recipe = FormulaRecipe | MatrixRecipe
