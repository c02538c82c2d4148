"""An encoder in a file: its variables, its factors and each equation's terms."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from msgspec import Meta
from msgspec.structs import asdict
from scipy import sparse

from glmstats.data import limits
from glmstats.data.columns import Column, Kind
from glmstats.data.frame import ONES, SPARSE
from glmstats.formula.contrasts import Coding, Contrasts
from glmstats.formula.encoders import Encoder, FormulaEncoder, MatrixEncoder
from glmstats.formula.factors import Factor
from glmstats.formula.structure import MEAN, Formula
from glmstats.model.specification import Specification
from glmstats.saving import budget
from glmstats.saving.saved_code import SavedCode, write_code
from glmstats.saving.schema import (
    Position,
    Record,
    SomeWords,
    Text,
    Word,
    Words,
    is_array,
    require,
    require_labels,
)
from glmstats.saving.values import MOST, Section


class SavedVariable(Record, array_like=True):
    """A variable's kind, any order of its levels, its floats' bytes and an instant in its zone."""

    kind: Kind
    order: tuple[Any, ...] | None
    width: Literal[2, 4, 8, 16]
    instant: pd.Timestamp | None = None

    def restored(self) -> Column:
        require_labels(self.order)
        if self.kind == "time":
            empty = pd.DatetimeIndex([], tz=self.instant and self.instant.tz).array
        else:
            empty = np.empty(0, dtype=int if self.kind in ("text", "category") else float)
        return Column(empty, self.kind, self.order or (), self.order is not None, self.width)


class SavedFactor(Record):
    """A factor, with its levels and its full and reduced codings, or with its columns."""

    code: SavedCode
    spans_intercept: bool
    indicator: bool = False
    levels: Annotated[tuple[Any, ...], Meta(max_length=limits.COEFFICIENTS + 1)] | None = None
    contrasts: tuple[tuple[Any, SomeWords, Word], tuple[Any, SomeWords, Word]] | None = None
    fields: SomeWords | None = None

    def restored(self, context: Mapping[str, Any]) -> Factor:
        require_labels(self.levels)
        require(self.levels is None or self.fields is None, "a factor has levels and columns")
        spans = self.levels is not None or (self.spans_intercept and self.fields is not None)
        require(spans == self.spans_intercept, "a factor's levels do not span the intercept")
        plain = self.levels == (False, True) and self.contrasts is None
        require(plain or not self.indicator, "an indicator is not False and True")
        for matrix, labels, _ in self.contrasts or ():
            fits = is_array(matrix, len(self.levels or ()), len(labels))
            require(fits and sparse.issparse(matrix), "contrasts do not fit their levels")
        contrasts = self.contrasts and Contrasts(*(Coding(*coding) for coding in self.contrasts))
        expression = self.code.restored(context)
        return Factor(expression, self.levels, contrasts, self.fields, spans, self.indicator)


class SavedMatrix(Record):
    """The columns of a model that was fitted to a matrix."""

    given: SomeWords
    named: bool
    stack: Words
    intercept: tuple[Position, float] | None = None

    def restored(self, variables: dict[str, Column]) -> MatrixEncoder:
        known, stacked = [*[ONES] * (ONES in self.stack), *self.given], set(self.stack)
        require(len(set(known)) == len(known), "two columns have one name")
        require([name for name in known if name in stacked] == [*self.stack], "a column is unknown")
        require(not self.intercept or self.intercept[0] < len(known), "the intercept is no column")
        read = {*self.stack, *[SPARSE] * (len(stacked) < len(known))} - {ONES}
        require(read == variables.keys(), "the variables are not those that are read")
        return MatrixEncoder(schema=variables, **asdict(self))


class SavedEquation(Record):
    """One part of the model. Its terms and offsets are given by places among the factors."""

    name: Word
    formula: Text | None = None
    terms: Annotated[tuple[tuple[Position, ...], ...], Meta(max_length=limits.TERMS + 1)] = ()
    offsets: tuple[Position, ...] = ()

    def __post_init__(self) -> None:
        require(self.formula or not (self.terms or self.offsets), "it has terms but no formula")
        require(all(len(set(term)) == len(term) for term in self.terms), "a term repeats a factor")
        require(len(set(map(frozenset, self.terms))) == len(self.terms), "a term is repeated")


class SavedPredictors(Record):
    """The variables, and either the factors of all the formulas or the columns of a matrix."""

    variables: dict[Word, SavedVariable]
    factors: Annotated[tuple[SavedFactor, ...], Meta(max_length=MOST)] = ()
    matrix: SavedMatrix | None = None

    def restored(self, equations: Sequence[SavedEquation], context: Mapping[str, Any]) -> Encoder:
        variables = {name: variable.restored() for name, variable in self.variables.items()}
        for name, variable in variables.items():
            require((variable.kind == "sparse") == (name == SPARSE), "a variable is of no kind")
        formulas = [Formula(e.name, e.terms, e.offsets) for e in equations if e.formula is not None]
        if self.matrix is not None:
            require(not (self.factors or formulas), "a matrix has terms")
            return self.matrix.restored(variables)
        read = {name for factor in self.factors for name in factor.code.columns}
        require(not any("\0" in name for name in read), "a variable's name is not valid")
        require(read == variables.keys(), "the variables are not those that are read")
        # The first equation's offsets come last, and the encoder holds them apart.
        (_, terms, offsets), k = formulas[0], len(self.factors) - len(formulas[0].offsets)
        formulas[0] = Formula(formulas[0].equation, terms)
        used = {f for own in formulas for term in (*own.terms, own.offsets) for f in term}
        require([*sorted(used), *offsets] == [*range(len(self.factors))], "a factor has no term")
        budget.check_text([factor.code.unparsed for factor in self.factors])
        factors = tuple(factor.restored(context) for factor in self.factors)
        budget.check_factors(factors)
        budget.check_terms([term for own in formulas for term in own.terms], factors)
        return FormulaEncoder(factors[:k], tuple(formulas), factors[k:], variables)


def _write_variable(column: Column) -> list[Any]:
    instant = column.zone and pd.Timestamp("2000-01-01", tz="UTC").tz_convert(column.zone)
    return [column.kind, column.levels if column.ordered else None, column.width, instant]


def _write_factor(factor: Factor, context: dict[str, Any]) -> Section:
    factor.require_unchanged()
    own = factor.contrasts
    codings = own and [[c.matrix, list(c.labels), c.prefix] for c in (own.full, own.reduced)]
    return SavedFactor.of(factor, code=write_code(factor.expression, context), contrasts=codings)


def write_predictors(spec: Specification, context: dict[str, Any]) -> tuple[Section, list[Section]]:
    """Return the predictors and the equations, and note in ``context`` what must be handed."""
    encoder, texts = spec.encoder, {MEAN: spec.formula, **spec.formulas}
    names = [MEAN, *(equation.name for equation in spec.reported.equations[1:])]
    equations = {name: Section(name=name, formula=texts.get(name)) for name in names}
    variables = {name: _write_variable(column) for name, column in encoder.schema.items()}
    if spec.formula is None:
        return Section(variables=variables, matrix=SavedMatrix.of(encoder)), [*equations.values()]
    factors = [_write_factor(factor, context) for factor in encoder.factors + encoder.offsets]
    for name, terms, offsets in encoder.formulas:
        equations[name].update(terms=list(map(list, terms)), offsets=list(offsets))
    equations[MEAN]["offsets"] = range(len(encoder.factors), len(factors))
    return Section(variables=variables, factors=factors), [*equations.values()]
