"""A factor of a formula with what it learned from the data: its levels or its columns."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from formulaic.materializers import FactorValues

from glmstats.arrays import Array
from glmstats.data import limits
from glmstats.data.columns import Column
from glmstats.data.frame import Frame
from glmstats.data.labels import not_levels, places, refuse_measurement
from glmstats.data.reading import read
from glmstats.errors import DataError, FormulaError
from glmstats.formula.algebra import is_offset
from glmstats.formula.contrasts import Contrasts, contrasts_for
from glmstats.formula.expressions import Expression
from glmstats.formula.functions import Levels
from glmstats.formula.program import Reach
from glmstats.formula.witnesses import Witnesses

Value = Column | dict[str, Array]
_MOST_REPEATS = 2 * 10**7


def not_rowwise(name: str, consequence: str) -> FormulaError:
    """Return the error for a factor whose value in a row depends on the batch that it is in."""
    return FormulaError(
        f"{name!r} gives a row a value that depends on the other rows, so {consequence}. Use "
        "center(), scale(), poly(), a spline or fixed numbers, or compute the column beforehand."
    )


@dataclass(frozen=True)
class Factor:
    """A categorical factor, which has ``levels``, or a numeric one.

    Attributes
    ----------
    contrasts : Contrasts, optional
        None stands for treatment contrasts with the first level as the reference.
    fields : tuple of str, optional
        The labels of a numeric factor's columns, if it is a matrix such as a spline basis.
    spans_intercept : bool
        Whether the columns add up to a constant, so that one may have to go.
    indicator : bool
        Whether it is False or True. As one column it then has the factor's own name.
    witnesses : Witnesses, optional
        By which to notice that a function of the user's has changed.
    """

    expression: Expression
    levels: tuple[Any, ...] | None = None
    contrasts: Contrasts | None = None
    fields: tuple[str, ...] | None = None
    spans_intercept: bool = False
    indicator: bool = False
    witnesses: Witnesses | None = None

    @property
    def name(self) -> str:
        return self.expression.name

    def evaluate(self, frame: Frame, strict: bool = True) -> Any:
        """Return level codes, or a list of numeric columns. An unseen level is an error, or −1."""
        if not self.expression.rowwise:
            raise not_rowwise(self.name, "it cannot be applied to new or changed rows")
        self.require_unchanged()
        return self.values(frame, strict)

    def require_unchanged(self) -> None:
        """Refuse a function of the user's that is no longer the one that was fitted."""
        if self.witnesses and not self.witnesses.confirm(partial(self.values, strict=False)):
            raise FormulaError(
                f"{self.name!r} no longer gives the fitted rows the values that it gave them in "
                "the fit. A function in it has changed, or a variable that the function reads. "
                "Restore that, or fit again; a constant passed as an argument is kept with the fit."
            )

    def values(self, frame: Frame, strict: bool) -> Any:
        """Evaluate the factor, without asking whether these rows may be taken by themselves."""
        return self.encode(normalise(self.expression(frame), self.expression, frame), strict)

    def encode(self, value: Value, strict: bool) -> Any:
        if (tuple(value) if isinstance(value, dict) else None) != self.fields:
            raise FormulaError(f"{self.name!r} gives these rows other columns than in the fit.")
        if isinstance(value, dict):
            return list(value.values())
        if self.levels is None:
            return [value.numbers(self.name)]
        if self.indicator and value.kind == "boolean" and not np.isnan(value.values.sum()):
            return value.values.astype(np.int8)
        value = value if value.is_labelled else value.labels()
        codes = value.with_levels(self.levels).values
        if strict and codes.min(initial=0) < 0:
            if strays := value.take(codes < 0).labels().levels:
                raise not_levels(self.name, strays, self.levels)
            raise DataError(
                f"{self.name!r} gives no level for {(codes < 0).sum():,} rows whose inputs "
                "are present. Make it cover their whole range."
            )
        return codes


def normalise(value: Any, expression: Expression, frame: Frame) -> Value:
    """Turn whatever a factor returned into one column, or into labelled numeric columns."""
    if isinstance(value, Column):
        return value
    if isinstance(value, Levels):
        return _as_levels(value, expression, frame)
    name, labels = expression.name, None
    if isinstance(value, FactorValues):
        labels, value = value.__formulaic_metadata__.column_names, value.__wrapped__
    if isinstance(value, np.ndarray) and value.ndim == 2 and len(value) == frame.size:
        value = dict(zip(labels or range(value.shape[1]), value.T, strict=True))
    if isinstance(value, dict | pd.DataFrame) and len(value.keys()):
        return {str(k): _one_column(v, name, frame).numbers(name) for k, v in value.items()}
    return _one_column(value, name, frame)


