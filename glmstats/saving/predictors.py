"""Save and restore an encoder: its factors, their levels and contrasts, and its variables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms.contrasts import Contrasts
from scipy import sparse as sp

from glmstats.data.columns import Column
from glmstats.data.encoders import Encoder, FormulaEncoder, MatrixEncoder
from glmstats.data.factors import Factor
from glmstats.saving import code
from glmstats.saving.values import pack, pack_fields, unpack, unpack_fields

_MATRIX = ("given", "named", "stack", "intercept")
_FACTOR = ("levels", "fields", "spans_intercept")


@dataclass(frozen=True)
class Coding:
    """Contrasts as the numbers and names that they gave, at full and at reduced rank."""

    variants: Sequence[tuple[Any, list[str], str]]

    def get_coding_matrix(
        self, levels: Any, reduced_rank: bool = True, sparse: bool = False
    ) -> Any:
        matrix, names, _ = self.variants[reduced_rank]
        return matrix if sparse else pd.DataFrame(matrix.toarray(), levels, names)

    def get_coding_column_names(self, levels: Any, reduced_rank: bool = True) -> list[str]:
        return self.variants[reduced_rank][1]

    def get_factor_format(self, levels: Any, reduced_rank: bool = True) -> str:
        prefix = self.variants[reduced_rank][2].replace("{", "{{").replace("}", "}}")
        return f"{{name}}[{prefix}{{field}}]"


def _coding(contrasts: Contrasts, levels: list[Any], reduced: bool) -> tuple[Any, list[str], str]:
    matrix = sp.csr_array(contrasts.get_coding_matrix(levels, reduced, sparse=True), dtype=float)
    names = [f"{name}" for name in contrasts.get_coding_column_names(levels, reduced)]
    return (
        matrix,
        names,
        contrasts.get_factor_format(levels, reduced).format(name="", field="")[1:-1],
    )


def _write_factor(factor: Factor) -> dict[str, Any]:
    coding = factor.contrasts and [
        _coding(factor.contrasts, list(factor.levels or ()), reduced) for reduced in (False, True)
    ]
    return {
        "code": code.write(factor.expression),
        **pack_fields(factor, *_FACTOR),
        "contrasts": pack(coding),
    }


def _read_factor(data: Mapping[str, Any], context: Mapping[str, Any]) -> Factor:
    contrasts = data["contrasts"] and Coding(unpack(data["contrasts"]))
    return Factor(
        code.read(data["code"], context), contrasts=contrasts, **unpack_fields(data, *_FACTOR)
    )


def _read_variable(kind: Any, order: tuple[Any, ...] | None) -> Column:
    empty = pd.array([], "datetime64[ns]") if kind == "time" else np.empty(0)
    labelled = kind in ("text", "category")
    return Column(
        np.empty(0, dtype=int) if labelled else empty, kind, order or (), order is not None
    )


def write(encoder: Encoder) -> dict[str, Any]:
    """Return JSON for an encoder. Of a variable's values, only an order of levels is kept."""
    variables = {
        name: [column.kind, pack(column.levels if column.ordered else None)]
        for name, column in encoder.schema.items()
    }
    if isinstance(encoder, MatrixEncoder):
        return {"variables": variables, "matrix": pack_fields(encoder, *_MATRIX)}
    assert isinstance(encoder, FormulaEncoder)
    return {
        "variables": variables,
        "factors": [_write_factor(factor) for factor in encoder.factors],
        "offsets": [_write_factor(factor) for factor in encoder.offsets],
        "terms": [list(term) for term in encoder.crossings],
    }


def read(data: Mapping[str, Any], context: Mapping[str, Any]) -> Encoder:
    """Rebuild an encoder."""
    schema = {name: _read_variable(*unpack(v)) for name, v in data["variables"].items()}
    if "matrix" in data:
        return MatrixEncoder(schema=schema, **unpack_fields(data["matrix"], *_MATRIX))
    factors, offsets = (
        tuple(_read_factor(factor, context) for factor in data[key])
        for key in ("factors", "offsets")
    )
    return FormulaEncoder(factors, tuple(map(tuple, data["terms"])), offsets, schema)
