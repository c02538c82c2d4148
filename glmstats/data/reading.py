"""Bring one column of any library, and of any dtype, into the normal form."""

import datetime
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.data.columns import EXACT_INTEGERS, Column, Kind, is_huge
from glmstats.errors import DataError

_NUMERIC: dict[str, Kind] = {"f": "real", "i": "integer", "u": "integer", "b": "boolean"}
_INFERRED: dict[str, Kind] = {
    "floating": "real",
    "mixed-integer-float": "real",
    "decimal": "real",
    "boolean": "boolean",
    "empty": "real",
}


def read(values: Any, name: str) -> Column:
    """Normalise a Series or any other one-dimensional sequence. Numbers are not copied."""
    if isinstance(values, Column):
        return values
    if not isinstance(values, pd.Series | np.ndarray):
        values = nw.from_native(values, series_only=True, pass_through=True)
    if isinstance(values, nw.Series):
        return _read_foreign(values, name)
    values = _as_array(values)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise DataError(f"{name!r} must be one column, but has shape {values.shape}.")
    return _read_array(values, name)


def _read_array(values: Any, name: str) -> Column:
    """Read a NumPy array, or one of pandas' own, according to its dtype."""
    if isinstance(values, pd.Categorical):
        return _read_categorical(values)
    if values.dtype.kind in _NUMERIC:
        return _read_numbers(values)
    if values.dtype.kind in "mM" or isinstance(values.dtype, pd.PeriodDtype):
        return Column(pd.array(values), "time")
    if hasattr(getattr(values.dtype, "pyarrow_dtype", None), "ordered"):
        return _read_dictionary(values.__arrow_array__(), name)
    return _read_objects(values, name)


def _as_array(values: Any) -> Any:
    """Return a NumPy array in the machine's byte order, or one of pandas' own arrays."""
    if isinstance(values, pd.arrays.NumpyExtensionArray):
        values = pd.Series(values, copy=False)
    if isinstance(values, np.ma.MaskedArray | list | tuple | range):
        given, values = values, pd.Series(values)
        if values.dtype == float and values.hasnans and values.abs().max() >= EXACT_INTEGERS:
            items = given.tolist() if isinstance(given, np.ndarray) else given
            values = pd.Series(items, dtype=object)  # a gap must not round the integers
    if isinstance(values, pd.Series | pd.Index):
        values = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return values
    values = np.asarray(values)
    return values if values.dtype.isnative else values.astype(values.dtype.newbyteorder())


def _read_categorical(values: pd.Categorical) -> Column:
    levels = values.categories
    if levels.dtype == np.float32:
        own = Column(levels.to_numpy(float), "real", width=4).labels()
        levels = np.array(own.levels)[own.values]
    return Column(values.codes, "category", tuple(levels.tolist()), bool(values.ordered))


def _with_gaps(integers: Array, gaps: Array) -> Column:
    """Return integers with NaN in their gaps: as floats, unless those would merge some."""
    if gaps.any():
        integers = integers.astype(object if is_huge(integers) else float)
        integers[gaps] = np.nan
    return Column(integers, "integer")


def _read_numbers(values: Any) -> Column:
    kind = _NUMERIC[values.dtype.kind]
    stored = getattr(values.dtype, "numpy_dtype", getattr(values.dtype, "subtype", values.dtype))
    if kind == "integer" and not isinstance(values, np.ndarray):
        return _with_gaps(values.to_numpy(stored, na_value=0), np.asarray(values.isna()))
    if not isinstance(values, np.ndarray):
        values = values.to_numpy(float, na_value=np.nan)
    elif kind == "real" and stored.itemsize not in (4, 8):
        values = values.astype(float)
    return Column(values, kind, width=min(stored.itemsize, 8) if kind == "real" else 8)


def _read_text(codes: Array, labels: list[Any]) -> Column:
    """Build a text column, with its levels sorted and a blank as a gap."""
    texts = tuple(map(str, labels))
    levels = tuple(sorted({text for text in texts if text.strip()}))
    return Column(codes, "text", texts).with_levels(levels)