def _as_levels(asked: Levels, expression: Expression, frame: Frame) -> Column:
    column = normalise(asked.values, expression, frame)
    if isinstance(column, dict):
        raise FormulaError(f"{expression.name!r} must be given one column, not {len(column)}.")
    whole = all(frame[v].kind != "real" for v in expression.columns)
    if column.kind == "real" and whole and not np.any(column.values % 1):
        column = replace(column, kind="integer")
    column = replace(column, kind="category") if column.is_labelled else column.labels()
    if asked.labels is None or asked.levels is None:
        return column
    relabelled = replace(column.with_levels(tuple(asked.levels)), levels=tuple(asked.labels))
    return relabelled.with_levels(tuple(dict.fromkeys(asked.labels)))


def _one_column(value: Any, name: str, frame: Frame) -> Column:
    if isinstance(value, pd.Series) and not value.index.is_monotonic_increasing:
        value = value.sort_index()  # the inputs were labelled by position
    is_flat = hasattr(value, "__array__") and np.ndim(value) == 1
    if isinstance(value, list):
        is_flat = not any(map(pd.api.types.is_list_like, value))
    if not is_flat or len(value) != frame.size:
        raise FormulaError(f"{name!r} must give one value for each of {frame.size:,} rows.")
    return read(value, name)


def listed_levels(asked: Levels, present: tuple[Any, ...], name: str) -> tuple[Any, ...]:
    """Return the levels in the order that ``levels=`` gives, which must name all that occur."""
    if asked.levels is None:
        return present
    if len(set(asked.levels)) < len(asked.levels):
        raise FormulaError(f"{name!r} lists a level twice.")
    listed = list(dict.fromkeys(asked.labels or asked.levels))
    found = places(present, listed)
    if strays := [level for level, place in zip(present, found, strict=True) if place < 0]:
        raise not_levels(name, strays, listed, "List every level that occurs, or use subset=.")
    own = dict(zip(found, present, strict=True))
    # A number keeps the spelling that it was listed with, as 4 or as 4.0.
    return tuple(own[i] if own.get(i, label) != label else label for i, label in enumerate(listed))


def describe(expression: Expression, raw: Any, value: Value) -> Factor:
    """Return the factor that gave ``raw``, whose normal form ``value`` holds all of its levels."""
    name = expression.name
    if isinstance(value, dict):
        spans = isinstance(raw, FactorValues) and raw.__formulaic_metadata__.spans_intercept
        return Factor(expression, fields=tuple(value), spans_intercept=spans)
    if value.kind == "boolean" and not is_offset(expression.code):
        return Factor(expression, (False, True), spans_intercept=True, indicator=True)
    if not value.is_labelled:
        return Factor(expression)
    value = value.labels()
    if value.kind == "text":
        refuse_measurement(value.levels, name)
    asked, present = raw if isinstance(raw, Levels) else Levels(None), set(value.levels)
    levels = tuple(level for level in listed_levels(asked, value.levels, name) if level in present)
    # Any other number of levels is refused once the terms are laid out.
    coded = asked.contrasts is not None and 1 < len(levels) <= limits.COEFFICIENTS + 1
    contrasts = contrasts_for(asked.contrasts, levels, name) if coded else None
    return Factor(expression, levels, contrasts, spans_intercept=True)


def take(value: Value, rows: Array) -> Value:
    """Select rows of a factor's value."""
    return value.take(rows) if isinstance(value, Column) else {k: v[rows] for k, v in value.items()}


def repeats(frame: Frame) -> Array | None:
    """List the rows as their frequencies repeat them; huge ones are scaled down."""
    if (f := frame.role("freq_weights")) is None:
        return None
    most = max(_MOST_REPEATS, 2 * len(f))
    return np.repeat(np.arange(len(f)), np.ceil(f * min(1, most / f.sum())).astype(int))


def learn(expression: Expression, frame: Frame) -> tuple[Factor, Array]:
    """Learn a factor from the fitted rows, and return it with its values.

    Knots, centres and orthogonal polynomials are those of the table written out in full, with
    each row as often as its frequency.
    """
    expression, raw = expression.learn(frame)
    if (expression.state or expression.reach > Reach.ROW) and (rows := repeats(frame)) is not None:
        full = frame.only(expression.columns).take(rows)
        expression, repeated = expression.learn(full)
        value = take(
            normalise(repeated, expression, full), np.flatnonzero(np.diff(rows, prepend=-1))
        )
    else:
        value = normalise(raw, expression, frame)
    factor = describe(expression, raw, value)
    values = factor.encode(value, strict=True)
    if expression.reach is not Reach.UNKNOWN:
        return factor, values
    witnesses = Witnesses.of(frame.only(expression.columns), values)
    if witnesses.confirm_apart(partial(factor.values, strict=False)):
        return replace(factor, witnesses=witnesses), values
    return replace(factor, expression=replace(expression, probed=False)), values
