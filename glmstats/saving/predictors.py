"""Save and restore an encoder: its factors, their levels and contrasts, and its variables."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from glmstats.data.columns import Column
from glmstats.formula.contrasts import Coding, Contrasts
from glmstats.formula.encoders import Encoder, FormulaEncoder, MatrixEncoder
from glmstats.formula.factors import Factor
from glmstats.formula.structure import MEAN, Formula
from glmstats.saving import budget, code, schema
from glmstats.saving.values import pack, pack_fields


def _write_factor(factor: Factor, context: dict[str, Any]) -> dict[str, Any]:
    factor.require_unchanged()
    own = factor.contrasts
    codings = own and [(c.matrix, list(c.labels), c.prefix) for c in (own.full, own.reduced)]
    return {
        "code": code.write(factor.expression, context),
        **pack_fields(
            factor, "levels", "fields", "spans_intercept", *["indicator"] * factor.indicator
        ),
        "contrasts": pack(codings),
    }


def _read_factor(data: schema.Factor, context: Mapping[str, Any]) -> Factor:
    contrasts = data.contrasts and Contrasts(*(Coding(*coding) for coding in data.contrasts))
    expression = code.read(data.code, context)
    return Factor(
        expression, data.levels, contrasts, data.fields, data.spans_intercept, data.indicator
    )


def _write_variable(column: Column) -> Any:
    """Of a variable's values, only an order of levels is kept, and a time zone."""
    instant = column.zone and pd.Timestamp("2000-01-01", tz="UTC").tz_convert(column.zone)
    return pack([column.kind, column.levels if column.ordered else None, column.width, instant])


def _read_variable(data: schema.Variable) -> Column:
    if data.kind == "time":
        empty = pd.DatetimeIndex([], tz=data.instant and data.instant.tz).array
    else:
        empty = np.empty(0, dtype=int if data.kind in ("text", "category") else float)
    return Column(empty, data.kind, data.order or (), data.order is not None, data.width)


def write(encoder: Encoder, context: dict[str, Any]) -> dict[str, Any]:
    """Return JSON for an encoder, and note in ``context`` what `load` must be handed."""
    variables = {name: _write_variable(column) for name, column in encoder.schema.items()}
    if isinstance(encoder, MatrixEncoder):
        matrix = pack_fields(encoder, "given", "named", "stack", "intercept")
        return {"variables": variables, "matrix": matrix}
    assert isinstance(encoder, FormulaEncoder)
    return {
        "variables": variables,
        "factors": [_write_factor(factor, context) for factor in encoder.factors],
        "offsets": [_write_factor(factor, context) for factor in encoder.offsets],
        "terms": [list(term) for term in encoder.formulas[0].terms],
    }


def read(data: schema.Predictors, context: Mapping[str, Any]) -> Encoder:
    """Rebuild an encoder."""
    variables = {name: _read_variable(variable) for name, variable in data.variables.items()}
    if data.matrix is not None:
        return MatrixEncoder(schema=variables, **msgspec.structs.asdict(data.matrix))
    budget.check_text([factor.code for factor in (*data.factors, *data.offsets)])
    factors, offsets = (
        tuple(_read_factor(factor, context) for factor in own)
        for own in (data.factors, data.offsets)
    )
    budget.check_factors(factors + offsets)
    budget.check_terms(data.terms, factors)
    return FormulaEncoder(factors, (Formula(MEAN, data.terms),), offsets, variables)
