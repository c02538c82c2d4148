"""Encode new rows as the fitted ones were."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.data.columns import ALWAYS_WIDENED, REAL, Column
from glmstats.data.frame import Frame, gaps_in, require_finite, snapshot
from glmstats.data.labels import not_levels, places
from glmstats.data.sources import Block
from glmstats.data.table import DataTable
from glmstats.errors import DataError
from glmstats.formula.encoders import Encoder


def _as_dates(column: Column, like: Column, name: str) -> Column:
    """Read dates on the clock of the fitted ones, since an hour or a day depends on the zone."""
    if like.zone is None or column.zone == like.zone:
        return column
    if column.zone is None:
        raise DataError(
            f"{name!r} has no time zone, but was fitted in {like.zone}. Give it one, with "
            ".dt.tz_localize()."
        )
    return column.holding(pd.array(column.values).tz_convert(like.zone))


def conform(column: Column, like: Column, name: str, levelled: bool) -> Column:
    """Give a new column the kind that it had in the fit, or say why it cannot have it."""
    column = _of_kind(column, like, name, levelled)
    # A number compares in the shorter of its two types, so that it means what it meant in the fit.
    width = like.width if like.width == ALWAYS_WIDENED else min(like.width, column.width)
    return replace(column, width=width) if column.is_numeric and width != column.width else column


def _of_kind(column: Column, like: Column, name: str, levelled: bool) -> Column:
    if column.kind == like.kind != "category":
        return _as_dates(column, like, name)
    if column.gaps().all():
        gaps = np.full(len(column.values), -1)
        if like.kind == "time":
            return like.holding(pd.api.extensions.take(like.values, gaps, allow_fill=True))
        return like.holding(gaps if like.is_labelled else gaps * np.nan)
    if like.kind == "category" and like.ordered:
        column = column.labels()
        found = places(column.levels, like.levels)
        if strays := [label for label, i in zip(column.levels, found, strict=True) if i < 0]:
            raise not_levels(name, strays, like.levels)
        return like.holding(column.with_levels(like.levels).values)
    if like.kind == "boolean" and column.is_numeric:
        binary = np.isin(column.values[~column.gaps()], (0, 1)).all()
        return like.holding(column.values) if binary else column
    if like.is_numeric and not levelled:
        values = column.values if column.is_numeric else column.numbers(name)
        is_exact = like.kind == "real" or not np.any(values % 1 > 0)
        return Column(values, like.kind if is_exact else "real", width=column.width)
    if like.is_labelled:
        column = column if column.is_labelled else column.labels()
        is_text = like.kind == "text" and all(isinstance(label, str) for label in column.levels)
        return replace(column, kind="text" if is_text else "category", ordered=False)
    return column


def total_offset(own: Array | None, offset: Array | None, exposure: Array | None) -> Array | None:
    """Add the formula's offset, the one given, and the log of the exposure."""
    with np.errstate(divide="ignore"):
        logged = None if exposure is None else np.log(exposure)
    parts = [part for part in (own, offset, logged) if part is not None]
    return sum(parts[1:], parts[0]) if parts else None


def given_offset(frame: Frame, own: Array | None) -> Array | None:
    """Return the whole offset of some rows, given any that the formula has of its ``own``."""
    return total_offset(own, frame.role("offset"), frame.role("exposure"))


def require_non_negative(values: Array, what: str) -> None:
    """Refuse a weight or an exposure that is negative or infinite."""
    require_finite(values, what)
    if (least := values.min(initial=0)) < 0:
        raise DataError(
            f"{what} must not be negative, but is in {(values < 0).sum():,} of {len(values):,} "
            f"rows, down to {least:g}. Correct those rows, or set them to NaN."
        )


@dataclass(frozen=True)
class NewRows:
    """The complete rows of a new table, and where they are in it (None if they are all)."""

    block: Block
    complete: Array | None
    size: int

    def scatter(self, values: Array) -> Array:
        """Spread values over all the rows, with NaN where an input is missing."""
        if self.complete is None:
            return values
        full = np.full((*values.shape[:-1], self.size), np.nan)
        full[..., self.complete] = values
        return full


def encode(encoder: Encoder, frame: Frame) -> Block:
    """Encode complete rows."""
    X, own = encoder.encode(frame)
    return Block(X, offset=given_offset(frame, own), variables=frame)


def read_new(encoder: Encoder, table: DataTable, roles: Mapping[str, Any]) -> NewRows:
    """Read and encode new rows. ``roles`` may hold an offset and an exposure."""
    columns = {
        name: conform(table[name], like, name, name in encoder.levelled)
        for name, like in encoder.schema.items()
    }
    given = {
        role: REAL.holding(table.aligned(values, role).numbers(role))
        for role, values in roles.items()
        if values is not None
    }
    frame, own = snapshot(columns, given, len(table), encoder.stack)
    gaps = [*own.values(), *gaps_in(given).values()]
    complete = ~np.logical_or.reduce(gaps) if gaps else None
    frame = frame if complete is None else frame.squeeze(complete)
    if (offset := frame.role("offset")) is not None:
        require_finite(offset, "offset")
    if (exposure := frame.role("exposure")) is not None:
        require_non_negative(exposure, "exposure")
    return NewRows(encode(encoder, frame), complete, len(table))
