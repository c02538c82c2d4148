"""The two ways to state a model, a formula or a matrix, behind one interface."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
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
from glmstats.formula import algebra as formulas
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

Learned = tuple[Encoder, Design, Array | None, list[Warning]]
_FILLS_GAPS = re.compile(r"\b(fillna|isna|isnull|notna|notnull|isnan|nan_to_num)\(")


@dataclass(frozen=True)
class FormulaRecipe:
    """A formula whose names are resolved, but which has learned nothing from the rows."""

    formula: str
    name: str
    left: tuple[Expression, ...]
    terms: tuple[tuple[Expression, ...], ...]
    offsets: tuple[Expression, ...]

    @staticmethod
    def bind(
        formula: str, scope: Scope, family: BaseFamily, named: Sequence[str]
    ) -> "FormulaRecipe":
        """Parse a formula. ``named`` are columns with other roles, which ``.`` leaves out."""
        if not isinstance(formula, str):
            raise FormulaError(
                f"The formula must be text such as 'y ~ x', not {type(formula).__name__}. For "
                "arrays, use GLM(endog, exog)."
            )
        left, right = formulas.sides(formula)
        name = responses.name_of(left)
        response = tuple(map(scope.bind, responses.parts_of(left, family.takes_pairs)))
        parsed = formulas.parse(right)
        if parsed.has_dot:
            offsets = map(scope.bind, parsed.offsets)
            taken = {*named, *(name for e in (*response, *offsets) for name in e.columns)}
            parsed = formulas.parse(right, tuple(n for n in scope.table.names if n not in taken))
        if family.needs_constant and not parsed.intercept:
            parsed = replace(parsed, terms=((), *parsed.terms))
        for code in parsed.removed:
            scope.bind(code)
        codes = dict.fromkeys(code for term in parsed.terms for code in term)
        bound = {code: scope.bind(code, parsed.intercept) for code in codes}
        terms = tuple(tuple(bound[code] for code in term) for term in parsed.terms)
        if len(response) == 1 and any(
            [e.code for e in term] == [response[0].code] for term in terms
        ):
            raise FormulaError(f"The response {name!r} is also a term. Remove it from one side.")
        return FormulaRecipe(formula, name, response, terms, tuple(map(scope.bind, parsed.offsets)))

    @property
    def expressions(self) -> list[Expression]:
        return [*self.left, *(e for term in self.terms for e in term), *self.offsets]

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
            self.terms, self.offsets, frame, repeats() if transformed else None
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
        columns = {f"\0endog{i}": table.beside(part, "endog") for i, part in enumerate(parts)}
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
        stack = (*[ONES] * family.needs_constant, *(v for v in table.names if v != SPARSE))
        return MatrixRecipe(str(name or "y"), left, tuple(given), named, stack), table, columns

    def refuse_gaps(self, gaps: Mapping[str, Array]) -> None:
        """Refuse nothing: a matrix has no factors."""

    def response(self, frame: Frame, repeats: object = None) -> Response:
        return Response(self.name, tuple(frame[name] for name in self.left))

    def learn(self, frame: Frame, repeats: Callable[[], Array | None]) -> Learned:
        return *MatrixEncoder.learn(self.given, self.named, self.stack, frame), []


Recipe = FormulaRecipe | MatrixRecipe