def _read_dictionary(array: Any, name: str) -> Column:
    """Read an Arrow dictionary. Unless it is ordered, its levels are in no meaningful order."""
    if any(chunk.dictionary.null_count for chunk in array.chunks):  # pandas would refuse it
        column = read(array.cast(array.type.value_type), name).labels()
        if array.type.ordered:
            listed = (chunk.dictionary.drop_null().to_pylist() for chunk in array.chunks)
            column = column.with_levels(tuple({level: None for own in listed for level in own}))
        return replace(column, kind="category", ordered=array.type.ordered)
    if hasattr(array.type.value_type, "storage_type"):  # pandas' intervals and periods
        whole, own = array.combine_chunks(), array.type.value_type.to_pandas_dtype()
        codes, levels = whole.indices.fill_null(-1), own.__from_arrow__(whole.dictionary)
        return read(pd.Categorical.from_codes(codes, levels, array.type.ordered), name)
    column = read(array.to_pandas(), name)
    return column if column.ordered else column.with_levels(tuple(sorted(column.levels)))


def _read_times(labels: list[Any], name: str) -> Any:
    try:
        if isinstance(labels[0], datetime.time):
            sorted(labels)  # fails if only some have a zone
            return np.array([*labels, None])
        if isinstance(labels[0], datetime.timedelta | np.timedelta64):
            return pd.TimedeltaIndex([*labels, None]).array
        return pd.DatetimeIndex([*labels, None]).array
    except (TypeError, ValueError, OverflowError):
        raise DataError(
            f"Column {name!r} holds dates or times, such as {labels[0]}, in several time zones or "
            "beyond pandas' range. Give them one zone, with pandas.to_datetime(..., utc=True)."
        ) from None


def _read_objects(values: Any, name: str) -> Column:
    try:
        codes, uniques = pd.factorize(values)
    except (TypeError, NotImplementedError):
        raise DataError(
            f"Column {name!r} must hold one value in each row, but holds lists or records."
        ) from None
    labels = uniques.tolist()
    inferred = pd.api.types.infer_dtype(labels)
    if inferred == "integer":
        fits = all(abs(int(label)) < 2**63 for label in labels)
        return _with_gaps(np.array(labels, np.int64 if fits else object)[codes], codes < 0)
    if inferred in _INFERRED:
        return Column(np.array([*labels, np.nan], dtype=float)[codes], _INFERRED[inferred])
    if inferred.startswith(("date", "time")):
        return Column(_read_times(labels, name)[codes], "time")
    if inferred == "period":
        return Column(pd.array([*labels, None])[codes], "time")
    if inferred == "interval":
        return Column(codes, "category", tuple(labels)).with_levels(tuple(sorted(labels)))
    if inferred == "bytes":
        labels = [label.decode(errors="backslashreplace") for label in labels]
    if inferred == "complex":
        raise DataError(f"Column {name!r} holds complex numbers, such as {labels[0]}.")
    return _read_text(codes, labels)


def _read_foreign(series: Any, name: str) -> Column:
    """Read a polars or Arrow column. Their own ``to_numpy`` loses time zones and digits."""
    dtype = series.dtype
    if dtype == nw.Categorical and series.implementation.is_pyarrow():
        return _read_dictionary(series.to_native(), name)
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        return _read_foreign_text(series)
    if dtype in (nw.Int128, nw.UInt128, nw.Time):
        return _read_objects(np.array(series.to_list(), dtype=object), name)
    if dtype.is_integer() and series.null_count():
        return _with_gaps(series.fill_null(0).to_numpy(), series.is_null().to_numpy())
    if zone := getattr(dtype, "time_zone", None):
        times = pd.array(series.to_numpy())
        return Column(times.tz_localize("UTC").tz_convert(zone), "time")
    return read(series.to_numpy(), name)


def _read_foreign_text(series: Any) -> Column:
    dtype, text = series.dtype, series.cast(nw.String).fill_null("")
    labels = text.unique().to_list()
    codes = text.replace_strict(labels, range(len(labels)), return_dtype=nw.Int32).to_numpy()
    column = _read_text(codes, labels)
    if dtype == nw.Enum:
        column = replace(column.with_levels(tuple(dtype.categories)), ordered=True)
    return column if dtype == nw.String else replace(column, kind="category")
