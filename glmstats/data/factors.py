"""A factor of a formula with what it learned from the data: its levels or its columns."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from formulaic.materializers import FactorValues
from formulaic.transforms.contrasts import Contrasts, CustomContrasts

from glmstats.arrays import Array
from glmstats.data.columns import Column, read_column, refuse_measurement
from glmstats.data.expressions import Expression
from glmstats.data.frame import Frame
from glmstats.data.transforms import Levels
from glmstats.errors import DataError, FormulaError, InputError, listing


@dataclass(frozen=True)
class Factor:
    """A categorical factor, which has ``levels``, or a numeric one.

    Attributes
    ----------
    contrasts : formulaic Contrasts, optional
        None stands for treatment contrasts with the first level as the reference.
    fields : tuple of str, optional
        The labels of a numeric factor's columns, if it is a matrix such as a spline basis.
    spans_intercept : bool
        Whether the columns add up to a constant, so that one may have to go.
    """

    expression: Expression
    levels: tuple[Any, ...] | None = None
    contrasts: Contrasts | None = None
    fields: tuple[str, ...] | None = None
    spans_intercept: bool = False

    @property
    def name(self) -> str:
        return self.expression.name

    def evaluate(self, frame: Frame, strict: bool = True) -> Array:
        """Return level codes, or a list of numeric columns. An unseen level is an error, or −1."""
        return self._encode(normalise(self.expression(frame), self.expression, frame), strict)

    def _encode(self, value: Column | dict[str, Array], strict: bool) -> Array:
        if isinstance(value, dict):
            return list(value.values())
        if self.levels is None:
            return [value.numbers(self.name)]
        value = value if value.is_labelled else value.labels()
        codes = value.with_levels(self.levels).values
        if strict and codes.min(initial=0) < 0:
            strays = value.take(codes < 0).labels().levels
            if not strays:
                raise DataError(
                    f"{self.name!r} gives no level for {(codes < 0).sum():,} rows whose inputs "
                    "are present. Make it cover their whole range."
                )
            raise DataError(
                f"{self.name!r} holds {', '.join(map(repr, strays[:5]))}, but the model's levels "
                f"are {listing(self.levels)}. Recode those rows, or set them to NaN."
            )
        return codes


def normalise(value: Any, expression: Expression, frame: Frame) -> Column | dict[str, Array]:
    """Turn whatever a factor returned into one column, or into labelled numeric columns."""
    if isinstance(value, Column):
        return value
    name = expression.name
    if isinstance(value, Levels):
        column = normalise(value.values, expression, frame)
        if isinstance(column, dict):
            raise FormulaError(f"{name!r} must be given one column, not {len(column)}.")
        whole = all(frame[v].kind != "real" for v in expression.columns)
        if column.kind == "real" and whole and not np.any(column.values % 1):
            column = replace(column, kind="integer")
        return replace(column, kind="category") if column.is_labelled else column.labels()
    labels = None
    if isinstance(value, FactorValues):
        labels, value = value.__formulaic_metadata__.column_names, value.__wrapped__
    if isinstance(value, np.ndarray) and value.ndim == 2:
        value = dict(zip(labels or range(value.shape[1]), value.T, strict=True))
    if isinstance(value, dict | pd.DataFrame):
        return {str(k): _one_column(v, name, frame).numbers(name) for k, v in value.items()}
    return _one_column(value, name, frame)


def _one_column(value: Any, name: str, frame: Frame) -> Column:
    if isinstance(value, pd.Series) and not value.index.is_monotonic_increasing:
        value = value.sort_index()  # the inputs were labelled by position
    column = read_column(value, name) if np.ndim(value) else None
    if column is None or len(column.values) != frame.size:
        raise FormulaError(f"{name!r} must give one value for each of {frame.size:,} rows.")
    return column


def _contrasts(given: Any) -> Contrasts | None:
    given = given() if isinstance(given, type) else given
    return given if given is None or isinstance(given, Contrasts) else CustomContrasts(given)


def is_rowwise(factor: Factor, values: Array, frame: Frame) -> bool:
    """Test that some rows, the extreme ones among them, get the same values alone."""
    values = np.atleast_2d(values)
    picks = {0, frame.size // 2, frame.size - 1, int(values[0].argmin()), int(values[0].argmax())}
    batches: list[Any] = [
        *([row] for row in picks),
        np.arange(frame.size)[:: -max(2, frame.size // 50)],
    ]
    try:
        return all(
            np.allclose(
                np.atleast_2d(factor.evaluate(frame.take(np.array(rows)), strict=False)),
                values[:, rows],
                rtol=1e-10,
                atol=1e-13 * np.abs(values).mean(),
            )
            for rows in batches
        )
    except (InputError, ValueError):
        return False


def describe(expression: Expression, raw: Any, value: Column | dict[str, Array]) -> Factor:
    """Return the factor that gave ``raw``, whose normal form ``value`` holds all of its levels."""
    if isinstance(value, dict):
        spans = isinstance(raw, FactorValues) and raw.__formulaic_metadata__.spans_intercept
        return Factor(expression, fields=tuple(value), spans_intercept=spans)
    if not value.is_labelled:
        return Factor(expression)
    value = value.labels()
    if value.kind == "text":
        refuse_measurement(value, expression.name)
    asked = raw if isinstance(raw, Levels) else Levels(None)
    levels, present = value.levels, set(value.levels)
    if asked.levels is not None:
        levels = tuple(level for level in asked.levels if level in present)
    return Factor(expression, levels, _contrasts(asked.contrasts), spans_intercept=True)


def written_out(expression: Expression, frame: Frame, repeats: Array) -> Frame:
    """Return a factor's columns, with the rows as their frequencies repeat them."""
    return Frame({v: frame[v].take(repeats) for v in expression.columns}, len(repeats))


def learn(expression: Expression, frame: Frame, repeats: Array | None) -> tuple[Factor, Array]:
    """Learn a factor from the fitted rows, and return it with its values.

    ``repeats`` lists the rows as their frequencies repeat them, so that knots, centres and
    orthogonal polynomials are those of the table written out in full.
    """
    expression, raw, doubtful = expression.learn(frame)
    if repeats is not None and (expression.state or doubtful):
        full = written_out(expression, frame, repeats)
        expression, repeated, _ = expression.learn(full)
        first = np.flatnonzero(np.diff(repeats, prepend=-1))
        value = normalise(repeated, expression, full)
        value = (
            value.take(first)
            if isinstance(value, Column)
            else {k: v[first] for k, v in value.items()}
        )
    else:
        value = normalise(raw, expression, frame)
    factor = describe(expression, raw, value)
    values = factor._encode(value, strict=True)
    if doubtful and not is_rowwise(factor, values, frame):
        factor = replace(factor, expression=replace(expression, rowwise=False))
    return factor, values
