"""The two ways to state a model, a formula or a matrix, behind one interface."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import starmap
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.data.columns import Column
from glmstats.data.design import Design
from glmstats.data.frame import ONES, SPARSE, Frame
from glmstats.data.table import DataTable
from glmstats.errors import DataError, FormulaError
from glmstats.families.base import BaseFamily
from glmstats.families.equation import Equation
from glmstats.formula import algebra, factors
from glmstats.formula import response as responses
from glmstats.formula.encoders import (
    Encoder,
    FormulaEncoder,
    MatrixEncoder,
    distinct_factors,
    matrix_table,
    stack_for,
)
from glmstats.formula.expressions import Expression
from glmstats.formula.response import Response
from glmstats.formula.scope import Scope
from glmstats.formula.structure import MEAN, Formula

_FILLS_GAPS = re.compile(r"\b(fillna|isna|isnull|notna|notnull|isnan|nan_to_num)\(")


def _right(name: str, given: Any) -> str:
    """Return the terms of a later equation's formula."""
    if not isinstance(given, str) or not given.lstrip().startswith("~"):
        raise FormulaError(f"{name}= takes a formula such as '~ z', not {given!r}.")
    return algebra.sides(f"y {given}")[1]


def _parse(rights: Sequence[str], scope: Scope, taken: set[str]) -> list[algebra.Expansion]:
    """Parse right sides. In each, ``.`` leaves out the ``taken`` columns and all the offsets'."""
    parsed = [algebra.parse(right) for right in rights]
    if not any(own.has_dot for own in parsed):
        return parsed
    taken = taken | {v for own in parsed for code in own.offsets for v in scope.bind(code).columns}
    others = tuple(name for name in scope.table.names if name not in taken)
    return [algebra.parse(right, others) for right in rights]


def _bind(
    equation: Equation, parsed: algebra.Expansion, scope: Scope, response: Sequence[Expression]
) -> Formula[Expression]:
    """Resolve the names in the right side of one formula."""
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
    endog: ClassVar[Mapping[str, Column]] = {}  # the response is made from the variables
    named = True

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
        texts = {e.name: others[e.name] for e in later if others and e.name in others}
        equations = [first, *(e for e in later if e.name in texts)]
        taken = {*named, *(column for e in response for column in e.columns)}
        parsed = _parse([right, *starmap(_right, texts.items())], scope, taken)
        mean, *rest = (_bind(*own, scope, response) for own in zip(equations, parsed, strict=True))
        formulas = (Formula(MEAN, mean.terms), *rest)
        return FormulaRecipe(formula, name, response, formulas, mean.offsets, texts)

    @property
    def terms(self) -> list[tuple[Expression, ...]]:
        """The terms of all the formulas."""
        return [term for formula in self.formulas for term in formula.terms]

    @property
    def right(self) -> list[Expression]:
        """What the encoder must learn: each distinct factor, and then the offsets."""
        return [*distinct_factors(self.formulas), *self.offsets]

    @property
    def expressions(self) -> list[Expression]:
        return [*self.left, *self.right]

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(name for e in self.expressions for name in e.columns))

    @property
    def stack(self) -> Sequence[str]:
        return stack_for(self.terms)

    def refuse_gaps(self, gaps: set[str]) -> None:
        """Refuse a factor that means to handle missing values, since their rows go first."""
        for e in self.expressions:
            if not e.is_column and _FILLS_GAPS.search(e.code.text) and gaps.intersection(e.columns):
                raise FormulaError(
                    f"{e.name!r} would never see a missing value, because incomplete rows are "
                    "dropped first. Compute that column in the data before fitting."
                )

    def response(self, frame: Frame, weighted: bool = False) -> Response:
        """Evaluate the left side. If ``weighted``, its transforms count the rows' frequencies."""
        left = self.left
        if weighted and not all(e.is_column for e in left):
            rows = factors.repeats(frame)
            left = tuple(e.learn(frame.only(e.columns).take(rows))[0] for e in left)  # type: ignore[arg-type]
        return responses.evaluate(self.name, left, frame)

    def learn(self, frame: Frame) -> tuple[Encoder, Design, Array | None]:
        """Learn levels and transforms from all the rows, and encode those."""
        learned = [factors.learn(e, frame) for e in self.right]
        encoder = FormulaEncoder.of(self.formulas, [factor for factor, _ in learned], frame)
        return encoder, *encoder.design([value for _, value in learned], frame, frame.size)


@dataclass(frozen=True)
class MatrixRecipe:
    """A response and a matrix, used as they are. ``endog`` holds each column of the response."""

    name: str
    endog: Mapping[str, Column]
    columns: Mapping[str, Column]
    given: tuple[str, ...]
    named: bool
    stack: tuple[str, ...]
    formula: None = None
    others: Mapping[str, str] = field(default_factory=dict)

    @staticmethod
    def bind(endog: Any, exog: Any, family: BaseFamily) -> tuple["MatrixRecipe", DataTable]:
        """Read the response and the matrix."""
        table, given = matrix_table(exog)
        has_index = isinstance(endog, pd.Series | pd.DataFrame) and len(endog) == len(table)
        if has_index and not table.labelled:
            table.index, table.labelled = endog.index, True
        name, parts = getattr(endog, "name", None), [endog]
        if hasattr(endog, "columns"):
            names = endog.columns if isinstance(endog, pd.DataFrame) else DataTable(endog).names
            name, parts = ", ".join(map(str, names)), [endog[column] for column in names]
        elif np.ndim(endog) == 2:
            parts = list(np.asanyarray(endog).T)
        response = {f"endog {i}": table.aligned(part, "endog") for i, part in enumerate(parts)}
        named = hasattr(exog, "columns") or isinstance(exog, Mapping | pd.Series)
        columns = {variable: table[variable] for variable in table.names}
        for variable, column in columns.items():
            if variable != SPARSE and not column.is_numeric:
                try:
                    column.numbers(variable)
                except DataError as error:
                    raise DataError(f"{error} To use it as a factor, fit with a formula.") from None
        stack = (*[ONES] * family.equations[0].cuts, *(v for v in table.names if v != SPARSE))
        return MatrixRecipe(str(name or "y"), response, columns, tuple(given), named, stack), table

    @property
    def variables(self) -> list[str]:
        return list(self.columns)

    def refuse_gaps(self, gaps: set[str]) -> None:
        """Refuse nothing: a matrix has no factors."""

    def response(self, frame: Frame, weighted: bool = False) -> Response:
        return Response(self.name, tuple(frame.roles[part] for part in self.endog))

    def learn(self, frame: Frame) -> tuple[Encoder, Design, None]:
        return *MatrixEncoder.learn(self.given, self.named, self.stack, frame), None


Recipe = FormulaRecipe | MatrixRecipe
